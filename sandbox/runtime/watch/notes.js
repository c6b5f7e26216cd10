// What the model is told: a note beside the result, or an error at the place.
const { stringify } = JSON;
const MOST_NOTES = 3;
const EMPTY = /(?<![\w.])0(?![\w.])|null|\[\]|\{\}|""|NaN|undefined/;
const SCANNED_CHARS = 20_000;
const notes = new Map();
/** Where the errors that were thrown here belong. QuickJS's own position may be a line early. */
const positions = new WeakMap();

/** One for each place. */
function note(text, position = "null") {
  if (notes.size < MOST_NOTES && !notes.has(position)) notes.set(position, text);
}

/** It is a note as well, since a script that catches errors would hide it. */
function fail(text, position) {
  const error = new TypeError(text);
  if (position) {
    positions.set(error, position);
    note(text, position);
  }
  throw error;
}

/** Whether the script's answer holds something that may stand for "nothing found". */
const holdsEmpty = (resultJson) => EMPTY.test(resultJson.slice(0, SCANNED_CHARS));

function asJson() {
  if (!notes.size) return "";
  return `,"notes":[${Array.from(notes, ([position, text]) => `[${stringify(text)},${position}]`)}]`;
}

module.exports = { asJson, fail, holdsEmpty, note, positionOf: (error) => positions.get(error) };
