"""`Intl.DateTimeFormat`. Its options become one of ICU's date skeletons, for which each locale has a pattern."""

import contextlib
import ctypes
import re

from sandbox.intl import icu, zones
from sandbox.intl.options import IntlOptions, keyword_values

_SYMBOLS = {
    "weekday": {"narrow": "EEEEE", "long": "EEEE", "short": "E"},
    "era": {"narrow": "GGGGG", "long": "GGGG", "short": "G"},
    "year": {"2-digit": "yy", "numeric": "y"},
    "month": {"narrow": "MMMMM", "long": "MMMM", "short": "MMM", "2-digit": "MM", "numeric": "M"},
    "day": {"2-digit": "dd", "numeric": "d"},
    "dayPeriod": {"narrow": "BBBBB", "long": "BBBB", "short": "B"},
    "hour": {"2-digit": "jj", "numeric": "j"},
    "minute": {"2-digit": "mm", "numeric": "m"},
    "second": {"2-digit": "ss", "numeric": "s"},
    "fractionalSecondDigits": {"3": "SSS", "2": "SS", "1": "S"},
    "timeZoneName": {
        "long": "zzzz", "short": "z", "longOffset": "OOOO", "shortOffset": "O", "longGeneric": "vvvv",
        "shortGeneric": "v",
    },
}  # fmt: skip
_DATE = {"weekday", "year", "month", "day"}
_TIME = {"dayPeriod", "hour", "minute", "second", "fractionalSecondDigits"}
# These two are in the order of ICU's enumerations.
_HOURS = {"h11": "K", "h12": "h", "h23": "H", "h24": "k"}
_STYLES = ("full", "long", "medium", "short")
_NO_STYLE, _BY_PATTERN, _KEEP_HOUR_LENGTH = -1, -2, 1 << 11
_FIELD_NUMBERS = {
    "era": (0,), "year": (1, 20), "month": (2, 26), "day": (3,), "hour": (4, 5, 15, 16), "minute": (6,),
    "second": (7,), "fractionalSecond": (8,), "weekday": (9, 19, 25), "dayPeriod": (14, 35, 36),
    "timeZoneName": (17, 24, 31), "yearName": (30,), "relatedYear": (34,),
}  # fmt: skip
_FIELDS = {number: name for name, numbers in _FIELD_NUMBERS.items() for number in numbers}
_QUOTED = "'[^']*'"


