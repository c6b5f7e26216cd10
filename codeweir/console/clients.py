"""What to paste into each common client, to connect it."""

import json
import os
import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import NamedTuple

from hosting.paths import config_dir, data_dir
from hosting.toolset import Json

BEARER = "Bearer TOKEN"


class Snippet(NamedTuple):
    client: str
    where: str
    text: str


def snippets(url: str | None, config: Path | None, *, needs_token: bool) -> list[Snippet]:
    """Without `url`, every client starts a gateway of its own."""
    # A desktop application does not get the shell's PATH, and this installation may not be on it anyway.
    program = shutil.which("codeweir", path=sysconfig.get_path("scripts")) or shutil.which("codeweir") or "codeweir"
    arguments = ["start", "--stdio", *(["--config", str(config.absolute())] if config else [])]
    folders = _moved_folders()
    stdio: Json = {"command": program, "args": arguments} | ({"env": folders} if folders else {})
    if url:
        headers = {"headers": {"Authorization": BEARER}} if needs_token else {}
        cursor, gemini = ({key: url} | headers for key in ("url", "httpUrl"))
        code = {"type": "http"} | cursor
        claude = ["--transport", "http", "codeweir", url, *["--header", f"Authorization: {BEARER}"] * needs_token]
        codex: Json = {"url": url} | ({"bearer_token_env_var": "CODEWEIR_TOKEN"} if needs_token else {})
    else:
        gemini = codex = stdio
        cursor = code = {"type": "stdio"} | stdio
        variables = [word for name, folder in folders.items() for word in ("--env", f"{name}={folder}")]
        claude = [*variables, "--transport", "stdio", "codeweir", "--", program, *arguments]
    settings = {key: value for key, value in codex.items() if key != "env"}
    settings |= {f"env.{name}": folder for name, folder in codex.get("env", {}).items()}
    toml = "".join(f"\n{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
    return [
        Snippet(
            "Claude Code",
            "Run in your project's folder, or add `--scope user` for every project",
            shlex.join(["claude", "mcp", "add", *claude]),
        ),
        Snippet("Claude Desktop", "Add to `claude_desktop_config.json`", _file("mcpServers", stdio)),
        Snippet("Cursor", "Add to `~/.cursor/mcp.json`", _file("mcpServers", cursor)),
        # Not a workspace's file, which is committed, token and all.
        Snippet("VS Code", "Add to the file that `MCP: Open User Configuration` opens", _file("servers", code)),
        Snippet("Codex", "Add to `~/.codex/config.toml`", f"[mcp_servers.codeweir]{toml}"),
        Snippet("Gemini CLI", "Add to `~/.gemini/settings.json`", _file("mcpServers", gemini)),
    ]


def _moved_folders() -> dict[str, str]:
    """A client's own gateway does not get this one's variables, and must still find the same database and file."""
    return {
        f"CODEWEIR_{kind}_DIR": str(folder().expanduser().absolute())
        for kind, folder in (("DATA", data_dir), ("CONFIG", config_dir))
        if os.environ.get(f"CODEWEIR_{kind}_DIR") or os.environ.get(f"XDG_{kind}_HOME")
    }


def _file(key: str, server: Json) -> str:
    return json.dumps({key: {"codeweir": server}}, indent=2, ensure_ascii=False)
