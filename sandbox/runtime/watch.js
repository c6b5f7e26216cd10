// Watches how a script uses what its calls gave, and tells the model what it would have noticed for itself.
// The checker says how each value is used (watch/uses.js), and the run shows what it was (watch/results.js).
const { setObjectPrototype } = require("host");
const { noteComparisons } = require("watch/comparisons");
const counts = require("watch/counts");
const { explain, onUnparsed } = require("watch/failures");
const fields = require("watch/fields");
const { watchLookups } = require("watch/lookups");
const notes = require("watch/notes");
const notices = require("watch/notices");
const { RECORD, watchList, whenMissing } = require("watch/prototypes");
const readings = require("watch/readings");
const results = require("watch/results");
const uses = require("watch/uses");
const writes = require("watch/writes");

const { isArray } = Array;
const { hasOwn, values } = Object;
const { parse, stringify } = JSON;
const PLAIN = Object.prototype;
const MOST_SOURCE_CHARS = 2 ** 20;
/** A script that misreads the tables in its parsed lines does so from the first. */
const RECORDS_LOOKED_INTO = 1000;
let recordsParsed = 0;
let receivedBytes = 0;
let watchesJoins = false;

whenMissing((holder, key) => {
  if (key === Symbol.toPrimitive) return void writes.onCoerced(holder);
  fields.onMissing(holder, key);
  if (!watchesJoins && fields.last()) {
    watchesJoins = true;
    writes.watchJoins();
  }
});

/** The objects that `read` parses are made with the prototype that notices a missing field. */
function receiving(size, read) {
  receivedBytes = size;
  setObjectPrototype(RECORD);
  try {
    return read();
  } finally {
    setObjectPrototype(PLAIN);
  }
}

/** The rows of a table, where they are lists. */
function watchRows(table) {
  if (isArray(table) && table.length && isArray(table[0])) table.filter(isArray).forEach(watchList);
}

/** A result that is a list, and the tables that it is or holds. */
function watchLists(value) {
  if (isArray(value)) watchRows(watchList(value));
  else values(value).forEach(watchRows);
}

/**
 * Remembers which call gave `value`, and gives it back. `result` is `{name, position, blocks, limit, text}`, where `text` is
 * what the value was parsed from, or a function for that. Every call pays for this, so the first tests are made inline.
 */
function noteResult(value, result) {
  result.value = value;
  result.size = receivedBytes;
  if (typeof result.text === "function") result.text = result.text();
  if (result.text?.length > MOST_SOURCE_CHARS) {
    // Of a long text only the beginning is ever shown.
    result.text = result.text.slice(0, 100);
    result.isCut = true;
  }
  results.keep(result, fields.settle);
  if (result.limit) counts.onLimited(result, result.limit);
  if (typeof value === "string") {
    notices.onText(value, result);
  } else if (isArray(value)) {
    watchLists(value);
  } else if (typeof value === "object" && value !== null) {
    const parts = values(value);
    let mayHoldNotice = hasOwn(value, "incomplete");
    for (let i = 0; i < parts.length; i++) {
      const part = parts[i];
      if (part === true) {
        mayHoldNotice = true;
      } else if (typeof part === "object" && isArray(part) && part.length) {
        mayHoldNotice = true;
        watchRows(part);
      }
    }
    if (mayHoldNotice) notices.onRecord(value, result);
    // Many servers wrap their text in a record of one field.
    if (parts.length === 1 && typeof parts[0] === "string") notices.onText(parts[0], result);
    else if (parts.length === 1 && isArray(parts[0]) && !parts[0].length) notices.onEmptyList(result);
  }
  return value;
}

// What a script parses out of a result is watched like the result. This may run for every line of a long text, so it
// does no more of the work of `receiving` and `noteResult` than a parsed value needs.
JSON.parse = function (text, reviver) {
  if (!results.count() || reviver || typeof text !== "string") return parse(text, reviver);
  let value;
  setObjectPrototype(RECORD);
  try {
    value = parse(text);
  } catch (error) {
    setObjectPrototype(PLAIN);
    onUnparsed(error, text);
    readings.onUnparsed(text);
    throw error;
  }
  setObjectPrototype(PLAIN);
  if (typeof value !== "object" || value === null) return value;
  if (isArray(value) || (++recordsParsed <= RECORDS_LOOKED_INTO && text.includes("["))) watchLists(value);
  results.keep({ value, name: "JSON.parse", size: text.length }, fields.settle);
  return value;
};

JSON.stringify = function (value, replacer, space) {
  const text = stringify(value, replacer, space);
  if (results.count()) writes.onStringified(value, text);
  return text;
};

/** The `notes` member of the last report, with its comma, or nothing. */
function notesAbout(resultJson) {
  if (fields.last()) {
    const hasEmpty = notes.holdsEmpty(resultJson);
    for (const miss of fields.doubts(hasEmpty)) notes.note(fields.explain(miss), miss.read.position);
    writes.noteWordsIn(resultJson);
  }
  noteComparisons(resultJson);
  notices.noteUnheeded(resultJson);
  counts.noteCounts();
  readings.noteUnread(resultJson);
  return notes.asJson();
}

/** Gives the script without the checker's table. */
function begin(source) {
  const script = uses.begin(source);
  watchLookups(script);
  return script;
}

function alreadyParsed(value) {
  const origin = results.originOf(value);
  const which = origin ? ` ${results.gave(origin, value)}.` : "";
  return `JSON.parse takes text, and was given an object. A tool's result is already parsed.${which}`;
}

module.exports = {
  alreadyParsed,
  begin,
  explain,
  noteResult,
  notesAbout,
  receiving,
  checkArguments: writes.doubtAbout,
  note: notes.note,
};
