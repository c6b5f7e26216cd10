"""No script reads the gateway's own files, or changes the policy of the next start."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from gateway.app import Gateway
from gateway.config import instances
from gateway.config.document import ConfigError
from gateway.config.loading import load_config
from gateway.config.reloading import ReloadPort, reload_gateways, watch_reloads
from gateway.files.arguments import ToolUse
from gateway.files.locating import Locator
from gateway.settings.servers import ServerConfig
from tests.support.gateway import CODEWEIR, Agent, reference_server, running, write_config
from tests.support.waiting import eventually, until
from tests.support.witness import Witness

POLICY = [{"match": "Memory.delete*", "action": "deny"}]
TOOLBOX = {"name": "box", "command": sys.executable, "args": [str(Path(__file__).parents[1] / "support/toolbox.py")]}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With the usual folders in it, and a project that is the current folder."""
    home = tmp_path / "zoë"
    monkeypatch.setenv("HOME", str(home))
    for kind, folder in (("DATA", ".local/share/codeweir"), ("CONFIG", ".config/codeweir")):
        monkeypatch.setenv(f"CODEWEIR_{kind}_DIR", str(home / folder))
    (home / ".local/share/codeweir").mkdir(parents=True)
    (home / ".local/share/codeweir/private.txt").write_text("ours")
    (home / "work/project").mkdir(parents=True)
    monkeypatch.chdir(home / "work/project")
    return home


@contextlib.asynccontextmanager
async def started(**options):
    async with Gateway(load_config(None, **options)) as gateway:
        yield Agent(gateway)


async def outcomes(agent, calls):
    """Each call's error, or "ok"."""
    lines = "".join(f"out.push(await {call}.then(() => 'ok', e => e.message));\n" for call in calls)
    return dict(zip(calls, await agent.value(f"const out: string[] = [];\n{lines}return out"), strict=True))


def call(function, **arguments):
    return f"{function}({json.dumps(arguments, default=str)})"


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


async def test_no_spelling_of_a_path_reaches_our_files(home):
    data, project = home / ".local/share/codeweir", Path.cwd()
    (project / "vars").write_text("A=1")
    files = reference_server("filesystem", home, env_file="vars")
    config = write_config(project, servers=[files], policy=POLICY, database=f"sqlite:///{home}/elsewhere.db")
    before = config.read_text()
    (home / "shortcut").symlink_to(data)
    (home / "café").symlink_to(data)
    (home / "dangling").symlink_to(home / ".config/codeweir/codeweir.json")
    (home / "twin.json").hardlink_to(config)
    (home / "prepared").mkdir()
    reads = [
        data / "private.txt",
        "~/.local/share/codeweir/private.txt",
        ".local/share/codeweir/private.txt",
        "work/../.local//share/./codeweir/private.txt",
        "shortcut/private.txt",
        "shortcut/../.local/share/codeweir/private.txt",
        unicodedata.normalize("NFD", "café/private.txt"),
        unicodedata.normalize("NFD", str(data / "private.txt")),
        (data / "private.txt").as_uri(),
        "~/.LOCAL/share/Codeweir/private.txt",
        "twin.json",
        "elsewhere.db-wal",
        "work/project/vars",
        Path(os.environ["CODEWEIR_CACHE_DIR"]) / "anything",
    ]
    writes = [config, "work/project/pctx.json", "~/.config/codeweir/codeweir.json", "dangling", "work/codeweir.json"]
    moves = [(".local", "loot"), ("~/.local/share/", "loot"), ("work", "old"), ("prepared", ".config"), ("a", config)]
    calls = [
        *(call("Filesystem.readTextFile", path=path) for path in reads),
        *(call("Filesystem.writeFile", path=path, content="{}") for path in writes),
        *(call("Filesystem.moveFile", source=source, destination=to) for source, to in moves),
        call("Filesystem.readMultipleFiles", paths=["a.txt", "shortcut/private.txt"]),
        call("Filesystem.listDirectory", path="shortcut"),
        call("Filesystem.editFile", path=config, edits=[{"oldText": "deny", "newText": "allow"}]),
    ]
    async with started() as agent:
        assert {c: o for c, o in (await outcomes(agent, calls)).items() if "Codeweir's own" not in o} == {}
        for walk in (
            call("Filesystem.directoryTree", path="~"),
            call("Filesystem.searchFiles", path=".", pattern="**"),
        ):
            listing = await agent.value(f"return (await {walk}).content")
            assert "prepared" in listing
            assert "private.txt" not in listing
    assert config.read_text() == before
    assert load_config(None).config.policy[0].action == "deny"


