"""An unknown name, or an unknown member of a namespace or of a built-in global."""

import re

from tree_sitter import Node

from hosting.text import near_miss, nearest_identifier, plain
from stubs.checking.api import Api
from stubs.checking.rules.findings import NOT_PYTHON, Fault, Finding
from stubs.checking.rules.members import SUGGESTION, is_class, is_optional, undeclared_member
from stubs.checking.rules.modules import USE_CSV, USE_HASH, USE_HTML, USE_XML, USE_YAML, USE_ZLIB
from stubs.checking.rules.uses import PROPERTIES, is_asked_about, is_assigned, is_provided_for, reference
from stubs.checking.script.tree import VARIABLES, Tree, ancestors, has_role, is_quoted, operator_of, parent

UNKNOWN_NAME = {2304, 2311, 2552, 2580, 2581, 2582, 2583, 2584, 2585, 2591, 2592, 2593, 2662, 2663, 2693, 2708}
UNKNOWN_NAME |= {2867, 2868, 18004}
UNKNOWN_PROPERTY = {2339, 2551}
NAMESPACE_TYPE = re.compile(r"on type 'typeof ([^']+)'")
# Types do not run, and within `with` any name may be a property.
UNCHECKED = {"type_query", "nested_type_identifier", "implements_clause", "with_statement"}
LOOK_UP = "Call list_functions to see what exists."

INSTEAD = {
    name: advice
    for names, advice in {
        "module exports": "End the script with `return value`.",
        "fetch XMLHttpRequest WebSocket axios": "A script has no network. Look for a tool with list_functions.",
        "process": "A script has no process or environment. Use `return`, `throw` and console.log.",
        "Papa csv parseCSV parseCsv": USE_CSV,
        "yaml jsyaml": USE_YAML,
        "cheerio JSDOM": USE_HTML,
        "xml2js XMLParser": USE_XML,
        "CryptoJS createHash createHmac": USE_HASH,
        "zlib pako gunzipSync gzipSync CompressionStream DecompressionStream": USE_ZLIB,
        "path": 'Declare it. For the module, write `const path = require("node:path")`.',
        "XMLSerializer": "Use a node's outerHTML, or a document's toString().",
        "Deno Bun fs os __dirname __filename": "A script has no files. Look for a tool with list_functions.",
        "window document localStorage navigator alert prompt": "A script does not run in a browser. " + LOOK_UP,
        "delay wait": "Use `await sleep(ms)`.",
        "callTool call_tool useTool invokeTool": "Call a tool as `Namespace.fn({...})`. " + LOOK_UP,
        "AbortController AbortSignal": "A script lacks it. To stop waiting, use Promise.race with a timer.",
        "Temporal dayjs moment": "Use Date and Intl.DateTimeFormat.",
        "_ lodash": "A script lacks it. Use Array and Object methods, such as Object.groupBy.",
        "Blob File FormData Headers Request Response": "A script lacks it. Work with strings and objects.",
        "print": "Use console.log, or `return` the value.",
        "True False None len range str dict": NOT_PYTHON,
        "await": "Mark the function around it `async`.",
        "list_functions get_function_details execute": "That is a tool of the gateway: call it outside the script.",
    }.items()
    for name in names.split()
}


def unknown_name(finding: Finding, tree: Tree, api: Api) -> Fault | None:
    node = finding.node
    if finding.code not in UNKNOWN_NAME or node.type not in VARIABLES:
        return None
    name = tree.text_of(node)
    if node not in tree.once(_undefined_uses, name) or any(above.type in UNCHECKED for above in ancestors(node)):
        return None
    if is_quoted(tree, node):
        return None
    member = tree.text_of(parent(node).child_by_field_name("property")) if has_role(node, "object") else ""
    if cause := api.unavailable.get(f"{name}.{member}"):
        return Fault(finding.offset, f"{name}.{member} is unavailable: {cause}")
    if cause := api.unavailable.get(name):
        return Fault(finding.offset, f"{name} is unavailable: {cause}")
    if name in api.functions:
        return Fault(finding.offset, f"{name} has no functions.", LOOK_UP)
    return Fault(finding.offset, f"{name} is not defined.", _advice(name, member, finding, api))


