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
const MOST_LOOKS = 20;

/** By function: its first result that came with a default limit in force, and may have reached it. */
const limited = new Map();

const saysItIsWhole = (record, count) =>
  entries(record).some(([key, value]) => (TELLS_OF_MORE.test(key) ? !value : /total/i.test(key) && value === count));

/** `argument` was left out, and `most` is its default. Lists are counted now, before the script changes them. */
function onLimited(result, [argument, most]) {
  const { value, name } = result;
  if (limited.get(name)?.isFull) return;
  const isRecord = isObject(value) && !isArray(value);
  const parts = isRecord ? values(value) : [value];
  const hasFullList = parts.some((part) => isArray(part) && part.length === most);
  const isFull = hasFullList && !(isRecord && saysItIsWhole(value, most));
  const isText = parts.length === 1 && typeof parts[0] === "string";
  if (isFull || isText) limited.set(name, { result, argument, most, isFull });
}

function noteLimitsReached(resultJson) {
  if (!uses.mentions(TAKES_FOR_ALL) || uses.mentions(ASKS_FOR_MORE)) return;
  for (const [name, { result, argument, most, isFull }] of limited) {
    // How many items a text holds is known only from the script's own count.
    if (!isFull && !new RegExp(`(?:^|[:[,])${most}(?:$|[,\\]}])`).test(resultJson)) continue;
    note(`${name} gave ${most} items, which is its default ${argument}, so there may be more.`, result.position);
  }
}

function onlyCellOf(table) {
  const rows = values(table).find((part) => isArray(part) && part.length === 1 && isObject(part[0]));
  const cells = rows && values(rows[0]);
  return cells?.length === 1 ? cells[0] : undefined;
}

function noteRowCount(field) {
  const isSuspect = ({ value }) => {
    if (!isObject(value) || !hasOwn(value, field) || value[field] !== 1) return false;
    const cell = onlyCellOf(value);
    const readsCells = entries(value).some(([key, part]) => isArray(part) && uses.isRead(key));
    return typeof cell === "number" && cell !== 1 && !readsCells && /"count/i.test(JSON.stringify(value));
  };
  const result = uses.isRead(field) && results.latest(isSuspect, MOST_LOOKS);
  if (!result) return;
  const told = `.${field} is 1 because the answer is a table of one row.`;
  note(`${told} Its cell has the count, ${onlyCellOf(result.value)}.`, uses.readsOf(field)[0].position);
}

function noteCounts(resultJson) {
  if (limited.size) noteLimitsReached(resultJson);
  if (uses.includes("ount")) for (const field of ROW_COUNTS) if (uses.includes(field)) noteRowCount(field);
}

module.exports = { noteCounts, onLimited };
