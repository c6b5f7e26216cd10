// Local time. QuickJS knows only UTC, so its own methods are used on a date that is shifted by the offset.
const { request } = require("intl/host");
const { zoneName, nativeDateMethods: native } = require("globals");

const { getTime, setTime } = Date.prototype;
const DAY = 86_400_000;
const LAST_MOMENT = 8.64e15;
// The calendar repeats itself after 400 years.
const CALENDAR_CYCLE = 146_097 * DAY;
const MOST_PERIODS = 1000;
const scratch = new Date(0);
// Spans in which the clocks do not change, in order.
const periods = [];
let latest = { start: 0, end: 0 };

function periodAt(moment) {
  if (moment >= latest.start && moment < latest.end) return latest;
  const time = Math.max(-LAST_MOMENT, Math.min(moment, LAST_MOMENT));
  if (periods.length > MOST_PERIODS) periods.length = 0;
  let [low, high] = [0, periods.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (periods[middle].end <= time) low = middle + 1;
    else high = middle;
  }
  if (!(periods[low]?.start <= time)) {
    const [start, end, offset, name] = request("", "period", zoneName, time);
    periods.splice(low, 0, { start, end, offset, name });
  }
  return (latest = periods[low]);
}

const toLocal = (time) => (Number.isNaN(time) ? time : time + periodAt(time).offset);

/** Calls a method of QuickJS's on a date whose UTC fields are the local ones at `time`. */
function readLocal(name, time) {
  const local = toLocal(time);
  // The offset can push the first or last possible date out of range.
  const cycles = Math.abs(local) > LAST_MOMENT ? Math.sign(local) : 0;
  setTime.call(scratch, local - cycles * CALENDAR_CYCLE);
  const value = native[name].call(scratch);
  if (!cycles) return value;
  if (typeof value === "string") return value.replace(/-?\d{6}/, (year) => Number(year) + cycles * 400);
  return name.endsWith("Year") ? value + cycles * 400 : value;
}

/** When the local clocks show `local`. One that they skip or show twice is read by the offset before the change. */
function fromLocal(local) {
  if (Number.isNaN(local)) return local;
  const before = periodAt(local - DAY).offset;
  if (periodAt(local - before).offset === before) return local - before;
  const after = periodAt(local + DAY).offset;
  return local - (periodAt(local - after).offset === after ? after : before);
}

/** Outside 1970 to 2038, Node names the zone as on the same day of a recent year that has the same calendar. */
function timeForName(time) {
  if (time >= 0 && time < 2 ** 31 * 1000) return time;
  const date = new Date(time % CALENDAR_CYCLE);
  const dayOf = (month, day) => new Date(new Date(+date).setUTCMonth(month, day));
  const alike = (dayOf(1, 29).getUTCMonth() === 1 ? 1956 : 1967) + dayOf(0, 1).getUTCDay() * 12;
  return date.setUTCFullYear(2008 + ((alike + 3 * 28 - 2008) % 28));
}

function zoneText(time) {
  const [{ offset }, { name }] = [periodAt(time), periodAt(timeForName(time))];
  const minutes = Math.trunc(Math.abs(offset) / 60_000);
  const digits = `${Math.trunc(minutes / 60) * 100 + (minutes % 60)}`.padStart(4, "0");
  return `GMT${offset < 0 ? "-" : "+"}${digits} (${name})`;
}

/** Each method takes the date and its arguments. */
const methods = {
  getTimezoneOffset(date) {
    const time = getTime.call(date);
    return Number.isNaN(time) ? time : 0 - Math.trunc(periodAt(time).offset / 60_000);
  },
  toDateString: (date) => readLocal("toDateString", getTime.call(date)),
};
for (const name of ["toString", "toTimeString"]) {
  methods[name] = (date) => {
    const time = getTime.call(date);
    return readLocal(name, time).replace("GMT+0000", () => zoneText(time));
  };
}
for (const name in native) {
  if (Object.hasOwn(methods, name)) continue;
  methods[name] = name.startsWith("get")
    ? (date) => readLocal(name, getTime.call(date))
    : (date, args) => {
        const [time, numbers] = [getTime.call(date), args.map((each) => +each)];
        setTime.call(scratch, toLocal(time));
        return setTime.call(date, fromLocal(native[name].apply(scratch, numbers)));
      };
}

module.exports = { fromLocal, methods };
