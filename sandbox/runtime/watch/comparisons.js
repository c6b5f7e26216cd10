// Finds a comparison that can never hold, such as `row.id === "7"` where every id is a number.
const { note } = require("watch/notes");
const results = require("watch/results");
const uses = require("watch/uses");

/** With these a script makes records of its own, whose fields may share a name with a result's. */
const MAKES_RECORDS = /CSV|YAML|DOMParser|fromEntries|\.groups|\]\s*=[^=]|typeof/;
/** Each may take a pass over the results. */
const MOST_FIELDS = 10;
const typeOf = (value) => (typeof value === "bigint" ? "number" : typeof value);

function noteVainComparisons() {
  if (!results.count() || !results.isComplete() || !uses.includes("==") || uses.mentions(MAKES_RECORDS)) return;
  const byField = Map.groupBy(uses.comparisons(), ([name]) => name);
  for (const comparisons of [...byField.values()].slice(0, MOST_FIELDS)) {
    const [name, type, line, column] = comparisons[0];
    const types = comparisons.map(([, each]) => each);
    let example;
    const canHold = results.search((holder, result) => {
      if (!Object.hasOwn(holder, name) || holder[name] === null) return false;
      example ??= { result, value: holder[name] };
      return types.includes(typeOf(holder[name]));
    });
    if (canHold || !example || uses.isGiven(name)) continue;
    const told = results.gave({ result: example.result, field: name }, example.value);
    note(`.${name} is compared with a ${type}, but never was one: ${told}.`, `[${line},${column}]`);
  }
}

module.exports = { noteVainComparisons };
