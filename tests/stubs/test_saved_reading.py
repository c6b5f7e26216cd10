"""A saved script's TypeScript type lets through what it should, and nothing else."""

import pytest

from stubs.checking.saved.reading import read_saved
from stubs.schemas.validation import Arguments

DECLARED = "type Id = string | number\ninterface A {a: Id}\ninterface B extends A {b?: 1}\ntype T = {t?: T[]}\n"


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("string[]", ["a"], [1]),
        ("readonly (string | null)[]", [None], [1]),
        ("Array<boolean>", [True], True),
        ("'a' | \"b\" | -1", -1, "c"),
        ("Record<string, number>", {"k": 1}, {"k": "1"}),
        ("{[key: string]: string}", {"k": "1"}, {"k": 1}),
        ("{'a-b': string, c: string | undefined}", {"a-b": ""}, {"c": ""}),
        ("B", {"a": 1}, {"b": 1}),
        ("A & {c: boolean}", {"a": "", "c": True}, {"a": ""}),
        ("Partial<A>", {}, {"a": None}),
        ("T", {"t": [{"t": []}]}, {"t": [{"t": 1}]}),
        ("[number, string]", [1, ""], {}),
        ("Date[]", ["2020-01-01"], 1),
    ],
)
def test_a_type_becomes_its_schema(type_, good, bad):
    script = read_saved("a", f"{DECLARED}export default (args: {{x: {type_}}}) => 1")
    arguments = Arguments(script.schema, open_arguments=False)
    assert arguments.error({"x": good}) is None
    assert arguments.error({"x": bad})
    assert arguments.error({})


def test_a_choice_of_objects_is_an_argument():
    script = read_saved("a", "export default (args: {id: number} | {name: string}) => 1")
    arguments = Arguments(script.schema, open_arguments=False)
    assert [bool(arguments.error(given)) for given in ({"id": 1}, {"name": ""}, {})] == [False, False, True]


def test_comments_describe_the_script_and_its_keys():
    code = """// A licence.

/**
 * Does a job.
 * In two lines.
 */
export default (args: {
  /** The first. */
  a: string, // not about b
  b: string,
}) => 1"""
    script = read_saved("a", code)
    assert script.description == "Does a job.\nIn two lines."
    assert [key.get("description") for key in script.schema["properties"].values()] == ["The first.", None]
