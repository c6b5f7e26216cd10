import asyncio
import json
import signal
import subprocess
import time

from sqlalchemy import create_engine, text

from gateway.audit import store
from hosting.storage.database import Database
from hosting.storage.schema import HERE, ROOT
from tests.support.console import SESSION, as_script, printed_link, spend
from tests.support.gateway import CODEWEIR, codeweir, running, started, write_config
from tests.support.waiting import until

SLOW = 'await Ledger.write({entry: "one"}); await Ledger.write({entry: "two", wait_ms: 50000})'


async def test_a_run_is_cut_off_once_its_process_is_killed_and_not_while_it_is_only_stopped(
    ledger, tmp_path, database, database_url
):
    config = write_config(tmp_path, servers=[ledger.server()], database=database_url)

    async def waiting_run():
        runs = await database.read(store.recent_runs, limit=1)
        return runs and runs[0].call_count == 2 and runs[0]

    async def is_cut_off():
        return (await database.read(store.find_run, run.id)).outcome == "cut_off"

    (script := tmp_path / "slow.ts").write_text(SLOW)
    with subprocess.Popen([CODEWEIR, "run", script, "--config", config], stdin=subprocess.DEVNULL) as process:
        try:
            run = await until(waiting_run)
            process.send_signal(signal.SIGSTOP)
            assert not await is_cut_off()
        finally:
            process.kill()
    await until(is_cut_off)
    [shown] = json.loads(codeweir("audit", "--json", "--config", config).stdout)
    assert (shown["outcome"], [call["outcome"] for call in shown["calls"]]) == ("cut_off", ["ok", "unknown"])
    assert "may be missing" in shown["error"]
    with started(config) as server:
        session = spend(server.base, printed_link(server)).headers[SESSION]
        with as_script(server.base, session) as console:
            assert run.id in console.get("runs?outcome=cut_off").text
            assert run.id not in console.get("runs?outcome=running").text
            assert "may be missing" in console.get(f"runs?id={run.id}").text


async def test_a_run_stays_running_when_its_connections_to_the_database_are_broken(ledger, database, database_url):
    async def is_running():
        return [run.outcome for run in await database.read(store.recent_runs, limit=1)] == ["running"]

    async with running(servers=[ledger.server()], database=database_url) as agent:
        going = asyncio.create_task(agent.value(SLOW))
        await until(is_running)
        if database.is_postgres:
            with database.reading() as connection:
                others = "datname = current_database() AND pid != pg_backend_pid()"
                connection.execute(text(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}"))
        await until(is_running)
        going.cancel()
        await asyncio.wait([going])


def test_runs_from_before_processes_were_recorded_open_whole(tmp_path):
    from alembic import command
    from alembic.config import Config

    url = f"sqlite:///{tmp_path}/old.db"
    engine = create_engine(url)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(HERE))
        config.set_main_option("path_separator", "newline")
        config.set_main_option("version_locations", str(ROOT / "gateway/migrations"))
        command.upgrade(config, "runs_0001")
        row = text("INSERT INTO runs VALUES (:id, 'local', NULL, :at, 0, :outcome, 'return 1', '', NULL, 0, 0, 0)")
        for id, age, outcome in ("a", 1, "running"), ("b", 1000, "running"), ("c", 2000, "ok"):
            connection.execute(row, {"id": id, "at": time.time() - age, "outcome": outcome})
    engine.dispose()
    database = Database(url)
    with database.reading() as connection:
        found = [(run.outcome, run.script) for run in store.recent_runs(connection, limit=9)]
    database.close()
    assert found == [("running", "return 1"), ("cut_off", "return 1"), ("ok", "return 1")]
