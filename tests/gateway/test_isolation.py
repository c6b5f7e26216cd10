"""Bob reaches nothing private to Ann, on any tool or route of either server.

Everything of Ann's holds MARK, and no request does. A tool or a route with no row here fails the test.
"""

import contextlib
import json
import re
import shutil
import signal

import httpx2
import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from codeweir.console.page_request import SESSION_HEADER
from codeweir.console.site import PAGES
from hosting.revisions import CAPABILITIES_KEY, NEW_REVISION, REVISION_KEY
from memory.personal.routes import PREFIXES
from tests.support import route_report
from tests.support.gateway import started, write_config
from tests.support.upstreams import quirky
from tests.support.waiting import eventually

MARK = "quokka"
PRIVATE = re.compile(f"{MARK}|observed so far", re.IGNORECASE)  # a learned type keeps no such word
TOPIC = "favourite animal"
# A row that SHOWS gives Ann her mark, which proves that it asks the right thing. The others are tried by Bob alone.
SHOWS, TRIED = True, False

# <name> stands for the id of that thing of Ann's.
PERSONAL_TOOLS = [
    ("mimesis_context", {"prompt": TOPIC, "debug": True}, SHOWS),
    ("mimesis_list_candidates", {}, SHOWS),
    ("mimesis_explain", {"id": "<memory>", "prompt": TOPIC}, SHOWS),
    ("mimesis_explain", {"id": "<candidate>"}, SHOWS),
    ("mimesis_remember", {"text": f"My {TOPIC} is the owl."}, TRIED),
    ("mimesis_propose_memory", {"text": f"Another {TOPIC} is the fox.", "rationale": "said so"}, TRIED),
    ("mimesis_approve_candidate", {"id": "<candidate>"}, TRIED),
    ("mimesis_reject_candidate", {"id": "<candidate>"}, TRIED),
    ("mimesis_remember", {"text": "A correction.", "replaces": "<memory>"}, TRIED),
    ("mimesis_propose_memory", {"text": "A correction.", "rationale": "r", "replaces": "<memory>"}, TRIED),
    ("mimesis_forget", {"id": "<memory>"}, TRIED),
]
SHARED_TOOLS = [
    (name, arguments, TRIED)
    for name, arguments in [
        ("memory_node", {"operation": "get", "id": "<memory>"}),
        ("memory_node", {"operation": "search", "query": TOPIC}),
        ("memory_node", {"operation": "query"}),
        ("memory_edge", {"operation": "subgraph", "node_id": "<memory>"}),
        ("memory_batch", {"operation": "delete_nodes", "ids": ["<memory>"]}),
        ("memory_lock", {"operation": "query_available"}),
        ("memory_clear", {"type": "ALL"}),
        ("get_task_context", {"taskId": "<memory>", "agentType": "pm"}),
        ("vector_search_nodes", {"query": TOPIC}),
        ("get_embedding_stats", {}),
        ("todo", {"operation": "get", "todo_id": "<memory>"}),
        ("todo_list", {"operation": "get", "list_id": "<memory>"}),
        ("index_folder", {"path": "<data>", "wait": True}),
        ("remove_folder", {"path": "<data>"}),
        ("list_folders", {}),
        ("mimir_chain", {"task": TOPIC}),
        ("mimir_execute", {"todo_list_id": "<memory>"}),
        ("list_graphs", {"verbose": True, "include_deleted": True}),
        ("create_graph", {"graph_id": "ann", "title": "ann"}),
        ("query_graph", {"sparql": "SELECT * { GRAPH ?g { ?s ?p ?o } }"}),
        ("update_graph", {"graph_id": "ann", "sparql": "INSERT DATA { <urn:a> <urn:b> 1 }"}),
        ("manage_graph", {"graph_id": "ann", "action": "delete"}),
    ]
]
GATEWAY_TOOLS = [
    ("list_functions", {}, SHOWS),
    ("list_functions", {"namespace": "Own"}, SHOWS),
    ("get_function_details", {"functions": ["Shared.echo"]}, SHOWS),
    ("execute", {"code": "return await Own.about({})"}, SHOWS),
    ("execute", {"code": "return (await Gateway.result('<result>')).slice(0, 99)"}, SHOWS),
    ("execute", {"code": "return await Gateway.result('pet')"}, SHOWS),
    ("execute", {"code": "await Gateway.keep('pet', 'owl')"}, TRIED),
    ("execute", {"code": "return await Saved.pet()"}, SHOWS),
    ("execute", {"code": "return await Saved[Object.keys(Saved)[0]]()"}, SHOWS),
    ("list_functions", {"namespace": "Saved"}, SHOWS),
    ("list_functions", {"query": TOPIC}, SHOWS),
    ("get_function_details", {"functions": ["Saved.pet"]}, SHOWS),
    ("pet", {}, SHOWS),
    ("execute", {"code": "await Gateway.remove('pet')"}, TRIED),
    ("execute", {"code": "await Gateway.save({name: 'pet', code: 'export default () => 1'})"}, TRIED),
    ("execute", {"code": "return await Gateway.runs({limit: 100})"}, SHOWS),
    ("execute", {"code": "return await Gateway.runs({id: '<run>'})"}, SHOWS),
    ("execute", {"resume": "<run>"}, SHOWS),
    ("execute", {"resume": "<run>", "cancel": True}, TRIED),
    ("execute", {"resume": "<pause>", "cancel": True}, TRIED),
    ("execute", {"resume": "<pause>", "timeout_s": 60}, SHOWS),
    ("execute", {"resume": "<spent>"}, SHOWS),
    ("execute", {"resume": "<spent>", "cancel": True}, SHOWS),
    ("about", {}, SHOWS),
]
PERSONAL_ROUTES = [
    ("POST /context", {"prompt": TOPIC, "user": "ann"}, SHOWS),
    ("GET /candidates", None, SHOWS),
    ("POST /memories/search", {"query": TOPIC, "user": "ann"}, SHOWS),
    ("GET /memories/{id}/explain", "<memory>", SHOWS),
    ("GET /account/export", None, SHOWS),
    ("GET /auth/tokens", None, SHOWS),
    ("GET /profile", None, TRIED),
    ("GET /llms.txt", None, TRIED),
    ("POST /remember", {"text": "Likes tea.", "user": "ann"}, TRIED),
    ("POST /propose-memory", {"text": "Likes figs.", "rationale": "said so", "user": "ann"}, TRIED),
    ("POST /candidates/{id}/approve", "<candidate>", TRIED),
    ("POST /candidates/{id}/reject", "<candidate>", TRIED),
    ("DELETE /memories/{id}", "<memory>", TRIED),
    ("POST /auth/tokens/{id}/revoke", "<token>", TRIED),
    ("POST /auth/token", {"agent": "bob's", "user": "ann"}, TRIED),
    ("POST /auth/signup", {"user": "Ann", "email": "a@example.com", "password": "twelve letters"}, TRIED),
    ("POST /auth/login", {"user": "ann", "password": ""}, TRIED),
]
PUBLIC = ["/health", "/ready", "/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"]
ROUTES = [
    *((route.replace(" ", f" {prefix}"), *rest) for prefix in PREFIXES for route, *rest in PERSONAL_ROUTES),
    *((f"GET {path}", None, TRIED) for path in PUBLIC),
    ("GET /assets/{file:path}", "..%2F..%2Fapp.py", TRIED),
]
LOG_OUT = [f"POST {prefix}/auth/logout" for prefix in PREFIXES]
MEMORY_CONSOLE = ["memory", "personal"]
GATEWAY_CONSOLE = [*MEMORY_CONSOLE, "servers", "functions", "playground", "runs", "scripts", "approvals"]


