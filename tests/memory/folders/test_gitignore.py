import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from memory.folders.walk import FolderTree
from memory.folders.watches import Options, Watch
from tests.support.mimir import write_files

FILES = ["a.txt", "b.md", "#c", "d e", "x/a.txt", "x/b.md", "x/y/a.txt", "x/y/x", "x/x/b.md", "y/x/a.txt", "y/y"]
PIECES = ["*", "**", "x", "y", "a.txt", "*.md", "?", "[ab].*", "[!a]*", r"\#c", "d e"]
PATTERN = st.builds(
    lambda start, pieces, end: start + "/".join(pieces) + end,
    st.sampled_from(["", "", "!", "/", "!/", "#"]),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)
RULES = st.lists(PATTERN, max_size=4)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("git is the reference")
    folder = tmp_path_factory.mktemp("repository")
    write_files(folder, dict.fromkeys(FILES, ""))
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@given(top=RULES, nested=RULES)
@example(top=["x/**", "!x/a.txt"], nested=[])
@example(top=["*.txt"], nested=["!y/"])
@example(top=["*", "!*/", "!*.md"], nested=[])
@example(top=["x/", "!x/a.txt", "\\", "[", "!"], nested=["!*"])
@example(top=["x/**/"], nested=[])
def test_the_walk_ignores_exactly_what_git_does(repository: Path, top, nested):
    write_files(repository, {".gitignore": "\ufeff" + "\r\n".join(top), "x/.gitignore": "\n".join(nested)})
    command = ["git", "-c", f"core.excludesFile={os.devnull}", "ls-files", "--others", "--exclude-standard"]
    expected = set(subprocess.run(command, cwd=repository, capture_output=True, text=True).stdout.splitlines())

    def walked(folder):
        watch = Watch("w", folder, Options(), 1, 0, 0, None, True, "")
        return {name for name, status in FolderTree(watch, repository).files().items() if not isinstance(status, str)}

    assert walked(repository) == expected
    assert walked(repository / "x") == {name[2:] for name in expected if name.startswith("x/")}
