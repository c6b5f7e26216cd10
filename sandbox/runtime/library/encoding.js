// TextEncoder and TextDecoder, with whole UTF-8 texts left to the host.
const { bytesFrom, textFrom, textOrBytes } = require("library/host");
const polyfill = require("polyfills/encoding");

class TextEncoder extends polyfill.TextEncoder {
  encode(text = "") {
    return bytesFrom(["recode", "utf8", "utf8"], `${text}`);
  }
}

class TextDecoder extends polyfill.TextDecoder {
  #hasStreamed = false;

  decode(bytes, options) {
    this.#hasStreamed ||= Boolean(options?.stream);
    const isBinary = ArrayBuffer.isView(bytes) || bytes instanceof ArrayBuffer;
    if (this.#hasStreamed || this.encoding !== "utf-8" || !isBinary) return super.decode(bytes, options);
    let text;
    try {
      text = textFrom(["recode", "utf8", "utf8", this.fatal ? "strict" : "replace"], textOrBytes(bytes));
    } catch {
      throw new TypeError("The encoded data was not valid for encoding utf-8");
    }
    return text[0] === "\ufeff" && !this.ignoreBOM ? text.slice(1) : text;
  }
}

module.exports = { TextDecoder, TextEncoder };
