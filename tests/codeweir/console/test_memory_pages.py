"""The memory and personal memory pages, on a gateway that also searches by meaning. Most run in a real browser."""

import itertools
import json
import re

import httpx2
import pytest
from playwright.sync_api import expect

from codeweir.console.pages.personal import ACTIONS
from tests.support.console import SESSION, as_script, execute, hasten_poll, press, printed_link, spend, visit
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import codeweir, started, write_config
from tests.support.waiting import eventually

BUNDLED = [{"name": name, "builtin": name} for name in ("mimir", "mimesis")]
PASSWORD = "long enough, surely"
SEED = """
const herb = (n) => ({ type: "herb", properties: { id: `herb-${n}`, title: `Parsley, grown in the bed number ${n}` } });
const hubs = { garden: 45, sill: 12 };
const nodes = [...Array(45).keys()].map(herb);
for (const id in hubs) nodes.push({ type: "concept", properties: { id, title: `The ${id} on the south side` } });
await Mimir.memoryBatch({ operation: "add_nodes", nodes });
const edges = Object.entries(hubs).flatMap(([hub, count]) =>
  [...Array(count).keys()].map((n) => {
    const [source, target] = n % 5 ? [hub, `herb-${n}`] : [`herb-${n}`, hub];
    return { source, target, type: "relates_to" };
  }));
await Mimir.memoryBatch({ operation: "add_edges", edges });
for (let n = 0; n < 30; n++) await Mimesis.mimesisRemember({ text: `Collects stamp s${n}.` });
"""
DELETE = """Mimir.memoryNode({ operation: "delete", id: "ID" }).then(({ confirmationId }) =>
  Mimir.memoryNode({ operation: "delete", id: "ID", confirm: true, confirmationId }))"""


@pytest.fixture(scope="module")
def server(start):
    with (
        EmbeddingServer(512, synonyms={"bike": "bicycle"}) as model,
        start(servers=BUNDLED, signup="open", memory={"embeddings": model.config()}) as server,
    ):
        server.session = spend(server.base, printed_link(server)).headers[SESSION]
        server.model, server.start = model, start
        run(server, SEED)
        yield server


@pytest.fixture
def operator(server):
    with as_script(server.base, server.session) as operator:
        yield operator


def run(server, code):
    answer = execute(server, code)
    assert isinstance(answer, dict) and "paused" not in answer, answer
    return answer.get("result")


def remember(server, text, **more):
    return run(server, f"return (await Mimesis.mimesisRemember({json.dumps({'text': text, **more})})).id")


def memory_row(page, text):
    return page.locator("#memories > li").filter(has_text=text)


def listed(html):
    return re.findall(r'<li id="((?:node-|mem_)[^"]+)"', html)


@pytest.mark.parametrize("address", ["memory?q=", "personal?tab=memories&q="])
def test_nonsense_matches_nothing_and_the_nearest_are_a_click_away(operator, address):
    html = operator.get(f"{address}zzzzqqq").text
    assert "Nothing matches" in html and "all=1" in html and listed(html) == []
    assert listed(operator.get(f"{address}zzzzqqq&all=1").text)


def test_a_match_by_meaning_is_called_one_and_goes_with_its_memory(server, operator):
    id = remember(server, "Owns a bicycle.")
    found = operator.get("personal?tab=memories&q=bike")
    assert listed(found.text) == [id] and "close in meaning" in found.text
    unchanged, asked = {"If-None-Match": found.headers["ETag"]}, server.model.texts.count("bike")
    assert operator.get(found.url, headers=unchanged).status_code == 304
    assert server.model.texts.count("bike") == asked
    operator.post("personal/forget", json={"id": id})
    assert "Nothing matches</h2>" in operator.get(found.url, headers=unchanged).text


@pytest.mark.parametrize(
    ("address", "size", "total"),
    [
        ("memory?q=parsley", 30, 45),
        ("memory?type=herb", 30, 45),
        ("personal?tab=memories&q=stamps", 25, 30),
    ],
)
def test_every_match_is_on_one_page_and_an_address_past_the_end_gets_the_last(operator, address, size, total):
    first, last, beyond = (operator.get(f"{address}&from={start}").text for start in (0, size, 9000))
    assert f"1\N{EN DASH}{size} of {total}" in first and 'id="next"' in first and 'id="next"' not in last
    assert len({*listed(first), *listed(last)}) == total
    assert listed(beyond) == listed(last)


