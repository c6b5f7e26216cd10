// Timers. The host wakes the guest when the first is due.
const host = require("host");
const logs = require("console");

/** Latest first, so that the next to fire is popped. A cleared timer stays until it reaches the end. */
const queue = [];
const live = new Map();
let lastId = 0;
let origin;
let latest = 0;
let script;
let namesClearInterval;
/** The timer whose callback, or whose promise jobs, are running. */
let firing;
let isOver = false;
let clock = host.clock;

function schedule(timer) {
  timer.due = clock() + timer.delay;
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (queue[middle].due > timer.due) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, timer);
}

function add(callback, delay, args, repeats) {
  if (typeof callback !== "function") throw new TypeError("A timer's first argument must be a function.");
  const wanted = Number(delay);
  const timer = { id: ++lastId, callback, args, repeats, delay: wanted > 0 ? Math.min(wanted, 2 ** 31) : 0 };
  // A timer that another sets continues that one's series, as the ticks of an interval do.
  timer.first = firing && !repeats ? firing.first : timer;
  timer.round = (firing?.round ?? 0) + 1;
  live.set(timer.id, timer);
  schedule(timer);
  return timer.id;
}

function clear(id) {
  live.delete(Number(id));
}

function next() {
  while (queue.length && !live.has(queue[queue.length - 1].id)) queue.pop();
  return queue[queue.length - 1];
}

const nextDue = () => next()?.due;

/** Whether this is an interval that the script has no words to stop. */
function runsForEver(timer) {
  if (!timer.repeats) return false;
  namesClearInterval ??= script.includes("clearInterval");
  return (timer.isEndless ??= !namesClearInterval && !`${timer.callback}`.includes("clearTimeout"));
}

function fireNext(now, skipEndless) {
  firing = undefined;
  if (!(nextDue() <= now)) return false;
  const timer = queue.pop();
  firing = { first: timer.first, round: timer.round++ };
  if (!isOver) timer.firedInScript = true;
  if (timer.repeats) {
    timer.delay = Math.max(timer.delay, 1);
    schedule(timer);
  } else {
    live.delete(timer.id);
  }
  if (!(skipEndless && runsForEver(timer))) Reflect.apply(timer.callback, undefined, timer.args);
  return true;
}

/** For a rehearsal. */
function skipTo(moment) {
  const skipped = Math.max(moment, clock()) - host.clock();
  clock = () => host.clock() + skipped;
}

/** Timers stand still in a snapshot: a script's own time-out must not fire because a person took an hour to approve. */
function postpone(delay) {
  for (const timer of queue) timer.due += delay;
}

function hasTimeoutBy(moment) {
  for (let i = queue.length - 1; i >= 0 && queue[i].due <= moment; i--) {
    if (!queue[i].repeats && live.has(queue[i].id)) return true;
  }
  return false;
}

/** The time-out of a race that is over is not worth a word. */
function reportDropped() {
  if (!live.size || live.size <= require("races").countLosers()) return;
  const timers = live.size === 1 ? "1 timer was" : `${live.size} timers were`;
  logs.notice(`${timers} still pending when the script ended; none had a new call to make, so none was waited for.`);
}

module.exports = {
  fireNext,
  hasTimeoutBy,
  next,
  nextDue,
  postpone,
  reportDropped,
  runsForEver,
  scriptIsOver: () => (isOver = true),
  skipTo,
  now: () => clock(),
  wereUsed: () => lastId > 0,
  begin(source) {
    script = source;
    origin = clock();
  },
  globals: {
    setTimeout: (callback, delay, ...args) => add(callback, delay, args, false),
    setInterval: (callback, delay, ...args) => add(callback, delay, args, true),
    setImmediate: (callback, ...args) => add(callback, 0, args, false),
    sleep: (delay, value) => new Promise((wake) => add(wake, delay, [value], false)),
    clearTimeout: clear,
    clearInterval: clear,
    clearImmediate: clear,
    performance: {
      now: () => (latest = Math.max(latest, clock() - origin)),
      get timeOrigin() {
        return origin;
      },
    },
  },
};
