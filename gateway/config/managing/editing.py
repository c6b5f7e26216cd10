"""Adds and removes servers in a configuration file, in the format that the file has."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from gateway.config.dialects import ENV_FILE, Settings
from gateway.config.document import SERVER_PLACES, ConfigDocument, ConfigError
from gateway.config.loading import BUILTINS
from gateway.config.managing.layout import appended, without
from gateway.config.servers import Entry, absolute, located_description, mistakes_of, namespace_of
from gateway.config.trust import check_trusted, trust
from gateway.settings.key_paths import KeyPath
from hosting.paths import data_dir
from hosting.text import nearest_key
from stubs.names import GATEWAY


class ConfigDraft:
    """A file being edited. One that does not exist yet starts with the bundled servers."""

    def __init__(self, path: Path) -> None:
        check_trusted([path])  # or an edit of ours would vouch for a script's
        self.is_new = not path.exists()
        self.document = (
            ConfigDocument.parse(path, '{\n  "servers": []\n}\n') if self.is_new else ConfigDocument.read(path)
        )
        for builtin in BUILTINS if self.is_new else ():
            self.add(builtin)

    def _names(self) -> dict[str, KeyPath]:
        """Even those of entries that are broken, so that they can be removed."""
        names = {}
        for place in SERVER_PLACES:
            for key, child in node.children.items() if (node := self.document.at(place)) else ():
                name = child.children.get("name")
                names[key if isinstance(key, str) else str(name and name.value)] = (*place, key)
        return names

    def _rival_of(self, name: str) -> str | None:
        """The server that has this name's namespace."""
        namespace = namespace_of(name).casefold()
        return next((other for other in self._names() if namespace_of(other).casefold() == namespace), None)

    def check(self, settings: Settings) -> None:
        name = settings.get("name", "")
        if mistakes := mistakes_of(Entry(("server",), settings)):
            raise ConfigError(" ".join(message for _, message in mistakes))
        if name == GATEWAY:
            raise ConfigError(f'"{GATEWAY}" is the namespace of the gateway itself. Choose another name.')
        if rival := self._rival_of(name):
            raise ConfigError(f'{self.document.path} already has a server "{rival}". Remove it, or use another name.')

    def add(self, settings: Settings) -> None:
        self.check(settings)
        text = self.document.text
        node = next(filter(None, map(self.document.at, SERVER_PLACES)), None)
        if node is None:
            self._rewrite(appended(text, self.document.root, "servers", []))
            self.add(settings)
        elif isinstance(node.value, list):
            self._rewrite(appended(text, node, None, settings))
        elif isinstance(node.value, dict):
            self._rewrite(appended(text, node, settings["name"], _as_clients_write_it(settings)))
        else:
            raise ConfigError(f"{self.document.path} must have its servers in a list or an object.")

    def remove(self, name: str) -> None:
        names = self._names()
        path = names.get(name) or names.get(self._rival_of(name) or name)
        container = path and self.document.at(path[:-1])
        if not path or not container:
            close = nearest_key(name, names)
            hint = f'Did you mean "{close}"?' if close else f"It has: {', '.join(names) or 'none'}."
            raise ConfigError(f'{self.document.path} has no server "{name}". {hint}')
        self._rewrite(without(self.document.text, container, path[-1]))

    def _rewrite(self, text: str) -> None:
        self.document = ConfigDocument.parse(self.document.path, text, self.document.encoding)


@contextlib.contextmanager
def editing(path: Path) -> Iterator[ConfigDraft]:
    """Saves the draft, whole or not at all. Two commands at once take turns."""
    with FileLock(data_dir() / "editing.lock", mode=0o600):
        draft = ConfigDraft(path)
        before = draft.document.text
        yield draft
        if draft.is_new or draft.document.text != before:
            content = draft.document.text.encode(draft.document.encoding)
            trust(path, content)  # a script may be writing just now
            _replace(path, content)


def moved(settings: Settings, source: Path, target: Path) -> Settings:
    """Keeps the meaning of relative paths in a server that goes from one folder to a file in another."""
    if source == target:
        return settings
    if "command" not in settings:
        return settings | located_description(settings, source)
    words = [settings["command"], *settings.get("args", ())]
    is_local = any(word and not os.path.isabs(word) and os.path.exists(source / word) for word in words)
    paths = {key: settings[key] for key in ("cwd", ENV_FILE) if key in settings}
    return settings | {
        key: absolute(path, source) for key, path in (({"cwd": "."} if is_local else {}) | paths).items()
    }


def _as_clients_write_it(settings: Settings) -> Settings:
    """A client may read the same file."""
    entry = {("envFile" if key == ENV_FILE else key): value for key, value in settings.items() if key != "name"}
    if entry.get("auth", {}).get("type") == "bearer":
        entry["headers"] = entry.get("headers", {}) | {"Authorization": f"Bearer {entry.pop('auth')['token']}"}
    if "url" in entry and "openapi" not in entry:
        entry = {"type": "sse" if entry.pop("transport", None) == "sse" else "http"} | entry
    return entry


def _replace(path: Path, content: bytes) -> None:
    target = path.resolve()  # a link stays a link
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("xb") as file:
            if target.exists():
                shutil.copymode(target, scratch)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            scratch.unlink()
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
