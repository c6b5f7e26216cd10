"""The same expressions under the real Node and here. Where ours may refuse, it must do so by name."""

import itertools
import json
import math
import os
import random
import struct

import pytest

from sandbox import GuestLimits, Sandbox
from tests.support.guests import FUNCTIONS, as_script, finish
from tests.support.node_answers import NODE, compare_with_node, needs_same_locale_data, node_versions

SAMPLES = int(os.environ.get("CODEWEIR_TEST_SAMPLES", "1200"))
LOCALES = """
    en en-US en-GB en-AU en-CA en-IN en-NZ en-ZA de de-DE de-CH de-AT fr fr-FR fr-CA es es-ES es-MX it pt-BR pt-PT nl sv
    sv-SE pl ru tr ja ja-JP zh zh-CN zh-TW ko hi da nb fi cs hu el he ar ar-EG th vi id uk is fa EN-gb en-XY xx
    de-u-co-phonebk en-u-kn en-US-u-hc-h23 hi-u-nu-deva ja-u-ca-japanese
""".split()  # noqa: SIM905

pytestmark = pytest.mark.skipif(not NODE, reason="Node is not installed")


@pytest.fixture
def compare(cache_dir, monkeypatch):
    return lambda expressions, zone="UTC": compare_with_node(expressions, zone, cache_dir, monkeypatch)


def some_options(rng, choices):
    return {name: rng.choice(values) for name, (chance, values) in choices.items() if rng.random() < chance}


