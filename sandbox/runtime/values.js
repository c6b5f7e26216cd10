// Results and arguments as JSON. What JSON cannot hold is converted, or refused with its name and path.
const { promiseState, promiseResult } = require("host");
const bulk = require("bulk");
const { RECORD, getPrototypeOf } = require("watch/prototypes");

const { stringify, rawJSON, isRawJSON } = JSON;
const { keys, values } = Object;
const { isArray } = Array;
const PLAIN = Object.prototype;
const nativeToString = PLAIN.toString;
const OBJECT_TEXT = "[object Object]";
const ASKED_BY_NAME = /^.*\n\s*at (?:call|apply) /;
const MOST_DEPTH = 500;
const MANY_ITEMS = 100;
const { MAX_SAFE_INTEGER, MIN_SAFE_INTEGER } = Number;
/** A number whose square is less than this is finite, and within 2^53 of zero. */
const SAFE_SQUARE = 8e31;
const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

/** Thrown while a promise in the result is still pending. */
const Unsettled = Symbol();
/** Thrown to give up a walk that has met many items, while `stopsAtMany`. */
const Many = Symbol();

class Refusal {
  path = [];
  constructor(what, advice) {
    this.what = what;
    this.advice = advice;
  }
}

let forTool;
let stopsAtMany = false;
let madeObjectText = false;
/** The numbers past 2^53 in the arguments being encoded. The host knows whether one is a rounded id. */
let floats;
/** What sums that were rounded should have come to. */
const exactSums = new Map();

function noteFloat(value) {
  if (exactSums.has(value)) {
    const advice = "Write the integers with an n, as in 1n, to compute exactly.";
    throw new TypeError(`${forTool} was not called: ${exactSums.get(value)} was rounded to ${value}. ${advice}`);
  }
  floats.push(value);
}

function noteRounded(value, exact) {
  if (!Number.isSafeInteger(value)) exactSums.set(value, exact);
}

/** Stands in for Object.prototype.toString, to notice an object that is put into text. Asking its kind is not that. */
function toString() {
  const text = Reflect.apply(nativeToString, this, []);
  if (!madeObjectText && text === OBJECT_TEXT) madeObjectText = !ASKED_BY_NAME.test(new Error().stack);
  return text;
}

/** Gives `value` itself if JSON holds it as it is, and otherwise a converted copy. */
function convert(value, depth) {
  switch (typeof value) {
    case "object":
      return value === null ? null : convertObject(value, depth);
    case "number":
      if (value - value === 0) {
        if (forTool && (value > MAX_SAFE_INTEGER || value < MIN_SAFE_INTEGER)) noteFloat(value);
        return value;
      }
      if (forTool) throw new Refusal(`${value}`, "Check the calculation that made it.");
      return `${value}`;
    case "bigint":
      return rawJSON(`${value}`);
    case "function":
      throw new Refusal("a function", "Call it, or leave it out.");
    case "symbol":
      throw new Refusal("a symbol", "Use a string.");
    case "undefined":
      return undefined;
    default:
      return value;
  }
}

/** Runs for every row, so it passes over plain items itself, and asks for names only if one is needed. */
function convertObject(value, depth) {
  if (depth > MOST_DEPTH) throw new Refusal(`nested more than ${MOST_DEPTH} deep`, "Flatten it.");
  const array = isArray(value);
  let copy = value;
  let names, i;
  try {
    if (!array) {
      const prototype = getPrototypeOf(value);
      if ((prototype !== RECORD && prototype !== PLAIN) || typeof value.toJSON === "function") {
        if (isRawJSON(value)) return value;
        const plain = simplify(value);
        if (plain !== value) return convertWhole(plain, depth + 1);
      }
    }
    const items = array ? value : values(value);
    const count = items.length;
    if (count >= MANY_ITEMS && stopsAtMany && bulk.suitsScript()) throw Many;
    for (i = 0; i < count; i++) {
      const item = items[i];
      const type = typeof item;
      if (type === "string" || (type === "number" && item * item < SAFE_SQUARE)) continue;
      if (item === null || type === "boolean") continue;
      const converted = type === "object" ? convertObject(item, depth + 1) : convert(item, depth + 1);
      if (converted === item) continue;
      if (copy === value) copy = array ? [...value] : { __proto__: null, ...value };
      copy[array ? i : (names ??= keys(value))[i]] = converted;
    }
  } catch (error) {
    if (error instanceof Refusal) error.path.push([value, array ? i : keys(value)[i]]);
    throw error;
  }
  return copy;
}

