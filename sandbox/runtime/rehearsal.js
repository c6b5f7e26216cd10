// Whether the timers that a finished script left behind still have work to do. To find out, the host copies the guest,
// and the copy fires them without waiting. Its calls go nowhere and it is thrown away, so anything may be changed here.
const { drain, clock, promiseResult } = require("host");
const calls = require("calls");
const timers = require("timers");
const { countLosers } = require("races");

const MOST_ROUNDS = 10_000;
const FEW_ROUNDS = 100;
const IDLE_INTERVALS_MS = 100;
const TIMED_OUT = /time.?out|timed.?out|too long|too slow|deadline|^undefined$/i;

function makeDatesFollowTimers() {
  Date.now = () => Math.floor(timers.now());
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, kind) => Reflect.construct(target, args.length ? args : [Date.now()], kind),
  });
}

/** Fires one timer, and gives what it threw or left unhandled. */
function errorsOf(timer, unhandled) {
  unhandled.clear();
  try {
    timers.skipTo(timer.due);
    timers.fireNext(timer.due);
    drain();
    return Array.from(unhandled, promiseResult);
  } catch (error) {
    return [error];
  }
}

/** What an interval that the script never waited for may call once its poll gets another answer. */
function awaitedCall(interval, polls, called) {
  if (interval.firedInScript || !polls.has(interval)) return undefined;
  return calls.namedIn(`${interval.callback}`).find((name) => !called.has(name));
}

/**
 * Gives `{until}`, the time until which the run must go on, or `{refusal}`, or `{}` if nothing is left to do.
 * Work is a call or an error. A poll that the script has walked away from is none: it repeats a call without end,
 * from an interval that nothing clears or from the loser of a `Promise.race`.
 */
function rehearse(unhandled, longestMs, isFirst) {
  const began = clock();
  const [horizon, hadLosers] = [began + longestMs, countLosers() > 0];
  const takeCalls = calls.pretend();
  const polls = new Map();
  const endless = new Set();
  const called = new Set();
  let until;
  makeDatesFollowTimers();

  for (let timer; (timer = timers.next()); ) {
    const { due, round, first } = timer;
    const runsForEver = timers.runsForEver(first);
    const isLate = due > horizon && round > FEW_ROUNDS;
    const isCostly = runsForEver && round > 3 && !first.lastCalled && clock() - began > IDLE_INTERVALS_MS;
    if (round > MOST_ROUNDS || isLate || isCostly) {
      const unfinished = runsForEver && (first.lastCalled ?? awaitedCall(first, polls, called));
      if (unfinished) {
        return { refusal: `An interval that calls ${unfinished} would never end. Stop it with clearInterval.` };
      }
      // One that fell silent had a last call to make.
      if (polls.get(first)?.round > round / 2) endless.add(first);
      timers.globals.clearTimeout(timer.id);
      continue;
    }

    const errors = errorsOf(timer, unhandled).filter((error) => !TIMED_OUT.test(String(error?.message ?? error)));
    const made = takeCalls();
    for (const { name } of made) called.add(name);
    const mayBePoll = runsForEver || hadLosers;
    const work = made.find((call) => !(call.isRepeat && mayBePoll));
    first.lastCalled = work?.name;
    if (work && due > horizon && until === undefined && !polls.size) {
      const wait = `${Math.round((due - began) / 1000)} s`;
      return { refusal: `A timer would call ${work.name} in ${wait}, later than a run may last. Shorten or clear it.` };
    }
    if (work || (errors.length && due <= horizon && !(runsForEver && round > 1))) {
      until ??= due;
      if (!(isFirst && runsForEver)) return { until };
    } else if (made.length) {
      polls.set(first, { due: polls.get(first)?.due ?? due, round });
    }
  }

  const isAbandoned = (first) => endless.has(first) && (timers.runsForEver(first) || countLosers() > 0);
  for (const [first, { due }] of polls) if (!isAbandoned(first)) until = Math.min(until ?? due, due);
  return { until };
}

module.exports = { rehearse };
