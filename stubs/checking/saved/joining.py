"""Puts the saved scripts that a script calls into its own JavaScript, so that all of them are one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from stubs.checking.api import Api
from stubs.checking.problems import Problem, Refused
from stubs.checking.saved.reading import SAVED, SavedScript
from stubs.checking.script.lines import JoinedScript
from stubs.checking.script.tree import parse, parts

STRICT = '"use strict";'
MOST_DEPTH = 32

# Each call first goes to the host, which checks its argument, applies policy and records it. This is compiled apart
# from the script, so that such a call has the position of the line that made it.
_BINDING = """
const run = (name, load) => async (args) => {
  await host[name].raw(args);
  return (await load())(args);
};
const made = {};
for (const [names, load, hasDefault] of scripts) {
  const call = run(names[0], load);
  const withDefault = hasDefault ? call : (args) => call(args ?? {});
  for (const name of names) made[name] = withDefault.raw = withDefault;
}
return new Proxy(host, { get: (_, name) => (Object.hasOwn(made, name) ? made[name] : host[name]) });
"""


@dataclass(frozen=True, eq=False)
class SavedApi(Api):
    """The functions of a caller who has saved scripts."""

    saved: Mapping[str, SavedScript]
    """By each name under which a script may call one."""

    @classmethod
    def of(cls, api: Api, scripts: Iterable[SavedScript]) -> "SavedApi":
        """`daily_report` is listed as `dailyReport`, as any tool would be, but answers to the name it was given too."""
        saved = {script.member: script for script in scripts}
        aliases = {s.name: s for s in saved.values() if s.name not in (*saved, s.member[:-1]) and s.name.isidentifier()}
        lines = "".join(f"const {name}: typeof {script.member};\n" for name, script in aliases.items())
        declarations = api.declarations + f"\ndeclare namespace {SAVED} {{\n{lines}}}" * bool(aliases)
        return cls(declarations, {**api.functions, SAVED: [*saved, *aliases]}, api.unavailable, saved | aliases)


class Compiled(NamedTuple):
    """A script that has passed its check, before the sandbox's watching is added."""

    javascript: str
    line_map: str
    optional_fields: set[str]


def in_order(names: Iterable[str], scripts: Mapping[str, SavedScript]) -> list[SavedScript]:
    """These scripts and all that they call, each after those that it calls. Unknown names are the check's to report."""
    ordered: dict[SavedScript, None] = {}

    def visit(script: SavedScript, callers: list[SavedScript]) -> None:
        route = " → ".join(each.qualified for each in (*callers, script))
        if script in callers:
            raise Refused([Problem(None, f"Saved scripts may not call each other in a circle: {route}.")])
        if len(callers) >= MOST_DEPTH:
            raise Refused([Problem(None, f"Saved scripts call each other more than {MOST_DEPTH} deep.")])
        if callers and callers[-1].is_shared and not script.is_shared:
            raise Refused([Problem(None, f"The operator's scripts may call only each other, unlike {route}.")])
        if script not in ordered:
            for name in sorted(script.calls.intersection(scripts)):
                visit(scripts[name], [*callers, script])
            ordered[script] = None

    for name in sorted(scripts.keys() & names):
        visit(scripts[name], [])
    return list(ordered)


def joined(
    javascript: str, saved: Sequence[tuple[SavedScript, Compiled]], broken: Mapping[SavedScript, str]
) -> tuple[str, list[JoinedScript]]:
    """No line of `javascript` moves, and its value stays the value of the whole. A `broken` one throws if called."""
    opening = STRICT if javascript.startswith(STRICT) else ""
    text = f"{opening}$saved();{javascript.removeprefix(opening)}\nfunction $saved() {{"
    pieces = [f"{text} {SAVED} = Function('host', 'scripts', {_json(_BINDING)})({SAVED}, ["]
    pieces += [f"[{_names(script)}, () => {{ throw new Error({_json(why)}) }}]," for script, why in broken.items()]
    places, line = [], sum(piece.count("\n") + 1 for piece in pieces) + 1
    for script, compiled in saved:
        places.append(JoinedScript(script.qualified, line + 1, script.code, compiled.line_map))
        body = _returning(compiled.javascript)
        pieces.append(f"[{_names(script)}, () => {{\n{body}\n}}, {_json(script.has_default)}],")
        line += pieces[-1].count("\n") + 1
    return "\n".join([*pieces, "]) }"]), places


def _returning(javascript: str) -> str:
    text = javascript.encode()
    start = parts(parse(text))[-1].start_byte
    return (text[:start] + b"return " + text[start:]).decode()


def _names(script: SavedScript) -> str:
    return _json([script.member, script.name])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode().replace("\u2028", " ").replace("\u2029", " ")
