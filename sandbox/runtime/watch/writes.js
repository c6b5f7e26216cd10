// Finds what a missing field, or a text that was parsed, has left in the arguments of a call.
const fields = require("watch/fields");
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const { isArray } = Array;
const { isObject } = results;
const { stringify, parse } = JSON;
const { join } = Array.prototype;
const MISSING_VALUE = /undefined|NaN(?![a-z])/g;
/** With these a script can come by the words honestly, though neither it nor a result spells them. */
const MAKES_WORDS =
  /typeof(?![^\n;,]*[=!]=)|atob|Buffer|Decoder|decodeURI|fromBase64|fromCharCode|DOMParser|zlib|toLowerCase|\.message/;
const LONG_CHARS = 1000;
const MOST_LOOKS = 100;
const READS_A_FILE = /read|file|cat$|download|content|text/i;
const HOLDS_A_FILE = /content|text|body|data|source/i;
const MOST_SPOILT = 100;

/** `[text, why]` for the latest texts that must not be written. */
const spoilt = [];
/** The latest result that was parsed from text and then passed whole as an argument. */
let passedWhole;
let lastArguments;
let requoted;

function spoil(text, why) {
  if (spoilt.push([text, why]) > MOST_SPOILT) spoilt.shift();
}

const useRaw = ({ name, text }) =>
  `${name} sent the text ${results.quoted(text)}, which was parsed. ` +
  `${name}.raw(...) gives it exactly, in .content[0].text.`;

const mistakenValue = () => fields.mistakes().findLast(({ read }) => read.use === "value");

/** Gives the first truthy answer of `visit(item, key)` over everything in `value`. */
function find(value, visit, isDeep = true) {
  const holders = new Set([{ args: value }]);
  for (const holder of holders) {
    for (const key of ArrayBuffer.isView(holder) ? [] : Object.keys(holder)) {
      const answer = visit(holder[key], key);
      if (answer) return answer;
      if (isObject(holder[key]) && (isDeep || holders.size === 1)) holders.add(holder[key]);
    }
  }
  return undefined;
}

const readsAFile = (name) => READS_A_FILE.test(name.split(".")[1]);
const isHole = (item) => item === undefined || item !== item;

/** A result that was parsed from text is being made a text again, by a template or `+`. */
function onCoerced(value) {
  const { result, field } = results.whole(value) ?? {};
  if (result?.text === undefined || field !== undefined) return;
  if (isArray(value)) return spoil(Reflect.apply(join, value, []), `${useRaw(result)} For its items, use .join().`);
  const line = uses.runningLine(true);
  if (line) note(`An object was made the text [object Object]. ${useRaw(result)}`, `[${line},1]`);
}

function onStringified(value, text) {
  if (fields.last() && mistakenValue() && find(value, isHole)) spoil(text, fields.explain(mistakenValue()));
  const result = isObject(value) && results.parsedAs(value);
  if (result && !result.isCut && readsAFile(result.name)) requoted = { result, text };
}

/** From the first missing field on, since `join` makes nothing of it, where a template makes "undefined". */
function watchJoins() {
  Array.prototype.join = function (separator) {
    const text = Reflect.apply(join, this, [separator]);
    const miss = isArray(this) && this.includes(undefined) && mistakenValue();
    if (miss) spoil(text, fields.explain(miss));
    return text;
  };
}

/** Whether the word at this place was copied, as far as its neighbours show, from the script or from a result. */
function isCopied(text, word, at, strictly) {
  const [before, after] = [text.slice(Math.max(at - 4, 0), at), text.slice(at + word.length, at + word.length + 3)];
  const holds = (source) =>
    strictly
      ? source === word || (before && source.includes(before + word)) || (after && source.includes(word + after))
      : source.includes(word);
  return uses.literals().some(holds) || results.someText(holds);
}

