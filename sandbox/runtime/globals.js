// What a script has beyond QuickJS's own globals, or in place of them. runtime.d.ts declares the same.
// Whatever is required inside a function is loaded on first use, so that other scripts pay nothing for it.
const { ask, random } = require("host");

const { defineProperty } = Object;
const { stringify: nativeStringify } = JSON;
const NativeDate = Date;
const { parse: nativeParse } = Date;
// The one form that QuickJS and Node are sure to read alike.
const ISO_DATE =
  /^\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?:T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-][01]\d:[0-5]\d))?$/;

function define(target, members) {
  for (const key of Reflect.ownKeys(members)) {
    defineProperty(target, key, { value: members[key], writable: true, configurable: true });
  }
}

function defineOnFirstUse(moduleName, names) {
  let loading = false;
  for (const name of names) {
    const set = (value) => define(globalThis, { [name]: value });
    const get = () => {
      // A polyfill looks for the real thing first.
      if (loading) return undefined;
      loading = true;
      try {
        set(require(moduleName)[name]);
        return globalThis[name];
      } finally {
        loading = false;
      }
    };
    defineProperty(globalThis, name, { get, set, configurable: true });
  }
}

function missingAwait() {
  throw new TypeError("A promise was used as if it were its value: missing await.");
}

define(globalThis, { console: require("console").console, ...require("timers").globals });
defineOnFirstUse("polyfills/url", ["URL", "URLSearchParams"]);
defineOnFirstUse("library/encoding", ["TextDecoder", "TextEncoder"]);
defineOnFirstUse("helpers", ["Atomics", "crypto", "structuredClone"]);
defineOnFirstUse("intl/formatting", ["Intl"]);
defineOnFirstUse("library/buffer", ["Buffer"]);
defineOnFirstUse("library/csv", ["CSV"]);
defineOnFirstUse("library/dom", ["DOMParser"]);
defineOnFirstUse("library/modules", ["require"]);
defineOnFirstUse("library/yaml", ["YAML"]);
delete globalThis.InternalError;

define(Promise.prototype, { toJSON: missingAwait, [Symbol.toPrimitive]: missingAwait });
define(Promise, { race: require("races").race });
define(BigInt, { $literals: (values) => require("literals").operatorsFor(values) });
define(Object.prototype, { toString: require("values").toString });
// QuickJS's own generator would give every guest the same numbers, as all start from one image.
define(Math, { random });
define(JSON, { parse: require("json").parse, stringify: require("json").stringify });
define(RegExp.prototype, { [Symbol.split]: require("splitting").split });

// QuickJS has all of the following, but its answers are not Node's.

function parseDate(text) {
  const string = `${text}`;
  return ISO_DATE.test(string) ? nativeParse(string) : require("dates").parse(string);
}

const ReadingDate = function Date(...args) {
  if (!new.target) return new NativeDate().toString();
  const isText = typeof args[0] === "string" || args[0] instanceof String || Array.isArray(args[0]);
  if (args.length === 1 && isText) args[0] = parseDate(args[0]);
  else if (args.length > 1) args = [fromLocal(NativeDate.UTC(...args))];
  return Reflect.construct(NativeDate, args, new.target);
};
ReadingDate.prototype = NativeDate.prototype;
define(ReadingDate, { now: NativeDate.now, UTC: NativeDate.UTC, parse: parseDate });
define(globalThis, { Date: ReadingDate });

// Read once, so that a paused run keeps its time zone in whichever process it goes on.
const zoneName = ask("zone");
const isUtc = zoneName === "UTC" || zoneName === "Etc/UTC";
const fromLocal = (time) => (isUtc ? time : require("zone").fromLocal(time));
const nativeDateMethods = {};
const LOCAL_METHOD = /^(?:[gs]et(?!UTC|Time$)|to(?:Date|Time)?String)/;

for (const name of isUtc ? ["toString", "toTimeString"] : Object.getOwnPropertyNames(NativeDate.prototype)) {
  if (!LOCAL_METHOD.test(name)) continue;
  const native = (nativeDateMethods[name] = NativeDate.prototype[name]);
  define(NativeDate.prototype, {
    [name](...args) {
      if (isUtc) return native.call(this).replace("GMT+0000", "$& (Coordinated Universal Time)");
      return require("zone").methods[name](this, args);
    },
  });
}

define(NativeDate.prototype, {
  constructor: ReadingDate,
  toLocaleString(locales, options) {
    return require("intl/formatting").formatDate(this, locales, options, "both");
  },
  toLocaleDateString(locales, options) {
    return require("intl/formatting").formatDate(this, locales, options, "date");
  },
  toLocaleTimeString(locales, options) {
    return require("intl/formatting").formatDate(this, locales, options, "time");
  },
});

for (const prototype of [Number.prototype, BigInt.prototype]) {
  define(prototype, {
    toLocaleString(locales, options) {
      return require("intl/formatting").formatNumber(this.valueOf(), locales, options);
    },
  });
}

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  define(prototype, {
    toLocaleString(locales, options) {
      return Array.from(this, (item) => item?.toLocaleString(locales, options)).join();
    },
  });
}

let compareByDefault;

define(String.prototype, {
  localeCompare(other, locales, options) {
    if (locales === undefined && options === undefined) {
      return (compareByDefault ??= require("intl/formatting").defaultComparer())(this, other);
    }
    return require("intl/formatting").compareTexts(this, other, locales, options);
  },
  toLocaleLowerCase(locales) {
    return require("intl/formatting").changeCase(`${this}`, locales, false);
  },
  toLocaleUpperCase(locales) {
    return require("intl/formatting").changeCase(`${this}`, locales, true);
  },
});

module.exports = { fromLocal, nativeDateMethods, nativeStringify, zoneName };
