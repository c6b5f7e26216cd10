"""Visits the strings of a configuration, and says which of them hold credentials by where they stand."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from hosting.credentials.settings import Credential, in_argument, in_value, whole_value

KeyPath = tuple[str | int, ...]
T = TypeVar("T")

_AUTH_VALUES = [("auth", key) for key in ("token", "password", "client_secret", "private_key")]
_DESCRIPTIVE_HEADER = re.compile(r"accept.*|content-type|user-agent|.*-version", re.IGNORECASE)


def map_strings(value: T, change: Callable[[KeyPath, str], str]) -> T:
    """A copy of JSON-like data with each string value changed."""
    return cast(T, _mapped(value, change, ()))


def _mapped(value: Any, change: Callable[[KeyPath, str], str], path: KeyPath) -> Any:
    if isinstance(value, str):
        return change(path, value)
    if isinstance(value, dict):
        return {key: _mapped(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(item, change, (*path, index)) for index, item in enumerate(value)]
    return value


def credentials_at(settings: dict[str, Any], path: KeyPath, text: str) -> list[Credential]:
    """The credentials in the string at `path`, outermost first."""
    key = path[-1]
    if path[0] == "policy":
        return []
    if path[:-1] == ("args",) and isinstance(key, int):
        return in_argument(str(settings.get("command") or ""), settings["args"], key)
    if isinstance(key, int):
        return in_value("", text)
    in_auth = path[-3:-1] == ("auth", "headers") and not _DESCRIPTIVE_HEADER.fullmatch(key)
    if in_auth or path[-2:] in _AUTH_VALUES:
        return whole_value(key, text) + in_value("", text)
    return in_value(key, text)


def dotted(path: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
