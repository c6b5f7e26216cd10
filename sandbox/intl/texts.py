"""`Intl.Collator`, `ListFormat` and `RelativeTimeFormat`, and changing case."""

import ctypes
import math
import unicodedata

from sandbox.intl import icu, numbers
from sandbox.intl.options import IntlOptions, keyword_values

# ICU's time grows with the square of the number of accents on one letter.
MOST_ACCENTS = 1000
MOST_LIST_ITEMS = 10_000
_ALTERNATE, _CASE_FIRST, _CASE_LEVEL, _NORMALIZATION, _STRENGTH, _NUMERIC = 1, 2, 3, 4, 5, 7
_ON, _SHIFTED, _NOT_IGNORED = 17, 20, 21
_STRENGTHS = {"variant": 2, "base": 0, "accent": 1, "case": 0}
_FIRST_CASES = {16: "false", 24: "lower", 25: "upper"}
_NO_CAPITALS = 0x100
_DECIMAL, _LEAST_DIGITS_TO_GROUP, _BY_LOCALE = 1, 22, -2
# These are in the order of ICU's enumerations.
_WIDTHS = ("long", "short", "narrow")
_LIST_TYPES = ("conjunction", "disjunction", "unit")
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")


class Collator:
    """Gives each text a key, so that the guest asks once for a text and not once for every comparison."""

    def __init__(self, options: IntlOptions) -> None:
        usage = options.resolve("usage", ("sort", "search"))
        sensitivity = options.resolve("sensitivity", _STRENGTHS)
        orders = keyword_values("collation", "ucol_getKeywordValuesForLocale", options.locale) - {"standard", "search"}
        order = options.keyword("co", options.given.get("collation"), orders if usage == "sort" else ())
        options.keyword("kn", options.flag("numeric"), ("true", "false"))
        options.keyword("kf", options.choice("caseFirst", _FIRST_CASES.values()), _FIRST_CASES.values())
        if usage == "search":
            options.keyword("co", "search", ("search",))
        self._collator = icu.Handle("ucol_open", options.locale)
        settings = {_NORMALIZATION: _ON, _STRENGTH: _STRENGTHS[sensitivity]}
        if sensitivity == "case":
            settings[_CASE_LEVEL] = _ON
        if (ignores := options.flag("ignorePunctuation")) is not None:
            settings[_ALTERNATE] = _SHIFTED if ignores else _NOT_IGNORED
        for setting in settings.items():
            icu.call("ucol_setAttribute", self._collator, *setting)
        options.resolved |= {
            "ignorePunctuation": icu.call("ucol_getAttribute", self._collator, _ALTERNATE) == _SHIFTED,
            "collation": order or "default",
            "numeric": icu.call("ucol_getAttribute", self._collator, _NUMERIC) == _ON,
            "caseFirst": _FIRST_CASES[icu.call("ucol_getAttribute", self._collator, _CASE_FIRST)],
        }

    def key(self, text: str) -> str:
        _check_accents(text)
        write_key = icu.function("ucol_getSortKey", is_slow=len(text) > MOST_ACCENTS)
        size = 256
        while True:
            key = (ctypes.c_char * size)()
            size = write_key(self._collator, *icu.utf16(text), key, size)
            if size <= len(key):
                return key.value.decode("latin-1")


class Casing:
    def __init__(self, options: IntlOptions) -> None:
        self._locale = options.locale

    def change(self, to_upper: bool, text: str) -> str:
        _check_accents(text)
        return icu.text_from("u_strToUpper" if to_upper else "u_strToLower", after=(*icu.utf16(text), self._locale))


class ListFormat:
    def __init__(self, options: IntlOptions) -> None:
        kind = _LIST_TYPES.index(options.resolve("type", _LIST_TYPES))
        width = _WIDTHS.index(options.resolve("style", _WIDTHS))
        self._formatter = icu.Handle("ulistfmt_openForType", options.locale, kind, width)

    def format(self, items: list[str]) -> str:
        return self._formatted(items).text()

    def format_to_parts(self, items: list[str]) -> list[dict[str, str]]:
        result = self._formatted(items)
        fields = [("element", start, end) for is_item, start, end in result.fields(icu.LIST_FIELDS) if is_item]
        return icu.parts(result.text(), fields)

    def _formatted(self, items: list[str]) -> icu.Formatted:
        if len(items) > MOST_LIST_ITEMS:
            raise ValueError(f"A list of more than {MOST_LIST_ITEMS:,} items is not supported in this sandbox.")
        encoded = [icu.utf16(item) for item in items]
        texts = (ctypes.c_char_p * len(items))(*(text for text, _ in encoded))
        sizes = (ctypes.c_int32 * len(items))(*(size for _, size in encoded))
        result = icu.Formatted("ulistfmt")
        icu.call("ulistfmt_formatStringsToResult", self._formatter, texts, sizes, len(items), result)
        return result


class RelativeTimeFormat:
    def __init__(self, options: IntlOptions) -> None:
        width = _WIDTHS.index(options.resolve("style", _WIDTHS))
        self._is_numeric = options.resolve("numeric", ("always", "auto")) == "always"
        options.numbering_system()
        # The formatter takes this over, and closes it.
        digits = ctypes.c_void_p(
            icu.call("unum_open", _DECIMAL, None, 0, options.locale, None, returns=ctypes.c_void_p)
        )
        icu.function("unum_setAttribute", None)(digits, _LEAST_DIGITS_TO_GROUP, _BY_LOCALE)
        self._formatter = icu.Handle("ureldatefmt_open", options.locale, digits, width, _NO_CAPITALS)

    def format(self, value: str, unit: str) -> str:
        return self._formatted(value, unit).text()

    def format_to_parts(self, value: str, unit: str) -> list[dict[str, str]]:
        result = self._formatted(value, unit)
        parts = icu.parts(result.text(), numbers.fields_of(result))
        return [part if part["type"] == "literal" else part | {"unit": unit.removesuffix("s")} for part in parts]

    def _formatted(self, value: str, unit: str) -> icu.Formatted:
        if unit.removesuffix("s") not in _UNITS or not math.isfinite(float(value)):
            raise ValueError(f"{value[:50]} {unit[:50]} is not a relative time.")
        result = icu.Formatted("ureldatefmt")
        name = "ureldatefmt_formatNumericToResult" if self._is_numeric else "ureldatefmt_formatToResult"
        icu.call(name, self._formatter, ctypes.c_double(float(value)), _UNITS.index(unit.removesuffix("s")), result)
        return result


def _check_accents(text: str) -> None:
    if len(text) > MOST_ACCENTS and not text.isascii():
        classes = bytes(map(unicodedata.combining, text))
        if max(map(len, classes.split(b"\0"))) > MOST_ACCENTS:
            raise ValueError(f"A letter with more than {MOST_ACCENTS:,} accents is not supported in this sandbox.")
