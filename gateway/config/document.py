"""A configuration file as it is written: its text, its encoding and where its servers stand."""

import json
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.config import jsonc
from gateway.settings.key_paths import KeyPath
from hosting.errors import UserError

MAX_MEGABYTES = 1
SERVER_PLACES: tuple[KeyPath, ...] = (
    ("servers",),
    ("mcpServers",),
    ("mcp", "servers"),
    ("mcp_servers",),
    ("context_servers",),
)
_CLIENT_FOLDERS = (".vscode", ".cursor", ".codex", ".gemini", ".zed")


class ConfigError(UserError):
    """Names the file, the key and the fix, and never a value."""


@dataclass(frozen=True)
class ConfigDocument:
    """A parsed file that knows the line of each key. What cannot be read raises `ConfigError`."""

    path: Path
    text: str
    encoding: str
    root: jsonc.JsonNode
    project: Path | None = None
    """Stands in for the file's own folder."""

    @classmethod
    def read(cls, path: Path, max_megabytes: int = MAX_MEGABYTES) -> "ConfigDocument":
        try:
            with path.open("rb") as file:
                raw = file.read(max_megabytes * 2**20 + 1)
        except FileNotFoundError:
            raise ConfigError(f"{path} does not exist. Check the path, or make it with `codeweir init`.") from None
        except OSError as error:
            raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
        if len(raw) > max_megabytes * 2**20:
            raise ConfigError(f"{path} is larger than the limit of {max_megabytes} MB.")
        encoding = json.detect_encoding(raw)
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
        return cls(path, text, encoding, _toml(path, text)) if _is_toml(path) else cls.parse(path, text, encoding)

    @classmethod
    def parse(cls, path: Path, text: str, encoding: str = "utf-8") -> "ConfigDocument":
        if _is_toml(path):
            raise ConfigError(f"{path} is TOML, which Codeweir reads but does not edit. Change it by hand.")
        try:
            root = jsonc.parse(text)
        except jsonc.JsonError as error:
            raise ConfigError(f"{path}, {error}") from None
        if root.start == root.end:
            raise ConfigError(f'{path} is empty. The least that Codeweir\'s own can hold is {{"servers": []}}.')
        if not isinstance(root.value, dict):
            raise ConfigError(f'{path} must hold an object, such as {{"servers": [...]}}.')
        return cls(path, text, encoding, root)

    @property
    def folder(self) -> Path:
        """What relative paths start from: the file's folder, or the project of an editor's own folder."""
        parent = self.path.parent
        return self.project or (parent.parent if parent.name in _CLIENT_FOLDERS else parent)

    def at(self, path: Sequence[str | int]) -> jsonc.JsonNode | None:
        node: jsonc.JsonNode | None = self.root
        for key in path:
            node = node and node.children.get(key)
        return node

    def error(self, mistakes: Sequence[tuple[KeyPath, str]]) -> ConfigError:
        """Each mistake is a key and what is wrong with it."""
        lines = [f"{self._place(path)}: {message}" for path, message in mistakes[:10]]
        more = [f"... and {len(mistakes) - len(lines)} more."] if len(mistakes) > len(lines) else []
        return ConfigError("\n".join(lines + more))

    def _place(self, path: KeyPath) -> str:
        return str(self.path) if _is_toml(self.path) else f"{self.path}, line {self._line(path)}"

    def _line(self, path: KeyPath) -> int:
        node = self.at(path)
        return jsonc.line_at(self.text, node.start) if node else self._line(path[:-1])


def _is_toml(path: Path) -> bool:
    return path.suffix == ".toml"


def _toml(path: Path, text: str) -> jsonc.JsonNode:
    """Its nodes have values, but their positions are not those in `text`."""
    try:
        return jsonc.parse(json.dumps(tomllib.loads(text), default=str))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    except (jsonc.JsonError, ValueError, RecursionError):
        raise ConfigError(f"{path} is nested too deeply, or holds a number that is out of range.") from None
