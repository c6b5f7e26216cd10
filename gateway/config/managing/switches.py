"""Which servers a person has turned off in an MCP client, or never approved. Clients keep that apart from the list."""

import contextlib
import json
import os
import re
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import platformdirs

from gateway.config.document import ConfigDocument, ConfigError

MAX_MEGABYTES = 32  # Claude Code keeps its history in the same file

IsOff = Callable[[str], bool]


def claude_state_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def gemini_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def applications_folder() -> Path:
    """Where desktop programs keep their settings. On macOS they ignore XDG_CONFIG_HOME, and platformdirs does not."""
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return platformdirs.user_config_path(roaming=True)


def project_folders(folder: Path) -> list[Path]:
    """From `folder` up to the root of its repository, if it is in one."""
    chain = [folder, *folder.parents]
    return chain[: next((depth for depth, above in enumerate(chain) if os.path.exists(above / ".git")), 0) + 1]


def project_keys(folder: Path) -> list[str]:
    """What a client may have filed this folder's project under. A worktree goes by its main checkout."""
    root = project_folders(folder)[-1]
    places = [folder, folder.resolve(), root]
    with contextlib.suppress(OSError, ValueError):
        git_folder = (root / (root / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        if git_folder.parent.name == "worktrees":
            places.append(git_folder.parent.parent.parent)
    return list(dict.fromkeys(key for place in places for key in (str(place), place.as_posix())))


def switched_off(source: ConfigDocument) -> IsOff:
    """Judges the names of this file's servers."""
    path = source.path
    if path.name == ".mcp.json":
        return _claude_code(_object_in(claude_state_file()), path.parent, needs_approval=True)
    if source.at(["mcp_servers"]):
        is_projects = path.parent.name == ".codex" and path.parent != codex_folder()
        is_off = is_projects and not _codex_trusts(path.parent.parent)
        return lambda _: is_off
    if path.name == ".claude.json" or source.at(["projects"]):
        return _claude_code(source.root.value, Path.cwd(), needs_approval=False)
    if path.parent.name == ".cursor":
        return _cursor(None if path.parent.parent == Path.home() else path.parent.parent)
    if path.parent.name in (".vscode", "User"):
        return _vs_code(path.parent.parent if path.parent.name == ".vscode" else None)
    return _gemini(source)


def _codex_trusts(folder: Path) -> bool:
    projects = _object_in(codex_folder() / "config.toml").get("projects")
    levels = (_member(_member(projects, key), "trust_level") for key in project_keys(folder))
    return next(filter(None, levels), None) == "trusted"


def _gemini(source: ConfigDocument) -> IsOff:
    files, switches = [source.root.value], {}
    if source.path.parent.name == ".gemini":
        files += [_object_in(folder / "settings.json") for folder in (gemini_folder(), Path.cwd() / ".gemini")]
        switches = _object_in(gemini_folder() / "mcp-server-enablement.json")
    allowed, excluded = (
        [name for file in files for name in _list(file.get("mcp"), key)] for key in ("allowed", "excluded")
    )
    return lambda name: (
        name in excluded
        or (bool(allowed) and name not in allowed)
        or _member(switches.get(name.lower().strip()), "enabled") is False
    )


def _claude_code(state: dict[str, Any], folder: Path, *, needs_approval: bool) -> IsOff:
    places = dict.fromkeys(map(Path, project_keys(folder)))
    projects = [_member(state.get("projects"), key) for key in project_keys(folder)]
    user = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    own = [state, *projects, _object_in(user / "settings.json")]
    own += [_object_in(place / ".claude" / "settings.local.json") for place in places]
    shared = [_object_in(place / ".claude" / "settings.json") for place in places]
    # A repository's own file can approve its servers only once the person has trusted the folder.
    approving = own + shared if any(_member(project, "hasTrustDialogAccepted") for project in projects) else own

    def names(key: str, among: list[Any]) -> set[str]:
        items = (item for settings in among for item in _list(settings, key))
        return {_plain(str(_member(item, "serverName") or item)) for item in items}

    off = names("disabledMcpServers", own + shared) | names("deniedMcpServers", own + shared)
    if not needs_approval:
        return lambda name: _plain(name) in off
    off |= names("disabledMcpjsonServers", own + shared)
    approved = names("enabledMcpjsonServers", approving)
    approves_all = any(_member(settings, "enableAllProjectMcpServers") is True for settings in approving)
    return lambda name: _plain(name) in off or not (approves_all or _plain(name) in approved)


def _cursor(project: Path | None) -> IsOff:
    here = project or Path.cwd()
    keys = ("cursor/disabledGlobalMcpServers", "cursor/disabledMcpServers")
    off = [item for key in keys for item in _editor_state("Cursor", here, key)]
    approved = [
        str(item).rsplit(":", 1)[0] for item in _editor_state("Cursor", here, "cursor/approvedProjectMcpServers")
    ]
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(here)).strip("-")
    off_in_terminal = _json_in(Path.home() / ".cursor" / "projects" / slug / "mcp-disabled.json")

    def is_off(name: str) -> bool:
        known_as = f"project-0-{project.name}-{name}" if project else f"user-{name}"
        unapproved = bool(project and approved) and known_as not in approved
        return known_as in off or unapproved or (isinstance(off_in_terminal, list) and name in off_in_terminal)

    return is_off


def _vs_code(project: Path | None) -> IsOff:
    editions = ("Code - Insiders", "Code")
    pairs = [pair for name in editions for pair in _editor_state(name, project or Path.cwd(), "mcp.enablement")]
    enabled = {str(pair[0]): pair[-1] for pair in pairs if isinstance(pair, list) and pair}
    return lambda name: enabled.get(f"mcp.config.{'ws0' if project else 'usrlocal'}.{name}") is False


def _editor_state(editor: str, project: Path, key: str) -> list[Any]:
    """The items of a list that VS Code or a fork of it has stored: the user's, then this project's."""
    user = applications_folder() / editor / "User"
    workspaces = [
        file.parent
        for file in user.glob("workspaceStorage/*/workspace.json")
        if unquote(str(_member(_json_in(file), "folder"))).casefold() == unquote(project.as_uri()).casefold()
    ]
    items: list[Any] = []
    for folder in (user / "globalStorage", *workspaces):
        address = f"{(folder / 'state.vscdb').as_uri()}?mode=ro"
        with (
            contextlib.suppress(sqlite3.Error, ValueError, TypeError),
            contextlib.closing(sqlite3.connect(address, uri=True)) as database,
        ):
            for (value,) in database.execute("SELECT value FROM ItemTable WHERE key = ?", (key,)):
                items += json.loads(value)
    return items


def _object_in(file: Path) -> dict[str, Any]:
    try:
        return dict(ConfigDocument.read(file, MAX_MEGABYTES).root.value)
    except ConfigError:
        return {}


def _json_in(file: Path) -> object:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _member(value: object, key: str) -> object:
    return value.get(key) if isinstance(value, dict) else None


def _list(settings: object, key: str) -> list[Any]:
    items = _member(settings, key)
    return items if isinstance(items, list) else []


def _plain(name: str) -> str:
    """Claude Code compares names in this form."""
    return re.sub(r"[^\w-]", "_", name)
