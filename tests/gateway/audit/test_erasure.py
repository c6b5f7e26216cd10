"""A deleted personal memory leaves no text in what the gateway keeps of runs."""

import json

import pytest
from sqlalchemy import select

from gateway import run_records
from gateway.audit import log, store
from gateway.audit import tables as tables
from gateway.calls.tables import stored_results
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.pauses.tables import pauses as pause_rows
from gateway.retention import tidy
from hosting.caller import LOCAL, Caller
from hosting.paths import data_dir
from hosting.tasks import Tasks
from tests.support.gateway import Agent, codeweir, running, write_config
from tests.support.mimir import KEYWORDS_ONLY

MIMESIS = {"name": "mimesis", "builtin": "mimesis"}
REMEMBER = 'return (await Mimesis.mimesisRemember({text: ["I take", "zolpi" + "dem", "nightly"].join(" ")})).id'
BRIEFING = 'const { briefing } = await Mimesis.mimesisContext({prompt: "nightly"});'


def everything(connection):
    kept = (tables.runs, tables.run_calls, pause_rows, stored_results, tables.erasures)
    return repr([tuple(row) for table in kept for row in connection.execute(select(table))]).lower()


@pytest.fixture
async def agent(ledger, database_url, monkeypatch):
    monkeypatch.setattr(log, "FLUSH_EVERY_S", 600)  # the tests say when the audit is written
    policy = [{"match": "Ledger.erase", "action": "ask"}]
    async with running(
        servers=[MIMESIS, ledger.server()], memory=KEYWORDS_ONLY, policy=policy, database=database_url
    ) as agent:
        yield agent


async def delete(agent, id):
    await (await agent.gateway.builtins.backend()).personal.delete(LOCAL, id)


@pytest.mark.parametrize("written", [True, False])
async def test_the_text_goes_however_scripts_spelt_or_reshaped_it_and_the_rest_stays(agent, database, written):
    await agent.value('await Mimesis.mimesisContext({prompt: "kept before"})')
    await agent.failure('await Mimesis.mimesisRemember({text: "I take zolpi" + "dem"}); nothing()')
    id = await agent.value(REMEMBER)
    await agent.value('await Mimesis.mimesisRemember({text: "kept fact"})')
    await agent.value('await Ledger.write({entry: "I TAKE\\n\\u007aolpidem, nightly"})')
    await agent.failure(f"{BRIEFING} console.log(briefing); await Ledger.write({{entry: briefing}}); throw briefing")
    long = await agent.answer(f"{BRIEFING} return briefing.repeat(2000)")
    await agent.value(f'console.log((await Gateway.result("{long["result_id"]}")).slice(0, 200))')
    await agent.value('await Ledger.write({entry: "kept entry"})')
    await Agent(agent.gateway, Caller("bob")).value('await Mimesis.mimesisContext({prompt: "kept by bob"})')
    if written:
        await agent.gateway.audit.flush()
    await delete(agent, id)
    await agent.value('await Mimesis.mimesisContext({prompt: "kept after"})')
    await agent.gateway.audit.flush()
    left = await database.read(everything)
    assert "olpi" not in left
    assert all(f"kept {word}" in left for word in ("before", "fact", "entry", "by bob", "after"))
    assert len(await database.read(store.recent_runs, limit=99)) == 11


async def test_a_run_that_only_read_keeps_what_its_script_spells_out_until_that_too_is_deleted(agent, database):
    id = await agent.value(REMEMBER)
    other = await agent.value('return (await Mimesis.mimesisRemember({text: "Trains beat planes"})).id')
    await agent.value("""const { briefing } = await Mimesis.mimesisContext({prompt: "trains"});
        await Ledger.write({entry: "quarterly report"}); await Ledger.write({entry: briefing.toUpperCase()})""")
    await agent.value('await Mimesis.mimesisContext({prompt: "zolpidem"})')
    await agent.gateway.audit.flush()
    await delete(agent, id)
    left = await database.read(everything)
    assert ("olpi" in left, "touppercase" in left, '{"entry":"quarterly report"}' in left) == (False, True, True)
    await delete(agent, other)
    assert "trains" not in await database.read(everything)