DAY = 'new Date("2024-03-05T15:04:09.120Z")'
EVERYDAY = [
    "(1234567.891).toLocaleString()",
    "(1.005).toLocaleString('en-US', {maximumFractionDigits: 2})",
    "(1234.5).toLocaleString('en-US', {style: 'currency', currency: 'USD'})",
    "(-1234.5).toLocaleString(undefined, {style: 'currency', currency: 'EUR', maximumFractionDigits: 0})",
    "(0.256).toLocaleString('en-US', {style: 'percent', minimumFractionDigits: 1})",
    "new Intl.NumberFormat('en', {notation: 'compact'}).format(1250000)",
    "[1000, 2000].map(Intl.NumberFormat('de-DE').format)",
    "[12345678901234567890n.toLocaleString(), [1000, new Date(0), null].toLocaleString()]",
    f"[{DAY}.toLocaleString(), {DAY}.toLocaleDateString(), {DAY}.toLocaleTimeString(), String({DAY})]",
    f"[{DAY}.toDateString(), {DAY}.toTimeString(), {DAY}.toUTCString(), {DAY}.getHours(), {DAY}.getTimezoneOffset()]",
    f"{DAY}.toLocaleDateString('en-US', {{weekday: 'long', year: 'numeric', month: 'long', day: 'numeric'}})",
    f"{DAY}.toLocaleString('default', {{month: 'short'}})",
    f"{DAY}.toLocaleTimeString([], {{hour: '2-digit', minute: '2-digit', hour12: false}})",
    f"{DAY}.toLocaleString('en-US', {{timeZone: 'America/New_York', timeZoneName: 'short'}})",
    f"['en-CA', 'en-GB', 'sv-SE', 'de-DE'].map((each) => [{DAY}.toLocaleDateString(each), {DAY}.toLocaleString(each)])",
    f"new Intl.DateTimeFormat('en-US', {{dateStyle: 'medium', timeStyle: 'short'}}).format({DAY})",
    "[Intl.DateTimeFormat().resolvedOptions().timeZone, new Date(NaN).toLocaleDateString()]",
    "new Date().toLocaleString('en-US', {timeZone: 'Mars/Olympus'})",
    "['b', 'A', 'é', 'a', 'Z', '_x', '10', '9', 'Émile', 'Straße', '北京', 'Яков', '🚀 go']"
    ".sort((a, b) => a.localeCompare(b))",
    "['v10', 'v9', 'V1'].sort(new Intl.Collator(undefined, {numeric: true, sensitivity: 'base'}).compare)",
    "['Weiß', 'Weiss', 'weiss'].sort(new Intl.Collator('de').compare)",
    "['sv', 'es', 'de', 'de-u-co-phonebk'].map((each) => [...'zäñoaå', 'af', 'nz'].sort(Intl.Collator(each).compare))",
    "['x'.repeat(9000) + 'b', 'x'.repeat(9000) + 'Á', '\\ud800', '\\0', ''].sort(Intl.Collator().compare)",
    "(() => { const how = {};"
    " return [false, true].map((on) => '9'.localeCompare('10', [], (how.numeric = on, how))) })()",
    "['I'.toLocaleLowerCase('tr'), 'iß'.toLocaleUpperCase('tr-TR'),"
    " 'É'.toLocaleLowerCase(), 'ά'.toLocaleUpperCase('el')]",
    f"{DAY}.toLocaleDateString('en-GB', {{day: 'numeric', month: 'long', year: 'numeric'}})",
    "[['en-GB', 'GBP'], ['de-DE', 'EUR'], ['fr-FR', 'EUR'], ['en-IN', 'INR']]"
    ".map(([locale, currency]) => (1234567.5).toLocaleString(locale, {style: 'currency', currency}))",
    "[Intl.NumberFormat.supportedLocalesOf(['de-DE', 'xx']), (1234.5).toLocaleString(['xx', 'de'])]",
    f"['en-UK', 'deu', 'iw', 'zh-Hans-CN', 'no'].map((each) => {DAY}.toLocaleDateString(each))",
    f"{DAY}.toLocaleString('en', Object.create({{timeZone: 'GMT', timeZoneName: 'long'}}))",
    "(1).toLocaleString('en_US')",
    "(1).toLocaleString('en', {style: 'money'})",
    "(1).toLocaleString('en', {style: 'currency', currency: 'euro'})",
    "(1).toLocaleString('en', {maximumFractionDigits: -1})",
    "new Intl.DateTimeFormat().format(new Date(NaN))",
    "new Intl.ListFormat('en').format(['a', 'b', 'c'])",
    "new Intl.RelativeTimeFormat('en', {numeric: 'auto'}).format(-1, 'day')",
    "[1, 2, 3, 11, 22].map((n) => new Intl.PluralRules('en-US', {type: 'ordinal'}).select(n))",
    "['March 5, 2024', '3/5/2024 3:04 PM', '2024-03-05 15:04:09', 'Tue, 05 Mar 2024 15:04:09 +0100'].map(Date.parse)",
    "(() => { class Day extends Date {}; return [new Day('2024/1/2') instanceof Date, new Date(new Date(5))] })()",
    "(({href, origin, host, pathname, search, hash}) => [href, origin, host, pathname, search, hash])"
    "(new URL('../é x?q=a b#c', 'HTTPS://u:p@Bücher.example:443/a/b/c'))",
    "(() => { const url = new URL('http://a.b/?x=1'); url.searchParams.set('y', 'a&b é'); return [url, `${url}`] })()",
    "[new URLSearchParams({a: 1, b: 'x y'}).toString(), Object.fromEntries(new URLSearchParams('?a=1&b=%C3%A9+'))]",
    "[URL.canParse('nope'), new URL('http://a.b') instanceof URL]",
    "new URL('nope')",
    "[...new TextEncoder().encode('aé😀\\ud800')]",
    "new TextDecoder().decode(Uint8Array.from(atob('w6nwn5iA/w=='), (each) => each.charCodeAt(0)))",
    "new TextDecoder('utf-8', {fatal: true}).decode(new Uint8Array([255]))",
    "['latin1', 'utf-16le'].map((name) => new TextDecoder(name).decode(new Uint8Array([0xe9, 0x20])))",
    "[btoa('hi\\xff'), atob(' aG\\nk= ')]",
    "btoa('😀')",
    "(() => { const a = {d: new Date(0), m: new Map([[1, [2]]])}; a.a = a; const b = structuredClone(a);"
    " return [b !== a, b.a === b, b.d, [...b.m]] })()",
    "/^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(globalThis.crypto.randomUUID())",
    "[globalThis.crypto.getRandomValues(new Uint16Array(33)).some(Boolean), performance.now() >= 0]",
    "JSON.parse('{\"a\": [1, 1e21, 0.30000000000000004, 10000000000000000]}', (key, value) => value)",
    "JSON.parse('[0, -12.5, 1E+2, 0.1e-6, 5e-324, 2e-324, 2.2250738585072011e-308, 1.7976931348623157e308, 1e309]')",
    "[Object.is(JSON.parse('-0'), -0), JSON.parse('0.12345678901234567890123456789012345678901234567890')]",
    "Array.from({length: 2000}, (_, n) => (n - 999) / 7 * 1e-3).every((n) => JSON.parse(`${n}`) === n)",
]


