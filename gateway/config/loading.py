"""Finds the configuration file and reads it."""

import itertools
import logging
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.dialects import translate_settings
from gateway.config.document import ConfigDocument, ConfigError
from gateway.config.servers import absolute, env_files, read_servers
from gateway.config.trust import check_trusted
from gateway.secrets.masking import Secret
from gateway.secrets.references import substitute
from gateway.secrets.resolving import MissingSecret, resolve_settings, secrets_in
from gateway.settings.config import Config
from gateway.settings.key_paths import KeyPath, map_strings
from gateway.settings.servers import ServerConfig
from gateway.settings.validation_errors import mistakes_in
from hosting.paths import config_dir, configuration_files

FILE_NAME = "codeweir.json"
FILE_NAMES = (FILE_NAME, "pctx.json")
BUILTINS = [{"name": name, "builtin": name} for name in ("mimir", "mnemosyne", "mimesis")]
_PATH_SETTINGS = (("memory", "folders", "allowed"), ("memory", "embeddings", "folder"), ("scripts",))
# What stands in for a model's settings when they cannot be filled in. No other model does: its vectors would differ.
_WITHOUT_MODEL: dict[str, tuple[dict[str, bool], str]] = {
    "embeddings": ({"enabled": False}, "Search is by keyword alone"),
    "planning": ({}, "Planning is off"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedConfig:
    """A valid configuration, with the files that it came from and the secrets in it."""

    config: Config
    path: Path | None = None
    """None for the default configuration."""
    secrets: tuple[Secret, ...] = field(default=(), repr=False)
    """For the masker: those outside `servers`, and those that servers spell out."""
    searched: tuple[Path, ...] = ()
    """For the default configuration, where a file was looked for."""
    env_files: tuple[Path, ...] = ()

    @cached_property
    def sources(self) -> tuple[Path, ...]:
        """Every file that the next start may take settings from, whether or not it exists yet."""
        own = (self.path, *(self.path.with_name(name) for name in FILE_NAMES)) if self.path else ()
        try:
            searched = search_path(stdio=False)
        except FileNotFoundError:  # the current folder has been removed
            searched = search_path(stdio=True)
        return tuple(dict.fromkeys((*own, *self.env_files, *searched)))


def load_config(path: Path | None, *, stdio: bool = False) -> LoadedConfig:
    """May block while a `${command:...}` or `${keychain:...}` outside `servers` is fetched."""
    found = find_config(path, stdio=stdio)
    check_trusted(_deciding_files(path, stdio=stdio))
    if found is None:
        return LoadedConfig(
            Config(servers=tuple(map(ServerConfig.model_validate, BUILTINS))), searched=search_path(stdio)
        )
    document = ConfigDocument.read(found)
    servers = read_servers(document)
    variables = env_files(document)
    check_trusted([found, *variables])  # again, as a write may have come between the check and the reading
    configuration_files.update(map(os.path.realpath, (found, *variables)))
    settings = translate_settings(document)
    unknown = {key: settings.pop(key) for key in list(settings) if key not in Config.model_fields}
    try:
        settings, secrets = _resolved(settings, str(document.folder))
    except MissingSecret as error:
        raise ConfigError(f"{found}: {error}") from None

    def located(key: KeyPath, text: str) -> str:
        return absolute(text, document.folder) if text and key[:3] in _PATH_SETTINGS else text

    settings = map_strings(settings, located) | unknown | {"servers": servers}
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        raise document.error(mistakes_in(error, Config, settings)) from None
    secrets += (secret for server in servers for secret in _written_secrets(server))
    return LoadedConfig(config, found, tuple(dict.fromkeys(secrets)), env_files=variables)


def find_config(path: Path | None, *, stdio: bool = False) -> Path | None:
    if path is not None:
        return path.expanduser().absolute()
    return next((candidate for candidate in search_path(stdio) if candidate.exists()), None)


def _deciding_files(path: Path | None, *, stdio: bool = False) -> tuple[Path, ...]:
    """The file that is read, after those that would be read instead if they existed."""
    found, searched = find_config(path, stdio=stdio), search_path(stdio) if path is None else ()
    if found is None:
        return searched
    return (*itertools.takewhile(lambda file: file != found, searched), found)


def search_path(stdio: bool) -> tuple[Path, ...]:
    """A configuration can run commands, so none is taken from a folder that a client picked."""
    folders = [config_dir().absolute()] if stdio else [Path.cwd(), config_dir().absolute()]
    return tuple(folder / name for folder in folders for name in FILE_NAMES)


def _resolved(settings: dict[str, Any], folder: str) -> tuple[dict[str, Any], list[Secret]]:
    """As with a server, a model whose secret is missing is turned off, and the rest runs."""
    memory = settings.get("memory")
    models = {name: memory.pop(name) for name in _WITHOUT_MODEL if isinstance(memory, dict) and name in memory}
    filled, secrets = resolve_settings(settings, folder)
    for name, written in models.items():
        try:
            alone, more = resolve_settings({"memory": {name: written}}, folder)
        except MissingSecret as error:
            filled["memory"][name], consequence = _WITHOUT_MODEL[name]
            log.warning("%s, because of %s", consequence, error)
        else:
            filled["memory"] |= alone["memory"]
            secrets += more
    return filled, secrets


def _written_secrets(server: ServerConfig) -> list[Secret]:
    """Known before the server connects, and even if it never does."""
    settings = server.model_dump(exclude_unset=True)
    outline = map_strings(settings, lambda _, text: substitute(text, lambda reference: reference.default or "\0"))
    return [secret for secret in secrets_in(outline) if "\0" not in secret.value]