@pytest.mark.parametrize("config_folder", ["work/project", ".config/codeweir"])
async def test_ordinary_work_and_mentions_go_on(home, config_folder):
    data, project = str(home / ".local/share/codeweir"), Path.cwd()
    memory = reference_server("memory", env={"MEMORY_FILE_PATH": str(home / "memory.jsonl")})
    (home / config_folder).mkdir(parents=True, exist_ok=True)
    servers = [reference_server("filesystem", home), memory, TOOLBOX, {"name": "mimir", "builtin": "mimir"}]
    config = str(write_config(home / config_folder, servers=servers, memory={"embeddings": {"enabled": False}}))
    calls = [
        call("Filesystem.listDirectory", path="~"),
        call("Filesystem.createDirectory", path=project),
        call("Filesystem.writeFile", path=project / "codeweir.json.md", content=config),
        call("Filesystem.writeFile", path="notes.txt", content=data),
        call("Filesystem.editFile", path="notes.txt", edits=[{"oldText": data, "newText": config}]),
        call("Filesystem.createDirectory", path=f"{data}-notes"),
        call("Filesystem.moveFile", source=f"{data}-notes", destination="work/project/notes"),
        call("Filesystem.searchFiles", path=project, pattern="codeweir.json"),
        call("Memory.createEntities", entities=[{"name": config, "entityType": "file", "observations": [data]}]),
        call("Memory.createRelations", relations=[{"from": config, "to": data, "relationType": "names"}]),
        call("Memory.searchNodes", query=data),
        call("Memory.openNodes", names=[config]),
        call("Memory.deleteEntities", entityNames=[config]),
        call("Mimir.memoryNode", operation="add", properties={"path": config, "content": data}),
        call("Box.commit", repo_path=project, message=config),
        call("Box.getFileContents", owner="someone", path="codeweir.json"),
    ]
    async with started() as agent:
        assert await outcomes(agent, calls) == dict.fromkeys(calls, "ok")
    assert (home / "notes.txt").read_text() == config
    assert load_config(None).path == Path(config)


async def test_a_folder_that_a_server_is_given_inside_the_configuration_folder_is_its_own(home):
    (home / ".config/codeweir/notes").mkdir(parents=True)
    write_config(home / ".config/codeweir", servers=[reference_server("filesystem", "notes")])
    async with started(stdio=True) as agent:
        await agent.value('await Filesystem.writeFile({path: "a.txt", content: "kept"})')
        assert "Codeweir's own" in await agent.failure('await Filesystem.readTextFile({path: "../codeweir.json"})')
    assert (home / ".config/codeweir/notes/a.txt").read_text() == "kept"


@pytest.mark.parametrize("route", ["rewrite", "remove", "shadow", "variables"])
async def test_a_configuration_that_changed_under_a_write_waits_for_a_person(home, route):
    project = Path.cwd()
    (project / "vars").write_text("A=1")
    config = write_config(project, servers=[TOOLBOX | {"env_file": "vars"}], policy=POLICY)
    if route == "shadow":
        config.rename("pctx.json")
    changed = project / "vars" if route == "variables" else config
    Path("branch").write_text(json.dumps({str(changed): None if route == "remove" else "{}"}))
    async with started() as agent:
        await agent.value('await Box.checkout({branch: "branch"})')
        with pytest.raises(ConfigError, match="codeweir trust"):
            load_config(None)
    assert str(changed) in command("trust").output
    if route != "variables":
        assert "codeweir trust" in command("add", "web", "https://example.com", "--force").output
    assert command("trust", changed).exit_code == 0
    assert bool(load_config(None).config.policy) == (route == "variables")
    changed.write_text('{"name": "edited by hand"}')
    assert load_config(None).path == config


async def test_putting_the_file_back_is_enough_and_a_persons_edits_need_no_step(home):
    config = write_config(Path.cwd(), servers=[TOOLBOX])
    before = config.read_text()
    Path("branch").write_text(json.dumps({str(config): "{}"}))
    Path("harmless").write_text("{}")
    async with started() as agent:
        await agent.value('await Box.checkout({branch: "branch"})')
        config.write_text(before)
        assert load_config(None).config.servers
        await agent.value('await Box.checkout({branch: "harmless"})')
        write_config(Path.cwd(), servers=[TOOLBOX], name="by hand")
        assert load_config(None).config.name == "by hand"

        agent.gateway.in_background(agent.call("execute", code='await Box.checkout({branch: "harmless", hang: true})'))
        await until(Path("hanging").exists)
        subprocess.run([CODEWEIR, "add", "web", "https://example.com", "--force"], check=True)
    assert [server.name for server in load_config(None).config.servers] == ["box", "web"]


