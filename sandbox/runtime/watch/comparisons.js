// Finds a comparison that cannot mean what it seems to, such as `row.id === "7"` where every id is a number.
const { holdsEmpty, note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

/** With these a script makes records of its own, whose fields may share a name with a result's. */
const MAKES_RECORDS = /CSV|YAML|DOMParser|fromEntries|\.groups|\]\s*=[^=]|typeof/;
/** Each may take a pass over the results. */
const MOST_FIELDS = 10;
const MOST_VALUES = 10_000;
const DECIMAL = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;
const FALSE = /^false$/i;
const typeOf = (value) => (typeof value === "bigint" ? "number" : typeof value);

const plain = (text) => text.toLowerCase().replace(/[-_ ]/g, "").replace(/(?<=\p{L}{3})(?:ed|es|[eds])$/u, "");

/** `row.state === "Open"`, where the rows have "open". Any other value may simply be absent. */
function noteRespelt([name, , line, column, wanted], comparisons) {
  const spellings = comparisons.map((comparison) => comparison[4]);
  const meant = plain(wanted);
  const seen = new Set();
  let near;
  const isThere = results.search((holder, result) => {
    const value = Object.hasOwn(holder, name) && holder[name];
    if (typeof value !== "string" || value.length > wanted.length + 4 || seen.has(value)) return false;
    seen.add(value);
    if (plain(value) === meant && !spellings.includes(value)) near ??= { result, value };
    return value === wanted;
  });
  if (isThere || !near || uses.isGiven(name)) return;
  const told = results.gave({ result: near.result, field: name }, near.value);
  note(`.${name} was never ${results.quoted(wanted)}, though ${told}.`, `[${line},${column}]`);
}

function noteVainComparisons(resultJson) {
  if (uses.mentions(MAKES_RECORDS)) return;
  const hasEmpty = holdsEmpty(resultJson);
  const byField = Map.groupBy(uses.comparisons(), ([name]) => name);
  for (const comparisons of [...byField.values()].slice(0, MOST_FIELDS)) {
    const [name, type, line, column] = comparisons[0];
    const types = comparisons.map(([, each]) => each);
    let example;
    const canHold = results.search((holder, result) => {
      if (!Object.hasOwn(holder, name) || holder[name] === null) return false;
      example ??= { result, value: holder[name] };
      return types.includes(typeOf(holder[name]));
    });
    const words = canHold && hasEmpty ? comparisons.filter(([, each, , , wanted]) => each === "string" && wanted) : [];
    for (const comparison of words.slice(0, MOST_FIELDS)) noteRespelt(comparison, comparisons);
    if (canHold || !example || uses.isGiven(name)) continue;
    const told = results.gave({ result: example.result, field: name }, example.value);
    note(`.${name} is compared with a ${type}, but never was one: ${told}.`, `[${line},${column}]`);
  }
}

/** `row.user_id === user.id`, where one is a number and the other is that number as text. */
function vainJoin(left, right) {
  const [ones, others] = [left, right].map(valuesOf);
  if (left !== right && !ones.isDisjointFrom(others)) return undefined;
  const crossed = (numbers, texts) => numbers.values().find((n) => typeof n === "number" && texts.has(`${n}`));
  const number = crossed(ones, others) ?? crossed(others, ones);
  return number === undefined ? undefined : `one has the number ${number} and the other "${number}"`;
}

/** `a.price < b.price`, where both are numbers given as text. */
function orderOfTexts(left, right) {
  const texts = [...valuesOf(left).union(valuesOf(right))];
  if (!texts.every((text) => typeof text === "string" && DECIMAL.test(text))) return undefined;
  const at = texts.sort().findIndex((text, index) => +text > +texts[index + 1]);
  return at < 0 ? undefined : `both are text, in which "${texts[at]}" is less than "${texts[at + 1]}"`;
}

function noteFieldsCompared(resultJson) {
  for (const [left, right, line, column, isForOrder] of uses.joins().slice(0, MOST_FIELDS)) {
    if ((!isForOrder && !holdsEmpty(resultJson)) || uses.isGiven(left) || uses.isGiven(right)) continue;
    const fault = isForOrder ? orderOfTexts(left, right) : vainJoin(left, right);
    if (fault) note(`.${left} is compared with .${right}, but ${fault}.`, `[${line},${column}]`);
  }
}

/** A field that was taken out of a text is text, and "false" then counts as true. */
function noteFalseAsText() {
  if (uses.mentions(/["'`/^](?:true|false)\b|(?:True|False|TRUE|FALSE)/)) return;
  const compared = new Set(uses.comparisons().map(([name]) => name));
  const flags = uses.flags().filter((name) => /^\w+$/.test(name) && !compared.has(name) && !uses.isGiven(name));
  for (const name of flags.slice(0, MOST_FIELDS)) {
    const inRow = (row) => Object.hasOwn(row, name) && typeof row[name] === "string" && FALSE.test(row[name]);
    const inLine = uses.includes("fromEntries") && results.textAround(`\n${name}: false`);
    if (!inLine && !results.search(inRow)) continue;
    note(`.${name} is the text "false", which counts as true.`, uses.readsOf(name)[0].position);
  }
}

/** Each is looked for only if the script has its marks, which spares an ordinary run the checker's table. */
function noteComparisons(resultJson) {
  if (!results.count() || !results.isComplete()) return;
  if (uses.includes("==")) noteVainComparisons(resultJson);
  if (uses.hasJoins()) noteFieldsCompared(resultJson);
  if (uses.includes("CSV") || uses.includes("fromEntries")) noteFalseAsText();
}

function valuesOf(name) {
  const found = new Set();
  results.search((holder) => Object.hasOwn(holder, name) && found.add(holder[name]).size > MOST_VALUES);
  return found;
}

module.exports = { noteComparisons };