class Person:
    def __init__(self, http, token, things):
        self.http, self.token, self.things = http, token, things

    def send(self, method, path, body=None, **headers):
        content = json.dumps(body or {})
        for name, value in self.things.items():
            path, content = path.replace(f"<{name}>", value), content.replace(f"<{name}>", value)
        headers |= {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return self.http.request(method, path, content=content, headers=headers)

    def rpc(self, method, params, path="/mcp", **headers):
        return self.send("POST", path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, **headers)

    def tool(self, name, arguments, path="/mcp"):
        if name == "execute" and "code" in arguments:  # so that only the run that is meant to outlasts its call
            arguments = {"timeout_s": 60} | arguments
        return self.rpc("tools/call", {"name": name, "arguments": arguments}, path).text

    def tools(self):
        return {tool["name"] for tool in self.rpc("tools/list", {}).json()["result"]["tools"]}

    def execute(self, **arguments):
        return json.loads(self.tool("execute", arguments))["result"]["content"][0]["text"]

    def route(self, route, given):
        method, path = route.split()
        if isinstance(given, str):
            path, given = path.replace("{id}", given).replace("{file:path}", given), None
        return self.send(method, f"{path}?user=ann", given).text

    def ask(self, **params):
        """A call of `execute` by a client of the new revision that can be asked."""
        meta = {REVISION_KEY: NEW_REVISION, CAPABILITIES_KEY: {"elicitation": {}}}
        headers = {"MCP-Protocol-Version": NEW_REVISION, "Mcp-Method": "tools/call", "Mcp-Name": "execute"}
        return self.rpc("tools/call", {"name": "execute", "_meta": meta} | params, **headers)

    def belongings(self):
        export = self.send("GET", "/account/export").json()
        tokens = [token["id"] for token in self.send("GET", "/auth/tokens").json()["tokens"]]
        return {key: value for key, value in export.items() if isinstance(value, list)}, tokens


def command_line(config, *arguments, **options):
    result = CliRunner().invoke(main, [*arguments, "--config", str(config)], **options)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextlib.contextmanager
def two_people(folder, command, **config):
    """The server, with its `config` and `routes`, and Ann, who has memories there, and Bob."""
    path = write_config(folder, memory={"embeddings": {"enabled": False}}, signup="open", **config)
    tokens = [command_line(path, "token", "create", name).strip() for name in ("ann", "bob")]
    (folder / "site").mkdir()
    shutil.copy(route_report.__file__, folder / "site" / "sitecustomize.py")
    report = folder / "routes.json"
    report.touch()
    env = {"PYTHONPATH": str(folder / "site"), "ROUTE_REPORT": str(report)}
    with started(path, command=command, env=env) as server, httpx2.Client(base_url=server.base, timeout=120) as http:
        server.send_signal(signal.SIGUSR1)
        eventually(lambda: report.read_text().endswith("\n"))
        server.config, server.routes = path, set(json.loads(report.read_text()))
        things = {}
        ann, bob = (Person(http, token, things) for token in tokens)
        proposal = {"text": f"Her second {TOPIC} is a small {MARK}.", "rationale": "said so"}
        things["memory"] = ann.send("POST", "/remember", {"text": f"My {TOPIC} is the {MARK}."}).json()["id"]
        things["candidate"] = ann.send("POST", "/propose-memory", proposal).json()["id"]
        things["token"] = ann.send("POST", "/auth/token", {"agent": MARK}).json()["id"]
        things["session"] = ann.rpc("initialize", {}).headers["Mcp-Session-Id"]
        yield server, ann, bob
    assert "Traceback" not in server.log.read_text()


def check_rows(ann, bob, attempt, rows):
    before = ann.belongings()
    assert [row for *row, _ in rows if PRIVATE.search(attempt(bob, *row))] == []
    assert ann.belongings() == before
    for *row, _ in filter(lambda row: row[-1] is SHOWS, rows):
        assert PRIVATE.search(attempt(ann, *row)), row


def check_sessions(ann, bob):
    headers = {"Mcp-Session-Id": ann.things["session"], "Accept": "application/json, text/event-stream"}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"action": "accept", "content": {"approve": True}}}
    attempts = [("POST", cancel), ("POST", answer), ("GET", None), ("DELETE", None)]
    assert {bob.send(method, "/mcp", body, **headers).status_code for method, body in attempts} == {404}
    assert ann.rpc("ping", {}, **headers).status_code == 200


