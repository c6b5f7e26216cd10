"""Runs generated scripts through a real gateway, ends them in one way, and holds their accounts against the servers."""

import asyncio
import contextlib
import random
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, field

from gateway.audit import store
from gateway.calls.run_state import COMPLETED, FAILED, UNKNOWN, UNSENT
from hosting.storage.database import Database
from tests.support.gateway import write_config
from tests.support.waiting import PATIENCE_S
from tests.support.witness import Witness, piped

ENDINGS = ("time limit", "cancel", "SIGTERM", "closed pipe", "locked database")
SERVERS = ("Pipe", "Wide", "Web", "Mimir")
IN_ORDER = ("Pipe", "Mimir")
LATER_S = 2
ID = re.compile(r"w\d+x\d+[A-Z][a-z]+")
HEADINGS = {COMPLETED: "ok", UNKNOWN: "unknown", FAILED: "error", UNSENT: "unsent"}


@dataclass
class Case:
    number: int
    code: str = ""
    ids: list = field(default_factory=list)
    answer: dict | None = None
    seen_then: list | None = None


def generated(number, rng, lasting_s):
    """Its writes are spread over about that time, so that an ending finds it anywhere on its way."""
    case, lines = (
        Case(number),
        [f"// case {number}", "const nap = (ms: number) => new Promise(r => setTimeout(r, ms));"],
    )
    parts = rng.randint(1, 3)
    for _ in range(parts):
        server, count = rng.choice(SERVERS), rng.randint(1, 12)
        ids = [f"w{number}x{len(case.ids) + i}{server}" for i in range(count)]
        case.ids += ids
        ms = rng.choice([0, 1, int(2000 * lasting_s / parts / count)])
        pad = f'"p".repeat({rng.choice([0, 0, 0, 5000, 100_000])})'
        if server == "Mimir":
            write = 'Mimir.memoryNode({operation: "add", properties: {content: id}})'
        else:
            blocks = rng.random() < 0.2
            write = (
                f"{server}.put({{pad: {pad}, id, ms: {min(ms, 3) if blocks else ms}, blocks: {str(blocks).lower()}}})"
            )
        forms = (
            f"for (const id of {ids}) await {write};",
            f"for (const id of {ids}) {{ await {write}; await nap({ms}); await Pipe.get({{}}) }}",
            f"await Promise.all({ids}.map(id => {write}));",
            f"{ids}.forEach(async (id, i) => {{ await nap({ms} * i); await {write} }});",
            f"{ids}.forEach(id => {write});",
        )
        lines.append(rng.choice(forms))
        if rng.random() < 0.15:
            lines.append(f'await nap({rng.choice([0, 5, ms])}); if (Date.now()) throw new Error("thrown");')
    case.code = "\n".join(lines)
    return case


async def try_ending(ending, seed, count, folder):
    """Raises AssertionError with the case at fault. Gives a tally of what happened."""
    rng = random.Random(f"{ending} {seed}")
    # A gateway that is told to stop lets its runs go on for six seconds.
    cases = [generated(n, rng, 12 if ending == "SIGTERM" else 2) for n in range(count)]
    witness, file = Witness(folder), folder / "codeweir.db"

    def seen():
        with contextlib.closing(sqlite3.connect(file)) as connection:
            stored = connection.execute("SELECT properties FROM graph_nodes ORDER BY seq").fetchall()
        return witness.ids + ID.findall(str(stored))

    with witness.on_http("web", parallel_writes=True) as web:
        wide = witness.on_stdio("wide", parallel_writes=True, max_concurrent_calls=64)
        servers = [witness.on_stdio("pipe"), wide, web, {"name": "mimir", "builtin": "mimir"}]
        config = write_config(folder, servers=servers, memory={"embeddings": {"enabled": False}})
        async with piped(config, {"CODEWEIR_DATA_DIR": str(folder)}) as client, asyncio.timeout(2 * PATIENCE_S):
            ready = (
                'await Promise.all([Pipe.get({}), Wide.get({}), Web.get({}), Mimir.memoryNode({operation: "query"})])'
            )
            assert not (await client.execute(ready)[1]).get("isError")
            await _play(ending, cases, client, rng, file, seen)
            at_the_end = seen()
            await asyncio.sleep(LATER_S)
            client.process.stdin.close()
            await client.process.wait()
        later = seen()
    with contextlib.closing(Database(f"sqlite:///{file}")) as database, database.reading() as connection:
        runs = {run.script.partition("\n")[0]: run for run in store.recent_runs(connection, limit=count + 1)}
        tally = Counter()
        for case in cases:
            run = runs.get(f"// case {case.number}")
            calls = [call for call in store.calls_of(connection, run.id) if call.writes] if run else []
            try:
                _check(case, run, calls, at_the_end if case.seen_then is None else case.seen_then, later)
            except AssertionError as error:
                error.add_note(f"{ending}, seed {seed}:\n{case.code}\n{case.answer}\n{calls}")
                raise
            tally.update([f"runs {run.outcome if run else 'not begun'}", *(f"writes {call.outcome}" for call in calls)])
    return tally