/** The first "undefined" or "NaN" in this text that stands for a missing value. */
function madeWord(text) {
  if (typeof text !== "string") return undefined;
  const misses = fields.misses().filter(({ read }) => read.use === "value");
  if (!misses.length && (!results.isComplete() || uses.mentions(MAKES_WORDS))) return undefined;
  let looks = 0;
  for (const { 0: word, index } of text.matchAll(MISSING_VALUE)) {
    if (++looks > MOST_LOOKS) break;
    const isEncoded = /[\w+/]{24}/.test(text.slice(Math.max(index - 20, 0), index + 23));
    if (isEncoded || isCopied(text, word, index, misses.length > 0)) continue;
    const miss = mistakenValue() ?? misses.at(-1);
    const unknown = word === "NaN" ? "a value was missing or was no number" : "a value was missing";
    const cause = miss ? `.${miss.name} was missing: ${results.gave(miss.origin, miss.holder)}` : unknown;
    const around = results.quoted(text.slice(Math.max(index - 30, 0), index + 30));
    return { told: `${word} was put into the text ${around}, because ${cause}.`, position: miss?.read.position };
  }
  return undefined;
}

/** On a long text QuickJS's `split` finds a word many times faster than its `includes`. */
function mayHoldWord(json) {
  if (json.length < LONG_CHARS) return json.includes("undefined") || json.includes("NaN");
  return json.split("undefined", 2).length > 1 || json.split("NaN", 2).length > 1;
}

/** Why these arguments must not go to a function that writes, if so. */
function doubtAbout(args, json) {
  passedWhole = lastArguments = undefined;
  const hasWord = mayHoldWord(json);
  if (!hasWord && !fields.last() && !spoilt.length && !requoted && !results.anyScalarFromText()) {
    // The ordinary call: nothing can be spoilt, and a result that is passed whole matters only if the call fails.
    if (results.anyFromText()) lastArguments = args;
    return undefined;
  }
  const miss = fields.last() && mistakenValue();
  function doubt(item, key) {
    if (item === undefined) return miss && key !== "args" && `${key} is undefined. ${fields.explain(miss)}`;
    const parsed = results.parsedAs(item);
    if (parsed && key !== "args") passedWhole = parsed;
    if (typeof item !== "string") return undefined;
    if (requoted && item.trim() === requoted.text) noteRespelling(requoted);
    const why = spoilt.findLast(([text]) => (text.length > 1 ? item.includes(text) : item === text))?.[1];
    return why ?? lostQuotes(item, key) ?? (hasWord && madeWord(item)?.told);
  }
  return find(args, doubt, Boolean(hasWord || miss || spoilt.length));
}

/** A file that holds `"quoted"` is read as the string inside, and `None` as null. An id is passed on freely. */
function lostQuotes(item, key) {
  const isCopy = ({ value, text, name }) =>
    text !== undefined &&
    !isObject(value) &&
    (item === `${value}` || (typeof value === "string" && item.includes(value) && readsAFile(name))) &&
    !item.includes(text.trim());
  const result = HOLDS_A_FILE.test(key) && results.latest(isCopy, 20);
  return result ? useRaw(result) : undefined;
}

/** Writing a file's JSON anew loses `1.0`, the order of keys like "10", and Python's spelling. */
function noteRespelling({ result, text }) {
  const bare = (json) => json.replace(/\s+/g, "");
  let isUnchanged = true;
  try {
    isUnchanged = stringify(parse(result.text)) === stringify(parse(text));
  } catch {} // not JSON, so it is respelt whatever else has changed
  if (isUnchanged && bare(text) !== bare(result.text)) {
    note(`What was written is spelt differently from what was read. ${useRaw(result)}`, result.position);
  }
}

function noteWordsIn(json) {
  if (!fields.last() || !mayHoldWord(json)) return;
  const made = find(parse(json), madeWord);
  if (made?.position) note(made.told, made.position);
}

module.exports = {
  doubtAbout,
  noteWordsIn,
  onCoerced,
  onStringified,
  useRaw,
  watchJoins,
  passedWhole: () => passedWhole ?? Object.values(lastArguments ?? {}).map(results.parsedAs).findLast(Boolean),
};
