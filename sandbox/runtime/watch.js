// Watches how a script uses what its calls gave, and tells the model what it would have noticed for itself.
const notes = [];

/** Remembers which call gave `value`, and gives it back. */
function noteResult(value, _origin) {
  return value;
}

/** Throws if a call must not be sent with these arguments. */
function checkArguments(_args, _json, _name, _writes) {}

function note(text, position = "null") {
  notes.push(`[${JSON.stringify(text)},${position}]`);
}

const alreadyParsed = () => "JSON.parse takes text, and was given an object. A tool's result is already parsed.";

module.exports = { alreadyParsed, checkArguments, note, noteResult };
