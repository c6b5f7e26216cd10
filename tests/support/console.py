"""A running server's console, as a browser, its script and an agent reach it."""

import json
import re
import shutil

import httpx2

from tests.support.waiting import eventually

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
SESSION = "Codeweir-Session"
PAGES = ("servers", "functions", "playground", "runs", "approvals", "memory", "personal")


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
