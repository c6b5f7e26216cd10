// node:zlib: gzip and deflate, on whole buffers.
const { asBuffer } = require("library/buffer");
const { bytesFrom, textFrom, textOrBytes } = require("library/host");

const AS_TEXT = ' It was given a string: pass bytes, such as Buffer.from(text, "base64").';

const zlib = {
  constants: { Z_NO_COMPRESSION: 0, Z_BEST_SPEED: 1, Z_BEST_COMPRESSION: 9, Z_DEFAULT_COMPRESSION: -1 },
  crc32: (data, start = 0) => Number(textFrom(["crc32", start], textOrBytes(data, "crc32"))),
};

function define(name, job, container) {
  function now(data, options) {
    const input = textOrBytes(data, name);
    if (options?.dictionary) throw new TypeError(`${name}: a dictionary is not supported in this sandbox.`);
    let output;
    try {
      output = bytesFrom(job === "compress" ? [job, container, options?.level ?? -1] : [job, container], input);
    } catch (error) {
      const advice = job === "decompress" && typeof input === "string" ? AS_TEXT : "";
      throw new Error(error.message.replace(/^Error .*? data: /, "") + (advice && `.${advice}`));
    }
    if (output.length > options?.maxOutputLength) {
      throw new RangeError(`Cannot create a Buffer larger than ${options.maxOutputLength} bytes`);
    }
    return asBuffer(output);
  }
  zlib[`${name}Sync`] = now;
  zlib[name] = (data, options, callback = options) => {
    if (typeof callback !== "function") throw new TypeError(`${name} takes a callback. ${name}Sync gives the result.`);
    Promise.try(now, data, options).then((output) => callback(null, output), callback);
  };
}

define("gzip", "compress", "gzip");
define("deflate", "compress", "deflate");
define("deflateRaw", "compress", "raw");
define("gunzip", "decompress", "gzip");
define("inflate", "decompress", "deflate");
define("inflateRaw", "decompress", "raw");
define("unzip", "decompress", "any");

module.exports = { zlib };
