// Buffer, and node:buffer. The package converts texts a character at a time, so that part is replaced.
const { bytesFrom, textFrom } = require("library/host");
const { Buffer } = require("polyfills/buffer");

const ALIASES = { "utf-8": "utf8", binary: "latin1", ucs2: "utf16le", "ucs-2": "utf16le", "utf-16le": "utf16le" };
const ENCODINGS = ["utf8", "utf16le", "latin1", "ascii", "base64", "base64url", "hex"];
const { from, byteLength } = Buffer;
const { subarray } = Uint8Array.prototype;

const asBuffer = (bytes) => Object.setPrototypeOf(bytes, Buffer.prototype);
const standardName = (encoding) => ALIASES[encoding.toLowerCase()] ?? encoding.toLowerCase();

function known(encoding) {
  const name = encoding ? standardName(`${encoding}`) : "utf8";
  if (!ENCODINGS.includes(name)) throw new TypeError(`Unknown encoding: ${encoding}`);
  return name;
}

function encode(text, encoding) {
  const name = known(encoding);
  if (name === "hex") return bytesFrom(["fromHex"], text);
  if (name.startsWith("base64")) return bytesFrom(["fromBase64"], text);
  return bytesFrom(["recode", "utf8", name === "ascii" ? "latin1" : name], text);
}

function decode(bytes, encoding) {
  const name = known(encoding);
  if (name === "hex") return bytes.toHex();
  if (name.startsWith("base64")) return bytes.toBase64({ alphabet: name, omitPadding: name === "base64url" });
  if (name === "utf16le") bytes = subarray.call(bytes, 0, bytes.length & ~1);
  return textFrom(["recode", name, "utf8"], bytes);
}

delete Buffer.TYPED_ARRAY_SUPPORT;
Object.assign(Buffer, {
  from(value, encoding, length) {
    if (typeof value === "string") return asBuffer(encode(value, typeof encoding === "string" ? encoding : undefined));
    return value instanceof Uint8Array ? asBuffer(new Uint8Array(value)) : from(value, encoding, length);
  },
  byteLength: (value, encoding) => (typeof value === "string" ? encode(value, encoding).length : byteLength(value)),
  isEncoding: (encoding) => typeof encoding === "string" && ENCODINGS.includes(standardName(encoding)),
});

Object.assign(Buffer.prototype, {
  toString(encoding, start = 0, end = this.length) {
    const isWhole = start <= 0 && end >= this.length;
    return decode(isWhole ? this : subarray.call(this, Math.max(start, 0), Math.max(end, 0)), encoding);
  },
  fill(value, ...rest) {
    const isText = typeof value === "string";
    const encoding = isText && typeof rest.at(-1) === "string" ? rest.pop() : undefined;
    const [start = 0, end = this.length] = rest;
    if (start < 0 || end < 0 || end > this.length) throw new RangeError("Buffer.fill was given a range outside the buffer.");
    const pattern = isText && value ? encode(value, encoding) : value instanceof Uint8Array ? value : Uint8Array.of(value);
    if (!pattern.length) throw new TypeError("Buffer.fill was given a value that makes no bytes.");
    const part = subarray.call(this, start, end);
    part.set(subarray.call(pattern, 0, part.length));
    for (let filled = pattern.length; filled < part.length; filled *= 2) part.copyWithin(filled, 0, filled);
    return this;
  },
  equals(other) {
    if (!(other instanceof Uint8Array)) throw new TypeError("Buffer.equals takes a Buffer or a Uint8Array.");
    return this.length === other.length && this.toBase64() === other.toBase64();
  },
});

module.exports = { Buffer, asBuffer };
