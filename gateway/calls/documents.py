"""Notices a document that a tool sent beside its structured content, and that a script therefore does not get."""

import json
import re

from hosting.toolset import Json

# One line that is shorter than this is a summary, and so is a text that is shorter than the data it stands beside.
_LINE_CHARS = 200
_LONGEST_SUMMARY = 2000
_SAMPLE_CHARS = 300
_BLOCKS_AT_EACH_END = 2
_WORD = re.compile(r"[^\W\d_]{4,30}")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.")
_VALUE = re.compile(r':\s*"?([^",{}\[\]]+)')


def document_beside(structured: bytes, blocks: list[Json]) -> str | None:
    """What the document is, in a few words. Only samples are compared, so that a large result costs no more."""
    if len(blocks) > 2 * _BLOCKS_AT_EACH_END:
        blocks = blocks[:_BLOCKS_AT_EACH_END] + blocks[-_BLOCKS_AT_EACH_END:]
    for block in blocks:
        if isinstance(resource := block.get("resource"), dict):
            body = str(resource.get("text") or resource.get("blob") or "")
            if json.dumps(body[:_SAMPLE_CHARS])[1:-1].encode() not in structured and _is_new(body, structured):
                return "an embedded resource"
        text = block.get("text")
        if isinstance(text, str) and not _is_summary(text, structured) and _is_new(text, structured):
            return f"a text of {len(text)} characters"
    return None


def _is_summary(text: str, structured: bytes) -> bool:
    if len(text) < _LINE_CHARS and "\n" not in text.strip():
        return True
    if len(text) < min(len(structured), _LONGEST_SUMMARY) and len(structured) > _LINE_CHARS:
        return True
    if len(text) > 2 * _LINE_CHARS or len(structured) > _LINE_CHARS:
        return False
    values = _VALUE.findall(structured.decode(errors="replace"))
    return bool(values) and all(value.strip() in text for value in values)


def _is_new(text: str, structured: bytes) -> bool:
    """Whether most of its words are not in the structured content. That may hold only how a long text begins."""
    starts = (0, len(text) // 2, max(len(text) - _SAMPLE_CHARS, 0)) if len(text) > 4 * len(structured) else (0,)
    samples = " ".join(text[start : start + _SAMPLE_CHARS] for start in starts)
    words = set(_WORD.findall(_ESCAPE.sub(" ", samples)))
    if not words:
        return len(text) > 8 * len(structured)
    opening = structured[: 10 * _SAMPLE_CHARS].lower()
    held = sum(
        word.lower().encode() in opening or word.encode() in structured or json.dumps(word)[1:-1].encode() in structured
        for word in words
    )
    return held < len(words) / 2
