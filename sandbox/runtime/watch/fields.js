// Judges a read of a property that a result lacks.
const { fail, note } = require("watch/notes");
const { last, skips } = require("watch/prototypes");
const results = require("watch/results");
const uses = require("watch/uses");

const { isArray } = Array;
const { isObject, gave } = results;
// Finding the place takes a stack trace, so a name that is often missing is looked into only now and then.
const ALWAYS_LOOKED_INTO = 16;
const THEN_ONE_IN = 256;
const INDEX = /^\d+$/;
const WRAPS_TEXT = /^(?:content|result|text)$/;
const FAILURE = /err|warn|fail/i;
const ABOUT_THE_CALL = /^(?:status|message|detail|reason)$/;
const OFTEN_ABSENT = /next|cursor|more|children|truncated|incomplete/i;
const NOT_DATA = /(?:^i|_i|I)d$|^(?:ok|success|isError|truncated)$/;
/** Flags that mark the exception, and so are commonly left out where they are false. */
const MARKS_EXCEPTION = new RegExp(
  "^(?:admin|archived|banned|blocked|cancell?ed|deleted|deprecated|disabled|draft|expired|favou?rite|flagged|hidden|" +
    "ignored|important|locked|muted|pinned|private|readonly|removed|skip|skipped|spam|starred|suspended|urgent|vip)$",
);
/** `devDependencies` is a field of its own, and no slip for `dependencies`. */
const OF_ITS_OWN = /^(?:dev|peer|optional)[A-Z]/;
const KINDS = {
  flag: (value) => typeof value === "boolean",
  list: (value) => isArray(value) && value.length > 0,
  number: (value) => typeof value === "number" && value !== 0,
};
const EXPECTS_TEXT = /JSON\.parse|typeof|\.split\(/;
const OR = String.raw`\s*(?:\?\?|\|\|)\s*`;
const ONE_ITEM = " A tool that sends a block for each item gives one item alone: use [result ?? []].flat().";

const counts = new Map();
/** By the place that read it: `{name, read, holder, origin, turnedUp, searched, lacksColumn, isUnsetFlag}`. */
const misses = new Map();

function onMissing(holder, key) {
  if (!results.count() || key === "then" || key === "toJSON") return;
  if (typeof key === "symbol") return key === Symbol.iterator ? refuseLoop(holder) : undefined;
  // Destructuring puts a text or a number in a box.
  if (holder instanceof String || holder instanceof Number || holder instanceof Boolean) holder = holder.valueOf();
  const isPastTheEnd = (isArray(holder) || !isObject(holder)) && INDEX.test(key);
  const reads = isPastTheEnd ? undefined : uses.readsOf(key);
  if (reads || (isPastTheEnd && isArray(holder))) Object.assign(last, { name: key, holder });
  if (!reads) return;
  const count = (counts.get(key) ?? 0) + 1;
  counts.set(key, count);
  if (count > ALWAYS_LOOKED_INTO) skips[key] = THEN_ONE_IN;
  const read = uses.running(reads);
  if (read?.use === "try" && isArray(holder) && count <= ALWAYS_LOOKED_INTO) judgeColumn(holder, key, read);
  if (!read || read.use === "try" || misses.has(key + read.position)) return;
  try {
    judge(holder, key, read);
  } catch (error) {
    counts.set(key, (skips[key] = 0)); // so that it fails each time, if the script catches it
    throw error;
  }
}

/** `row.id ?? row` allows for a record or a bare value, but not for a row that is a list beside its column names. */
function judgeColumn(row, name, read) {
  if (results.whole(row) || /isArray|\[\w+\]|\.flat/.test(uses.textOfLine(read.line))) return;
  const { result } = results.originOf(row) ?? {};
  const isNamed = (column) => column === name || (isObject(column) && Object.values(column).includes(name));
  const lists = result && !isArray(result.value) ? Object.values(result.value).filter(isArray) : [];
  const index = lists.find((list) => !list.includes(row) && list.some(isNamed))?.findIndex(isNamed);
  if (index >= 0) note(`The rows that ${result.name} gave are lists, so .${name} is [${index}].`, read.position);
}

function judge(holder, name, read) {
  let origin = results.originOf(holder);
  if (typeof holder === "string" && (!origin || (holder.length < 2 && origin.nested))) {
    origin = holder ? results.textAround(holder) : undefined;
  }
  if (!origin && isObject(holder) && !uses.isGiven(name)) origin = results.originOfCopy(holder);
  if (!origin) return;
  const isWhole = !origin.nested;
  if (read.use === "call" || (isWhole && isOfAnotherKind(holder, name, read))) {
    fail(mismatch(origin, holder, name), read.position);
  }
  if (isWhole && typeof holder === "string") return judgeProbeOfText(origin, holder, name, read);
  const miss = { name, read, holder, origin, turnedUp: false, searched: 0 };
  misses.set(name + read.position, miss);
  neverTurnedUp(miss); // now, before the script changes the rows
}

/** Whether the script takes text or a number for a record, a record for a list, or a list for a record. */
function isOfAnotherKind(holder, name, read) {
  if (!isObject(holder)) return read.relies || (read.use === "default" && holdsKey(holder, name));
  if (isArray(holder)) return read.relies && read.use !== "compare" && !isOfMixedBlocks(holder);
  return (name === "length" || name === "0") && read.relies && !uses.mentions(/isArray/);
}

const isOfMixedBlocks = (array) => results.whole(array).result.blocks > 1 && !array.every(isObject);

function asRead(name) {
  if (INDEX.test(name)) return `[${name}]`;
  return /^[\w$]+$/.test(name) ? `.${name}` : `[${results.quoted(name)}]`;
}

const holdsKey = (text, name) => [`"${name}"`, `'${name}'`].some((key) => `${text}`.includes(key));

function judgeProbeOfText(origin, piece, name, read) {
  const text = origin.text ?? piece;
  const asksForFailure = FAILURE.test(name) && !holdsKey(text, name) && !FAILURE.test(text.slice(0, 20));
  if (!asksForFailure && !uses.mentions(EXPECTS_TEXT)) note(mismatch(origin, piece, name), read.position);
}

function mismatch(origin, holder, name) {
  const what = asRead(name);
  const told = gave(origin, origin.text ?? holder);
  if (typeof holder !== "string") return `${told}, which has no ${what}.${adviceFor(origin, holder, name)}`;
  const piece = origin.text === undefined ? "it has" : `its piece ${results.quoted(holder)} has`;
  return `${told}. That is text, not data, so ${piece} no ${what}.${adviceFor(origin, holder, name)}`;
}

function adviceFor({ result, field, nested, text }, holder, name) {
  if (nested) return "";
  const wantsList = name in Array.prototype || INDEX.test(name);
  if (typeof holder === "string" && /[[{]/.test(text ?? holder)) {
    return " Take the data out of the text and parse it.";
  }
  if (field !== undefined) return "";
  const asText = result.text !== undefined && name in String.prototype && !(name in Array.prototype);
  if (asText) return ` Its text was parsed: ${result.name}.raw(...) gives it exactly, in .content[0].text.`;
  const lists = isObject(holder) ? Object.keys(holder).filter((key) => isArray(holder[key])) : [];
  const list = lists.find((key) => holder[key].some(isObject)) ?? lists[0];
  const inside = wantsList && list && !isArray(holder) ? ` Did you mean its .${list}?` : "";
  return wantsList && result.blocks === 1 && !isArray(holder) ? inside + oneItemAdvice(holder) : inside;
}

/** Without this, Array.from would take a record for an empty list. */
function refuseLoop(holder) {
  const origin = isObject(holder) && uses.runningLine(true) && results.originOf(holder);
  if (!origin || uses.mentions(/Symbol\.iterator/) || Object.hasOwn(holder, "length")) return;
  fail(`${gave(origin, holder)}, which is not iterable.${adviceFor(origin, holder, "map")}`);
}

function neverTurnedUp(miss) {
  miss.turnedUp ||= uses.isOptional(miss.name) || Boolean(results.turnedUp(miss.name, miss.holder, miss.searched));
  miss.searched = results.count();
  return !miss.turnedUp;
}

const plain = (name) => name.replace(/[-_ ]/g, "").toLowerCase();

/** A field with something in it, whose name makes it likely that it was the one meant. */
function nearName({ name, holder }) {
  if (OF_ITS_OWN.test(name)) return undefined;
  const wanted = plain(name);
  return Object.keys(isObject(holder) && !isArray(holder) ? holder : {}).find((field) => {
    const [short, long] = [wanted, plain(field)].sort((a, b) => a.length - b.length);
    const stem = short.slice(0, Math.max(4, short.length - 1));
    const isNear = short === long || (short.length > 3 && (long.startsWith(stem) || long.endsWith(short)));
    return isNear && holder[field] && !(isArray(holder[field]) && !holder[field].length) && !uses.isRead(field);
  });
}

function explain(miss) {
  const { name, origin, holder } = miss;
  const near = nearName(miss);
  const isInside = isArray(holder) && isObject(holder[0]) && Object.hasOwn(holder[0], name);
  const told = `${asRead(name)} never turned up: ${gave(origin, holder)}.`;
  if (isInside) return `${told} Did you mean [0]${asRead(name)}?`;
  return near ? `${told} Did you mean ${asRead(near)}?` : told;
}

function isMistake(miss) {
  miss.lacksColumn ??= Boolean(defaultsEveryRow(miss)); // once, since this is asked before every write
  miss.isUnsetFlag ??= isUnsetFlag(miss);
  const relies = miss.read.relies && !miss.isUnsetFlag;
  const isDoubtful = relies || probesAnotherKind(miss) || nearName(miss) || miss.lacksColumn;
  return (isDoubtful || guessesInVain(miss)) && neverTurnedUp(miss);
}

/** A probe allows for a field to be absent, but the answer may show that the script counted on it. */
function probesInVain(miss, hasEmpty) {
  const { name, holder, read } = miss;
  if (!read.tried || !isObject(holder) || isArray(holder) || OFTEN_ABSENT.test(name)) return false;
  // Nothing follows the last of `a.x ?? a.y`, so the value is undefined.
  if (read.defaultKind === "none") return !uses.isGiven(name) && read.tried.length > 1 && neverTurnedUp(miss);
  if (uses.isGiven(name) || read.tried.some((other) => Object.hasOwn(holder, other))) return false;
  if (miss.isUnsetFlag) return false;
  // A flag that no row has puts them all on one side, and that need not leave anything empty.
  const decidesRows = read.mayRepeat && (hasEmpty || uses.isOnlyTested(name)) && rowsAround(holder);
  const kind = uses.isOnlyTested(name) ? "flag" : hasEmpty && read.defaultKind;
  return (decidesRows || (kind && passesOverItsKind(holder, kind))) && neverTurnedUp(miss);
}

const rowsAround = (row) => results.search((list) => isArray(list) && list.includes(row) && list);

/** The like parts of the other rows, for a record that is one level down in its own: `node.properties`. */
function partsAround(part) {
  const keyIn = (row) => isObject(row) && Object.keys(row).find((key) => row[key] === part);
  const row = results.search((holder) => !isArray(holder) && keyIn(holder) && holder);
  const key = keyIn(row);
  return key && rowsAround(row)?.map((each) => isObject(each) && Object.hasOwn(each, key) && each[key]);
}

/** `u.suspended` may simply be set on no row, unless an unread field tells of it: by that word, or as another flag. */
function isUnsetFlag({ name, holder, read }) {
  const word = plain(name).replace(/^is/, "");
  if (!MARKS_EXCEPTION.test(word) || !uses.isCondition(read) || !isObject(holder) || isArray(holder)) return false;
  const rows = (rowsAround(holder) || partsAround(holder) || []).filter(isObject);
  const tells = ([field, value]) =>
    typeof value === "boolean"
      ? Object.hasOwn(holder, field) && value !== holder[field] && !uses.isRead(field)
      : typeof value === "string" && value.length === word.length && plain(value) === word;
  return rows.length > 0 && !rows.some((row) => Object.entries(row).some(tells));
}

/** `r.count ?? 0`, `r.items ?? []` or `if (r.done)`, beside a number, a list or a flag that the script never reads. */
function passesOverItsKind(record, kind) {
  return Object.keys(record).some((name) => KINDS[kind](record[name]) && !NOT_DATA.test(name) && !uses.isRead(name));
}

/** `row.count ?? row.total ?? 0`, where the script reads none of the fields that the row does have. */
function guessesInVain({ name, holder, read }) {
  if (read.use !== "default" || !isObject(holder) || isArray(holder) || !/^\w+$/.test(name)) return false;
  const guesses = new RegExp(String.raw`\.${name}(?:${OR}[a-z_$][\w$.?[\]"'(*)]*)+${OR}[\d[]`);
  const names = Object.keys(holder);
  const isPassedOver = names.length > 0 && !names.some(uses.isRead) && !FAILURE.test(name);
  return isPassedOver && guesses.test(uses.textOfLine(read.line)) && !uses.mentions(/Object\.(?:values|entries)/);
}

/** `row.amount ?? 0` allows for a gap in a column, but not for a table that has no such column. */
function defaultsEveryRow({ name, holder, read }) {
  if (read.use !== "default" || !isObject(holder) || !/^\w+$/.test(name) || FAILURE.test(name)) return false;
  const hasOnlyAConstant = new RegExp(String.raw`(?<!${OR}[\w.?]*)\.${name}${OR}[\d"'[]`);
  if (!hasOnlyAConstant.test(uses.textOfLine(read.line)) || uses.isGiven(name)) return false;
  const columns = Object.keys(holder).join();
  return rowsAround(holder)?.every((row) => isObject(row) && Object.keys(row).join() === columns);
}

/** No probe allows for a list where a record is expected, or the reverse, for a bare value, or for a wrapped text. */
function probesAnotherKind({ name, holder, origin, read }) {
  if (FAILURE.test(name)) return false;
  if (!isObject(holder)) return read.use === "default" && !uses.mentions(/typeof|isArray/);
  if (origin.nested) return false;
  if (name === "length" || name === "0") return !uses.mentions(/isArray/);
  if (read.use !== "default") return false;
  if (isArray(holder)) return holder.length > 0 && !uses.mentions(/isArray/);
  if (rowsPassedOver(holder) || isUnreadMessage(holder)) return true;
  const [field, another] = Object.keys(holder);
  return !another && WRAPS_TEXT.test(field) && typeof holder[field] === "string" && !uses.isRead(field);
}

/** Such as `{status: "not_found", message}`, in place of the data. */
function isUnreadMessage(record) {
  const names = Object.keys(record);
  return names.length > 0 && names.every((name) => ABOUT_THE_CALL.test(name) && !uses.isRead(name));
}

/** The field that holds the rows of a record from which the script takes nothing at all. */
function rowsPassedOver(record) {
  const names = Object.keys(record);
  return !names.some(uses.isRead) && names.find((name) => isArray(record[name]) && isObject(record[name][0]));
}

/** A text of several lines is more likely a whole listing than one item of a list. */
const oneItemAdvice = (value) => (typeof value === "string" && value.trim().includes("\n") ? "" : ONE_ITEM);

module.exports = {
  EXPECTS_TEXT,
  WRAPS_TEXT,
  explain,
  mismatch,
  oneItemAdvice,
  onMissing,
  last: () => (last.name === undefined ? undefined : last),
  mistakes: () => [...misses.values()].filter(isMistake),
  doubts: (hasEmpty) => [...misses.values()].filter((miss) => isMistake(miss) || probesInVain(miss, hasEmpty)),
  misses: () => [...misses.values()],
  settle: () => misses.forEach(neverTurnedUp),
};
