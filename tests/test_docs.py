"""The manual's scripts run, its configurations load, its commands parse and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from codeweir.cli.main import main
from gateway.config.loading import BUILTINS, load_config
from tests.support.gateway import running

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(*languages):
    return [
        pytest.param(token.content, id=f"{page.name}:{token.map[0] + 1}")
        for page in PAGES
        for token in tokens(page)
        if token.type in ("fence", "code_block") and token.info in languages
    ]


@pytest.mark.parametrize("script", blocks("ts"))
async def test_a_script_runs_on_the_bundled_servers(script):
    async with running(servers=BUILTINS) as agent:
        assert await agent.value(script) is not None


async def test_the_readmes_script_gives_the_answer_shown():
    script, answer = [token.content for token in tokens(ROOT / "README.md") if token.type == "fence"][:2]
    assert script == (ROOT / "examples" / "remember.ts").read_text()
    async with running(servers=BUILTINS) as agent:
        assert await agent.answer(script) == json.loads(answer)


@pytest.mark.parametrize("text", blocks("json"))
def test_a_configuration_loads(text, tmp_path, monkeypatch):
    for variable in re.findall(r"\$\{env:(\w+)", text):
        monkeypatch.setenv(variable, "postgresql://localhost/a" if "DATABASE" in variable else "a-value-for-the-test")
    (tmp_path / "codeweir.json").write_text(text)
    assert load_config(tmp_path / "codeweir.json").path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_options_exist(page):
    spans = [child for token in tokens(page) for child in (token, *(token.children or ()))]
    lines = [
        line
        for span in spans
        if span.type in ("fence", "code_block", "code_inline")
        for line in span.content.splitlines()
    ]
    for line in (line for line in lines if line.startswith("codeweir ")):
        command, context = main, click.Context(main)
        for word in shlex.split(line.partition(" -- ")[0], comments=True)[1:]:
            word = word.strip("[]")
            if word.startswith("--"):
                known = [
                    name for option in command.get_params(context) for name in (*option.opts, *option.secondary_opts)
                ]
                assert word.partition("=")[0] in known, line
            elif isinstance(command, click.Group) and re.fullmatch(r"[a-z-]+", word):
                command = command.get_command(context, word) or (
                    command if command.params and command is not main else None
                )
                assert command, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    spans = [child for token in tokens(page) for child in token.children or ()]
    for target in filter(None, (span.attrGet("href") or span.attrGet("src") for span in spans)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            linked = page.parent / path if path else page
            assert linked.exists(), target
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target
