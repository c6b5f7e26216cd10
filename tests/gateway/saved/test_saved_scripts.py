"""Saved scripts, as an agent and an operator use them."""

import json

import pytest

from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.saved import saved_rows
from hosting.caller import LOCAL, Caller
from tests.support.gateway import Agent, codeweir, loaded, reference_server, running, write_config
from tests.support.upstreams import quirky

GREET = """/** Greets a person by name. */
export default async (args: {who: string, times?: number}) => `hi ${args.who}`.repeat(args.times ?? 1);
"""
TIDY = """/** Notes an entry, then erases a path. */
export default async function tidy({path}: {path: string}) {
  await Ledger.write({entry: "before"});
  await Ledger.erase({paths: [path]});
  if (path === "bad") throw new Error("a bad path");
  return "tidied";
}
"""


def saving(name, code):
    return f"return await Gateway.save({json.dumps({'name': name, 'code': code})})"


async def test_one_is_a_typed_and_searchable_function_in_every_process(database_url):
    async with running(database=database_url) as agent, running(database=database_url) as other:
        assert "you have no saved script" in await other.failure("await Saved.greet({who: 'a'})")
        assert await agent.value(saving("greet", GREET)) == "Saved.greet"
        assert await other.answer("await Saved.greet({who: 'Ann'})") == {"result": "hi Ann"}
        found = await agent.text("list_functions", query="greet a person")
        assert found.startswith("Saved.greet(args: {who: string, times?: number})")
        assert "Greets a person" in await other.text("get_function_details", functions=["Saved.greet"])
        assert "Nothing ran" in await agent.failure("await Saved.greet({whom: 'Ann'})")
        late = await agent.failure("const who = JSON.parse('1');\nawait Saved.greet({who})")
        assert "who must be string" in late
        assert "\nline 2: await Saved.greet" in late

        await agent.value(saving("greet", "export default () => 2"))
        assert await other.value("await Saved.greet()") == 2
        await agent.value("await Gateway.remove('greet')")
        assert "Nothing ran" in await other.failure("await Saved.greet()")
        assert "no saved script greet" in await agent.failure("await Gateway.remove('greet')")


FORMS = [
    "export default async (args) => args.n ?? 7",
    "export default args => args.n ?? 7;",
    "export default async function ({n = 7}: {n: number}) { return n }",
    "export default function main(args: {n?: number} = {n: 7}) { return args.n }",
    "interface A {n?: number}\nconst seven = 7\nconst run = (a: A): number => a.n ?? seven\nexport default run",
    "enum E {Seven = 7}\nexport default ({n}: {n?: number}) => n ?? E.Seven // the end",
    "```ts\nexport default ({n}: {n?: number}) => n ?? 7\n```",
    "\ufeff// Seven.\r\nexport default ({n}: {n?: number}) =>\r\n  n ?? 7\r\n",
]


async def test_each_way_of_writing_and_calling_one_works():
    async with running() as agent:
        for code in FORMS:
            assert await agent.value(saving("my_job", code)) == "Saved.myJob"
            calls = "[await Saved.myJob(), await Saved.my_job({n: 1})]"
            assert await agent.answer(f"return {calls}") == {"result": [7, 1]}, code
        for code in (
            "const {myJob} = Saved; return await myJob()",
            "enum E {A}\nreturn await Saved[Object.keys(Saved)[0]]()",
            "const seven = 1, Function = 2; return await Saved['myJob']()",
        ):
            assert await agent.value(code) == 7
        assert "from the next run on" in await agent.failure(f"await Saved.next(); {saving('next', GREET)}")
        assert "did not run" in await agent.failure("await globalThis['Sav' + 'ed'].myJob()")


async def test_a_bad_one_is_not_saved_and_the_old_one_stays(monkeypatch):
    monkeypatch.setattr(saved_rows, "MOST_PER_CALLER", 1)
    async with running() as agent:
        await agent.value(saving("job", "export default () => 1"))
        for name, code, cause in [
            ("job", "return 1", "default export must be a function"),
            ("job", "export default (city: string) => 1", "must take one object"),
            ("job", "export default () => {\n  Nowhere.go({})\n}", "line 2: Nowhere is not defined"),
            ("job", "export default () => {\n  let a = ;\n}", "line 2"),
            ("job", "export default () => Saved.job()", "circle: Saved.job → Saved.job"),
            ("job", "export default ({n}) => Saved[n]()", "must name those that it calls"),
            ("job", "export default () => 1 //" + "x" * 200_000, "200000 bytes"),
            ("../job", GREET, "no name for a script"),
            ("second", GREET, "may save 1 scripts"),
        ]:
            assert cause in await agent.failure(saving(name, code))
        for profile in ("read", "propose"):
            limited = Agent(agent.gateway, Caller(LOCAL.name, profile=profile))
            assert "denied" in await limited.failure(saving("job", GREET))
            assert "denied" in await limited.failure("await Gateway.remove('job')")
            assert await limited.value("await Saved.job()") == 1


