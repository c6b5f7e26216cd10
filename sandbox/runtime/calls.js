// Namespaces, and the calls that their functions queue for the host.
const { text, makeAbsent } = require("host");
const { callIds, positionOf } = require("errors");
const { nativeStringify: quote } = require("globals");
const { parseAt } = require("json");
const timers = require("timers");
const { encodeArguments } = require("values");
const watch = require("watch");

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
  const call = caller(name, false);
  call.raw = caller(name, true);
  return call;
}

function caller(name, raw) {
  const quotedName = quote(name);
  const label = raw ? `${name}.raw` : name;
  // A call in a loop comes from the same place each time.
  let lastStack, position;
  return (args, value) => {
    // The one function that takes two arguments.
    if (name === "Gateway.keep" && typeof args !== "object") args = { name: args, value };
    // Made now, while the script's line is on the stack, and thrown if the call fails.
    const error = new Error();
    if (openCount >= mostOpen) {
      error.message = `More than ${mostOpen} calls were waiting at once. Await some before making more.`;
      throw (overLimit = error);
    }
    const { json, floats } = encodeArguments(args, name);
    const doubt = watch.checkArguments(args, json, name);
    const key = json.length < SMALL_BYTES && label + json;
    if (pretended) return pretendedCall(name, key);
    const call = withResolvers();
    const id = ++lastId;
    const stack = `${error.stack}`;
    if (stack !== lastStack) position = positionOf((lastStack = stack));
    const more = raw || doubt ? `,${raw},${quote(doubt || null)}` : "";
    queued += `${queued && ","}[${id},${quotedName},${position},${json},[${floats.length ? floats : ""}]${more}]`;
    open[id] = { call, error, name, key, position, raw };
    openCount++;
    return call.promise;
  };
}

/** What goes with a reply comes just before it, under the negative of its id. */
function keepDetail(waiting, kind, address, size) {
  waiting[kind] = kind === "source" ? text(address, size) : parseAt(address, size);
}

function settle(id, kind, address, size) {
  if (id < 0 && -id in open) return keepDetail(open[-id], kind, address, size);
  if (!(id in open)) return;
  const waiting = open[id];
  const { call, name, key, position } = waiting;
  if (key && timers.wereUsed()) remember(key, call.promise, size);
  delete open[id];
  openCount--;
  if (kind === "error") return reject(id, waiting, text(address, size));
  // The host lets a saved script begin. That is no result to watch.
  if (waiting.raw && kind === "nothing") return call.resolve();
  let value;
  try {
    value = read(waiting, kind, address, size);
  } catch (cause) {
    return reject(id, waiting, `The call ran, but its result could not be read: ${cause.message}`);
  }
  const blocks = kind === "jsonOrText" || kind === "text" ? 1 : waiting.blocks;
  const origin = { name, position, kind: waiting.raw ? "raw" : kind, text: waiting.source, blocks, limit: waiting.limit };
  call.resolve(watch.noteResult(value, origin));
}

function reject(id, { call, error, data, status }, message) {
  error.message = message;
  if (data !== undefined) error.data = data;
  if (status !== undefined) error.status = status;
  callIds.set(error, id);
  call.reject(error);
}

function read(waiting, kind, address, size) {
  if (kind === "nothing") return undefined;
  if (kind === "text") return text(address, size);
  if (kind === "json") return withExtras(parseAt(address, size), waiting.extras);
  let value;
  try {
    value = parseAt(address, size);
  } catch (cause) {
    if (cause instanceof SyntaxError) return text(address, size);
    throw cause;
  }
  if (typeof value === "bigint" || (isScalar(value) && `${value}` !== text(address, size))) return text(address, size);
  // The bytes are there only during this step, and are copied only if they are asked for.
  waiting.source = () => text(address, size);
  return value;
}

/** Puts in the values that JSON could not carry. */
function withExtras(value, extras) {
  if (!extras) return value;
  for (const [path, kind, spelling] of extras) {
    if (!path.length) return Uint8Array.fromHex(spelling);
    const last = path.pop();
    const holder = path.reduce((outer, key) => outer?.[key], value);
    if (holder) holder[last] = kind === "bytes" ? Uint8Array.fromHex(spelling) : Number(spelling);
  }
  return value;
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
