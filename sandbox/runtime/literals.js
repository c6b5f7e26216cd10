// Operators for a script whose long integer literals the checker has made BigInts (script/long_integers.py).
// Such a value keeps its digits while it is passed around, and is the number that it would be in Node once it is
// computed with.
const { noteRounded } = require("values");

const ARITHMETIC = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "%": (a, b) => a % b,
  "**": (a, b) => a ** b,
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "<<": (a, b) => a << b,
  ">>": (a, b) => a >> b,
  ">>>": (a, b) => a >>> b,
};
const COMPARISONS = {
  "===": (a, b) => a === b,
  "!==": (a, b) => a !== b,
  "==": (a, b) => a == b,
  "!=": (a, b) => a != b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

function operatorsFor(values) {
  const literals = new Set(values.flatMap((value) => [value, -value]));
  const isLiteral = (value) => typeof value === "bigint" && literals.has(value);
  const number = (value) => (isLiteral(value) ? Number(value) : value);
  const operators = { number };

  for (const [sign, operate] of Object.entries(ARITHMETIC)) {
    operators[sign] = (a, b) => {
      if (!isLiteral(a) && !isLiteral(b)) return operate(a, b);
      const [x, y] = [number(a), number(b)];
      const joinsText = sign === "+" && (typeof x === "string" || typeof y === "string");
      if (joinsText || typeof x === "bigint" || typeof y === "bigint") return operate(a, b);
      const result = operate(x, y);
      if ((sign === "+" || sign === "-") && Number.isInteger(x) && Number.isInteger(y)) {
        const exact = operate(BigInt(a), BigInt(b));
        if (`${exact}` !== `${result}`) noteRounded(result, exact);
      }
      return result;
    };
  }

  for (const [sign, compare] of Object.entries(COMPARISONS)) {
    operators[sign] = (a, b) => {
      if (typeof a === typeof b || (typeof a !== "number" && typeof b !== "number")) return compare(a, b);
      const literal = isLiteral(a) ? a : b;
      // Hundreds of ids round to this one number, so neither answer could be trusted.
      if (number(a) === number(b) && BigInt(number(literal)) !== literal && `${number(literal)}` !== `${literal}`) {
        throw new TypeError(`A rounded number cannot be compared with ${literal}. Use BigInt(x), not Number(x).`);
      }
      return compare(number(a), number(b));
    };
  }

  for (const holder of [Math, Number]) {
    for (const name of Object.getOwnPropertyNames(holder)) {
      const native = holder[name];
      if (typeof native === "function") holder[name] = (...args) => native(...args.map(number));
    }
  }
  for (const native of [isFinite, isNaN]) globalThis[native.name] = (value) => native(number(value));
  for (const name of ["toExponential", "toFixed", "toPrecision"]) {
    function value(digits) {
      return Number(this)[name](digits);
    }
    Object.defineProperty(BigInt.prototype, name, { value, writable: true, configurable: true });
  }
  return operators;
}

module.exports = { operatorsFor };
