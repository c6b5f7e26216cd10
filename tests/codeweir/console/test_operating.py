"""In a real browser: mending servers, working in the playground, and following, stopping and saving runs."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from tests.support.console import (
    SESSION,
    as_script,
    execute,
    go_to,
    hasten_poll,
    press,
    printed_link,
    spend,
    visit,
    write,
)
from tests.support.gateway import codeweir
from tests.support.http_apis import description, operation
from tests.support.ledger import Ledger
from tests.support.listed_tools import listing_server

# Passes each line of its file on to stderr, and never speaks MCP.
CHATTY = """import sys, time
file = open(sys.argv[1])
while True:
    print(file.read(), end="", file=sys.stderr, flush=True)
    time.sleep(0.05)"""


@pytest.fixture(scope="module")
def server(start):
    folder, ledger = start.folder, Ledger(start.folder)
    (folder / "pets.json").write_text(json.dumps(description({"/pets": {"get": operation("listPets")}})))
    (folder / "chatter.txt").write_text("".join(f"line {number}\n" for number in range(100)))
    (folder / "scripts").mkdir()
    (folder / "scripts" / "greet.ts").write_text('/** Greets. */\nexport default async () => "hello";')
    chatty = {"command": sys.executable, "args": ["-IS", "-c", CHATTY, str(folder / "chatter.txt")]}
    servers = [
        ledger.server(),
        listing_server(folder, "secretive", [], env={"TOKEN": "${env:NOT_SET_ANYWHERE}"}),
        listing_server(folder, "keyed", [], auth={"type": "caller_key", "env": "KEY"}),
        {"name": "pets", "openapi": "pets.json", "url": "http://127.0.0.1:9"},
        {"name": "chatty", "connect_timeout_s": 600} | chatty,
    ]
    policy = [{"match": name, "action": "ask"} for name in ("Ledger.erase", "Gateway.save")]
    with start(servers=servers, scripts="scripts", policy=policy) as server:
        server.session, server.ledger = spend(server.base, printed_link(server)).headers[SESSION], ledger
        yield server


def run(page, script):
    write(page, script)
    with page.expect_response("**/playground?answer=*"):
        page.keyboard.press("ControlOrMeta+Enter")
    page.wait_for_selector("body[aria-busy=false]")


def test_a_server_says_why_it_is_down_and_can_be_mended_while_another_logs(server, start, page):
    def row(name):
        return page.locator(".servers li").filter(has=page.locator("strong", has_text=name))

    def log(line):
        with (start.folder / "chatter.txt").open("a") as chatter:
            print(line, file=chatter)
        hasten_poll(page)
        expect(stderr).to_contain_text(line)

    visit(page, f"{server.base}/servers?client=Claude+Desktop")
    snippet = json.loads(page.locator("#snippet").text_content())["mcpServers"]["codeweir"]
    assert snippet["env"]["CODEWEIR_DATA_DIR"] == start.env["CODEWEIR_DATA_DIR"]
    expect(row("pets")).to_contain_text(re.compile(r"openapi · 127\.0\.0\.1:9\s+1 function\s+ready"))

    row("chatty").get_by_text("Recent stderr").click()
    stderr = row("chatty").locator("pre")
    stderr.evaluate("(log) => log.scrollIntoView()")
    expect(stderr.get_by_text("line 99")).to_be_in_viewport()
    log("followed")
    expect(stderr.get_by_text("followed")).to_be_in_viewport()
    stderr.evaluate("(log) => log.scrollTo(0, 500)")
    log("not followed")
    assert stderr.evaluate("(log) => log.scrollTop") == 500

    expect(row("secretive")).to_contain_text("NOT_SET_ANYWHERE")
    press(page, "Reload and try again")
    expect(page.get_by_role("status").locator(".bad")).to_contain_text("secretive still cannot be used")
    start.config.write_text(start.config.read_text().replace("${env:NOT_SET_ANYWHERE}", "plain"))
    press(page, "Reload and try again")
    expect(page.get_by_role("status").locator(".message")).to_contain_text(["secretive is ready"])
    expect(row("secretive").locator(".status")).to_have_text("ready")

    row("keyed").get_by_label("Key for keyed").fill("a-wrong-key")
    press(page, "Store key")
    row("keyed").get_by_text("Replace the key").click()
    row("keyed").get_by_label("Key for keyed").fill("the-right-key")
    press(page, "Store key")
    expect(row("keyed").get_by_label("Key for keyed")).to_be_empty()


def test_a_typed_script_outlasts_a_reload_try_it_an_example_and_going_back(server, page):
    editor = page.get_by_role("textbox", name="Script")
    visit(page, f"{server.base}/playground")
    write(page, "// Mine")
    page.keyboard.type(", about Le")
    page.clock.run_for(1000)  # long enough for a list of completions to open
    expect(page.get_by_role("listbox")).to_have_count(0)
    page.keyboard.type("\nLe")
    expect(page.get_by_role("option", name="Ledger")).to_be_visible()
    expect(editor.locator(".cm-line")).to_have_text(["// Mine, about Le", "Le"])
    page.reload()
    expect(editor).to_contain_text("// Mine")
    visit(page, f"{server.base}/functions?name=Ledger.write")
    page.get_by_role("link", name="Try it").click()
    expect(editor).to_have_text("return await Ledger.write({});")
    write(page, "// Tried")
    page.go_back()
    page.go_back()
    expect(editor).to_contain_text("// Mine")
    press(page, "Filter data")
    press(page, "// Tried")
    expect(editor).to_have_text("// Tried")


def test_an_answer_is_readable_and_its_figures_are_true(server, page):
    answer = page.locator("#answer")
    visit(page, f"{server.base}/playground")
    run(page, 'console.log("a log"); return {file: "one\\n  \\"two\\"\\n", path: "c:\\\\new"}')
    expected = '{\n  "file": """\n    one\n      "two"\n  """,\n  "path": "c:\\\\new"\n}'
    assert answer.locator(".result").text_content() == expected
    expect(answer.locator(".logs")).to_have_text("a log")

    run(page, "return await Ledger.picture({})")
    expect(answer).to_contain_text("· 0 B kept out of context")

    # 900 bytes come, and 300 go on in the 13 of an answer's JSON.
    japanese = {"content": [{"type": "text", "text": "日本語" * 100}]}
    run(page, f"(await Ledger.answerWith({{result: JSON.stringify({json.dumps(japanese)})}})).slice(0, 100)")
    expect(answer).to_contain_text("· 587 B kept out of context")

    run(page, '\nthrow new Error("late");')
    marked = page.locator(".cm-lintRange-error")
    expect(marked).to_contain_text(["throw"])
    page.keyboard.type(" ")
    expect(marked).to_have_count(0)
    page.keyboard.press("Backspace")  # so that a check of the same script comes after the answer
    expect(marked).to_contain_text(["throw"])


def test_a_playground_run_goes_on_however_it_is_decided_and_its_answer_stays(server, start, page):
    def configure(text):
        start.config.write_text(text)
        assert codeweir("reload", "--config", start.config, env=start.env).returncode == 0

    cards = page.locator(".pause")
    visit(page, f"{server.base}/playground")
    run(
        page, 'for (const path of ["first", "second", "third"]) await Ledger.erase({paths: [path]});\n"all " + "erased"'
    )
    working = start.config.read_text()
    configure(working.replace('"name": "ledger"', '"name": "ledger", "disabled": true'))
    press(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("The decision stands")
    configure(working)
    press(page, "Resume")
    expect(cards).to_contain_text(["second"])
    codeweir("approvals", "approve", cards.get_attribute("id"), "--config", start.config, env=start.env)
    hasten_poll(page)
    press(page, "Resume")
    expect(cards).to_contain_text(["third"])
    go_to(page, "Approvals")
    press(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("has finished")
    go_to(page, "Runs")
    page.locator("tbody a").first.click()
    expect(page.locator(".result")).to_have_text("all erased")
    assert server.ledger.entries == ["erase"] * 3


def test_a_filter_agrees_with_its_tile_and_a_running_run_is_stopped(server, page):
    rows = page.locator("tbody tr")
    execute(server, "misspelt()")
    visit(page, f"{server.base}/runs?outcome=failed")
    execute(server, 'throw new Error("thrown")')
    hasten_poll(page)
    expect(rows.first).to_contain_text("thrown")
    expect(rows.nth(1)).to_contain_text("refused")
    expect(page.locator(".stats div", has_text="Failed or refused").locator("dd")).to_have_text(str(rows.count()))

    go_to(page, "Playground")
    write(page, 'await sleep(50_000); await Ledger.write({entry: "late"})')
    press(page, "Run")
    other = page.context.new_page()
    visit(other, f"{server.base}/runs?caller=web+console&outcome=running")
    expect(other.locator("tbody tr").get_by_role("button")).to_have_text(["Stop"])
    expect(other.locator("tbody tr")).to_contain_text(re.compile(r"\d (ms|s)\b"))
    press(page, "Stop")
    expect(page.locator("#answer .result")).to_contain_text("cancelled")
    assert "late" not in server.ledger.entries


def test_a_run_is_saved_as_a_script_which_is_listed_shown_and_removed(server, page):
    code = page.get_by_label("Code")
    execute(server, 'import path from "node:path";\nconst name = path.basename("/a/b.txt");\nname.toUpperCase()')
    visit(page, f"{server.base}/runs")
    page.locator("tbody a").first.click()
    page.get_by_role("link", name="Save as a script").click()
    page.get_by_role("textbox", name="Name").fill("shout")
    described = re.sub(r"/\*\*.*\*/", "/** Shouts a name. */", code.input_value())
    code.fill(described.replace("name.to", "nmae.to"))
    press(page, "Check and save")
    expect(page.get_by_role("status")).to_contain_text("nmae")
    code.fill(described)
    press(page, "Check and save")
    expect(page.locator(".links li")).to_contain_text(["Greets.", "Shouts a name."])
    assert execute(server, "Saved.shout()") == {"result": "B.TXT"}

    page.get_by_role("link", name="Saved.shout").click()
    expect(page.locator("#code")).to_contain_text("toUpperCase")
    press(page, "Remove")
    expect(page.locator(".links li")).to_have_count(1)
    assert "Nothing ran" in execute(server, "Saved.shout()")


def test_each_cut_on_a_runs_page_is_marked(server):
    script = 'console.log("word ".repeat(9000)); await Ledger.write({entry: "word ".repeat(9000)});'
    script += 'throw "word ".repeat(9000)'
    execute(server, script)
    with as_script(server.base, server.session) as operator:
        page = operator.get(re.search(r"runs\?id=\w+", operator.get("runs").text)[0]).text
    assert re.search(r"…\[\d+ more\]…", page)
    assert "keeps the first 4,000 characters" in page and "keeps the first 20,000 characters" in page


def test_the_notes_that_an_agent_was_given_are_on_its_runs_page(server, page):
    [note] = execute(server, "const made: any = await Ledger.sleep({ms: 1});\nreturn `Took ${made.seconds}`")["notes"]
    visit(page, f"{server.base}/runs")
    page.locator("tbody tr", has=page.get_by_text("note", exact=True)).get_by_role("link").first.click()
    expect(page.locator("#run-notes .message")).to_contain_text([note])
