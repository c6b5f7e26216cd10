import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import RUNTIME_DECLARATIONS
from stubs.catalog import Catalog, ServerListing
from stubs.details import details
from stubs.listing import listing
from stubs.names import function_name, function_names, namespace_names
from tests.support.catalogs import catalog_of, compiler_errors, tool

ODD = [
    "3d_view",
    "delete",
    "default",
    "then",
    "__proto__",
    "",
    "-",
    "🙂",
    "🙃",
    "日本",
    "中国",
    "a b",
    "ß",
    "e\u0301",
    "\u0301x",
]
ODD += [
    "get-item",
    "get_item",
    "get.item",
    "getItem",
    "getitem",
    "x" * 500,
    "x" * 501,
    "Math",
    "promise",
    "record",
    "$",
    "²",
]


@pytest.mark.parametrize(
    ("wire", "name"),
    [
        ("get-file-info", "getFileInfo"),
        ("API-post-page", "apiPostPage"),
        ("GITHUB_LIST_REPOS", "githubListRepos"),
        ("HTTPGet", "httpGet"),
        ("getURL", "getURL"),
        ("admin.users/list", "adminUsersList"),
        ("3d_view", "_3dView"),
        ("delete", "delete_"),
        ("then", "then_"),
        ("to_string", "toString_"),
        ("créer_été", "créerÉté"),
    ],
)
def test_a_tool_gets_a_legal_camel_case_name(wire, name):
    assert function_name(wire) == name


def test_a_server_gets_a_pascal_case_name_that_hides_nothing():
    servers = ["brave-search", "default", "1password", "math", "date", "JSON", "gateway", "Gateway", "日本", "中国"]
    names = ["BraveSearch", "Default", "Server1password", "MathServer", "DateServer", "Json", "GatewayServer"]

    assert list(namespace_names(servers).values()) == [*names, "Gateway", "日本", "中国"]


def test_a_namespace_hides_no_global_but_those_of_the_library():
    libraries = (files("stubs") / "_vendor" / "typescript").glob("lib.es[25]*.d.ts")
    text = RUNTIME_DECLARATIONS + "".join(library.read_text("utf-8") for library in libraries)
    declared = set(re.findall(r"^declare (?:var|const|class|namespace) ([A-Z]\w*)", text, re.MULTILINE))

    assert {"Math", "URLSearchParams"} <= declared
    assert declared & set(namespace_names(declared).values()) == {"Buffer", "DOMParser"}


def test_odd_names_compile_and_keep_their_routes(tmp_path):
    catalog = Catalog([ServerListing(server, [tool(name) for name in ODD]) for server in ODD])

    assert {(f.server, f.tool) for f in catalog.functions.values()} == {(a, b) for a in ODD for b in ODD}
    assert compiler_errors(tmp_path, catalog.declarations, [f"{name}();" for name in catalog.functions]) == {}


@given(st.lists(st.text("aAb_-.1é", max_size=4), unique=True, min_size=2), st.randoms())
def test_a_name_never_moves_to_another_tool(tools, random):
    before = function_names(tools[:-1])
    after = function_names(random.sample(tools, len(tools)))
    owners = {name: wire for wire, name in after.items()}

    assert after == function_names(tools)
    assert len({name.casefold() for name in owners}) == len(tools)
    assert all(owners.get(name, wire) == wire for wire, name in before.items())


def test_rivals_remember_the_name_that_they_lost():
    catalog = catalog_of(tool("get-item"), tool("get_item"))

    assert [function.uncontested for function in catalog.functions.values()] == ["S.getItem", "S.getItem"]
    assert catalog.find("S.getItem") is None
    assert catalog.find("S.get_item").tool == "get_item"


def test_a_function_is_found_by_near_forms_unless_two_could_be_meant():
    catalog = Catalog(
        [ServerListing("my-files", [tool("read_file"), tool("search")]), ServerListing("web", [tool("search")])]
    )

    for name in ("MyFiles.readFile", "read_file", "readfile", "my-files.read_file", "mcp__my-files__read_file"):
        assert catalog.find(name).qualified == "MyFiles.readFile"
    assert catalog.find("search") is None
    assert catalog.find("web/search").server == "web"


def test_a_hidden_function_leaves_no_trace_and_moves_no_name():
    whole = catalog_of(tool("get-item"), tool("get_item"), tool("secret"))
    first, second, _ = whole.functions
    listing(whole, "secret")

    rest = whole.without([first, "S.secret"])

    assert list(rest.functions) == [second]
    assert rest.find("secret") is None
    texts = [
        rest.declarations,
        rest.documented_declarations(),
        listing(rest),
        listing(rest, "secret item"),
        details(rest, ["S.secre"]),
    ]
    assert not any("secret" in text for text in texts)
    assert "secret" in whole.declarations
