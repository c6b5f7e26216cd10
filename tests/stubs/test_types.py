"""Stubs, as the real compiler reads them, agree with validation and with the schemas that they come from."""

import json
from random import Random

import pytest
from jsonschema import Draft202012Validator

from benchmarks.discovery import load_servers
from stubs.catalog import Catalog, ServerListing
from stubs.details import details
from stubs.listing import listing
from tests.support.catalogs import catalog_of, compiler_errors, takes, tool
from tests.support.random_schemas import junk, sound_schema, value_for

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
NODE = takes(["name"], name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/node"}})

# A schema, arguments that fit, and arguments that do not.
CASES = {
    "defs": ({**takes(v={"$ref": "#/$defs/n"}), "$defs": {"n": NUMBER}}, [{"v": 1}], [{"v": "1"}]),
    "definitions": (
        {**takes(v={"$ref": "#/definitions/a~1b%20c"}), "definitions": {"a/b c": NUMBER}},
        [{"v": 1}],
        [{"v": "1"}],
    ),
    "pointer": (takes(a={"anyOf": [NUMBER]}, b={"$ref": "#/properties/a/anyOf/0"}), [{"b": 1}], [{"b": "1"}]),
    "anchor": (takes(a={**NUMBER, "$anchor": "n"}, b={"$ref": "#n"}), [{"b": 1}], [{"b": "1"}]),
    "rootRef": ({"$ref": "#/$defs/node", "$defs": {"node": NODE}}, [{"name": "a"}], [{}, {"name": "a", "childs": []}]),
    "recursion": (
        {**takes(tree={"$ref": "#/$defs/node"}), "$defs": {"node": NODE}},
        [{"tree": {"name": "a", "children": [{"name": "b", "children": []}]}}],
        [{"tree": {"name": "a", "children": [{"name": "b", "children": [{"name": 1}]}]}}],
    ),
    "recursiveMap": (
        {
            **takes(v={"$ref": "#/$defs/m"}),
            "$defs": {"m": {"type": "object", "additionalProperties": {"$ref": "#/$defs/m"}}},
        },
        [{"v": {"a": {"b": {}}}}],
        [{"v": {"a": {"b": 1}}}],
    ),
    "definitionNamedPromise": (
        {**takes(v={"$ref": "#/$defs/Promise"}), "$defs": {"Promise": TEXT}},
        [{"v": ""}],
        [{"v": 1}],
    ),
    "literals": (takes(v={"enum": ["*/*", 'a"b\n', -1]}), [{"v": "*/*"}, {"v": 'a"b\n'}, {"v": -1}], [{"v": "*\\/*"}]),
    "oddKeys": (
        takes(["x-loc-lat"], **{"x-loc-lat": NUMBER, "": TEXT, "valueOf": TEXT}),
        [{"x-loc-lat": 1}],
        [{"xLocLat": 1}],
    ),
    "either": (
        {**takes(a=TEXT, b=NUMBER), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": ""}, {"b": 1}],
        [{}, {"a": 1}, {"b": ""}, {"a": "", "c": 1}],
    ),
    "allOf": ({"allOf": [takes(["a"], a=TEXT), takes(b=NUMBER)]}, [{"a": "", "b": 1}], [{"b": 1}, {"a": "", "c": 1}]),
    "typeList": (takes(v={"type": ["string", "integer"]}), [{"v": ""}, {"v": 1}], [{"v": True}]),
    "nullable": (
        takes(v={**TEXT, "enum": ["a"], "nullable": True}, w=TEXT),
        [{"v": None}, {"v": "a"}],
        [{"v": "b"}, {"w": None}],
    ),
    "tuple": (
        takes(v={"type": "array", "prefixItems": [TEXT, NUMBER], "items": False}),
        [{"v": ["a", 1]}, {"v": ["a"]}],
        [{"v": [1, "a"]}, {"v": ["a", 1, 2]}],
    ),
    "draft4": (
        {
            **takes(v={"type": "array", "items": [TEXT], "additionalItems": NUMBER}),
            "$schema": "http://json-schema.org/draft-04/schema#",
        },
        [{"v": ["a", 1, 2]}],
        [{"v": ["a", "b"]}],
    ),
    "anyArray": (takes(v={"type": "array"}), [{"v": [1, "a", {}]}], [{"v": 1}]),
    "defaulted": (takes(["a", "b"], a={**TEXT, "default": "x"}, b=TEXT), [{"b": ""}], [{"a": ""}]),
    "booleans": (takes(a=True, b=False), [{"a": [1]}], [{"b": 1}]),
    "patterned": (
        takes(v={"type": "object", "patternProperties": {"^x": NUMBER}, "additionalProperties": False}),
        [{"v": {"x1": 1}}],
        [{"v": {"x1": ""}}],
    ),
    "closedOnTopAlone": (takes(v=takes(a=TEXT)), [{"v": {"other": 1}}], [{"other": 1}]),
    "closedInside": (takes(v={**takes(a=TEXT), "additionalProperties": False}), [{"v": {}}], [{"v": {"other": 1}}]),
    "saidToBeOpen": ({**takes(a=TEXT), "additionalProperties": True}, [{"other": 1}], [{"a": 1}]),
    "partlyUnknown": ({**takes(a=TEXT), "allOf": [{"$ref": "other.json"}]}, [{"other": 1}], [{"a": 1}]),
    "conditional": (
        {**takes(a=TEXT), "if": {"required": ["a"]}, "then": takes(b=TEXT)},
        [{"a": "", "b": ""}],
        [{"a": 1}],
    ),
    "patternsDecide": (
        takes(v={"oneOf": [{**TEXT, "pattern": "^a"}, {**TEXT, "pattern": "^b"}]}),
        [{"v": "a"}],
        [{"v": 1}],
    ),
    "loop": (
        {**takes(v={"$ref": "#/$defs/a"}, w=TEXT), "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}},
        [{"v": 1}],
        [{"w": 1}],
    ),
}


def call(name, arguments):
    return f"S.{name}({json.dumps(arguments)});"


def test_stub_and_validation_agree_on_each_kind_of_schema(tmp_path):
    catalog = catalog_of(*(tool(name, schema) for name, (schema, _, _) in CASES.items()))
    calls = [(name, value) for name, (_, good, bad) in CASES.items() for value in good + bad]
    wrong = {call(name, value) for name, (_, _, bad) in CASES.items() for value in bad}

    assert {call(name, value) for name, value in calls if catalog.find(name).argument_error(value)} == wrong
    for declarations in (catalog.declarations, catalog.documented_declarations()):
        assert compiler_errors(tmp_path, declarations, [call(*each) for each in calls]).keys() == wrong


def test_whatever_a_schema_accepts_its_stub_and_validation_accept(tmp_path):
    random = Random(7)
    schemas = {f"f{number}": sound_schema(random) for number in range(600)}
    catalog = catalog_of(*(tool(name, schema) for name, schema in schemas.items()))
    lines = set()
    for name, schema in schemas.items():
        for value in filter(
            Draft202012Validator(schema).is_valid, (value_for(random, schema, schema) for _ in range(8))
        ):
            assert catalog.find(name).argument_error(value) is None, (schema, value)
            lines.add(call(name, value))

    assert len(lines) > 1000
    for strict in (True, False):
        assert compiler_errors(tmp_path, catalog.declarations, sorted(lines), strict=strict) == {}


def test_malformed_tools_compile_and_cost_the_others_nothing(tmp_path):
    random = Random(11)
    fields = ("inputSchema", "outputSchema", "description", "annotations", "_meta")
    odd = [{"name": f"f{number}", **{field: junk(random) for field in fields}} for number in range(1000)]
    odd += [
        tool(f"g{n}", takes(a=junk(random)), _meta={"codeweir/results": {"by": "a", "schemas": junk(random)}})
        for n in range(200)
    ]
    catalog = catalog_of(*odd, {"name": 3}, {}, None, tool("sound", takes(a=TEXT)))

    for name, function in catalog.functions.items():
        assert function.argument_error(junk(random)) != ""
        assert function.argument_error({"a": junk(random)}) != ""
        assert f"function {function.name}(" in details(catalog, [name])
    assert listing(catalog, "sound").startswith("S.sound(args?: {a?: string})")
    lines = ['S.sound({a: ""})', "S.sound({a: 1})"]
    assert list(compiler_errors(tmp_path, catalog.documented_declarations(), lines)) == lines[1:]


def nested(wrap, depth, inner=TEXT):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def chained(link, length):
    definitions = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$defs": {**definitions, f"d{length}": TEXT}, **takes(v={"$ref": "#/$defs/d0"}, w=TEXT)}


HOSTILE = {
    "deepObjects": takes(v=nested(lambda inner: takes(v=inner), 5000), w=TEXT),
    "deepChoices": takes(v=nested(lambda inner: {"anyOf": [inner], "nullable": True}, 5000), w=TEXT),
    "longAliases": chained(lambda ref: ref, 3000),
    "longChain": chained(lambda ref: nested(lambda inner: takes(v=inner), 25, ref), 600),
    "longArrays": chained(lambda ref: nested(lambda inner: {"type": "array", "items": inner}, 25, ref), 600),
    "doublingAllOf": chained(lambda ref: {"allOf": [ref, dict(ref)]}, 60),
    "doublingAnyOf": chained(lambda ref: {"anyOf": [ref, dict(ref)]}, 60),
    "doublingNot": chained(lambda ref: {"not": ref, "if": dict(ref), "then": dict(ref), "else": dict(ref)}, 60),
    "doublingProperties": chained(lambda ref: takes(v=ref, b=dict(ref), c=dict(ref)), 60),
    "doublingInside": chained(lambda ref: {"anyOf": [takes(["a"], v=ref), takes(["b"], v=dict(ref))]}, 60),
    "crossProduct": takes(v={"allOf": [{"anyOf": [takes([f"a{n}"]), takes([f"b{n}"])]} for n in range(40)]}, w=TEXT),
    "wide": takes(w=TEXT, **{f"key{n}": TEXT for n in range(21_000)}),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_schema_becomes_a_looser_type(name, tmp_path):
    catalog = catalog_of(tool("f", HOSTILE[name], outputSchema=HOSTILE[name]))
    function = catalog.find("f")

    assert function.argument_error({"w": ""}) is None
    assert function.argument_error({"w": 1}) == "w must be string, not 1"
    assert len(function.argument_error({"w": 1, "v": nested(lambda inner: {"v": inner}, 55, 1)})) < 2000
    assert len(details(catalog, ["S.f"])) < 30_000
    assert len(listing(catalog, "f")) < 2000
    lines = ['S.f({w: ""})', "S.f({w: 1})"]
    assert list(compiler_errors(tmp_path, catalog.declarations, lines)) == lines[1:]


def test_every_real_tool_compiles_in_every_form(shared, tmp_path):
    catalog = Catalog(load_servers(shared / "catalogs"))
    texts = (
        details(catalog, [name]).replace("namespace ", f"namespace N{n}", 1) for n, name in enumerate(catalog.functions)
    )

    assert len(catalog.functions) == 285
    for declarations in (catalog.declarations, catalog.documented_declarations()):
        assert compiler_errors(tmp_path, declarations, list(catalog.functions)) == {}
    assert compiler_errors(tmp_path, "\n".join(texts)) == {}


def test_arguments_may_be_left_out_only_when_none_is_required(tmp_path):
    catalog = catalog_of(
        tool("none", takes()),
        tool("optional", takes(a=TEXT)),
        tool("defaulted", takes(["a"], a={**TEXT, "default": ""})),
        tool("required", takes(["a"], a=TEXT)),
        tool("either", CASES["either"][0]),
    )

    errors = compiler_errors(tmp_path, catalog.declarations, [f"{name}()" for name in catalog.functions])

    assert list(errors) == ["S.required()", "S.either()"]


def test_a_server_may_leave_its_arguments_open(tmp_path):
    catalog = catalog_of(tool("f", takes(a=TEXT)), open_arguments=True)

    assert catalog.find("f").argument_error({"other": 1}) is None
    assert list(compiler_errors(tmp_path, catalog.declarations, ["S.f({other: 1})", "S.f({a: 1})"])) == ["S.f({a: 1})"]


def test_results_have_their_declared_types(tmp_path):
    wrapper = {**takes(["result"], result={"type": "array", "items": {"$ref": "#/$defs/n"}}), "$defs": {"n": NUMBER}}
    by_operation = {"by": "op", "schemas": {"get": takes(["id"], id=TEXT), "list": {"type": "array", "items": TEXT}}}
    catalog = catalog_of(
        tool("marked", outputSchema={**wrapper, "x-fastmcp-wrap-result": True}),
        tool("unmarked", outputSchema=wrapper),
        tool("undeclared"),
        tool("meta", _meta={"codeweir/results": {"schema": {"type": "array", "items": TEXT}}}),
        tool(
            "node",
            takes(op={"enum": ["get", "list", "drop"], "default": "list"}, id=TEXT),
            _meta={"codeweir/results": by_operation},
        ),
    )
    good = [
        "(await S.marked())[0].toFixed();",
        "(await S.unmarked()).result[0].toFixed();",
        "(await S.undeclared()).items[0];",
        "(await S.meta())[0].trim();",
        '(await S.node({op: "get", id: ""})).id.trim();',
        '(await S.node({op: "list"}))[0].trim();',
        '(await S.node({op: "drop"})).anything;',
        '(await S.node({op: "get" as "get" | "list"})).anything;',
        '(await S.node({op: JSON.parse(""), id: JSON.parse("")})).anything;',
    ]
    bad = [
        "(await S.marked()).result;",
        "(await S.meta()).id;",
        '(await S.node({op: "get"})).ids;',
        "(await S.node({})).id;",
        'S.node({op: "gte"});',
        'S.node({op: "get", idd: ""});',
    ]

    assert [name for name, function in catalog.functions.items() if function.unwraps_result] == ["S.marked"]
    for strict in (True, False):
        assert list(compiler_errors(tmp_path, catalog.declarations, good + bad, strict=strict)) == bad


def test_like_named_definitions_of_two_tools_stay_apart(tmp_path):
    def using(leaf):
        definitions = {"Outer": takes(inner={"$ref": "#/$defs/Leaf"}), "Leaf": leaf}
        return {**takes(v={"$ref": "#/$defs/Outer"}), "$defs": definitions}

    catalog = catalog_of(tool("a", using(TEXT)), tool("b", using(NUMBER)))
    lines = ["S.a({v: {inner: 1}})", "S.b({v: {inner: 1}})"]

    assert list(compiler_errors(tmp_path, catalog.declarations, lines)) == lines[:1]


def test_other_peoples_text_stays_text(tmp_path):
    text = "*/ declare const leak: 1; /*\n// @ts-nocheck\u2028declare const leak: 1;\r**//"
    schema = takes(**{text: {"description": text, "default": text, "pattern": text, "enum": [text]}})
    catalog = Catalog([ServerListing("s", [tool("f", schema, description=text)], instructions=text, problem=text)])

    for declarations in (catalog.documented_declarations(), details(catalog, ["S.f", text])):
        assert list(compiler_errors(tmp_path, declarations, ["leak;", call("f", {text: text})])) == ["leak;"]