def test_lists_and_their_todos_have_pages(server, operator):
    last = run(
        server,
        """let id;
        for (let n = 0; n < 13; n++) id = (await Mimir.todoList({ operation: "create", title: `Shelf ${n}` })).list.id;
        const todos = [...Array(201).keys()].map((n) => `jar-${n}`);
        const nodes = todos.map((id) => ({ type: "todo", properties: { id, title: "Jar" } }));
        await Mimir.memoryBatch({ operation: "add_nodes", nodes });
        const edges = todos.map((target) => ({ source: id, target, type: "contains" }));
        await Mimir.memoryBatch({ operation: "add_edges", edges });
        return id;""",
    )
    for address, name, size, total in (("", r">(Shelf \d+)<", 12, 13), (f"&list={last}", r"=(jar-\d+)", 200, 201)):
        first, second, beyond = (
            re.findall(name, operator.get(f"memory?tab=lists{address}&from={start}").text) for start in (0, size, 9000)
        )
        assert (len(first), len({*first, *second}), beyond) == (size, total, second)


def test_the_newest_nodes_are_sent_again_only_when_one_has_changed(server, operator):
    for change in (
        'Mimir.memoryNode({operation: "add", type: "seed", properties: {id: "pip", title: "Pip"}})',
        'Mimir.memoryNode({operation: "update", id: "pip", properties: {sown: 3}})',
        DELETE.replace("ID", "pip"),
    ):
        unchanged = {"If-None-Match": operator.get("memory").headers["ETag"]}
        assert operator.get("memory", headers=unchanged).status_code == 304
        run(server, f"await {change}")
        assert operator.get("memory", headers=unchanged).status_code == 200


def test_a_files_match_shows_its_lines_with_their_numbers(server, operator, tmp_path):
    (tmp_path / "pond.py").write_text("import os\n\n" * 40 + "def feed_tadpoles():\n    pass\n")
    indexed = codeweir("memory", "index", tmp_path, "--config", server.start.config, env=server.start.env)
    assert indexed.returncode == 0, indexed.stderr
    html = operator.get("memory?q=feed_tadpoles").text
    assert dict(re.findall(r'number">(\d+)</span><span[^>]*>([^<]*)', html))["81"] == "def feed_tadpoles():"


def test_only_the_operator_is_told_why_a_search_failed(server, operator):
    with as_script(server.base) as stranger, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            server.model, "refuse", lambda text: (400, {"error": "Out of credit"}) if text == "oops" else None
        )
        fields = {"user": "eve", "email": "eve@example.com", "password": PASSWORD}
        stranger.headers[SESSION] = stranger.post("session/sign-up", json=fields).headers[SESSION]
        told, untold = (each.get("personal?tab=memories&q=oops").text for each in (operator, stranger))
    assert "Out of credit" in told
    assert "Search is unavailable" in untold and "Out of credit" not in untold


def test_a_type_of_ones_own_is_in_the_menu_and_every_edge_can_be_reached(server, page):
    visit(page, f"{server.base}/memory")
    page.get_by_label("Type").select_option("herb")
    expect(page.get_by_role("main")).to_contain_text("45 nodes")
    visit(page, f"{server.base}/memory?node=garden")
    links = page.locator(".edges a")
    first = links.all_text_contents()
    page.get_by_role("link", name="Next").click()
    expect(links).to_have_count(15)
    assert len({*first, *links.all_text_contents()}) == 45


def test_no_label_of_a_picture_covers_another_or_shrinks(server, page):
    boxes = "(labels) => labels.map((each) => each.getBoundingClientRect().toJSON())"
    for node, width in itertools.product(("sill", "garden"), (1280, 360)):
        if node not in page.url:
            visit(page, f"{server.base}/memory?node={node}")
        page.set_viewport_size({"width": width, "height": 740})
        page.wait_for_function("() => picture.viewBox.baseVal.width === picture.clientWidth")
        labels = page.locator("#picture text").evaluate_all(boxes)
        assert len(labels) > 12
        assert all(box["left"] >= 0 and box["right"] <= width and box["height"] > 11 for box in labels)
        for one, other in itertools.permutations(labels, 2):
            assert not (one["left"] <= other["left"] < one["right"] and abs(one["top"] - other["top"]) < one["height"])


