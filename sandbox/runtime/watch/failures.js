// Adds to QuickJS's terse errors what the value was, and which call gave it.
const { callIds } = require("errors");
const fields = require("watch/fields");
const notes = require("watch/notes");
const operands = require("watch/operands");
const results = require("watch/results");
const uses = require("watch/uses");
const writes = require("watch/writes");

const { parse } = JSON;
const OF_NOTHING = /^cannot read property '(.*)' of (undefined|null)|^Cannot convert undefined or null|not iterable/;

/** The latest error of JSON.parse, and the text that it refused. */
let unparsed;

/** Gives the message and the position to report. */
function explain(error, message, position) {
  if (notes.positionOf(error)) return [message, notes.positionOf(error)];
  if (/'Symbol.iterator' of|not iterable/.test(message)) position = operands.failedLoop() ?? position;
  const cause = causeOf(error, message, uses.textOfLine(parse(position)?.[0] ?? 0));
  return [cause && !message.includes(cause) ? `${message}\n${cause}` : message, position];
}

function causeOf(error, message, line) {
  if (callIds.has(error)) {
    const passed = /\bstring\b/.test(message) && writes.passedWhole();
    return passed && writes.useRaw(passed);
  }
  if (message.includes(" gave ")) return undefined;
  if (message.includes("[object Object]")) {
    const parsed = results.latest(({ text, value }) => text !== undefined && results.isObject(value), 1);
    return parsed && writes.useRaw(parsed);
  }
  const source = unparsed?.error === error && (results.whole(unparsed.text) ?? results.textAround(unparsed.text));
  if (source) {
    const piece = source.text ? ` JSON.parse was given ${results.quoted(unparsed.text)}.` : "";
    return `${results.gave(source, source.text ?? unparsed.text)}.${piece}`;
  }
  if (error.name === "SyntaxError" && line.includes("JSON.parse")) {
    const result = results.latest(({ name }) => name !== "JSON.parse");
    if (typeof result?.value === "string") return `${results.gave({ result }, result.value)}.`;
  }
  const [ofNothing, property, nothing] = OF_NOTHING.exec(message) ?? [];
  if (nothing === "null" || (ofNothing && !nothing)) {
    const cause = nullBefore(property, line);
    if (cause || nothing) return cause;
  }
  const last = fields.last();
  const mayFollow = ofNothing || /not a function|is NaN|undefined|'in' operand/.test(message);
  const origin = mayFollow && last && results.originOf(last.holder);
  if (origin) return fields.mismatch(origin, last.holder, last.name);
  const latest = error.name === "TypeError" && mayFollow && results.latest(() => true);
  return latest && `The last result: ${results.gave({ result: latest }, latest.value)}.`;
}

function nullBefore(property, line) {
  const field = line.split(`.${property}`).length > 1 && /\.([\w$]+)$/.exec(line.split(`.${property}`)[0])?.[1];
  const hasNull = (holder, result) => Object.hasOwn(holder, field) && holder[field] === null && result;
  const around = field && results.search(hasNull);
  if (around) return `.${field} is null in what ${around.name} gave.`;
  const result = results.latest(({ value }) => value === null, 20);
  if (!result) return undefined;
  if (result.text !== undefined) return `${result.name} gave null.`;
  return `${result.name} gave null, which may mean no items. Use [result ?? []].flat().`;
}

module.exports = { explain, onUnparsed: (error, text) => (unparsed = { error, text }) };
