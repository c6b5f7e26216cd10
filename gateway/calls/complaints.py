"""Recognises a tool's word that it failed, where the tool did not set `isError`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from gateway.calls.replies import may_be_literal, read_literal, structured_json
from hosting.toolset import Json, ToolResult
from stubs.words import WRITING, words

MOST_CHARS = 2000

_OPENING = re.compile(
    r"""[^\w"'#`{]{0,4}(?:
        (?P<kind>(?:[\w./-]+\ ){0,3}?)(?:error|exception|failure)(?:\ \(?\d+\)?|\ ?\[\w+\])?(?:[:!]\s|[\]>]|\ -\ )
      | (?-i:[\w.]*[a-zA-Z](?:Error|Exception):\s|E[A-Z]{4,11}:\ )
      | error\ (?:(?!(?:logging|tracking|reporting|handling|monitoring)\b[^:]*$)\w+ing|while|during|in|from|on)\b
      | (?:an?\ )?(?:\w+\ )?error\ (?:has\ )?occurred
      | (?:failed\ to|unable\ to|could\ not|couldn't|cannot|can't)\ \w
      | (?P<subject>(?:[a-z_-]+\ ){0,3})failed(?::\s|\ with\ |[.!]?$)
      | (?:fatal|invalid\ \w+|unknown\ tool):\s
      | (?:permission\ denied|access\ denied|unauthorized|forbidden|(?:file\ )?not\ found)(?::\s|\ -\ |[.!]?$)
      | traceback\ \(most\ recent\ call\ last\)
      # German, French, Spanish, Portuguese, Italian, Dutch, Polish, Turkish and Russian
      | (?:(?!kein|ohne|letzte)\w*fehler|erreur|échec|erro|errore|fallo|falha|fout|błąd|hata|ошибка)\ ?[:!]\s
      | (?:fehler\ beim?|erreur\ lors|échec\ d[eu]|impossible\ de|error\ al|no\ se\ (?:pudo|puede)|(?:erro|falha)\ ao
          | não\ foi\ possível|errore\ durante|impossibile|fout\ bij|nie\ udało\ się|ошибка\ при|не\ удалось)\ \w
      | (?:\w+\ ){0,2}(?<!\d\ )(?<!nicht\ )(?<!als\ )(?:fehlgeschlagen|mislukt)(?::\s|[.!]?$)
      # Chinese, Japanese and Korean
      | (?:(?:发生|發生|参数|數據庫|数据库)?(?:错误|錯誤)|エラー|오류|에러)\ ?[:\uff1a]\s?
      | (?![^\n]*[已为為无無0-9][^\n:\uff1a]*失[败敗][.。]?$)[\u4e00-\u9fff]{0,8}失[败敗](?:[:\uff1a]\s?|[.。!\uff01]?$)
      | (?:无法|無法)\w | エラーが発生しました | \w{1,20}に失敗しました | (?:\w+\ ){0,2}실패(?::\s|했습니다)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# "Logged error: ...", "No error: ..." and "Marked as failed" tell of work that was done.
_TELLS_OF_ONE = re.compile(
    r"\b(?:(?!un)\w{2,}ed|no|none|zero|0|without|last|as|is|to|set|sent|wrote|standard|mean)\s", re.IGNORECASE
)
_NOTHING_WRONG = re.compile(
    r"(?:none|null|nil|false|no|keine?r?|aucune?|нет|无|なし|없음|0|\d*\.\d+%?)\s*(?:$|[,;(]|\.\s|\.$)", re.IGNORECASE
)
_GOES_ON = re.compile(
    r"\s|$|[\[(]|line \d|(?:details?|hint|context|code|status|reason|message|please|try|use|see|[\w.]*error)\b",
    re.IGNORECASE,
)
_MAY_COMPLAIN = ("error", "success", "fail", '"ok"', "'ok'", '"result"', "'result'")
_ABOUT_A_FAILURE = {"error", "errors", "message", "msg", "detail", "details", "hint", "reason", "code", "type"}
_ABOUT_A_FAILURE |= {"status", "statuscode", "errorcode", "errortype", "errormessage", "ok", "success", "iserror"}
_ABOUT_A_FAILURE |= {"errordescription", "suggestion", "traceback"}


