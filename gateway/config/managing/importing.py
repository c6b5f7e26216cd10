"""Finds the servers that MCP clients are configured with."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from gateway.config.dialects import Settings, beyond_us, editors_command, is_codeweir
from gateway.config.document import SERVER_PLACES, ConfigDocument, ConfigError
from gateway.config.managing.editing import ConfigDraft, moved
from gateway.config.managing.extract_secrets import Stash
from gateway.config.managing.switches import MAX_MEGABYTES, claude_state_file, switched_off
from gateway.config.servers import Entry, entries, mistakes_of
from gateway.secrets.references import escape, variable_name
from gateway.settings.key_paths import map_strings
from hosting.paths import APP

CLIENTS = ("claude-code", "claude-desktop", "cursor", "vscode")


def usual_files(client: str) -> list[Path]:
    """Those that exist, the project's before the user's."""
    here, home = Path.cwd(), Path.home()
    applications = platformdirs.user_config_path(roaming=True)
    editors = [applications / edition / "User" for edition in ("Code", "Code - Insiders")]
    files = {
        "claude-code": [here / ".mcp.json", claude_state_file()],
        "claude-desktop": [applications / "Claude" / "claude_desktop_config.json"],
        "cursor": [here / ".cursor" / "mcp.json", home / ".cursor" / "mcp.json"],
        "vscode": [folder / name for folder in (here / ".vscode", *editors) for name in ("mcp.json", "settings.json")],
    }
    return [file for file in dict.fromkeys(files[client]) if file.is_file()]


def read_source(path: Path) -> ConfigDocument:
    """In a client's file for all projects, paths are relative to the one that is open."""
    document = ConfigDocument.read(path.expanduser().absolute(), MAX_MEGABYTES)
    is_usual = any(document.path in usual_files(client) for client in CLIENTS)
    return dataclasses.replace(document, project=Path.cwd()) if is_usual else document


def servers_in(source: ConfigDocument) -> list[Entry]:
    here = Path.cwd()
    this_project = [("projects", folder, "mcpServers") for folder in dict.fromkeys((str(here), here.as_posix()))]
    found = [entry for place in (*this_project, *SERVER_PLACES) for entry in entries(source, place)]
    is_off = switched_off(source)
    return [
        Entry(entry.path, entry.settings | {"disabled": True})
        if entry.from_client and is_off(str(entry.path[-1]))
        else entry
        for entry in found
    ]


def copy_server(entry: Entry, source: ConfigDocument, draft: ConfigDraft, stash: Stash) -> None:
    """Raises ConfigError with the reason for leaving it out."""
    settings = entry.settings
    if problem := beyond_us(settings):
        raise ConfigError(problem)
    # No client gives such text to a shell, so copying it must not turn it into something that runs.
    is_clients_own = source.project is not None or source.path.name in (".mcp.json", "mcp.json", "settings.json")
    if entry.from_client and (
        problem := editors_command(
            settings, entry.path, any_command=is_clients_own or entry.path[0] in ("servers", "mcp")
        )
    ):
        raise ConfigError(problem)
    if mistakes := mistakes_of(entry):
        raise source.error(mistakes)
    if is_codeweir(settings) or settings["name"].lower() == APP:
        raise ConfigError("it is Codeweir itself.")
    draft.check(settings)
    settings = {"name": settings["name"]} | moved(settings, source.folder, draft.document.folder)
    written = source.at(entry.path)
    if written and "${workspaceFolder}" in str(written.value) and source.folder == draft.document.folder:
        settings = map_strings(settings, lambda _, text: text.replace(escape(str(source.folder)), "${workspaceFolder}"))
    draft.add(stash.without_secrets(settings))
    stash.notes += _steps(settings, written.value if written else {})


def _steps(settings: Settings, written: Settings) -> Iterator[str]:
    name = settings["name"]
    for prompt in dict.fromkeys(re.findall(r"\$\{input:([^}]+)\}", str(written))):
        if variable_name(prompt) not in os.environ:
            yield f'{name}: set {variable_name(prompt)} where the gateway starts; VS Code asked for it as "{prompt}".'
    if settings.get("disabled"):
        yield f'{name} is disabled: it is turned off, or not approved, in its client. To use it, remove "disabled".'
    if "headersHelper" in written:
        yield f'{name}: headersHelper was left out. Give each header a "${{command:...}}" instead.'