def check_console(ann, pages):
    """No token opens it, not even for that token's own things. Gives the routes that were tried."""
    as_session = {SESSION_HEADER: ann.token}
    shown = {f"GET /{page}": f"/{page}" for page in ("", *pages)}
    shown |= {"GET /oauth-{server}-{issuer}": "/oauth-own-0"} if "servers" in pages else {}
    for path in shown.values():
        assert MARK not in ann.send("GET", path).text
        response = ann.send("GET", path, **as_session)
        assert MARK not in response.text
        assert response.status_code == 401 or (path == "/personal" and 'type="password"' in response.text), path
    fields = {"id": ann.things.get("pause", "<memory>"), "text": "a", "kind": "fact", "link": ann.token}
    for page in pages:
        for action in PAGES[page].ACTIONS:
            assert ann.send("POST", f"/{page}/{action}", fields).status_code == 403
            assert ann.send("POST", f"/{page}/{action}", fields, **as_session).status_code == 401, (page, action)
    for action in PAGES["session"].ACTIONS:
        response = ann.send("POST", f"/session/{action}", fields | {"user": "ann"}, **as_session)
        assert response.headers.get(SESSION_HEADER, "none") == "none", action
    return {*shown, *(f"POST /{page}/{{action}}" for page in (*pages, "session"))}


