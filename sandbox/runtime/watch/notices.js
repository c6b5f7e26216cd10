// Passes on what a result says about itself, if the script takes no notice: that it was cut short, or holds nothing.
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const { split } = String.prototype;
const ENDING_CHARS = 300;
const CUT_FLAGS = ["truncated", "is_truncated", "isTruncated"];
const CUT_NOTICE =
  /(?:\n\W*(?:\w+>)?|[[(]\W*)(?:content|output|results?|response) (?:\w+ )?truncated\b.*\s*$|\[\W*truncated\b.*\]\s*$/i;
const CUT_JSON = /"truncated": ?true[^[\]{}]*\}\s*$/;
const HANDLES_CUT = /truncated|start_?index|offset|cursor|token\b/i;
const NOTHING_FOUND = /^no (?:\w+ ){1,3}(?:found|matched|available)\b.{0,80}$|^no (?:matches|results)\.?$/i;
const ONLY_HEADING = /^[A-Z]\w* [^\n:]{1,60}:$/;
const TESTS_EMPTINESS =
  /\.trim\(\)(?:\.length|\s*(?:[!=]=|\?|\)\s*[{a-z]))|[!=]=\s*(?:""|'')|\.length\s*(?:>|[!=]==?)\s*0/;
const SIFTS_LINES = /["'`/^]no |found["'`/]|\.filter\(.*\.(?:startsWith|endsWith|includes|test|match)\(/i;

/** The first result that was cut short, and its words for that. */
let cut;
/** The call that gave each sentence or bare heading which stands for an empty list. */
const nothings = new Map();

function onResult(result, parts) {
  const { value } = result;
  if (typeof value === "string") return onText(value, result);
  if (!results.isObject(value) || Array.isArray(value) || result.name === "JSON.parse") return;
  const flag = parts.includes(true) && CUT_FLAGS.find((name) => Object.hasOwn(value, name) && value[name] === true);
  if (flag) cut ??= { result, words: `${flag}: true` };
  // Many servers wrap their text in a record of one field.
  if (parts.length === 1 && typeof parts[0] === "string") onText(parts[0], result);
}

function onText(text, result) {
  const ending = text.slice(-ENDING_CHARS);
  const notice = ending.includes("runcated") && (CUT_NOTICE.exec(ending) ?? CUT_JSON.exec(ending));
  if (notice) cut ??= { result, words: notice[0].replace(/\s+/g, " ").trim() };
  if (text.length >= ENDING_CHARS || !meansNothing(text.trim()) || uses.mentions(SIFTS_LINES)) return;
  if (!nothings.size) String.prototype.split = watchedSplit;
  nothings.set(text.trim(), result);
}

/** A pattern is slow to start, so one character first rules out most texts. */
function meansNothing(text) {
  return ("nN".includes(text.charAt(0)) && NOTHING_FOUND.test(text)) || (text.endsWith(":") && ONLY_HEADING.test(text));
}

function watchedSplit(separator, limit) {
  const result = typeof this === "string" && `${separator}`.match(/\n|\\n|,/) && nothings.get(this.trim());
  if (result) note(`${results.gave({ result }, this)}. That means no items, but .split makes it one.`, result.position);
  return Reflect.apply(split, this, [separator, limit]);
}

/** There is no need if the model is about to read the server's own words. */
function noteUnheeded(resultJson) {
  if (!cut && !nothings.size) return;
  for (const [text, result] of nothings) {
    const isMisread = uses.mentions(TESTS_EMPTINESS) && !resultJson.includes(text);
    if (isMisread) note(`${results.gave({ result }, text)}. That means no items, but is not empty.`, result.position);
  }
  if (!cut || uses.mentions(HANDLES_CUT) || /truncated/i.test(resultJson)) return;
  note(`${cut.result.name} gave only a part of its answer. It says: ${cut.words}`, cut.result.position);
}

module.exports = { noteUnheeded, onResult };