async def test_everyday_expressions_give_the_answers_of_node(compare):
    assert await compare(EVERYDAY) == []


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("new Intl.Segmenter()", "Intl.Segmenter"),
        ("new Intl.DateTimeFormat().formatRangeToParts(0, 1)", "formatRangeToParts"),
        ("(10n ** 2000n).toLocaleString()", "1,000 digits"),
        ("'a'.repeat(5e6).localeCompare('b')", "4 MB"),
        ("('a' + '\\u0301\\u0323'.repeat(1e5)).localeCompare('b')", "1,000 accents"),
        ("new Intl.ListFormat().format(Array(1e5).fill('a'))", "10,000 items"),
    ],
)
async def test_what_cannot_be_matched_fails_by_name(run, expression, name):
    message = (await run(f"return {expression}")).failure.message
    assert name in message
    assert "not supported" in message


@needs_same_locale_data
async def test_numbers_are_formatted_alike(compare):
    rng = random.Random(1)
    currencies = "USD eur JPY GBP INR CAD AUD CNY KRW BRL MXN NZD HKD ILS TWD VND PHP CHF SEK ZAR HUF KWD XOF"
    special = ["0", "-0", "NaN", "-Infinity", "999999", "999.9995", "0.0005", "1e21", "1.5e-7", "99950", "10n ** 20n"]
    choices = {
        "style": (0.5, ["decimal", "percent", "currency", "currency", "unit"]),
        "unit": (0.9, ["liter", "megabyte", "kilometer-per-hour", "celsius", "day", "percent", "byte-per-second"]),
        "unitDisplay": (0.5, ["long", "short", "narrow"]),
        "currencySign": (0.1, ["accounting"]),
        "roundingMode": (0.1, ["ceil", "floor", "trunc", "expand", "halfEven", "halfTrunc", "halfCeil"]),
        "roundingPriority": (0.05, ["morePrecision", "lessPrecision"]),
        "roundingIncrement": (0.03, [5, 50]),
        "currency": (0.9, currencies.split()),
        "currencyDisplay": (0.3, ["symbol", "code", "name", "narrowSymbol"]),
        "notation": (0.3, ["compact", "compact", "compact", "scientific", "engineering"]),
        "compactDisplay": (0.3, ["long", "short"]),
        "signDisplay": (0.2, ["auto", "always", "exceptZero", "negative", "never"]),
        "useGrouping": (0.2, [True, False, "min2", "always", "auto"]),
        "minimumIntegerDigits": (0.1, [1, 2, 5]),
        "minimumFractionDigits": (0.3, [0, 1, 2, 5]),
        "maximumFractionDigits": (0.3, [0, 1, 2, 4, 10]),
        "minimumSignificantDigits": (0.1, [1, 3]),
        "maximumSignificantDigits": (0.1, [1, 2, 6]),
        "trailingZeroDisplay": (0.1, ["stripIfInteger"]),
    }
    expressions = []
    for _ in range(SAMPLES):
        number = round(rng.uniform(-1, 1) * 10 ** rng.randint(-2, 15), rng.randint(0, 5))
        value = rng.choice(special) if rng.random() < 0.25 else number
        options = some_options(rng, choices)
        if node_versions()["node"] < 24 and options.get("style") == "currency":
            options.pop("notation", None)  # it then kept the cents in every notation
        if "roundingIncrement" in options:  # versions of Node differ on its default digits
            options |= {"minimumFractionDigits": 2, "maximumFractionDigits": 2}
        calls = [f"format({value})", f"formatToParts({value})", f"formatRange({value}, 5000)"]
        # With trailingZeroDisplay, Node misreports its roundingPriority.
        if node_versions()["node"] >= 24 and "trailingZeroDisplay" not in options:
            calls.append("resolvedOptions()")
        call = rng.choice(calls)
        expressions.append(f"new Intl.NumberFormat('{rng.choice(LOCALES)}', {json.dumps(options)}).{call}")
    assert await compare(expressions) == []


