import base64
import html
import json
import re
import threading
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gateway.secrets.masking import MARKER, Masker, Secret

TOKEN = "sk-Live_4f9Qz7Lm2Xv8"
AWKWARD = 'p@ss/w+rd "x"\\<é😀>&=?~1'


def in_json(text):
    return json.dumps(text)[1:-1]


def every_unit_escaped(text):
    return "".join(f"\\u{unit}" for unit in text.encode("utf-16-be").hex(" ", 2).upper().split())


ENCODINGS = {
    "plain": str,
    "JSON": in_json,
    "JSON with raw letters": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "JSON with escaped slashes": lambda text: in_json(text).replace("/", "\\/"),
    "JSON safe for HTML": lambda text: re.sub("[<>&=]", lambda m: f"\\u{ord(m[0]):04x}", in_json(text)),
    "JSON twice": lambda text: in_json(in_json(text)),
    "JSON three times": lambda text: in_json(in_json(in_json(text))),
    "all \\u": every_unit_escaped,
    "all \\u, in JSON": lambda text: in_json(every_unit_escaped(text)),
    "some \\u": lambda text: "".join(every_unit_escaped(c) if i % 2 else in_json(c) for i, c in enumerate(text)),
    "URL": lambda text: quote(text, safe=""),
    "URL path": quote,
    "URL in lower case": lambda text: re.sub("%..", lambda m: m[0].lower(), quote(text)),
    "URL twice": lambda text: quote(quote(text)),
    "all %": lambda text: "%" + text.encode().hex("%"),
    "form": quote_plus,
    "HTML": html.escape,
}


