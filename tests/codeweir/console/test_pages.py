"""In a real browser, on a gateway where every text holds markup and a secret."""

import asyncio
import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from gateway.secrets.masking import MARKER
from tests.support.console import SESSION, as_script, execute, logged_in, printed_link, spend, visit
from tests.support.gateway import codeweir
from tests.support.listed_tools import listing_server
from tests.support.upstream_oauth import protected_server

MARKUP = """"'></textarea></title></pre><img src=x onerror=alert(1)><i>x</i>"""
SECRET = "Zq81hunter2hunter2hunter"
UNUSED_SECRET = "Wp42neverresolved"
TEXT = f"{MARKUP} {SECRET} {'unbroken' * 30}"
FOLLOW_A_LINK = """(href) =>
  document.querySelector("main").appendChild(Object.assign(document.createElement("a"), { href })).click()"""


@contextlib.contextmanager
def in_a_thread(opening):
    """Enters an async context manager on a loop of its own, since this thread's belongs to Playwright."""
    entered, leaving, given = threading.Event(), threading.Event(), []

    async def hold():
        async with opening as value:
            given.append(value)
            entered.set()
            await asyncio.to_thread(leaving.wait)

    thread = threading.Thread(target=lambda: asyncio.run(hold()))
    thread.start()
    try:
        assert entered.wait(60)
        yield given[0]
    finally:
        leaving.set()
        thread.join()


@pytest.fixture(scope="module")
def server(browser, start):
    tools = [{"name": name, "description": TEXT, "inputSchema": {"type": "object"}} for name in ("say", "write")]
    with in_a_thread(protected_server()) as provider, socket.create_server(("127.0.0.1", 0)) as silent_model:
        planning = {"url": f"http://127.0.0.1:{silent_model.getsockname()[1]}/v1", "model": "silent"}
        servers = [
            {"name": "mimir", "builtin": "mimir"},
            {"name": "mimesis", "builtin": "mimesis"},
            listing_server(start.folder, "odd", tools, TEXT, env={"API_TOKEN": SECRET}),
            listing_server(start.folder, "keyed", tools, auth={"type": "caller_key", "env": "KEY"}),
            {"name": "protected", "url": provider.url},
            {"name": "off", "url": f"http://me:{UNUSED_SECRET}@127.0.0.1/?key={UNUSED_SECRET}", "disabled": True},
            {"name": "broken", "command": "no-such-program"},
        ]
        with start(
            servers=servers,
            policy=[{"match": "Odd.write", "action": "ask"}],
            allowed_hosts=["*.localhost"],
            memory={"planning": planning},
        ) as server:
            server.provider = provider
            server.session = spend(server.base, printed_link(server)).headers[SESSION]
            failure = execute(
                server,
                f"""const text = {json.dumps(TEXT)};
                console.log(text);
                await Odd.say({{ text }});
                const {{ list }} = await Mimir.todoList({{ operation: "create", title: text }});
                const properties = {{ id: {json.dumps(MARKUP)}, title: text, [text]: [text], status: text }};
                await Mimir.memoryNode({{ operation: "add", type: "todo", properties }});
                await Mimir.todoList({{ operation: "add_todo", list_id: list.id, todo_id: {json.dumps(MARKUP)} }});
                await Mimesis.mimesisProposeMemory({{ text, rationale: text }});
                await Mimesis.mimesisRemember({{ text: text + "!" }});
                throw new Error(text);""",
            )
            assert failure.startswith(f"Error: {MARKUP}"), failure
            server.pause = execute(
                server, f'Odd.write({{text: {json.dumps(TEXT)}, to: "a\\u202eb\\u200b\\u{{e0041}}"}})'
            )["paused"]
            yield server


@pytest.fixture
def page(server, open_page):
    """Logged in, and blank."""
    return open_page(**logged_in(server.base, server.session))