@needs_same_locale_data
async def test_dates_are_formatted_alike(compare):
    rng = random.Random(2)
    numbers, words = ["numeric", "2-digit"], ["long", "short", "narrow"]
    zones = ["UTC", "America/New_York", "America/Los_Angeles", "america/chicago", "Europe/Berlin", "Asia/Kolkata"]
    zones += ["Europe/London", "Australia/Lord_Howe", "Etc/GMT+5"]
    common = {"timeZone": (0.4, zones), "hour12": (0.15, [True, False]), "hourCycle": (0.1, ["h12", "h23"])}
    if node_versions()["node"] < 22:
        del common["hour12"]  # it then meant hours from 1 to 24, or from 0 to 11
    date = {"weekday": (0.3, words), "year": (0.7, numbers), "month": (0.8, numbers * 2 + words), "day": (0.8, numbers)}
    date["era"] = (0.05, words)
    time = {
        "dayPeriod": (0.05, words),
        "hour": (0.9, numbers),
        "minute": (0.8, numbers),
        "second": (0.5, numbers),
        "fractionalSecondDigits": (0.1, [1, 3]),
    }
    names = {"timeZoneName": (0.15, ["short", "long", "shortOffset", "longOffset", "longGeneric"])}
    styles = {name: (0.7, ["full", "long", "medium", "short"]) for name in ("dateStyle", "timeStyle")}
    # Node 20 has AM and PM in English for Korean.
    locales = [each for each in LOCALES if each != "ko" or node_versions()["node"] >= 24]
    expressions = []
    for _ in range(SAMPLES):
        options = some_options(rng, common | rng.choice([names, date, time | names, date | time | names, styles]))
        if node_versions()["node"] < 24 and "minute" not in options:
            options.pop("timeZoneName", None)  # it joins that to a lone hour in another way
        time_value = rng.randint(0, 2 * 10**12) if rng.random() < 0.9 else rng.randint(-(10**14), 10**13)
        moment, later = f"new Date({time_value})", time_value + 10 ** rng.randint(3, 11)
        arguments = f"'{rng.choice(locales)}', {json.dumps(options)}"
        calls = [f"format({moment})", f"formatToParts({moment})", f"formatRange({moment}, {later})"]
        calls += [f"resolvedOptions().{rng.choice(['locale', 'timeZone', 'calendar', 'year', 'hourCycle'])}"]
        ways = [f"{moment}.toLocale{kind}String({arguments})" for kind in ("", "Date", "Time")]
        expressions.append(rng.choice(ways + [f"new Intl.DateTimeFormat({arguments}).{call}" for call in calls]))
    assert await compare(expressions, "America/Los_Angeles") == []


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
async def test_dates_are_read_alike(compare, zone):
    rng = random.Random(3)
    days = [
        "2024-03-05", "2024-3-5", "2024-03", "2024", "2024-02-30", "2024-13-01", "2024-03-32", "+002024-03-05",
        "0001-01-01", "2024/03/05", "03/05/2024", "3/5/24", "13/5/2024", "3-5-2024", "5.3.2024", "20240305",
        "5 March 2024", "05-Mar-24", "March 5, 2024", "Mar 5th, 2024", "Sept 5 99", "March 2024", "Tue, 05 Mar 2024",
        "Tuesday March 5 2024", "Item 1", "1709651049", "12", "", "yesterday", "March", " 2024-03-05",
    ]  # fmt: skip
    times = [
        "", "", "T15:04", "T15:04:09", "t15:04:09.1", "T15:04:09.123956", "T24:00:00", "T15", "T25:00", " 15:04",
        " 3:04 PM", " 12:00 am", " 13:00 PM", " 15:04:09.120", " 15:04:09,120", ", 3:04:09 pm", " at 3:04 PM", " 3pm",
        " 15:61",
    ]  # fmt: skip
    zones = ["", "", "Z", " Z", "+01:00", "-0530", "+01", " +0100", " UTC", " GMT+2", " EST", " CET", " GMT-0800 (PST)"]
    texts = ["".join(parts) for parts in itertools.product(days, times, zones)]
    chosen = rng.sample(texts, min(SAMPLES, len(texts)))
    assert await compare([f"Date.parse({text!r})" for text in chosen], zone) == []


