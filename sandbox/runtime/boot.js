// Runs once a process; every guest starts from the memory that it leaves. Its arguments are the C driver's.
(function (
  parse, // (address, size): the JSON there, which a NUL must follow
  text, // (address, size): the UTF-8 there
  hasLongInteger, // (address, size) or (string): whether that JSON may hold an integer of 16 digits or more
  evaluate, // (source, fileName): a classic script's completion value
  drain, // (): runs promise jobs until there are none
  log, // (line): appends to the log that the host reads
  ask, // (question): the answer from questions.py
  clock, // (): milliseconds since 1970, with a fraction
  random, // (): from 0 up to 1
  randomWord, // (): 32 bits from the operating system
  promiseState, // (value): -1 if it is no promise, 0 pending, 1 fulfilled, 2 rejected
  promiseResult, // (promise): its value or reason
  makeAbsent, // (function): makes it falsy and of type "undefined", though it can still be called
  setObjectPrototype, // (prototype): plain objects are made with it from now on
  work, // (request, string or Uint8Array, wantsText): the answer from library/requests.py; throws a string
  stringifyPlain, // (value): JSON, or undefined if it holds NaN, an invalid Date or a number past 2^53; throws if it is deep
) {
  "use strict";
  // Modules see these as they were at the start, whatever a script or a namespace has since been named.
  const builtins = {
    globalThis,
    Array,
    ArrayBuffer,
    BigInt,
    Boolean,
    DataView,
    Date,
    Error,
    JSON,
    Map,
    Math,
    Number,
    Object,
    Promise,
    Iterator,
    Proxy,
    RangeError,
    Reflect,
    RegExp,
    Set,
    String,
    Symbol,
    SyntaxError,
    TypeError,
    Uint8Array,
    WeakMap,
  };
  const opening = `"use strict"; (function (module, require, { ${Object.keys(builtins)} }) { `;
  const host = {
    parse,
    text,
    hasLongInteger,
    evaluate,
    drain,
    log,
    ask,
    clock,
    random,
    randomWord,
    promiseState,
    promiseResult,
    makeAbsent,
    setObjectPrototype,
    work,
    stringifyPlain,
  };
  const loaded = { __proto__: null, host };

  function require(name) {
    if (!(name in loaded)) {
      const module = { exports: {} };
      evaluate(`${opening}${ask(`module ${name}`)}\n})`, `runtime:${name}`)(module, require, builtins);
      loaded[name] = module.exports;
    }
    return loaded[name];
  }

  require("globals");
  const { step, trackRejection } = require("run");
  return [step, trackRejection];
});
