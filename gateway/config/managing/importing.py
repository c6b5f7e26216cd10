"""Finds the servers that MCP clients are configured with."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from gateway.config.dialects import Settings, beyond_us, editors_command, is_codeweir
from gateway.config.document import SERVER_PLACES, ConfigDocument, ConfigError
from gateway.config.managing.editing import ConfigDraft, moved
from gateway.config.managing.extract_secrets import Stash
from gateway.config.managing.switches import (
    MAX_MEGABYTES,
    applications_folder,
    claude_state_file,
    codex_folder,
    gemini_folder,
    project_folders,
    project_keys,
    switched_off,
)
from gateway.config.servers import Entry, entries, mistakes_of
from gateway.secrets.references import escape, variable_name
from gateway.settings.key_paths import map_strings
from hosting.paths import APP

_PROJECT_FILES = {
    "claude-code": [".mcp.json"],
    "claude-desktop": [],
    "codex": [".codex/config.toml"],
    "cursor": [".cursor/mcp.json"],
    "gemini": [".gemini/settings.json"],
    "vscode": [".vscode/mcp.json", ".vscode/settings.json"],
    "zed": [".zed/settings.json"],
}
CLIENTS = tuple(_PROJECT_FILES)


def usual_files(client: str) -> list[Path]:
    """Those that exist, the project's before the user's."""
    users = _users_files()[client]
    projects = [folder / name for folder in project_folders(Path.cwd()) for name in _PROJECT_FILES[client]]
    return [file for file in dict.fromkeys(projects + users) if file.is_file()]


def _users_files() -> dict[str, list[Path]]:
    home, applications = Path.home(), applications_folder()
    # Windows gives a packaged program a private copy of the roaming folder.
    packages = Path(os.environ.get("LOCALAPPDATA") or home / "AppData" / "Local") / "Packages"
    desktops = [*sorted(packages.glob("*Claude_*/LocalCache/Roaming")), applications]
    editors = [applications / edition / "User" for edition in ("Code", "Code - Insiders")]
    zed = {"win32": applications / "Zed", "darwin": home / ".config" / "zed"}.get(sys.platform, applications / "zed")
    return {
        "claude-code": [claude_state_file()],
        "claude-desktop": [folder / "Claude" / "claude_desktop_config.json" for folder in desktops],
        "codex": [codex_folder() / "config.toml"],
        "cursor": [home / ".cursor" / "mcp.json"],
        "gemini": [gemini_folder() / "settings.json"],
        "vscode": [folder / name for folder in editors for name in ("mcp.json", "settings.json")],
        "zed": [zed / "settings.json"],
    }


def read_source(path: Path) -> ConfigDocument:
    """In a client's file for all projects, paths are relative to the one that is open."""
    document = ConfigDocument.read(path.expanduser().absolute(), MAX_MEGABYTES)
    if not any(document.path in files for files in _users_files().values()):
        return document
    return dataclasses.replace(document, project=project_folders(Path.cwd())[-1])


def servers_in(source: ConfigDocument) -> list[Entry]:
    this_project = [("projects", key, "mcpServers") for key in project_keys(Path.cwd())]
    found = [entry for place in (*this_project, *SERVER_PLACES) for entry in entries(source, place)]
    is_off = switched_off(source)
    return [
        Entry(entry.path, entry.settings | {"disabled": True})
        if entry.from_client and is_off(str(entry.path[-1]))
        else entry
        for entry in found
    ]


def other_projects(source: ConfigDocument) -> list[str]:
    """The folders for which Claude Code's file has servers that `servers_in` leaves out."""
    projects = source.at(("projects",))
    states = projects.value if projects and isinstance(projects.value, dict) else {}
    having = (folder for folder, state in states.items() if isinstance(state, dict) and state.get("mcpServers"))
    here = project_keys(Path.cwd())
    return [folder for folder in having if folder not in here]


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
