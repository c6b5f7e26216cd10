// Writes a large value as JSON without a walk through it first, which would cost almost as much again.
// JSON.stringify asks each object for `toJSON`, and that is where the few that are not plain get converted.
const { stringifyPlain } = require("host");
const { RECORD, getPrototypeOf } = require("watch/prototypes");
const uses = require("watch/uses");

const { defineProperty } = Object;
const { isArray } = Array;
const PLAIN = Object.prototype;
/**
 * With these a value may run the script's code, or hold a symbol, and JSON.stringify would tell of neither.
 * A script that disguises such a word gets what JSON.stringify gives.
 */
const MAKES_ODD_VALUES = /toJSON|Symbol|Proxy|Reflect|definePropert|__defineGetter__|[pP]rototype|\bget[\s/["']/;
let isTrusted;

const suitsScript = () => (isTrusted ??= !uses.mentions(MAKES_ODD_VALUES));

/** Gives undefined if the value must be walked after all: it is deep, or holds something refused or an odd number. */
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
    return stringifyPlain(value);
  } catch {
    return undefined;
  } finally {
    delete PLAIN.toJSON;
  }
}

module.exports = { stringifyInBulk, suitsScript };
