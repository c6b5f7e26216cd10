"""Words a failed validation as the key and the fix. A value is never repeated, since it may be a secret."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from gateway.settings.key_paths import KeyPath, dotted
from hosting.text import nearest_key

Mistake = tuple[KeyPath, str]

_SHAPES = {
    "string_type": "must be text, in double quotes",
    "tuple_type": "must be a list, in [ ]",
    "dict_type": "must be an object, in { }",
    "model_type": "must be an object, in { }",
    "model_attributes_type": "must be an object, in { }",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_parsing": "must be a whole number, with no unit",
    "float_parsing": "must be a number, with no unit",
    "missing": "is missing. Add it",
}


def mistake(path: KeyPath, problem: str) -> Mistake:
    return path, f"{dotted(path)} {problem}".strip()


def mistakes_in(error: ValidationError, model: type[BaseModel], data: Any, prefix: KeyPath = ()) -> list[Mistake]:
    """`data` is what `model` refused, and stands at `prefix` in the file."""
    problems: dict[KeyPath, str] = {}
    details = error.errors(include_url=False)
    # A misspelt key comes before the missing one that it explains.
    for detail in sorted(details, key=lambda detail: detail["type"] != "extra_forbidden")[:100]:
        path = _written_path(detail, data)
        problems.setdefault(path, _problem(detail, model, path))
    return [mistake((*prefix, *path), problem) for path, problem in problems.items()]


def _problem(detail: Mapping[str, Any], model: type[BaseModel], path: KeyPath) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "extra_forbidden":
        known = list(dict.fromkeys(_keys_at(model, path[:-1])))
        close = nearest_key(str(path[-1]), (key for key in known if key != path[-1]))
        return "is not a setting. " + (f'Did you mean "{close}"?' if close else f"These are: {', '.join(known)}.")
    if kind == "union_tag_invalid":
        return f'needs a "type" of {context["expected_tags"]}.'
    if kind == "union_tag_not_found":
        return 'needs a "type", such as "bearer".'
    if kind == "value_error":
        return f"is wrong: {str(context['error']).rstrip('.')}."
    return _SHAPES.get(kind, detail["msg"].replace("Input should", "must").replace("String should", "must")) + "."


def _written_path(detail: Mapping[str, Any], data: Any) -> KeyPath:
    """Leaves out the steps by which pydantic names a member of a union."""
    path = []
    for index, key in enumerate(detail["loc"], 1):
        if key in data if isinstance(data, dict) else isinstance(data, list) and isinstance(key, int):
            path.append(key)
            data = data[key]
        elif index == len(detail["loc"]) and detail["type"] == "missing":
            path.append(key)
    return tuple(path)


def _keys_at(annotation: Any, path: KeyPath) -> Iterator[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        is_collection = getattr(annotation, "__origin__", None) in (tuple, list, dict)
        for argument in get_args(annotation):
            yield from _keys_at(argument, path[1:] if is_collection else path)
        return
    for name, field in annotation.model_fields.items():
        if not path:
            yield field.alias or name
        elif path[0] == (field.alias or name):
            yield from _keys_at(field.annotation, path[1:])