def test_pages_follow_a_todo_a_list_and_a_candidate(server, page):
    main = page.get_by_role("main")
    list_id, todo_id = run(
        server,
        """const { list } = await Mimir.todoList({ operation: "create", title: "Chores" });
        return [list.id, (await Mimir.todo({ operation: "create", title: "Sweep", list_id: list.id })).todo.id];""",
    )
    for address, change, shown in (
        (f"memory?node={todo_id}", f'Mimir.todo({{operation: "complete", todo_id: "{todo_id}"}})', "completed"),
        (f"memory?tab=lists&list={list_id}", DELETE.replace("ID", list_id), "may have been deleted"),
        ("memory?q=mop", 'Mimir.todo({operation: "create", title: "Mop the hall"})', "Mop the hall"),
        ("personal", 'Mimesis.mimesisProposeMemory({text: "Hums.", rationale: "Overheard."})', "Overheard."),
    ):
        visit(page, f"{server.base}/{address}")
        expect(main).not_to_contain_text(shown)
        run(server, f"await {change}")
        hasten_poll(page)
        expect(main).to_contain_text(shown)


def test_a_memory_is_corrected_has_a_history_and_is_forgotten_whole(server, page, operator):
    remember(server, "Plays chess.")
    visit(page, f"{server.base}/personal?tab=memories")

    def correct(text, change):
        row = memory_row(page, text)
        id = row.get_attribute("id")
        row.get_by_text("Correct", exact=True).click()
        change(row)
        row.get_by_role("button", name="Save").click()
        expect(page.locator(f"#{id}")).to_have_count(0)

    correct("Plays chess.", lambda row: row.get_by_role("textbox").fill("Plays go."))
    correct("Plays go.", lambda row: row.get_by_role("combobox").select_option("identity"))
    expect(memory_row(page, "Plays").locator(".tag")).to_have_text(["identity"])
    memory_row(page, "Plays").get_by_role("link", name="History").click()
    earlier = page.locator(".history .own-direction")
    expect(earlier).to_have_text(["Plays go.", "Plays chess."])
    press(page, "Forget this wording")
    expect(earlier).to_have_text(["Plays chess."])
    press(page, "Forget")
    expect(page.get_by_role("status")).to_contain_text("Forgotten")
    expect(page.get_by_label("Something to remember")).to_be_visible()
    assert "Plays" not in operator.post("personal/export", json={}).text


def test_a_memory_that_was_corrected_unseen_is_neither_overwritten_nor_half_forgotten(server, operator):
    old = remember(server, "Drives a van.")
    remember(server, "Drives a lorry.", replaces=old)
    for action in ("correct", "forget"):
        refused = operator.post(f"personal/{action}", json={"id": old, "text": "Drives a bus."})
        assert refused.status_code == 409 and "in the meantime" in refused.text
    history = operator.get(f"personal?memory={old}").text
    assert "Drives a van." in history and "Drives a lorry." in history and "bus" not in history


def test_a_write_names_a_close_memory_and_can_take_its_place(server, page):
    remember(server, "Lives in the town of Lisbon.")
    visit(page, f"{server.base}/personal?tab=memories")
    page.get_by_label("Something to remember").fill("Lives in the town of Oslo.")
    press(page, "Remember")
    expect(page.get_by_role("form", name="A close memory")).to_contain_text("Lisbon")
    press(page, "Replace it")
    expect(page.get_by_role("status")).to_contain_text("Replaced")
    assert memory_row(page, "Lives in").locator("p").all_text_contents() == ["Lives in the town of Oslo."]


def test_a_proposed_correction_is_shown_beside_what_it_replaces(server, page):
    old = remember(server, "Works at the mill.")
    for text in ("Works at the bakery.", "Has retired."):
        run(server, f'await Mimesis.mimesisProposeMemory({{text: "{text}", rationale: "-", replaces: "{old}"}})')
    visit(page, f"{server.base}/personal")
    cards = page.get_by_role("form", name="Candidate").filter(has_text="Works at the mill.")
    expect(cards.first.get_by_role("textbox")).to_have_value("Works at the bakery.")
    cards.first.get_by_role("button", name="Keep").click()
    expect(cards).to_contain_text(["can only be discarded"])
    expect(cards.get_by_role("button")).to_have_text(["Discard"])


def test_a_memory_reads_the_way_of_its_language_with_only_what_could_deceive_spelt_out(server, page):
    persian, family = "می\u200cخواهم چای.", "👩\u200d👩\u200d👧 10\u00a0km"
    for text in (persian, family, "Pays \u202eevil"):
        remember(server, text)
    visit(page, f"{server.base}/personal?tab=memories")
    texts = page.locator("#memories p")
    assert texts.all_text_contents()[:3] == [r"Pays \u202eevil", family, persian]
    left_of = """(text, at) => {
      const letter = new Range();
      letter.setStart(text.firstChild, at);
      letter.setEnd(text.firstChild, at + 1);
      return letter.getBoundingClientRect().left;
    }"""
    assert texts.nth(2).evaluate(left_of, len(persian) - 1) < texts.nth(2).evaluate(left_of, len(persian) - 2)


