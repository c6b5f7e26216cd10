"""What the checker is told and what a script has must be the same."""

import json
from pathlib import Path

import pytest
import tree_sitter_typescript
from tree_sitter import Language, Parser

import stubs
from sandbox import RUNTIME_DECLARATIONS, RUNTIME_LIBS, GuestLimits
from stubs.checking import Api, Checker
from tests.support.guests import finish

LIBRARY = Path(stubs.__file__).parent / "_vendor" / "typescript"
PARSER = Parser(Language(tree_sitter_typescript.language_typescript()))
VALUES = {"variable_declarator", "function_signature", "class_declaration", "internal_module"}
MEMBERS = {"method_signature", "property_signature", "public_field_definition"}
MODULES = ("buffer", "crypto", "path", "zlib")
WRAPPERS = {"program", "ambient_declaration", "variable_declaration", "lexical_declaration", "expression_statement"}


def library_texts(names, seen):
    for name in set(names) - seen:
        seen.add(name)
        text = (LIBRARY / f"lib.{name}.d.ts").read_text(encoding="utf-8")
        yield text
        references = [line.split('"')[1] for line in text.splitlines() if line.startswith("/// <reference lib=")]
        yield from library_texts(references, seen)


def declarations(node):
    for child in node.named_children:
        if child.type in WRAPPERS:
            yield from declarations(child)
        elif name := child.child_by_field_name("name"):
            yield name.text.decode(), child


@pytest.fixture(scope="module")
def declared():
    texts = [RUNTIME_DECLARATIONS, *library_texts(RUNTIME_LIBS, set())]
    return [each for text in texts for each in declarations(PARSER.parse(text.encode()).root_node)]


async def test_the_declared_globals_are_those_of_the_runtime(run, declared):
    names = {name for name, node in declared if node.type in VALUES}
    # TypeScript knows the first two without being told, and keeps the other two inside modules of its library.
    names = (names | {"globalThis", "undefined", "Iterator"}) - {"RawJSONInstance"}
    assert set((await run("return Object.getOwnPropertyNames(globalThis)", {})).result) == names


async def test_every_declared_member_exists(run, declared):
    classes = ["Object", "Array", "String", "Number", "Date", "Map", "Set", "Promise", "Uint8Array", "ArrayBuffer"]
    holders = {
        "Console": "console", "Performance": "performance", "Crypto": "crypto", "JSON": "JSON", "Math": "Math",
        "Intl": "Intl", "Reflect": "Reflect", "URL": "new URL('http://a.b')", "TextEncoder": "new TextEncoder()",
        "TextDecoder": "new TextDecoder()", "IteratorObject": "[].values()", "RegExp": "/a/",
        "CSV": "CSV", "YAML": "YAML", "DOMParser": "new DOMParser()", "Buffer": "Buffer.alloc(0)",
        "SubtleCrypto": "crypto.subtle", "NodeHash": "require('crypto').createHash('md5')",
        **{f"Node{name.title()}": f"require('{name}')" for name in MODULES},
        **{name: f"{name}.prototype" for name in [*classes, "URLSearchParams"]},
        **{f"{name}Constructor": name for name in [*classes, "Error", "Symbol"]},
    }  # fmt: skip
    members = [
        (holders[name], member)
        for name, node in declared
        if name in holders and (body := node.child_by_field_name("body"))
        for member, child in declarations(body)
        if child.type in MEMBERS | VALUES and member.isidentifier() and not child.text.startswith(b"static")
    ]
    assert len(members) > 400
    script = f"return {json.dumps(members)}.filter(([holder, name]) => !(name in eval(holder)))"
    assert (await run(script)).result == []


async def test_a_module_has_nothing_that_is_not_declared(run, declared):
    interfaces = {name: node.child_by_field_name("body") for name, node in declared}
    for module in MODULES:
        names = [f"Node{module.title()}", *(["Crypto"] if module == "crypto" else [])]
        members = {member for name in names for member, _ in declarations(interfaces[name])}
        assert set((await run(f"return Object.getOwnPropertyNames(require('{module}'))")).result) == members


async def test_a_script_that_uses_the_helpers_passes_the_checker_without_a_hint(sandbox):
    source = """
        const url = new URL("http://a.b/?n=1");
        for (const [name, value] of url.searchParams) console.log(name, value, crypto.randomUUID());
        await new Promise((wake) => setTimeout(wake, 1));
        const bytes = new TextEncoder().encode(atob(btoa("hi")));
        return structuredClone([new TextDecoder().decode(bytes), new Intl.NumberFormat("en-US").format(1000)]);
    """
    async with Checker(RUNTIME_DECLARATIONS, RUNTIME_LIBS) as checker:
        script = await checker.check(source, Api("", {}, {}))
    guest = sandbox.guest(GuestLimits())
    assert not script.hints
    assert (await finish(guest, await guest.start(script.javascript, {}))).result == ["hi", "1,000"]
