// Small globals that are loaded on first use.
const { randomWord } = require("host");

const MOST_RANDOM_BYTES = 65_536;

function getRandomValues(array) {
  if (!/Int|Uint/.test(ArrayBuffer.isView(array) && array[Symbol.toStringTag])) {
    throw new DOMException("getRandomValues takes an array of integers, such as a Uint8Array.", "TypeMismatchError");
  }
  if (array.byteLength > MOST_RANDOM_BYTES) {
    throw new DOMException(`getRandomValues gives at most ${MOST_RANDOM_BYTES} bytes at once.`, "QuotaExceededError");
  }
  const words = Int32Array.from({ length: Math.ceil(array.byteLength / 4) }, () => randomWord());
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(
    new Uint8Array(words.buffer, 0, array.byteLength),
  );
  return array;
}

function randomUUID() {
  const bytes = getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function structuredClone(value) {
  const { deserialize, serialize } = require("polyfills/clone");
  return deserialize(serialize(value));
}

// TypeScript's library declares it, and with one thread it has no use.
const Atomics = new Proxy(
  {},
  {
    get() {
      throw new TypeError("Atomics is not available in this sandbox: a script has one thread.");
    },
  },
);

const subtle = { digest: async (algorithm, data) => require("library/crypto").webDigest(algorithm, data) };

module.exports = { Atomics, crypto: { getRandomValues, randomUUID, subtle }, structuredClone };
