// One step: take the host's message, run until nothing more can happen, and report. messages.py is the other side.
const host = require("host");
const calls = require("calls");
const timers = require("timers");
const logs = require("console");
const { describeFailure, failure } = require("errors");
const { encodeResult, Unsettled } = require("values");
const watch = require("watch");

const { parse, text, evaluate, drain, clock, promiseState, promiseResult } = host;
const quote = JSON.stringify;
const resolved = Promise.resolve.bind(Promise);
const [PENDING, FULFILLED, REJECTED] = [0, 1, 2];
// Long enough for `sleep(10)` in a callback that nobody awaits, too short for a leftover time-out to be felt.
const GRACE_MS = 100;
const REHEARSE = '{"rehearse":true}';
const STALLED = "The script waits for a promise that can never settle: no call or timer is left to settle it.";

const unhandled = new Set();
const noteUnhandled = unhandled.add.bind(unhandled);
const noteHandled = unhandled.delete.bind(unhandled);
let main;
let graceEnd;
let longestWaitMs;
let wasRehearsed = false;
/** Timers that are due by then lead to a call or an error. */
let workUntil = 0;

function trackRejection(promise, handled) {
  if (handled) noteHandled(promise);
  else noteUnhandled(promise);
}

function step(address, size) {
  try {
    // The driver takes only integers, and QuickJS parses every number as a float: hence `| 0`.
    const indexSize = parse(address + size - 9, 8) | 0;
    const index = parse(address + size - 10 - indexSize, indexSize);
    if (index[0]?.[0] === "rehearse") return rehearse();
    if (index[0]?.[0] === "rehearsed") return afterRehearsal(parse(address, index[0][2] | 0));
    const wasWaiting = calls.waiting();
    for (let i = 0; i < index.length; i++) {
      const part = index[i];
      receive(part[0], part[1], address, part[2] | 0);
      address += (part[2] | 0) + 1;
    }
    drain();
    if (timers.wereUsed()) fireTimers(wasWaiting);
    return report();
  } catch (error) {
    return describeFailure(error, watch.explain);
  }
}

function fireTimers(wasWaiting) {
  const now = clock();
  // An interval that polls faster than it is answered would otherwise always have a call open.
  const windsDown = wasWaiting && promiseState(main) === FULFILLED;
  while (promiseState(main) !== REJECTED && timers.fireNext(now, windsDown)) drain();
}

function receive(kind, key, address, size) {
  if (kind === "limits") {
    const limits = parse(address, size);
    logs.limit(limits[0]);
    calls.limit(limits[1]);
    longestWaitMs = limits[2] * 1000;
  } else if (kind === "namespace") {
    calls.defineNamespace(key, text(address, size));
  } else if (kind === "paused") {
    timers.postpone(key);
    workUntil = 0;
  } else if (kind === "script") {
    const source = text(address, size);
    timers.begin(watch.begin(source));
    main = resolved(evaluate(source, "script"));
  } else {
    watch.receiving(size, () => calls.settle(key, kind, address, size));
  }
}

function rehearse() {
  try {
    return quote(require("rehearsal").rehearse(unhandled, longestWaitMs, !wasRehearsed));
  } catch {
    return quote({ refusal: "The script ended with timers pending that may have work to do. Await or clear them." });
  }
}

function afterRehearsal({ until, refusal }) {
  wasRehearsed = true;
  if (refusal) return failure("error", "Error", refusal);
  if (until === undefined) return report(true);
  workUntil = until;
  return waiting();
}

function report(timersAreIdle) {
  const state = promiseState(main);
  if (state === REJECTED) throw promiseResult(main);
  calls.throwIfOverLimit();
  if (state === FULFILLED) timers.scriptIsOver();
  if (calls.waiting()) return waiting();
  if (state === PENDING) return waitingForTimer();

  graceEnd ??= clock() + GRACE_MS;
  if (timers.hasTimeoutBy(graceEnd) || timers.nextDue() <= workUntil) return waiting();
  let result;
  try {
    result = encodeResult(promiseResult(main));
  } catch (error) {
    if (error !== Unsettled) throw error;
    return waitingForTimer();
  }
  // A getter or a toJSON in the result may have made a call.
  if (calls.waiting()) return waiting();
  if (!timersAreIdle && timers.next()) return REHEARSE;
  if (unhandled.size) return unhandledRejection();
  timers.reportDropped();
  return `{"result":${result}${watch.notesAbout(result)}}`;
}

function waitingForTimer() {
  if (timers.nextDue() !== undefined) return waiting();
  return unhandled.size ? unhandledRejection() : failure("stalled", "Error", STALLED);
}

function waiting() {
  const timer = timers.next();
  const wake = timer ? `,"wake_in_ms":${timer.due - clock()}` : "";
  const returned = promiseState(main) === FULFILLED ? ',"has_returned":true' : "";
  return `{"calls":[${calls.takeQueued()}]${wake}${returned}}`;
}

// Judged only at the end, because until then the script may still come to await the promise.
function unhandledRejection() {
  return describeFailure(promiseResult(unhandled.values().next().value), watch.explain);
}

module.exports = { step, trackRejection };
