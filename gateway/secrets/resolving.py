"""Fills in a configuration's references, and collects its secrets."""

import asyncio
import base64
import contextlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from gateway.secrets.masking import Masker, Secret
from gateway.secrets.references import Reference, parts, substitute
from gateway.secrets.sources import MissingSecret, fetch
from gateway.settings.key_paths import KeyPath, credentials_at, dotted, map_strings
from gateway.settings.servers import ServerConfig
from gateway.settings.validation_errors import mistakes_in
from hosting.credentials.names import is_credential_name
from hosting.credentials.settings import in_value, whole_value
from hosting.tasks import in_background

__all__ = ["MissingSecret", "UnusableServer", "resolve_server", "resolve_settings", "secrets_in"]

_URL_LOGIN = re.compile(r"://([^\s/:?#@]*:[^\s/]+)@")


class UnusableServer(ServerConfig):
    """An entry that cannot start as it stands, which is no reason to refuse the others."""

    problem: str


async def resolve_server(server: ServerConfig, masker: Masker) -> ServerConfig:
    if isinstance(server, UnusableServer):
        raise MissingSecret(server.problem)
    written = server.model_dump(exclude_unset=True, exclude={"name", "description"}, by_alias=True)
    folder = server.cwd if server.cwd and "${" not in server.cwd else None
    if re.search(r"\$\{(?:keychain|command):", str(written), re.IGNORECASE):
        filled, secrets = await asyncio.wrap_future(in_background(lambda: resolve_settings(written, folder)))
    else:
        filled, secrets = resolve_settings(written, folder)
    for secret in secrets:
        masker.add(secret)
    try:
        return ServerConfig.model_validate({**filled, "name": server.name})
    except ValidationError as error:
        raise MissingSecret(
            f"with its references filled in, {mistakes_in(error, ServerConfig, filled)[0][1]}"
        ) from None


def resolve_settings(written: dict[str, Any], folder: str | None) -> tuple[dict[str, Any], list[Secret]]:
    """May block. Commands run in `folder`, once each however often they are named."""
    fetched: dict[Reference, str] = {}
    secrets: list[Secret] = []

    def value_of(path: KeyPath, reference: Reference) -> str:
        if path[0] == "args" and not reference.kind and reference.name in written.get("env", ()):
            # Launchers such as mcp-remote fill these in themselves, which keeps them off the command line.
            own = fill(("env", reference.name), written["env"][reference.name])
            arguments = [argument.replace(reference.written, own) for argument in written["args"]]
            secrets.extend(secrets_in({"args": arguments}))
            return own if reference.name in os.environ else reference.written
        if reference not in fetched:
            fetched[reference] = fetch(reference, folder)
            secrets.extend(_secrets_by_origin(reference, fetched[reference]))
        return fetched[reference]

    def fill(path: KeyPath, text: str) -> str:
        try:
            filled = substitute(text, lambda reference: value_of(path, reference))
        except MissingSecret as error:
            raise MissingSecret(f"{dotted(path)}: {error}") from None
        # In `prefix-${env:X}`, X is as secret as the whole.
        values = {fetched[part] for part in parts(text) if isinstance(part, Reference) and part in fetched}
        for start, end, name in credentials_at(written, path, filled) if values else ():
            secrets.extend(Secret(value, name) for value in values if value in filled[start:end])
        return filled

    filled = map_strings(written, fill)
    return filled, secrets + secrets_in(filled)


def secrets_in(settings: dict[str, Any]) -> list[Secret]:
    """The secrets that stand in settings as they are."""
    secrets: list[Secret] = []

    def collect(path: KeyPath, text: str) -> str:
        for start, end, name in credentials_at(settings, path, text):
            secrets.extend(Secret(value, name) for value in _readings(text[start:end]))
            if text[:start].lower().rstrip().endswith("basic"):
                with contextlib.suppress(ValueError):
                    secrets.append(Secret(base64.b64decode(text[start:end]).decode().partition(":")[2], "password"))
        # An HTTP client sends a URL's user and password as Basic credentials.
        secrets.extend(Secret(base64.b64encode(os.fsencode(unquote(x))).decode()) for x in _URL_LOGIN.findall(text))
        return text

    map_strings(settings, collect)
    return secrets


def _readings(written: str) -> Iterator[str]:
    """A secret within a URL or JSON is escaped there, and the server may echo it unescaped."""
    yield written
    yield unquote(written)
    with contextlib.suppress(ValueError):
        yield json.loads(f'"{written}"')


def _secrets_by_origin(reference: Reference, value: str) -> list[Secret]:
    if reference.kind in ("keychain", "input"):
        found = whole_value(reference.name, value)
    elif reference.kind in ("", "env") and is_credential_name(reference.name):
        found = in_value(reference.name, value)
    else:
        return []
    return [Secret(value[start:end], name) for start, end, name in found]
