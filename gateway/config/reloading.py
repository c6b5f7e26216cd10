"""Applies a changed configuration to running gateways, when a person asks for it.

Each gateway listens on a loopback port for one line with its own key, and leaves the port and the key in the data
folder. So writing a file starts nothing, a web page or a fetch tool cannot speak the protocol, and no process is
signalled by an id that may since have gone to another.
"""

import asyncio
import contextlib
import hmac
import logging
import math
import os
import secrets
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import msgspec
from pydantic import TypeAdapter, ValidationError

from gateway.config import instances
from gateway.config.document import ConfigDocument, ConfigError
from gateway.config.loading import LoadedConfig, load_config
from gateway.config.trust import held, trust_fresh_edits
from gateway.settings.config import Config, Rule
from hosting.errors import UserError

log = logging.getLogger(__name__)

Apply = Callable[[LoadedConfig], Awaitable[None]]

_APPLIED_OR_INERT = ("servers", "policy", "limits", "scripts", "expose", "name", "version", "description")
_REQUEST_TIMEOUT_S = 5
_ANSWER_TIMEOUT_S = 90  # longer than a secret may take to fetch
_LONGEST_ANSWER_BYTES = 2**20


class Outcome(msgspec.Struct):
    pid: int
    applied: bool
    message: str


class ReloadPort(msgspec.Struct):
    pid: int
    port: int
    key: str
    files: list[str]
    """The file that it uses, or those that it would have used."""


class _Request(msgspec.Struct):
    key: str
    file: str
    asked_at: float = math.inf


async def watch_reloads(loaded: LoadedConfig, apply: Apply) -> None:
    """Answers `codeweir reload` and SIGHUP until cancelled."""
    reloader = _Reloader(loaded, apply)
    hangup = asyncio.Event()
    async with contextlib.AsyncExitStack() as stack:
        # Windows has no SIGHUP, and only the main thread may handle one.
        with contextlib.suppress(AttributeError, RuntimeError, ValueError):
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, hangup.set)
            stack.callback(loop.remove_signal_handler, signal.SIGHUP)
        server = await asyncio.start_server(reloader.answer, "127.0.0.1", 0)
        stack.callback(server.close)
        files = [os.path.realpath(file) for file in reloader.files]  # noqa: ASYNC240
        address = ReloadPort(os.getpid(), server.sockets[0].getsockname()[1], reloader.key, files)
        await stack.enter_async_context(instances.listed(address))
        while await hangup.wait():
            hangup.clear()
            if await reloader.reload(None, time.time()) is None:
                log.warning("There is no configuration file to reload.")


async def reload_gateways(path: Path, asked_at: float | None = None) -> list[Outcome]:
    """Asks each running gateway that uses this file, and this data folder."""
    file = await asyncio.to_thread(os.path.realpath, path)
    addresses = await asyncio.to_thread(lambda: [a for a in instances.running(ReloadPort) if file in a.files])
    outcomes = await asyncio.gather(*(_ask(address, file, asked_at or time.time()) for address in addresses))
    return sorted(filter(None, outcomes), key=lambda outcome: outcome.pid)


