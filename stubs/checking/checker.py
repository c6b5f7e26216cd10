"""Checks a script: asks the compiler, and decides which of its objections stop the script."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self
from weakref import WeakKeyDictionary

import msgspec

from hosting.tasks import by_size
from stubs.checking.api import Api, WrittenCall, tool_calls
from stubs.checking.compiler import Compiler, Diagnostic, library_files
from stubs.checking.pool import CheckLimits, CompilerPool
from stubs.checking.problems import MAX_PROBLEMS, Problem, Refused
from stubs.checking.rules.arguments import LiteralArguments, doubted_calls, doubted_keys
from stubs.checking.rules.fields import has_fields, is_doubtful, misspelt_field
from stubs.checking.rules.findings import (
    EARLY_ERRORS,
    Fault,
    Finding,
    byte_offsets,
    is_bad_syntax,
    place,
    syntax_fault,
    without_first_declarations,
)
from stubs.checking.rules.members import unreported_members
from stubs.checking.rules.modules import module_faults
from stubs.checking.rules.names import UNKNOWN_PROPERTY, missing_function, unknown_member, unknown_name
from stubs.checking.rules.promises import always_true_tests, promise_misuse, unawaited_calls
from stubs.checking.saved.joining import Compiled, SavedApi, in_order, joined
from stubs.checking.saved.reading import SAVED, SavedScript, free_namespaces, key_of, saved_names
from stubs.checking.script.forms import Wrapped
from stubs.checking.script.long_integers import has_long_literal, keep_digits
from stubs.checking.script.source import Source
from stubs.checking.script.tree import Tree, notable_query, parse
from stubs.checking.script.watching import watched

MAX_FIELD_LOOK_UPS = 50
MAX_FAULTS = 50
MAX_HINTS = 5
SAVED_FOR_LATER = "What Gateway.save saves can be called from the next run on."
INLINE_CHARS = 2000
"""A script of this size is read in about a millisecond. Larger ones go to a thread."""

Meanwhile = Callable[[str], None]
"""Gets a small script's JavaScript while the compiler still works. The script may yet be refused."""


@dataclass
class Verdict:
    faults: list[Fault]
    hints: list[Fault] = field(default_factory=list)
    javascript: str = ""
    mappings: str = ""


class _TreeFindings:
    """What the rules find in the syntax tree alone."""

    def __init__(self, tree: Tree, api: Api) -> None:
        self.calls, unknown = tool_calls(tree, api)
        self.doubted_keys = doubted_keys(tree, self.calls, api)
        missing = (missing_function(call.member, call.name.partition(".")[0], tree, api) for call in unknown)
        self.unawaited = list(islice(chain(unawaited_calls(tree, self.calls), always_true_tests(tree)), MAX_FAULTS))
        self.faults = [*module_faults(tree), *islice(filter(None, missing), MAX_FAULTS), *self.unawaited]
        self.faults += islice(unreported_members(tree, api), MAX_FAULTS)


def _as_it_runs(javascript: str, optional_fields: set[str]) -> str:
    root = parse(text := javascript.encode())
    if has_long_literal(text, root):
        root = parse(text := keep_digits(text))
    return watched(text, root, optional_fields)


