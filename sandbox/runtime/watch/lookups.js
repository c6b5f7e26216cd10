// Finds a join that misses because one side has numbers and the other has them as text.
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

const { apply } = Reflect;
const { has: mapHas } = Map.prototype;
const TRIES_BOTH = /(?:\|\||\?\?).*\.(?:has|get|includes)\(/;
/** A join shows its fault in its first look-ups. After these a method is the engine's own again, at its full speed. */
const WATCHED_CALLS = 1000;

function otherSpelling(key) {
  if (typeof key === "number") return `${key}`;
  return typeof key === "string" && `${+key}` === key ? +key : undefined;
}

function watch(prototype, name, has) {
  const native = prototype[name];
  let calls = 0;
  const { [name]: watched } = {
    [name](...given) {
      const answer = apply(native, this, given);
      if (++calls > WATCHED_CALLS && prototype[name] === watched) prototype[name] = native;
      const other = answer ? undefined : otherSpelling(given[0]);
      if (other === undefined || !apply(has, this, [other]) || apply(has, this, given)) return answer;
      const line = results.count() && uses.runningLine(false);
      const told = `.${name} did not find ${results.describe(given[0])}, though ${results.describe(other)} is there.`;
      if (line && !TRIES_BOTH.test(uses.textOfLine(line))) note(told, `[${line},1]`);
      return answer;
    },
  };
  prototype[name] = watched;
}

/** Only for a script that has such a look-up, since the runtime makes its own all the time. */
function watchLookups(script) {
  if (script.includes("new Set")) watch(Set.prototype, "has", Set.prototype.has);
  if (script.includes("new Map")) for (const name of ["get", "has"]) watch(Map.prototype, name, mapHas);
  if (script.includes(".includes(")) watch(Array.prototype, "includes", Array.prototype.includes);
}

module.exports = { watchLookups };
