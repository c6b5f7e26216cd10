"""Fetches the value of a reference. Everything here may block."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gateway.secrets.references import Reference, variable_name
from hosting.errors import UserError
from hosting.paths import APP
from hosting.tasks import in_background
from hosting.text import nearest_key

TIMEOUT_S = 60  # long enough for a person to unlock a password manager
_LARGEST_SECRET_BYTES = 65_536
_KEYCHAIN_SERVICES = (APP, "pctx")
_BUS = "DBUS_SESSION_BUS_ADDRESS"
_KINDS = ("env", "keychain", "command", "input")


class MissingSecret(UserError):
    """A reference has no value. The message names the reference, and never a value."""


def fetch(reference: Reference, folder: str | None = None, timeout_s: float = TIMEOUT_S) -> str:
    """A command runs in `folder`."""
    match reference.kind:
        case "literal":
            return reference.name
        case "" | "env":
            return _from_environment(reference.name, reference.default)
        case "input":
            return _from_environment(variable_name(reference.name), None)
        case "keychain":
            return _from_keychain(reference.name, timeout_s)
        case "command":
            return _from_command(reference.name, folder, timeout_s)
    close = nearest_key(reference.kind, _KINDS, cutoff=0)
    raise MissingSecret(
        f"${{{reference.kind}:...}} is no kind of reference. Did you mean ${{{close}:...}}? "
        "For a literal ${, write $${."
    )


def store_in_keychain(names: Sequence[str], secret: str) -> str | None:
    """Uses the first name that holds no other secret. None if this machine has no keychain that works."""
    import keyring

    _find_session_bus()

    def store() -> str | None:
        name = next(name for name in names if keyring.get_password(APP, name) in (None, secret))
        keyring.set_password(APP, name, secret)
        return name if keyring.get_password(APP, name) == secret else None

    try:
        return in_background(store).result(TIMEOUT_S)
    except Exception:  # each backend raises errors of its own
        return None


def _from_environment(name: str, default: str | None) -> str:
    value = os.environ.get(name)
    if not value and default is not None:
        return default
    if value is None:
        raise MissingSecret(
            f"the environment variable {name} is not set. Set it where the gateway starts. "
            "If a client starts it, name the variable in that client's entry, since many pass on only a few."
        )
    return value


def _find_session_bus() -> None:
    """Linux's keychain is reached through it, and many clients start us without the variable that says where it is."""
    if sys.platform == "linux" and not os.environ.get(_BUS):
        socket = os.path.join(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}", "bus")
        if os.path.exists(socket):
            os.environ[_BUS] = f"unix:path={socket}"


def _from_keychain(name: str, timeout_s: float) -> str:
    import keyring

    _find_session_bus()

    def look_up() -> str | None:
        return next(filter(None, (keyring.get_password(service, name) for service in _KEYCHAIN_SERVICES)), None)

    try:
        value = in_background(look_up).result(timeout_s)
    except TimeoutError:
        raise MissingSecret(f"the keychain did not give {name} within {timeout_s:g} s. Unlock it.") from None
    except keyring.errors.NoKeyringError:
        raise MissingSecret(
            f"the keychain cannot be read for {name}: this process finds none. On Linux, have the client that starts "
            f"the gateway pass on {_BUS} (in Codex, with env_vars). Or use ${{env:...}}."
        ) from None
    except Exception as error:  # each backend raises errors of its own
        raise MissingSecret(
            f"the keychain cannot be read for {name} ({type(error).__name__}). Unlock it, or use ${{env:...}}."
        ) from None
    if value is None:
        raise MissingSecret(f"the keychain has no entry {name}. Store it with: keyring set {APP} {name}")
    return value


def _from_command(command: str, folder: str | None, timeout_s: float) -> str:
    # Its arguments and its output may hold secrets, so an error gives the program's name alone.
    program = next((Path(word).name for word in command.split() if "=" not in word), "")
    # A file, unlike a pipe, is not held open by an agent that the command leaves running.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, shell=True, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL
            )
            status = process.wait(timeout_s)
        except (OSError, ValueError) as error:
            raise MissingSecret(f"the command `{program}` could not start: {error}") from None
        except subprocess.TimeoutExpired:
            _kill_with_descendants(process)
            raise MissingSecret(f"the command `{program}` did not finish within {timeout_s:g} s.") from None
        output.seek(0)
        printed = output.read(_LARGEST_SECRET_BYTES + 1)
    if status:
        raise MissingSecret(f"the command `{program}` exited with status {status}. Run it by hand to see why.")
    if len(printed) > _LARGEST_SECRET_BYTES:
        raise MissingSecret(f"the command `{program}` printed more than {_LARGEST_SECRET_BYTES:,} bytes.")
    if not printed.strip():
        raise MissingSecret(f"the command `{program}` printed nothing.")
    return os.fsdecode(printed).strip()


def _kill_with_descendants(process: subprocess.Popen[bytes]) -> None:
    import psutil

    shell = psutil.Process(process.pid)
    for member in [shell, *shell.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()
