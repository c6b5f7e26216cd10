// What a run that the first release paused expects of the Intl modules that it had not yet loaded.
const { Intl, compareTexts, formatDate, formatNumber } = require("intl/formatting");

const exported = {
  Intl,
  formatDate,
  formatNumber,
  comparer: (locales, options) => (first, second) => compareTexts(first, second, locales, options),
  checkCasing(locales) {
    if (/^(az|el|hy|lt|tr)\b/i.test(locales)) {
      throw new RangeError(`Changing case for the locale "${locales}" is not supported in this sandbox.`);
    }
  },
};
// It takes an instance's methods by copying them.
for (const name in Intl) {
  exported[name] = (locales, options) => {
    const instance = Intl[name](locales, options);
    return Object.fromEntries(Object.getOwnPropertyNames(instance).map((key) => [key, instance[key]]));
  };
}

module.exports = exported;