async def test_the_text_goes_from_pauses_and_from_a_run_that_goes_on_afterwards(agent, database):
    id = await agent.value(REMEMBER)
    spent = (await agent.answer(f"{BRIEFING} await Ledger.erase({{paths: [briefing]}})"))["paused"]
    await database.write(stored_pauses.decide, spent, Decision(approve=True), by="test")
    await agent.value(resume=spent)
    quoting = (await agent.answer(f"{BRIEFING} await Ledger.erase({{paths: [briefing]}})"))["paused"]
    other = (await agent.answer(f'{BRIEFING} await Ledger.erase({{paths: ["a"]}}); console.log(briefing)'))["paused"]
    await delete(agent, id)
    assert "expired" in await agent.failure(resume=quoting)
    await database.write(stored_pauses.decide, other, Decision(approve=True), by="test")
    await agent.value(resume=other)
    await agent.gateway.audit.flush()
    await tidy(agent.gateway.database, agent.gateway.limits)
    assert "olpi" not in await database.read(everything)


def test_the_command_erases_it_from_the_audit(tmp_path):
    config = write_config(tmp_path, servers=[MIMESIS], memory=KEYWORDS_ONLY)
    id = json.loads(codeweir("run", "-", "--config", config, input=REMEMBER).stdout)["result"]
    assert codeweir("personal", "delete", id, "--config", config).returncode == 0
    shown = codeweir("audit", "--json", "--config", config).stdout
    assert ("olpi" in shown, "Mimesis.mimesisRemember" in shown) == (False, True)
    assert not [file for file in data_dir().glob("codeweir.db*") if file.is_file() and b"olpidem" in file.read_bytes()]


async def test_a_text_in_another_alphabet_goes_in_any_case(agent, database):
    id = await agent.value('return (await Mimesis.mimesisRemember({text: "Люблю зелёный чай"})).id')
    await agent.value('await Ledger.write({entry: "ЛЮБЛЮ ЗЕЛЁНЫЙ ЧАЙ"})')
    await agent.value('await Ledger.write({entry: "Люблю кофе"})')
    await agent.gateway.audit.flush()
    await delete(agent, id)
    left = await database.read(everything)
    assert ("чай" in left, "кофе" in left) == (False, True)


async def test_a_long_runs_answer_goes_and_so_does_what_a_script_read_from_the_audit(ledger):
    limits = {"timeout_s": None, "wait_s": 0.01}
    async with running(servers=[MIMESIS, ledger.server()], memory=KEYWORDS_ONLY, limits=limits) as agent:
        id = await agent.value(REMEMBER)
        await agent.value("console.log(JSON.stringify(await Gateway.runs()).match(/zolpidem/)[0])")
        script = f'await Ledger.write({{kind: "held"}}); {BRIEFING} return briefing.match(/zolpidem/)[0]'
        run_id = (await Agent(agent.gateway, adopt=Tasks().adopt).answer(script))["running"]
        ledger.release()
        assert await agent.value(resume=run_id) == "zolpidem"
        await delete(agent, id)
        await agent.gateway.audit.flush()
        assert "olpi" not in await agent.gateway.database.read(everything)
        assert "already ended" in await agent.failure(resume=run_id)


@pytest.mark.parametrize("written", [True, False])
async def test_forgetting_asks_with_the_text_and_reaches_writes_that_were_told_of_it(agent, database, written):
    id = await agent.value(REMEMBER)
    await agent.value("""const {similar} = await Mimesis.mimesisRemember({text: "I take tea nightly"});
        console.log(similar[0].text.split(" ").reverse().join())""")
    other = await agent.value('return (await Mimesis.mimesisRemember({text: "Trains beat planes"})).id')
    if written:
        await agent.gateway.audit.flush()
    paused = await agent.answer(
        f"return Promise.all({json.dumps([id, other])}.map(id => Mimesis.mimesisForget({{id}})))"
    )
    assert "zolpidem" in repr(
        await database.read(lambda connection: connection.scalars(select(pause_rows.c.calls)).all())
    )
    await database.write(stored_pauses.decide, paused["paused"], Decision(approve=True), by="test")
    assert await agent.value(resume=paused["paused"]) == [{"ok": True}] * 2
    await agent.gateway.audit.flush()
    await database.write(run_records.prune)
    left = await database.read(everything)
    assert ("olpi" in left, "beat planes" in left) == (False, False)


async def test_the_text_goes_from_a_runs_notes(agent, database):
    id = await agent.value(REMEMBER)
    answer = await agent.answer(
        f"{BRIEFING} const row: any = await Ledger.write({{entry: briefing}}); return `${{row.absent}}`"
    )
    await agent.gateway.audit.flush()
    assert (await database.read(store.recent_runs, limit=1))[0].notes.splitlines() == answer["notes"]
    await delete(agent, id)
    assert (await database.read(store.recent_runs, limit=1))[0].notes is None
