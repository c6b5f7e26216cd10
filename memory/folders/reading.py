"""Reads a file's text without following any link on the way to it."""

import codecs
import io
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

# PDF and DOCX files are mostly pictures and fonts, so they may be this much larger than their text.
DOCUMENT_SIZE_FACTOR = 25
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr]|[\w-]+: [^\n]{0,100}\n){1,20}[A-Za-z0-9+/]{40}")
# UTF-32's marks come first, since one of them begins as UTF-16's does.
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Skipped(Exception):
    """Its message is why, in a few words that can be counted by."""


def read_text(path: Path, max_bytes: int, errors: str = "strict") -> str:
    """`errors` is as for `bytes.decode`."""
    extract = {".pdf": _pdf_text, ".docx": _docx_text}.get(path.suffix.lower())
    limit = max_bytes * DOCUMENT_SIZE_FACTOR if extract else max_bytes
    try:
        with _open(path) as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, limit) + 1)
    except OSError as error:
        raise Skipped("unreadable") from error
    if len(data) > limit:
        raise _too_large()
    if extract is None:
        text = _decoded(data, errors)
    else:
        try:
            text = extract(io.BytesIO(data), max_bytes).encode(errors="replace").decode()
        except ImportError as error:
            raise Skipped("PDF or DOCX, which needs the `documents` extra") from error
        except Skipped:
            raise
        except Exception as error:  # these parsers raise errors of any kind on a damaged file
            raise Skipped("damaged or encrypted") from error
        if len(text) > max_bytes:
            raise _too_large()
    if _PRIVATE_KEY.search(text):
        raise Skipped("holding a private key")
    return text


def _decoded(data: bytes, errors: str) -> str:
    """No older encoding is guessed, since a wrong guess would index other letters than the author's."""
    encoding = next((name for mark, name in _MARKED_ENCODINGS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding=encoding, errors=errors).read()
    except UnicodeDecodeError:
        raise Skipped("not UTF-8 text") from None
    if "\0" in text:
        raise Skipped("not UTF-8 text")
    return text


def _too_large() -> Skipped:
    return Skipped("over memory.folders.max_file_mb")


def _open(path: Path) -> BinaryIO:
    """`path` had no link in it when it was listed. One may have been swapped in since."""
    descriptor = _open_step_by_step(path) if os.open in os.supports_dir_fd else _open_then_check(path)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a regular file")
    return os.fdopen(descriptor, "rb")


def _open_step_by_step(path: Path) -> int:
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(path.anchor, passing)
    try:
        for name in path.parts[1:-1]:
            above, folder = folder, os.open(name, passing, dir_fd=folder)
            os.close(above)
        return os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    finally:
        os.close(folder)


def _open_then_check(path: Path) -> int:
    """For Windows, where a file cannot be moved while it is open."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    if path.resolve() != path or not os.path.samestat(os.fstat(descriptor), path.stat()):
        os.close(descriptor)
        raise OSError(f"{path} is behind a link")
    return descriptor


def _pdf_text(file: BinaryIO, max_bytes: int) -> str:
    import pypdf

    text = io.StringIO()
    for page in pypdf.PdfReader(file).pages:
        text.write(page.extract_text() + "\n\n")
        if text.tell() > max_bytes:
            raise _too_large()
    return text.getvalue()


def _docx_text(file: BinaryIO, max_bytes: int) -> str:
    import zipfile

    import docx
    from docx.table import Table

    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > max_bytes * DOCUMENT_SIZE_FACTOR:
        raise _too_large()
    return "\n\n".join(
        "\n".join("\t".join(cell.text for cell in row.cells) for row in block.rows)
        if isinstance(block, Table)
        else block.text
        for block in docx.Document(file).iter_inner_content()
    )
