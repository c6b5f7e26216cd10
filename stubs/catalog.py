"""Every function that a caller can use. Building one only assigns names; types and the index are made on first use."""

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from stubs.declarations import FOR_AN_EDITOR, declare_function, declare_namespace
from stubs.functions import Function
from stubs.names import bare, function_names, namespace_names
from stubs.namespace_stubs import NamespaceStubs, namespace_stubs
from stubs.schemas.typescript import Types

if TYPE_CHECKING:
    from stubs.search.index import Index
    from stubs.search.ranking import Closeness

__all__ = ["Catalog", "Function", "ServerListing"]

_ADVISED_NAME = re.compile(r"\b(?:use|by|favou?r of|prefer) (?:the )?[`'\"]?([\w-]+)", re.IGNORECASE)


@dataclass(frozen=True)
class ServerListing:
    name: str
    tools: Sequence[dict[str, Any]]
    """In wire form."""
    instructions: str = ""
    problem: str | None = None
    """Why the server cannot be used at present."""
    open_arguments: bool = False


class Catalog:
    """The servers' tools under the names that scripts use. A malformed tool is left out, and harms no other."""

    _declarations: str | None

    def __init__(self, servers: Sequence[ServerListing]) -> None:
        names = namespace_names(server.name for server in servers)
        self.namespaces: Mapping[str, ServerListing] = {names[server.name]: server for server in servers}
        self._shared = _SharedWork(
            [function for namespace, server in self.namespaces.items() for function in _functions(namespace, server)]
        )
        self._set_functions(self._shared.functions)

    def without(self, names: Collection[str]) -> "Catalog":
        """The catalog less these functions. The others keep their names, and work already done is shared."""
        if not names:
            return self
        hidden = set(names)
        rest = copy.copy(self)
        rest._set_functions([function for name, function in self.functions.items() if name not in hidden])
        return rest

    @property
    def declarations(self) -> str:
        """For the checker: exact, and free of documentation."""
        if self._declarations is None:
            stubs = self._shared.stubs
            self._declarations = "\n".join(
                declare_namespace(namespace, stubs[namespace].types, (stubs[namespace].functions[n] for n in names))
                for namespace, names in self.members.items()
                if names
            )
        return self._declarations

    def documented_declarations(self) -> str:
        """The same types with their documentation, for an editor."""
        blocks = []
        for namespace in filter(self.members.get, self.members):
            types = Types()
            texts = [declare_function(function, types, FOR_AN_EDITOR) for function in self.functions_of(namespace)]
            blocks.append(declare_namespace(namespace, types.declarations, texts))
        return "\n\n".join(blocks) + "\n"

    def functions_of(self, namespace: str) -> list[Function]:
        return [self.functions[f"{namespace}.{name}"] for name in self.members[namespace]]

    def current(self, namespace: str | None = None) -> list[Function]:
        """The functions worth offering: not one that is deprecated for another that the caller has."""
        replaced = {old for old, new in self._shared.successors.items() if any(name in self.functions for name in new)}
        functions = self.functions_of(namespace) if namespace else self.functions.values()
        return [function for function in functions if function not in replaced]

    def find(self, name: str) -> Function | None:
        """By its name, its tool's name or a near form of either, as long as only one function is meant."""
        if name in self.functions:
            return self.functions[name]
        near = [found for found in self._shared.by_near_form.get(bare(name), ()) if found.qualified in self.functions]
        if len(near) > 1:
            near = [
                found
                for found in near
                if name in (found.tool, f"{found.server}.{found.tool}", f"{found.namespace}.{found.tool}")
            ]
        return near[0] if len(near) == 1 else None

    def find_namespace(self, name: str) -> str | None:
        """By its name, its server's name or a near form of either."""
        if name in self.namespaces:
            return name
        near = [found for found, server in self.namespaces.items() if bare(name) in (bare(found), bare(server.name))]
        if len(near) > 1:
            near = [found for found in near if self.namespaces[found].name == name]
        return near[0] if near else None

    def search(
        self, query: str, closeness: "Closeness | None" = None, namespace: str | None = None
    ) -> list[tuple[Function, float]]:
        """The functions that match, with their scores, best first. One that has been replaced is found by name only."""
        from stubs.search.ranking import ranked

        found = ranked(self._shared.index, set(self.current(namespace)), query, closeness or {})
        if (named := self.find(query)) and namespace in (None, named.namespace):
            found = [(named, found[0][1] if found else 1), *(match for match in found if match[0] is not named)]
        return found

    def _set_functions(self, functions: Sequence[Function]) -> None:
        members: dict[str, list[str]] = {namespace: [] for namespace in self.namespaces}
        for function in functions:
            members[function.namespace].append(function.name)
        self.members: Mapping[str, Sequence[str]] = members
        self.functions: Mapping[str, Function] = {function.qualified: function for function in functions}
        self._declarations = None


@dataclass(frozen=True)
class _SharedWork:
    """What a catalog shares with those made from it by `without`."""

    functions: Sequence[Function]

    @cached_property
    def stubs(self) -> dict[str, NamespaceStubs]:
        by_namespace = groupby(self.functions, lambda function: function.namespace)
        return {namespace: namespace_stubs(list(functions)) for namespace, functions in by_namespace}

    @cached_property
    def index(self) -> "Index":
        from stubs.search.index import Index

        return Index(self.functions)

    @cached_property
    def successors(self) -> dict[Function, list[str]]:
        """For each deprecated function, those that it says to use in its place."""
        current = {(f.namespace, name): f for f in self.functions if not f.deprecated for name in (f.tool, f.name)}
        named = {f: _ADVISED_NAME.findall(f.prose) for f in self.functions if f.deprecated}
        return {
            f: [current[f.namespace, name].qualified for name in names if (f.namespace, name) in current]
            for f, names in named.items()
        }

    @cached_property
    def by_near_form(self) -> dict[str, list[Function]]:
        forms: dict[str, list[Function]] = {}
        for function in self.functions:
            owners = ("", function.namespace, function.server, f"mcp{function.server}")
            for form in {bare(owner + name) for owner in owners for name in (function.name, function.tool)}:
                forms.setdefault(form, []).append(function)
        return forms


def _functions(namespace: str, server: ServerListing) -> list[Function]:
    definitions: dict[str, dict[str, Any]] = {}
    for definition in server.tools:
        if isinstance(definition, dict) and isinstance(definition.get("name"), str):
            definitions.setdefault(definition["name"], definition)
    return [
        Function(
            server=server.name,
            tool=tool,
            namespace=namespace,
            name=name,
            definition=definitions[tool],
            open_arguments=server.open_arguments,
        )
        for tool, name in function_names(definitions).items()
    ]
