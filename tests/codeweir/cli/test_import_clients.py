"""Each client's files, where that client keeps them."""

import subprocess
import sys
from pathlib import Path

import pytest

from gateway.secrets.masking import Masker
from gateway.secrets.resolving import resolve_server
from tests.codeweir.cli.test_servers import URL, codeweir, project, save, servers  # noqa: F401

CODEX = f"""
model = "any"
[mcp_servers.local]
command = "tool"
args = ["--header", "${{AUTH}}", "${{command:echo hi}}"]
env_vars = ["REGION"]
env = {{ MODE = "fast" }}
disabled_tools = ["erase"]
startup_timeout_sec = 20
[mcp_servers.local.tools.read]
approval_mode = "approve"
[mcp_servers.web]
url = "{URL}"
bearer_token_env_var = "WEB_TOKEN"
http_headers = {{ X-Team = "blue" }}
env_http_headers = {{ X-Region = "REGION" }}
[mcp_servers.off]
command = "tool"
enabled = false
"""


def write(path, text):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture(params=["imported", "loaded"])
def read(request, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("WEB_TOKEN", "from-the-environment")

    def read(client, path):
        if request.param == "loaded":
            return servers(path)
        codeweir("import", client)
        return servers()

    return read


async def test_codex(read):
    found = read("codex", write("~/.codex/config.toml", CODEX))
    local, web = [await resolve_server(found[name], Masker()) for name in ("local", "web")]
    assert local.args == ("--header", "${AUTH}", "${command:echo hi}")
    assert (local.env, local.exclude, local.connect_timeout_s) == ({"REGION": "north", "MODE": "fast"}, ("erase",), 20)
    assert (web.auth.token, web.headers) == ("from-the-environment", {"X-Team": "blue", "X-Region": "north"})
    assert found["off"].disabled and not local.disabled


async def test_gemini(read):
    entry = {"command": "sh", "args": ["-c", "a $REGION $own $1"], "env": {"A": "$REGION/${REGION}"}, "trust": True}
    web = {"httpUrl": URL, "headers": {"Authorization": "Bearer $WEB_TOKEN"}}
    settings = {"telemetry": {"target": "local"}, "ui": {}, "mcpServers": {"local": entry, "web": web}}
    found = read("gemini", save("~/.gemini/settings.json", settings))
    local, web = [await resolve_server(found[name], Masker()) for name in ("local", "web")]
    assert (local.args, local.env) == (("-c", "a north $own $1"), {"A": "north/north"})
    assert web.headers == {"Authorization": "Bearer from-the-environment"}


def test_zed(read):
    entries = {
        "flat": {"source": "custom", "command": "a", "args": ["1"]},
        "nested": {"command": {"path": "b", "args": ["2"], "env": None}, "settings": {}},
        "web": {"url": URL, "enabled": False},
        "extension": {"settings": {"database_url": "x"}},
    }
    found = read(
        "zed", save("~/.config/zed/settings.json", {"telemetry": {"metrics": False}, "context_servers": entries})
    )
    assert [(found[name].command, found[name].args) for name in ("flat", "nested")] == [("a", ("1",)), ("b", ("2",))]
    assert found["web"].disabled
    assert "extension" not in found or "extension of Zed" in found["extension"].problem


def test_a_dollar_is_text_in_other_clients_files():
    path = save("any.json", {"mcpServers": {"a": {"command": "x", "args": ["$HOME"]}}})
    assert servers(path)["a"].args == ("$HOME",)


def test_toml_is_never_edited_and_its_mistakes_are_named():
    path = write("config.toml", CODEX)
    for command in (("add", "new", URL, "--force"), ("remove", "web")):
        assert "does not edit" in codeweir(*command, "--config", path, status=1)
    assert path.read_text() == CODEX
    assert "not valid TOML" in codeweir("import", write("broken.toml", "[mcp_servers"), status=1)


def test_what_codex_does_not_trust_and_gemini_has_switched_off_stays_off():
    write(".codex/config.toml", '[mcp_servers.a]\ncommand = "x"')
    save("~/.gemini/settings.json", {"mcpServers": {"Off": {"command": "x"}, "on": {"command": "x"}}})
    save("~/.gemini/mcp-server-enablement.json", {"off": {"enabled": False}})
    codeweir("import")
    assert [servers()[name].disabled for name in ("a", "Off", "on")] == [True, True, False]
    write("~/.codex/config.toml", f"[projects.'{Path.cwd()}']\ntrust_level = 'trusted'")
    codeweir("remove", "a")
    codeweir("import", "codex")
    assert not servers()["a"].disabled


@pytest.mark.parametrize("checkout", [".", "../worktree"])
def test_a_projects_servers_are_found_from_a_subfolder(checkout, monkeypatch):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../worktree"):
        subprocess.run([*git, *command.split()], check=True)
    root = Path(checkout).resolve()
    state = {"mcpServers": {"local": {"url": URL}}, "enabledMcpjsonServers": ["shared"]}
    save("~/.claude.json", {"projects": {str(Path.cwd()): state}})
    save(root / ".mcp.json", {"mcpServers": {"shared": {"command": "node", "args": ["server.js"]}}})
    save(root / ".cursor/mcp.json", {"mcpServers": {"cursor": {"command": "x", "args": ["${workspaceFolder}"]}}})
    write(root / "server.js", "")
    monkeypatch.chdir(write(root / "src/deep/a.py", "").parent)
    codeweir("import")
    found = servers()
    assert (found["local"].url, found["cursor"].args) == (URL, (str(root),))
    assert (found["shared"].cwd, found["shared"].disabled) == (str(root), False)


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        (sys.platform, "~/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming"),
        ("darwin", "~/Library/Application Support"),
    ],
)
def test_claude_desktop_as_a_windows_package_and_on_a_mac_with_xdg_set(platform, folder, monkeypatch):
    save(f"{folder}/Claude/claude_desktop_config.json", {"mcpServers": {"desktop": {"url": URL}}})
    monkeypatch.setattr(sys, "platform", platform)
    assert "Imported desktop" in codeweir("import", "claude-desktop")


def test_another_projects_servers_are_named_but_not_copied():
    projects = {"/srv/shop": {"mcpServers": {"shop": {"url": URL}}}, "/srv/blog": {"mcpServers": {}}}
    save("~/.claude.json", {"projects": projects, "mcpServers": {"everywhere": {"url": URL}}})
    told = codeweir("import", "claude-code")
    assert "/srv/shop has servers of its own" in told
    assert "blog" not in told
    assert "shop" not in servers()
