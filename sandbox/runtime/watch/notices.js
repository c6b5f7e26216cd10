// Passes on what a result says about itself, if the script takes no notice: that it was cut short, failed in part, or
// holds nothing.
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const { hasOwn } = Object;
const { parse } = JSON;
const { split } = String.prototype;
const ENDING_CHARS = 300;
const SHORTEST_NOTICE = 8;
const MOST_LISTINGS = 20;
const CUT_FLAGS = ["truncated", "is_truncated", "isTruncated"];
const CUT_NOTICE =
  /(?:\n\W*(?:\w+>)?|[[(]\W*)(?:content|output|results?|response) (?:\w+ )?truncated\b.*\s*$|\[\W*truncated\b.*\]\s*$/i;
const CUT_JSON = /"truncated": ?true[^[\]{}]*\}\s*$/;
const HANDLES_CUT = /truncated|start_?index|offset|cursor|token\b/i;
const HANDLES_GAP = /\.(?:incomplete|truncated)\b|[{,]\s*(?:incomplete|truncated)\s*[,}]/;
const SENTENCE = /^\S+ \S+ .*\.$/s;
const AWAITS_AS_STATEMENT = /(?:^|[;})]|(?<!\$)\{|else)\s*await\s+$/;
const NOTHING_FOUND =
  /^no (?:\w+ ){1,3}(?:(["']).*\1 )?(?:found|matched|available)\b.{0,80}$|^no (?:matches|results)\.?$/i;
const ONLY_HEADING = /^[A-Z]\w* [^\n:]{1,60}:$/;
const TESTS_EMPTINESS =
  /\.trim\(\)(?:\.length|\s*(?:[!=]=|\?|\)\s*[{a-z]))|[!=]=\s*(?:""|'')|\.length\s*(?:>|[!=]==?)\s*0/;
const EXPECTS_NOTHING = /["'`/^]no |found["'`/]/i;
const SIFTS_LINES = /\.filter\(.*\.(?:startsWith|endsWith|includes|test|match)\(/;
const REFUSAL =
  /^(?:Invalid |Unsupported |[^:\n]{1,200} (?:does not exist|not found|already (?:exists|done))(?:$|\.| \(| in )).*$/;
const HANDLES_REFUSAL = /not exist|not found|already |invalid|unsupported/i;
const SPLITS_LINES = /\.split\((?:["'`]\\n["'`]|\/(?:\\r\?)?\\n\+?\/)\)/;
const CHOOSES_LINES = /\.(?:startsWith|endsWith|includes|test|match|exec|slice|shift|pop|find)\(|\.length\s*-|\.\.\./;
const HEADING = /^(.{1,100}:)\n+./;
const TOTAL = /\n\n((?:Total|Found|Showing|Page)\b.*)(?:\n.+)?\s*$/;
const ADDS = /\.(?:create|add|insert)\w*s$/;
const BATCH = /multi|batch|bulk/i;
const FAILED_SECTION = /(?:^|\n-{3,}\n+)(.{1,300}: (?:Error|Failed)\b.*)/;
const FAILED_ITEMS = ["errors", "failed", "failures"];
const HANDLES_FAILURE = /["'`/:] ?(?:error|fail)|ENOENT|\.(?:errors|failed|failures)\b/i;

/** The first result that was cut short, and its words for that. */
let cut;
/** The same for the first that says in a sentence what it lacks. */
let incomplete;
/** The same for the first batch of which an item failed. */
let failed;
/** The first answer that turns its call down in a sentence. */
let refused;
/** The call that gave each sentence or bare heading which stands for an empty list. */
const nothings = new Map();
/** Those of them that the script split into lines and then sifted, which leaves none. */
const sifted = new Set();

function onRecord(value, result) {
  let flag;
  for (let i = 0; i < CUT_FLAGS.length; i++) {
    if (hasOwn(value, CUT_FLAGS[i]) && value[CUT_FLAGS[i]] === true) flag ??= CUT_FLAGS[i];
  }
  if (hasOwn(value, "incomplete") && SENTENCE.test(value.incomplete)) {
    if (!isDropped(result)) incomplete ??= { result, words: value.incomplete };
  } else if (flag && !uses.mentions(new RegExp(`\\bmax_results\\W+${Number(value.count)}\\b`))) {
    onCut(result, `${flag}: true`);
  }
  const items = isBatch(result) && FAILED_ITEMS.find((name) => hasOwn(value, name) && value[name]?.[0]);
  if (items) failed ??= { result, words: JSON.stringify(value[items][0]) };
}

/** By a function's name, since a pattern is slow to start. */
const batches = { __proto__: null };
const isBatch = ({ name }) => (batches[name] ??= (name.includes("ul") || name.includes("atch")) && BATCH.test(name));

/** A call that stands as a statement is made only to see that it succeeds. */
function isDropped(result) {
  const before = uses.textOfLine(parse(result.position ?? "null")?.[0] ?? 0).split(`${result.name}(`);
  return before.length > 1 && before.slice(0, -1).every((text) => AWAITS_AS_STATEMENT.test(text));
}

/** Such a tool answers with what it made, and skips what is there already. */
function onEmptyList(result) {
  if (ADDS.test(result.name)) noteIfDropped(result, JSON.stringify(result.value));
}

/** A call whose answer is dropped was made to change something. */
function noteIfDropped(result, answer) {
  if (isDropped(result)) note(`${result.name} may have done nothing. It answered: ${answer}`, result.position);
}

function onCut(result, words) {
  if (!cut && !isDropped(result)) cut = { result, words };
}

function onText(text, result) {
  if (text.length < SHORTEST_NOTICE) return;
  const ending = text.length > ENDING_CHARS ? text.slice(-ENDING_CHARS) : text;
  const notice = ending.includes("runcated") && (CUT_NOTICE.exec(ending) ?? CUT_JSON.exec(ending));
  if (notice) onCut(result, notice[0].replace(/\s+/g, " ").trim());
  const section = isBatch(result) && FAILED_SECTION.exec(text);
  if (section) failed ??= { result, words: section[1] };
  if (text.length >= ENDING_CHARS) return;
  const mayRefuse = text.includes(" not ") || text.includes(" already ") || text[0] === "I" || text[0] === "U";
  if (mayRefuse && !refused && REFUSAL.test(text) && !results.givesAFile(result)) refused = { result, words: text };
  if (!meansNothing(text.trim()) || uses.mentions(EXPECTS_NOTHING)) return;
  if (NOTHING_FOUND.test(text.trim())) noteIfDropped(result, text.trim());
  if (!nothings.size) String.prototype.split = watchedSplit;
  nothings.set(text.trim(), result);
}

/** A pattern is slow to start, so one character first rules out most texts. */
function meansNothing(text) {
  return ("nN".includes(text.charAt(0)) && NOTHING_FOUND.test(text)) || (text.endsWith(":") && ONLY_HEADING.test(text));
}

function watchedSplit(separator, limit) {
  const result = typeof this === "string" && `${separator}`.match(/\n|\\n|,/) && nothings.get(this.trim());
  if (result && uses.mentions(SIFTS_LINES)) {
    sifted.add(this.trim());
  } else if (result) {
    note(`${results.gave({ result }, this)}. That means no items, but .split makes it one.`, result.position);
  }
  return Reflect.apply(split, this, [separator, limit]);
}

/** A listing may have a heading or a total, which a script that takes every line for an item counts too. */
function noteLinesThatAreNoItems(resultJson) {
  if (!uses.mentions(SPLITS_LINES) || uses.mentions(CHOOSES_LINES)) return;
  for (const { result, text } of results.texts().take(MOST_LISTINGS)) {
    if (!results.givesAListing(result)) continue;
    const line = (HEADING.exec(text.slice(0, ENDING_CHARS)) ?? TOTAL.exec(text.slice(-ENDING_CHARS)))?.[1];
    if (!line || resultJson.includes(line)) continue;
    return note(`Not every line that ${result.name} gave is an item: one is ${results.quoted(line)}.`, result.position);
  }
}

/** There is no need if the model is about to read the server's own words. */
function noteUnheeded(resultJson) {
  if (failed && !uses.mentions(HANDLES_FAILURE) && !/error|fail/i.test(resultJson)) {
    note(`${failed.result.name} failed in part. It says: ${failed.words.slice(0, 200)}`, failed.result.position);
  }
  if (incomplete && !uses.mentions(HANDLES_GAP) && !resultJson.includes('"incomplete":')) {
    const { result, words } = incomplete;
    note(`${result.name} gave only a part of its answer. It says: ${words.slice(0, 300)}`, result.position);
  }
  if (refused && !uses.mentions(HANDLES_REFUSAL) && !HANDLES_REFUSAL.test(resultJson)) {
    note(`${refused.result.name} may have failed. It answered: ${refused.words}`, refused.result.position);
  }
  if (uses.includes(".split(")) noteLinesThatAreNoItems(resultJson);
  if (!cut && !nothings.size) return;
  for (const [text, result] of nothings) {
    const isMisread = !sifted.has(text) && uses.mentions(TESTS_EMPTINESS) && !resultJson.includes(text);
    if (isMisread) note(`${results.gave({ result }, text)}. That means no items, but is not empty.`, result.position);
  }
  if (!cut || uses.mentions(HANDLES_CUT) || /truncated/i.test(resultJson)) return;
  note(`${cut.result.name} gave only a part of its answer. It says: ${cut.words}`, cut.result.position);
}

module.exports = { meansNothing, noteUnheeded, onEmptyList, onRecord, onText };
