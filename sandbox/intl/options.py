"""The two arguments that every `Intl` class takes. A `ValueError` reaches the script as a `RangeError`."""

import ctypes
import functools
import re
from collections.abc import Collection, Mapping
from typing import Any

from sandbox.intl import icu

DEFAULT_LOCALE = "en-US"
MOST_LOCALES = 100
MOST_TAG_LENGTH = 100
_WITH_OLD_NAMES = 2
_TAG = re.compile(
    r"(?P<base>(?:[a-z]{2,3}|[a-z]{5,8})(?:-[a-z]{4})?(?:-[a-z]{2}|-\d{3})?(?:-[a-z\d]{5,8}|-\d[a-z\d]{3})*)"
    r"(?:-u(?P<keywords>(?:-[a-z\d]{2,8})+)|-[a-tvwyz\d](?:-[a-z\d]{2,8})+)*(?:-x(?:-[a-z\d]{1,8})+)?",
    re.ASCII,
)
_KEYWORD = re.compile(r"-(\w\w)\b((?:-\w{3,8})*)")
_RENAMED = {"iw": "he", "in": "id", "ji": "yi", "tl": "fil", "mo": "ro", "sh": "sr-latn"}


class IntlOptions:
    """Reads options as the standard does, and collects the answer of `resolvedOptions`."""

    def __init__(self, owner: str, locales: list[str], given: Mapping[str, Any]) -> None:
        self.owner = owner
        self.given = given
        self.base, self._asked = next(filter(None, match_locales(locales)), (DEFAULT_LOCALE, {}))
        self._keywords: dict[str, str] = {}
        self.resolved: dict[str, Any] = {"locale": self.base}

    @property
    def locale(self) -> bytes:
        """ICU's name for the locale, with the keywords read so far."""
        name = ctypes.create_string_buffer(256)
        icu.call("uloc_forLanguageTag", _tag(self.base, self._keywords).encode(), name, len(name), None)
        return name.value

    def choice(self, name: str, choices: Collection[str], default: Any = None) -> Any:
        if name not in self.given:
            return default
        value = _as_text(self.given[name])
        if value not in choices:
            raise ValueError(f"Value {value[:50]} out of range for Intl.{self.owner} options property {name}")
        return value

    def resolve(self, name: str, choices: Collection[str], default: str | None = None) -> Any:
        """A choice that `resolvedOptions` shows. The first is the default."""
        self.resolved[name] = self.choice(name, choices, default or next(iter(choices)))
        return self.resolved[name]

    def flag(self, name: str) -> bool | None:
        return bool(self.given[name]) if name in self.given else None

    def number(self, name: str, least: int, most: int, default: Any = None) -> Any:
        if name not in self.given:
            return default
        text = _as_text(self.given[name])
        if not re.fullmatch(r"\d{1,4}(\.\d*)?", text) or not least <= float(text) <= most:
            raise ValueError(f"{name} value is out of range.")
        return int(float(text))

    def keyword(self, key: str, option: Any, known: Collection[str]) -> str | None:
        """A setting that the locale can carry, as in de-u-co-phonebk. The option wins; an unknown value is ignored."""
        value = next((each for each in (_as_text(option), self._asked.get(key)) if each in known), None)
        if value:
            self._keywords[key] = value
            shown = {key: value for key, value in self._keywords.items() if self._asked.get(key) == value}
            self.resolved["locale"] = _tag(self.base, shown)
        return value

    def numbering_system(self) -> None:
        self.keyword("nu", self.given.get("numberingSystem"), _numbering_systems())
        system = icu.Handle("unumsys_open", self.locale)
        self.resolved["numberingSystem"] = icu.function("unumsys_getName", ctypes.c_char_p)(system).decode()


def match_locales(locales: list[str]) -> list[tuple[str, dict[str, str]] | None]:
    """For each tag, the nearest locale that ICU has and the tag's keywords, or None."""
    if len(locales) > MOST_LOCALES:
        raise ValueError(f"A list of more than {MOST_LOCALES} locales is not supported in this sandbox.")
    return [_match(tag) for tag in locales]


def _match(tag: str) -> tuple[str, dict[str, str]] | None:
    found = len(tag) <= MOST_TAG_LENGTH and _TAG.fullmatch(tag.lower())
    if not found:
        raise ValueError(f"Incorrect locale information provided: {tag[:50]!r}. Use a tag such as en-GB.")
    language, dash, rest = found["base"].partition("-")
    # ICU shortens a code of three letters, such as deu.
    short = ctypes.create_string_buffer(16)
    icu.call("uloc_getLanguage", language.encode(), short, len(short))
    base = _RENAMED.get(language, short.value.decode()) + re.sub(r"-uk\b", "-gb", dash + rest)
    while base and base not in _locales():
        base = base.rpartition("-")[0]
    keywords = {key: value[1:] or "true" for key, value in reversed(_KEYWORD.findall(found["keywords"] or ""))}
    return (_locales()[base], keywords) if base else None


def _tag(base: str, keywords: Mapping[str, str]) -> str:
    ending = "".join(f"-{key}-{value}".removesuffix("-true") for key, value in sorted(keywords.items()))
    return f"{base}-u{ending}" if ending else base


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else "null" if value is None else str(value).lower()


@functools.cache
def _locales() -> dict[str, str]:
    tags = [name.replace("_", "-") for name in icu.names("uloc_openAvailableByType", _WITH_OLD_NAMES)]
    return {tag.lower(): tag for tag in tags}


@functools.cache
def _numbering_systems() -> set[str]:
    """Those with ten digits, as opposed to rules like the Roman one."""
    is_by_rule = icu.function("unumsys_isAlgorithmic", ctypes.c_bool)
    names = icu.names("unumsys_openAvailableNames")
    return {name for name in names if not is_by_rule(icu.Handle("unumsys_openByName", name.encode()))}


def keyword_values(key: str, opener: str, locale: bytes) -> set[str]:
    """The calendars or collations that a locale can have, under the names that tags use."""
    short_name = icu.function("uloc_toUnicodeLocaleType", ctypes.c_char_p)
    names = [name.encode() for name in icu.names(opener, key.encode(), locale, False)]
    return {short_name(key.encode(), name).decode() for name in names}
