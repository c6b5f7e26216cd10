// node:crypto: hashes, HMAC and random values.
const { crypto: webcrypto } = require("helpers");
const { Buffer, asBuffer } = require("library/buffer");
const { bytesFrom, textOrBytes } = require("library/host");

const HASHES = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3-224", "sha3-256", "sha3-384", "sha3-512"];
const RANDOM_RANGE = 2 ** 48;

function hostName(algorithm) {
  const name = `${algorithm}`.toLowerCase().replace(/^(?:rsa-)?sha-?/, "sha");
  if (!HASHES.includes(name)) throw new Error(`Digest method not supported: ${algorithm}. Use ${HASHES.join(", ")}.`);
  return name.replace("-", "_");
}

/** The host keeps nothing between requests, so the parts wait here until the digest is wanted. */
class Hash {
  #request;
  #parts;

  constructor(request, parts = []) {
    this.#request = request;
    this.#parts = parts;
  }

  update(data, encoding) {
    const part = textOrBytes(data, "update");
    this.#unfinished().push(typeof part === "string" && !encoding ? part : Buffer.from(part, encoding));
    return this;
  }

  copy() {
    return new Hash(this.#request, [...this.#unfinished()]);
  }

  digest(encoding) {
    const parts = this.#unfinished();
    this.#parts = undefined;
    const asBytes = (part) => (typeof part === "string" ? Buffer.from(part) : part);
    const sum = asBuffer(bytesFrom(this.#request, parts.length === 1 ? parts[0] : Buffer.concat(parts.map(asBytes))));
    return encoding && encoding !== "buffer" ? sum.toString(encoding) : sum;
  }

  #unfinished() {
    if (!this.#parts) throw new Error("Digest already called");
    return this.#parts;
  }
}

const createHash = (algorithm) => new Hash(["digest", hostName(algorithm)]);

function createHmac(algorithm, key) {
  return new Hash(["digest", hostName(algorithm), Buffer.from(textOrBytes(key, "createHmac")).toHex()]);
}

function randomBytes(size, callback) {
  if (!(size >= 0 && size < 2 ** 31)) throw new RangeError(`randomBytes takes a size, and was given ${size}.`);
  const bytes = asBuffer(bytesFrom(["random", Math.floor(size)]));
  return callback ? void setImmediate(callback, null, bytes) : bytes;
}

function randomInt(min, max) {
  if (max === undefined) [min, max] = [0, min];
  const range = max - min;
  if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || range <= 0 || range >= RANDOM_RANGE) {
    throw new RangeError("randomInt takes integers, with max above min by less than 2^48.");
  }
  for (;;) {
    const drawn = randomBytes(6).readUIntBE(0, 6);
    if (drawn < RANDOM_RANGE - (RANDOM_RANGE % range)) return min + (drawn % range);
  }
}

function timingSafeEqual(first, second) {
  const [a, b] = [first, second].map((value) => Buffer.from(textOrBytes(value, "timingSafeEqual")));
  if (a.length !== b.length) throw new RangeError("Input buffers must have the same byte length");
  return a.reduce((differences, byte, index) => differences | (byte ^ b[index]), 0) === 0;
}

function webDigest(algorithm, data) {
  return bytesFrom(["digest", hostName(algorithm?.name ?? algorithm)], textOrBytes(data, "digest")).buffer;
}

const crypto = {
  ...webcrypto,
  createHash,
  createHmac,
  getHashes: () => [...HASHES],
  hash: (algorithm, data, encoding = "hex") => createHash(algorithm).update(data).digest(encoding),
  randomBytes,
  randomInt,
  timingSafeEqual,
  webcrypto,
};

module.exports = { crypto, webDigest };
