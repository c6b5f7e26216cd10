import base64
import json
import random
import re
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from hosting.credentials.marker import MARKER, holds_marker, with_present_marker

RELEASED_MARKER = "[codeweir-masked-secret]"
EDITS = [
    str,
    str.upper,
    str.title,
    lambda text: text.replace("-", "_"),
    lambda text: text.replace("-", ""),
    lambda text: text.replace("-", " "),
    lambda text: text.replace("secret", "key"),
    lambda text: text.replace("masked", "shown"),
    lambda text: re.sub(r"[^a-z0-9]+", "-", text.lower()),
    lambda text: re.sub(r"[\[\]]", "", text),
    lambda text: re.sub(r"\d", "#", text),
    lambda text: re.sub(r"\d+", lambda number: str(int(number[0]) + 1), text),
    lambda text: text[:28],
    quote,
    lambda text: quote_plus(quote_plus(text)),
    json.dumps,
    *(lambda text, shift=shift: base64.encodebytes(b"x" * (40 + shift) + text.encode()).decode() for shift in range(3)),
]
EDITS_THAT_ONLY_THE_NUMBER_SURVIVES = [
    lambda text: text.replace("e", "3"),
    lambda text: re.sub("[a-z]", "x", text),
    lambda text: text[::-1],
    lambda text: text.encode().hex(),
    lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    lambda text: textwrap.fill(text, 7),
    " ".join,
    lambda text: base64.b64encode(text.title().replace("-", "_").encode()).decode(),
]


def guarded(text):
    return holds_marker(json.dumps({"content": text}, ensure_ascii=False).encode())


@pytest.mark.parametrize("edit", EDITS + EDITS_THAT_ONLY_THE_NUMBER_SURVIVES)
def test_the_marker_is_known_after_an_edit(edit):
    assert guarded(edit(f"TOKEN={MARKER}\nDEBUG=1"))


@pytest.mark.parametrize("edit", EDITS)
def test_the_marker_in_older_stored_data_is_known_after_an_edit(edit):
    assert guarded(edit(f"TOKEN={RELEASED_MARKER}\nDEBUG=1"))


@pytest.mark.parametrize(
    "text",
    [
        "Codeweir masked secret values in the log",
        "Codeweir masked the secret (see codeweir.json)",
        "[masked] [secret] masked-secret codeweir-secret codeweir-db-secret CODEWEIR_JWT_SECRET",
        "[credential]\n\thelper = store",
        base64.b64encode(random.Random(1).randbytes(300_000)).decode(),
        ",".join(map(str, range(100_000))),
    ],
    ids=lambda text: text[:20],
)
def test_ordinary_data_is_not_taken_for_it(text):
    assert not guarded(text)


def test_an_older_audit_rows_blank_becomes_the_marker_but_gits_section_stays():
    assert with_present_marker('write("DB_PASSWORD=[credential]\\nA=1")') == f'write("DB_PASSWORD={MARKER}\\nA=1")'
    section = 'write("[credential]\\n\\thelper = store")'
    assert with_present_marker(section) == section