class Review:
    """The check of one script. Faults go into the verdict; a script that cannot even be read raises `Refused`."""

    def __init__(self, sent: str, api: Api, meanwhile: Meanwhile | None = None) -> None:
        self._api = api
        self._meanwhile = meanwhile
        self.source = Source(sent)
        self._tree = tree = self.source.tree
        self._wrapped = Wrapped(tree, with_result=not tree.root.has_error)
        self._javascript = (self._wrapped.javascript or b"").decode()
        self._prepared: dict[str, str] = {}
        # A large script is read now, on its thread. A small one is read while the compiler works.
        self._tree_findings = _TreeFindings(tree, api) if len(sent) > INLINE_CHARS else None

    @property
    def _found(self) -> _TreeFindings:
        self._tree_findings = self._tree_findings or _TreeFindings(self._tree, self._api)
        return self._tree_findings

    async def consult(self, compiler: Compiler) -> Verdict:
        tree = self._tree
        verdict = await self._without_the_tree(compiler) if tree.root.has_error else Verdict([], [], self._javascript)
        if verdict.faults:
            return verdict
        if self._javascript and len(self._javascript) <= INLINE_CHARS:
            asyncio.get_running_loop().call_soon(self._prepare_meanwhile)  # while the compiler works
        report = await compiler.compile(self._wrapped.text.decode(), emit=not verdict.javascript)
        if bad := next(filter(is_bad_syntax, report.syntactic), None):
            # Later syntax errors are mostly echoes of the first.
            return Verdict([syntax_fault(tree, place([bad], self._wrapped, tree)[0].offset, bad)])
        if not verdict.javascript:
            verdict.javascript, verdict.mappings = report.javascript, report.mappings
        verdict.faults += self._found.faults
        doubted = list(self._found.doubted_keys.values())
        if report.semantic:
            fields, mismatched = await by_size(
                len(self.source.sent), lambda: self._classify(report.semantic, verdict), inline_up_to=INLINE_CHARS
            )
            doubted += mismatched
            offers = await compiler.choices([finding.diagnostic.pos + 1 for finding in fields])
            for finding, choices in zip(fields, offers, strict=True):
                if fault := misspelt_field(finding, choices, tree, self._api):
                    verdict.faults.append(fault)
        if doubted:
            literals = await by_size(
                len(self.source.sent),
                lambda: LiteralArguments(tree, list(dict.fromkeys(doubted))),
                inline_up_to=INLINE_CHARS,
            )
            verdict.faults += await literals.faults(compiler, self._found.doubted_keys)
        return verdict

    def prepared(self, javascript: str) -> str:
        """The JavaScript as the sandbox runs it."""
        if javascript not in self._prepared:
            self._prepared[javascript] = _as_it_runs(javascript, self.optional_fields())
        return self._prepared[javascript]

    def optional_fields(self) -> set[str]:
        return set().union(*map(self._api.optional_fields, {call.name for call in self._found.calls}))

    def _prepare_meanwhile(self) -> None:
        with suppress(Refused):  # It is raised again when the result is needed.
            javascript = self.prepared(self._javascript)
            meanwhile, self._meanwhile = self._meanwhile, None
            if meanwhile and not self._found.faults:
                meanwhile(javascript)

    def refusal(self, faults: Iterable[Fault]) -> Refused:
        problems = self._problems(faults, MAX_PROBLEMS + 1)
        return Refused(problems[:MAX_PROBLEMS], more=len(problems) > MAX_PROBLEMS)

    def hints(self, faults: Iterable[Fault]) -> list[Problem]:
        """Without those about the statement that the wrapper adds."""
        return self._problems((fault for fault in faults if fault.offset < len(self._tree.text)), MAX_HINTS)

    async def _without_the_tree(self, compiler: Compiler) -> Verdict:
        """For bad syntax, and for syntax too new for the tree's grammar: the compiler reads the script as it stands.

        With no wrapper yet, its braces must match each other, so none of them can close the wrapper.
        """
        text = self._tree.text
        report = await compiler.compile(text.decode() + "\nexport {}", emit=True)
        if bad := next(filter(is_bad_syntax, report.syntactic), None):
            return Verdict([syntax_fault(self._tree, byte_offsets(text, [bad.pos])[bad.pos], bad)])
        wrapped = await by_size(
            len(report.javascript), lambda: Wrapped(Tree(report.javascript.encode())), inline_up_to=INLINE_CHARS
        )
        return Verdict([], [], wrapped.text.decode(), report.mappings)

    def _classify(self, diagnostics: list[Diagnostic], verdict: Verdict) -> tuple[list[Finding], list[WrittenCall]]:
        """Adds what is clear to the verdict. Gives the fields and the calls that need another look."""
        tree, api = self._tree, self._api
        findings = place(list(filter(is_bad_syntax, diagnostics)), self._wrapped, tree)
        fields: dict[str, Finding] = {}
        for finding in without_first_declarations(findings):
            if len(verdict.faults) >= MAX_FAULTS:
                break
            if finding.code in EARLY_ERRORS:
                verdict.faults.append(syntax_fault(tree, finding.offset, finding.diagnostic))
            elif fault := unknown_name(finding, tree, api) or unknown_member(finding, tree, api):
                verdict.faults.append(fault)
            elif fault := promise_misuse(finding, tree):
                if not self._found.unawaited:  # Or else it is likely the same missing `await` again.
                    verdict.faults.append(fault)
            elif finding.code not in UNKNOWN_PROPERTY:
                verdict.hints.append(finding.as_reported())
            elif is_doubtful(finding, tree):
                verdict.hints.append(finding.as_reported())
                if has_fields(finding):
                    fields.setdefault(finding.diagnostic.text, finding)
        return list(fields.values())[:MAX_FIELD_LOOK_UPS], doubted_calls(self._found.calls, findings)

    def _problems(self, faults: Iterable[Fault], limit: int) -> list[Problem]:
        """In the script's order, with each message once."""
        first = {fault.message: fault for fault in sorted(faults, reverse=True)}
        return [self.source.problem(*fault) for fault in sorted(first.values())[:limit]]


@dataclass(frozen=True)
class Script:
    javascript: str
    """A classic script whose completion value is a promise of the result."""
    hints: Sequence[Problem]
    """What else the compiler disliked, to be shown if the run fails."""
    line_map: str
    """For `script_line`."""


