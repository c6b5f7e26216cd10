"""`Intl.NumberFormat` and `Intl.PluralRules`. Their options become one of ICU's number skeletons."""

import ctypes
import re
from decimal import Decimal

from sandbox.intl import icu
from sandbox.intl.options import IntlOptions

_FIELDS = (
    "integer", "fraction", "decimal", "exponentSeparator", "exponentMinusSign", "exponentInteger", "group", "currency",
    "percentSign", "literal", "sign", "unit", "compact",
)  # fmt: skip
_UNIT = (
    "(acre|(giga|kilo|mega|tera)?bit|(giga|kilo|mega|peta|tera)?byte|celsius|(centi|kilo|milli)?meter|day|degree"
    "|fahrenheit|(fluid-)?ounce|foot|gallon|(kilo)?gram|hectare|hour|inch|(milli)?liter|(micro|milli|nano)?second"
    "|mile|mile-scandinavian|minute|month|percent|pound|stone|week|yard|year)"
)
_CURRENCY_WIDTHS = {"symbol": "short", "narrowSymbol": "narrow", "code": "iso-code", "name": "full-name"}
_UNIT_WIDTHS = {"short": "short", "narrow": "narrow", "long": "full-name"}
_SIGNS = {"auto": "auto", "never": "never", "always": "always", "exceptZero": "except-zero", "negative": "negative"}
_GROUPING = {False: "group-off", "auto": "", "always": "group-on-aligned", "min2": "group-min2"}
_ROUNDING = {
    "halfExpand": "half-up", "halfTrunc": "half-down", "halfEven": "half-even", "halfCeil": "half-ceiling",
    "halfFloor": "half-floor", "expand": "up", "trunc": "down", "ceil": "ceiling", "floor": "floor",
}  # fmt: skip
_INCREMENTS = ("1", "2", "5", "10", "20", "25", "50", "100", "200", "250", "500", "1000", "2000", "2500", "5000")
_EXACT = re.compile(r"[+-]?\d{1,1000}(\.\d{1,1000})?", re.ASCII)
_COLLAPSE_AUTO, _APPROXIMATELY = 0, 2


class NumberFormat:
    """Values come as text: a double's digits, or those of a BigInt or a string, which must be kept exactly."""

    def __init__(self, options: IntlOptions) -> None:
        options.numbering_system()
        style = options.resolve("style", ("decimal", "percent", "currency", "unit"))
        stems = _style(options, style)
        notation = options.choice("notation", ("standard", "scientific", "engineering", "compact"), "standard")
        places = (0, 0 if style == "percent" else 3)
        if style == "currency" and notation == "standard":
            places = (icu.call("ucurr_getDefaultFractionDigits", icu.utf16(options.resolved["currency"])[0]),) * 2
        stems += _digits(options, *places, is_compact=notation == "compact")
        stems.append(_grouping(options, "min2" if notation == "compact" else "auto"))
        options.resolved["notation"] = notation
        if notation == "compact":
            stems.append("compact-" + options.resolve("compactDisplay", ("short", "long")))
        elif notation != "standard":
            stems.append(notation)
        sign = _SIGNS[options.resolve("signDisplay", _SIGNS)]
        if options.resolved.get("currencySign") == "accounting" and sign != "never":
            sign = f"accounting-{sign}".removesuffix("-auto")
        self._skeleton = icu.utf16(" ".join([*stems, f"sign-{sign}"]))
        self._locale = options.locale
        self._formatter = icu.Handle("unumf_openForSkeletonAndLocale", *self._skeleton, self._locale)
        # The standard lists these last.
        for name in ("roundingIncrement", "roundingMode", "roundingPriority", "trailingZeroDisplay"):
            options.resolved[name] = options.resolved.pop(name)

    def format(self, value: str) -> str:
        return icu.text_from("unumf_resultToString", _formatted(self._formatter, value))

    def format_to_parts(self, value: str) -> list[dict[str, str]]:
        result = _formatted(self._formatter, value)
        names = {"sign": "minusSign" if value.startswith("-") else "plusSign"}
        names["integer"] = {"NaN": "nan", "Infinity": "infinity"}.get(value.lstrip("-"), "integer")
        if "unit/".encode("utf-16-le") in self._skeleton[0]:
            names["percentSign"] = "unit"
        return icu.parts(result.text(), [(names.get(kind, kind), start, end) for kind, start, end in fields_of(result)])

    def format_range(self, start: str, end: str) -> str:
        if "NaN" in (start, end):
            raise ValueError("A range cannot start or end with NaN.")
        opener = "unumrf_openForSkeletonWithCollapseAndIdentityFallback"
        formatter = icu.Handle(opener, *self._skeleton, _COLLAPSE_AUTO, _APPROXIMATELY, self._locale, None)
        result = icu.Formatted("unumrf")
        if _EXACT.fullmatch(start) and _EXACT.fullmatch(end):
            icu.call("unumrf_formatDecimalRange", formatter, start.encode(), -1, end.encode(), -1, result)
        else:
            icu.call("unumrf_formatDoubleRange", formatter, *map(_double, (start, end)), result)
        return result.text()


