"""A server's process, which with its descendants never outlives the gateway. Everything here blocks."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO

from gateway.settings.servers import ServerConfig
from gateway.upstreams.errors import NotSent

GRACE_S = 1
OUTPUT_PIPE_BYTES = 2**18

# What a program needs to find its way, and nothing that could hold a credential.
# fmt: off
INHERITED = (
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMFILES",
    "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
)
# fmt: on

# A shell is the smallest process at hand that can outlive the gateway. Its input ends when the gateway stops the
# server or dies. Its output is the server's input, held open until it has noted which processes have left the group.
WATCHDOG = f"""
family() {{
  for child in $(cat /proc/$1/task/*/children || pgrep -P $1); do echo $child; family $child; done
}}
alive() {{
  for process in $all; do kill -s 0 -- $process && return; done
}}
read -r _
all="-$1 $(family $1)"
exec >&-
for signal in TERM KILL; do
  tries={GRACE_S * 50}
  while alive && [ $tries -gt 0 ]; do sleep 0.02; tries=$((tries - 1)); done
  alive || exit
  kill -s $signal -- $all
done
"""


def start(config: ServerConfig) -> "Process":
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | config.env
    folder = os.path.expanduser(config.cwd) if config.cwd else None
    if folder and not os.path.isdir(folder):
        raise NotSent(f"could not be started: its `cwd` is not a folder: {folder}")
    command = os.path.expanduser(config.command or "")
    located = os.path.join(folder or "", command) if os.path.dirname(command) else command
    program = shutil.which(located, path=environment.get("PATH"))
    if program is None:
        cause = "not executable" if os.path.dirname(located) and os.path.exists(located) else "command not found"
        hint = " (its arguments belong in `args`)" if " " in command else ""
        raise NotSent(f"could not be started: {cause}: {command}{hint}")
    try:
        return Process([os.path.abspath(program), *config.args], environment, folder)
    except (OSError, ValueError) as error:
        raise NotSent(f"could not be started: {error}") from error


def describe_exit(code: int) -> str:
    return f"exited with code {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"


if sys.platform == "win32":
    from asyncio import windows_utils

    import win32api
    import win32con
    import win32job

    from gateway.upstreams.transports.batch_files import batch_command_line, is_batch_file

    class WindowsProcess:
        def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: str | None) -> None:
            pipe = subprocess.PIPE
            shell = os.path.join(win32api.GetSystemDirectory(), "cmd.exe")
            line = batch_command_line(shell, command) if is_batch_file(command[0]) else command
            self._child = windows_utils.Popen(
                line, pipe, pipe, pipe, env=environment, cwd=folder, creationflags=subprocess.CREATE_NO_WINDOW
            )
            self.stdin, self.stdout, self.stderr = self._child.stdin, self._child.stdout, self._child.stderr
            # Windows ends a job's processes when its last handle closes, as it does when the gateway dies.
            self._job = win32job.CreateJobObject(None, "")
            limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            win32job.AssignProcessToJobObject(self._job, win32api.OpenProcess(rights, False, self._child.pid))

        def wait(self) -> int:
            return self._child.wait()

        def note_descendants(self) -> None:
            """The job holds them all."""

        def take_back_input(self) -> int | None:
            return None

        def stop(self) -> None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(GRACE_S)
            self._job.Close()

    Process = WindowsProcess

else:

    def _widen(pipe: IO[bytes] | None) -> None:
        """A large answer then comes in fewer turns. Linux may refuse, as it bounds the size of a user's pipes."""
        if sys.platform == "linux" and pipe:
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, OUTPUT_PIPE_BYTES)

    class PosixProcess:
        def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: str | None) -> None:
            from gateway.upstreams.transports.descendants import Descendants  # psutil is slow to import

            self._descendants = Descendants()
            reading, writing = os.pipe()
            with contextlib.ExitStack() as on_failure:
                self._unread = on_failure.enter_context(open(reading, "rb", buffering=0))
                self.stdin: IO[bytes] = on_failure.enter_context(open(writing, "wb", buffering=0))
                pipe = subprocess.PIPE
                self._child = subprocess.Popen(
                    command,
                    stdin=reading,
                    stdout=pipe,
                    stderr=pipe,
                    env={**environment, **self._descendants.mark},
                    cwd=folder,
                    start_new_session=True,
                )
                on_failure.enter_context(self._child)
                on_failure.callback(self._kill_group)
                _widen(self._child.stdout)
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", WATCHDOG, "codeweir-watchdog", str(self._child.pid)],
                    stdin=pipe,
                    stdout=writing,
                    stderr=subprocess.DEVNULL,
                    env={"PATH": os.environ.get("PATH", os.defpath)},
                    start_new_session=True,
                )
                on_failure.pop_all()
            self.stdout, self.stderr = self._child.stdout, self._child.stderr
            self._stopping = False

        def wait(self) -> int:
            code = self._child.wait()
            if not self._stopping:  # what it leaves behind must not get in its successor's way
                self._kill_group()
                self._descendants.kill()
            return code

        def note_descendants(self) -> None:
            if self._child.returncode is None:
                self._descendants.look(self._child.pid)

        def take_back_input(self) -> int | None:
            """Empties the input pipe, without blocking. Gives the number of bytes that the server thus never read."""
            os.set_blocking(self._unread.fileno(), False)
            return len(self._unread.read() or b"")

        def stop(self) -> None:
            """Ends its input, then sends SIGTERM, then SIGKILL. `stdin` must have been closed."""
            self._stopping = True
            self._watchdog.communicate()
            self._unread.close()

        def _kill_group(self) -> None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    Process = PosixProcess