@dataclass(frozen=True)
class Complaint:
    text: str
    data: bytes | None = None
    """Its JSON, if it is an object."""
    is_whole: bool = True
    """False if more follows that could be a log or a command's output."""


def complaint_in(result: ToolResult, arguments: bytes) -> Complaint | None:
    """What a short answer says, if all that it says is that the call failed."""
    blocks = result.content
    if len(result.structured_content) > MOST_CHARS or len(blocks) > 1:
        return None
    if structured := structured_json(result):
        text = structured.decode(errors="replace")
    elif not (blocks and blocks[0].get("type") == "text" and isinstance(text := blocks[0].get("text", ""), str)):
        return None
    try:
        return _in_text(text, arguments) if len(text) <= MOST_CHARS else None
    except (ValueError, RecursionError):
        return None


def passes_text_on(tool: str) -> bool:
    """Whether the name is like `tail_file` or `container_logs`: what such a tool gives is somebody else's text."""
    parts = words(tool)
    is_named_so = {"cat", "head", "tail"}.intersection(parts) or parts[-1:] in (["log"], ["logs"], ["markdown"])
    return bool(is_named_so) and not WRITING.intersection(parts)


def _in_text(text: str, arguments: bytes) -> Complaint | None:
    if not text.lstrip().startswith("{"):
        return _in_prose(text, arguments)
    if not any(map(text.__contains__, _MAY_COMPLAIN)):
        return None
    literal = read_literal(text) if may_be_literal(text) else None
    value = msgspec.json.decode(literal[0] if literal else text, type=dict[str, object])
    if value.keys() == {"result"}:  # as FastMCP wraps a bare value
        inner = value["result"]
        return _in_text(inner if isinstance(inner, str) else msgspec.json.encode(inner).decode(), arguments)
    if not _is_failure(value):
        return _in_items(value, arguments)
    if _echoes(value, arguments):
        return None
    json = msgspec.json.encode(value)
    return Complaint(json.decode(), json)


def _in_items(value: Json, arguments: bytes) -> Complaint | None:
    """An answer that has an outcome for each file or key that the call named, of which one is a failure."""
    given = [text for text in _values(msgspec.json.decode(arguments)) if isinstance(text, str)]
    for key, item in value.items():
        if key in given and isinstance(item, dict) and (_is_failure(item) or item.get("result") == "error"):
            return Complaint(f"{msgspec.json.encode(item).decode()} for {key}", is_whole=False)
    return None


def _is_failure(value: Json) -> bool:
    if value.get("success") is False:
        return True
    if value.get("success") is True or value.get("ok") is True or value.get("status") in ("ok", "success"):
        return False
    others = {key.lower().replace("_", "") for key, item in value.items() if item is not None} - _ABOUT_A_FAILURE
    if value.get("result") == "error":
        others.remove("result")
    error = value.get("error")
    has_error = bool(error) and isinstance(error, str | dict | bool)
    denies = value.get("ok") is False or "error" in (value.get("status"), value.get("result"))
    return (has_error and denies) or ((has_error or denies) and not others)


def _echoes(value: Json, arguments: bytes) -> bool:
    marks = {key: value[key] for key in ("error", "success", "ok", "status", "result") if key in value}
    return any(
        (isinstance(given, dict) and marks.items() <= given.items())
        or (isinstance(given, str) and given.startswith("{") and all(key in given for key in value))
        for given in _values(msgspec.json.decode(arguments))
    )


def _in_prose(text: str, arguments: bytes) -> Complaint | None:
    said = text.strip()
    first, *rest = said.splitlines() or [""]
    if not (opening := _OPENING.match(first + "\n")):
        return None
    if _TELLS_OF_ONE.search(opening["kind"] or opening["subject"] or "") or _NOTHING_WRONG.match(first, opening.end()):
        return None
    for given in _values(msgspec.json.decode(arguments)):
        is_alarming = isinstance(given, str) and _OPENING.match(given + "\n")
        if isinstance(given, str) and (first in given or (is_alarming and 0 <= said.find(given) < opening.end())):
            return None  # The tool only repeats what it was given.
    # Files and the output of commands end in a line break, and messages do not.
    return Complaint(said, is_whole=not text.endswith("\n") and all(map(_GOES_ON.match, rest)))


def _values(value: object) -> Iterator[object]:
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values(item)
