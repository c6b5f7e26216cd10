"""The answer of `list_functions`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

from hosting.text import clip, clip_to_weight, one_line, similar_names, weight
from stubs.catalog import Catalog
from stubs.declarations import parameter_of
from stubs.functions import Function
from stubs.names import bare
from stubs.schemas.dialect import Schema
from stubs.schemas.reading import read_schema
from stubs.schemas.typescript import Style, Types, literal, property_key
from stubs.shapes import Shape
from stubs.summaries import Summaries, summary_of

if TYPE_CHECKING:
    from stubs.search.ranking import Closeness

_PAGE_WEIGHT = 1_400
_OVERVIEW_WEIGHT = 600
"""Past this, names alone cost a quarter as much, and mostly say enough."""
_INSTRUCTIONS_WEIGHT = 700
_MATCHES = 5
_MAX_TYPED = 3
_TYPED_SCORE = 0.85
"""A match that scores this share of the best may well be the one, so it is given with its types."""
_KEYS_SCORE = 0.6
_SHOWN_SCORE = 0.15
_OBSERVED_WEIGHT = 240
_MAX_TWINS = 5
_MAX_PROBLEMS = 3
_MAX_KEYS = 8
_MAX_DEPTH = 6
_ENUM_CHARS = 400
_NAMES_ALONE = "Names alone. Add `query` for summaries and types:"


@dataclass(frozen=True)
class Matches:
    """One page of a search. It is written out apart, so that the shapes of its results can be looked up in between."""

    found: Sequence[tuple[Function, float]]
    twins: Mapping[Function, Sequence[str]]
    """The other namespaces that have the very same function."""
    start: int
    known: int
    """How many matches there are at least."""
    ending: Sequence[str]

    @property
    def undeclared(self) -> list[str]:
        return [function.qualified for function, _ in self.found if not function.declares_result]

    def text(self, observed: Mapping[str, Shape]) -> str:
        lines, _ = _fill(self._lines(observed), _PAGE_WEIGHT - sum(map(weight, self.ending)))
        shown = self.start + len(lines)
        return "\n".join([*lines, *self.ending, *([_more(shown)] if shown < self.known else [])])

    def _lines(self, observed: Mapping[str, Shape]) -> Iterator[str]:
        summaries = Summaries()
        for rank, (function, score) in enumerate(self.found):
            share = score / (self.found[0][1] or 1)
            likely = rank < _MAX_TYPED and share >= _TYPED_SCORE
            keys = f"({keys_of(function)})" if share >= _KEYS_SCORE else ""
            line = _typed_line(function) if likely else f"{function.qualified}{keys}{summaries.brief(function)}"
            if twins := self.twins[function]:
                line += f" (also in {', '.join([*twins[:_MAX_TWINS], '…'] if twins[_MAX_TWINS:] else twins)})"
            if share >= _KEYS_SCORE and not function.declares_result and (shape := observed.get(function.qualified)):
                line += f" (result observed so far: {observed_type(shape, _OBSERVED_WEIGHT // (1 if likely else 3))})"
            yield line


def listing(
    catalog: Catalog,
    query: str | None = None,
    namespace: str | None = None,
    cursor: str | None = None,
    closeness: "Closeness | None" = None,
) -> str:
    """The whole answer, where no result has been observed."""
    answer = look_up(catalog, query, namespace, cursor, closeness)
    return answer if isinstance(answer, str) else answer.text({})


def look_up(
    catalog: Catalog, query: str | None, namespace: str | None, cursor: str | None, closeness: "Closeness | None"
) -> Matches | str:
    """The first query builds the index, so call this off the event loop."""
    query, namespace, cursor = (query or "").strip(), (namespace or "").strip(), (cursor or "").strip()
    if cursor and not (cursor.isdecimal() and len(cursor) < 10):
        return "That is not a cursor from an earlier answer. Leave it out to start again."
    start = int(cursor or 0)
    scope = catalog.find_namespace(namespace) if namespace else None
    if namespace and scope is None:
        near = similar_names(namespace, catalog.namespaces, limit=3, cutoff=50)
        fix = f"Did you mean {' or '.join(near)}?" if near else "Leave it out to see them all."
        return f"There is no namespace {one_line(namespace, 60)}. {fix}"
    if bare(query):
        return _matches(catalog, query, scope, start, closeness)
    return _namespace(catalog, scope, start) if scope else _overview(catalog, start)


def unavailable(catalog: Catalog, namespace: str) -> str:
    return f"{namespace} is unavailable: {one_line(catalog.namespaces[namespace].problem or '', 240)}"


def _overview(catalog: Catalog, start: int) -> str:
    if not catalog.namespaces:
        return "No servers are configured."
    down = [unavailable(catalog, name) for name, server in catalog.namespaces.items() if server.problem]
    noted = [name for name, server in catalog.namespaces.items() if server.instructions and catalog.members[name]]
    everything = chain(down, _name_lines(catalog.current()), [_notes_hint(noted)] if noted else [])
    lines, more = _fill(everything, _OVERVIEW_WEIGHT)
    if not more:
        return "\n".join(lines) or "The servers offer no functions."
    members = {name: [function.name for function in catalog.current(name)] for name in catalog.namespaces}
    heading = f"{sum(map(len, members.values()))} functions. Narrow with `query` (what you want to do) or `namespace`:"
    names = (f"{name}: {', '.join(own)}" for name, own in members.items() if own)
    lines, more = _fill(chain([heading], down, names), _PAGE_WEIGHT)
    if not more:
        return "\n".join(lines)
    counts = (f"{name} ({len(own)})" for name, own in members.items() if own)
    return _page([heading], chain(down, counts), start)


def _namespace(catalog: Catalog, namespace: str, start: int) -> str:
    server = catalog.namespaces[namespace]
    heading = [unavailable(catalog, namespace)] if server.problem else []
    if server.instructions.strip() and not start:
        heading.append(
            f"Notes from {namespace}:\n{clip_to_weight(server.instructions.strip(), _INSTRUCTIONS_WEIGHT)}\n"
        )
    if not catalog.members[namespace]:
        return "\n".join(heading if server.problem else [*heading, f"{namespace} offers no functions."])
    functions, room = catalog.current(namespace), _PAGE_WEIGHT - sum(map(weight, heading))
    if not start and _fill(_name_lines(functions), room)[1]:
        names, more = _fill(chain([_NAMES_ALONE], (function.qualified for function in functions)), room)
        if not more:
            return "\n".join([*heading, *names])
    return _page(heading, _name_lines(functions), start)


def _matches(
    catalog: Catalog, query: str, scope: str | None, start: int, closeness: "Closeness | None"
) -> Matches | str:
    found = _without_twins(catalog.search(query, closeness, scope), start + _MATCHES + 1)
    down = [name for name, server in catalog.namespaces.items() if server.problem and scope in (None, name)]
    down.sort(key=lambda name: name.casefold() not in query.casefold())
    ending = [unavailable(catalog, name) for name in down[:_MAX_PROBLEMS]]
    if len(down) > _MAX_PROBLEMS:
        ending.append(f"{len(down) - _MAX_PROBLEMS} more servers are unavailable.")
    page = found[start : start + _MATCHES]
    if not page:
        missing = "No more matches." if found else f"Nothing matches {literal(clip(query, 60))}."
        return "\n".join([f"{missing} Try other words, or leave out `query` to browse.", *ending])
    best, best_score = page[0]
    if catalog.namespaces[best.namespace].instructions and not start:
        ending.append(_notes_hint([best.namespace]))
    page = [(function, score) for function, score in page if score >= best_score * _SHOWN_SCORE]
    twins = {function: [] if scope else _twins(function, catalog) for function, _ in page}
    return Matches(page, twins, start, len(found), ending)


def _without_twins(matches: Iterable[tuple[Function, float]], most: int) -> list[tuple[Function, float]]:
    """A server that is configured twice, as for two accounts, would otherwise fill a page with one function."""
    distinct: dict[int, tuple[Function, float]] = {}
    for match in matches:
        distinct.setdefault(match[0].fingerprint, match)
        if len(distinct) == most:
            break
    return list(distinct.values())


def _twins(function: Function, catalog: Catalog) -> list[str]:
    alike = (catalog.functions.get(f"{namespace}.{function.name}") for namespace in catalog.namespaces)
    return [f.namespace for f in alike if f and f is not function and f.fingerprint == function.fingerprint]


def observed_type(shape: Shape, room: int) -> str:
    """On one line, and as deep as fits."""
    schema = read_schema(shape, arguments=False)
    for depth in (8, 3, 2, 1, 0):
        text = Types().write(schema, Style(depth=depth))
        if weight(text) <= room:
            break
    return clip_to_weight(text, room)


def _page(heading: Sequence[str], lines: Iterable[str], start: int) -> str:
    shown, more = _fill(islice(lines, start, None), _PAGE_WEIGHT - sum(map(weight, heading)))
    if not shown:
        return "That cursor is past the end. Leave it out to start again."
    return "\n".join([*heading, *shown, *([_more(start + len(shown))] if more else [])])


def _fill(lines: Iterable[str], room: int) -> tuple[list[str], bool]:
    """The lines that fit, at least one, and whether any were left."""
    taken: list[str] = []
    for line in lines:
        room -= weight(line) + 1
        if room < 0 and taken:
            return taken, True
        taken.append(line)
    return taken, False


def _more(start: int) -> str:
    return f'More: cursor "{start}"'


def _notes_hint(namespaces: Sequence[str]) -> str:
    return f"For usage notes, list namespace {' or '.join(namespaces)}."


def _name_lines(functions: Iterable[Function]) -> Iterator[str]:
    summaries = Summaries()
    return (function.qualified + summaries.brief(function) for function in functions)


def _typed_line(function: Function) -> str:
    arguments, whole = _fitted(function.arguments.schema, 400, closed=function.arguments.closed)
    parameter = parameter_of(function, arguments, Style()) if arguments else keys_of(function)
    result = "any"
    if function.results_by_operation:
        result, whole = "…", False
    elif function.result:
        result, whole_result = _fitted(function.result, 100, closed=False)
        whole &= whole_result
    line = f"{function.qualified}({parameter}): Promise<{result or '…'}>{summary_of(function)}"
    return line if whole else f"{line} (types abridged; see get_function_details)"


def keys_of(function: Function) -> str:
    """The argument names alone, required ones first."""
    required = function.arguments.required
    keys = sorted(function.arguments.schema.keys, key=lambda key: key not in required)
    shown = [property_key(clip(key, 40)) + ("" if key in required else "?") for key in keys[:_MAX_KEYS]]
    if function.bare_argument:
        return ", ".join(shown)
    return "{" + ", ".join([*shown, "…"] if len(keys) > _MAX_KEYS else shown) + "}" if keys else ""


def _fitted(schema: Schema, room: int, *, closed: bool) -> tuple[str, bool]:
    """The deepest form that fits. Shallow ones come first, so that a vast type is never written out."""
    fitting = ""
    for depth in range(_MAX_DEPTH):
        types = Types()
        text = types.write(schema, Style(depth=depth, inline=True, enum_chars=_ENUM_CHARS), closed=closed)
        if weight(text) > room:
            break
        if not types.abridged:
            return text, True
        fitting = text
    return fitting, False