function convertWhole(value, depth = 0) {
  const stopped = stopsAtMany;
  stopsAtMany = false;
  const converted = convert(value, depth);
  stopsAtMany = stopped;
  return converted;
}

/** An instance of a script's class stays as it is, and its fields have their turn later. */
function convertOdd(value) {
  if (typeof value !== "object") return convert(value, 0);
  const plain = simplify(value);
  return plain === value ? value : convertWhole(plain);
}

/** One step toward plain data, for an object that is neither an array nor a literal. */
function simplify(value) {
  const state = promiseState(value);
  if (state >= 0) {
    if (forTool)
      throw new Refusal("a promise (missing await)", "Await it first; for an array, await Promise.all(array).");
    if (state === 0) throw Unsettled;
    if (state === 2) throw promiseResult(value);
    return promiseResult(value);
  }
  if (value instanceof Date && Number.isNaN(+value)) {
    if (forTool) throw new Refusal("an Invalid Date", "Check the text or number that it was made from.");
    return "Invalid Date";
  }
  if (typeof value.toJSON === "function") {
    const replacement = value.toJSON();
    return replacement === value ? { ...value } : replacement;
  }
  if (value instanceof Map) return mapToJson(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) {
    const { name, message, cause, errors } = value;
    return { name, message, ...value, cause, errors };
  }
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  if (value instanceof DataView) return [...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  if (ArrayBuffer.isView(value)) return [...value];
  if (value instanceof RegExp || value[Symbol.toStringTag] === "URLSearchParams") return `${value}`;
  if ([String, Number, Boolean, BigInt, Symbol].some((box) => value instanceof box)) return value.valueOf();
  if (value instanceof Iterator) throw new Refusal("an iterator", "Spread it into an array: [...items].");
  const tag = value[Symbol.toStringTag];
  if (["WeakMap", "WeakSet", "WeakRef", "AsyncGenerator", "SharedArrayBuffer"].includes(tag)) {
    throw new Refusal(`of type ${tag}`, "Copy what it holds into an array or an object.");
  }
  return value;
}

/** An object when every key can be a property of its own, and otherwise [key, value] pairs. */
function mapToJson(map) {
  const entries = [...map];
  if (!entries.every(([key]) => key === null || !["object", "function", "symbol"].includes(typeof key))) return entries;
  const object = Object.fromEntries(entries);
  return keys(object).length === entries.length ? object : entries;
}

function explain(refusal, root) {
  const seen = new Set();
  let path = root;
  for (const [holder, key] of refusal.path.reverse()) {
    if (seen.has(holder)) return `${path} is circular: it holds an object that holds it. Leave that reference out.`;
    seen.add(holder);
    if (key !== undefined && seen.size <= 20)
      path += typeof key === "string" && IDENTIFIER.test(key) ? `.${key}` : `[${stringify(key)}]`;
  }
  return `${path} is ${refusal.what}, which JSON cannot hold. ${refusal.advice}`;
}

function toJson(value) {
  try {
    stopsAtMany = true;
    return stringify(convert(value, 0));
  } catch (error) {
    if (error !== Many) throw error;
  }
  return bulk.stringifyInBulk(value, convertOdd) ?? stringify(convertWhole(value));
}

function encode(value, tool) {
  const outer = forTool; // a getter may itself call a tool
  forTool = tool;
  try {
    return toJson(value) ?? "null";
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new TypeError(forTool ? `${tool}: ${explain(error, "args")}` : explain(error, "result"));
  } finally {
    forTool = outer;
  }
}

function encodeArguments(value, tool) {
  const outer = floats;
  const found = (floats = []);
  let json;
  try {
    json = value === undefined ? "{}" : encode(value, tool);
  } finally {
    floats = outer;
  }
  if (madeObjectText && json.includes(OBJECT_TEXT)) {
    throw new TypeError(
      `${tool} was not called: an object was put into its text, as ${OBJECT_TEXT}. Use one of its fields, or JSON.stringify.` +
        " If it is a result that came as JSON text, call the function with .raw(...) to get that text exactly.",
    );
  }
  return { json, floats: found };
}

module.exports = { Unsettled, encodeArguments, encodeResult: (value) => encode(value), noteRounded, toString };