async def test_one_may_call_another_but_not_in_a_circle():
    async with running() as agent:
        await agent.value(saving("a", "enum E {A}\nexport default ({n}) => {\n\n  return n.x.y\n}"))
        await agent.value(saving("b", "export default async (args) => 1 + await Saved.a(args)"))
        assert await agent.value("await Saved.b({n: {x: {y: 1}}})") == 2
        failure = await agent.failure("await Saved.b({n: 1})")
        assert failure.startswith("TypeError: cannot read property 'y' of undefined\nSaved.a line 4: return n.x.y")
        assert "\nline 2: throw" in await agent.failure("await Saved.b({n: {x: 1}});\nthrow new Error()")
        assert "Saved.a → Saved.b → Saved.a" in await agent.failure(saving("a", "export default () => Saved.b()"))


async def test_its_calls_are_the_callers_for_policy_pauses_and_the_audit(ledger, database, database_url):
    policy = [{"match": "Ledger.*", "caller": "bob", "action": "deny"}, {"match": "Ledger.erase", "action": "ask"}]
    policy += [{"match": "Ledger.*", "action": "allow"}, {"match": "Saved.greet", "action": "deny"}, {"action": "deny"}]
    config = {"servers": [ledger.server()], "policy": policy, "database": database_url}
    async with running(**config) as agent:
        await agent.value(saving("tidy", TIDY))
        await agent.value(saving("greet", GREET))
        assert "denied" in await agent.failure("await Saved.greet({who: 'a'})")
        assert "denied" in await Agent(agent.gateway, Caller("bob")).failure(saving("tidy", TIDY))
        reader = Agent(agent.gateway, Caller(LOCAL.name, profile="read"))
        assert "denied" in await reader.failure("await Saved.tidy({path: 'a'})")
        paused = (await agent.answer("await Saved.tidy({path: 'a'});\nawait Saved.tidy({path: 'bad'})"))["paused"]
    async with running(**config) as agent:
        await database.write(stored_pauses.decide, paused, Decision(approve=True), by="test")
        paused = (await agent.answer(resume=paused))["paused"]
        await database.write(stored_pauses.decide, paused, Decision(approve=True), by="test")
        failure = await agent.failure(resume=paused)
    assert failure.startswith('Error: a bad path\nSaved.tidy line 5: if (path === "bad")')
    assert failure.count("- Ledger.") == len(ledger.entries) == 4
    assert "read-only" not in failure


async def test_one_whose_server_has_changed_says_so_before_anything_runs(ledger):
    def servers(tool):
        return [ledger.server(), quirky(f"tools={json.dumps([{'name': tool}])}")]

    async with running(servers=servers("about")) as agent:
        await agent.value(saving("job", "export default async () => {\n  return await S.about({})\n}"))
        await agent.value(saving("greet", GREET))
        await agent.gateway.reconfigure(loaded(servers=servers("other")))
        failure = await agent.failure("await Ledger.write({entry: 'a'}); await Saved.job()")
        assert failure.startswith("Saved.job cannot run")
        assert "line 2: There is no function S.about" in failure
        assert ledger.entries == []
        assert await agent.value("const name = 'greet'; await Saved[name]({who: 'a'})") == "hi a"
        assert "Saved.job cannot run" in await agent.failure("const name = 'job'; await Saved[name]()")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "scripts"
    folder.mkdir()
    (folder / "greet.ts").write_bytes(GREET.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "wide one.ts").write_bytes("export default () => 'é'".encode("utf-16"))
    (folder / "latin.ts").write_bytes("export default () => 'é'".encode("latin-1"))
    (folder / "broken.ts").write_text("export default ( => {")
    (folder / "outer.ts").write_text("export default () => Saved.mine()")
    (folder / "types.d.ts").write_text("declare const a: 1")
    return folder