class _Reloader:
    """Applies one reload at a time. If one fails, the old configuration stays."""

    def __init__(self, loaded: LoadedConfig, apply: Apply) -> None:
        self.key = secrets.token_hex(16)
        self._first = self._loaded = loaded
        self._apply = apply
        self._turn = asyncio.Lock()

    @property
    def files(self) -> tuple[Path, ...]:
        return (self._loaded.path,) if self._loaded.path else self._loaded.searched

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
            async with asyncio.timeout(_REQUEST_TIMEOUT_S):
                request = msgspec.json.decode(await reader.readline(), type=_Request)
            if hmac.compare_digest(request.key.encode(), self.key.encode()):
                writer.write(msgspec.json.encode(await self.reload(request.file, request.asked_at)) + b"\n")
                await writer.drain()

    async def reload(self, asked: str | None, asked_at: float) -> Outcome | None:
        """None if the file that was asked for is not this gateway's."""
        async with self._turn:
            path = await asyncio.to_thread(self._own_file, asked)
            if path is None:
                return None
            try:
                await asyncio.to_thread(self._trust_edit, path, asked_at)
                loaded = await asyncio.to_thread(load_config, path)
                await self._apply(loaded)
            except Exception as error:
                expected = isinstance(error, UserError)
                cause = str(error) if expected else f"It failed with {type(error).__name__}; see the gateway's log."
                log.error("Kept the old configuration. %s", cause, exc_info=not expected)
                return Outcome(os.getpid(), False, f"kept its old configuration. {cause}")
            message = f"{_changes(self._loaded.config, loaded.config)}."
            if pending := _needing_a_restart(self._first.config, loaded.config):
                message += f" Restart it to apply: {', '.join(pending)}."
            self._loaded = loaded
            log.info("Reloaded %s: %s", path, message)
            return Outcome(os.getpid(), True, f"reloaded: {message}")

    def _trust_edit(self, path: Path, asked_at: float) -> None:
        """Whoever asks has most likely just edited the file. A looser policy is too much to take on that guess."""
        if not held([path]) or _is_as_strict(_policy_in(path), self._loaded.config.policy):
            trust_fresh_edits([path, *self._loaded.env_files], asked_at)

    def _own_file(self, asked: str | None) -> Path | None:
        if asked is not None:
            return next((file for file in self.files if os.path.realpath(file) == asked), None)
        return self._loaded.path or next((file for file in self.files if file.exists()), None)


def _policy_in(path: Path) -> Sequence[Rule]:
    """Without loading the file, which could run the commands in it."""
    try:
        return TypeAdapter(list[Rule]).validate_python(ConfigDocument.read(path).root.value.get("policy", []))
    except (ConfigError, ValidationError):
        return ()


def _is_as_strict(new: Sequence[Rule], old: Sequence[Rule]) -> bool:
    """Whether the old rules are all there, in order, and none that was added lets more through."""
    to_come = list(old)
    for rule in new:
        if to_come and rule == to_come[0]:
            del to_come[0]
        elif rule.action == "allow" or (rule.action == "ask" and any(later.action == "deny" for later in to_come)):
            return False
    return not to_come


def _changes(old: Config, new: Config) -> str:
    before, after = ({server.name: server for server in config.servers} for config in (old, new))
    changed = [name for name in after if before.get(name, after[name]) != after[name]]
    groups = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "changed": changed + [f"the {key}" for key in ("policy", "limits") if getattr(old, key) != getattr(new, key)],
    }
    groups["read"] = ["the scripts folder"] if new.scripts else []
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in groups.items() if names) or "nothing to apply"


def _needing_a_restart(running: Config, new: Config) -> list[str]:
    keys = [
        key
        for key in Config.model_fields
        if key not in _APPLIED_OR_INERT and getattr(running, key) != getattr(new, key)
    ]
    if running.limits.total_memory_mb != new.limits.total_memory_mb:
        keys.append("limits.total_memory_mb")
    return keys


async def _ask(address: ReloadPort, file: str, asked_at: float) -> Outcome | None:
    try:
        async with asyncio.timeout(_ANSWER_TIMEOUT_S):
            reader, writer = await asyncio.open_connection("127.0.0.1", address.port, limit=_LONGEST_ANSWER_BYTES)
            with contextlib.closing(writer):
                writer.write(msgspec.json.encode(_Request(address.key, file, asked_at)) + b"\n")
                outcome: Outcome | None = msgspec.json.decode(await reader.readline(), type=Outcome | None)
                return outcome
    except (OSError, ValueError, msgspec.DecodeError):
        return Outcome(address.pid, False, "did not answer. Check its log, or restart it.")
