"""Reads the operator's folder of scripts."""

import codecs
import logging
from pathlib import Path

from hosting.text import one_line
from stubs.checking.saved.reading import SavedScript, key_of, read_saved

MOST_SCRIPT_BYTES = 200_000
MOST_FILES = 1000

log = logging.getLogger(__name__)


def read_folder(folder: str | None) -> dict[str, SavedScript]:
    """By key. A file that cannot be used is logged and gives a script with a problem, and costs no other."""
    try:
        files = sorted(filter(_is_script, Path(folder).iterdir())) if folder else []
    except OSError as error:
        log.warning("The scripts folder %s cannot be read: %s.", folder, error.strerror)
        return {}
    if len(files) > MOST_FILES:
        log.warning("Only the first %d scripts in %s are used.", MOST_FILES, folder)
    scripts: dict[str, SavedScript] = {}
    for file in files[:MOST_FILES]:
        script = _read(file)
        if rival := scripts.get(key_of(script.name)):
            problem = f"The files {rival.name}.ts and {file.name} would be the same function. Rename one."
            script = SavedScript(script.name, script.code, is_shared=True, problem=problem)
        if script.problem:
            log.warning("The script %s cannot be used: %s", file, one_line(script.problem, 300))
        scripts[key_of(script.name)] = script
    return scripts


def _is_script(file: Path) -> bool:
    return file.suffix.lower() == ".ts" and not (file.name.startswith(".") or file.name.endswith(".d.ts"))


def _read(file: Path) -> SavedScript:
    try:
        if not file.is_file():
            problem = "It is not a file."
        elif file.stat().st_size > MOST_SCRIPT_BYTES:
            problem = f"It is larger than {MOST_SCRIPT_BYTES} bytes."
        else:
            data = file.read_bytes()
            is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return read_saved(file.stem, data.decode("utf-16" if is_wide else "utf-8-sig"), is_shared=True)
    except OSError as error:
        problem = f"It cannot be read: {error.strerror}."
    except UnicodeDecodeError:
        problem = "It is not UTF-8. Save it as that."
    return SavedScript(file.stem, "", is_shared=True, problem=problem)
