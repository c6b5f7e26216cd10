// How the script uses its values, from the table that the checker puts after it (script/watching.py).
const { positionOf } = require("errors");

const { parse } = JSON;
const TABLE = "\n//$uses ";
const INSERTED = / ""\.\$(?:seen|copy|number|found|foundAll|parted|in)\(|,\/\*\$\*\/\d*\)/g;
const COMPUTED = "[]";
const RELIES = new Set(["call", "value", "compare"]);
let script = "";
let json = "[[],[],[],[],[],[]]";
let table;

/** Gives the script without its table. */
function begin(source) {
  const start = source.lastIndexOf(TABLE);
  if (start >= 0) json = source.slice(start + TABLE.length);
  return (script = start < 0 ? source : source.slice(0, start));
}

/** Read on first use, which an ordinary run never comes to. */
function load() {
  const [reads, operands, optional, literals, comparisons, joins] = parse(json);
  const byName = new Map();
  for (const [name, use, line, column, tried, defaultKind, mayRepeat] of reads) {
    if (!byName.has(name)) byName.set(name, []);
    const position = `[${line},${column}]`;
    byName.get(name).push({ use, line, relies: RELIES.has(use), position, tried, defaultKind, mayRepeat });
  }
  const places = operands.map(([use, operand, line, column, clues, anyCase, kind]) => {
    return { use, operand, clues, anyCase, kind, position: `[${line},${column}]` };
  });
  return (table = { byName, places, optional, literals, comparisons, joins });
}
const known = () => table ?? load();

/** The places that may be reading `name`. A computed key counts if the script spells it, as in groupBy(rows, "a"). */
function readsOf(name) {
  const { byName } = known();
  if (!byName.has(name)) {
    const isSpelt = name === "0" || script.includes(`"${name}"`) || script.includes(`'${name}'`);
    if (!isSpelt) return undefined;
    byName.set(name, byName.get(COMPUTED));
  }
  return byName.get(name);
}

/** The script's line that is running, or 0 if it is the runtime that reads. `natives` may stand between. */
function runningLine(natives) {
  const frames = `${new Error().stack}`.split("\n");
  const frame = frames.find((each) => !each.includes("runtime:watch") && !(natives && each.includes("(native)")));
  return parse(positionOf(frame ?? ""))?.[0] ?? 0;
}

/** Which of these is running. QuickJS may name an earlier line, and of several on a line the most careful is taken. */
function running(reads) {
  const line = runningLine(false);
  if (!line) return undefined;
  const boldness = (read) => (read.relies ? 0.5 : read.use === "try" ? 0 : 0.25);
  const distance = (read) => (read.line >= line ? read.line - line : 1000 * (line - read.line)) + boldness(read);
  return reads.reduce((best, read) => (distance(read) < distance(best) ? read : best));
}

const isCondition = ({ use }) => use === "test" || use === "compare";

const nativeToString = (() => {}).toString;
const asWritten = (source) => source.replace(INSERTED, "");
Object.getPrototypeOf(nativeToString).toString = function toString() {
  return asWritten(Reflect.apply(nativeToString, this, []));
};

module.exports = {
  begin,
  isCondition,
  readsOf,
  running,
  runningLine,
  isOptional: (name) => known().optional.includes(name),
  isOnlyTested: (name) => known().byName.get(name).every(({ use }) => use === "test"),
  isRead: (name) => known().byName.has(name),
  /** Roughly, whether the script gives some object a field of this name. */
  isGiven: (name) =>
    /^\w+$/.test(name) && new RegExp(`\\b${name}\\s*(:|=[^=>])|[{,]\\s*${name}\\s*[,}](?!\\s*[)=])`).test(script),
  comparisons: () => known().comparisons,
  /** The fields that may be taken for true or false as they are. */
  flags: () => [...known().byName].filter(([, reads]) => reads?.some(isCondition)).map(([name]) => name),
  /** They are the table's last list, so this needs no parsing. */
  hasJoins: () => !json.endsWith("[]]"),
  joins: () => known().joins,
  literals: () => known().literals,
  includes: (text) => script.includes(text),
  mentions: (pattern) => pattern.test(script),
  textOfLine: (line) => asWritten(script.split("\n", line)[line - 1] ?? ""),
  place: (index) => known().places[index],
};
