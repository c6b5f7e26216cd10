"""Which files are read: ignore rules as git applies them, and names that are always barred."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import PurePath

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class IgnoreRules:
    """The lines of one `.gitignore`. They judge an entry alone: the walk does not enter an ignored folder."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules: list[tuple[re.Pattern[str], bool, bool]] = []
        for line in lines:
            with contextlib.suppress(ValueError, re.error):  # git passes over a bad line too
                folders_only = line.rstrip().endswith("/")
                pattern = GitIgnoreSpecPattern(line.rstrip().removesuffix("/") if folders_only else line)
                if pattern.regex is not None:
                    self._rules.insert(0, (pattern.regex, bool(pattern.include), folders_only))

    def verdict(self, relative: str, is_folder: bool) -> bool | None:
        """True if it is ignored, False if it is let back in, None if no line speaks of it."""
        for regex, ignores, folders_only in self._rules:
            # pathspec captures a group when it was a folder above the entry that matched.
            if (is_folder or not folders_only) and (match := regex.search(relative)) and not match.lastindex:
                return ignores
        return None


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SOURCE = {
    "c": "c h", "clojure": "clj cljs", "cpp": "cc cpp cxx hh hpp", "csharp": "cs", "css": "css less scss",
    "dart": "dart", "elixir": "ex exs", "erlang": "erl", "go": "go", "haskell": "hs", "java": "java",
    "javascript": "cjs js jsx mjs", "julia": "jl", "kotlin": "kt kts", "lua": "lua", "objective-c": "m mm",
    "ocaml": "ml mli", "perl": "pl pm", "php": "php", "python": "py pyi", "r": "r", "ruby": "rb", "rust": "rs",
    "scala": "scala", "svelte": "svelte", "swift": "swift", "typescript": "cts mts ts tsx", "vue": "vue", "zig": "zig",
}  # fmt: skip
# A shell script or SQL file named for secrets usually holds them, so these do not count as source.
_OTHER = {
    "csv": "csv", "docx": "docx", "html": "htm html", "json": "json jsonc", "markdown": "markdown md mdx",
    "pdf": "pdf", "powershell": "ps1", "shell": "bash sh zsh", "sql": "sql", "toml": "toml", "xml": "xml",
    "yaml": "yaml yml",
}  # fmt: skip
_LANGUAGES = {suffix: language for language, suffixes in (SOURCE | _OTHER).items() for suffix in suffixes.split()}

DOCUMENTS = ("docx", "pdf")
_NOTE_SUFFIXES = _words("md markdown mdx txt text rst org adoc tex html htm pdf docx")

# No pattern can let these back in.
_IGNORED_FOLDERS = _words(".git .hg .svn node_modules build dist __pycache__ .venv .obsidian .trash")
_IGNORED_NAMES = _words(".git .ds_store package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json go.sum")
_IGNORED_SUFFIXES = _words("""
    log lock lockb
    png jpg jpeg gif bmp ico icns svg tif tiff webp avif heic psd mp3 wav flac ogg m4a aac mp4 mov avi mkv webm wmv
    zip tar gz tgz bz2 xz zst 7z rar jar war whl dmg iso deb rpm apk
    exe dll so dylib bin o a obj lib class pyc pyo pyd wasm onnx
    ttf otf woff woff2 eot db db-wal db-shm sqlite sqlite3 mdb parquet doc xls xlsx ppt pptx
""")

_SECRET_FOLDERS = _words(".ssh .gnupg .aws .azure .kube .docker .password-store")
_SECRET_NAME = re.compile(
    r"[#._]*(?:id_(?:rsa|dsa|ecdsa|ed25519|xmss)|ssh_host_|(?:npmrc|yarnrc|pypirc|netrc|pgpass|htpasswd)\b)"
    r"|[#.]*\.env|\.?(?:codeweir|pctx|mcp|claude|claude_desktop_config)\.json"
)
_SECRET_SUFFIXES = _words("pem key p12 pfx p8 crt cer der jks keystore ppk env kdbx tfstate tfvars")
SECRET_WORD = re.compile(
    r"password(?!less)|passwd|secret(?!ar)|credential|token(?!i[sz])|api[-_ ]?key|private[-_ ]?key"
)
_FOLDERS_OF_SECRETS = _words("secrets .secrets credentials .credentials")


def language_of(name: str) -> str:
    return _LANGUAGES.get(PurePath(name).suffix[1:].lower(), "text")


def folder_is_barred(name: str) -> bool:
    name = name.casefold()
    return name in _IGNORED_FOLDERS or name in _SECRET_FOLDERS or name.startswith(".env")


def why_barred(relative: str) -> str | None:
    """`relative` is a file's path from the allowed folder, with forward slashes."""
    name = relative.casefold().rpartition("/")[2]
    suffixes = _suffixes(name)
    if name in _IGNORED_NAMES or suffixes[-1] in _IGNORED_SUFFIXES:
        return "binary, log or lock file"
    is_key = _SECRET_SUFFIXES.intersection(suffixes) and _LANGUAGES.get(suffixes[-1]) not in SOURCE
    # A note is judged by its text too, once it is read.
    if is_key or _SECRET_NAME.match(name) or (speaks_of_secrets(relative) and suffixes[-1] not in _NOTE_SUFFIXES):
        return "secret by name"
    return None


def speaks_of_secrets(relative: str) -> bool:
    """Source code that handles secrets is named for them, so it does not count."""
    name = relative.casefold().rpartition("/")[2]
    is_source = _LANGUAGES.get(_suffixes(name)[-1]) in SOURCE
    return not is_source and (bool(SECRET_WORD.search(name)) or in_folder_of_secrets(relative))


def in_folder_of_secrets(relative: str) -> bool:
    return not _FOLDERS_OF_SECRETS.isdisjoint(relative.casefold().split("/")[:-1])


def _suffixes(name: str) -> list[str]:
    """Every suffix counts, and an editor's marks do not: `server.key.bak` and `server.key~` are keys too."""
    return name.rstrip("~#. ").split(".")[1:] or [""]
