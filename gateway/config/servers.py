"""Reads the servers of a configuration file, whichever way it lists them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from gateway.config.dialects import ENV_FILE, NOTES, Settings, beyond_us, editors_command, is_codeweir, translate_server
from gateway.config.document import SERVER_PLACES, ConfigDocument
from gateway.secrets.references import escape, substitute, with_variables
from gateway.secrets.resolving import UnusableServer
from gateway.secrets.sources import MissingSecret, fetch
from gateway.settings.key_paths import KeyPath, dotted
from gateway.settings.servers import ServerConfig
from gateway.settings.validation_errors import Mistake, mistake, mistakes_in
from stubs.names import GATEWAY, namespace_names

MAX_SERVERS = 1000


@dataclass(frozen=True)
class Entry:
    path: KeyPath
    """Where it stands in its file."""
    settings: Settings
    """In our keys, its name included."""

    @property
    def from_client(self) -> bool:
        return isinstance(self.path[-1], str)


def read_servers(document: ConfigDocument) -> tuple[ServerConfig, ...]:
    """Validated, with paths made absolute and references kept."""
    servers: dict[KeyPath, ServerConfig] = {}
    mistakes: list[Mistake] = []
    for entry in (entry for place in SERVER_PLACES for entry in entries(document, place)):
        if entry.from_client and _starts_this_gateway(entry, document):
            continue
        if entry.from_client and (problem := beyond_us(entry.settings) or editors_command(entry.settings, entry.path)):
            servers[entry.path] = UnusableServer(name=entry.settings["name"] or "-", command="-", problem=problem)
        elif found := mistakes_of(entry):
            mistakes += found
        else:
            servers[entry.path] = located(entry.settings, document.folder)
    if mistakes := mistakes or list(_clashes(servers)):
        raise document.error(mistakes)
    return tuple(servers.values())


def env_files(document: ConfigDocument) -> tuple[Path, ...]:
    """Those that its servers name, even if they do not exist."""
    files = []
    for entry in (entry for place in SERVER_PLACES for entry in entries(document, place)):
        if (written := entry.settings.get(ENV_FILE)) and isinstance(written, str) and "\0" not in written:
            files.append(Path(with_variables(absolute(written, document.folder))).absolute())
    return tuple(dict.fromkeys(files))


def entries(document: ConfigDocument, place: KeyPath) -> Iterator[Entry]:
    node = document.at(place)
    if node is None:
        return
    if not isinstance(node.value, list | dict):
        raise document.error([mistake(place, "must be a list of servers, or an object with one under each name.")])
    if len(node.children) > MAX_SERVERS:
        raise document.error([mistake(place, f"has more than the limit of {MAX_SERVERS:,} servers.")])
    for key, child in node.children.items():
        if isinstance(key, str) and key.startswith(NOTES):
            continue
        if not isinstance(child.value, dict):
            raise document.error([mistake((*place, key), 'must be an object with a "command" or a "url".')])
        named = {"name": key} if isinstance(key, str) else {}
        yield Entry((*place, key), translate_server(child.value, document, from_client=bool(named)) | named)


def mistakes_of(entry: Entry) -> list[Mistake]:
    settings = {key: value for key, value in entry.settings.items() if key != ENV_FILE}
    try:
        server = ServerConfig.model_validate(settings)
    except ValidationError as error:
        return mistakes_in(error, ServerConfig, settings, entry.path)
    if not server.name.strip():
        return [mistake(entry.path, "needs a name that is not empty.")]
    if not isinstance(entry.settings.get(ENV_FILE, ""), str):
        return [mistake((*entry.path, ENV_FILE), "must be a path, in double quotes.")]
    return []


def namespace_of(name: str) -> str:
    return namespace_names([name])[name]


def absolute(path: str, folder: Path) -> str:
    """A path that starts with a reference is left as it is."""
    if path.startswith("${"):
        return path
    return os.path.normpath(os.path.join(escape(str(folder)), os.path.expanduser(path)))


def located(written: Settings, folder: Path) -> ServerConfig:
    """A valid entry as it is to be started, when its file's relative paths start from `folder`."""
    settings = dict(written)
    env_file = settings.pop(ENV_FILE, None)
    settings |= located_description(settings, folder)
    if settings.get("roots"):
        settings["roots"] = [absolute(root, folder) for root in settings["roots"]]
    if not (command := settings.get("command")):
        return ServerConfig.model_validate(settings)
    cwd = settings["cwd"] = absolute(settings.get("cwd", "."), folder)
    if os.path.dirname(command) and not command.startswith("${"):
        settings["command"] = os.path.join(cwd, os.path.expanduser(command))
    if env_file:
        file = absolute(env_file, folder)
        try:
            settings["env"] = _variables_in(file) | settings.get("env", {})
        except (OSError, ValueError, MissingSecret) as error:
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
            return UnusableServer(
                **settings, problem=f"{ENV_FILE}: {file} cannot be read ({cause}). Fix it and reload."
            )
    return ServerConfig.model_validate(settings)


def located_description(settings: Settings, folder: Path) -> Settings:
    """The `openapi` key with a whole path, if it names a file."""
    written = settings.get("openapi")
    return {"openapi": absolute(written, folder)} if written and "://" not in written else {}


def _variables_in(env_file: str) -> dict[str, str]:
    """Read along with the configuration, so that an edit to it, too, waits for a reload."""
    from dotenv import dotenv_values

    with open(substitute(env_file, fetch), encoding="utf-8-sig") as stream:
        values = dotenv_values(stream=stream, interpolate=False)
    return {name: escape(value) for name, value in values.items() if value is not None}


def _starts_this_gateway(entry: Entry, document: ConfigDocument) -> bool:
    """A client's file may name Codeweir too. Serving that entry would start gateways without end."""
    if not is_codeweir(entry.settings):
        return False
    arguments = entry.settings.get("args")
    words = [str(argument) for argument in arguments] if isinstance(arguments, list) else []
    if not any(word.startswith("--config") for word in words):
        return True
    return any(absolute(word.removeprefix("--config="), document.folder) == str(document.path) for word in words)


def _clashes(servers: dict[KeyPath, ServerConfig]) -> Iterator[Mistake]:
    taken: dict[str, KeyPath] = {}
    for path, server in servers.items():
        namespace = namespace_of(server.name)
        first = taken.setdefault(namespace.casefold(), path)
        if namespace == GATEWAY:
            yield mistake(path, f'is named "{GATEWAY}", which is the namespace of the gateway itself. Rename it.')
        elif first != path and servers[first].name == server.name:
            yield mistake(path, f'is named "{server.name}", and so is {dotted(first)}. Rename or remove one.')
        elif first != path:
            names = f'"{server.name}" and "{servers[first].name}"'
            yield mistake(path, f"clashes with {dotted(first)}: {names} are both {namespace} in scripts. Rename one.")
