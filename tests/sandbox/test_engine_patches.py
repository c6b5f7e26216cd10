"""What assets/engine/patches changes gives Node's answers, on seeded random input."""

# ruff: noqa: E501

import pytest

from tests.support.node_answers import NODE, compare_with_node

pytestmark = pytest.mark.skipif(not NODE, reason="needs Node")

# `make` is run many times, and what it gives is compared through a checksum of each hundred.
TRIALS = """(() => {
  let state = 12345;
  const below = (n) => (state = (Math.imul(state, 1103515245) + 12345) >>> 0, Math.floor(state / 2 ** 32 * n));
  const pick = (items) => items[below(items.length)];
  const some = (most, make) => Array.from({ length: below(most + 1) }, make);
  const digits = (most) => some(most, () => pick("00123456789999")).join("");
  const narrow = [..."aaaabbbc ,01\\n\\"\\\\\\x00\\x1f\\x7fé"], wide = [...narrow, "€", "😀", "\\ud83d", "\\ude00"];
  const text = (most) => { const letters = pick([narrow, wide, "ab"]); return some(most, () => pick(letters)).join("") };
  const decimal = () => pick(["", "-"]) + pick(["0", 1 + below(9) + digits(14)])
    + pick(["", `.${digits(pick([3, 16, 40]))}${below(10)}`]) + pick(["", "", "", `e${below(50) - 25}`]);
  const value = (depth) => pick([
    () => +decimal(), () => text(40), () => pick([null, true, undefined, NaN]),
    () => (depth ? some(4, () => value(depth - 1)) : []),
    () => Object.fromEntries(some(depth && pick([4, 40]), () => [pick([text(2), text(2), text(70), below(9), 2 ** 32 - below(4)]), value(depth - 1)])),
    () => ({ toJSON: (key) => [typeof key, key] }),
  ])();
  const attempt = (work) => { try { return work() } catch (error) { return error.name } };
  const make = () => { BODY };
  const checksum = (sum, letter) => (Math.imul(sum, 31) + letter.codePointAt(0)) | 0;
  return Array.from({ length: 8 }, () => [...JSON.stringify(Array.from({ length: 100 }, make))].reduce(checksum, 0));
})()"""
BODIES = {
    "numbers": """const d = decimal(), n = JSON.parse(d), near = +`1e${below(30) - 12}`, tail = pick(".ex_ ");
        return [n, 1 / n > 0, +d === n, parseFloat(d + tail), parseInt(d.slice(0, 15)), +(d + tail), `${n / 7}`,
          n.toExponential(), near, near * (1 - 2 ** -53), near * (1 + 2 ** -52), near * 0.999999999999999]""",
    "JSON": """const v = [value(2)], written = JSON.stringify(v), at = below(written.length);
        return [written, JSON.parse(written), JSON.stringify(v, null, 2), JSON.stringify(v, ["a", "1", "ab"]),
          JSON.stringify(v, (key, item) => (typeof item === "number" ? [typeof key, key] : item)),
          attempt(() => typeof JSON.parse(written.slice(0, at) + written.slice(at + 1)))]""",
    "circles and changes": """const shared = { a: 1 }, v = { a: shared, b: [shared, shared], c: 1 };
        pick([() => v.b.push(v), () => (shared.toJSON = () => delete v.c), () => (shared.toJSON = () => (v.d = 1)), () => (shared.toJSON = () => (v.c = 2)),
          () => Object.defineProperty(v, "c", pick([{ enumerable: false }, { get: () => 3 }])), () => (v[Symbol()] = 1)])();
        return attempt(() => JSON.stringify(v))""",
    "strings": """const a = text(60), b = pick([text(2), a.slice(0, below(60)), a]), at = below(70) - 5;
        let grown = a[0] ?? ""; grown += "x";
        return [a.indexOf(b, at), a.lastIndexOf(b), a.includes(b, at), a.startsWith(b), a.endsWith(b), a.split(b), a[at],
          grown, a[0], a.length, a < b, a <= b, a > b, a >= b, a == b, a !== b, [at, b].join()]""",
    "patterns": """const start = pick(["a", "^a", "(b)", "(^)", "€", "é", "😀", "\\\\ude00", "(?:a|b)", "a*", "(a)?", "\\\\d", "[,bé]", "[^a-c]", "(?<=a)b", "[^]"]);
        const pattern = new RegExp(start + pick(["", "b", "+c", "|c", "{0}1"]).replace(/^[+{].*/, (s) => (/[*?]$/.test(start) ? "" : s)),
          pick(["", "g", "gi", "gm", "y", "s", "d"]) + pick(["", "u"]));
        const a = text(40);
        return [pattern.flags, a.match(pattern), a.search(pattern), a.replace(pattern, "<$&>"), a.split(pattern)]""",
    "collections": """const rows = some(70, (_, id) => ({ id, key: pick([below(5), below(5) / 2]) })), keys = rows.map((row) => row.key);
        const halfway = [...keys];
        attempt(() => halfway.sort((a, b) => { if (a === 2 || b === 2) throw new Error(); return 0 }));
        return [rows.toSorted((a, b) => a.key - b.key), some(30, () => pick([text(2), undefined, below(20)])).sort(), halfway,
          [...new Set([...keys, -0, NaN, NaN, 2 ** 31])], [...new Map(rows.map((row) => [row.key, row.id]))]]""",
    "objects": """const rows = some(6, () => ({ a: 1, b: 2, [pick("abc")]: 3, [below(3)]: 4 }));
        for (const row of rows) pick([() => delete row.b, () => Object.freeze(row), () => (row.z = 5), () => Object.setPrototypeOf(row, null)])();
        const list = pick([Object.freeze, Object.preventExtensions, (items) => items])([1]);
        function Species() { return list }
        return [rows, rows.map((row) => Object.isFrozen(row)), attempt(() => Array.of.call(Species, 7, 8)), list]""",
    "generators": """function* steps() { try { yield 1 } catch (error) { yield error } finally { yield 3 } }
        const running = steps();
        return some(5, () => attempt(() => running[pick(["next", "throw", "return"])]({ name: "given" })))""",
}


@pytest.mark.parametrize("kind", BODIES)
async def test_random_input_gives_the_answers_of_node(kind, cache_dir, monkeypatch):
    # An error would be the same answer on both sides, so it is made to differ.
    trials = TRIALS.replace("BODY", BODIES[kind])
    guarded = f"(() => {{ try {{ return {trials} }} catch (error) {{ return [error.stack, Math.random()] }} }})()"
    assert await compare_with_node([guarded], "UTC", cache_dir, monkeypatch) == []
