"""Finds what a server has started, even once the server is dead and they are in sessions of their own."""

import contextlib
import secrets
from pathlib import Path

import psutil

MARK = "MCP_SERVER_PROCESS_MARK"


class Descendants:
    """Knows them in two ways: by a mark that they inherit, and by having seen them while their parents lived.

    Neither is enough alone. Chrome wipes its own environment, and a process may be younger than the last look.
    Everything here blocks.
    """

    def __init__(self) -> None:
        self.mark = {MARK: secrets.token_hex(16)}
        """For the server's environment."""
        self._seen: dict[int, psutil.Process] = {}

    def look(self, server_pid: int) -> None:
        """Sees nothing except on Linux, where a process's children can be listed without reading all others."""
        seen = {pid: process for pid, process in self._seen.items() if process.is_running()}
        parents = [server_pid]
        while parents:
            for pid in _children(parents.pop()):
                parents.append(pid)
                with contextlib.suppress(psutil.Error):
                    seen[pid] = seen.get(pid) or psutil.Process(pid)
        self._seen = seen

    def kill(self) -> None:
        """psutil spares a newer process that has been given the same id."""
        found = {process for process in self._seen.values() if process.is_running()}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get(MARK) == self.mark[MARK]:
                    found.add(process)
        for process in list(found):
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True))
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _children(pid: int) -> list[int]:
    try:
        return [
            int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
    except OSError:
        return []