class Checker:
    """Checks scripts and turns them into JavaScript. A compiler that fails is replaced, and the script tried again."""

    def __init__(self, runtime_declarations: str, libs: Sequence[str], limits: CheckLimits | None = None) -> None:
        self._runtime_declarations, self._libs = runtime_declarations, libs
        self._library: dict[str, str] = {}
        self._pool = CompilerPool(self._load_library, limits or CheckLimits())
        self._compiled: WeakKeyDictionary[Api, WeakKeyDictionary[SavedScript, Compiled]] = WeakKeyDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def check(self, source: str, api: Api, caller: Hashable = None, meanwhile: Meanwhile | None = None) -> Script:
        """Raises `Refused` if the script must not run. Callers take turns, however many scripts each has waiting."""
        review, verdict = await self._review(source, api, caller, None if SAVED in source else meanwhile)
        lines = msgspec.structs.replace(review.source.lines, mappings=verdict.mappings)
        if isinstance(api, SavedApi) and (names := saved_names(review.source.tree)) != frozenset():
            saved, broken = await self._saved_for(names, api, caller)

            def prepare() -> str:
                whole, lines.joined = joined(verdict.javascript, list(saved.items()), broken)
                optional = review.optional_fields().union(*(each.optional_fields for each in saved.values()))
                return _as_it_runs(whole, optional)

            size = len(source) + sum(len(script.code) for script in saved)
            javascript = await by_size(size, prepare, inline_up_to=INLINE_CHARS)
        else:
            javascript = await by_size(
                len(source), lambda: review.prepared(verdict.javascript), inline_up_to=INLINE_CHARS
            )
        return Script(javascript, review.hints(verdict.hints), msgspec.json.encode(lines).decode())

    async def check_saved(self, script: SavedScript, api: Api, caller: Hashable = None) -> None:
        """Raises `Refused` if it could not run once it is saved, in place of any script of its name."""
        others = api.saved if isinstance(api, SavedApi) else {}
        replaced = {name: script for name, other in others.items() if key_of(other.name) == key_of(script.name)}
        scripts = {**others, **replaced, script.name: script, script.member: script}
        for called in in_order([script.member], scripts)[:-1]:
            await self._compile_saved(called, api, caller)
        await self._review(script.body, api, caller)

    async def _review(
        self, source: str, api: Api, caller: Hashable, meanwhile: Meanwhile | None = None
    ) -> tuple[Review, Verdict]:
        review = await by_size(len(source), lambda: Review(source, api, meanwhile), inline_up_to=INLINE_CHARS)
        verdict = await self._pool.run(api.declarations, review.consult, caller)
        if verdict.faults:
            refusal = review.refusal(verdict.faults)
            if "Gateway.save" in source and "There is no function Saved." in str(refusal):
                raise Refused([*refusal.problems, Problem(None, SAVED_FOR_LATER)])
            raise refusal
        return review, verdict

    async def _saved_for(
        self, names: frozenset[str] | None, api: SavedApi, caller: Hashable
    ) -> tuple[dict[SavedScript, Compiled], dict[SavedScript, str]]:
        """With no `names`, a script may call any. Then one that fails its check is set apart, with the reason."""
        if names is not None:
            return {each: await self._compile_saved(each, api, caller) for each in in_order(names, api.saved)}, {}
        saved: dict[SavedScript, Compiled] = {}
        broken: dict[SavedScript, str] = {}
        for script in dict.fromkeys(api.saved.values()):
            try:
                saved |= (await self._saved_for(frozenset([script.member]), api, caller))[0]
            except Refused as refusal:
                broken[script] = str(refusal)
        return saved, broken

    async def _compile_saved(self, script: SavedScript, api: Api, caller: Hashable) -> Compiled:
        """Checks it anew whenever the caller's functions have changed."""
        known = self._compiled.setdefault(api, WeakKeyDictionary())
        if script not in known:
            try:
                review, verdict = await self._review(script.body, api, caller)
            except Refused as refusal:
                heading = Problem(None, f"{script.qualified} cannot run with your functions as they are. In its code:")
                raise Refused([heading, *refusal.problems]) from None
            lines = msgspec.structs.replace(review.source.lines, mappings=verdict.mappings)
            known[script] = Compiled(verdict.javascript, msgspec.json.encode(lines).decode(), review.optional_fields())
        return known[script]

    async def warm(self, api: Api) -> None:
        """Does ahead of time what the first check against `api` would have to."""
        with suppress(Refused):  # That check will say what is wrong.
            await asyncio.gather(
                self._pool.run(api.declarations, lambda compiler: compiler.compile("")),
                asyncio.to_thread(lambda: (notable_query(), api.keys)),
            )

    async def namespaces_used(self, source: str) -> set[str]:
        """The capitalised names that a script uses and does not declare."""
        try:
            return await by_size(len(source), lambda: free_namespaces(Source(source).tree), inline_up_to=INLINE_CHARS)
        except Refused:
            return set()

    async def _load_library(self) -> dict[str, str]:
        self._library = self._library or await asyncio.to_thread(library_files, self._libs, self._runtime_declarations)
        return self._library
