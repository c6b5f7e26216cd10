// Intl, and the toLocale methods. This side converts values; the host reads the options and does the work.
const { request, stringify, zoneName } = require("intl/host");

const { getTime } = Date.prototype;
const MOST_REMEMBERED = 200_000;
const EXACT_NUMBER = /^[+-]?\d+(\.\d+)?$/;

function tagsOf(locales) {
  if (locales === null) throw new TypeError("Incorrect locale information provided");
  if (locales === undefined) return [];
  return typeof locales === "string" ? [locales] : Array.from(locales, String);
}

function describe(name, locales, options, ...rest) {
  if (options === null) throw new TypeError(`The options of Intl.${name} cannot be null.`);
  // This takes inherited options too.
  const given = {};
  for (const key in options) given[key] = options[key];
  return stringify([name, tagsOf(locales), given, ...rest]);
}

/** As text, which keeps NaN, -0 and every digit of a BigInt or a string. */
function digitsOf(value) {
  if (typeof value === "bigint" || (typeof value === "string" && EXACT_NUMBER.test(value))) return `${value}`;
  const number = Number(value);
  return Object.is(number, -0) ? "-0" : `${number}`;
}

function timeOf(value = Date.now()) {
  const time = new Date(Number(value)).getTime();
  if (Number.isNaN(time)) throw new RangeError("Invalid time value");
  return time;
}

function textsOf(list = []) {
  const items = [...list];
  if (items.some((item) => typeof item !== "string")) throw new TypeError("Intl.ListFormat takes only strings.");
  return items;
}

const comparers = new Map();

function comparerFor(description) {
  if (comparers.has(description)) return comparers.get(description);
  // A property is found several times as fast as a Map's entry.
  let keys = { __proto__: null };
  let count = 0;
  function keyOf(text) {
    if (++count > MOST_REMEMBERED) [keys, count] = [{ __proto__: null }, 0];
    return (keys[text] = request(description, "key", text));
  }
  function compare(first, second) {
    const a = keys[first] ?? keyOf(`${first}`);
    const b = keys[second] ?? keyOf(`${second}`);
    return a < b ? -1 : a === b ? 0 : 1;
  }
  comparers.set(description, compare);
  return compare;
}

function lacking(what) {
  return function () {
    throw new RangeError(`Intl.${what} is not supported in this sandbox.`);
  };
}

function supportedLocalesOf(locales) {
  const tags = [...new Set(tagsOf(locales))];
  const supported = request("", "supported", tags);
  return tags.filter((_, index) => supported[index]);
}

/** `methodsFor` is given a function that calls the host's formatter. The classes may be called without `new`. */
function intlClass(name, methodsFor, ...rest) {
  const Class = function (locales, options) {
    const description = describe(name, locales, options, ...rest);
    const call = (...args) => request(description, ...args);
    // This also throws if an option is wrong.
    const resolved = call("options");
    const methods = { ...methodsFor(call, description), resolvedOptions: () => ({ ...resolved }) };
    const instance = Object.create((new.target ?? Class).prototype);
    for (const key in methods) Object.defineProperty(instance, key, { value: methods[key], writable: true });
    return instance;
  };
  Object.defineProperty(Class.prototype, Symbol.toStringTag, { value: `Intl.${name}` });
  return Object.assign(Class, { supportedLocalesOf });
}

const formatting = (name, convert) => (call) => ({
  format: (value) => call("format", convert(value)),
  formatToParts: (value) => call("format_to_parts", convert(value)),
  formatRange(start, end) {
    if (start === undefined || end === undefined) throw new TypeError("A range needs a start and an end.");
    return call("format_range", convert(start), convert(end));
  },
  formatRangeToParts: lacking(`${name}'s formatRangeToParts`),
});

const Intl = {
  Collator: intlClass("Collator", (_, description) => ({ compare: comparerFor(description) })),
  DateTimeFormat: intlClass("DateTimeFormat", formatting("DateTimeFormat", timeOf), zoneName, "any"),
  NumberFormat: intlClass("NumberFormat", formatting("NumberFormat", digitsOf)),
  ListFormat: intlClass("ListFormat", (call) => ({
    format: (list) => call("format", textsOf(list)),
    formatToParts: (list) => call("format_to_parts", textsOf(list)),
  })),
  PluralRules: intlClass("PluralRules", (call) => ({
    select: (value) => call("select", digitsOf(Number(value))),
    selectRange: lacking("PluralRules's selectRange"),
  })),
  RelativeTimeFormat: intlClass("RelativeTimeFormat", (call) => ({
    format: (value, unit) => call("format", digitsOf(Number(value)), `${unit}`),
    formatToParts: (value, unit) => call("format_to_parts", digitsOf(Number(value)), `${unit}`),
  })),
};
for (const name of "DisplayNames DurationFormat Locale Segmenter getCanonicalLocales supportedValuesOf".split(" ")) {
  Intl[name] = lacking(name);
}

/** A sort calls localeCompare again and again with the same arguments, and describing them each time is slow. */
let last;

function compareTexts(first, second, locales, options) {
  const isSame =
    last &&
    (locales === last.locales || haveSameValues(locales, last.locales)) &&
    (options === last.options || haveSameValues(options, last.options));
  if (!isSame) {
    const compare = comparerFor(describe("Collator", locales, options));
    last = { locales: copyOf(locales), options: copyOf(options), compare };
  }
  return last.compare(first, second);
}

const defaultComparer = () => comparerFor(describe("Collator"));

const copyOf = (value) => (typeof value === "object" ? { ...value } : value);

function haveSameValues(given, known) {
  if (typeof given !== "object" || typeof known !== "object" || !given) return false;
  for (const key in given) if (given[key] !== known[key]) return false;
  for (const key in known) if (given[key] !== known[key]) return false;
  return true;
}

function formatDate(date, locales, options, shows) {
  const time = getTime.call(date);
  if (Number.isNaN(time)) return "Invalid Date";
  return request(describe("DateTimeFormat", locales, options, zoneName, shows), "format", time);
}

function formatNumber(value, locales, options) {
  return request(describe("NumberFormat", locales, options), "format", digitsOf(value));
}

function changeCase(text, locales, toUpper) {
  if (locales === undefined) return toUpper ? text.toUpperCase() : text.toLowerCase();
  return request(describe("Casing", locales), "change", toUpper, text);
}

module.exports = { Intl, changeCase, compareTexts, defaultComparer, formatDate, formatNumber };