def test_an_ended_login_to_an_account_never_falls_back_to_the_operators_memory(server, open_page):
    link = codeweir("console", "--config", server.start.config, env=server.start.env).stdout.strip()
    page = open_page(link)
    with as_script(server.base) as elsewhere:
        fields = {"user": "bob", "email": "bob@example.com", "password": PASSWORD}
        elsewhere.headers[SESSION] = elsewhere.post("session/sign-up", json=fields).headers[SESSION]
        visit(page, f"{server.base}/personal?tab=login")
        form = page.get_by_role("form", name="Log in")
        form.get_by_label("User name").fill("bob")
        form.get_by_label("Password").fill(PASSWORD)
        press(page, "Log in")
        page.get_by_role("link", name="Agent tokens").click()
        logins = page.get_by_role("list", name="Logins").get_by_role("listitem")
        expect(logins).to_have_count(2)
        own = logins.filter(has_text="this browser").locator("code").text_content()
        assert "Authentication" not in elsewhere.get("personal?tab=tokens").text
        assert elsewhere.post("personal/require-tokens", json={}).status_code == 401
        # The login ends between the press and its request, so that no poll can notice first.
        held = []
        page.route("**/create-token", lambda route: held.append(route))
        page.get_by_label("The agent's name").fill("scribe")
        with page.expect_request("**/create-token"):
            press(page, "Create token")
        assert elsewhere.post("personal/revoke-token", json={"id": own}).is_success
        with page.expect_response("**/create-token") as refused:
            eventually(lambda: page.title() and held)[0].continue_()
        assert refused.value.status == 401
    expect(page.get_by_role("main")).to_contain_text("Log in first")
    with as_script(server.base, page.evaluate("localStorage.getItem('codeweir-session')")) as ended:
        fields = {"text": "Belongs to bob.", "agent": "scribe", "profile": "agent"}
        for action in ACTIONS.keys() - {"require-tokens"}:
            assert ended.post(f"personal/{action}", json=fields).status_code == 401, action
        assert "stamp" not in ended.get("personal?tab=memories").text
    press(page, "Back to local")
    expect(page.get_by_role("main")).to_contain_text("What agents know about local")


@pytest.fixture
def own_server(tmp_path):
    config = write_config(tmp_path, servers=BUNDLED, memory={"embeddings": {"enabled": False}})
    with started(config, env={"CODEWEIR_DATA_DIR": str(tmp_path / "data")}) as server:
        yield server


def test_revoking_tells_the_truth_and_authentication_can_be_turned_on(own_server, open_page):
    """On a gateway of its own, as it shuts out every agent that has no token."""
    server, page = own_server, open_page(printed_link(own_server))
    page.clock.install()
    page.on("dialog", lambda dialog: dialog.accept())
    main, status = page.get_by_role("main"), page.get_by_role("status")
    visit(page, f"{server.base}/personal?tab=tokens")
    for agent in ("kept", "revoked"):
        page.get_by_label("The agent's name").fill(agent)
        press(page, "Create token")
        expect(status).to_contain_text(f"Token for {agent}")
    page.keyboard.press("Escape")
    page.route("**/personal?*", lambda route: route.abort())
    hasten_poll(page)
    expect(page.get_by_role("alert")).to_contain_text("not up to date")
    page.unroute("**/personal?*")
    kept, revoked = status.locator("pre").all_text_contents()
    assert kept != revoked
    press(page, "Close")
    press(page, "Close")

    expect(main).to_contain_text(server.url)
    main.get_by_role("listitem").filter(has_text="revoked").get_by_role("button").click()
    expect(status).to_contain_text("can still use this memory")
    assert run(server, "1") == 1
    press(page, "Turn authentication on")
    expect(status).to_contain_text("Authentication is on")
    eventually(lambda: httpx2.post(server.url, json={}).status_code == 401)
    assert execute(server, "1", kept) == {"result": 1}
    hasten_poll(page)
    expect(main).not_to_contain_text("Authentication is off")
    main.get_by_role("listitem").filter(has_text="kept").get_by_role("button").click()
    expect(status.locator(".message")).to_have_text("Revoked.")