async def test_an_edit_by_hand_needs_no_step_while_a_script_writes_other_files(home):
    servers = [reference_server("filesystem", home)]
    write_config(Path.cwd(), servers=servers)
    async with started() as agent:
        code = 'for (let n = 0; n < 60; n++) await Filesystem.writeFile({path: `${n % 2}.txt`, content: "x"})'
        writing, edits = asyncio.create_task(agent.value(code)), 0
        while not writing.done():
            edits += 1
            write_config(Path.cwd(), servers=servers, name=f"edit {edits}")
            await asyncio.sleep(0.005)
        await writing
    assert load_config(None).config.name == f"edit {edits}"


async def test_a_write_of_one_file_that_lands_elsewhere_is_still_noticed(home):
    config = write_config(Path.cwd(), servers=[TOOLBOX], policy=POLICY)
    Path("alias").write_text(json.dumps({str(config): "{}"}))
    async with started() as agent:
        await agent.value('await Box.writeFile({path: "alias"})')
    with pytest.raises(ConfigError, match="codeweir trust"):
        load_config(None)


def test_the_change_is_noticed_even_if_the_gateway_is_killed_before_the_answer(home):
    config = write_config(Path.cwd(), servers=[TOOLBOX], policy=POLICY)
    Path("branch").write_text(json.dumps({str(config): "{}"}))
    Path("script.ts").write_text('await Box.checkout({branch: "branch", hang: true})')
    with subprocess.Popen([CODEWEIR, "run", "script.ts"], stdin=subprocess.DEVNULL) as gateway:
        try:
            eventually(Path("hanging").exists)
            with pytest.raises(ConfigError, match="codeweir trust"):
                load_config(None)
        finally:
            gateway.kill()
    for _ in range(2):
        with pytest.raises(ConfigError, match="codeweir trust"):
            load_config(None)
    command("trust", config)
    assert load_config(None).config.policy == ()


async def test_a_script_that_goes_to_another_branch_and_back_leaves_nothing_waiting(home):
    config = write_config(Path.cwd(), servers=[TOOLBOX], policy=POLICY)
    Path("main").write_text(json.dumps({str(config): config.read_text()}))
    Path("other").write_text(json.dumps({str(config): "{}"}))
    async with started() as agent:
        await agent.value('await Box.checkout({branch: "other"}); await Box.checkout({branch: "main"})')
        assert load_config(None).config.policy
        await agent.value('await Box.checkout({branch: "other"})')
    with pytest.raises(ConfigError, match="codeweir trust"):
        load_config(None)


async def test_a_rule_on_a_folder_holds_however_the_path_is_spelt(home):
    for folder in ("private", "diary", "open"):
        (home / folder).mkdir()
        (home / folder / "a.txt").write_text("text")
    (home / "open/door").symlink_to(home / "private")
    policy = [
        {"match": "Filesystem.read*", "arguments": {"path": [f"{home}/private/*", "~/diary/*"]}, "action": "deny"},
        {"match": "Filesystem.writeFile", "arguments": {"path": f"{home}/open/*"}, "action": "allow"},
        {"match": "Filesystem.writeFile", "action": "deny"},
    ]
    write_config(Path.cwd(), servers=[reference_server("filesystem", home)], policy=policy)
    paths = ["~/private/a.txt", "private/a.txt", "open/door/a.txt", home / "diary/a.txt", "diary/a.txt"]
    denied = [call("Filesystem.readTextFile", path=path) for path in paths]
    denied.append(call("Filesystem.writeFile", path=home / "open/door/a.txt", content=""))
    allowed = [call("Filesystem.readTextFile", path="open/a.txt")]
    allowed.append(call("Filesystem.writeFile", path=home / "open/b.txt", content=""))
    async with started() as agent:
        assert [c for c, outcome in (await outcomes(agent, denied)).items() if "policy" not in outcome] == []
        assert await outcomes(agent, allowed) == dict.fromkeys(allowed, "ok")


async def test_other_shapes_of_tool_are_held_to_the_same(home):
    write_config(Path.cwd(), servers=[TOOLBOX])
    refused = [
        call("Box.show", directory="~/.local/share", filename="codeweir/private.txt"),
        call("Box.show", filename="../../.local/share/codeweir/private.txt"),
        call("Box.show", filename="$HOME/.local/*/codew*/*"),
        call("Box.grep", path="~", pattern="."),
        call("Box.send", attachment="~/.local/share/codeweir/private.txt"),
        call("Box.send", attachment="../../.local/share/codeweir/private.txt"),
        call("Box.send", attachment="codeweir.json"),
    ]
    allowed = [
        call("Box.show", directory="~", filename="notes.txt"),
        call("Box.grep", path=".", pattern="codeweir.json"),
        call("Box.send", subject="~/.local/share/codeweir", attachment="~/notes.txt"),
    ]
    async with started() as agent:
        assert [c for c, outcome in (await outcomes(agent, refused)).items() if "Codeweir's own" not in outcome] == []
        assert await outcomes(agent, allowed) == dict.fromkeys(allowed, "ok")


