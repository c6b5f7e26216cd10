// Formatting and time zones are ICU's work, on the host. sandbox/intl/requests.py describes these messages.
const { ask } = require("host");
const { nativeStringify: stringify, zoneName } = require("globals");

const { parse } = JSON;

function request(description, ...call) {
  const answer = ask(`intl ${description}\n${stringify(call)}`);
  const kind = answer[0];
  const rest = answer.slice(1);
  if (kind === "'") return rest;
  if (kind === "=") return parse(rest);
  if (kind === "T") throw new TypeError(rest);
  throw new RangeError(rest || "Sorting or formatting a text of 4 MB or more is not supported in this sandbox.");
}

module.exports = { request, stringify, zoneName };
