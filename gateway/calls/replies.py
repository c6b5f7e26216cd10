"""Turns a tool's result into the value that a script gets, and notices what that value leaves out."""

import ast
import json
import math
import re
from collections.abc import Iterator
from json import dumps

import msgspec

from gateway.secrets.masking import Masker
from hosting.text import cut, utf8_length
from hosting.toolset import Json, ToolResult
from sandbox import Extra, Reply

MOST_CHARS = 8 * 2**20
# Python's parser takes some hundred bytes of memory a character, and lets no other thread run meanwhile.
# So a list is given to it in pieces, and no piece or other literal may be longer than this.
MOST_PIECE_CHARS = 2**20
_PIECE_CHARS = 2**14
_BRACKETS = {"[]", "{}", "()"}
_MAYBE_BETWEEN_ITEMS = re.compile(r",\s")
_BETWEEN_ROWS = re.compile(r"(?<=[\]})]),\s*(?=[\[{(])")
_NEVER_PRINTED_ESCAPE = re.compile(r"""\\[^'"nrtxuU]""")
_CONSTANTS = {"inf": math.inf, "nan": math.nan}

Path = tuple[str | int, ...]


def may_be_literal(text: str) -> bool:
    """Whether the text is in brackets and is not JSON. Quick enough to ask of every result."""
    if len(text) > MOST_CHARS or (text := text.strip())[:1] + text[-1:] not in _BRACKETS:
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return True
    return False


def read_literal(text: str, path: Path = ()) -> tuple[bytes, list[Extra]] | None:
    """Its JSON, and the values that JSON cannot carry, placed under `path`. None if it is not a container's literal."""
    extras: list[Extra] = []
    try:
        return json.dumps(_plain(_parse(text.strip()), path, extras), separators=(",", ":")).encode(), extras
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        pass
    if _NEVER_PRINTED_ESCAPE.search(text.replace("\\\\", "")):
        raise ValueError("Python did not print this.")
    if text.startswith("[") and len(text) > _PIECE_CHARS:
        return [item for piece in _pieces(text[1:-1]) for item in piece]
    (value,) = _items(text)
    if not isinstance(value, list | tuple | dict | set):
        raise ValueError("Only a value in parentheses.")
    return value


def _pieces(items: str) -> Iterator[list[object]]:
    """A cut inside a string or a nested value leaves a piece that does not parse, and a longer one is tried."""
    between = _BETWEEN_ROWS if _BETWEEN_ROWS.search(items) and items.lstrip()[0] in "[{(" else _MAYBE_BETWEEN_ITEMS
    start, size = 0, _PIECE_CHARS
    while start < len(items):
        cut = between.search(items, start + size)
        end = cut.end() if cut else len(items)
        try:
            yield _items(items[start:end])
            start, size = end, _PIECE_CHARS
        except SyntaxError:
            if not cut:
                raise
            size = (end - start) * 5 // 4


def _items(text: str) -> list[object]:
    if len(text) > MOST_PIECE_CHARS:
        raise ValueError("Too long.")
    tree = ast.parse(f"[{text}]", mode="eval")
    if not isinstance(tree.body, ast.List):
        raise ValueError("Several values side by side.")
    return list(ast.literal_eval(_Constants().visit(tree) if "inf" in text or "nan" in text else tree))


