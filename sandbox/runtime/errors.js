// Turns what a script threw into the failure that the host reads.
const { inspect } = require("inspect");

const quote = JSON.stringify;
const { isError } = Error;
const MESSAGE_CHARS = 20_000;
const BIG_INTEGERS =
  " (An integer past 2^53 is a BigInt here, so that its digits survive. Use String(x) for an id, or Number(x) for a quantity.)";
// QuickJS gives a failed destructuring the position of the statement before it.
const NOT_AN_OBJECT = "Cannot convert undefined or null to object";
const DESTRUCTURING = " (in a destructuring such as `const { a } = b`, at this line or the next)";

/** The id of the call that each error came from. */
const callIds = new WeakMap();

/** The innermost place in the script on a stack, as JSON. */
function positionOf(stack) {
  const start = stack.indexOf("script:");
  if (start < 0) return "null";
  const line = parseInt(stack.slice(start + 7, start + 17));
  const colon = stack.indexOf(":", start + 7);
  const column = parseInt(stack.slice(colon + 1, colon + 11));
  return line > 0 && column > 0 ? `[${line},${column}]` : "null";
}

function failure(kind, name, message, position = "null", callId = null) {
  const text = (value) => quote(value.slice(0, MESSAGE_CHARS));
  return `{"failure":["${kind}",${text(name)},${text(message)},${position},${callId}]}`;
}

function messageOf(error, depth = 0) {
  if (typeof error === "string") return error;
  if (!(error instanceof Error)) return inspect(error, MESSAGE_CHARS);
  let message = String(error.message);
  if (error.name === "TypeError" && /bigint/i.test(message)) message += BIG_INTEGERS;
  if (depth > 3) return message;
  if (error instanceof AggregateError) {
    message = `${message || "Every promise was rejected"}: ${error.errors.map((each) => messageOf(each, depth + 1)).join("; ")}`;
  }
  return error.cause === undefined ? message : `${message} (cause: ${messageOf(error.cause, depth + 1)})`;
}

/** `explain` may add to the message, and correct the place. */
function describeFailure(error, explain) {
  if (!isError(error) && !(error instanceof Error)) return failure("error", "Error", messageOf(error));
  let message = messageOf(error);
  let stack = String(error.stack);
  // An error of the script's own class is placed where it was made, not inside its constructor.
  if (stack.startsWith(`    at ${error.constructor?.name} (script:`)) stack = stack.slice(stack.indexOf("\n"));
  if (message === NOT_AN_OBJECT && /^.*script:/.test(stack)) message += DESTRUCTURING;
  const [explained, position] = explain(error, message, positionOf(stack));
  return failure("error", String(error.name), explained, position, callIds.get(error));
}

module.exports = { callIds, describeFailure, failure, positionOf };
