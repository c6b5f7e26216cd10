"""The real clients, each set up in an empty home to talk to a scripted model and to nobody else."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.clients.model_apis import AnthropicMessages, GeminiContent, OpenAIResponses

ROOT = Path(__file__).parents[2]
KEY = "made-up-key-for-a-scripted-model"
PROMPT = "Do the job."


class DialogKeys(NamedTuple):
    """What a person presses in a client's approval dialog."""

    approve: tuple
    deny: tuple
    dismiss: tuple
    pick_and_grant: tuple
    """Of two calls, it leaves out the second, and approves for the rest of the run."""


class ClientProgram:
    """One client, with a home and a project folder of its own. It inherits nothing from our environment."""

    def __init__(self, programs, folder, model_url):
        self.home, self.project = folder / "home", folder / "project"
        self.home.mkdir()
        self.project.mkdir()
        node = Path(os.environ.get("CODEWEIR_TEST_NODE") or shutil.which("node"))
        path = f"{programs}:{node.parent}:{os.defpath}"
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", "TERM": "xterm-256color"}
        # Left unset, Codex looks for the person's own session bus, where their keychain is.
        self.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={folder}/no-bus"
        self.set_up(model_url)

    def connect(self):
        """Runs the README's own line."""
        (line,) = re.findall(rf"^\| {self.name} \| `(.+)` \|$", (ROOT / "README.md").read_text(), re.M)
        self._run(*shlex.split(line))

    def version(self):
        return re.search(r"\d+\.\d+\.\d+", self._run(self.interactive[0], "--version"))[0]

    def _run(self, *command):
        options = {"cwd": self.project, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": 120}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{shlex.join(command)}: {done.stdout}{done.stderr}"
        return done.stdout

    def _write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)


class ClaudeCode(ClientProgram):
    name = "Claude Code"
    api = AnthropicMessages
    interactive = ("claude", PROMPT, "--permission-mode", "manual", "--allowedTools", "mcp__codeweir")
    headless = (*interactive, "--print")
    dialog = DialogKeys(
        approve=("Space", "Down", "Down", "Enter"),
        deny=("Down", "Down", "Right", "Enter"),
        dismiss=("Escape",),
        pick_and_grant=("Space", "Down", "Down", "Space", "Down", "Right", "Down", "Space", "Down", "Enter"),
    )

    def set_up(self, model_url):
        self.env |= {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_AUTH_TOKEN": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        self._write(".claude.json", json.dumps({"hasCompletedOnboarding": True, "projects": trusted}))


class Codex(ClientProgram):
    name = "Codex"
    api = OpenAIResponses
    _allowed = ("-c", 'mcp_servers.codeweir.default_tools_approval_mode="approve"')
    interactive = ("codex", *_allowed, PROMPT)
    headless = ("codex", "exec", "--skip-git-repo-check", *_allowed, PROMPT)
    dialog = DialogKeys(
        approve=("Up", "Enter", "Enter"),
        deny=("Enter", "Enter"),
        dismiss=("Escape",),
        pick_and_grant=("Up", "Enter", "Enter", "Down", "Enter", "Down", "Enter"),
    )

    def set_up(self, model_url):
        self.env["SCRIPTED_KEY"] = KEY
        settings = f"""
            model = "scripted"
            model_provider = "scripted"
            model_providers.scripted = {{ name = "scripted", base_url = "{model_url}/v1", env_key = "SCRIPTED_KEY" }}
            projects."{self.project}".trust_level = "trusted"
            check_for_update_on_startup = false
            cli_auth_credentials_store = "file"
            mcp_oauth_credentials_store = "file"
            analytics.enabled = false
            feedback.enabled = false
            features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }}
        """
        self._write(".codex/config.toml", settings)


class GeminiCli(ClientProgram):
    name = "Gemini CLI"
    api = GeminiContent
    interactive = ("gemini", "--prompt-interactive", PROMPT)
    headless = ("gemini", "--prompt", PROMPT)
    dialog = None

    def set_up(self, model_url):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": model_url, "GEMINI_API_KEY": KEY, "GEMINI_FORCE_FILE_STORAGE": "true"}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self._write(".gemini/settings.json", json.dumps(settings))
        self._write(".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))
        rule = '[[rule]]\nmcpName = "codeweir"\ntoolName = "*"\ndecision = "allow"\npriority = 100\n'
        self._write(".gemini/policies/codeweir.toml", rule)
