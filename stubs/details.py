"""The answer of `get_function_details`."""

from collections.abc import Mapping, Sequence
from functools import partial

from hosting.text import clip_to_weight, one_line, similar_names, weight
from stubs.catalog import Catalog
from stubs.declarations import Form, declare_function, declare_namespace
from stubs.documentation import without_idle_comments
from stubs.functions import Function
from stubs.listing import keys_of, observed_type, unavailable
from stubs.schemas.typescript import Style, Types
from stubs.shapes import Shape

_MAX_NAMES = 50
_TOTAL_WEIGHT = 12_000
_FUNCTION_WEIGHT = 6_000
_OBSERVED_WEIGHT = 600
_NOTES_WEIGHT = 200

_FULL, _LEAN = partial(Style, enum_chars=2_000), partial(Style, enum_chars=300)
_FORMS = (
    Form(description_chars=8_000, arguments=_FULL(doc_chars=2_000), results=_FULL(doc_chars=200)),
    Form(description_chars=4_000, arguments=_FULL(doc_chars=1_000), results=_FULL()),
    Form(description_chars=2_000, arguments=_FULL(doc_chars=400), results=_LEAN(depth=3)),
    Form(description_chars=600, arguments=_FULL(doc_chars=120), results=_LEAN(depth=1)),
    Form(description_chars=200, arguments=_LEAN(), results=_LEAN(depth=0)),
    Form(description_chars=200, arguments=_LEAN(depth=1), results=_LEAN(depth=-1)),
)
"""From fullest to leanest. Results give way before arguments, and words before types."""


def details(catalog: Catalog, names: Sequence[str], observed: Mapping[str, Shape] | None = None) -> str:
    """`observed` holds the shapes that results have had, by qualified name."""
    names = list(dict.fromkeys(names))
    if not names:
        return "Name at least one function, as Namespace.function. list_functions finds them."
    found = {name: catalog.find(name) for name in names[:_MAX_NAMES]}
    functions = list(dict.fromkeys(filter(None, found.values())))
    shapes = {function: _observed((observed or {}).get(function.qualified)) for function in functions}
    forms = _choose_forms(functions, shapes)
    blocks = []
    for namespace in dict.fromkeys(function.namespace for function in functions):
        server, types = catalog.namespaces[namespace], Types()
        if server.problem:
            blocks.append(f"// {unavailable(catalog, namespace)}")
        if notes := one_line(server.instructions, 2_000):
            shown = clip_to_weight(notes, _NOTES_WEIGHT)
            blocks.append(f"// Notes from {namespace}: {shown}{'' if shown == notes else ' (list it for the rest)'}")
        members = [function for function in functions if function.namespace == namespace]
        texts = [_declare(function, types, forms[function], shapes[function]) for function in members]
        named = types.name_repeats(texts)
        blocks += without_idle_comments(declare_namespace(namespace, types.declarations, named).split("\n"))
    if shortened := [function.qualified for function in functions if forms[function] not in _FORMS[:2]]:
        advice = " Ask for fewer functions to see more." if len(functions) > 2 else ""
        blocks.append(f"// Shortened to fit: {', '.join(shortened)}.{advice}")
    blocks += [f"// {_unknown(catalog, name)}" for name, function in found.items() if function is None]
    if len(names) > _MAX_NAMES:
        blocks.append(f"// Only the first {_MAX_NAMES} names were looked up. Ask again for the rest.")
    return "\n".join(blocks)


def _choose_forms(functions: Sequence[Function], shapes: Mapping[Function, str]) -> dict[Function, Form | None]:
    """Shares the room out, smallest function first, so that a large one takes only what the others leave."""

    def size(function: Function, form: Form) -> int:
        types = Types()
        texts = types.name_repeats([_declare(function, types, form, shapes[function])])
        return weight("\n".join([*texts, *types.declarations]))

    fullest = {function: size(function, _FORMS[0]) for function in functions}
    forms: dict[Function, Form | None] = {}
    room = _TOTAL_WEIGHT
    for function in sorted(functions, key=fullest.__getitem__):
        share = min(_FUNCTION_WEIGHT, room // (len(functions) - len(forms)))
        sizes = ((form, fullest[function] if form is _FORMS[0] else size(function, form)) for form in _FORMS)
        forms[function], used = next(((form, used) for form, used in sizes if used <= share), (None, share))
        room -= used
    return forms


def _declare(function: Function, types: Types, form: Form | None, observed: str) -> str:
    if form is None:
        return f"function {function.name}(args: object): Promise<any>; // too large to show: {keys_of(function)}"
    return declare_function(function, types, form, observed)


def _observed(shape: Shape | None) -> str:
    return observed_type(shape, _OBSERVED_WEIGHT) if shape else ""


def _unknown(catalog: Catalog, name: str) -> str:
    owner, _, member = name.rpartition(".")
    namespace = catalog.find_namespace(owner or name)
    if namespace and catalog.namespaces[namespace].problem:
        return unavailable(catalog, namespace)
    if namespace and (not owner or member == "*"):
        return f"{namespace} is a namespace. list_functions shows its functions."
    pool = catalog.functions_of(namespace) if namespace else list(catalog.functions.values())
    spelt = similar_names(member, {function.name: None for function in pool}, limit=3)
    near = [function.qualified for spelling in spelt for function in pool if function.name == spelling]
    near = near or [function.qualified for function, _ in catalog.search(name)[:3]]
    fix = f"Nearest: {', '.join(near[:3])}." if near else "list_functions shows what exists."
    return f"There is no function {one_line(name, 80)}. {fix}"
