"""Tells the arguments that name a file from those that only mention one. Nothing here touches the disk."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

from hosting.toolset import Json

T = TypeVar("T")

LONGEST_PATH = 32_767  # on Windows; other systems allow less


def _any_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# An argument is judged by the last word of its name, so `file_text` is text and `text_file` is a file.
_PATH = _any_of("path pathname file filename filepath dir dirname directory directories folder cwd root uri")
_TEXT = _any_of(
    "content contents text string str body data message note title description comment query pattern regex "
    "observation value metadata properties tag line diff patch edit replacement search replace find"
)
# Such an argument may be spelt like a path, and only label something: an entity, or either end of a relation.
_LABEL = _any_of("name id key label type kind subject predicate object from to entity topic prompt question term")
_SPELT_AS_A_PATH = re.compile(r"(?i)(?:[~/\\]|[a-z]:[/\\]|[^\s/\\:]+[/\\]).*|\S*\.(?:json|env|db|key)")
_DESTINATION = _any_of("destination dest dst target to new output out into")
_START = _any_of("dir directory folder cwd root repo base project")
_DESCRIBES_A_PATH = re.compile(r"(?i)^\W*(?:[\w-]+ ){0,3}(?:path|file|directory|folder)s?\b")
# With one of these, a relative path is within a hosted repository or a store.
_ELSEWHERE = _any_of("owner bucket project_id projectId")
_EXCLUDES = re.compile(r"(?i)(?:exclude|ignore)s?_?(?:patterns|globs)?")

_TAKES_FOLDERS_WHOLE = _any_of(
    "move mv rename delete remove rm rmdir trash copy cp zip tar archive compress sync upload chmod chown"
)
_WRITES_ONE_FILE = _any_of("write edit append create text file")
_ABOUT_FILES = (
    _PATH
    | _TAKES_FOLDERS_WHOLE - {"delete", "remove"}
    | _any_of("files fs cat ls read link symlink unzip extract download import export")
)


class NamedPath(NamedTuple):
    text: str
    is_destination: bool
    is_start: bool = False
    """Whether the call's other paths may start from it."""


class ToolUse:
    """What a tool's definition says of its dealings with files."""

    def __init__(self, definition: Json) -> None:
        self._words = frozenset(words_of(str(definition.get("name"))))
        self._schema = definition.get("inputSchema")
        properties = _member(self._schema, "properties")
        properties = properties if isinstance(properties, dict) else {}
        self.writes = _member(definition.get("annotations"), "readOnlyHint") is not True
        self.writes_one_file = "file" in self._words and self._words <= _WRITES_ONE_FILE
        self.is_hosted = not _ELSEWHERE.isdisjoint(properties)
        self.searches_contents = bool(self._words & {"grep", "ripgrep", "rg"}) or (
            "search" in self._words and bool(self._words & {"content", "contents", "code", "text", "within"})
        )
        self.excludes = next(
            (key for key, of in properties.items() if _EXCLUDES.fullmatch(key) and _member(of, "type") == "array"), None
        )
        """The argument that lists what a walk through folders leaves out."""

    def takes_folders_whole(self, arguments: Json) -> bool:
        operations = (str(arguments[key])[:40] for key in ("operation", "action", "op") if key in arguments)
        return not _TAKES_FOLDERS_WHOLE.isdisjoint(self._words.union(*map(words_of, operations)))

    def paths_in(self, arguments: Json) -> Iterator[NamedPath]:
        about_files = not self._words.isdisjoint(_ABOUT_FILES)
        waiting: list[tuple[str, object, object]] = [("", arguments, self._schema)]
        while waiting:
            key, value, schema = waiting.pop()
            if isinstance(value, dict):
                properties = _member(schema, "properties")
                for name, item in value.items():
                    if name != self.excludes and not (_is_text(name) and isinstance(item, str | dict)):
                        waiting.append((name, item, _member(properties, name)))
                    if is_path_key(key):  # such as {"files": {"a.txt": "its content"}}
                        waiting.append((key, name, None))
            elif isinstance(value, list):
                waiting += [
                    (key, item, schema if isinstance(item, str) else _member(schema, "items")) for item in value
                ]
            elif isinstance(value, str) and value and not _is_text(key):
                is_path = is_path_key(key) or value.startswith("file:") or _is_described_as_path(schema)
                is_short = len(value) <= LONGEST_PATH and "\n" not in value
                if is_path or (is_short and (about_files or _may_be_a_path(key, value, schema))):
                    words = set(words_of(key))
                    is_start = bool(words & _START) and not words & (_DESTINATION | {"source", "src"})
                    yield NamedPath(value, bool(words & _DESTINATION), is_start)


def _by_ending(judge: Callable[[str], T]) -> Callable[[str], T]:
    """Judges a key by its end, and remembers the answer. A script may make a key of any length."""
    remembered = lru_cache(maxsize=4096)(judge)
    return lambda key: remembered(key[-100:])


@_by_ending
def words_of(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


@_by_ending
def is_path_key(key: str) -> bool:
    words = words_of(key)
    if words and words[-1] in ("name", "names", "list"):
        words = words[:-1]
    return bool(words) and (words[-1] in _PATH or words[-1].removesuffix("s") in _PATH)


@_by_ending
def _is_text(key: str) -> bool:
    return _ends_in(key, _TEXT)


def _may_be_a_path(key: str, value: str, schema: object) -> bool:
    """For an argument such as `attachment` or `db`. A field that the tool does not declare is the caller's data."""
    return schema is not None and not _ends_in(key, _LABEL) and _SPELT_AS_A_PATH.fullmatch(value) is not None


def _ends_in(key: str, endings: frozenset[str]) -> bool:
    words = words_of(key)
    return bool(words) and (words[-1] in endings or words[-1].removesuffix("s") in endings)


def _is_described_as_path(schema: object) -> bool:
    description = _member(schema, "description")
    return isinstance(description, str) and _DESCRIBES_A_PATH.match(description) is not None


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None