@pytest.mark.parametrize("secret", [TOKEN, AWKWARD, "!@#$%^&*()", "x9 /\"\\\n'é"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_secret_is_found_in_each_encoding_and_nothing_around_it_changes(secret, encoding):
    assert Masker([secret]).mask(f"é before {ENCODINGS[encoding](secret)}; after") == f"é before {MARKER}; after"


@pytest.mark.parametrize("secret", [TOKEN, AWKWARD, "Short-8?"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_at_any_offset_still_decodes_to_the_same_data_with_the_marker(secret, encode):
    masker = Masker([secret])
    for offset in range(60):
        before, after = b"\xff" * offset, b"\xfb" * (offset % 4)
        masked = masker.mask_json(json.dumps(encode(before + secret.encode() + after).decode()).encode())
        decoded = base64.urlsafe_b64decode(json.loads(masked))
        assert re.fullmatch(before + rb"\[codeweir-masked-secret-\d+-*\]" + after, decoded)
        assert masker.holds_marker(masked)
        assert masker.holds_marker(decoded)


def test_base64_within_a_url_is_found():
    masked = Masker([AWKWARD]).mask(quote(base64.b64encode(b"user:" + AWKWARD.encode()), safe=""))
    assert base64.b64decode(masked.replace("%3D", "=")).startswith(b"user:[codeweir-masked-secret")


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=postgres",
        "db_password: postgres",
        '{"DB_PASSWORD": "postgres"}',
        r"{\"DB_PASSWORD\": \"postgres\"}",
        r"A=1\nDB_PASSWORD='postgres'",
        "Authorization: Bearer postgres",
        "mysql://app:postgres@db/main",
        "mysql%3A%2F%2Fapp%3Apostgres%40db",
        "https://example.com/?a=1&api_key=postgres&b=2",
    ],
)
def test_an_ordinary_secret_is_masked_beside_its_name_or_in_a_url(text):
    masker = Masker()
    masker.add("postgres", "DB_PASSWORD")
    assert masker.mask(text) == text.replace("postgres", MARKER)


@pytest.mark.parametrize(
    "text",
    [
        "we run postgres",
        "postgres://postgres@db/postgres?user=postgres",
        "DB_USER=postgres",
        "DB_PASSWORD=postgresql",
        "image: postgres:18",
        "page=12 of 12, PIN=123",
    ],
)
def test_an_ordinary_secret_is_left_alone_where_it_is_data(text):
    masker = Masker()
    masker.add("postgres", "DB_PASSWORD")
    masker.add("12", "PIN")
    assert masker.mask(text) == text


def test_a_very_short_secret_is_masked_only_where_it_is_named_however_much_data_looks_like_it():
    masker = Masker()
    masker.add("4@", "apiKey")
    masker.add("42", "PIN")
    named = ["apiKey: {}", "APIKEY={}", "bearer {}", "https://me:{}@host", "?token={}"]
    assert masker.mask(" ".join(named).replace("{}", "4%40")) == " ".join(named).replace("{}", MARKER)
    crowded = "pin=421 pin=42 " * 20_000
    assert masker.mask(crowded) == crowded.replace("=42 ", f"={MARKER} ")


def test_a_numeric_secret_becomes_a_string_and_longer_numbers_stay():
    masker = Masker(["48151623"])
    masker.add("42", "pin")
    data = b'{"a":48151623,"b":[-48151623,1481516234,0.48151623],"c":"id 48151623","pin":42,"n":42}'
    expected = {"a": MARKER, "b": [MARKER, 1481516234, 0.48151623], "c": f"id {MARKER}", "pin": MARKER, "n": 42}
    assert json.loads(masker.mask_json(data)) == expected
    assert json.loads(masker.mask(data.decode())) == expected


def test_a_match_that_starts_within_an_escape_leaves_valid_json():
    assert json.loads(Masker(["n0t-a-L1ne-break"]).mask_json(rb'"a\n0t-a-L1ne-break"')) == f"a{MARKER}"


def test_a_secret_that_is_itself_json_is_masked_value_by_value():
    masked = Masker(['"k":"Zx81","n":77']).mask_json(b'{"k":"Zx81","n":77,"other":1}')
    assert json.loads(masked) == {MARKER: MARKER, "other": 1}


def test_secrets_that_overlap_leave_no_part_of_either():
    assert Masker(["AAAA-1111-BBBB", "1111-BBBB-2222", "AAAA-1111"]).mask("<AAAA-1111-BBBB-2222>") == f"<{MARKER}>"


def test_a_secret_is_found_wherever_it_falls_in_large_data():
    masker = Masker([TOKEN])
    for padding in range(2**20 - len(TOKEN), 2**20 + 1, 3):
        assert masker.mask(" " * padding + TOKEN).strip() == MARKER


def test_data_with_no_secret_is_passed_through_untouched():
    data = b'{"id": 9007199254740993, "text": "\\u0041"}'
    assert Masker([TOKEN]).mask_json(data) is data
    assert Masker(["", "  "]).mask("a  b\ud800") == "a  b\ud800"
    assert not Masker()


def test_the_marker_is_noticed_in_arguments_however_it_is_encoded():
    masker = Masker([TOKEN])
    edited = masker.mask(f"TOKEN={TOKEN}\nDEBUG=1")
    for text in (edited, quote(edited), base64.b64encode(edited.encode()).decode()):
        assert masker.holds_marker(json.dumps({"content": text}).encode())
    assert Masker().holds_marker(edited.encode())
    assert not masker.holds_marker(b'{"content": "[masked] *** codeweir secret"}')


def test_a_secret_is_masked_in_every_thread_once_it_has_been_added():
    masker, leaks = Masker(), []

    def add_and_mask(thread):
        for number in range(8):
            masker.add(secret := f"Key-{thread}x{number}-abcdef")
            if masker.mask(secret) != MARKER:
                leaks.append(secret)

    threads = [threading.Thread(target=add_and_mask, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert leaks == []


@given(st.text('ab"\\/nu0{:,1 é\n', min_size=8, max_size=14), st.text('"\\n ,', max_size=4), st.booleans())
def test_json_stays_valid_and_loses_the_secret(secret, around, ascii_only):
    assume(secret == secret.strip() and not secret.isalpha())
    value = {"a": [around + secret + around, 1], secret: json.dumps([secret])}
    masked = json.loads(Masker([secret]).mask_json(json.dumps(value, ensure_ascii=ascii_only).encode()))
    assert secret not in masked
    assert secret not in masked["a"][0]
    assert masked["a"][1] == 1


def test_of_tokens_that_are_refreshed_only_the_last_two_are_kept():
    masker = Masker([TOKEN])
    tokens = [f"Access-Token-{number:04}" for number in range(50)]
    masker.rotate("other holder", [Secret(tokens[0])])
    for token in (TOKEN, *tokens, tokens[-1]):
        masker.rotate("holder", [Secret(token), Secret("Refresh-Token-1"), Secret("")])
    assert [token for token in tokens if masker.mask(token) == MARKER] == [tokens[0], *tokens[-2:]]
    assert masker.mask(f"{TOKEN} Refresh-Token-1") == f"{MARKER} {MARKER}"
