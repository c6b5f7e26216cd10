// Work on bytes is the host's. sandbox/library/requests.py is the other side.
const { work } = require("host");
const { nativeStringify } = require("globals");

const NOTHING = new Uint8Array(0);

function send(request, data, wantsText) {
  try {
    return work(nativeStringify(request), typeof data === "string" ? data.toWellFormed() : data, wantsText);
  } catch (error) {
    throw typeof error === "string" ? new Error(error) : error;
  }
}

/** A string as it is, and any kind of binary data as a Uint8Array on the same memory. */
function textOrBytes(value, taker) {
  if (typeof value === "string" || value instanceof Uint8Array) return value;
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof Promise) throw new TypeError(`${taker} was given a promise: missing await.`);
  throw new TypeError(`${taker} takes a string or bytes, and was given ${require("watch/results").describe(value)}.`);
}

const bytesFrom = (request, data = NOTHING) => send(request, data, false);
const textFrom = (request, data) => send(request, data, true);

function asText(value, taker) {
  const data = textOrBytes(value, taker);
  return typeof data === "string" ? data : textFrom(["recode", "utf8", "utf8"], data);
}

module.exports = { asText, bytesFrom, textFrom, textOrBytes };
