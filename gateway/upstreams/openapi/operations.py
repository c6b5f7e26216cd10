"""Finds a description's operations, and gives each a tool's definition."""

import contextlib
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from gateway.upstreams.openapi.answers import is_json, is_text
from gateway.upstreams.openapi.description import Description, Unexpressible, mapping, sequence
from gateway.upstreams.openapi.schemas import SchemaConverter, is_file
from hosting.text import clip
from hosting.toolset import Json
from stubs.names import unused

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
READS = ("GET", "HEAD")
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
DESCRIPTION_CHARS = 4000
_PLACES = ("path", "query", "header", "cookie")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These decide where a request goes, what it does and where it ends, so no argument sets them.
_OUR_HEADERS = re.compile(
    r"host|connection|upgrade|te|expect|transfer-encoding|content-(?:length|type)|accept-encoding|proxy-.*"
    r"|x-(?:http-)?method(?:-override)?",
    re.IGNORECASE,
)
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Parameter:
    """How one value is written into a request."""

    name: str
    place: str
    style: str = "form"
    explode: bool = True
    media_type: str = ""
    """Set if it is written as a document of this type, and not by `style`."""
    default: object = None
    """Is sent if a parameter that the API requires is left out."""


@dataclass(frozen=True, slots=True)
class BodyForm:
    media_type: str
    fields: dict[str, Parameter] = field(default_factory=dict)
    """The fields of a form that say how they are written."""
    files: Collection[str] = ()
    lists: Collection[str] = ()
    untyped: Collection[str] = ()
    """OpenAPI 3.1 describes a file by giving it no type, which also allows any other value."""


@dataclass(frozen=True, slots=True)
class ApiOperation:
    """What it takes to make a request out of a call's arguments."""

    method: str
    path: str
    server: str | None
    """Its own address, if it does not share the description's."""
    parameters: dict[str, Parameter]
    """By the argument's name."""
    body: BodyForm | None
    accept: str
    expects_json: bool
    definition: Json