def test_every_page_shows_markup_as_text_hides_secrets_and_fits_a_phone(server, page):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, f"{server.base}/runs?outcome=failed")
    run = page.locator("tbody a").last.get_attribute("href")
    visit(page, f"{server.base}/memory?type=todo")
    node = page.locator(".nodes a").last.get_attribute("href")
    for address in (
        *("servers", "functions", "functions?name=Odd.say", run, run.replace("runs?id", "playground?run"), "runs"),
        *("approvals", "memory", "memory?q=onerror", node, "memory?tab=lists", "personal", "personal?tab=memories"),
    ):
        with page.expect_response(lambda response, address=address: response.url.endswith(f"/{address}")) as sent:
            page.evaluate(FOLLOW_A_LINK, address)
        page.wait_for_selector("body[aria-busy=false]")
        assert SECRET[:8] not in sent.value.text() and UNUSED_SECRET not in sent.value.text(), address
        assert page.locator("main img, main i").count() == 0, address
        expect(page.get_by_role("main")).to_contain_text("<img src=x onerror=alert(1)>")
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    expect(page.get_by_role("main")).to_contain_text(MARKER)


def test_a_candidate_is_shown_whole_where_boxes_do_not_grow_with_their_text(server, page):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, f"{server.base}/personal")
    unseen = "(box) => ((box.style.fieldSizing = 'fixed'), box.scrollHeight - box.clientHeight)"
    assert page.locator("textarea").evaluate(unseen) == 0


def test_invisible_characters_in_a_call_to_approve_are_spelt_out_and_sent_once(server, page):
    visit(page, f"{server.base}/approvals")
    with page.expect_response(lambda response: response.url.endswith("/approvals") and response.status == 304):
        pass  # a poll, which leaves the page as it is
    assert r'to: "a\u202eb\u200b\udb40\udc41"' in page.locator(f"#{server.pause}").text_content()


