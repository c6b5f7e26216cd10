"""Decides which characters could deceive a person who reads a text, and spells those out. All else is left as written.

An invisible character is left only where a language or an emoji needs it, and then only one at a time.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_JOINING = r"[\p{Arabic}\p{Syriac}\p{Nko}\p{Mongolian}]"
_INDIC = r"[\u0900-\u0dff]"
_WITHOUT_SPACES = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PICTURE = r"\p{Extended_Pictographic}"
# Cyrillic and Greek letters that are drawn as Latin ones are.
_LOOK_ALIKE = (
    r"[\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0455\u0456\u0458\u04bb\u04cf\u0501\u051b\u051d"
    r"\u0405\u0406\u0408\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425"
    r"\u03bf\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7]"
)

_UNSEEN = r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}\p{Co}\p{Cn}\p{Zl}\p{Zp}\u200a\u2800\ufff9-\ufffc]--[\n\t]]"
_NEEDED = (
    r"\r(?=\n)",
    rf"(?<={_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?)\u200d(?={_PICTURE})",
    rf"(?<={_PICTURE})[\ufe0e\ufe0f]",
    r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    rf"(?<=(?:{_JOINING}|{_INDIC})\p{{Mn}}{{0,2}})[\u200c\u200d]",
    rf"(?<={_WITHOUT_SPACES})\u200b(?={_WITHOUT_SPACES})",
    # A mark of direction beside a right-to-left word. Overrides and embeddings are always spelt out.
    rf"(?<=[{_RIGHT_TO_LEFT}&&\p{{L}}][\p{{Mn}}\p{{P}} ]{{0,3}})[\u200e\u200f\u061c]",
    rf"[\u200e\u200f\u061c](?=[\p{{P}} ]{{0,2}}[{_RIGHT_TO_LEFT}&&\p{{L}}])",
    r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e010f]",
    r"(?<=[\p{Mongolian}&&\p{L}])[\u180b-\u180f]",
    r"(?<=[\u2801-\u28ff])\u2800",
)
# The flags of England, Scotland and Wales. Any other run of tags is a hidden message.
_FLAGS = ("".join(chr(0xE0000 + ord(letter)) for letter in f"gb{land}\x7f") for land in ("eng", "sct", "wls"))
_DECEIVING = "|".join(
    (
        rf"(?<=\U0001f3f4)(?:{'|'.join(_FLAGS)})(*SKIP)(*FAIL)",
        rf"(?={_UNSEEN})(?!{'|'.join(_NEEDED)}).",
        r"[\p{Zs}--[ ]](?=#)",  # what follows would pass for a comment, which to a shell it is not
        r"\p{M}(?<=\p{M}{7})",  # a pile of accents can cover the lines around it
        # A word that passes for a Latin one.
        rf"(?P<word>(?<![\p{{L}}\p{{M}}])(?=[a-zA-Z]*+{_LOOK_ALIKE})(?={_LOOK_ALIKE}*+[a-zA-Z])"
        rf"[a-zA-Z{_LOOK_ALIKE}]++(?![\p{{L}}\p{{M}}]))",
    )
)


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text in parts, each with whether it is spelt out, as `\\u202e` is. Line ends and tabs stay."""
    reached = 0
    if not (text.isascii() and text.replace("\n", "").replace("\t", "").isprintable()):
        for found in _pattern(_DECEIVING).finditer(text, concurrent=True):
            for at in range(*found.span()):
                if not (found["word"] and text[at].isascii()):
                    if at > reached:
                        yield text[reached:at], False
                    yield _escaped(text[at]), True
                    reached = at + 1
    if reached < len(text):
        yield text[reached:], False


def spelt_out(text: str) -> str:
    """For a text that is shown in its lines."""
    return "".join(piece for piece, _ in pieces(text)).replace("\r\n", "\n")


def visible(text: str) -> str:
    """For a text that must stay on one line, so line ends and tabs are spelt out too."""
    return "".join(piece for piece, _ in pieces(text)).translate({9: r"\t", 10: r"\n", 13: r"\r"})


def could_deceive(text: str) -> bool:
    return any(is_spelt_out for _, is_spelt_out in pieces(text))


def has_right_to_left(text: str) -> bool:
    """Two such texts on one line are drawn in each other's place."""
    return not text.isascii() and _pattern(_RIGHT_TO_LEFT).search(text) is not None


def _escaped(character: str) -> str:
    return r"\u007f" if character == "\x7f" else json.dumps(character)[1:-1]


@cache
def _pattern(expression: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(expression, regex.VERSION1 | regex.DOTALL)
