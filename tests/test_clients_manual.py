"""The manual names the versions and the lines that scripts/check-clients tries."""

import json
import re

from tests.clients.programs import ROOT

MANUAL = (ROOT / "docs" / "clients.md").read_text()


def test_the_versions_are_those_that_the_check_installs():
    installed = json.loads((ROOT / "tests" / "clients" / "package.json").read_text())["dependencies"]
    assert set(re.findall(r"\| (\d+\.\d+\.\d+) \|", MANUAL)) == set(installed.values())


def test_the_lines_are_the_readmes():
    in_readme = re.findall(r"`(\w+ mcp add .+)`", (ROOT / "README.md").read_text())
    assert in_readme
    assert re.findall(r"^    (\w+ mcp add .+)", MANUAL, re.M) == in_readme