class _Constants(ast.NodeTransformer):
    """Python prints `inf` and `nan`, but has no literal for them."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_CONSTANTS[node.id]) if node.id in _CONSTANTS else node


def _plain(value: object, path: Path, extras: list[Extra]) -> object:
    if isinstance(value, dict):
        members = {key if isinstance(key, str) else _key(key): item for key, item in value.items()}
        if len(members) < len(value):
            raise ValueError("Two keys are spelt alike in JSON.")
        return {key: _plain(item, (*path, key), extras) for key, item in members.items()}
    if isinstance(value, list | tuple | set):
        items = sorted(value, key=repr) if isinstance(value, set) else value
        return [_plain(item, (*path, index), extras) for index, item in enumerate(items)]
    if isinstance(value, bytes):
        extras.append(Extra(path, "bytes", value.hex()))
        return []
    if isinstance(value, float) and not math.isfinite(value):
        extras.append(Extra(path, "number", json.dumps(value)))
        return 0
    return value


def _key(key: object) -> str:
    if isinstance(key, tuple):
        raise TypeError("An object cannot have such a key.")
    return json.dumps(key)


MOST_ERROR_CHARS = 8000
# One line that is shorter than this is a summary, and so is a text that is shorter than the data it stands beside.
_LINE_CHARS = 200
_LONGEST_SUMMARY = 2000
_SAMPLE_CHARS = 300
_BLOCKS_AT_EACH_END = 2
_WORD = re.compile(r"[^\W\d_]{4,30}")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.")
_VALUE = re.compile(r':\s*"?([^",{}\[\]]+)')


class _Wrapped(msgspec.Struct):
    result: msgspec.Raw


class _ErrorWithHint(msgspec.Struct, forbid_unknown_fields=True):
    error: str
    hint: str = ""


def size_of(result: ToolResult) -> int:
    """Roughly its bytes, counting the text or the structured form but not both."""
    return len(result.structured_content) or sum(utf8_length(_payload(block)) for block in result.content)


def masked(result: ToolResult, masker: Masker) -> ToolResult:
    content = msgspec.json.decode(masker.mask_json(msgspec.json.encode(result.content)))
    structured = msgspec.Raw(masker.mask_json(bytes(result.structured_content)))
    return ToolResult(content, structured if result.structured_content else msgspec.Raw(), result.is_error)


def error_text(result: ToolResult, masker: Masker) -> str:
    texts = "\n".join(_payload(block) for block in result.content if block.get("type") == "text")
    return error_message(texts or bytes(result.structured_content).decode(), masker)


def error_message(text: str, masker: Masker) -> str:
    return cut(masker.mask(_in_words(text) or "The tool failed and gave no reason."), MOST_ERROR_CHARS)


def raw_reply(call_id: int, result: ToolResult, masker: Masker) -> Reply:
    sent: Json = {"content": result.content}
    if result.structured_content:
        sent["structuredContent"] = result.structured_content
    if result.is_error:
        sent["isError"] = True
    return Reply(call_id, json=masker.mask_json(msgspec.json.encode(sent)))


def structured_json(result: ToolResult) -> bytes | None:
    json = bytes(result.structured_content)
    return None if json in (b"", b"null") else json


def is_surely_structured(result: ToolResult) -> bool:
    """Unlike `structured_json`, this copies nothing."""
    return len(result.structured_content) > len(b"null")


def holds_literal(result: ToolResult) -> bool:
    """Whether `reply_to` may have to parse Python, which is slow."""
    if is_surely_structured(result):
        return False
    return any(block.get("type") == "text" and may_be_literal(_payload(block)) for block in result.content)


def reply_to(call_id: int, result: ToolResult, masker: Masker, *, unwrap: bool, literals: bool) -> Reply:
    """Structured content if there is any, else the one block's value, else an array of the blocks' values."""
    blocks = result.content
    if json := structured_json(result):
        return Reply(call_id, json=masker.mask_json(_unwrapped(json) if unwrap else _with_attachments(json, blocks)))
    if len(blocks) == 1 and blocks[0].get("type") == "text":
        text = masker.mask(_payload(blocks[0]))
        if literals and (literal := read_literal(text)):
            # Masked again, since Python may have spelt a secret with escapes that hid it.
            return Reply(call_id, json=masker.mask_json(literal[0]), source=text, blocks=1, extras=literal[1])
        return Reply(call_id, json_or_text=text)
    values: list[object] = []
    extras: list[Extra] = []
    for index, block in enumerate(blocks):
        is_literal = literals and block.get("type") == "text" and may_be_literal(_payload(block))
        if is_literal and (literal := read_literal(masker.mask(_payload(block)), (index,))):
            values.append(msgspec.Raw(literal[0]))
            extras += literal[1]
        else:
            values.append(_value(block))
    json = msgspec.json.encode(values if len(values) > 1 else next(iter(values), None))
    return Reply(call_id, json=masker.mask_json(json), blocks=len(blocks), extras=extras)


def _in_words(text: str) -> str:
    """An error that is only `{"error", "hint"}` reads better, and is shorter, without its JSON."""
    try:
        complaint = msgspec.json.decode(text, type=_ErrorWithHint)
    except msgspec.DecodeError:
        return text
    return f"{complaint.error}\n{complaint.hint}".strip()


def _payload(block: Json) -> str:
    payload = block.get("text") or block.get("data") or block.get("resource") or ""
    return payload if isinstance(payload, str) else msgspec.json.encode(payload).decode()


def _value(block: Json) -> object:
    if block.get("type") != "text":
        return block
    text = _payload(block)
    try:
        return msgspec.json.decode(text, type=msgspec.Raw) if text.lstrip().startswith(("{", "[")) else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _unwrapped(json: bytes) -> bytes:
    try:
        return bytes(msgspec.json.decode(json, type=_Wrapped).result)
    except msgspec.ValidationError:
        return json


def _with_attachments(json: bytes, blocks: list[Json]) -> bytes:
    """Adds the images and audio that stand only beside the structured content, or they would be lost."""
    media = [b for b in blocks if b.get("type") in ("image", "audio") and _payload(b)[:200].encode() not in json]
    if not media or not json.startswith(b"{"):
        return json
    return msgspec.json.encode({"attachments": media} | msgspec.json.decode(json, type=dict[str, msgspec.Raw]))


def document_beside(structured: bytes, blocks: list[Json]) -> str | None:
    """Names a document that was sent beside the structured content. Only samples are compared, to keep this quick."""
    if len(blocks) > 2 * _BLOCKS_AT_EACH_END:
        blocks = blocks[:_BLOCKS_AT_EACH_END] + blocks[-_BLOCKS_AT_EACH_END:]
    for block in blocks:
        if isinstance(resource := block.get("resource"), dict):
            body = str(resource.get("text") or resource.get("blob") or "")
            if dumps(body[:_SAMPLE_CHARS])[1:-1].encode() not in structured and _is_new(body, structured):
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
        word.lower().encode() in opening or word.encode() in structured or dumps(word)[1:-1].encode() in structured
        for word in words
    )
    return held < len(words) / 2