def test_functions_shows_what_the_model_reads(server, page):
    visit(page, f"{server.base}/functions?name=Mimir.todo")
    call = {"name": "get_function_details", "arguments": {"functions": ["Mimir.todo"]}}
    answer = page.request.post(server.url, data={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    assert page.locator("#declarations").text_content() == answer.json()["result"]["content"][0]["text"]
    expect(page.get_by_role("main")).to_contain_text("estimated")


def test_the_keyboard_alone_finds_a_function_and_runs_a_script(server, page):
    visit(page, server.base)
    keys = page.keyboard

    def tab_to(selector):
        for _ in range(40):
            keys.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reached {selector}")

    def write(script):
        keys.press("ControlOrMeta+a")
        keys.press("Backspace")
        keys.insert_text(script)

    tab_to("#nav-functions")
    keys.press("Enter")
    expect(page.locator("#search")).to_be_visible()
    keys.press("/")
    keys.type("Odd.say\n")
    expect(page.locator(".links a").first).to_contain_text("Odd.say")
    tab_to(".links a")
    keys.press("Enter")
    expect(page.locator("#declarations")).to_contain_text("function say")
    tab_to(".detail .button")
    keys.press("Enter")
    expect(page.get_by_role("textbox", name="Script")).to_contain_text("Odd.say({})")
    tab_to("#editor")
    write("const list = [];\nOdd.sey({});")
    expect(page.locator("#problems")).to_contain_text("Line 2 There is no function Odd.sey")
    expect(page.locator(".cm-lintRange-error")).to_contain_text(["Odd"])
    write('const list = [];\n\nthrow new Error("late");')
    expect(page.locator("#problems li")).to_have_count(0)
    keys.press("ControlOrMeta+Enter")
    expect(page.locator("#answer pre")).to_contain_text("line 3: ")
    expect(page.locator(".cm-lintRange-error")).to_contain_text(["throw"])
    tab_to("#answer a")
    keys.press("Enter")
    expect(page.get_by_role("heading", name="Error")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Playground")


def test_a_running_plan_shows_its_tasks_and_workers_as_they_change(server, page):
    main = page.get_by_role("main")
    visit(page, f"{server.base}/memory?tab=plans")
    expect(main).to_contain_text("No plan has run yet")
    execute(
        server,
        """const { list } = await Mimir.todoList({ operation: "create", title: "Release" });
        for (const [title, status] of [["Test", "completed"], ["Tag", "pending"], ["Announce", "pending"]])
          await Mimir.todo({ operation: "create", title, status, list_id: list.id });
        await Mimir.mimirExecute({ todo_list_id: list.id });""",
    )
    expect(main).to_contain_text("Active: 2 workers")
    expect(main).to_contain_text("33%")
    expect(page.locator(".tasks .status")).to_have_text(["completed", "in progress", "in progress"])

    execute(
        server,
        """for (let n = 0; n < 10; n++) {
          const { list } = await Mimir.todoList({ operation: "create", title: `Later ${n}` });
          await Mimir.todo({ operation: "create", title: "Wait", list_id: list.id });
          await Mimir.mimirExecute({ todo_list_id: list.id });
        }""",
    )
    titles = page.locator("#plans h2")
    expect(titles).to_have_text([f"Later {n}" for n in reversed(range(10))])
    page.get_by_role("link", name="Next").click()
    expect(titles).to_have_text(["Release"])
    visit(page, f"{server.base}/memory?tab=plans&from=9000")
    expect(titles).to_have_text(["Release"])


def test_a_server_is_logged_in_to_with_oauth_or_a_key(server, page):
    def row(name):
        return page.locator(".servers li").filter(has=page.locator("strong", has_text=name))

    visit(page, server.base)
    expect(row("broken")).to_contain_text("no-such-program")
    page.context.add_cookies([{"name": "person", "value": "ann", "url": server.provider.url}])
    row("protected").get_by_role("button", name="Log in").click()
    expect(row("protected")).to_contain_text("ready")
    assert page.url == f"{server.base}/"
    assert execute(server, "return (await Protected.whoami({})).person") == {"result": "ann"}
    row("keyed").get_by_label("Key for keyed").fill("Yk55my-own-key")
    row("keyed").get_by_role("button", name="Store key").click()
    expect(row("keyed")).to_contain_text("ready")


def test_another_port_of_the_same_host_learns_nothing_and_can_do_nothing(server, page):
    visit(page, server.base)
    seen = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{server.base}/approvals"></iframe>'.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, args=(0.02,), daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        neighbour.shutdown()
    assert seen and not any("cookie" in headers.lower() or server.session in headers for headers in seen)
    assert other.frames[1].locator("#page").count() == 0
    other.evaluate(
        """([url, id, session]) => {
          const request = { method: "POST", credentials: "include", body: JSON.stringify({ id }) };
          return Promise.allSettled([
            fetch(url, { ...request, mode: "no-cors" }),
            fetch(url, { ...request, headers: { "Codeweir-Session": session } }),
          ]);
        }""",
        [f"{server.base}/approvals/approve", server.pause, server.session],
    )
    with as_script(server.base, server.session) as operator:
        assert server.pause in operator.get("approvals").text


def test_the_policy_stops_inline_scripts_and_strings_as_markup(server, page):
    other = page.context.new_page()
    visit(other, server.base)
    for change in ("document.body.innerHTML = '<b></b>'", "document.createElement('script').text = '1'"):
        with pytest.raises(Exception, match="Trusted"):
            other.evaluate(f"() => {{ {change} }}")


def test_away_from_loopback_a_link_waits_for_a_click(server, start, open_page):
    link = codeweir("console", "--config", start.config, env=start.env).stdout.strip()
    link = link.replace("127.0.0.1", "gateway.localhost")  # a name that the browser itself resolves to loopback
    expect(open_page(link).get_by_role("button", name="Open the console")).to_be_visible()
    page = open_page(link)
    page.get_by_role("button", name="Open the console").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Servers")
    assert "link" not in page.url
    late = open_page(link)
    late.get_by_role("button", name="Open the console").click()
    expect(late.get_by_role("status")).to_contain_text("has been used")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("main")).to_contain_text("codeweir console")