@pytest.mark.parametrize(
    "zone",
    [
        "America/Los_Angeles", "Europe/London", "Europe/Dublin", "Asia/Kolkata", "Australia/Lord_Howe", "Pacific/Apia",
        "America/Sao_Paulo", ":Asia/Tokyo", "EST5EDT", "Etc/GMT+5", "UTC",
    ],
)  # fmt: skip
async def test_local_time_is_that_of_the_gateway(compare, zone):
    rng = random.Random(5)
    # Days on which one of these zones changed its clocks, and some long before or after.
    days = [(2024, 2, 10), (2024, 10, 3), (2024, 2, 31), (2024, 9, 27), (2024, 3, 7), (2024, 9, 6), (2011, 11, 30)]
    days += [(2018, 10, 4), (1883, 10, 18), (1800, 0, 1), (99, 5, 5), (-50, 6, 1), (2100, 6, 1), (2024, 14, -3)]
    fields = ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]
    reads = [f"get{field}()" for field in [*fields, "Day", "Year", "Time", "TimezoneOffset"]]
    reads += [f"to{kind}String()" for kind in ("", "Date", "Time", "ISO", "Locale")]
    expressions = ["Intl.DateTimeFormat().resolvedOptions().timeZone", "new Date(NaN).setFullYear(2024)"]
    expressions += [f"new Date(NaN).{read}" for read in [*reads, "setHours(1)"]]
    expressions += [f"new Date({edge}).{read}" for edge in ("8.64e15", "-8.64e15") for read in reads]
    expressions += ["new Date('2024-01-02 03:04'.match(/.+/)).getTime()"]
    for _ in range(SAMPLES // 6):
        year, month, day = rng.choice(days)
        hour, minute = rng.choice([0, 1, 2, 3, 12, 23]), rng.choice([0, 30, 59])
        moment = rng.choice([
            f"new Date({year}, {month}, {day}, {hour}, {minute})",
            f"new Date(Date.UTC({year}, {month}, {day}, {rng.randrange(24)}, {minute}))",
            f"new Date('{year:04}-{month + 1:02}-{day:02}T{hour:02}:{minute:02}:00')",
        ])  # fmt: skip
        change = f"set{rng.choice(fields)}({rng.choice(['1', '2', '10', '-1', '3, 2', '', '1.5'])})"
        expressions += [f"{moment}.{rng.choice(reads)}", f"{moment}.{change}"]
    assert await compare(expressions, zone) == []


async def test_a_paused_run_keeps_its_time_zone(cache_dir, monkeypatch):
    script = "await S.echo({}); const at = new Date(0); return [at.getHours(), at.toLocaleDateString('de')]"
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    async with Sandbox(cache_dir, total_memory_mb=256) as first:
        guest = first.guest(GuestLimits())
        step = await guest.start(as_script(script), FUNCTIONS)
        image = await guest.snapshot()
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    async with Sandbox(cache_dir, total_memory_mb=256) as second:
        guest = second.guest(GuestLimits())
        await guest.restore(image)
        assert (await finish(guest, step)).result == [16, "31.12.1969"]


@needs_same_locale_data
async def test_texts_are_ordered_alike(compare):
    rng = random.Random(4)
    alphabets = [
        "aAbB", "aAeEéÉèêëñNnçøØoöÖłl", "a0129.-_ ", [chr(code) for code in range(128)], "aßsæe’'–—…\u00a0 €£",
        "иИйЙеёЁαάΩ", "北京上海あかがカアぁ한국", "🚀✅⚠\ufe0fa1", [chr(code) for code in range(0xA0, 0x250)],
        "aåäæzvwchñnlıiIİ", "กขเแก้कखि्", "ﬁfiﬂœoeǆ①1½", "اأبپאב\u0301\u0323e", "👍🏽👨\u200d👩🇩🇪",
    ]  # fmt: skip
    choices = {
        "numeric": (0.3, [True]),
        "sensitivity": (0.4, ["base", "accent", "case", "variant"]),
        "caseFirst": (0.2, ["upper", "lower"]),
        "ignorePunctuation": (0.1, [True]),
        "usage": (0.1, ["search"]),
    }
    expressions = []
    for _ in range(SAMPLES):
        alphabet = rng.choice(alphabets)
        first, second = (json.dumps("".join(rng.choices(alphabet, k=rng.randint(0, 3)))) for _ in range(2))
        arguments = f"'{rng.choice(LOCALES)}', {json.dumps(some_options(rng, choices))}"
        expressions.append(f"{first}.localeCompare({second}, {arguments})")
    assert await compare(expressions) == []


async def test_json_is_read_or_refused_alike(compare):
    rng = random.Random(6)
    seeds = ['{"a": [1, -0, 0.10, -2.5e+3, 1E2], "b\\n": {"": null}}', '[true,false,"x\\u00e9\\"é", 0.1234567890123]']
    texts = []
    for _ in range(SAMPLES):
        text = list(rng.choice(seeds))
        for _ in range(rng.randint(0, 2)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = rng.choice(["", *'{}[]",:.-+eE01 \t\n\\\0\x0b\ud800'])
        texts.append("".join(text))
    assert await compare([f"JSON.parse({json.dumps(text)})" for text in texts]) == []


@needs_same_locale_data
async def test_lists_plurals_and_relative_times_are_worded_alike(compare):
    rng = random.Random(7)
    numbers = [0, "-0", 1, -1, 2, 5, 1.5, 1.0001, -0.996, 0.004, 12, 21, 103, 111, 1001, 1e6]
    units = ["second", "minutes", "hour", "days", "week", "month", "quarter", "year", "eon"]
    widths = (0.5, ["long", "short", "narrow"])
    expressions = []
    for _ in range(SAMPLES):
        number, method = rng.choice(numbers), rng.choice(["format", "formatToParts"])
        name, choices, call = rng.choice([
            ("RelativeTimeFormat", {"numeric": (0.5, ["auto"]), "style": widths},
             f"{method}({number}, '{rng.choice(units)}')"),
            ("PluralRules", {"type": (0.5, ["ordinal"]), "minimumFractionDigits": (0.2, [1])}, f"select({number})"),
            ("ListFormat", {"type": (0.6, ["disjunction", "unit"]), "style": widths},
             f"{method}({rng.sample(['Ana', 'Iris', 'Otto', 'é😀'], rng.randint(0, 4))})"),
        ])  # fmt: skip
        expressions.append(f"new Intl.{name}('{rng.choice(LOCALES)}', {json.dumps(some_options(rng, choices))}).{call}")
    assert await compare(expressions) == []


async def test_splitting_by_a_pattern(compare):
    rng = random.Random(3)
    atoms = ["a", "b", "\\s", ",", ".", "(a)", "(b)?", "(?=b)", "(?<=a)", "^", "$", "\\b", "(?:)", "|", "🚀", "\\r?\\n"]

    def some(items, most):
        return "".join(rng.choices(items, k=rng.randint(0, most)))

    def pattern():
        return "".join(atom + (rng.choice(["", "*", "+?"]) if atom in "ab,." else "") for atom in rng.sample(atoms, 2))

    def expression():
        flags, limit = "".join(rng.sample("gimuy", rng.randint(0, 3))), rng.choice(["undefined"] * 4 + [0, 1, 2, -1])
        return f"{json.dumps(some(letters, 8))}.split(new RegExp({json.dumps(pattern())}, '{flags}'), {limit})"

    letters = "abAB ,🚀\n"
    expressions = [expression() for _ in range(SAMPLES)]
    assert await compare(expressions) == []


async def test_numbers_are_written_and_read_as_in_node(compare):
    rng = random.Random(5)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(SAMPLES)]
    numbers += [round(rng.uniform(-1, 1) * 10 ** rng.randint(-8, 17), rng.randint(0, 20)) for _ in range(SAMPLES)]
    texts = [repr(number) for number in numbers if math.isfinite(number) and abs(number) < 2**53]
    texts += ["1e-6", "9.999999999999999e-7", "0.1e1", "-0", "-0.0", "5e-324", "2e-324", "1E+308", "1e309", "1e-999"]
    texts += ["4503599627370495.5", "9007199254740992.5e0", "0." + "3" * 900, "1." + "0" * 15 + "1110223024625156541"]
    batches = [json.dumps(f"[{','.join(texts[at : at + 100])}]") for at in range(0, len(texts), 100)]
    expressions = [
        f"JSON.parse({batch}).map((n) => `${{n}} ${{1 / n < 0}} ${{JSON.stringify(n)}}`)" for batch in batches
    ]
    expressions += [f"JSON.parse('{text}')" for text in ("1-2", "[1e5e]", "1.5.3", "-", "1e")]
    expressions += ["[0.5.toString(2), 0.1.toString(10), 1.25.toFixed(1), 1.5.toPrecision(4), 0.25.toExponential()]"]
    assert await compare(expressions) == []
