import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from stubs.details import details
from stubs.shapes import merge, shape_of
from tests.support.catalogs import catalog_of, tool

KEYS = st.sampled_from(["id", "name", "items", "total", "alice", "a@example.com", "17"])
SCALARS = st.none() | st.booleans() | st.integers() | st.just("private")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner), max_leaves=12)


def shown(shape):
    return details(catalog_of(tool()), ["S.f"], {"S.f": shape}).partition("observed so far: ")[2].removesuffix("\n}")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("words", "string"),
        ([], "any[]"),
        ([1, "a", None], "(string | number | null)[]"),
        ([{"id": 1, "title": "a"}, {"id": None}], "{id: number | null, title?: string}[]"),
        (
            {"total_count": 1, "hasMore": True, "sha256": "", "zorp": []},
            "{total_count: number, hasMore: boolean, sha256: string, zorp: any[]}",
        ),
        ({"Name": "a", "InstanceId": "b"}, "{Name: string, InstanceId: string}"),
        ({"width": 1, "height": 2}, "{width: number, height: number}"),
        ({"total": 3, "2024-01-01": 1}, "{total: number, [key: string]: number | any}"),
        (
            {"users": {"u_1": {"name": "a"}, "u_2": {"name": "b", "age": 1}}},
            "{users: Record<string, {name: string, age?: number}>}",
        ),
    ],
)
def test_a_shape_names_fields_and_kinds(value, text):
    assert shown(shape_of(value)) == text


@pytest.mark.parametrize(
    "keys",
    [
        ["550e8400-e29b-41d4-a716-446655440000"],
        ["U024BE7LH", "C1H9RESGL"],
        ["user_42"],
        ["cus_NffrFeUfNVHib"],
        ["carol@example.com"],
        ["/home/carol/notes.txt", "README.md"],
        ["10.0.0.7"],
        ["2024-01-01"],
        ["Carol Page"],
        ["Carol"],
        ["carol"],
        ["carol", "dave"],
        ["carol_smith", "daveJones"],
        ["山田"],
    ],
)
def test_keys_that_are_data_are_never_kept(keys):
    for item in (1, "text", {"id": 1}, [1]):
        table = dict.fromkeys(keys, item)
        for value in (table, {"total": 2, **table}, {"data": table}, [table, table]):
            text = json.dumps(shape_of(value), ensure_ascii=False)
            assert "additionalProperties" in text
            assert not any(key in text for key in keys)


def test_people_beside_fields_are_not_kept():
    for item in (1, "admin", {"id": 1}):
        assert "carol" not in json.dumps(shape_of({"total": 2, "status": "ok", "carol": item, "dave": item}))


def test_the_tools_own_words_count_as_field_names():
    assert shown(shape_of({"sprockets": [1]})) == "Record<string, number[]>"
    assert shown(shape_of({"sprockets": [1]}, about="list_sprocket")) == "{sprockets: number[]}"


def test_keys_that_once_passed_for_fields_go_when_the_place_proves_to_be_a_table():
    assert shown(merge(shape_of({"page": 1}), shape_of({"carol": 2}))) == "Record<string, number>"


@given(VALUES, VALUES)
def test_a_merged_shape_covers_both_values_and_holds_neither(a, b):
    merged = merge(shape_of(a), shape_of(b))
    text = json.dumps(merged)

    assert Draft202012Validator(merged).is_valid(a)
    assert Draft202012Validator(merged).is_valid(b)
    assert merged == merge(shape_of(b), shape_of(a)) == json.loads(text)
    assert merge(merged, merged) == merged
    assert not any(secret in text for secret in ("private", "example.com", "17"))


def test_a_vast_value_gives_a_small_shape():
    names = [f"{a}_{b}" for a in ("user", "item", "page", "file") for b in ("id", "name", "count", "size", "type")]
    wide = deep = 1
    for _ in range(12):
        wide = dict.fromkeys(names, wide)
    for _ in range(5000):
        deep = [deep]
    rows = [{"id": 1}] * 1_000_000 + [{"id": 1, "error": ""}]

    assert all(len(json.dumps(shape_of(value))) < 30_000 for value in (wide, deep))
    assert shown(shape_of(rows)) == "{id: number, error?: string}[]"
    assert shown(shape_of(dict.fromkeys(map(str, range(100_000)), 1))) == "Record<string, number>"