class OperationReader:
    """Reads all operations. One that cannot be expressed is logged and left out.

    `supplied` has the place and lower-case name of each parameter that the configuration fills in.
    """

    def __init__(self, description: Description, supplied: Collection[tuple[str, str]]) -> None:
        self._description = description
        self._supplied = supplied
        self._arguments = SchemaConverter(description, for_arguments=True)
        self._results = SchemaConverter(description, for_arguments=False)

    def read(self, server: str) -> dict[str, ApiOperation]:
        found = list(self._listed(server))
        uses = Counter(str(raw.get("operationId")) for *_, raw in found)
        operations: dict[str, ApiOperation] = {}
        for method, path, item, raw in found:
            by_route = "_".join([method, *re.findall(r"\w+", PLACEHOLDER.sub(r"by_\1", path))])
            given = str(raw.get("operationId") or "")
            name = unused(given if uses[given] == 1 and given else f"{given}_{by_route}".lstrip("_"), operations)
            try:
                operations[name] = self._operation(name, method.upper(), path, item, raw)
            except Unexpressible as error:
                log.warning("Server %s: %s %s is left out, as %s", server, method.upper(), path, error)
        return operations

    def _listed(self, server: str) -> Iterator[tuple[str, str, Json, Json]]:
        for path, written in mapping(self._description.root.get("paths")).items():
            try:
                item = {} if path.startswith("x-") else self._description.followed(written)
            except Unexpressible as error:
                log.warning("Server %s: %s is left out, as %s", server, path, error)
                continue
            for method in (method for method in METHODS if isinstance(item.get(method), dict)):
                try:
                    yield method, path, item, self._description.followed(item[method])
                except Unexpressible as error:
                    log.warning("Server %s: %s %s is left out, as %s", server, method.upper(), path, error)

    def _operation(self, name: str, method: str, path: str, item: Json, raw: Json) -> ApiOperation:
        declared = self._declared_parameters(path, item, raw)
        request_body = self._swagger_body(raw, declared) or self._description.followed(raw.get("requestBody"))
        body, body_schema = self._body(request_body)
        parameters: dict[str, Parameter] = {}
        properties: Json = {}
        required = []
        for written in filter(self._is_argument, declared):
            key, taken = written["name"], {*properties, *(["body"] if body else ())}
            key = unused(f"{key}_{written['in']}", taken) if key in taken else key
            parameters[key], properties[key] = self._parameter(written), self._parameter_schema(written)
            if written["in"] == "path" or written.get("required") is True:
                required.append(key)
                parameters[key] = replace(parameters[key], default=properties[key].get("default"))
        if body:
            properties["body"] = body_schema
            required += ["body"] if request_body.get("required") is True else []
        accept, result = self._result(raw)
        texts = dict.fromkeys(
            text.strip() for key in ("summary", "description") if isinstance(text := raw.get(key), str)
        )
        summary = clip("\n\n".join(filter(None, texts)), DESCRIPTION_CHARS)
        route = f"{method} {path}{' (deprecated)' if raw.get('deprecated') is True else ''}"
        inputs = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        meta: Json = {"codeweir/ask": True} if method == "DELETE" else {}
        if result and method != "HEAD":
            meta["codeweir/results"] = {"schema": self._results.standalone(result)}
        definition = {
            "name": name,
            "description": f"{summary}\n\n{route}".strip(),
            "inputSchema": self._arguments.standalone(inputs),
            "annotations": {"readOnlyHint": method in READS, "destructiveHint": method not in READS},
            "_meta": meta,
        }
        server, expects_json = self._description.server(raw, item), bool(result and result.get("type") != "string")
        return ApiOperation(method, path, server, parameters, body, accept, expects_json, definition)

    def _declared_parameters(self, path: str, item: Json, raw: Json) -> list[Json]:
        """The path's come first, also those that the description forgot."""
        in_path = PLACEHOLDER.findall(path)
        declared = {("path", name): {"in": "path", "name": name} for name in in_path}
        for written in map(
            self._description.followed, sequence(item.get("parameters")) + sequence(raw.get("parameters"))
        ):
            place, name = written.get("in"), written.get("name")
            if not isinstance(name, str) or place not in (*_PLACES, "body", "formData"):
                raise Unexpressible("one of its parameters has no name, or no known place in `in`")
            if place == "header" and not _HEADER_NAME.fullmatch(name):
                raise Unexpressible(f"{name[:100]!r} cannot be the name of a header")
            if place != "path" or name in in_path:
                declared[place, name] = written
        return list(declared.values())

    def _is_argument(self, written: Json) -> bool:
        place, name = written["in"], written["name"]
        is_ours = place == "header" and _OUR_HEADERS.fullmatch(name)
        return place in _PLACES and not is_ours and (place, name.lower()) not in self._supplied

    def _parameter(self, written: Json) -> Parameter:
        name, place = written["name"], written["in"]
        style = str(written.get("style") or ("simple" if place in ("path", "header") else "form"))
        if self._description.is_swagger:
            form = str(written.get("collectionFormat"))
            return Parameter(name, place, _SWAGGER_STYLES.get(form, style), form == "multi")
        media_type = str(written.get("contentType") or next(iter(mapping(written.get("content"))), ""))
        return Parameter(name, place, style, written.get("explode", style == "form") is True, media_type)

    def _parameter_schema(self, written: Json) -> Json:
        holder = next(map(mapping, mapping(written.get("content")).values()), written)
        schema = mapping(holder.get("schema", written if self._description.is_swagger else None))
        return schema | {key: written[key] for key in ("description", "deprecated") if key in written}

    def _swagger_body(self, raw: Json, declared: list[Json]) -> Json | None:
        """In the form that OpenAPI 3 has."""
        consumes = list(map(str, sequence(raw.get("consumes", self._description.root.get("consumes")))))
        for written in (written for written in declared if written["in"] == "body"):
            return written | {"content": dict.fromkeys(consumes or ["application/json"], written)}
        if not (fields := {written["name"]: written for written in declared if written["in"] == "formData"}):
            return None
        required = [name for name, written in fields.items() if written.get("required") is True]
        is_multipart = any(map(is_file, fields.values())) or (MULTIPART in consumes and FORM not in consumes)
        media = {"schema": {"type": "object", "properties": fields, "required": required}, "encoding": fields}
        return {"required": bool(required), "content": {MULTIPART if is_multipart else FORM: media}}

    def _body(self, request_body: Json) -> tuple[BodyForm | None, Json]:
        if not (content := mapping(request_body.get("content"))):
            return None, {}
        media_type = min(content, key=lambda name: (not is_json(name), not name.startswith((FORM, MULTIPART))))
        if not media_type.isprintable():
            raise Unexpressible("the type of its body has a control character")
        media = mapping(content[media_type])
        schema = mapping(media.get("schema"))
        if media_type.startswith((FORM, MULTIPART)):
            fields = {
                name: self._parameter(mapping(written) | {"name": name, "in": "query"})
                for name, written in mapping(media.get("encoding")).items()
            }
            properties = (pair for part in self._parts(schema) for pair in mapping(part.get("properties")).items())
            parts = [(name, part) for name, value in properties for part in self._parts(value)]
            files = {name for name, part in parts if is_file(part)}
            lists = {name for name, part in parts if "items" in part or part.get("type") == "array"}
            typed = {name for name, part in parts if part.get("type", "array") != "array" or "properties" in part}
            untyped = {name for name, _ in parts} - typed
            return BodyForm(FORM if media_type.startswith(FORM) else MULTIPART, fields, files, lists, untyped), schema
        is_bytes = is_file(next(self._parts(schema), {}))
        if (is_json(media_type) or media_type == "*/*") and not is_bytes:
            return BodyForm("application/json" if "*" in media_type else media_type), schema
        whole = {"description": f"The whole {media_type} document, as text or bytes."}
        return BodyForm("application/octet-stream" if "*" in media_type else media_type, files=["body"]), whole

    def _parts(self, schema: object) -> Iterator[Json]:
        """The schema, its branches and its items, through references."""
        waiting, seen = [schema], set()
        for written in waiting:
            with contextlib.suppress(Unexpressible):
                if id(written) not in seen:
                    seen.add(id(written))
                    yield (part := self._description.followed(written))
                    waiting += (branch for key in ("allOf", "anyOf", "oneOf") for branch in sequence(part.get(key)))
                    waiting.append(part.get("items"))

    def _result(self, raw: Json) -> tuple[str, Json | None]:
        """What to ask for in `Accept`, and the schema of what a success gives, if all of them say."""
        produces = list(map(str, sequence(raw.get("produces", self._description.root.get("produces")))))
        offered: list[str] = []
        schemas: list[Json] = []
        for written in (value for status, value in mapping(raw.get("responses")).items() if status.startswith("2")):
            try:
                response = self._description.followed(written)
            except Unexpressible:
                return "*/*", None
            content = mapping(response.get("content"))
            if "schema" in response:
                content = dict.fromkeys(produces or ["application/json"], response)
            if content:
                offered.append(media_type := min(content, key=lambda name: not is_json(name)))
                schema = mapping(mapping(content[media_type]).get("schema"))
                if not is_json(media_type) and media_type != "*/*":
                    schema = {"type": "string"} if is_text(media_type) else {}
                schemas += [] if schema in schemas else [{} if is_file(schema) else schema]
        wanted = [name for name in dict.fromkeys(offered) if name.isprintable() and name != "*/*"]
        accept = ", ".join([*(wanted or ["application/json"]), "*/*;q=0.1"])
        if not schemas or not all(schemas):
            return accept, None
        return accept, schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
