// JSON that keeps the digits of large integers: every one past 2^53 becomes a BigInt.
const host = require("host");

const { hasLongInteger } = host;
const { parse: nativeParse, stringify: nativeStringify, rawJSON } = JSON;
const INTEGER = /^-?\d+$/;
const MOST_REMEMBERED_CHARS = 2 ** 20;
/** The last text that was written without a BigInt. Reading it back, as a deep copy does, gives numbers again. */
let lastPlainText;

function exact(value, source) {
  const rounded = typeof value === "number" && (value > 2 ** 53 - 1 || value < 1 - 2 ** 53);
  return rounded && source !== undefined && INTEGER.test(source) ? BigInt(source) : value;
}

const keepDigits = (_key, value, context) => exact(value, context.source);

function parseAt(address, size) {
  return hasLongInteger(address, size) ? nativeParse(host.text(address, size), keepDigits) : host.parse(address, size);
}

/** Whether this is data, whose text would be "[object Object]", rather than something that stands for a text. */
function isParsed(source) {
  const first = Array.isArray(source) ? source[0] : source;
  return first?.toString === Object.prototype.toString && !first[Symbol.toPrimitive];
}

function parse(source, reviver) {
  if (typeof source === "object" && isParsed(source)) {
    throw new SyntaxError(require("watch").alreadyParsed(source));
  }
  const text = typeof source === "string" ? source : `${source}`;
  if (text === lastPlainText || !hasLongInteger(text)) return nativeParse(text, reviver);
  if (typeof reviver !== "function") return nativeParse(text, keepDigits);
  return nativeParse(text, function (key, value, context) {
    return reviver.call(this, key, exact(value, context.source), context);
  });
}

/** What was read can be written again: where the standard would throw for a BigInt, this writes its digits. */
function stringify(value, replacer, space) {
  try {
    const text = nativeStringify(value, replacer, space);
    lastPlainText = text?.length < MOST_REMEMBERED_CHARS ? text : undefined;
    return text;
  } catch (error) {
    lastPlainText = undefined;
    if (!(error instanceof TypeError && /bigint/i.test(error.message))) throw error;
  }
  if (Array.isArray(replacer)) {
    const asWritten = (_key, item, { source }) => (typeof item === "number" ? rawJSON(source) : item);
    return nativeStringify(nativeParse(stringify(value), asWritten), replacer, space);
  }
  function writeDigits(key, item) {
    const replaced = typeof replacer === "function" ? replacer.call(this, key, item) : item;
    return typeof replaced === "bigint" ? rawJSON(`${replaced}`) : replaced;
  }
  return nativeStringify(value, writeDigits, space);
}

module.exports = { nativeParse, parse, parseAt, stringify };