async def test_the_operators_folder_is_everyones_and_follows_a_reload(folder):
    async with running(scripts=str(folder), expose=["greet"]) as agent:
        bob = Agent(agent.gateway, Caller("bob"))
        assert await bob.value("[await Saved.greet({who: 'a'}), await Saved.wideOne()]") == ["hi a", "é"]
        assert "not UTF-8" in await bob.failure("await Saved.latin()")
        assert "Saved.broken is unavailable: line 1" in await bob.failure("await Saved.broken()")
        for code in (saving("Greet", GREET), "await Gateway.remove('greet')"):
            assert "operator's script" in await bob.failure(code)
        await bob.value(saving("mine", "export default () => 'bob'"))
        assert "may call only each other" in await bob.failure("await Saved.mine(); await Saved.outer()")
        assert "Nothing ran" in await bob.failure("await Saved.outer()")

        [tool] = (await agent.gateway.tools.list_tools(LOCAL))[3:]
        assert (tool["name"], tool["description"]) == ("greet", "Greets a person by name.")
        assert tool["inputSchema"]["required"] == ["who"]
        assert await bob.text("greet", who="b") == '{"result":"hi b"}'
        assert (await bob.call("greet", who=1)).is_error

        (folder / "mine.ts").write_text("export default () => 'operator'")
        await agent.gateway.reconfigure(loaded(scripts=str(folder)))
        assert await bob.value("[await Saved.mine(), await Saved.outer()]") == ["operator"] * 2
        await agent.gateway.reconfigure(loaded())
        assert await bob.value("await Saved.mine()") == "bob"


async def test_a_script_may_read_the_operators_folder_but_not_write_in_it(folder, tmp_path):
    async with running(servers=[reference_server("filesystem", tmp_path)], scripts=str(folder)) as agent:
        await agent.value(f"await Filesystem.readTextFile({{path: '{folder}/greet.ts'}})")
        for call in (
            f"writeFile({{path: '{folder}/new.ts', content: 'a'}})",
            f"moveFile({{source: '{folder}', destination: '{tmp_path}/away'}})",
        ):
            assert "scripts folder" in await agent.failure(f"await Filesystem.{call}")


async def test_an_exposed_one_takes_no_other_tools_name():
    async with running(servers=[quirky(expose=["echo"])], expose=["*"]) as agent:
        for name in ("echo", "execute"):
            await agent.value(saving(name, "export default () => 1"))
        tools = await agent.gateway.tools.list_tools(LOCAL)
        assert [tool["name"] for tool in tools[3:]] == ["echo", "Saved_echo", "Saved_execute"]
        assert await agent.text("Saved_echo") == '{"result":1}'


async def test_a_rule_that_names_them_can_ask_about_saving_and_about_a_saved_script(database, database_url):
    policy = [{"match": name, "action": "ask"} for name in ("Gateway.save", "Saved.greet")]
    async with running(policy=policy, database=database_url) as agent:
        for code, result in [(saving("greet", GREET), "Saved.greet"), ("await Saved.greet({who: 'a'})", "hi a")]:
            paused = (await agent.answer(code))["paused"]
            await database.write(stored_pauses.decide, paused, Decision(approve=True), by="test")
            assert await agent.value(resume=paused) == result


async def test_a_server_named_saved_keeps_its_namespace():
    async with running(servers=[quirky(name="saved")], policy=[{"match": "*.writeFile", "action": "deny"}]) as agent:
        await agent.value("await Saved.echo({})")
        assert "denied" in await agent.failure("await Saved.writeFile({})")
        assert "a server has the namespace" in await agent.failure(saving("greet", GREET))


def test_the_command_line_lists_shows_and_removes_them_and_a_back_up_has_them(folder, tmp_path):
    config = write_config(tmp_path, servers=[], scripts="scripts")

    def command(*arguments, **options):
        return codeweir(*arguments, "--config", config, **options)

    mine = "/** Mine. */\nexport default () => Saved.greet({who: 'me'})"
    assert command("run", "-", input=saving("mine", mine)).returncode == 0
    listed = command("scripts", "list").stdout.splitlines()
    assert {"greet  (folder)  Greets a person by name", "mine  local  Mine"} <= set(listed)
    assert command("database", "backup", tmp_path / "copy").returncode == 0
    assert "Delete the file" in command("scripts", "remove", "greet").stderr
    assert command("scripts", "remove", "mine").returncode == 0
    assert "no saved script mine" in command("scripts", "show", "mine").stderr
    assert command("database", "restore", tmp_path / "copy").returncode == 0
    assert command("scripts", "show", "mine").stdout == mine + "\n"
