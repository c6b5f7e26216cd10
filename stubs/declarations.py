"""Writes functions as TypeScript declarations."""

from collections.abc import Iterable
from dataclasses import dataclass

from stubs.documentation import description_of
from stubs.functions import Function
from stubs.names import type_name
from stubs.schemas.typescript import ANY_OBJECT, Style, Types, comment, literal, property_key


@dataclass(frozen=True, kw_only=True)
class Form:
    """How much to say, and to whom."""

    arguments: Style
    results: Style
    description_chars: int = 0


FOR_THE_CHECKER = Form(arguments=Style(permissive=True), results=Style())
FOR_AN_EDITOR = Form(
    arguments=Style(permissive=True, doc_chars=4_000), results=Style(doc_chars=4_000), description_chars=8_000
)


def declare_namespace(namespace: str, types: Iterable[str], functions: Iterable[str]) -> str:
    return "\n".join([f"declare namespace {namespace} {{", *functions, *types, "}"])


def declare_function(function: Function, types: Types, form: Form, observed: str = "") -> str:
    lines = []
    if form.description_chars and (description := description_of(function)):
        lines.append(comment(description, form.description_chars))
    arguments = types.write(
        function.arguments.schema, form.arguments, closed=function.arguments.closed, label=f"{function.name} args"
    )
    if function.results_by_operation:
        return "\n".join([*lines, *_overloads(function, types, form, arguments)])
    result = types.write(function.result, form.results, label=f"{function.name} result") if function.result else "any"
    remark = ""
    if form.description_chars and not function.declares_result:
        remark = f" // result undeclared; observed so far: {observed}" if observed else " // result undeclared"
    parameter = parameter_of(function, arguments, form.arguments)
    return "\n".join([*lines, f"function {function.name}({parameter}): Promise<{result}>;{remark}"])


def parameter_of(function: Function, type_: str, style: Style) -> str:
    if function.bare_argument:
        keys = function.arguments.schema.keys
        return ", ".join(f"{key}: {'string' if key == function.bare_argument else 'any'}" for key in keys)
    lists_none = function.arguments.schema.root.get("properties") == {}
    if not style.permissive and (type_ == "Record<string, never>" or (type_ == ANY_OBJECT and lists_none)):
        return ""
    return f"args{'?' if function.arguments.optional else ''}: {type_}"


def _overloads(function: Function, types: Types, form: Form, arguments: str) -> Iterable[str]:
    name, key = function.name, property_key(function.operation_key or "")
    arguments = types.declare(type_name(f"{name} args"), arguments)
    operations: dict[str, list[str]] = {}
    for operation, schema in function.results_by_operation.items():
        operations.setdefault(types.write(schema, form.results), []).append(operation)
    if form.arguments.permissive:
        # An operation of type `any` fits the first overload, whichever that is. Nothing else fits this one.
        yield f"function {name}(args: {{{key}: symbol, [key: string]: any}}): Promise<any>;"
    for result, group in operations.items():
        mark = "?" if function.default_operation in group else ""
        choice = f"{{{key}{mark}: {' | '.join(map(literal, group))}}}"
        yield f"function {name}(args: {arguments} & {choice}): Promise<{result}>;"
    yield f"function {name}({parameter_of(function, arguments, form.arguments)}): Promise<any>;"
