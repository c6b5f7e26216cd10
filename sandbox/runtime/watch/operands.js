// Judges the uses that succeed on a value of the wrong kind: counting or looping over text, and a BigInt's `typeof`.
const { EXPECTS_TEXT, WRAPS_TEXT, oneItemAdvice } = require("watch/fields");
const { fail, note } = require("watch/notes");
const { LIST, watchRecord } = require("watch/prototypes");
const results = require("watch/results");
const uses = require("watch/uses");

const EDGE_CHARS = 300;
const DATA_BEGINS = /(?:^|[\n>:`])\s*(?:\[\s*[[{"'(\]\d]|\{\s*["'])/;
const DATA_ENDS = /[\]}]\s*(?:$|```|<\/)/;
const ERROR = /^\W*(?:\w+ )?(?:error|exception|failed)\b/i;
const NAMES_TEXT = /(?:text|content|body|str|string|source|code|markdown|html|raw|message|doc|file|diff)s?$/i;
const NAMES_LIST = /(?:[^su]s|list|found)$/i;
const LISTS = /\.(?:list|search|find|query|getAll)|(?:[^su]s|List|Query|Log|History|Branch)$/;
const READS_TEXT = /\.(?:read|cat|tail)$|\.(?:read|get|tail)\w*(?:File|Logs?|Text)$/;
const OVER_CHARACTERS = "this goes over its characters";
const EFFECTS = {
  count: ".length counts its characters",
  first: "[0] is its first character",
  kind: "it is no array",
  loop: OVER_CHARACTERS,
  items: OVER_CHARACTERS,
  keys: OVER_CHARACTERS,
};

function looksLikeData(text) {
  const start = text.slice(0, EDGE_CHARS);
  const hasBracket = start.includes("[") || start.includes("{"); // far quicker than the pattern
  return hasBracket && DATA_BEGINS.test(start) && DATA_ENDS.test(text.slice(-EDGE_CHARS));
}

/** For each place, the length of the last text that it judged and the count of results: a loop costs little. */
const judged = [];
let lastValue;
let lastIndex;

/** The checker passes operands through this. */
function seen(value, index) {
  const type = typeof value;
  lastValue = value;
  lastIndex = index;
  if (type !== "bigint" && (type !== "string" || !results.mayBeWhole(value))) return value;
  const mark = type === "string" && results.count() * 2 ** 30 + value.length;
  if (judged[index] === mark) return value;
  const place = uses.place(index);
  if (type === "bigint" && place.use === "number") {
    note(`${value} is past 2^53, so it is a BigInt here and fails this test for a number.`, place.position);
  } else if (type === "string" && place.use !== "number") {
    judgeText(value, place);
  }
  judged[index] = mark;
  return value;
}

function judgeText(text, { use, operand, position }) {
  const origin = results.whole(text);
  if (!origin) return;
  const isData = looksLikeData(text);
  const isError = ERROR.test(text.slice(0, EDGE_CHARS));
  const isWhole = origin.field === undefined;
  const isListing = !isWhole && WRAPS_TEXT.test(origin.field) && results.givesAListing(origin.result);
  if (!isData && !isError && !isWhole && !isListing && use !== "keys") return; // ordinary text in a field
  const namesText = NAMES_TEXT.test(operand) || (isWhole && READS_TEXT.test(origin.result.name) && !isData);
  const told = `${results.gave(origin, text)}. That is text, not data, so ${EFFECTS[use]}.`;
  if (use === "kind") return void ((isData || isError) && !uses.mentions(EXPECTS_TEXT) && note(told, position));
  if (use === "keys" || (use !== "count" && isData && !(namesText && isWhole))) fail(told, position);
  if (isListing && text) return note(told, position);
  // A file's text that is JSON from end to end has a size like any other.
  const isFile = namesText && (isWhole || isError || /^\s*[[{]/.test(text));
  if (!isFile && (isData || isError)) return note(told, position);
  if (namesText || !isWhole) return;
  const isItem = isMeantAsList(operand, origin.result);
  if (isItem && (use === "loop" || use === "items")) fail(told + oneItemAdvice(text), position);
  if (isItem || use === "items") note(told + oneItemAdvice(text), position);
}

function isMeantAsList(operand, { name }) {
  const gaveSeveral = results.latest((other) => other.name === name && other.blocks > 1, 20);
  return gaveSeveral || LISTS.test(name) || (operand !== "res" && NAMES_LIST.test(operand));
}

// Rows never include a name, though one of them may hold it.
const { includes } = Array.prototype;
Object.defineProperty(LIST, "includes", {
  writable: true,
  value(wanted, from) {
    const isFound = Reflect.apply(includes, this, [wanted, from]);
    const isInVain = !isFound && typeof wanted === "string" && this.length > 0 && this.every(results.isObject);
    const origin = isInVain && results.whole(this);
    const line = origin && uses.runningLine(false);
    if (line) note(`${results.gave(origin, this)}, so .includes finds no text in it.`, `[${line},1]`);
    return isFound;
  },
});

const watchCopy = (copy) => (results.count() ? watchRecord(copy) : copy);

// Reached as "".$seen, which no name in a script can hide.
Object.defineProperties(String.prototype, { $seen: { value: seen }, $copy: { value: watchCopy } });

/** Where a loop has just failed to begin. For `const [a] = b`, QuickJS names the statement before. */
function failedLoop() {
  const place = lastIndex === undefined || Symbol.iterator in Object(lastValue) ? undefined : uses.place(lastIndex);
  return place?.use === "loop" || place?.use === "items" ? place.position : undefined;
}

module.exports = { failedLoop, looksLikeData };
