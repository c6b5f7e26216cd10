// `Promise.race`, remembering who took part: what lost a race is something that the script no longer waits for.
const { promiseState } = require("host");

const nativeRace = Promise.race;
const isPending = (promise) => promiseState(promise) === 0;
let races = [];
let pruneAt = 8;

function race(contenders) {
  if (!contenders?.[Symbol.iterator]) return nativeRace.call(this, contenders);
  const all = [...contenders];
  const outcome = nativeRace.call(this, all);
  if (races.push({ outcome, all }) > pruneAt) {
    races = races.filter((each) => (each.all = each.all.filter(isPending)).length);
    pruneAt = 2 * races.length + 8;
  }
  return outcome;
}

/** Of those that are still pending. */
function countLosers() {
  return new Set(races.flatMap(({ outcome, all }) => (isPending(outcome) ? [] : all.filter(isPending)))).size;
}

module.exports = { countLosers, race };
