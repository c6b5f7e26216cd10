"""In a real browser: a page keeps what the person is doing, says when it is stale, and ends with its login."""

import json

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
from tests.support.gateway import codeweir, started
from tests.support.ledger import Ledger


@pytest.fixture(scope="module")
def server(start):
    servers = [{"name": "mimesis", "builtin": "mimesis"}, Ledger(start.folder).server()]
    with start(servers=servers, signup="open", policy=[{"match": "Ledger.erase", "action": "ask"}]) as server:
        server.session = spend(server.base, printed_link(server)).headers[SESSION]
        yield server


@pytest.fixture
def page(server, open_page):
    page = open_page(**logged_in(server.base, server.session))
    page.clock.install()
    return page


def new_link(start):
    return codeweir("console", "--config", start.config, env=start.env).stdout.strip()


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


def test_a_page_of_an_account_whose_login_has_ended_does_not_act_for_the_operator(server, start, open_page):
    page = open_page(new_link(start))
    visit(page, f"{server.base}/personal?tab=login")
    form = page.get_by_role("form", name="Sign up")
    for label, value in {"User name": "bob", "Email": "bob@example.com", "Password": "long enough, surely"}.items():
        form.get_by_label(label).fill(value)
    press(page, "Sign up")
    page.get_by_role("link", name="Memories").click()
    page.get_by_label("Something to remember").fill("Belongs to bob.")
    page.route("**/approvals/count", lambda route: route.abort())  # so that no poll notices first
    assert codeweir("account", "lock", "bob", "--config", start.config, env=start.env).returncode == 0
    press(page, "Remember")
    expect(page.get_by_role("status")).to_contain_text("Log in first")
    with as_script(server.base, server.session) as operator:
        assert "Belongs to bob" not in operator.get("personal?tab=memories").text


def test_logging_out_by_the_command_leaves_nothing_private_on_the_screen(server, start, page):
    """It ends the module's session too, so it comes after the tests that use it."""
    visit(page, f"{server.base}/personal?tab=tokens")
    page.get_by_label("The agent's name").fill("scribe")
    press(page, "Create token")
    token = page.locator("#new-token").text_content()
    go_to(page, "Playground")
    write(page, '"private " + "answer"')
    press(page, "Run")
    expect(page.locator("#answer .result")).to_have_text("private answer")
    codeweir("console", "--log-out", "--config", start.config, env=start.env)
    hasten_poll(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("Open the Codeweir console")
    assert not any(private in page.content() for private in (token, "private"))


def test_logging_out_cancels_the_link_of_a_start_and_works_while_the_gateway_is_down(start, open_page):
    with start(servers=[]) as server:
        codeweir("console", "--log-out", "--config", start.config, env=start.env)
        expect(open_page(printed_link(server)).get_by_role("status")).to_contain_text("has been used or has expired")
        page = open_page(new_link(start))
        session = page.evaluate("localStorage.getItem('codeweir-session')")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    press(page, "Log out")
    expect(page.locator("#page")).to_have_text("You are logged out")

    with started(start.config, port=int(server.base.rpartition(":")[2]), env=start.env) as server:
        expect(page.get_by_role("heading", level=1)).to_have_text("Open the Codeweir console")
        with as_script(server.base, session) as old:
            assert old.get("runs").status_code == 401
