"""Command lines for Windows' batch files, such as `npx.cmd`, whose arguments cmd.exe reads before the program does."""

import re
from collections.abc import Sequence

# Within quotes, cmd.exe still fills in `%NAME%`. An empty slice of a variable after each `%` keeps it from seeing one.
_PERCENT = "%%cd:~,%"
_PLAIN = re.compile(r"[A-Za-z0-9_@./:+-]+")


def is_batch_file(program: str) -> bool:
    return program.rstrip(". ").lower().endswith((".cmd", ".bat"))


def batch_command_line(shell: str, command: Sequence[str]) -> str:
    """Each argument arrives as the text that it is. Raises ValueError for one that cannot."""
    if any(re.search(r"[\r\n]", word) for word in command):
        raise ValueError("a .cmd or .bat file cannot take an argument with a line break")
    # The switches allow slices of variables, make `!` plain, and skip the registry's AutoRun.
    return f'"{shell}" /e:on /v:off /d /s /c "{" ".join(map(_quoted, command))}"'


def _quoted(word: str) -> str:
    """A quote is doubled and not escaped, as cmd.exe would take `\\"` for the end of the quotes."""
    if _PLAIN.fullmatch(word):
        return word
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{doubled.replace("%", _PERCENT)}"'