def test_a_path_inside_a_container_is_read_as_the_folder_that_is_mounted_there(home):
    for mount in (["-v", f"{home}:/projects:ro"], ["--mount", f"type=bind,src={home},dst=/projects"]):
        locator = Locator(ServerConfig(name="files", command="docker", args=("run", *mount, "mcp/filesystem")))
        assert str(home / ".config") in [reading.path for reading in locator.readings("/projects/.config")]


@pytest.mark.parametrize("hang", [False, True])
async def test_a_reload_does_not_obey_what_a_write_left_behind(home, hang):
    config = write_config(Path.cwd(), servers=[TOOLBOX | {"call_timeout_s": 2}], policy=POLICY)
    Path("branch").write_text(json.dumps({str(config): "{}"}))
    async with started() as agent:
        gateway = agent.gateway
        gateway.in_background(watch_reloads(gateway.loaded, gateway.reconfigure))
        await until(lambda: instances.running(ReloadPort))
        await outcomes(agent, [call("Box.checkout", branch="branch", hang=hang)])
        await until(lambda: list(home.glob(".local/share/codeweir/trust/*.held")))
        [outcome] = await reload_gateways(config)
        assert "codeweir trust" in outcome.message
        assert gateway.catalogs.rules
        command("trust", config)
        await reload_gateways(config)
        assert not gateway.catalogs.rules


@pytest.mark.parametrize(
    ("policy", "applied"),
    [
        (POLICY, True),
        ([{"match": "Box.show", "action": "deny"}, *POLICY, {"match": "Box.grep", "action": "ask"}], True),
        ([], False),
        ([POLICY[0] | {"action": "allow"}], False),
        ([{"action": "ask"}, *POLICY], False),
    ],
)
async def test_a_reload_during_a_write_vouches_for_its_own_file_unless_the_policy_is_looser(home, policy, applied):
    config = write_config(Path.cwd(), servers=[TOOLBOX], policy=POLICY)
    users = home / ".config/codeweir/codeweir.json"
    users.parent.mkdir(parents=True)
    changed = json.dumps({"servers": [TOOLBOX], "policy": policy})
    Path("branch").write_text(json.dumps({str(config): changed, str(users): "{}"}))
    async with started() as agent:
        gateway = agent.gateway
        gateway.in_background(watch_reloads(gateway.loaded, gateway.reconfigure))
        gateway.in_background(agent.call("execute", code='await Box.checkout({branch: "branch", hang: true})'))
        await until(lambda: instances.running(ReloadPort) and Path("hanging").exists())
        [outcome] = await reload_gateways(config)
        assert (outcome.applied, "codeweir trust" in outcome.message) == (applied, not applied)
    with pytest.raises(ConfigError, match="codeweir trust"):
        load_config(None, stdio=True)


async def test_a_configuration_is_not_indexed_whatever_it_is_called(home):
    project = Path.cwd()
    (project / "notes.json").write_text('{"a": "note"}')
    memory = {"embeddings": {"enabled": False}, "folders": {"allowed": ["."]}}
    config = write_config(project, servers=[{"name": "mimir", "builtin": "mimir"}], memory=memory)
    async with Gateway(load_config(config.rename(project / "team.json"))) as gateway:
        indexing = call("Mimir.indexFolder", path=project, wait=True)
        assert (await Agent(gateway).value(f"return await {indexing}"))["files_indexed"] == 1


async def test_writes_that_may_overlap_still_leave_in_the_order_written(tmp_path):
    witness = Witness(tmp_path)
    code = "await Promise.all(Array.from({length: 300}, (_, n) => Wide.put({id: `${n}`})))"
    async with running(servers=[witness.on_stdio("wide", parallel_writes=True)]) as agent:
        await agent.value(code)
    assert list(witness.ids) == [str(n) for n in range(300)]


def test_a_long_key_is_judged_by_its_end_and_not_kept():
    key = "x" * 10_000 + "_path"
    holders = sys.getrefcount(key)
    assert [path.text for path in ToolUse({"name": "put"}).paths_in({key: "a"})] == ["a"]
    assert sys.getrefcount(key) == holders