def unknown_member(finding: Finding, tree: Tree, api: Api) -> Fault | None:
    owner = NAMESPACE_TYPE.search(finding.diagnostic.text) if finding.code in UNKNOWN_PROPERTY else None
    if not owner or owner[1] not in api.functions:
        return undeclared_member(finding, tree, api) if finding.code in UNKNOWN_PROPERTY else None
    return None if tree.once(is_class, owner[1]) else missing_function(finding.node, owner[1], tree, api)


def missing_function(member: Node, namespace: str, tree: Tree, api: Api) -> Fault | None:
    name, offset = tree.text_of(member), member.start_byte
    if is_provided_for(tree, name) or tree.once(is_optional, name):
        return None
    if cause := api.unavailable.get(f"{namespace}.{name}"):
        return Fault(offset, f"{namespace}.{name} is unavailable: {cause}")
    if cause := api.unavailable.get(namespace):  # in the words of `unknown_name`, so that it is said once
        return Fault(offset, f"{namespace} is unavailable: {cause}")
    meant = _function_meant(namespace, name, api)
    return Fault(offset, f"There is no function {namespace}.{name}.", f"Did you mean {meant}?" if meant else LOOK_UP)


def _undefined_uses(tree: Tree, name: str) -> set[Node]:
    """By the rules of sloppy mode, which also lifts a function out of its block."""
    return set() if _may_exist(tree, name) else set(tree.uses(name).get(None, ()))


def _may_exist(tree: Tree, name: str) -> bool:
    """Sloppy mode makes a variable of whatever is assigned, and a script may ask before it uses a name."""
    free = tree.uses(name).get(None, ())
    if any(
        is_asked_about(node) or (is_assigned(node) and operator_of(parent(node)) in ("", "of", "in")) for node in free
    ):
        return True
    for access in (reference(node) for node in tree.named(name) if node.type in PROPERTIES):
        holder = access.child_by_field_name("object") or parent(access).child_by_field_name("right")
        if tree.text_of(holder).lstrip("(").startswith("globalThis"):
            return True
    return False


def _advice(name: str, member: str, finding: Finding, api: Api) -> str:
    namespaces = [*api.functions, *(key for key in api.unavailable if "." not in key)]
    if member in namespaces:
        return f"Write {member} with nothing before it."
    namespace = near_miss(name, namespaces)
    if name in INSTEAD and not (namespace and member):
        return INSTEAD[name]
    if namespace and namespace in api.unavailable:
        return f"Did you mean {namespace}? It is unavailable: {api.unavailable[namespace]}"
    if namespace:
        return f"Did you mean {(member and _function_meant(namespace, member, api)) or namespace}?"
    if suggestion := SUGGESTION.search(finding.diagnostic.text):
        return suggestion[0]
    is_called = has_role(parent(finding.node) if member else finding.node, "function")
    if is_called and (meant := _anywhere(member or name, api)):
        return f"Did you mean {meant}?"
    if is_called and (member or name[0].isupper()):
        return f"The namespaces are {', '.join(api.functions)}." if 0 < len(api.functions) <= 12 else LOOK_UP
    return "Declare it. Nothing is kept from earlier scripts."


def _function_meant(namespace: str, name: str, api: Api) -> str | None:
    names = api.functions[namespace]
    if own := near_miss(name, names):
        return f"{namespace}.{own}"
    return _anywhere(name, api) or ((own := nearest_identifier(name, names)) and f"{namespace}.{own}")


def _anywhere(name: str, api: Api) -> str | None:
    """The function of this name in any namespace, also when it is written `files_read` or `mcp__files__read`."""
    wanted = plain(name)
    for namespace, names in api.functions.items():
        bare = wanted.removeprefix("mcp").removeprefix(plain(namespace))
        if found := next((other for other in names if other.casefold() in (wanted, bare)), None):
            return f"{namespace}.{found}"
    return None
