// Judges the uses that succeed on a value of the wrong kind: counting or looping over text, and a BigInt's `typeof`.
const { ONE_ITEM } = require("watch/fields");
const { fail, note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const EDGE_CHARS = 300;
const DATA_BEGINS = /(?:^|[\n>:`])\s*(?:\[\s*[[{"'(\]\d]|\{\s*["'])/;
const DATA_ENDS = /[\]}]\s*(?:$|```|<\/)/;
const ERROR = /^\W*(?:\w+ )?(?:error|exception|failed)\b/i;
const NAMES_TEXT = /(?:text|content|body|str|string|source|code|markdown|html|log|raw|message|doc|file|diff)s?$/i;
const NAMES_LIST = /(?:[^su]s|list|found)$/i;
const LISTS = /\.(?:list|search|find|query|getAll)|(?:[^su]s|List|Query)$/;
const VERBS = { count: ".length counts", first: "[0] is one of", loop: "this goes over", keys: "this goes over" };

const looksLikeData = (text) => DATA_BEGINS.test(text.slice(0, EDGE_CHARS)) && DATA_ENDS.test(text.slice(-EDGE_CHARS));
/** The last text that each place was given, so that a loop has it judged once. */
const judged = [];
let lastValue;
let lastIndex;

/** The checker passes operands through this. */
function seen(value, index) {
  const type = typeof value;
  lastValue = value;
  lastIndex = index;
  if (type !== "bigint" && (type !== "string" || judged[index] === value)) return value;
  const place = uses.place(index);
  if (type === "bigint" && place.use === "number") {
    note(`${value} is past 2^53, so it is a BigInt here and fails this test for a number.`, place.position);
  } else if (type === "string" && place.use !== "number") {
    judgeText(value, place);
    judged[index] = value;
  }
  return value;
}

function judgeText(text, { use, operand, position }) {
  const [isData, isError] = [looksLikeData(text), ERROR.test(text.slice(0, EDGE_CHARS))];
  const namesText = NAMES_TEXT.test(operand);
  if (!isData && !isError && use !== "keys" && (namesText || !results.latest(({ value }) => value === text, 20))) return;
  const origin = results.whole(text);
  if (!origin) return;
  const told = `${results.gave(origin, text)}. That is text, not data, so ${VERBS[use]} its characters.`;
  const isItem = origin.field === undefined && !namesText && isMeantAsList(operand, origin.result);
  if (use === "keys" || (use !== "count" && isData && !(namesText && origin.field === undefined))) fail(told, position);
  // A file's text that is JSON from end to end has a size like any other.
  const isFile = namesText && (origin.field === undefined || /^\s*[[{]/.test(text));
  if (!isFile && (isData || isError)) return note(told, position);
  if (isItem && use === "loop") fail(told + ONE_ITEM, position);
  if (isItem) note(told + ONE_ITEM, position);
}

function isMeantAsList(operand, { name }) {
  const gaveSeveral = results.latest((other) => other.name === name && other.blocks > 1, 20);
  return gaveSeveral || LISTS.test(name) || NAMES_LIST.test(operand.replace(/^res$/, ""));
}

// Reached as "".$seen, which no name in a script can hide.
Object.defineProperty(String.prototype, "$seen", { value: seen });

/** Where a loop has just failed to begin. For `const [a] = b`, QuickJS names the statement before. */
function failedLoop() {
  const place = lastIndex === undefined || Symbol.iterator in Object(lastValue) ? undefined : uses.place(lastIndex);
  return place?.use === "loop" ? place.position : undefined;
}

module.exports = { failedLoop };
