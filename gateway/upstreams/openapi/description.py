"""Reads a description, with the files beside it that it refers to, into one document."""

import asyncio
import codecs
import contextlib
import logging
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from yarl import URL

from gateway.upstreams.errors import NotSent
from hosting.disk_cache import cached_on_disk
from hosting.toolset import Json

MAX_BYTES = 100 * 2**20
MAX_FILES = 5000
MAX_REFERENCE_STEPS = 32
# YAML longer than this is slow to read, so its JSON is kept.
CACHED_YAML_BYTES = 2**18
_PARTS = "x-codeweir-files"
_REFERENCE = re.compile(rb'"\$ref"\s*:\s*("(?:[^"\\]|\\.)*")')
_OUTER_REFERENCE = re.compile(rb'"\$ref"\s*:\s*"[^#]')

Fetch = Callable[[URL], Awaitable[bytes]]

log = logging.getLogger(__name__)


class Unexpressible(Exception):
    """Why one operation cannot be a function."""


class Description:
    """An OpenAPI 3 or Swagger 2 document, all of whose usable references start with `#`."""

    def __init__(self, root: object) -> None:
        self.root = mapping(root)
        version = str(self.root.get("openapi") or self.root.get("swagger") or "")
        if not version:
            raise NotSent("has a description with no `openapi` or `swagger` version, so it is not OpenAPI")
        if not version.startswith(("2", "3")):
            raise NotSent(f"has a description of version {version[:20]}. Codeweir reads OpenAPI 3 and Swagger 2")
        self.is_swagger = version.startswith("2")

    def at(self, reference: object) -> Any:
        """None if it leads nowhere."""
        if not isinstance(reference, str) or not reference.startswith("#/"):
            return None
        found: Any = self.root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            found = mapping(found).get(step.replace("~1", "/").replace("~0", "~"))
        return found

    def followed(self, node: object) -> Json:
        """The object itself, or the one that it refers to. Raises Unexpressible."""
        found = mapping(node)
        for _ in range(MAX_REFERENCE_STEPS):
            if "$ref" not in found:
                return found
            if not isinstance(target := self.at(found["$ref"]), dict):
                raise Unexpressible(f"{str(found['$ref'])[:200]} is not in the description or its folder")
            found = target | {key: value for key, value in found.items() if key != "$ref"}
        raise Unexpressible("its references go round in a circle")

    def server(self, *holders: Json) -> str | None:
        """The address that the first of these objects to have one names. It may be relative."""
        for holder in holders:
            if self.is_swagger and holder is self.root:
                path, schemes = "/" + str(holder.get("basePath") or "").lstrip("/"), sequence(holder.get("schemes"))
                scheme = next((f"{name}:" for name in ("https", "http") if name in schemes), "")
                return f"{scheme}//{holder['host']}{path}" if holder.get("host") else path
            for server in map(mapping, sequence(holder.get("servers"))[:1]):
                address = str(server.get("url") or "/")
                for name, variable in mapping(server.get("variables")).items():
                    address = address.replace(f"{{{name}}}", str(mapping(variable).get("default", "")))
                return address
        return None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


async def read_from_file(path: str) -> Description:
    file = Path(await asyncio.to_thread(os.path.realpath, path))

    def read(place: URL) -> bytes:
        from urllib.request import url2pathname

        found = Path(url2pathname(place.raw_path)).resolve()
        if found != file and not (found.is_relative_to(file.parent) and found.suffix in (".json", ".yaml", ".yml")):
            raise NotSent(f"refers to {found.name}, which is no JSON or YAML file in its description's folder")
        try:
            if found.exists() and not found.is_file():
                raise NotSent(f"has a description, {found}, that is not a file")
            with found.open("rb") as stream:
                return stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise NotSent(f"has a description, {found}, that cannot be read: {error.strerror}") from None

    return await read_description(URL(file.as_uri()), lambda place: asyncio.to_thread(read, place))


async def read_description(source: URL, fetch: Fetch) -> Description:
    """A reference that leaves the source's folder, or cannot be read, is left to lead nowhere."""
    places, numbers = [source], {source.with_query(None): 0}
    folder = source.raw_path.rpartition("/")[0] + "/"

    def relocated(place: URL, match: re.Match[bytes]) -> bytes:
        with contextlib.suppress(ValueError):
            file, _, pointer = msgspec.json.decode(match[1], type=str).partition("#")
            target = (place.join(URL(file)) if file else place).with_query(None)
            is_beside = (target.scheme, target.raw_authority) == (source.scheme, source.raw_authority)
            climbs = ".." in re.split(r"[/\\]", unquote(target.raw_path))
            if is_beside and target.raw_path.startswith(folder) and not climbs and len(places) < MAX_FILES:
                if numbers.setdefault(target, len(places)) == len(places):
                    places.append(target)
                start = f"#/{_PARTS}/{numbers[target]}" if numbers[target] else "#"
                return b'"$ref":' + msgspec.json.encode(start + pointer)
        return match[0]

    def parse(place: URL, data: bytes) -> object:
        try:
            json = _as_json(place, data)
            if place is not source or _OUTER_REFERENCE.search(json):
                json = _REFERENCE.sub(lambda match: relocated(place, match), json)
            return msgspec.json.decode(json)
        except (ValueError, RecursionError) as error:
            raise NotSent(f"has a description, {place.name or '/'}, that is not valid JSON or YAML: {error}") from None

    documents: Json = {}
    size = 0
    for number, place in enumerate(places):
        try:
            size += len(data := await fetch(place))
            if size > MAX_BYTES:
                raise NotSent(f"has a description that is larger than the limit of {MAX_BYTES >> 20} MB")
            documents[str(number)] = await asyncio.to_thread(parse, place, data)
        except NotSent as error:
            if place is source or size > MAX_BYTES:
                raise
            log.warning("A server %s", error)
    return Description(mapping(documents.pop("0")) | {_PARTS: documents})


def _as_json(place: URL, data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if re.match(rb"\s*<", data):
        raise ValueError("it is a web page. Give the description itself, such as /openapi.json")
    if re.match(rb'\s*\{\s*"', data):
        return data
    from gateway.upstreams.openapi.yaml_reading import read_yaml

    def convert() -> bytes:
        return msgspec.json.encode(read_yaml(data))

    return convert() if len(data) < CACHED_YAML_BYTES else cached_on_disk(f"JSON of {place}", data, convert)