class DateTimeFormat:
    """`shows` is what to show when the options name no field: date, time, both, or any for the class itself."""

    def __init__(self, options: IntlOptions, local_zone: str, shows: str) -> None:
        calendars = keyword_values("calendar", "ucal_getKeywordValuesForLocale", options.locale)
        options.keyword("ca", options.given.get("calendar"), calendars)
        calendar = icu.Handle("ucal_open", None, 0, options.locale, 0)
        kind = icu.call("ucal_getType", calendar, returns=ctypes.c_char_p).decode()
        options.resolved["calendar"] = {"gregorian": "gregory", "ethiopic-amete-alem": "ethioaa"}.get(kind, kind)
        options.numbering_system()
        given = options.given
        zone, options.resolved["timeZone"] = (
            zones.named(str(given["timeZone"])) if "timeZone" in given else zones.local(local_zone)
        )
        self._zone = zones.argument(zone)
        self._locale = options.locale
        self._patterns = icu.Handle("udatpg_open", self._locale)
        self._cycle = self._hour_cycle(options)
        fields = {name: value for name in _SYMBOLS if (value := options.choice(name, _SYMBOLS[name]))}
        styles = {name: value for name in ("dateStyle", "timeStyle") if (value := options.choice(name, _STYLES))}
        if styles and (fields or {"date": "timeStyle", "time": "dateStyle"}.get(shows) in styles):
            raise TypeError(f"Invalid option : {next(iter(fields or styles))} cannot be used here.")
        self._formatter = self._by_style(styles) if styles else self._by_fields(fields, shows)
        # JavaScript's calendar is Gregorian before 1582 as well. Other calendars refuse this call.
        with contextlib.suppress(ValueError):
            own_calendar = ctypes.c_void_p(icu.function("udat_getCalendar", ctypes.c_void_p)(self._formatter))
            icu.call("ucal_setGregorianChange", own_calendar, ctypes.c_double(-(2**53)))
        letters = re.sub(_QUOTED, "", _pattern_of(self._formatter))
        if re.search("[hHkK]", letters):
            options.resolved |= {"hourCycle": self._cycle, "hour12": self._cycle in ("h11", "h12")}
        options.resolved |= styles or _fields_in(letters)

    def format(self, time: float) -> str:
        # Node keeps the plain space that came before AM and PM in older versions of ICU.
        return icu.text_from("udat_format", self._formatter, zones.moment(time), after=(None,)).replace("\u202f", " ")

    def format_to_parts(self, time: float) -> list[dict[str, str]]:
        positions, start, end = icu.Handle("ufieldpositer_open"), ctypes.c_int32(), ctypes.c_int32()
        text = icu.text_from("udat_formatForFields", self._formatter, zones.moment(time), after=(positions,))
        fields = []
        while (field := icu.function("ufieldpositer_next")(positions, ctypes.byref(start), ctypes.byref(end))) >= 0:
            fields.append((_FIELDS.get(field, "unknown"), start.value, end.value))
        return icu.parts(text, fields)

    def format_range(self, start: float, end: float) -> str:
        locale = self._locale + (b";" if b"@" in self._locale else b"@") + f"hours={self._cycle}".encode()
        formatter = icu.Handle("udtitvfmt_open", locale, *icu.utf16(_skeleton_of(self._formatter)), *self._zone)
        own_calendar = ctypes.c_void_p(icu.function("udat_getCalendar", ctypes.c_void_p)(self._formatter))
        ends = [icu.Handle("ucal_clone", own_calendar) for _ in range(2)]
        for calendar, time in zip(ends, (start, end), strict=True):
            icu.call("ucal_setMillis", calendar, zones.moment(time))
        result = icu.Formatted("udtitvfmt")
        icu.call("udtitvfmt_formatCalendarToResult", formatter, *ends, result)
        return result.text() if any(result.fields(icu.DATE_RANGE_SPANS)) else self.format(start)

    def _hour_cycle(self, options: IntlOptions) -> str:
        asked = options.choice("hourCycle", _HOURS)
        usual = list(_HOURS)[icu.call("udatpg_getDefaultHourCycle", self._patterns)]
        if (twelve := options.flag("hour12")) is None:
            return options.keyword("hc", asked, _HOURS) or usual
        return "h23" if not twelve else "h11" if options.base.endswith("-JP") else "h12"

    def _by_fields(self, fields: dict[str, str], shows: str) -> icu.Handle:
        if not fields.keys() & {"date": _DATE, "time": _TIME}.get(shows, _DATE | _TIME):
            defaults = () if shows == "time" else ("year", "month", "day")
            clock = ("hour", "minute", "second") if shows in ("time", "both") else ()
            fields = fields | dict.fromkeys(defaults + clock, "numeric")
        return self._by_skeleton("".join(_SYMBOLS[name][fields[name]] for name in _SYMBOLS if name in fields))

    def _by_style(self, styles: dict[str, str]) -> icu.Handle:
        time, date = (
            _STYLES.index(styles[name]) if name in styles else _NO_STYLE for name in ("timeStyle", "dateStyle")
        )
        formatter = icu.Handle("udat_open", time, date, self._locale, *self._zone, None, 0)
        if time == _NO_STYLE or _HOURS[self._cycle] in re.sub(_QUOTED, "", _pattern_of(formatter)):
            return formatter
        return self._by_skeleton(re.sub("[hHkK]", "j", re.sub("[abB]", "", _skeleton_of(formatter))))

    def _by_skeleton(self, skeleton: str) -> icu.Handle:
        hour = _HOURS[self._cycle]
        wanted = icu.utf16(skeleton.replace("j", hour))
        pattern = icu.text_from("udatpg_getBestPatternWithOptions", self._patterns, *wanted, _KEEP_HOUR_LENGTH)
        pattern = re.sub(f"({_QUOTED})|[hHkK]", lambda found: found[1] or hour, pattern).replace(
            f"d{hour}", f"d {hour}"
        )
        return icu.Handle("udat_open", _BY_PATTERN, _BY_PATTERN, self._locale, *self._zone, *icu.utf16(pattern))


def _pattern_of(formatter: icu.Handle) -> str:
    return icu.text_from("udat_toPattern", formatter, False)


def _skeleton_of(formatter: icu.Handle) -> str:
    return icu.text_from("udatpg_getSkeleton", None, *icu.utf16(_pattern_of(formatter)))


def _fields_in(letters: str) -> dict[str, str | int]:
    """The options that a pattern stands for, which may differ from those that were asked for."""
    letters = letters.translate(str.maketrans("hHkKLcb", "jjjjMEB"))
    found: dict[str, str | int] = {}
    for name, symbols in _SYMBOLS.items():
        if value := next((value for value, symbol in symbols.items() if symbol in letters), None):
            found[name] = int(value) if value.isdigit() else value
    return found
