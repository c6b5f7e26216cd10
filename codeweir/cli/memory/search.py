"""`codeweir memory search`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from codeweir.cli.common import config_option
from codeweir.cli.memory.serve import open_backend
from codeweir.cli.personal.store import named_caller
from codeweir.cli.progress import follow_embedding
from gateway.config.loading import LoadedConfig, load_config
from hosting.errors import UserError
from hosting.legible import visible
from hosting.serving.loop import run
from hosting.text import one_line
from hosting.toolset import Json
from memory.graph import retrieval
from memory.graph.nodes import SPACE
from memory.graph.tools.checks import check_types
from memory.graph.tools.search import MAX_HITS
from memory.graph.values import NODE_TIMES

PERSONAL_HITS = 5
LINE_CHARS = 200
OPERATORS = {">=": "$gte", "<=": "$lte", ">": "$gt", "<": "$lt"}

_FILTER = re.compile(r"([^<>=!]+?)\s*(>=|<=|>|<|=)(?!=)\s*(.*)", re.DOTALL)


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--type", "types", metavar="TYPE", multiple=True, help="Only nodes of this type. Can be repeated.")
@click.option(
    "--filter",
    "filters",
    metavar="FILTER",
    multiple=True,
    help="Such as tags=weekly or 'created>=2031-05-08', or filters as JSON. Can be repeated.",
)
@click.option("--path", metavar="GLOB", help="Only the indexed files at this file, folder or glob.")
@click.option("--limit", type=click.IntRange(1, MAX_HITS), default=10, show_default=True)
@click.option("--user", help="Whose personal memory to search too. By default, the local user's.")
@click.option("--json", "as_json", is_flag=True, help="Print what vectorSearchNodes gives, and `personal`.")
@config_option
def search(
    words: tuple[str, ...],
    types: tuple[str, ...],
    filters: tuple[str, ...],
    path: str | None,
    limit: int,
    user: str | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Search notes, todos and indexed files by meaning and keyword, best first.

    Unless it is narrowed, the nearest personal memories are shown too. Each hit has its similarity, up to 1.
    """
    if not (query := " ".join(words).strip()):
        raise UserError("Say what to search for.")
    if any(0xD800 <= ord(character) <= 0xDFFF for character in "".join((query, path or "", *types, *filters))):
        raise UserError("The arguments must be text in UTF-8.")
    if user and (types or filters or path):
        raise UserError("--user goes without --type, --filter and --path, which personal memories do not have.")
    arguments = {"query": query, "types": list(types), "filters": _read_filters(filters), "path": path, "limit": limit}
    answer = run(_search(load_config(config_path), arguments, user))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(answer), indent=2))
        return
    click.echo("\n".join(_lines(answer)) or "Nothing was found.")
    for remark in filter(None, map(answer.get, ("message", "incomplete"))):
        click.echo(remark, err=True)


async def _search(loaded: LoadedConfig, arguments: Json, user: str | None) -> Json:
    async with open_backend(loaded) as (backend, _):
        await check_types(backend.graph, arguments)
        await backend.graph.catch_up()
        # Those of an import, say, when no server has run since.
        await follow_embedding(backend.search, SPACE, for_a_search=True)
        answer = await retrieval.search_hits(backend.graph, arguments)
        if arguments["types"] or arguments["filters"] or arguments["path"]:
            return answer | {"personal": []}
        caller = await named_caller(backend.database, user, None)
        personal = await backend.personal.search(caller, arguments["query"], min(arguments["limit"], PERSONAL_HITS))
        return answer | {"personal": personal["results"]}


def _read_filters(texts: Sequence[str]) -> Json:
    """`a=1` matches the number and the text. Given for one key twice, it matches either value."""
    whole: Json = {}
    short: dict[str, Json] = {}
    for text in texts:
        if isinstance(given := _value(text), dict):
            if repeated := whole.keys() & given.keys():
                raise UserError(f"--filter names {min(repeated)} twice.")
            whole |= given
        elif not text.startswith("{") and (parts := _FILTER.fullmatch(text)):
            key, sign, value = parts.groups()
            operators = short.setdefault(key.strip(), {})
            if sign == "=":
                operators.setdefault("$in", []).extend([value, _value(value)])
            else:
                operators[OPERATORS[sign]] = value if key in NODE_TIMES else _value(value)
        else:
            raise UserError(f"--filter {text} is neither KEY=VALUE, KEY>=VALUE (or >, <, <=), nor a JSON object.")
    if repeated := whole.keys() & short.keys():
        raise UserError(f"--filter names {min(repeated)} twice.")
    return whole | short


def _value(text: str) -> object:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return text


def _lines(answer: Json) -> Iterator[str]:
    for hit in answer["results"]:
        place = hit.get("absolute_path") or hit.get("path")
        if "start_line" in hit:
            place += f":{hit['start_line']}"
        text = _shown(hit.get("chunk_text") or hit.get("content_preview") or "")
        heading = _shown(place or hit.get("title") or "") or text
        similarity = "" if answer["search_method"] == "fulltext" else f"{hit['similarity']:5.2f}"
        about = hit["type"] if place else f"{hit['type']}, {hit['id']}"
        yield f"{similarity:5}  {click.style(heading, bold=True)}  {click.style(f'({_shown(about)})', dim=True)}"
        if text not in ("", heading):
            yield f"{'':5}  {text}"
    if answer["personal"]:
        yield "\n" * bool(answer["results"]) + "Personal memory"
    for memory in answer["personal"]:
        about = f"({memory['kind']}, {memory['created_at'][:10]}, {memory['id']})"
        yield f"{'':5}  {_shown(memory['text'])}  {click.style(about, dim=True)}"


def _shown(text: str) -> str:
    """Stored text must not be able to steer the terminal."""
    return visible(one_line(text, LINE_CHARS))
