"""Writes a call's arguments into a request, each within its own place. What cannot be written raises NotSent."""

import mimetypes
import re
import secrets
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from gateway.upstreams.errors import NotSent
from gateway.upstreams.openapi.answers import is_json
from gateway.upstreams.openapi.operations import FORM, MULTIPART, PLACEHOLDER, ApiOperation, BodyForm, Parameter
from hosting.toolset import Json

_DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}
_PATH_PUNCTUATION = "/%:@!$&'()*+,;="

Escape = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class ApiRequest:
    path: str
    """Escaped, as `query` is."""
    query: str
    headers: dict[str, str]
    body: bytes
    expects_json: bool


def write_request(operation: ApiOperation, json: bytes, supplied: Collection[tuple[str, str]]) -> ApiRequest:
    """`supplied` is as for `OperationReader`."""
    arguments = msgspec.json.decode(json, type=Json)
    template, _, fixed_query = operation.path.partition("#")[0].partition("?")
    headers = {"Accept": operation.accept}
    in_path: dict[str, str] = {}
    query: list[str] = []
    cookies: list[str] = []
    taken = {*supplied, *((other.place, other.name.lower()) for other in operation.parameters.values())}
    for key, parameter in operation.parameters.items():
        if (value := arguments.get(key, parameter.default)) is None:
            continue
        if parameter.media_type:
            value = msgspec.json.encode(value).decode() if is_json(parameter.media_type) else _text(value)
        if parameter.place == "path":
            in_path[parameter.name] = _in_path(key, parameter, value)
        elif parameter.place == "header":
            headers[parameter.name] = _header_value(key, _joined(parameter, value, str))
        else:
            for name, text in _pairs(parameter, value):
                if name != parameter.name and (parameter.place, name.lower()) in taken:
                    raise NotSent(f"was not called: `{key}` has the key {name!r}, which is another parameter's name")
                (query if parameter.place == "query" else cookies).append(f"{_escaped(name)}={text}")
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    body = b""
    if operation.body and "body" in arguments:
        headers["Content-Type"], body = _body(operation.body, arguments["body"])
    path = "/".join(_segment(part, in_path) for part in template.removeprefix("/").split("/"))
    query += [_filled(fixed_query, in_path)] if fixed_query else []
    return ApiRequest(f"/{path}", "&".join(query), headers, body, operation.expects_json)


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _filled(template: str, values: dict[str, str]) -> str:
    pieces = PLACEHOLDER.split(template)
    if missing := [name for name in pieces[1::2] if not values.get(name)]:
        raise NotSent(f"was not called: `{missing[0]}` is part of the path, and must not be empty")
    return "".join(values[piece] if n % 2 else quote(piece, _PATH_PUNCTUATION) for n, piece in enumerate(pieces))


def _segment(template: str, values: dict[str, str]) -> str:
    if (segment := _filled(template, values)) in (".", ".."):
        raise NotSent(f"was not called: {segment!r} in a path would lead to another address")
    return segment


def _in_path(key: str, parameter: Parameter, value: object) -> str:
    def escaped(text: str) -> str:
        # Some servers and proxies unescape a path before they resolve it.
        if any(step.partition(";")[0] == ".." for step in re.split(r"[/\\]", text)):
            raise NotSent(f"was not called: `{key}` has a '..', which in a path would lead to another address")
        return _escaped(text)

    if parameter.style == "matrix":
        return "".join(f";{escaped(name)}{text and '='}{text}" for name, text in _pairs(parameter, value, escaped))
    return ("." if parameter.style == "label" else "") + _joined(parameter, value, escaped)


def _header_value(key: str, text: str) -> str:
    if not text.replace("\t", "").isprintable():
        raise NotSent(f"was not called: `{key}` goes in a header, and has a line break or a control character")
    return text


def _joined(parameter: Parameter, value: object, escaped: Escape) -> str:
    """The value as one text."""
    between = escaped(_DELIMITERS[parameter.style]) if parameter.style in _DELIMITERS else ","
    between = "." if parameter.style == "label" and parameter.explode else between
    if isinstance(value, dict):
        within = "=" if parameter.explode else between
        return between.join(f"{escaped(key)}{within}{escaped(_text(item))}" for key, item in value.items())
    return between.join(escaped(_text(item)) for item in (value if isinstance(value, list) else [value]))


