// Finds a count that is not the one meant: of a list that stopped at the tool's default limit, or of a table's rows
// where its one cell is the answer.
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const { isArray } = Array;
const { entries, hasOwn, values } = Object;
const { isObject } = results;
const TAKES_FOR_ALL = /\.length\b|\.(?:reduce|filter|some|every|sort|toSorted)\(|groupBy|\+=|\+\+/;
const ASKS_FOR_MORE = /offset|cursor|token\b|\bpage\b|has_?more|truncated/i;
const TELLS_OF_MORE = /more|truncated|next|cursor/i;
const ROW_COUNTS = ["rowCount", "row_count"];
const NAMES_A_COUNT = /"(?:count(?:[_(][^"]*)?|cnt|n|total)"/i;
const LABEL = /^\w+: (?=\S)/m;
const MOST_CHARS = 100_000;
const MOST_LOOKS = 20;

/** By function: its first result that has as many items as a default limit allows. */
const limited = new Map();

const saysItIsWhole = (record, count) =>
  entries(record).some(([key, value]) => (TELLS_OF_MORE.test(key) ? !value : /total/i.test(key) && value === count));

/** A text's items are its lines, or else its records, which each begin with a label such as "Commit:". */
function hasItems(text, count) {
  if (text.length > MOST_CHARS) return false;
  const label = LABEL.exec(text)?.[0];
  return text.trim().split("\n").length === count || (label && `\n${text}`.split(`\n${label}`).length === count + 1);
}

/** `argument` was left out, and `most` is its default. Lists are counted now, before the script changes them. */
function onLimited(result, [argument, most]) {
  const { value, name } = result;
  if (limited.has(name)) return;
  const isRecord = isObject(value) && !isArray(value);
  const parts = results.partsOf(value);
  const isText = parts.length === 1 && typeof parts[0] === "string";
  const isFull = isText ? hasItems(parts[0], most) : parts.some((part) => isArray(part) && part.length === most);
  if (isFull && !(isRecord && saysItIsWhole(value, most))) limited.set(name, { result, argument, most });
}

function noteLimitsReached() {
  if (!uses.mentions(TAKES_FOR_ALL) || uses.mentions(ASKS_FOR_MORE)) return;
  for (const [name, { result, argument, most }] of limited) {
    note(`${name} gave ${most} items, which is its default ${argument}, so there may be more.`, result.position);
  }
}

function onlyCellOf(table) {
  const rows = values(table).find((part) => isArray(part) && part.length === 1 && isObject(part[0]));
  const cells = rows && values(rows[0]);
  return cells?.length === 1 ? cells[0] : undefined;
}

function noteRowCount(field) {
  const table = results.latest(({ value }) => isObject(value) && hasOwn(value, field), MOST_LOOKS)?.value;
  const cell = table?.[field] === 1 && uses.isRead(field) && onlyCellOf(table);
  if (typeof cell !== "number" || cell === 1 || !NAMES_A_COUNT.test(JSON.stringify(table))) return;
  if (entries(table).some(([key, part]) => isArray(part) && uses.isRead(key))) return;
  const told = `.${field} is 1 because the answer is a table of one row. Its cell has the count, ${cell}.`;
  note(told, uses.readsOf(field)[0].position);
}

function noteCounts() {
  if (limited.size) noteLimitsReached();
  if (uses.includes("ount")) for (const field of ROW_COUNTS) if (uses.includes(field)) noteRowCount(field);
}

module.exports = { noteCounts, onLimited };
