"""Where Codeweir keeps its files."""

import contextlib
import os
from pathlib import Path

import platformdirs

from hosting.errors import UserError

configuration_files: set[str] = set()
"""The real paths of the configurations and `.env` files that this process has read. They are never indexed."""


APP = "codeweir"
DATABASE_FILE = "codeweir.db"
OWN_DATA = (f"{DATABASE_FILE}*", "encryption.key*", "editing.lock", "running", "trust")
OPEN_TO_OTHERS = 0o077


def data_dir() -> Path:
    """The data folder, private if we make it. One that was there keeps its mode, and only our own files are closed."""
    folder = _made(os.environ.get("CODEWEIR_DATA_DIR") or platformdirs.user_data_dir(APP, appauthor=False))
    if folder.stat().st_mode & OPEN_TO_OTHERS:
        for pattern in OWN_DATA:
            for path in folder.glob(pattern):
                with contextlib.suppress(OSError):  # it has gone meanwhile, or the disk is read-only
                    _make_private(path)
    return folder


def cache_dir() -> Path:
    """Holds only what can be made again. Compiled code is loaded from it, so in an open folder we use a private one."""
    folder = _made(os.environ.get("CODEWEIR_CACHE_DIR") or platformdirs.user_cache_dir(APP, appauthor=False))
    if os.name == "nt" or not folder.stat().st_mode & OPEN_TO_OTHERS:
        return folder
    own = _made(folder / f"{APP}-{os.getuid()}")
    if own.is_symlink() or own.stat().st_uid != os.getuid():
        raise UserError(f"{own} is not this user's own folder. Remove it, or set CODEWEIR_CACHE_DIR to another.")
    _make_private(own)
    return own


def config_dir() -> Path:
    return Path(os.environ.get("CODEWEIR_CONFIG_DIR") or platformdirs.user_config_dir(APP, appauthor=False))


def _made(name: str | Path) -> Path:
    folder = Path(name).expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _make_private(path: Path) -> None:
    if (mode := path.stat().st_mode) & OPEN_TO_OTHERS and not path.is_symlink():
        path.chmod(mode & 0o700)
