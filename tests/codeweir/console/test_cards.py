"""Reading and deciding waiting calls, in a browser."""

import asyncio
import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from mcp_types import ElicitResult

from gateway.secrets.masking import MARKER
from tests.support import clients
from tests.support.console import execute, printed_link, visit
from tests.support.ledger import Ledger
from tests.support.upstreams import quirky
from tests.support.waiting import eventually

expect = pytest.importorskip("playwright.sync_api").expect

SECRET = "first-line-of-a-key\nsecond-line-of-a-key"
THREE = """const all = await Promise.allSettled(["a", "b", "c"].map((entry) => Ledger.write({entry})));
return all.map((each) => each.status)"""
# Where the first and the last letter of an element's text are drawn.
ENDS = """(element) => [0, element.firstChild.length - 2].map((at) => {
  const range = new Range();
  range.setStart(element.firstChild, at);
  range.setEnd(element.firstChild, at + 1);
  return range.getBoundingClientRect().x;
})"""


@pytest.fixture(scope="module")
def server(start, browser):
    ledger = Ledger(start.folder)
    servers = [ledger.server(env={"API_KEY": SECRET}), quirky(name="odd")]
    with start(servers=servers, policy=[{"read_only": False, "action": "ask"}]) as server:
        page = browser.new_page()
        visit(page, printed_link(server))
        server.ledger, server.login = ledger, page.context.storage_state()
        page.close()
        yield server


@pytest.fixture
def page(server, open_page):
    server.ledger.path.write_text("")
    return open_page(storage_state=server.login)


def card_of(server, page, code):
    answer = execute(server, code)
    assert isinstance(answer, dict), answer
    pause = answer["paused"]
    visit(page, f"{server.base}/approvals")
    return pause, page.locator(f"#{pause}")


def press(card, name):
    card.get_by_role("button", name=name, exact=True).click()
    expect(card).to_have_count(0)


def test_a_loop_of_guarded_writes_finishes_with_one_decision(server, page):
    pause, card = card_of(server, page, "for (let n = 0; n < 200; n++) await Ledger.write({entry: `${n}`}); return 1")
    card.get_by_label("For the rest of this run").check()
    press(card, "Approve")
    expect(page.locator(f"#decided-{pause}")).to_contain_text("for the rest of the run")
    assert execute(server, resume=pause) == {"result": 1}
    assert server.ledger.entries == list(map(str, range(200)))


def test_of_three_writes_two_are_made_though_a_card_arrives_meanwhile(server, page):
    pause, card = card_of(server, page, THREE)
    card.get_by_label("2. Ledger.write").uncheck()
    other = execute(server, "await Ledger.erase({})")["paused"]
    expect(page.locator(f"#{other}")).to_be_visible()
    expect(card.get_by_label("2. Ledger.write")).to_be_focused()
    card.get_by_label("1. Ledger.write").press("Enter")
    assert card.locator("form").get_attribute("aria-busy") is None
    press(card, "Approve only those ticked")
    assert execute(server, resume=pause) == {"result": ["fulfilled", "rejected", "fulfilled"]}
    assert server.ledger.entries == ["a", "c"]

    press(page.locator(f"#{other}"), "Deny")
    expect(page.locator(f"#decided-{pause}")).to_contain_text("Partly approved")
    expect(page.locator(f"#decided-{other}")).to_contain_text("Denied")
    expect(page.locator(f"#decided-{other}")).to_contain_text("Not yet resumed")


@pytest.mark.parametrize(("mode", "made"), [("legacy", ["a", "b"]), ("2026-07-28", ["b"])])
def test_a_dialog_that_races_the_console_is_withdrawn_or_else_overrides_no_refusal(server, page, mode, made):
    opened, in_dialog = threading.Event(), Future()

    async def person(*_):
        opened.set()
        return await asyncio.wait_for(asyncio.wrap_future(in_dialog), 90)

    async def agent():
        async with clients.connected(server.url, mode=mode, elicitation_callback=person) as client:
            return await clients.execute(client, THREE)

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(asyncio.run, agent())
        assert opened.wait(60)
        visit(page, f"{server.base}/approvals")
        card = page.locator(".pause", has_text="3 calls")
        card.get_by_label("3. Ledger.write").uncheck()
        press(card, "Approve only those ticked")
        if mode == "legacy":
            eventually(in_dialog.cancelled)
        else:
            in_dialog.set_result(ElicitResult(action="accept", content={"approve": True, "call_1": False}))
        assert answer.result(60)["result"][2] == "rejected"
    assert server.ledger.entries == made


def test_arguments_are_in_lines_folded_masked_and_the_right_way_round(server, page):
    arguments = {"entry": "שלום עולם\nrm -rf /srv/data\n👩\u200d💻 a\u202eb", "oldText": "x\ny", "newText": "x\nz"}
    code = f"""const long = [...Array(20000).keys()].map((n) => `line ${{n}} of a file`).join("\\n");
    await Odd.echo({{...{json.dumps(arguments | {"key": SECRET})}, long}})"""
    _, card = card_of(server, page, code)
    hebrew, command, odd = card.locator(".text").first.locator("[data-line]").all()
    first, last = hebrew.evaluate(ENDS)
    assert first > last
    assert (command.text_content(), odd.text_content()) == ("rm -rf /srv/data\n", "👩\u200d💻 a\\u202eb\n")
    assert card.locator("mark").all_text_contents() == ["\\u202e"]
    old, new = card.locator("[data-sign]").all()
    assert (old.text_content(), new.text_content()) == ("y\n", "z\n")
    assert old.bounding_box()["y"] == new.bounding_box()["y"]
    assert MARKER in card.text_content() and "line-of-a-key" not in page.content()

    card.get_by_text("19,980 more lines").click()
    expect(card.get_by_text("line 19999 of a file")).to_be_visible()
    assert card.bounding_box()["height"] < 2000
    card.get_by_role("button", name="Deny").scroll_into_view_if_needed()
    expect(card.locator("header").get_by_text("Odd.echo")).to_be_in_viewport()
    press(card, "Deny")
