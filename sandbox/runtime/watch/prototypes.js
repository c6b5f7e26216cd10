// Notices a read of a property that is not there. A proxy stands behind the prototypes of results, so a property that
// is there costs nothing, and the script's own text stays as it was written.
const { getPrototypeOf, setPrototypeOf, defineProperty } = Object;
const { get, getPrototypeOf: reflectedPrototypeOf } = Reflect;
let onMissing;
/** How many more times each key may be missed without a word to the listener. */
const skips = { __proto__: null };
/** The latest miss that was of interest. */
const last = { name: undefined, holder: undefined };

/** `common` are keys that the engine itself looks for all the time. They are answered without the proxy. */
function watcher(behind, common) {
  const proxy = new Proxy(Object.create(behind), {
    get(target, key, receiver) {
      if (key in target) return key === "__proto__" ? disguised(getPrototypeOf(receiver)) : get(target, key, receiver);
      if (!skips[key]) return onMissing?.(receiver, key);
      skips[key]--;
      last.name = key;
      last.holder = receiver;
    },
  });
  const front = Object.create(proxy);
  for (const key of common) defineProperty(front, key, { value: undefined, writable: true });
  return front;
}

const RECORD = watcher(Object.prototype, ["toJSON"]);
const LIST = watcher(Array.prototype, []);
const listToString = Array.prototype.toString;
// The listener hears of `list.toString()` as it does of `${list}`.
defineProperty(LIST, "toString", {
  writable: true,
  value() {
    onMissing?.(this, Symbol.toPrimitive);
    return Reflect.apply(listToString, this, []);
  },
});
const SCALAR = watcher(Object.prototype, [Symbol.match, Symbol.replace, Symbol.split]);
for (const kind of [String, Number, Boolean]) setPrototypeOf(kind.prototype, SCALAR);

/** A script that asks whether a result is a plain object or array is told that it is. */
function disguised(prototype) {
  if (prototype === RECORD || prototype === SCALAR) return Object.prototype;
  return prototype === LIST ? Array.prototype : prototype;
}
Object.getPrototypeOf = (value) => disguised(getPrototypeOf(value));
Reflect.getPrototypeOf = (value) => disguised(reflectedPrototypeOf(value));

module.exports = {
  LIST,
  RECORD,
  getPrototypeOf,
  last,
  skips,
  watchRecord: (record) => setPrototypeOf(record, RECORD),
  watchList: (array) => setPrototypeOf(array, LIST),
  whenMissing: (listener) => (onMissing = listener),
};
