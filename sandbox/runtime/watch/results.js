// The latest results, kept so that a value can be traced to its call after the fact, and described.
const { isArray } = Array;
const { hasOwn, keys, values } = Object;
const { stringify } = JSON;
const MOST_KEPT_BYTES = 4 * 2 ** 20;
const ENTRY_BYTES = 200;
const QUOTED_CHARS = 70;
const SAMPLE_CHARS = 200;
const READS_A_FILE = /\.(?:read|cat|tail|head)|(?:File(?:Contents?)?|Logs)$/;
const LISTING = /\.(?:list|search|find|query|getAll)|(?:List|Query|Tree|Rows)$/;
const LISTED_FIELDS = 12;

/** Oldest first. Each is `{value, name, text, blocks, number, size}`. */
let kept = [];
let keptBytes = 0;
let count = 0;
let anyFromText = false;
let anyScalarFromText = false;
/** The results that are objects and were parsed from text. */
const parsed = new Map();
/** The result that each value is the whole of. */
const wholes = new Map();

/** The lengths of the texts that are a result or one of its fields. Most other texts are told apart by that alone. */
const textLengths = new Set();
/** How many of `kept` are in those two. The rest wait until they are asked for, as parsed lines seldom are. */
let indexed = 0;

const isObject = (value) => typeof value === "object" && value !== null;

/** The values of a record's fields; anything else is its own only part. */
const partsOf = (value) => (isObject(value) && !isArray(value) ? values(value) : [value]);

function keep(result, beforeForgetting) {
  if (keptBytes > MOST_KEPT_BYTES) {
    beforeForgetting();
    [kept, keptBytes, indexed] = [[], 0, 0];
    wholes.clear();
    parsed.clear();
    textLengths.clear();
  }
  result.number = ++count;
  if (result.text !== undefined) {
    anyFromText = true;
    if (typeof result.value === "object" && result.value !== null) parsed.set(result.value, result);
    else anyScalarFromText = true;
  }
  kept.push(result);
  keptBytes += result.size + ENTRY_BYTES;
}

function index() {
  while (indexed < kept.length) {
    const result = kept[indexed++];
    const parts = partsOf(result.value);
    wholes.set(result.value, result);
    for (let i = 0; i < parts.length; i++) if (typeof parts[i] === "string") textLengths.add(parts[i].length);
  }
}

function mayBeWhole(text) {
  if (indexed < kept.length) index();
  return textLengths.has(text.length);
}

function parsedAs(value) {
  if (typeof value === "object" && value !== null) return parsed.get(value);
  if (!anyScalarFromText) return undefined;
  index();
  const result = wholes.get(value);
  return result?.text === undefined ? undefined : result;
}

/** Gives the first truthy answer of `visit(holder, result)` over the objects and arrays of results, latest first. */
function search(visit, after = 0) {
  for (let i = kept.length - 1; i >= 0 && kept[i].number > after; i--) {
    // The script may have tied a result into a circle.
    const holders = new Set(isObject(kept[i].value) ? [kept[i].value] : []);
    for (const holder of holders) {
      const answer = visit(holder, kept[i]);
      if (answer) return answer;
      for (const item of isArray(holder) ? holder : values(holder)) {
        if (typeof item === "object" && item !== null) holders.add(item);
      }
    }
  }
  return undefined;
}

/** `{result, field}` if the value is a result or one of its own fields. */
function whole(value) {
  index();
  if (wholes.has(value)) return { result: wholes.get(value) };
  for (let i = kept.length - 1; i >= Math.max(kept.length - 20, 0); i--) {
    const result = kept[i];
    if (!isObject(result.value) || isArray(result.value)) continue;
    const field = keys(result.value).find((key) => result.value[key] === value);
    if (field !== undefined) return { result, field };
  }
  return undefined;
}

/** `{result, field}` for a value at any depth, which is then `nested`. */
function originOf(value) {
  const holds = (holder) => (isArray(holder) ? holder : values(holder)).includes(value);
  return whole(value) ?? search((holder, result) => holds(holder) && { result, nested: true });
}

/** `{result}` for the record that this one was spread from. */
function originOfCopy(copy) {
  const isCopied = (holder) => keys(holder).length > 0 && keys(holder).every((key) => hasOwn(copy, key));
  return search((holder, result) => !isArray(holder) && isCopied(holder) && { result, nested: true });
}

/** `{result, field, text}` for each text that is a result or one of its own fields, latest first. */
function* texts() {
  for (const result of kept.toReversed()) {
    const { value } = result;
    if (typeof value === "string") yield { result, text: value };
    for (const field of isObject(value) && !isArray(value) ? keys(value) : []) {
      const text = value[field];
      if (typeof text === "string") yield { result, field, text };
    }
  }
}

const textAround = (piece) => texts().find(({ text }) => text.includes(piece));

/** Whether an object of the same sort as `lacking` has the field. */
function turnedUp(name, lacking, after) {
  const fields = isObject(lacking) ? keys(lacking) : [];
  const has = (item) => isObject(item) && hasOwn(item, name);
  return search((holder) => {
    if (isArray(holder)) return holder.includes(lacking) && holder.some(has);
    return has(holder) && 2 * fields.filter((field) => hasOwn(holder, field)).length >= fields.length;
  }, after);
}

function someText(test) {
  const passes = (value) => typeof value === "string" && test(value);
  const inside = (holder) => (isArray(holder) ? holder : Object.entries(holder).flat()).some(passes);
  return kept.some(({ value }) => passes(value)) || search(inside);
}

const quoted = (text, most = QUOTED_CHARS) => stringify(text.length > most ? `${text.slice(0, most)}…` : text);

/** More of a text than `quoted` shows: enough to see its format. */
const beginning = (text) => quoted(text, SAMPLE_CHARS);

function fieldsOf(record) {
  const names = keys(record);
  const listed = names.slice(0, LISTED_FIELDS).map((name) => name.slice(0, 30));
  return names.length ? `the fields ${listed.join(", ")}${names.length > LISTED_FIELDS ? ", …" : ""}` : "no fields";
}

function describe(value) {
  if (typeof value === "string") return `the text ${quoted(value)}`;
  if (!isObject(value)) return value === null || value === undefined ? `${value}` : `the ${typeof value} ${value}`;
  if (!isArray(value)) return `an object with ${fieldsOf(value)}`;
  if (!value.length) return "an empty array";
  const items = isObject(value[0]) && !isArray(value[0]) ? ` with ${fieldsOf(value[0])}` : "";
  return `an array of ${value.length} item${value.length === 1 ? "" : "s"}${items}`;
}

/** Such as `Db.query gave the text "…" in .content`. */
function gave({ result, field, nested }, value) {
  if (nested) return `what ${result.name} gave holds ${describe(value)}`;
  return `${result.name} gave ${describe(value)}${field ? ` in .${field}` : ""}`;
}

module.exports = {
  anyScalarFromText: () => anyScalarFromText,
  anyFromText: () => anyFromText,
  beginning,
  describe,
  gave,
  isObject,
  keep,
  mayBeWhole,
  originOf,
  originOfCopy,
  parsedAs,
  partsOf,
  quoted,
  search,
  someText,
  textAround,
  texts,
  turnedUp,
  whole,
  count: () => count,
  givesAFile: ({ name }) => READS_A_FILE.test(name),
  givesAListing: ({ name }) => LISTING.test(name),
  isComplete: () => kept.length === count,
  latest: (test, among = kept.length) => kept.slice(-among).findLast(test),
};
