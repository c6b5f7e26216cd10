"""The manual's scripts run, its configurations load, its commands parse and its links lead somewhere."""

import asyncio
import json
import os
import re
import shlex
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from benchmarks.guide_tokens import QUERY, shop_servers
from codeweir.cli.main import main
from gateway.config.loading import BUILTINS, load_config
from tests.support.gateway import codeweir, running

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs" / "guide.md"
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


def fences(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


@pytest.mark.parametrize("script", [each for each in blocks("ts") if each.values[0] not in fences(GUIDE, "ts")])
async def test_a_script_runs_on_the_bundled_servers(script):
    async with running(servers=BUILTINS) as agent:
        assert await agent.quiet_value(script) is not None


def shown(output, page=GUIDE):
    """Whether the page has these whole lines, apart from a pause's id and a time."""

    def steady(text):
        return re.sub(r"p_[0-9a-f]{12}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "*", text)

    assert output.strip()
    return steady(f"\n{output.strip()}\n") in steady(page.read_text())


async def test_the_guides_jobs_give_what_it_and_the_readme_show(tmp_path):
    overdue, report, save, reuse = fences(GUIDE, "ts")
    files = [(ROOT / "examples" / "guide" / f"{name}.ts").read_text() for name in ("overdue", "report", "save")]
    assert files == [overdue, report, save]
    assert fences(ROOT / "README.md", "ts") == [overdue]
    shop = tmp_path / "shop"
    shop.mkdir()
    async with running(servers=shop_servers(shop), **json.loads(fences(GUIDE, "json")[0])) as agent:
        assert shown(await agent.failure(overdue.replace("createEntities", "createEntity")))
        answer = await agent.text("execute", code=overdue)
        assert shown(answer) and shown(answer, ROOT / "README.md")
        assert shown("\n".join((await agent.text("list_functions", query=QUERY)).splitlines()[:2]))

        paused = await agent.text("execute", code=report)
        assert shown(paused) and not (shop / "overdue.md").exists()
        pause_id = json.loads(paused)["paused"]
        for command in (["list"], ["approve", pause_id]):
            assert shown((await asyncio.to_thread(codeweir, "approvals", *command)).stdout)
        assert shown(await agent.text("execute", resume=pause_id))
        assert "Hotel owes 2611" in (shop / "overdue.md").read_text()

        for script in (save, reuse):
            assert shown(await agent.text("execute", code=script))


def test_an_import_says_what_the_guide_shows(tmp_path):
    (tmp_path / ".claude.json").write_text(
        json.dumps({"mcpServers": {name: {"command": "npx"} for name in ("files", "memory")}})
    )
    folders = {"HOME": str(tmp_path), "CODEWEIR_CONFIG_DIR": str(tmp_path / ".config" / "codeweir")}
    done = codeweir("import", "--user", cwd=tmp_path, env=os.environ | folders)
    assert shown(done.stdout.replace(str(tmp_path), "/home/you")), done.stdout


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
        line.removeprefix("$ ")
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
