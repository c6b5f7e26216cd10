// Namespaces, and the calls that their functions queue for the host.
const { text, makeAbsent } = require("host");
const { callIds, positionOf } = require("errors");
const { parseAt } = require("json");
const timers = require("timers");
const { encodeArguments } = require("values");

const quote = JSON.stringify;
const withResolvers = Promise.withResolvers.bind(Promise);
const open = { __proto__: null };
const namespaces = { __proto__: null };
let openCount = 0;
let mostOpen;
let overLimit;
let lastId = 0;
let queued = "";

const SMALL_BYTES = 4096;
const MOST_REMEMBERED = 256;
/** The answers to recent small calls of a script that uses timers, by which a rehearsal recognises a poll. */
const answers = new Map();
let pretended;

function remember(key, promise, size) {
  if (answers.size >= MOST_REMEMBERED) answers.clear();
  answers.set(key, size < SMALL_BYTES ? promise : {});
}

/** From now on nothing is queued: a repeated call gets its last answer, and a new one none. Gives a way to list them. */
function pretend() {
  pretended = [];
  return () => pretended.splice(0);
}

function pretendedCall(name, key) {
  const isRepeat = answers.has(key);
  pretended.push({ name, isRepeat });
  if (isRepeat) return Promise.resolve(answers.get(key));
  if (key) answers.set(key, {});
  return withResolvers().promise;
}

/** `members` is sorted, with a space on each side of every name. */
function isMember(members, name) {
  let low = 1;
  let high = members.length;
  while (low < high) {
    const start = members.lastIndexOf(" ", ((low + high) >> 1) - 1) + 1;
    const end = members.indexOf(" ", start);
    const candidate = members.slice(start, end);
    if (candidate === name) return true;
    if (candidate < name) low = end + 1;
    else high = start;
  }
  return false;
}

/** Functions are made on first use, so their number costs nothing. */
function defineNamespace(namespace, members) {
  const made = { __proto__: null };
  const has = (name) => typeof name === "string" && isMember(members, name);
  namespaces[namespace] = has;
  const member = (name) => made[name] ?? (has(name) ? (made[name] = toolFunction(`${namespace}.${name}`)) : undefined);
  globalThis[namespace] = new Proxy(made, {
    get: (_, name) => member(name) ?? (name in Object.prototype ? Object.prototype[name] : absent(namespace, name)),
    has: (_, name) => name in made || has(name),
    ownKeys: () => [...new Set([...members.split(" ").filter(Boolean), ...Reflect.ownKeys(made)])],
    getOwnPropertyDescriptor: (_, name) => member(name) && Reflect.getOwnPropertyDescriptor(made, name),
  });
}

// Falsy, so that a script can test for a function, yet able to say what is wrong if it is called.
function absent(namespace, name) {
  if (typeof name === "symbol" || name === "then" || name === "toJSON") return undefined;
  const stand = () => {
    throw new TypeError(`${namespace} has no function named ${quote(name)}. Call list_functions to see what it has.`);
  };
  makeAbsent(stand);
  return stand;
}

function toolFunction(name) {
  const quotedName = quote(name);
  return (args) => {
    // Made now, while the script's line is on the stack, and thrown if the call fails.
    const error = new Error();
    if (openCount >= mostOpen) {
      error.message = `More than ${mostOpen} calls were waiting at once. Await some before making more.`;
      throw (overLimit = error);
    }
    const { json, floats } = encodeArguments(args, name);
    const small = json.length < SMALL_BYTES && json;
    if (pretended) return pretendedCall(name, small && name + small);
    const call = withResolvers();
    const id = ++lastId;
    queued += `${queued && ","}[${id},${quotedName},${positionOf(`${error.stack}`)},${json},[${floats}]]`;
    open[id] = { call, error, name, small };
    openCount++;
    return call.promise;
  };
}

function settle(id, kind, address, size) {
  if (!(id in open)) return;
  const { call, error, name, small } = open[id];
  if (small && timers.wereUsed()) remember(name + small, call.promise, size);
  delete open[id];
  openCount--;
  const fail = (message) => {
    error.message = message;
    callIds.set(error, id);
    call.reject(error);
  };
  if (kind === "error") return fail(text(address, size));
  if (kind === "text") return call.resolve(text(address, size));
  if (kind === "nothing") return call.resolve();
  try {
    const value = parseAt(address, size);
    const respelt = kind === "jsonOrText" && isScalar(value) && `${value}` !== text(address, size);
    call.resolve(respelt || (kind === "jsonOrText" && typeof value === "bigint") ? text(address, size) : value);
  } catch (cause) {
    if (kind === "jsonOrText" && cause instanceof SyntaxError) call.resolve(text(address, size));
    else fail(`The call ran, but its result could not be read: ${cause.message}`);
  }
}

/** The tool functions that this source text calls by name. */
function namedIn(source) {
  const named = [...source.matchAll(/([\w$]+)\.([\w$]+)\(/g)];
  return named.filter(([, namespace, name]) => namespaces[namespace]?.(name)).map(([call]) => call.slice(0, -1));
}

const isScalar = (value) => value === null || typeof value === "number" || typeof value === "boolean";

module.exports = {
  defineNamespace,
  namedIn,
  pretend,
  settle,
  limit: (count) => (mostOpen = count),
  waiting: () => openCount > 0,
  throwIfOverLimit() {
    if (overLimit) throw overLimit;
  },
  takeQueued() {
    const taken = queued;
    queued = "";
    return taken;
  },
};
