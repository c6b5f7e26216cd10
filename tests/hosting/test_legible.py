import json
import random

import pytest

from hosting.legible import could_deceive, pieces, spelt_out, visible


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


@pytest.mark.parametrize(
    "text",
    [
        "שלום, עולם!\u200f (2024)",
        "مرحبا بالعالم",
        "می\u200cخواهم",
        "क्\u200dष ශ්\u200dරී",
        "ภาษา\u200bไทย",
        "👨\u200d👩\u200d👧 👩🏽\u200d💻 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 🇫🇷 \U0001fae8",
        "🏴" + tags("gbsct\x7f"),
        "10\u00a0km, «\u202foui\u202f», 東京\u3000葛\U000e0100飾",
        "Привет, SMSка, 5 μm, TNFα, Tiếng Việt, e\u0301",
        "one\n\ttwo \\u202e",
    ],
)
def test_a_language_or_an_emoji_is_left_as_written(text):
    assert (spelt_out(text), could_deceive(text)) == (text, False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("report\u202efdp.exe", r"report\u202efdp.exe"),
        ("שלום\u2067x\u2069", "שלום" r"\u2067x\u2069"),
        ("pay \u200f100 \u200f200", r"pay \u200f100 \u200f200"),
        ("ad\u200dmin\u200b\u00ad\ufeff", r"ad\u200dmin\u200b\u00ad\ufeff"),
        ("safe\rrm \x1b[2K\x00\x7f\x85\u2028", r"safe\rrm \u001b[2K\u0000\u007f\u0085\u2028"),
        ("a" + tags("A"), r"a\udb40\udc41"),
        ("🏴" + tags("hi\x7f"), r"🏴\udb40\udc68\udb40\udc69\udb40\udc7f"),
        ("❤\ufe0f\ufe0f\ufe01", "❤\ufe0f" r"\ufe0f\ufe01"),
        ("می\u200c\u200c", "می\u200c" r"\u200c"),
        ("p\u0430yp\u0430l.com", r"p\u0430yp\u0430l.com"),
        ("echo\u00a0#; rm x", r"echo\u00a0#; rm x"),
        ("\u3164\u2800\ud800", r"\u3164\u2800\ud800"),
        ("a" + "\u0301" * 7, "a" + "\u0301" * 6 + r"\u0301"),
    ],
)
def test_what_could_deceive_is_spelt_out(text, shown):
    assert (spelt_out(text), could_deceive(text)) == (shown, True)


def test_line_ends_are_kept_or_spelt_out_as_the_place_needs():
    assert (spelt_out("a\r\n\tb"), visible("a\r\n\tb")) == ("a\n\tb", r"a\r\n\tb")


def test_nothing_is_lost_and_no_override_or_escape_is_left():
    chance = random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices("a\u0430 #\nאی👩🏴\u200d\u200c\u200f\u202e\u2066\ufe0f\x1b\r\U000e0067", k=12))
        assert "".join(json.loads(f'"{piece}"') if spelt else piece for piece, spelt in pieces(text)) == text
        assert not set(visible(text)) & set("\u202e\u2066\x1b\r\n\U000e0067")
