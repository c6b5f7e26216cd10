"""In a real browser: a page keeps what the person is doing, says when it is stale, and ends with its login."""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.support.console import (
    SESSION,
    as_script,
    execute,
    go_to,
    hasten_poll,
    logged_in,
    press,
    printed_link,
    spend,
    visit,
    write,
)
from tests.support.gateway import codeweir, started, write_config
from tests.support.ledger import Ledger
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def server(start):
    servers = [{"name": "mimesis", "builtin": "mimesis"}, Ledger(start.folder).server()]
    with start(servers=servers, policy=[{"match": "Ledger.erase", "action": "ask"}]) as server:
        server.session = spend(server.base, printed_link(server)).headers[SESSION]
        yield server


@pytest.fixture
def page(server, open_page):
    page = open_page(**logged_in(server.base, server.session))
    page.clock.install()
    return page


def propose(server, *texts):
    execute(
        server, f'for (const text of {json.dumps(texts)}) await Mimesis.mimesisProposeMemory({{text, rationale: "-"}})'
    )


def candidate(page, text):
    return page.get_by_role("form", name="Candidate").filter(has_text=text)


def test_an_edit_outlasts_another_decision_and_a_double_click_decides_once(server, page):
    propose(server, "Speaks Welsh.", "Lives by the sea.", "Owns a bicycle.", "Likes tea.")
    visit(page, f"{server.base}/personal")
    cards = page.get_by_role("form", name="Candidate")
    candidate(page, "Likes tea.").get_by_role("textbox").fill("Likes green tea.")
    cards.first.get_by_role("button", name="Discard").click()
    expect(cards).to_have_count(3)

    # The second click comes only once the next card has taken the place of the first, and has settled there.
    cards.first.get_by_role("button", name="Discard").click()
    expect(cards).to_have_count(2)
    cards.first.get_by_role("button", name="Discard").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    candidate(page, "Likes tea.").get_by_role("button", name="Keep").dblclick()
    expect(cards).to_contain_text(["Owns a bicycle."])
    expect(page.get_by_role("status")).to_contain_text("Kept")
    page.get_by_role("link", name="Memories").click()
    expect(page.get_by_role("main")).to_contain_text("Likes green tea.")


def test_cards_arrive_around_a_selection_and_the_focus_and_a_decision_shows_the_next_head(server, page):
    def ask():
        return execute(server, "await Promise.all([...'abcdefgh'].map((each) => Ledger.erase({paths: [each]})))")[
            "paused"
        ]

    first = ask()
    page.set_viewport_size({"width": 800, "height": 400})
    visit(page, f"{server.base}/approvals")
    page.locator(f"#approve-{first}").focus()
    page.locator(f"#{first} h2").evaluate("(heading) => getSelection().selectAllChildren(heading)")
    selected = page.evaluate("String(getSelection())")
    second = ask()
    hasten_poll(page)
    expect(page.locator(f"#{second}")).to_be_attached()
    assert selected and page.evaluate("String(getSelection())") == selected
    expect(page.locator(f"#approve-{first}")).to_be_focused()

    page.locator(f"#approve-{first}").click()
    expect(page.locator(f"#{first}")).to_have_count(0)
    expect(page.locator(f"#{second} h2")).to_be_in_viewport()
    expect(page.locator(f"#{second}")).to_be_focused()


def test_a_failed_poll_is_shown_until_one_succeeds_and_an_error_until_a_success(server, page):
    visit(page, f"{server.base}/playground")
    write(page, " ")
    press(page, "Run")
    expect(page.get_by_role("status")).to_contain_text("Write a script first")
    write(page, "6 * 7")
    press(page, "Run")
    expect(page.locator("#answer .result")).to_have_text("42")
    expect(page.get_by_role("status")).to_be_empty()

    page.route("**/playground?*", lambda route: route.fulfill(status=502, content_type="text/html", body="<p>nginx"))
    hasten_poll(page)
    expect(page.get_by_role("alert")).to_contain_text("not up to date")
    expect(page.locator("#answer .result")).to_have_text("42")
    page.unroute("**/playground?*")
    hasten_poll(page)
    expect(page.get_by_role("alert")).to_be_empty()


def test_each_way_of_logging_out_leaves_nothing_private_and_no_way_back_in(open_page, tmp_path):
    """On a gateway of its own, as it ends every session."""
    servers, memory = [{"name": "mimesis", "builtin": "mimesis"}], {"embeddings": {"enabled": False}}
    config, env = write_config(tmp_path, servers=servers, memory=memory), {"CODEWEIR_DATA_DIR": str(tmp_path / "data")}

    def console(*options):
        return codeweir("console", *options, "--config", config, env=os.environ | env).stdout.strip()

    with started(config, env=env) as server:
        console("--log-out")
        page = open_page(printed_link(server))
        expect(page.get_by_role("status")).to_contain_text("has been used or has expired")

        page.goto("about:blank")
        visit(page, console())
        visit(page, f"{server.base}/personal?tab=tokens")
        page.get_by_label("The agent's name").fill("scribe")
        press(page, "Create token")
        token = page.locator("#new-token").text_content()
        go_to(page, "Playground")
        write(page, '"private " + "answer"')
        press(page, "Run")
        expect(page.locator("#answer .result")).to_have_text("private answer")
        console("--log-out")
        expect(page.get_by_role("heading", level=1)).to_have_text("Open the Codeweir console")
        assert not any(private in page.content() for private in (token, "private"))

        page.goto("about:blank")
        visit(page, console())
        session = page.evaluate("localStorage.getItem('codeweir-session')")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    press(page, "Log out")
    expect(page.locator("#page")).to_have_text("You are logged out")

    with started(config, port=int(server.base.rpartition(":")[2]), env=env) as server:
        expect(page.get_by_role("heading", level=1)).to_have_text("Open the Codeweir console")
        with as_script(server.base, session) as old:
            eventually(lambda: old.get("runs").status_code == 401)


def test_a_link_that_fails_to_open_says_why_and_can_be_tried_again(start, open_page):
    with start(servers=[]) as server:
        page = open_page()
        page.route("**/session/open", lambda route: route.fulfill(status=500, body="Out of order"), times=1)
        visit(page, printed_link(server))
        expect(page.get_by_role("status")).to_contain_text("Out of order")
        press(page, "Open the console")
        expect(page.get_by_role("heading", level=1)).to_have_text("Servers")
