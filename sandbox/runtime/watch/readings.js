// Finds a text that the script tried to read and could not: as a number, by a pattern, or as JSON.
const { holdsEmpty, note } = require("watch/notes");
const { meansNothing } = require("watch/notices");
const { looksLikeData } = require("watch/operands");
const results = require("watch/results");
const uses = require("watch/uses");

const { parseFloat } = globalThis;
/** These give a document in the server's own rendering. */
const RENDERS = /\.(?:fetch|download)|(?:Text|Contents?|Markdown)$/;
const WHOLLY_EMPTY = /^(?:"\w+":|null|""|[0[\]{},])*$/;
const MEANT_AS_NUMBER = /^\s*(?:=|[^\w\s]{0,3} ?\d)/;
const IN_THOUSANDS = /^\s*-?\d{1,3}(?:,\d{3})+(?![\d,])/;
const TESTS_NUMBERS = /isNaN|isFinite|is(?:Safe)?Integer/;
const IS_NUMBER = /^-?\d+(?:\.\d+)?$/;
const QUOTED_NUMBER = /"(-?\d[\d.]+)"(?!:)/g;
const FORMATS_NUMBERS = /toFixed|pad(?:Start|End)|\.join\(|String\(|BigInt|["'`]\s*\+|\+\s*["'`]|`(?:\$\{[^}]*\}\.?)+`/;
const SPELT_GAP = /\| (NaN|NaT) \|/;
const BLANK_HEADING = /^\|(?: *\|)+\n\|(?: *:?-+:? *\|)+\n(\|([^|\n\d]+)\|[^\n\d]*)\n\|.*\d/m;
const WITH_OFFSET = /\d{4}-\d\d-\d\d[T ](\d\d):\d\d(?::[\d.]+)?[+-](?!00:?00)\d\d:?\d\d/;
const SCANNED_CHARS = 20_000;
const MOST_JOINED = 3;
const LONGEST_EMPTY = 1000;
const MOST_LOOKS = 20;
const MOST_LINES = 1000;

/** By place: whether its pattern has matched yet. A place that never ran has no entry. */
const matched = [];
/** By place: the first text that its pattern was tried on. */
const subjects = [];
/** By place: how many of its texts were looked into. */
const looks = [];
/** The latest whole text that JSON.parse refused. */
let refused;

/** The checker passes what `match`, `test`, `indexOf` and their like give through this. */
function found(outcome, index) {
  matched[index] ||= outcome === 0 || (!!outcome && outcome !== -1);
  return outcome;
}

/** And the text that they search through this. */
function searched(text, index) {
  subjects[index] ||= text;
  return text;
}

/** As `found`, for `matchAll`. */
function foundAll(matches, index) {
  if (matched[index] || !(matches instanceof Iterator)) return matches;
  matched[index] = false;
  return matches.map((match) => found(match, index));
}

/** The same for `split`. */
function parted(pieces, index) {
  matched[index] ||= pieces?.length !== 1;
  return pieces;
}

/** And what `Number`, `parseFloat` and `parseInt` are given through this. */
function number(value, index) {
  const read = typeof value === "string" && +value;
  if (read !== read && !(looks[index] > MOST_LOOKS)) judgeNumber(value, index);
  return value;
}

function judgeNumber(text, index) {
  looks[index] = (looks[index] ?? 0) + 1;
  // A word such as "n/a" or a heading is no number to anyone.
  if (!results.count() || !MEANT_AS_NUMBER.test(text) || uses.mentions(TESTS_NUMBERS)) return;
  const { use, position } = uses.place(index);
  const read = use === "Number" ? NaN : parseFloat(text);
  if (read === read && !IN_THOUSANDS.test(text)) return;
  const origin = results.originOf(text) ?? results.textAround(text);
  if (!origin) return;
  looks[index] = Infinity;
  note(`${use} makes ${read} of ${results.quoted(text)}, from ${origin.result.name}.`, position);
}

const members = { $found: found, $foundAll: foundAll, $parted: parted, $in: searched, $number: number };
for (const [name, value] of Object.entries(members)) Object.defineProperty(String.prototype, name, { value });

function onUnparsed(text) {
  const origin = results.mayBeWhole(text) && looksLikeData(text) && results.whole(text);
  if (origin) refused = { origin, text, line: uses.runningLine(true), after: results.count() };
}

const anyLineOf = (clue) => `(?:${clue.split("\n").map(RegExp.escape).join("|")})`;
const isLandmark = ({ kind }) => kind === "cut" || kind === "landmark";

/** The first line of a listing that has all of a pattern's words, the first of them at the start of a word. */
function lineWith({ clues, kind }, anyCase) {
  const [first, ...others] = clues.map((clue) => new RegExp(anyLineOf(clue), anyCase ? "i" : ""));
  const start = new RegExp(`(?<!\\w)${first.source}`, `g${first.flags}`);
  for (const { result, text } of results.texts()) {
    if (!text.includes("\n")) continue;
    for (const { index } of text.matchAll(start).take(MOST_LINES)) {
      // A text of one record begins with the words that would part it from another.
      if (kind === "landmark" && !index) continue;
      const from = Math.max(index - 200, 0);
      const line = text.slice(from, index).split("\n").at(-1) + text.slice(index, index + 200).split("\n")[0];
      if (others.every((clue) => clue.test(line))) return { result, line };
    }
  }
  return undefined;
}

/** Whether a pattern that found nothing leaves it open that the text has another format than the script assumed. */
function leavesFormatOpen({ kind, clues }, { result, text }, isWhollyEmpty) {
  if (kind === "cut") return true;
  if (kind === "landmark" || !text.trim() || meansNothing(text.trim())) return false;
  if (kind === "layout") return true;
  // A document may well lack what is sought, and a text that has the pattern's label merely has other values.
  const label = clues[0]?.match(/\w+\W?/)?.[0];
  const isVerbatim = results.givesAFile(result) || result.name.includes("Diff");
  const mayLackIt = isVerbatim || (RENDERS.test(result.name) && !isWhollyEmpty);
  return !mayLackIt && !(label && text.includes(label));
}

/** `header.indexOf("Amount")` gave -1, and the script went on with that. */
function noteAbsentItem({ kind, operand, position, text: list }) {
  if (kind !== "cut") return;
  const show = (item) => (results.isObject(item) ? results.describe(item) : String(item));
  const items = list.slice(0, MOST_LOOKS).map(show);
  note(`${operand} was not found, so its index is -1. The list: ${results.beginning(items.join(", "))}.`, position);
}

/** A search that fails leaves something empty in the answer, but a cut that fails leaves a piece that looks whole. */
function noteVainPatterns(resultJson) {
  const [hasEmpty, hasFalse] = [holdsEmpty(resultJson), resultJson.includes("false")];
  const isWhollyEmpty = resultJson.length < LONGEST_EMPTY && WHOLLY_EMPTY.test(resultJson);
  const tried = matched.flatMap((hasMatched, index) => ({ ...uses.place(index), hasMatched, text: subjects[index] }));
  const originOf = ({ text }) => (typeof text === "string" && text ? results.textAround(text) : undefined);
  const held = tried.filter((place) => place.hasMatched);
  // Of several guesses at one layout, one is enough.
  const settled = new Set(held.flatMap(({ clues }) => clues[0]?.toLowerCase() ?? []));
  // Words that matched say nothing for a pattern of marks alone, such as "??".
  const vouchesFor = (other, place, { result }) =>
    (place.clues.length || !other.clues.length || place.kind === "layout") && originOf(other)?.result === result;
  const shown = new Set();
  const isSuspect = (place) => hasEmpty || hasFalse || isLandmark(place);
  const vain = tried.filter((place) => !place.hasMatched && !settled.has(place.clues[0]?.toLowerCase()));
  for (const place of vain.filter(isSuspect).slice(0, MOST_LOOKS)) {
    if (Array.isArray(place.text)) {
      noteAbsentItem(place);
      continue;
    }
    const near = place.clues.length && (lineWith(place, false) ?? (place.anyCase && lineWith(place, true)));
    const origin = !near && (hasEmpty || place.kind === "cut") && originOf(place);
    if (near) {
      const told = `${near.result.name} gave the line ${results.quoted(near.line)}`;
      note(`${place.operand} never matched, though ${told}.`, place.position);
    } else if (origin && !shown.has(origin.result) && leavesFormatOpen(place, origin, isWhollyEmpty)) {
      if (place.kind !== "cut" && held.slice(0, MOST_LOOKS).some((other) => vouchesFor(other, place, origin))) continue;
      shown.add(origin.result);
      const told = `${origin.result.name} gave ${results.beginning(origin.text)}`;
      note(`${place.operand} never matched. Check the format: ${told}.`, place.position);
    }
  }
}

/** A number in the answer that is a result's number, given as text, with another run into it by `+`. */
function noteJoinedNumbers(resultJson) {
  if (uses.mentions(FORMATS_NUMBERS)) return;
  for (const [, joined] of resultJson.slice(0, SCANNED_CHARS).matchAll(QUOTED_NUMBER).take(MOST_JOINED)) {
    const isEnd = (text) => {
      if (typeof text !== "string" || text.length >= joined.length || !IS_NUMBER.test(text)) return false;
      if (joined.startsWith(text) && IS_NUMBER.test(joined.slice(text.length))) return true;
      return joined.endsWith(text) && /\d$/.test(joined.slice(0, -text.length));
    };
    const part = !uses.includes(joined) && results.search((holder) => Object.values(holder).find(isEnd));
    if (!part || results.someText((text) => text.includes(joined))) continue;
    return note(`${results.quoted(joined)} was joined by +, not added: ${results.gave(results.originOf(part), part)}.`);
  }
}

/** Tables that come by way of Python spell an empty cell. */
function noteSpeltGaps() {
  if (uses.mentions(/Na[NT]|Number\(|parse(?:Int|Float)/)) return;
  for (const { result, text } of results.texts().take(MOST_LOOKS)) {
    const word = SPELT_GAP.exec(text.slice(0, SCANNED_CHARS))?.[1];
    if (word) return note(`${result.name} gave a table in which a cell reads ${word}, not "".`, result.position);
  }
}

/** Converters give a table a blank heading when it has none of its own, and its real heading is then the first row. */
function noteBlankHeading(resultJson) {
  for (const { result, text } of results.texts().take(MOST_LOOKS)) {
    const [, row, cell] = BLANK_HEADING.exec(text.slice(0, SCANNED_CHARS)) ?? [];
    // Where the script took it for the heading, it is at most a key of the answer.
    if (!row || !new RegExp(`"${RegExp.escape(cell.trim())}"(?!:)`).test(resultJson)) continue;
    const told = `${result.name} gave a table with a blank heading, so its first row is ${results.quoted(row)}.`;
    return note(told, result.position);
  }
}

/** A Date forgets the offset that it was written with, so its hour is not the one that the model would have read. */
function noteHourElsewhere() {
  let time;
  const hasTime = (text) => (time = WITH_OFFSET.exec(text.slice(0, SCANNED_CHARS)));
  if (uses.mentions(/getUTC|getTimezoneOffset/) || !results.someText(hasTime)) return;
  const hour = new Date(time[0]).getHours();
  if (Number.isNaN(hour) || hour === +time[1]) return;
  note(`.getHours() is in the gateway's time zone: it gives ${hour} for ${time[0]}.`);
}

/** Mostly beside an answer that holds something empty, since the script may have had another way to read the text. */
function noteUnread(resultJson) {
  if (!results.count()) return;
  if (uses.includes("+") && resultJson.includes('"') && results.isComplete()) noteJoinedNumbers(resultJson);
  if (uses.includes('split("|")')) {
    if (holdsEmpty(resultJson)) noteSpeltGaps();
    if (uses.includes(".slice(2)")) noteBlankHeading(resultJson);
  }
  if (uses.includes(".getHours(")) noteHourElsewhere();
  if (matched.includes(false)) noteVainPatterns(resultJson);
  if (!refused || !holdsEmpty(resultJson)) return;
  const { origin, text, line, after } = refused;
  const wasMended = results.latest(({ name, number }) => name === "JSON.parse" && number === after + 1);
  if (wasMended || resultJson.includes(JSON.stringify(text.slice(0, 40)).slice(1, -1))) return;
  note(`JSON.parse failed, and the error was caught: ${results.gave(origin, text)}.`, line ? `[${line},1]` : undefined);
}

module.exports = { noteUnread, onUnparsed };