async def _play(ending, cases, client, rng, file, seen):
    async def play(case, delay_s, until_s):
        await asyncio.sleep(delay_s)
        limit = {"timeout_s": until_s} if ending in ("time limit", "locked database") else {}
        request_id, answer = client.execute(case.code, **limit)
        await asyncio.wait(
            [answer, exited], timeout=until_s if ending == "cancel" else None, return_when="FIRST_COMPLETED"
        )
        if answer.done():
            case.answer, case.seen_then = answer.result(), seen()
        elif ending == "cancel":
            client.send("notifications/cancelled", {"requestId": request_id})
        else:
            assert ending == "closed pipe", f"no answer to:\n{case.code}"

    exited = asyncio.create_task(client.process.wait())
    spread_s = 0.02 * len(cases)
    plays = asyncio.gather(*(play(case, rng.uniform(0, spread_s), rng.uniform(0.02, 1.5)) for case in cases))
    await asyncio.sleep(rng.uniform(0, spread_s / 2) if ending == "locked database" else spread_s + 0.3)
    with contextlib.closing(sqlite3.connect(file, timeout=PATIENCE_S, check_same_thread=False)) as locker:
        if ending == "SIGTERM":
            client.process.terminate()
        elif ending == "closed pipe":
            client.hang_up()
        elif ending == "locked database":
            await asyncio.to_thread(locker.execute, "BEGIN IMMEDIATE")
        await plays


def _check(case, run, calls, then, later):
    mine = set(case.ids)
    then, later = [id for id in then if id in mine], [id for id in later if id in mine]
    outcomes = {ID.search(call.arguments)[0]: call.outcome for call in calls}
    completed, unknown = ({id for id in outcomes if outcomes[id] == outcome} for outcome in ("ok", "unknown"))
    assert run is None or run.outcome in ("ok", "failed", "cancelled")
    assert len(later) == len(set(later)), "a write was made twice"
    assert completed <= set(then), "a completed write was not there"
    assert set(later) <= completed | unknown, "a write was made that the account denies"
    assert not any(id.endswith("Mimir") for id in unknown), "the bundled memory's outcome is unknown"
    for server in IN_ORDER:
        arrived = [id for id in later if id.endswith(server)]
        assert arrived == [id for id in outcomes if id in arrived], "writes were made out of order"
    if case.answer is None:
        return
    if not case.answer.get("isError"):
        assert "content" in case.answer and completed == mine, "a run succeeded without all its writes"
        return
    counts, outcome = Counter(), None
    for line in case.answer["content"][0]["text"].splitlines():
        outcome = HEADINGS.get(line, outcome)
        if outcome and line.startswith("- then "):
            counts[outcome] += sum(int(n or 1) for n in re.findall(r"\w+\.\w+(?: x(\d+))?", line))
        elif outcome and (listed := ID.search(line)):
            assert outcomes[listed[0]] == outcome, "the answer and the audit differ"
            counts[outcome] += 1
    assert counts == Counter(outcomes.values()), "the answer leaves writes out"
