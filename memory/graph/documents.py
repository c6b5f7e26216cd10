"""What the search index is given of a node: every value as keywords, and its prose to be embedded."""

import math
import re
from collections.abc import Iterator
from typing import Literal

from hosting.toolset import Json
from memory.graph.rows import batches
from memory.search.documents import chunk
from memory.search.index import Document
from memory.search.terms import UNSPACED

# A search waits for the vectors of what was written before it, but not for those of a folder.
Embedding = Literal["awaited", "background", "none"]

# These are embedded whatever they hold.
MAIN_KEYS = ("title", "name", "description", "content")
# As keywords these would only add false matches.
BOOKKEEPING = {
    "file": ("absolute_path", "size_bytes", "line_count", "last_modified", "missing"),
    "file_chunk": ("file_id", "chunk_index", "start_offset", "end_offset", "start_line", "end_line"),
}
# Text of this many words has a vector of its own. With fewer, a shared label would make many nodes equal a query.
SENTENCE_WORDS = 4
# Shorter texts are embedded a few at a time, after the node's title.
PHRASES_A_VECTOR = 4
LABEL_CHARS = 200
# Past this many, texts share their vectors.
MAX_GROUPS = 64

# These change often and say nothing of what a node is about.
_STATES = ("id", "status", "priority")
_TEXT_KEYS = ("text", "observations", "note", "notes", "summary", "body")
_FILE_NAMING = ("path", "extension", "language")
# Letters between spaces, with any punctuation at their ends; or two characters of a script that has no spaces.
_WORD = re.compile(
    rf"[{UNSPACED}]{{1,2}}|(?<!\S)[^\w\s]{{0,3}}[^\W\d_](?:[^\W\d_]|['\u2019\u0300-\u036f\u0900-\u0dff-]){{0,40}}+[^\w\s]{{0,3}}(?!\S)"
)


def document_of(id: str, node_type: str, properties: Json, embedding: Embedding) -> Document:
    unsearched = BOOKKEEPING.get(node_type, ())
    keywords = "\n".join(_texts([value for key, value in properties.items() if key not in unsearched]))
    if embedding == "none":
        passages = []
    elif _is_chunk(node_type, properties):
        passages = [text_of(properties["text"])]
    else:
        passages = [*_main_passages(properties), *other_passages(node_type, properties)]
    return Document(id, node_type, keywords, passages, background=embedding != "awaited")


def text_of(value: object) -> str:
    return " ".join(_texts(value))


def other_passages(node_type: str, properties: Json) -> list[str]:
    """The prose under keys other than the main ones, at any depth. Ids, addresses, dates and numbers are no prose."""
    prose = _other_prose(node_type, properties)
    sentences = [text for text, words in prose.items() if words >= SENTENCE_WORDS]
    phrases = [text for text, words in prose.items() if words < SENTENCE_WORDS]
    label = text_of(properties.get("title") or properties.get("name"))[:LABEL_CHARS]
    groups = [*_grouped(sentences, 1), *([label, *group] for group in _grouped(phrases, PHRASES_A_VECTOR))]
    return [piece.text for group in groups for piece in chunk("\n".join(group).strip())]


def prose_of(node_type: str, properties: Json) -> str:
    """What to show of a node that has no text under the main keys."""
    return "; ".join(_other_prose(node_type, properties))


def _other_prose(node_type: str, properties: Json) -> dict[str, int]:
    """Each text, with its number of words. A lone word counts where text is expected, or if there is no other text."""
    if _is_chunk(node_type, properties):
        return {}
    skipped = (*MAIN_KEYS, *_STATES, *BOOKKEEPING.get(node_type, ()), *(_FILE_NAMING if node_type == "file" else ()))
    main, expected = (set(_texts([properties.get(key) for key in keys])) for keys in (MAIN_KEYS, _TEXT_KEYS))
    texts = _texts([value for key, value in properties.items() if key not in skipped])
    counts = {text: words for text in texts if text not in main and (words := _prose_words(text))}
    prose = {text: words for text, words in counts.items() if words > 1 or text in expected}
    return prose if any(main) or prose else counts


def _grouped(texts: list[str], size: int) -> Iterator[list[str]]:
    return batches(texts, max(size, math.ceil(len(texts) / MAX_GROUPS)))


def _is_chunk(node_type: str, properties: Json) -> bool:
    return node_type == "file_chunk" and "text" in properties


def _main_passages(properties: Json) -> list[str]:
    """The title also stands alone, since other text beside it lowers its similarity to a paraphrase."""
    texts = {key: text for key in MAIN_KEYS if (text := text_of(properties.get(key)).strip())}
    return [piece.text for text in (texts.get("title", ""), "\n".join(texts.values())) for piece in chunk(text)]


def _prose_words(text: str) -> int:
    """How many words it has; none if it is short and mostly something else, as a written date is."""
    words = len(_WORD.findall(text))
    return words if words >= SENTENCE_WORDS or 2 * words > len(text.split()) else 0


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
