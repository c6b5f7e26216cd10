"""What becomes of the timers that are still pending when a script has its result."""

import pytest

SLEEP = "const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));"
ONE, TWO = {"n": 1}, {"n": 2}
HOUR = 3_600_000


@pytest.mark.parametrize(
    ("script", "calls"),
    [
        ("[1, 2].forEach(async (n) => { await sleep(120 * n); await S.echo({n}) })", [ONE, TWO]),
        ("(async () => { for (const n of [1, 1, 2]) { await sleep(110); await S.echo({n}) } })()", [ONE, ONE, TWO]),
        ("sleep(110).then(() => sleep(20)).then(() => S.echo({n: 1})).then(() => S.echo({n: 2}))", [ONE, TWO]),
        ("let n = 1; setInterval(async () => { if (n < 3) { await S.echo({n}); n++ } }, 60)", [ONE, TWO]),
        ("setInterval(() => S.echo({n: 1}), 120)", [ONE]),
        ("setTimeout(S.echo, 150, {n: 1}); setInterval(() => {}, 1)", [ONE]),
        (
            "let n = 0; const id = setInterval(async () => { await S.echo({n: 1}); ++n > 1 && clearInterval(id) }, 60)",
            [ONE, ONE],
        ),
        ("const left = [1, 2, 2]; setInterval(() => left.length && S.echo({n: left.shift()}), 60)", [ONE, TWO, TWO]),
        (
            "(async () => { const t = Date.now() + 200; while (new Date() < t) await sleep(5); S.echo({n: 1}) })()",
            [ONE],
        ),
        (
            "await Promise.race([1, sleep(9e6)]);"
            " (async () => { for (const n of [1, 1]) { await sleep(110); await S.echo({n}) } })()",
            [ONE, ONE],
        ),
        (
            "const id = setTimeout(S.fail, 9e6); sleep(120).then(() => S.echo({n: 1})).then(() => clearTimeout(id))",
            [ONE],
        ),
    ],
)
async def test_calls_behind_timers_are_made_once(run, script, calls):
    transcript = await run(f"{SLEEP} {script}; return 'done'")
    assert (transcript.result, transcript.arguments) == ("done", calls)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("[null].forEach(async (row) => { await sleep(120); await S.echo({n: row.n}) })", "of null"),
        ("setTimeout(() => S.fail(), 120)", "the tool said no"),
        (f"setTimeout(() => S.echo(), {HOUR})", "would call S.echo in 3600 s"),
        ("let n = 0; setInterval(() => S.echo({n: n++}), 1000)", "Stop it with clearInterval"),
        ("setInterval(async () => { if ((await S.echo()).done) await S.text() }, 200)", "calls S.text would never end"),
    ],
)
async def test_work_behind_a_timer_that_cannot_be_done_fails_the_run(run, script, message):
    assert message in (await run(f"{SLEEP} {script}; return 'done'")).failure.message


@pytest.mark.parametrize(
    "leftover",
    [
        "await Promise.race([S.echo(), new Promise((_, fail) => setTimeout(() => fail(new Error('no')), 200_000))])",
        "await Promise.race([S.echo(), sleep(200_000).then(() => { state.late = true; console.log('late') })])",
        "setTimeout(() => { throw new Error('Timed out') }, 200_000)",
        "setInterval(() => console.log(state.late = true), 5000)",
        "(async () => { for (;;) await sleep(500) })()",
        "await new Promise((done) => setInterval(async () => done(await S.echo()), 5))",
        "await Promise.race([(async () => { while (!(await S.echo()).done) await sleep(120) })(), sleep(10)])",
    ],
)
async def test_timers_with_no_work_neither_hold_up_nor_change_a_run(run, leftover):
    transcript = await run(f"{SLEEP} const state = {{}}; {leftover}; return state")
    assert (transcript.result, transcript.logged()) == ({}, [])


async def test_the_time_out_of_a_finished_race_is_not_reported(run):
    assert (await run(f"{SLEEP} await Promise.race([S.echo(), sleep({HOUR})])")).logs == []
