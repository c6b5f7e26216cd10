"""`import` and `require` of what the library lacks, and what to use in its place."""

from collections.abc import Iterator

from tree_sitter import Node

from stubs.checking.rules.findings import Fault
from stubs.checking.rules.uses import is_asked_about
from stubs.checking.script.imports import REQUIRE, is_only_types, module_of
from stubs.checking.script.tree import Tree, has_role, is_quoted, parent, parts

MODULES = ("buffer", "crypto", "path", "path/posix", "zlib")
NO_MODULES = (
    "Remove it: the namespaces of list_functions are already in scope, and they are a script's only I/O. "
    "The only modules are node:buffer, node:crypto, node:path and node:zlib."
)
USE_CSV = "Use the global CSV: `CSV.parse(text)` gives an object for each row, and `CSV.stringify(rows)` the text."
USE_YAML = "Use the global YAML: `YAML.parse(text)` and `YAML.stringify(value)`."
USE_HTML = 'Use the global DOMParser: `new DOMParser().parseFromString(text, "text/html").querySelectorAll("a")`.'
USE_XML = 'Use the global DOMParser: `new DOMParser().parseFromString(text, "text/xml").querySelectorAll("item")`.'
USE_HASH = 'Use `require("node:crypto").createHash("sha256").update(data).digest("hex")`.'
USE_ZLIB = 'Use `require("node:zlib").gunzipSync(bytes)`, or gzipSync, inflateSync or deflateSync.'
REPLACEMENTS = {
    name: advice
    for names, advice in {
        "papaparse csv csv-parse csv-parser csv-stringify csv-writer csvtojson fast-csv @fast-csv d3-dsv json2csv "
        "@json2csv neat-csv": USE_CSV,
        "js-yaml yaml yamljs": USE_YAML,
        "cheerio jsdom linkedom happy-dom htmlparser2 node-html-parser parse5": USE_HTML,
        "xml2js xml-js fast-xml-parser xmldom @xmldom sax libxmljs rss-parser": USE_XML,
        "crypto-js js-sha256 md5 sha.js hash.js @noble": USE_HASH,
        "pako fflate node-gzip": USE_ZLIB,
        "uuid nanoid": "Use `crypto.randomUUID()`.",
        "js-base64 base64-js": 'Use `Buffer.from(text, "base64")` and `buffer.toString("base64")`.',
        "timers": "Use the global `await sleep(ms)`, or setTimeout.",
        "url querystring": "Use the globals URL and URLSearchParams.",
        "util": "TextEncoder and TextDecoder are globals. In place of promisify, use a function such as gunzipSync.",
    }.items()
    for name in names.split()
}


def module_faults(tree: Tree) -> Iterator[Fault]:
    for keyword in tree.notable.get("import", ()):
        statement = parent(keyword)
        if statement.type == "import_statement":
            if not is_only_types(statement):
                yield from _unless_known(keyword, module_of(statement), tree)
        elif has_role(statement, "function"):
            yield from _unless_known(keyword, _first_argument(statement), tree)
        else:
            yield Fault(keyword.start_byte, "A script cannot import.", NO_MODULES)
    uses = _uses_of_require(tree) if b"require" in tree.words else []
    # A script that asks `typeof require` is written to do without.
    for use in () if any(map(is_asked_about, uses)) else uses:
        name = _first_argument(use) if has_role(use, "function") else None
        if name and name.type == "string" and not is_quoted(tree, use):
            yield from _unless_known(use, name, tree)
    if b"export" in tree.text:
        for statement in parts(tree.root):
            if statement.type == "export_statement" and statement.child_by_field_name("source"):
                yield Fault(statement.start_byte, "A script cannot import.", NO_MODULES)


def _uses_of_require(tree: Tree) -> list[Node]:
    members = (parent(node) for node in tree.named("require"))
    return [*tree.uses("require").get(None, ()), *(node for node in members if tree.text_of(node) == REQUIRE)]


def _first_argument(function: Node) -> Node | None:
    arguments = parent(function).child_by_field_name("arguments")
    return next(iter(parts(arguments)), None) if arguments else None


def _unless_known(keyword: Node, module: Node | None, tree: Tree) -> Iterator[Fault]:
    written = tree.text_of(module)
    name = written[1:-1].removeprefix("node:")
    if name not in MODULES:
        advice = REPLACEMENTS.get(name.partition("/")[0], NO_MODULES)
        yield Fault(keyword.start_byte, f"A script cannot import {written or 'that'}.", advice)
