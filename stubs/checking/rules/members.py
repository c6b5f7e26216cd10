"""A member that the runtime lacks on a global that it has, such as `crypto.subtle.encrypt`."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from stubs.checking.api import Api
from stubs.checking.rules.findings import Fault, Finding
from stubs.checking.rules.uses import PROPERTIES, is_asked_about, is_assigned, is_provided_for, is_tested, reference
from stubs.checking.script.tree import Tree, ancestors, has_role, is_quoted, outermost, parent

SUGGESTION = re.compile(r"Did you mean [^?]*\?")
DO_WITHOUT = "Do without it, or look for a tool with list_functions."
GLOBAL_TYPE = re.compile(
    r"on type '(?:(Console|Crypto|SubtleCrypto|Node(?:Buffer|Crypto|Path|Zlib)|Performance|Math|JSON)"
    r"|([A-Z]\w+)Constructor"
    r"|typeof (Intl|Reflect|URL|URLSearchParams|TextEncoder|TextDecoder|Buffer|CSV|YAML))'"
)
OWNERS = {
    **{name: name.lower() for name in ("Console", "Crypto", "Performance")},
    **{f"Node{name}": name.lower() for name in ("Buffer", "Crypto", "Path", "Zlib")},
    "SubtleCrypto": "crypto.subtle",
}
ADVICE = {
    "CSV": "It has parse and stringify.",
    "YAML": "It has parse, parseAll and stringify.",
    "Crypto": 'Hashes, HMAC and random bytes are in `require("node:crypto")`.',
    "SubtleCrypto": 'It has only digest. For an HMAC, use `require("node:crypto").createHmac`.',
    "NodeCrypto": "It has hashes, HMAC and random values, and no ciphers or signatures.",
    "NodeZlib": "It has gzip and deflate for whole buffers, such as gunzipSync(bytes), and no streams.",
}
# The compiler does not object to these: its library declares them, or it lets any name by. None stands for all.
UNREPORTED: dict[str, set[str] | None] = {
    "Atomics": None,
    "Intl": {"DisplayNames", "DurationFormat", "Locale", "Segmenter", "getCanonicalLocales", "supportedValuesOf"},
    "globalThis": {"fetch", "process", "window", "document", "navigator", "localStorage"},
}


def undeclared_member(finding: Finding, tree: Tree, api: Api) -> Fault | None:
    match = GLOBAL_TYPE.search(finding.diagnostic.text)
    if not match or tree.once(is_class, owner := match[match.lastindex or 0]):
        return None
    suggestion = SUGGESTION.search(finding.diagnostic.text)
    advice = suggestion[0] if suggestion else ADVICE.get(owner)
    owner = OWNERS.get(owner, owner)
    if finding.node.type == "import":
        name = finding.diagnostic.text.split("'")[1]
        return Fault(finding.offset, f"A script has no {owner}.{name}.", advice or DO_WITHOUT)
    return _fault(owner, finding.node, tree, api, advice)


def unreported_members(tree: Tree, api: Api) -> Iterator[Fault]:
    for owner, lacking in UNREPORTED.items():
        if owner.encode() not in tree.words or owner in api.functions:
            continue
        for node in tree.uses(owner).get(None, ()):
            while parent(node).type in ("as_expression", "parenthesized_expression"):
                node = parent(node)
            member = parent(node).child_by_field_name("property")
            is_lacking = member and (lacking is None or tree.text_of(member) in lacking)
            if member and is_lacking and (fault := _fault(owner, member, tree, api, None)):
                yield fault


def is_class(tree: Tree, name: str) -> bool:
    return any(node.type == "type_identifier" and has_role(node, "name") for node in tree.named(name))


def is_optional(tree: Tree, name: str) -> bool:
    """`if (Ns.name)` or `Ns.name?.()`."""
    for access in (reference(node) for node in tree.named(name) if node.type in PROPERTIES):
        is_called = has_role(access, "function")
        if is_tested(access) or (is_called and any(token.type == "?." for token in parent(access).children)):
            return True
    return False


def _fault(owner: str, member: Node, tree: Tree, api: Api, advice: str | None) -> Fault | None:
    """None if the script would work all the same. Only to read a member that is not there does no harm."""
    name = tree.text_of(member)
    if is_provided_for(tree, name) or tree.once(is_optional, name) or tree.once(_may_be_added, name):
        return None
    if not _is_relied_on(member, tree) or is_quoted(tree, member) or _is_tried_out(member, tree, api):
        return None
    return Fault(member.start_byte, f"A script has no {owner}.{name}.", advice or DO_WITHOUT)


def _is_tried_out(member: Node, tree: Tree, api: Api) -> bool:
    """A `try` with no tool call in it is there to fall back on something else."""
    for block in ancestors(member):
        if has_role(block, "body") and parent(block).child_by_field_name("handler"):
            return not any(word in api.functions for word in re.findall(r"([\w$]+)\.", tree.text_of(block)))
    return False


def _is_relied_on(member: Node, tree: Tree) -> bool:
    """Whether it is called or looked into, at once or through the variable that is given it."""
    access = reference(member)
    if member.type == "shorthand_property_identifier_pattern":
        variable = member if parent(member).type == "object_pattern" else None
    elif parent(member).type == "pair_pattern":
        variable = parent(member).child_by_field_name("value")
    elif parent(access).type == "variable_declarator":
        variable = parent(access).child_by_field_name("name")
    else:
        return _fails_if_undefined(access)
    uses = [outermost(use) for use in tree.named(tree.text_of(variable)) if use.type == "identifier"]
    is_guarded = any(is_tested(use) or is_asked_about(use) or is_assigned(use) for use in uses)
    return not is_guarded and any(map(_fails_if_undefined, uses))


def _fails_if_undefined(value: Node) -> bool:
    is_optional = any(token.type in ("?.", "optional_chain") for token in parent(value).children)
    return not is_optional and any(has_role(value, role) for role in ("function", "constructor", "object"))


def _may_be_added(tree: Tree, name: str) -> bool:
    """As by `Object.assign(Math, {name})` or `Object.defineProperty(Math, "name", ...)`."""
    return any(
        node.type in ("string_fragment", "shorthand_property_identifier")
        or parent(node).type in ("pair", "method_definition")
        for node in tree.named(name)
    ) and any(word in tree.words for word in (b"assign", b"defineProperty", b"defineProperties"))
