// CSV. The host reads it: see sandbox/library/tables.py.
const { positionOf } = require("errors");
const { textFrom, textOrBytes } = require("library/host");
const { watched } = require("library/parsed");
const { nativeParse } = require("json");
const watch = require("watch");

const PARSE_OPTIONS = ["header", "delimiter", "skipLines", "ragged", "trim"];
// Other parsers need these to do what this one does unasked.
const NEEDLESS = ["bom", "columns", "headers", "skipEmptyLines", "skip_empty_lines"];

function checkOptions(name, options, known) {
  const isNeedless = (key) => NEEDLESS.includes(key) && options[key] === true;
  const unknown = Object.keys(options).find((key) => !known.includes(key) && !isNeedless(key));
  if (unknown) throw new TypeError(`${name} has no option ${unknown}. It has ${known.join(", ")}.`);
}

function parse(source, options = {}) {
  const data = textOrBytes(source, "CSV.parse");
  checkOptions("CSV.parse", options, PARSE_OPTIONS);
  let json;
  try {
    json = textFrom(["csv", options], data);
  } catch (error) {
    throw new SyntaxError(`CSV.parse: ${error.message}`);
  }
  if (json.includes("\ufffd")) {
    const note = "The CSV holds \ufffd, so it was probably not saved as UTF-8. Read its bytes, and use TextDecoder.";
    watch.note(note, positionOf(new Error().stack));
  }
  return watched("CSV.parse", json.length, () => nativeParse(json));
}

const asRecord = (value) => (value instanceof Map ? Object.fromEntries(value) : value);

function cellText(value) {
  if (value === null) return "";
  if (value instanceof Date) return value.toISOString();
  if (value instanceof Set) return JSON.stringify([...value]);
  return typeof value === "object" ? JSON.stringify(asRecord(value)) : `${value}`;
}

function stringify(given, options = {}) {
  checkOptions("CSV.stringify", options, ["header", "delimiter", "columns"]);
  const rows = typeof given?.[Symbol.iterator] === "function" ? [...given].map(asRecord) : [null];
  const isRow = (row) => typeof row === "object" && row !== null && Array.isArray(row) === Array.isArray(rows[0]);
  if (!rows.every(isRow)) throw new TypeError("CSV.stringify takes an array of objects, or an array of arrays.");
  if (rows.some((row) => row instanceof Promise)) throw new TypeError("CSV.stringify got a promise: missing await.");
  const { header = true, delimiter = "," } = options;
  const areLists = Array.isArray(rows[0]);
  let columns = options.columns;
  if (!Array.isArray(columns)) columns = areLists ? [] : [...new Set(rows.flatMap(Object.keys))];
  const special = new RegExp(`["\\r\\n]|${RegExp.escape(delimiter)}|^ | $`);
  function cell(value) {
    if (value === undefined) return value; // The watch notices the gap that `join` leaves for a missing field.
    if (typeof value === "number" && delimiter === ",") return value;
    const text = typeof value === "string" ? value : cellText(value);
    return special.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  }
  // Every object inherits names such as "constructor", and those are no cells.
  const isInherited = columns.map((name) => name in Object.prototype);
  function cellsOf(row) {
    const cells = [];
    for (let i = 0; i < columns.length; i++) {
      const name = columns[i];
      cells[i] = (isInherited[i] ? Object.hasOwn(row, name) : name in row) ? row[name] : null;
    }
    return cells;
  }
  const table = areLists ? rows : rows.map(cellsOf);
  if (header && columns.length) table.unshift(columns);
  // Readers pass over a blank line, so a lone empty cell is quoted.
  const line = (cells) => cells.map(cell).join(delimiter) || (cells.length && cells[0] !== undefined ? '""' : "");
  return table.map((cells) => `${line(cells)}\n`).join("");
}

module.exports = { CSV: { parse, stringify } };