def _pairs(parameter: Parameter, value: object, escaped: Escape = _escaped) -> list[tuple[str, str]]:
    """The value as names and texts. Only the texts are escaped."""
    if parameter.style == "deepObject":
        return [(name, escaped(text)) for name, text in _bracketed(parameter.name, value)]
    if parameter.explode and isinstance(value, dict):
        lists = ((key, item if isinstance(item, list) else [item]) for key, item in value.items() if item is not None)
        return [(key, escaped(_text(item))) for key, items in lists for item in items]
    if isinstance(value, list) and (parameter.explode or not value):
        return [(parameter.name, escaped(_text(item))) for item in value]
    return [(parameter.name, _joined(parameter, value, escaped))]


def _bracketed(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    else:
        yield name, _text(value)


def _body(form: BodyForm, value: Any) -> tuple[str, bytes]:
    """Its Content-Type and its bytes."""
    if form.media_type not in (FORM, MULTIPART):
        if not form.files:
            return form.media_type, msgspec.json.encode(value)
        _, media_type, content = _file("body", value)
        return media_type or form.media_type, content
    if not isinstance(value, dict):
        raise NotSent("was not called: `body` is a form, and must be an object")
    fields = [(form.fields.get(name), name, item) for name, item in value.items() if item is not None]
    if form.media_type == FORM:
        pairs = []
        for declared, name, item in fields:
            parameter = declared or Parameter(name, "query")
            pairs += _pairs(parameter, _text(item) if is_json(parameter.media_type) else item)
        return FORM, "&".join(f"{_escaped(name)}={text}" for name, text in pairs).encode()
    boundary = secrets.token_hex(16)
    parts = (part for _, name, item in fields for part in _parts(form, name, item))
    opening = f"--{boundary}\r\n".encode()
    body = b"".join(opening + part + b"\r\n" for part in parts) + f"--{boundary}--\r\n".encode()
    return f"{MULTIPART}; boundary={boundary}", body


def _parts(form: BodyForm, name: str, value: object) -> Iterator[bytes]:
    declared = form.fields.get(name) or Parameter(name, "query")
    stated = "" if re.search(r"[*,]", declared.media_type) else declared.media_type
    is_file = name in form.files or (name in form.untyped and not is_json(stated) and _holds_file(form, name, value))
    if not isinstance(value, list):
        items = [value]
    elif is_file:
        # Bytes arrive as an array of numbers, so only the description tells an empty file from no files.
        items = [value] if _are_bytes(value) and (value or name not in form.lists) else value
    elif is_json(stated):
        items = [value]
    else:
        items = value if declared.explode or not value else [_joined(declared, value, str)]
    for item in items:
        head = f'Content-Disposition: form-data; name="{_in_quotes(name)}"'
        if is_file:
            filename, media_type, content = _file(f"body.{name}", item)
            head += f'; filename="{_in_quotes(filename or name)}"'
            media_type = media_type or stated or mimetypes.guess_type(filename)[0] or "application/octet-stream"
        else:
            media_type = stated or ("application/json" if isinstance(item, dict | list) else "")
            content = _text(item).encode()
        head += f"\r\nContent-Type: {_header_value(name, media_type)}" if media_type else ""
        yield f"{head}\r\n\r\n".encode() + content


def _holds_file(form: BodyForm, name: str, value: object) -> bool:
    """Whether the value of a field that has no type is a file, or a list of them."""
    match value[0] if name in form.lists and isinstance(value, list) and value else value:
        case list(numbers) | {"type": "Buffer", "data": list(numbers)}:
            return bool(numbers) and _are_bytes(numbers)
        case {"filename": _, "content": _}:
            return True
    return False


def _in_quotes(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda match: _escaped(match[0]), text)


def _are_bytes(value: list[Any]) -> bool:
    return all(type(item) is int and 0 <= item < 256 for item in value)


def _file(key: str, value: object) -> tuple[str, str, bytes]:
    """Its name, type and content. A script's bytes arrive as an array of numbers, or as the JSON of a Buffer."""
    match value:
        case str():
            return "", "", value.encode()
        case list(numbers) | {"type": "Buffer", "data": list(numbers)} if _are_bytes(numbers):
            return "", "", bytes(numbers)
        case {"content": content, **rest} if rest.keys() <= {"filename", "contentType"}:
            media_type = _header_value(f"{key}.contentType", _text(rest.get("contentType")))
            return _text(rest.get("filename")), media_type, _file(f"{key}.content", content)[2]
    raise NotSent(f"was not called: `{key}` must be text, bytes, or {{filename, content, contentType?}}")