class PluralRules:
    def __init__(self, options: IntlOptions) -> None:
        is_ordinal = options.resolve("type", ("cardinal", "ordinal")) == "ordinal"
        skeleton = icu.utf16(" ".join(_digits(options, 0, 3, is_compact=False)))
        self._formatter = icu.Handle("unumf_openForSkeletonAndLocale", *skeleton, options.locale)
        self._rules = icu.Handle("uplrules_openForType", options.locale, is_ordinal)
        known = icu.names("uplrules_getKeywords", self._rules)
        options.resolved["pluralCategories"] = sorted(known, key=["zero", "one", "two", "few", "many", "other"].index)

    def select(self, value: str) -> str:
        return icu.text_from("uplrules_selectFormatted", self._rules, _formatted(self._formatter, value))


def fields_of(result: icu.Formatted) -> list[tuple[str, int, int]]:
    return [(_FIELDS[field], start, end) for field, start, end in result.fields(icu.NUMBER_FIELDS)]


def _double(value: str) -> ctypes.c_double:
    return ctypes.c_double(float(value))


def _formatted(formatter: icu.Handle, value: str) -> icu.Formatted:
    result = icu.Formatted("unumf")
    if _EXACT.fullmatch(value):
        icu.call("unumf_formatDecimal", formatter, value.encode(), -1, result)
    elif len(value) < 1000:
        icu.call("unumf_formatDouble", formatter, _double(value), result)
    else:
        raise ValueError("Formatting a number of more than 1,000 digits is not supported in this sandbox.")
    return result


def _style(options: IntlOptions, style: str) -> list[str]:
    currency, unit = (str(options.given.get(name, "")) for name in ("currency", "unit"))
    if "currency" in options.given and not re.fullmatch("[A-Za-z]{3}", currency):
        raise ValueError(f"Invalid currency code : {currency[:50]}")
    if style == "currency" and not currency:
        raise TypeError("Currency code is required with currency style.")
    if "unit" in options.given and not re.fullmatch(f"{_UNIT}(-per-{_UNIT})?", unit):
        raise ValueError(f"Invalid unit argument for Intl.NumberFormat() '{unit[:50]}'")
    if style == "unit" and not unit:
        raise TypeError("Unit is required with unit style.")
    if style == "currency":
        options.resolved["currency"] = currency.upper()
        width = _CURRENCY_WIDTHS[options.resolve("currencyDisplay", _CURRENCY_WIDTHS)]
        options.resolve("currencySign", ("standard", "accounting"))
        return [f"currency/{currency.upper()}", f"unit-width-{width}"]
    if style == "unit":
        options.resolved["unit"] = unit
        return [f"unit/{unit}", "unit-width-" + _UNIT_WIDTHS[options.resolve("unitDisplay", _UNIT_WIDTHS)]]
    return ["percent", "scale/100"] if style == "percent" else []


def _grouping(options: IntlOptions, default: str) -> str:
    given = options.given.get("useGrouping", default)
    if given is True or not given:
        grouping = "always" if given else False
    else:
        grouping = options.choice("useGrouping", ("auto", "always", "min2", "true", "false"), default)
    options.resolved["useGrouping"] = grouping if grouping in _GROUPING else default
    return _GROUPING[options.resolved["useGrouping"]]


def _digits(options: IntlOptions, usual_least: int, usual_most: int, *, is_compact: bool) -> list[str]:
    """The standard's SetNumberFormatDigitOptions."""
    resolved = options.resolved
    resolved["minimumIntegerDigits"] = options.number("minimumIntegerDigits", 1, 21, 1)
    least, most = (options.number(f"{end}imumFractionDigits", 0, 100) for end in ("min", "max"))
    fewest = options.number("minimumSignificantDigits", 1, 21)
    significant = options.number("maximumSignificantDigits", fewest or 1, 21)
    increment = options.choice("roundingIncrement", _INCREMENTS, "1")
    priority = options.choice("roundingPriority", ("auto", "morePrecision", "lessPrecision"), "auto")
    by_significance = bool(fewest or significant)
    if is_compact and priority == "auto" and not by_significance and least is None and most is None:
        least, most, significant, priority = 0, 0, 2, "morePrecision"
    if increment != "1" and (priority != "auto" or by_significance):
        raise TypeError("roundingIncrement works only with fraction digits.")
    precision = ""
    if priority != "auto" or not by_significance:
        least = min(usual_least, 100 if most is None else most) if least is None else least
        most = max(usual_most if increment == "1" else usual_least, least) if most is None else most
        if least > most or (increment != "1" and least != most):
            raise ValueError("maximumFractionDigits value is out of range.")
        resolved |= {"minimumFractionDigits": least, "maximumFractionDigits": most}
        precision = "." + "0" * least + "#" * (most - least)
    if priority != "auto" or by_significance:
        fewest, significant = fewest or 1, significant or 21
        resolved |= {"minimumSignificantDigits": fewest, "maximumSignificantDigits": significant}
        digits = "@" * fewest + "#" * (significant - fewest)
        precision = f"{precision}/{digits}{'r' if priority == 'morePrecision' else 's'}" if precision else digits
    elif increment != "1":
        precision = f"precision-increment/{Decimal(increment).scaleb(-most):f}"
    resolved |= {"roundingIncrement": int(increment), "roundingPriority": priority}
    if options.resolve("trailingZeroDisplay", ("auto", "stripIfInteger")) != "auto":
        precision += "/w"
    rounding = _ROUNDING[options.resolve("roundingMode", _ROUNDING)]
    return [precision, f"rounding-mode-{rounding}", "integer-width/*" + "0" * resolved["minimumIntegerDigits"]]
