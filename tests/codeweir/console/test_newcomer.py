"""In a real browser, from a first start."""

import json

from playwright.sync_api import expect

from tests.support.console import execute, go_to, press, printed_link, visit
from tests.support.gateway import codeweir
from tests.support.ledger import Ledger

BUNDLED = [{"name": name, "builtin": name} for name in ("mimir", "mimesis")]


def test_a_newcomer_runs_an_example_approves_a_write_and_keeps_a_candidate(start, open_page):
    ledger = Ledger(start.folder)
    with start(servers=[*BUNDLED, ledger.server()], policy=[{"match": "Ledger.write", "action": "ask"}]) as server:
        page = open_page(printed_link(server))
        main = page.get_by_role("main")
        assert page.url == f"{server.base}/"
        expect(main).to_contain_text(f"claude mcp add --transport http codeweir {server.url}")
        expect(main.get_by_role("listitem").filter(has_text="ledger")).to_contain_text("ready")

        for title, advice in {
            "Approvals": "Nothing is waiting",
            "Memory": "codeweir memory index",
            "Personal memory": "Nothing to review",
            "Runs": "No runs yet",
        }.items():
            go_to(page, title)
            expect(main).to_contain_text(advice)

        page.get_by_role("link", name="Run an example").click()
        expect(page.get_by_role("textbox", name="Script")).to_contain_text("Mimir.todoList")
        press(page, "Run")
        expect(page.locator("#answer .result")).to_have_text("1 of 3 done")
        go_to(page, "Runs")
        page.get_by_role("link", name="Make a todo list").click()
        expect(page.locator(".timeline li")).to_have_count(6)
        expect(main).to_contain_text("Kept out of context")

        go_to(page, "Memory")
        page.get_by_role("link", name="Todo lists").click()
        expect(main).to_contain_text("1 of 3")
        page.get_by_role("link", name="Try Codeweir").click()
        expect(page.locator("#picture a[transform]")).to_have_count(4)
        page.locator("#picture a", has_text="Connect a client").locator("circle").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Connect a client")

        go_to(page, "Approvals")
        allowed, refused = (execute(server, f'await Ledger.write({{entry: "{word}"}})')["paused"] for word in "ab")
        expect(page.locator(f"#{allowed} .value")).to_have_text('entry: "a"')
        expect(page.locator("#waiting")).to_have_text("2")
        assert ledger.entries == []
        page.locator(f"#{refused}").get_by_role("button", name="Deny").click()
        expect(page.get_by_role("status")).to_contain_text(f"Denied {refused}")
        press(page, "Approve")
        expect(main).to_contain_text("Nothing is waiting")
        assert "a person denied it" in execute(server, resume=refused)
        assert execute(server, resume=allowed) == {"result": {"entry": "a"}}
        assert ledger.entries == ["a"]

        go_to(page, "Playground")
        press(page, "Pause for approval")
        press(page, "Run")
        press(page, "Approve")
        expect(page.locator("#answer .result")).to_have_text("approved")
        press(page, "Filter data")
        press(page, "Run")
        expect(page.locator("#answer .logs")).to_contain_text("Looked at 1000 orders")
        press(page, "Propose a memory")
        press(page, "Run")
        expect(page.locator("#answer .result")).to_have_text("pending")
        go_to(page, "Personal memory")
        press(page, "Keep")
        expect(main).to_contain_text("Nothing to review")
        briefing = execute(server, 'return await Mimesis.mimesisContext({prompt: "how to answer"})')
        assert "Prefers short answers" in str(briefing)


def test_a_person_signs_up_at_a_memory_server_and_manages_their_memory(start, open_page):
    with start(("memory", "serve"), signup="open") as server:
        page = open_page(server.base)
        page.get_by_role("link", name="personal memory").click()
        form = page.get_by_role("form", name="Sign up")
        for label, value in {"User name": "ann", "Email": "ann@example.com", "Password": "long enough, surely"}.items():
            form.get_by_label(label).fill(value)
        press(page, "Sign up")
        page.get_by_role("link", name="Agent tokens").click()
        page.get_by_label("The agent's name").fill("scribe")
        press(page, "Create token")
        bearer = {"Authorization": f"Bearer {page.locator('#new-token').text_content()}"}

        def propose(text):
            data = {"text": text, "rationale": "Said so."}
            return page.request.post(f"{server.base}/propose-memory", data=data, headers=bearer).status

        assert [propose(text) for text in ("Likes tea.", "Likes rain.", "One\r\ntwo")] == [200] * 3
        page.get_by_role("link", name="Candidates").click()
        boxes = page.get_by_role("textbox", name="which you may edit")
        boxes.first.fill("Likes green tea.")
        for left, button in ((2, "Keep"), (1, "Discard"), (0, "Keep")):
            press(page, button)
            expect(boxes).to_have_count(left)
        with page.expect_download() as download:
            press(page, "Export")
        exported = json.loads(download.value.path().read_bytes())
        assert (exported["user"], [each["text"] for each in exported["memories"]]) == (
            "ann",
            ["Likes green tea.", "One\r\ntwo"],
        )

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("link", name="Agent tokens").click()
        page.get_by_role("listitem").filter(has_text="scribe").get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("status")).to_contain_text("Revoked")
        assert propose("Likes snow.") == 401

        visit(page, f"{server.base}/memory")
        expect(page.get_by_role("main")).to_contain_text("codeweir console")
        operator = open_page(printed_link(server))
        expect(operator.get_by_role("navigation", name="Console").get_by_role("link")).to_have_text(
            ["Memory", "Personal memory"]
        )

        visit(page, f"{server.base}/personal")
        press(page, "Log out")
        form = page.get_by_role("form", name="Log in")
        form.get_by_label("User name").fill("ANN@example.com")
        form.get_by_label("Password").fill("not the password")
        press(page, "Log in")
        expect(page.get_by_role("status")).to_contain_text("is wrong")
        form.get_by_label("Password").fill("long enough, surely")
        press(page, "Log in")
        expect(page.get_by_role("link", name="Memories")).to_have_text("Memories 2")
        assert codeweir("account", "lock", "ann", "--config", start.config, env=start.env).returncode == 0
        page.get_by_role("link", name="Memories").click()
        expect(form).to_be_visible()