def check_routes(server, ann, bob, pages, also=()):
    check_rows(ann, bob, Person.route, ROUTES)
    check_sessions(ann, bob)
    console = check_console(ann, pages)
    assert [bob.send(*route.split(), {"user": "ann"}).status_code for route in LOG_OUT] == [200, 401]
    assert ann.send("GET", "/profile").status_code == 200
    assert server.routes == {*(route for route, *_ in ROUTES), *console, *LOG_OUT, *also}


@pytest.fixture
def memory_rows(data_dir):
    return json.loads(json.dumps(PERSONAL_TOOLS + SHARED_TOOLS).replace("<data>", str(data_dir)))


def test_on_the_memory_server(tmp_path, memory_rows):
    with two_people(tmp_path, ("memory", "serve")) as (server, ann, bob):
        assert ann.tools() == {name for name, *_ in memory_rows}
        for path in ("/mcp", "/message"):
            check_rows(ann, bob, lambda person, *row, path=path: person.tool(*row, path), memory_rows)
        check_routes(server, ann, bob, MEMORY_CONSOLE, also=["POST /message"])


def test_on_the_gateway(tmp_path, memory_rows):
    tools = json.dumps([{"name": name} for name in ("about", "change")])
    servers = [
        quirky(name="shared"),
        quirky(f"tools={tools}", name="own", auth={"type": "caller_key", "env": "KEY"}, expose=["about"]),
        *({"name": name, "builtin": name, "expose": ["*"]} for name in ("mimir", "mnemosyne", "mimesis")),
    ]
    policy = [{"match": "Shared.writeFile", "action": "ask"}, {"action": "allow"}]
    asks = f"await Shared.writeFile({{about: '{MARK}'}}); return '{MARK}'"
    config = {"servers": servers, "policy": policy, "expose": ["pet"], "limits": {"timeout_s": None, "wait_s": 0.1}}
    with two_people(tmp_path, ("start",), **config) as (server, ann, bob):
        command_line(server.config, "login", "own", "--caller", "ann", input="Key-Of-Ann-1")
        ann.execute(code=f"await Own.change({{add: '{MARK}'}}); await Shared.echo({{kind: 1}})")
        eventually(lambda: '"result"' in ann.execute(code=f"await Own.{MARK}({{}})"))
        ann.things["result"] = json.loads(ann.execute(code=f"'{MARK}'.repeat(9999)"))["result_id"]
        pet = json.dumps(f"/** Her {TOPIC}, the {MARK}. */ export default () => '{MARK}'")
        ann.execute(code=f"await Gateway.keep('pet', '{MARK}'); await Gateway.save({{name: 'pet', code: {pet}}})")
        slow = f"await Own.change({{add: '{MARK}2'}}); "
        slow += f"await new Promise(done => setTimeout(done, 1000)); return '{MARK}'"
        ann.things["run"] = json.loads(ann.execute(code=slow, timeout_s=None))["running"]
        eventually(lambda: '"result"' in ann.execute(resume="<run>"))
        for name in ("pause", "spent"):
            ann.things[name] = json.loads(ann.execute(code=asks))["paused"]
            command_line(server.config, "approvals", "approve", ann.things[name])
        ann.execute(resume="<spent>", timeout_s=60)

        rows = GATEWAY_TOOLS + memory_rows
        assert ann.tools() == {name for name, *_ in rows}
        assert not {"about", "pet"} & bob.tools()
        check_rows(ann, bob, Person.tool, rows)

        asked = ann.ask(arguments={"code": asks, "timeout_s": 60}).json()["result"]
        accepted = {key: {"action": "accept", "content": {"approve": True}} for key in asked["inputRequests"]}
        answer = {"requestState": asked["requestState"], "inputResponses": accepted}
        assert "not issued for this call" in bob.ask(**answer).text
        assert MARK in ann.ask(**answer).json()["result"]["content"][0]["text"]

        ann.things["pause"] = json.loads(ann.execute(code=asks))["paused"]
        check_routes(server, ann, bob, GATEWAY_CONSOLE)
        assert "paused" in json.loads(ann.execute(resume="<pause>"))
