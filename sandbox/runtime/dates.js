// Date.parse as Node has it. The standard fixes only the ISO form; for the rest, these are V8's rules.
const { fromLocal } = require("globals");

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const ZONES = {
  __proto__: null,
  z: 0,
  ut: 0,
  utc: 0,
  gmt: 0,
  edt: -4,
  est: -5,
  cdt: -5,
  cst: -6,
  mdt: -6,
  mst: -7,
  pdt: -7,
  pst: -8,
};
const ISO_DAY = /^([+-]\d{6}|\d{4})(?!\d)(?:-(0[1-9]|1[0-2])(?!\d)(?:-(0[1-9]|[12]\d|3[01])(?!\d))?)?/;
const ISO_TIME = /^T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?(?:Z|([+-])([01]\d|2[0-3]):?([0-5]\d))?$/i;
const TOKEN = /\d+|\s+|[^\0-@\s]+|[^]/g;

const isNumber = (token) => token !== undefined && token[0] >= "0" && token[0] <= "9";
const isSign = (token) => token === "+" || token === "-";
const isDay = (number) => number >= 1 && number <= 31;
const milliseconds = (digits) => Number(digits.slice(0, 3).padEnd(3, "0"));

function parse(text) {
  const [start, ...iso] = ISO_DAY.exec(text) ?? [""];
  const day = iso.filter(Boolean).map(Number);
  const rest = text.slice(start.length);
  if (!start || !/^(?:$|t(?![^\0-@\s]))/i.test(rest)) {
    // A dash that follows part of an ISO date is a separator, not a sign.
    return parseLoosely(start && day.length < 3 ? rest.replace(/^-/, "") : rest, day);
  }
  const time = rest ? ISO_TIME.exec(rest) : [];
  if (!time || iso[0] === "-000000") return NaN;
  const [, hour = 0, minute = 0, second = 0, fraction = "", sign = "+", zoneHours = 0, zoneMinutes = 0] = time;
  // A day alone is in UTC, but a time with no offset is local.
  const isLocal = rest && !/[z+-]/i.test(rest);
  const offset = isLocal ? undefined : Number(`${sign}1`) * (zoneHours * 60 + Number(zoneMinutes));
  return moment(day[0], day[1] ?? 1, day[2] ?? 1, [+hour, +minute, +second, milliseconds(fraction)], offset);
}

function parseLoosely(text, day) {
  const tokens = (withoutComments(text).toLowerCase().match(TOKEN) ?? []).reverse();
  const peek = () => tokens.at(-1);
  const skip = (symbol) => peek() === symbol && tokens.pop();
  const time = [];
  const timeTakes = (number) => time.length > 0 && time.length < 4 && number < (time.length === 3 ? 1000 : 60);
  const endTime = (number) => time.push(number, 0, 0) && (time.length = 4);
  let zone, month, halfDay;
  let sawNumber = day.length > 0;

  /** Each of these is false if its token makes the text no date. */
  function readNumber(number) {
    sawNumber = true;
    if (skip(":")) {
      if (skip(":")) return time.length === 0 && time.push(number, 0);
      skip(".");
      return time.push(number) <= 4;
    }
    if (skip(".") && timeTakes(number))
      return time.push(number) && isNumber(peek()) && endTime(milliseconds(tokens.pop()));
    if (zone && zone.minutes === undefined && number < 60) {
      zone.minutes = number;
      return true;
    }
    if (timeTakes(number)) return endTime(number) && /^(?:\s+|z|[+-]|)$/.test(peek() ?? "");
    skip("-");
    return day.push(number) <= 3;
  }

  function readWord(word) {
    if ((word === "am" || word === "pm") && time.length) {
      halfDay = word === "am" ? 0 : 12;
    } else if (MONTHS.includes(word.slice(0, 3))) {
      month = MONTHS.indexOf(word.slice(0, 3)) + 1;
      skip("-");
    } else if (word in ZONES && sawNumber) {
      zone = { sign: Math.sign(ZONES[word]), hours: Math.abs(ZONES[word]), minutes: 0 };
    } else {
      return !sawNumber && !isNumber(peek());
    }
    return true;
  }

  function readOffset(symbol) {
    const digits = isNumber(peek()) ? tokens.pop() : "";
    const [sign, number] = [symbol === "-" ? -1 : 1, Number(digits)];
    sawNumber = true;
    if (peek() === ":") zone = { sign, hours: number };
    else if (digits.length <= 2) zone = { sign, hours: number, minutes: 0 };
    else zone = { sign, hours: Math.floor(number / 100), minutes: number % 100 };
    return peek() === ":" || (digits.length > 0 && digits.length <= 4);
  }

  function read(token) {
    if (isNumber(token)) return readNumber(Number(token));
    if (token >= "A" && token.trim()) return readWord(token);
    if (isSign(token) && (time.length || (zone?.hours === 0 && zone.minutes === 0))) return readOffset(token);
    return !(sawNumber && (isSign(token) || token === ")"));
  }

  while (tokens.length) if (!read(tokens.pop())) return NaN;
  if (!day.length || (halfDay !== undefined && time[0] > 12)) return NaN;
  if (halfDay !== undefined) time[0] = (time[0] % 12) + halfDay;
  return moment(...calendarDay(day, month), time, zone && zone.sign * (zone.hours * 60 + (zone.minutes ?? 0)));
}

function withoutComments(text) {
  let depth = 0;
  return text.replace(/[()]|[^()]+/g, (piece) => {
    if (piece === "(") return depth++ ? "" : "#";
    if (!depth) return piece;
    if (piece === ")") depth--;
    return "";
  });
}

/** A first number that cannot be a day is the year. Otherwise the order is American. */
function calendarDay([first, second = 1, third = 1], namedMonth) {
  let parts;
  if (namedMonth) parts = isDay(first) ? [second, namedMonth, first] : [first, namedMonth, second];
  else parts = isDay(first) ? [third, first, second] : [first, second, third];
  if (parts[0] >= 0 && parts[0] < 100) parts[0] += parts[0] < 50 ? 2000 : 1900;
  return parts;
}

function moment(year, month, day, [hour = 0, minute = 0, second = 0, millisecond = 0], offsetMinutes) {
  const onClock =
    hour < 24 ? minute < 60 && second < 60 && millisecond < 1000 : hour === 24 && !(minute + second + millisecond);
  if (!onClock || month < 1 || month > 12 || !isDay(day)) return NaN;
  const midnight = new Date(0).setUTCFullYear(year, month - 1, day);
  const shown = midnight + ((hour * 60 + minute) * 60 + second) * 1000 + millisecond;
  return new Date(offsetMinutes === undefined ? fromLocal(shown) : shown - offsetMinutes * 60_000).getTime();
}

module.exports = { parse };
