import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from gateway.config.loading import load_config
from gateway.secrets.masking import MARKER, Masker
from gateway.secrets.resolving import MissingSecret, resolve_server
from tests.support.keychain import NO_KEYCHAIN, keychain_environment

SECRET = "Zq7-planted-81Xk"
URL = "https://example.com/mcp"
BUILTINS = ["mimir", "mnemosyne", "mimesis"]
CODEWEIR = Path(sys.executable).with_name("codeweir")
WITH_SECRETS = {
    "env": {"command": "x", "env": {"API_KEY": f"{SECRET}1", "MODE": "fast", "DB": f"postgres://me:{SECRET}2@db/a"}},
    "args": {"command": f"x --token {SECRET}3 --verbose ghp_planted0123456789abcdefghij"},
    "web": {"url": f"{URL}?key={SECRET}4&a=1", "headers": {"Authorization": f"Bearer {SECRET}5", "X-Team": "blue"}},
    "hook": {"url": "https://example.com/s/planted0123456789abcdefghij/mcp"},
    "short": {"command": "x", "env": {"PASSWORD": "planted"}},
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty current folder and home, on a machine with no keychain."""
    for name in ("HOME", "USERPROFILE", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home/.config"))
    monkeypatch.setenv("CODEWEIR_CONFIG_DIR", str(tmp_path / "home/.config/codeweir"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    for name, value in NO_KEYCHAIN.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def codeweir(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def save(path, content):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))
    return path


def servers(path=None):
    return {server.name: server for server in load_config(path).config.servers}


def test_init_writes_the_builtins_and_never_overwrites():
    codeweir("init")
    assert list(servers(Path("codeweir.json"))) == BUILTINS
    assert "exists already" in codeweir("init", status=1)
    Path("codeweir.json").rename("pctx.json")
    assert "pctx.json exists already" in codeweir("init", status=1)
    codeweir("init", "--user")
    assert load_config(None, stdio=True).path


def test_the_first_edit_keeps_the_builtins_that_were_in_force():
    codeweir("remove", "mimesis")
    codeweir("add", "files", "--force", "-e", "MODE=a=b", "--", "npx", "-y", "server")
    assert list(servers()) == ["mimir", "mnemosyne", "files"]
    assert (servers()["files"].args, servers()["files"].env) == (("-y", "server"), {"MODE": "a=b"})


@pytest.mark.parametrize("command", [["add", "web", URL, "--force"], ["import", "client.json"]])
def test_making_a_file_that_stdio_gateways_do_not_read_says_so(command):
    save("client.json", {"mcpServers": {"web": {"url": URL}}})
    assert "use --user" in codeweir(*command)
    assert "--stdio" not in codeweir(*command, "--user")
    assert "--stdio" not in codeweir(*command, "--config", "other.json")
    assert "--stdio" not in codeweir("add", "second", URL, "--force")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{\r\n\t// Ours.\r\n\t"servers": [\r\n\t\t{"name": "é", "command": "x"} // kept\r\n\t]\r\n}\r\n',
        '{\n  "mcpServers": {\n    "é": {\n      "command": "x", /* kept */\n    },\n  },\n  "theme": "dark"\n}',
        '{"inputs": [], "servers": {"é": {"command": "x"}}}',
    ],
)
def test_adding_and_removing_leave_a_file_byte_for_byte_as_it_was(text, encoding):
    real, link = Path("real.json"), Path("codeweir.json")
    real.write_bytes(text.encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    codeweir("add", "web", URL, "--bearer", "${env:T}", "-H", "X-Team: blue", "--force")
    assert (servers()["web"].url, servers()["web"].headers["X-Team"]) == (URL, "blue")
    codeweir("remove", "web")
    assert real.read_bytes() == text.encode(encoding)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_clients_file_gets_an_entry_that_the_client_can_read():
    path = save(".mcp.json", {"mcpServers": {}})
    codeweir("add", "web", URL, "--bearer", "${T}", "--force", "--config", path)
    entry = {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${T}"}}
    assert json.loads(path.read_text()) == {"mcpServers": {"web": entry}}


def test_add_writes_oauth_settings():
    codeweir("add", "a", URL, "--oauth", "--scope", "read", "--force")
    client = ["--client-id", "me", "--client-secret", SECRET, "--issuer", "https://id.example.com"]
    codeweir("add", "b", URL, "--client-credentials", *client, "--force")
    assert (servers()["a"].auth.type, servers()["a"].auth.scopes) == ("oauth", ("read",))
    assert servers()["b"].auth.client_secret == "${env:B_CLIENT_SECRET}"


def test_a_relative_path_keeps_its_meaning_in_a_file_elsewhere(project):
    Path("server.py").touch()
    codeweir("add", "local", "--user", "--force", "--", "python", "server.py")
    assert servers()["local"].cwd == str(project)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "Mimir", URL], 'already has a server "mimir"'),
        (["add", "Gateway", URL], "the gateway itself"),
        (["add", "a"], "Give one of these"),
        (["add", "a", "npx", "-y", "b"], "put -- before the command"),
        (["add", "a", "example.com/mcp", "--bearer", SECRET], "starts with https://"),
        (["add", "a", URL, "--env", "A=1"], "are for a command"),
        (["add", "a", URL, "--header", SECRET], "--header takes NAME:VALUE"),
        (["add", "a", URL, "--client-id", "me"], "needs `issuer`"),
        (["remove", "mimr"], 'Did you mean "mimir"?'),
        (["import"], "Found no servers"),
        (["import", "absent.json"], "does not exist"),
        (["reload"], "no configuration file"),
    ],
)
def test_a_refused_command_says_why_and_writes_nothing(project, arguments, message):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code
    assert message in result.output
    assert SECRET not in result.output
    assert list(project.iterdir()) == []


def test_a_broken_entry_can_be_removed():
    save("codeweir.json", {"servers": [{"name": "bad", "comand": "x"}]})
    codeweir("remove", "bad")
    assert servers() == {}


def test_commands_at_once_lose_no_server():
    processes = [subprocess.Popen([CODEWEIR, "add", name, URL, "--force"], stdout=subprocess.DEVNULL) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert set(servers()) == {*BUILTINS, *"abc"}


def test_import_finds_each_clients_files_and_skips_codeweir_and_repeats(project):
    def one(name):
        return {name: {"command": name, "args": ["${workspaceFolder}/a"]}}

    own = {"gateway": {"command": "/opt/bin/codeweir", "args": ["start", "--stdio"]}, "codeweir": {"url": URL}}
    applications = "~/Library/Application Support" if sys.platform == "darwin" else "~/.config"
    projects = {str(project): {"mcpServers": one("local")}, "/other": {"mcpServers": one("foreign")}}
    save(f"{applications}/Claude/claude_desktop_config.json", {"mcpServers": one("desktop") | own})
    save("~/.claude.json", {"numStartups": 3, "mcpServers": one("code"), "projects": projects})
    save("~/.cursor/mcp.json", {"mcpServers": one("cursor") | one("code") | {"bad": {"args": []}}})
    save(f"{applications}/Code/User/settings.json", {"editor.tabSize": 2, "mcp": {"servers": one("settings")}})
    save(".vscode/mcp.json", {"servers": {"vs": {"command": "x", "env": {"KEY": "${input:vs-key}"}}}})
    Path(".mcp.json").write_text("{broken")

    output = codeweir("import")
    assert list(servers()) == [*BUILTINS, "local", "code", "desktop", "cursor", "vs", "settings"]
    assert servers()["cursor"].args == (f"{project}/a",)
    assert str(project) not in Path("codeweir.json").read_text()
    for line in ("gateway: it is Codeweir itself", "Skipped code:", "Skipped bad:", "set VS_KEY", ".mcp.json, line 1"):
        assert line in output


def test_import_can_pick_servers_from_a_file(tmp_path):
    source = save(tmp_path / "any.json", {"mcpServers": {"a": {"url": URL}, "b": {"command": "x", "envFile": ".env"}}})
    assert "There are: a, b" in codeweir("import", source, "--only", "c", status=1)
    codeweir("import", source, "--only", "b")
    imported = json.loads(Path("codeweir.json").read_text())["servers"][3:]
    assert imported == [{"name": "b", "command": "x", "env_file": str(tmp_path / ".env")}]


async def test_with_no_keychain_secrets_become_variables_that_restore_the_same_servers(project, monkeypatch):
    source = save("client.json", {"mcpServers": WITH_SECRETS})
    output = codeweir("import", source)
    assert "planted" not in Path("codeweir.json").read_text() + output
    variables = {
        "ENV_API_KEY": f"{SECRET}1",
        "ENV_PASSWORD": f"{SECRET}2",
        "ARGS_TOKEN": f"{SECRET}3",
        "ARGS_TOKEN_2": "ghp_planted0123456789abcdefghij",
        "WEB_KEY": f"{SECRET}4",
        "WEB_AUTHORIZATION": f"{SECRET}5",
        "HOOK_TOKEN": "planted0123456789abcdefghij",
        "SHORT_PASSWORD": "planted",
    }
    for name, value in variables.items():
        assert f"set {name} to" in output
        monkeypatch.setenv(name, value)
    masker = Masker()
    for name, original in servers(source).items():
        assert await resolve_server(servers()[name], masker) == original
    assert masker.mask(variables["HOOK_TOKEN"]) == MARKER


def test_a_secret_in_a_default_is_not_copied_either():
    entry = {"url": URL, "headers": {"Authorization": f"Bearer ${{MINE:-{SECRET}}}", "X-Region": "${REGION:-north}"}}
    assert "Set MINE" in codeweir("import", save("client.json", {"mcpServers": {"a": entry}}))
    assert servers()["a"].headers == {"Authorization": "Bearer ${env:MINE}", "X-Region": "${REGION:-north}"}


def test_with_a_keychain_a_secret_goes_there_and_overwrites_no_other(tmp_path):
    keychain = tmp_path / "keychain"
    environment = os.environ | keychain_environment(keychain, **{"codeweir/WEB_TOKEN": "another project's"})
    subprocess.run([CODEWEIR, "add", "web", URL, "--bearer", SECRET, "--force"], env=environment, check=True)
    assert servers()["web"].auth.token == "${keychain:WEB_TOKEN_2}"
    assert json.loads(keychain.read_text()) == {
        "codeweir/WEB_TOKEN": "another project's",
        "codeweir/WEB_TOKEN_2": SECRET,
    }


def commands(*names):
    return {name: {"command": name} for name in names}


def turned_off():
    return {name for name, server in servers().items() if server.disabled}


def test_what_claude_code_has_rejected_or_not_approved_comes_in_disabled(project):
    choices = {"disabledMcpjsonServers": ["rejected"], "disabledMcpServers": ["paused", "local"]}
    here = choices | {"enabledMcpjsonServers": ["approved"], "mcpServers": commands("local")}
    save("~/.claude.json", {"mcpServers": commands("paused", "mine", "twin"), "projects": {str(project): here}})
    save(".mcp.json", {"mcpServers": commands("rejected", "approved", "unseen", "later") | {"twin": {"command": "x"}}})
    save(".claude/settings.local.json", {"enabledMcpjsonServers": ["later", "rejected"]})
    save(".claude/settings.json", {"enableAllProjectMcpServers": True})
    assert "unseen is disabled" in codeweir("import", "claude-code")
    assert turned_off() == {"rejected", "paused", "local", "unseen"}
    assert servers()["twin"].command == "twin"

    Path("codeweir.json").unlink()
    save("~/.claude.json", {"projects": {str(project): choices | {"hasTrustDialogAccepted": True}}})
    codeweir("import", ".mcp.json")
    assert turned_off() == {"rejected"}


def test_what_an_editor_has_turned_off_comes_in_disabled(project):
    applications = "~/Library/Application Support" if sys.platform == "darwin" else "~/.config"

    def store(editor, key, items):
        folder = f"{applications}/{editor}/User/workspaceStorage/1"
        file = save(f"{folder}/workspace.json", {"folder": project.as_uri()}).with_name("state.vscdb")
        with contextlib.closing(sqlite3.connect(file)) as database, database:
            database.execute("CREATE TABLE ItemTable (key TEXT, value BLOB)")
            database.execute("INSERT INTO ItemTable VALUES (?, ?)", (key, json.dumps(items)))

    save("~/.cursor/mcp.json", {"mcpServers": commands("a", "b")})
    save(".cursor/mcp.json", {"mcpServers": commands("c", "d")})
    save(".vscode/mcp.json", {"servers": commands("e", "f")})
    store("Cursor", "cursor/disabledMcpServers", ["user-a", "project-0-project-c"])
    store("Code", "mcp.enablement", [["mcp.config.ws0.e", False], ["mcp.config.ws0.f", True]])
    codeweir("import")
    assert turned_off() == {"a", "c", "e"}
    assert {"b", "d", "f"} < set(servers())


async def test_an_editors_command_is_never_given_to_a_shell():
    entries = {
        "python": {"command": "${command:python.interpreterPath}", "args": ["server.py"]},
        "spaced": {"command": "x", "env": {"A": "${command:echo ours}"}},
    }
    source = save(".vscode/mcp.json", {"servers": entries})
    assert codeweir("import", "vscode").count("only the editor can run") == 2
    assert list(servers()) == BUILTINS
    with pytest.raises(MissingSecret, match="only the editor can run"):
        await resolve_server(servers(source)["python"], Masker())
    assert (await resolve_server(servers(source)["spaced"], Masker())).env == {"A": "ours"}


def test_import_moves_a_secret_out_by_its_form_and_leaves_ordinary_settings(project):
    env = {"AUTH_HEADER": "Bearer planted0123456789", "JOIN_KEY": "customer_id", "TMUX_SESSION": "deploy-main"}
    server = {"command": "mcp-remote", "args": ["--header", "Authorization:${AUTH_HEADER}"], "env": env}
    output = codeweir("import", save("client.json", {"mcpServers": {"remote": server}}))
    assert "planted" not in Path("codeweir.json").read_text() + output
    assert servers()["remote"].env == env | {"AUTH_HEADER": "Bearer ${env:REMOTE_TOKEN}"}
