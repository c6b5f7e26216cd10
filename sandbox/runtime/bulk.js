// Writes a large value as JSON without a walk through it first, which would cost almost as much again.
// JSON.stringify asks each object for `toJSON`, and that is where the few that are not plain get converted.
const { metOddNumber } = require("host");
const { RECORD, getPrototypeOf } = require("watch/prototypes");
const uses = require("watch/uses");

const { stringify } = JSON;
const { defineProperty } = Object;
const { isArray } = Array;
const PLAIN = Object.prototype;
/** With these a value may run the script's code, or hold a symbol. JSON.stringify would tell of neither. */
const MAKES_ODD_VALUES = /toJSON|Symbol|Proxy|Reflect|definePropert|__defineGetter__|[pP]rototype|\bget[\s/["']/;
let isTrusted;

const suitsScript = () => (isTrusted ??= !uses.mentions(MAKES_ODD_VALUES));

/** Gives undefined if the value must be walked after all: something in it is refused, or is an odd number. */
function stringifyInBulk(value, convert) {
  let isConverting = false;
  function converted() {
    isConverting = true;
    const plain = convert(this);
    isConverting = false;
    return plain;
  }
  function get() {
    const prototype = getPrototypeOf(this);
    return prototype === PLAIN || isArray(this) || prototype === RECORD || isConverting ? undefined : converted;
  }
  try {
    defineProperty(PLAIN, "toJSON", { get, configurable: true });
    metOddNumber();
    const json = stringify(value);
    return metOddNumber() ? undefined : json;
  } catch {
    return undefined;
  } finally {
    delete PLAIN.toJSON;
  }
}

module.exports = { stringifyInBulk, suitsScript };
