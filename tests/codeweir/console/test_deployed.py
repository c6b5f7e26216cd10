"""In Chromium and Firefox: two replicas on PostgreSQL, behind nginx with TLS and a `public_url`."""

import contextlib
import os

import pytest
from playwright.sync_api import expect

from benchmarks.scratch import scratch_url
from tests.support.console import PAGES, go_to, press, write
from tests.support.firefox import FIREFOX, firefox_in
from tests.support.gateway import codeweir, started, write_config
from tests.support.nginx import needs_nginx, nginx_before
from tests.support.ports import free_port

pytestmark = needs_nginx


@pytest.fixture(scope="module")
def new_link(postgres_template, tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("deployed"), [free_port(), free_port()]
    with contextlib.ExitStack() as stack:
        config = write_config(
            folder,
            servers=[{"name": name, "builtin": name} for name in ("mimir", "mimesis")],
            database=stack.enter_context(scratch_url(os.environ["CODEWEIR_TEST_POSTGRES"])),
            public_url=stack.enter_context(nginx_before(*(f"http://127.0.0.1:{port}" for port in ports), folder)),
            auth={"required": True},
            policy=[{"match": "Mimir.todoList", "action": "ask"}],
            memory={"embeddings": {"enabled": False}},
        )
        for port in ports:
            stack.enter_context(started(config, port=port, env={"CODEWEIR_DATA_DIR": str(folder / str(port))}))
        yield lambda: codeweir("console", "--config", config).stdout.strip()


def test_in_chromium_an_operator_sees_every_page_whichever_replica_answers(new_link, open_page):
    link = new_link()
    assert link.startswith("https://")
    page = open_page(link, ignore_https_errors=True)
    main = page.get_by_role("main")
    expect(main).to_contain_text(f"{link.partition('/#')[0]}/mcp")
    go_to(page, "Playground")
    write(page, 'await Mimir.todoList({ operation: "create", title: "Chores" }); "made"')
    press(page, "Run")
    press(page, "Approve")
    expect(page.locator("#answer .result")).to_have_text("made")
    for each in PAGES:
        page.locator(f"#nav-{each}").click()
        expect(page.locator(f"#nav-{each}")).to_have_attribute("aria-current", "page")
        expect(main).not_to_contain_text("cannot be shown")
    press(page, "Log out")
    expect(main.get_by_role("form", name="Log in")).to_be_visible()


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not on PATH")
def test_in_firefox_an_operator_runs_approves_and_keeps_an_edit(new_link, tmp_path):
    def button(name, within=""):
        return f'{within}//button[normalize-space()="{name}"]'

    with firefox_in(tmp_path) as firefox:
        firefox.visit(new_link())
        firefox.click('//a[@id="nav-playground"]')
        firefox.find('//input[@name="code"]/ancestor::body[@aria-busy="false"]')
        for example, result in (("Propose a memory", "pending"), ("Make a todo list", "1 of 3 done")):
            firefox.click(button(example))
            firefox.click(button("Run", '//form[not(@aria-busy="true")]'))
            if result != "pending":
                firefox.click('//input[@name="rest"]')
                firefox.click(button("Approve"))
            firefox.find(f'//pre[.="{result}"]')
        firefox.click('//a[.="See this run"]')
        firefox.find('//pre//span[@class="tok-keyword"]')

        firefox.click('//a[@id="nav-personal"]')
        firefox.type("//textarea", " Edited.")
        firefox.click(button("Keep"))
        firefox.find('//*[@role="status"][contains(., "Kept")]')
        firefox.click('//a[@id="tab-memories"]')
        firefox.find('//main[contains(., "Edited.")]')
        firefox.click(button("Log out"))
        firefox.find(button("Log in"))
