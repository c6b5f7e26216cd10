"""A running server's console, as a browser, its script and an agent reach it."""

import json
import re
import shutil

import httpx2

from tests.support.waiting import eventually

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
SESSION = "Codeweir-Session"
PAGES = ("servers", "functions", "playground", "runs", "scripts", "approvals", "memory", "personal")


def printed_link(server):
    return eventually(lambda: re.search(r"Console: (\S+)", server.log.read_text()))[1]


def as_script(base, session="none"):
    """Sends what the console's own script would."""
    return httpx2.Client(base_url=base, headers={SESSION: session}, timeout=60)


def spend(base, link):
    with as_script(base) as visitor:
        return visitor.post("session/open", json={"link": link.partition("#link=")[2]})


def execute(server, code=None, token=None, **arguments):
    """As an agent, over MCP. Gives the answer's JSON, or a failure's text."""
    call = {"name": "execute", "arguments": {"code": code, **arguments}}
    headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    result = httpx2.post(server.url, json=message, headers=headers, timeout=60).json()["result"]
    text = result["content"][0]["text"]
    return text if result.get("isError") else json.loads(text)


def visit(page, url):
    """Returns once the page is there, with its editor or picture."""
    page.goto(url)
    page.wait_for_selector("body[aria-busy=false]")


def go_to(page, title):
    page.get_by_role("navigation", name="Console").get_by_role("link", name=title).first.click()
    page.get_by_role("heading", level=1, name=title, exact=True).wait_for()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def logged_in(base, session):
    """The options of a browser profile that has this session."""
    stored = {"origin": base, "localStorage": [{"name": "codeweir-session", "value": session}]}
    return {"storage_state": {"origins": [stored]}}


def write(page, script):
    """Types over what the playground's editor holds."""
    page.get_by_role("textbox", name="Script").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("Backspace")
    page.keyboard.insert_text(script)


def hasten_poll(page):
    """For a page whose clock is installed. The poll would come by itself, a little later."""
    page.clock.fast_forward(2000)
