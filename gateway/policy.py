"""Decides a call: by the caller's standing first, then the operator's rules, then the tool's own default."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from gateway.files.locating import Locator
from gateway.files.patterns import is_about_files, may_reach, stays_within
from gateway.settings.config import Action, Rule
from hosting.caller import Caller
from hosting.toolset import Json
from stubs.catalog import Function

# What a tool may declare, each under `_meta["codeweir/<name>"]`. None of them lets a call through.
DECLARATIONS = ("ask", "preview", "private", "not-for-workers")
ALLOW, ASK, DENY = Rule(action="allow"), Rule(action="ask"), Rule(action="deny")
SHARED_MEMORY = ("mimir", "mnemosyne")
STRICTEST_LAST: tuple[Action, ...] = ("allow", "ask", "deny")
PARENT_FOLDER = re.compile(r"(^|[/\\])\.\.($|[/\\])")
SEPARATORS = re.compile(r"[/\\]+")
MISSING = object()


class Permission:
    """What one caller may do with one function. Only the arguments are still open."""

    def __init__(
        self,
        rules: Sequence[Rule],
        function: Function,
        builtin: str | None,
        caller: Caller,
        *,
        private: bool = False,
        locator: Locator | None = None,
    ) -> None:
        """`locator` is for a server on this machine. What is `private`, or declares so, is kept from workers."""
        self._function = function
        self._rules = list(_applying(rules, function, builtin, caller))
        private = private or bool(declared(function, "private"))
        if private and caller.on_behalf_of and not _opens_to_workers(rules, function):
            self._rules = [DENY]
        self._locator = locator
        starter = caller.on_behalf_of
        self._starter = Permission(rules, function, builtin, starter, locator=locator) if starter else None

    @cached_property
    def reads_disk(self) -> bool:
        """Whether `decide` looks files up, and so belongs on a thread."""
        conditions = (condition for rule in self._rules for condition in rule.arguments.items())
        on_paths = any(is_about_files(path, choice) for path, wanted in conditions for choice in _choices(wanted))
        return (self._locator is not None and on_paths) or (self._starter is not None and self._starter.reads_disk)

    @property
    def always_denied(self) -> bool:
        denied = self._rules[-1].action == "deny" and all(rule.action == "deny" for rule in self._rules)
        return denied or (self._starter is not None and self._starter.always_denied)

    def decide(self, arguments: object) -> Action:
        for rule in self._rules:  # the last has no conditions
            if not rule.arguments or _arguments_match(rule, self._function, arguments, self._locator):
                break
        action = rule.action
        return max(action, self._starter.decide(arguments), key=STRICTEST_LAST.index) if self._starter else action


def own_permission(rules: Sequence[Rule], function: Function, caller: Caller, *, is_saved: bool) -> Permission:
    """For a function of `Gateway` or `Saved`. It reaches no server itself, so only rules that name it apply."""
    if not (is_saved or function.read_only) and (caller.personal_only or caller.profile in ("read", "propose")):
        return Permission([DENY], function, None, caller)
    naming = [rule for rule in rules if rule.match.casefold().startswith(f"{function.namespace.casefold()}.")]
    if caller.on_behalf_of and not (is_saved or function.read_only):
        naming = [DENY]
    return Permission(naming, function, None, _unrestricted(caller))


def _unrestricted(caller: Caller) -> Caller:
    return Caller(caller.name, on_behalf_of=caller.on_behalf_of and _unrestricted(caller.on_behalf_of))


def kept_from_readers_of_plans(rules: Sequence[Rule], functions: Mapping[Function, str | None]) -> set[Function]:
    """The reads that policy denies to someone who could find their results in a plan. Each comes with its builtin."""
    patterns = {name for rule in rules if rule.caller for name in _caller_patterns(rule)}
    shared = [function for function, builtin in functions.items() if builtin in SHARED_MEMORY]
    kept: set[Function] = set()
    # A pattern fits itself, so it stands for the callers that it names. The last name stands for all others.
    for name in (*(pattern for pattern in patterns if pattern.casefold() != "worker"), "\0"):
        denied = {f for f, builtin in functions.items() if Permission(rules, f, builtin, Caller(name)).always_denied}
        if not denied.issuperset(shared or functions):  # with no memory here, plans are served apart
            kept |= {f for f in denied.difference(shared) if not f.may_write(b"{}")}
    return kept


def idle_rules(rules: Sequence[Rule], functions: Iterable[Function]) -> list[tuple[int, Rule]]:
    """The rules, by position, that no call could match: usually a misspelt function or argument."""
    known = list(functions)
    return [
        (index, rule)
        for index, rule in enumerate(rules)
        if not rule.match.casefold().startswith("saved.")  # it may be for a script that is yet to be saved
        and not any(_function_matches(rule, function) and _takes_arguments(function, rule) for function in known)
    ]


def declared(function: Function, name: str) -> object:
    meta = function.definition.get("_meta")
    return meta.get(f"codeweir/{name}") if isinstance(meta, dict) else None


def policy_meta(function: Function) -> Json:
    """The part of its definition that an exposed tool must keep, in case the client is another gateway."""
    meta = {f"codeweir/{name}": value for name in DECLARATIONS if (value := declared(function, name))}
    return {"_meta": meta} if meta else {}


def _default(function: Function) -> Rule:
    """The rule that the tool declares for itself. If its condition cannot be read, every call asks."""
    match declared(function, "ask"):
        case None | False:
            return ALLOW
        case {"by": str(argument), "values": [_, *_] as values} if all(isinstance(v, str | int) for v in values):
            return Rule(action="ask", arguments={argument: list(values)})
    return ASK


def _applying(rules: Sequence[Rule], function: Function, builtin: str | None, caller: Caller) -> Iterator[Rule]:
    """The rules to try in order. The last has no condition on arguments."""
    if _is_beyond(caller, function, builtin):
        yield DENY
        return
    for rule in (*rules, _default(function), ALLOW):
        if _function_matches(rule, function) and _caller_matches(rule, caller):
            yield rule
            if not rule.arguments:
                return


def _is_beyond(caller: Caller, function: Function, builtin: str | None) -> bool:
    """What no rule can grant. The builtins judge a reading profile themselves, operation by operation."""
    if caller.personal_only:
        return builtin != "mimesis"
    if caller.on_behalf_of and declared(function, "not-for-workers"):
        return True
    return caller.profile in ("read", "propose") and builtin is None and not function.read_only


def _function_matches(rule: Rule, function: Function) -> bool:
    if rule.read_only not in (None, function.read_only) or rule.destructive not in (None, function.destructive):
        return False
    names = (
        function.qualified,
        function.uncontested,
        f"{function.namespace}.{function.tool}",
        f"{function.server}.{function.tool}",
    )
    return rule.match == "*" or any(fnmatchcase(name.casefold(), rule.match.casefold()) for name in names)


def _caller_matches(rule: Rule, caller: Caller) -> bool:
    if rule.caller is None:
        return True
    name = "worker" if caller.on_behalf_of else caller.name
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in _caller_patterns(rule))


def _caller_patterns(rule: Rule) -> tuple[str, ...]:
    return (rule.caller,) if isinstance(rule.caller, str) else rule.caller or ()


def _properties(function: Function) -> Json:
    schema = function.definition.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _takes_arguments(function: Function, rule: Rule) -> bool:
    properties = _properties(function)
    return not properties or all(path in properties or path.split(".")[0] in properties for path in rule.arguments)


def _arguments_match(rule: Rule, function: Function, arguments: object, locator: Locator | None) -> bool:
    for path, wanted in rule.arguments.items():
        values = list(_values_at(arguments, function.definition.get("inputSchema"), path))
        choices = _choices(wanted)
        permits = rule.action == "allow"
        fits = [any(_fits(value, choice, strictly=permits) for choice in choices) for value in values]
        patterns = [choice for choice in choices if is_about_files(path, choice)]
        for index, value in enumerate(values if locator and patterns else ()):
            # Where the path leads can only count against the call.
            if locator and isinstance(value, str) and fits[index] == permits:
                fits[index] = (stays_within if permits else may_reach)(locator, value, patterns)
        # Of a list, one item is enough to stop a call, and every item is needed to let it through.
        if not (fits and all(fits) if permits else any(fits)):
            return False
    return True


def _choices(wanted: object) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def _values_at(value: object, schema: object, path: str) -> Iterator[object]:
    """Each value that the server may take this path to have."""
    if value in (MISSING, None) and (default := _member(schema, "default")) not in (MISSING, None):
        yield from _values_at(default, schema, path)  # or leaving an argument out would slip past the rule
        if value is MISSING:
            return
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, _member(schema, "items"), path)
    elif not path:
        yield value
    else:
        first, _, rest = path.partition(".")
        # `a.b` may be one key or two, and a decoy under one reading must not hide the other.
        readings = {path: "", first: rest}
        known = _member(schema, "properties")
        there = [key for key in readings if _member(value, key) is not MISSING or _member(known, key) is not MISSING]
        for key in there or [path]:
            yield from _values_at(_member(value, key), _member(known, key), readings[key])


def _member(value: object, key: str) -> object:
    return value.get(key, MISSING) if isinstance(value, dict) else MISSING


def _fits(value: object, wanted: object, *, strictly: bool) -> bool:
    if not (isinstance(value, str) and isinstance(wanted, str)):
        return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)
    if value == wanted:
        return True
    if strictly:
        return fnmatchcase(value, wanted) and not PARENT_FOLDER.search(value)
    forms = (value, " ".join(value.split()), posixpath.normpath(SEPARATORS.sub("/", value)))
    return any(fnmatchcase(form.casefold(), wanted.casefold()) for form in forms)


def _opens_to_workers(rules: Sequence[Rule], function: Function) -> bool:
    """Everyone can read what a plan's worker finds, so it takes a rule that names both `worker` and the server."""
    return any(
        "worker" in map(str.casefold, _caller_patterns(rule)) and _function_matches(rule, function)
        for rule in rules
        if rule.action != "deny" and not rule.arguments and not rule.match.startswith("*")
    )
