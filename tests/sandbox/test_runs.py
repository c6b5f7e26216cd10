"""When a run ends, and how it fails."""

import asyncio

import pytest

from sandbox import Finished, GuestLimits, Position, Reply
from tests.support.guests import FUNCTIONS, as_script

SLEEP = "const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));"


async def test_the_completion_value_is_the_result(sandbox):
    step = await sandbox.guest(GuestLimits()).start("const n = 2; n + 1", {})
    assert step.outcome == Finished(b"3")


async def test_parallel_calls_leave_in_one_step_and_settle_in_any_order(sandbox):
    guest = sandbox.guest(GuestLimits())
    step = await guest.start(as_script("return await Promise.all([S.echo({a: 1}),\n  S.text()])"), FUNCTIONS)
    first, second = step.calls
    assert (first.function, first.arguments, first.position.line) == ("S.echo", b'{"a":1}', 1)
    assert (second.function, second.arguments, second.position) == ("S.text", b"{}", Position(2, 5))
    assert (await guest.resume([Reply(second.id, text="two")])).outcome is None
    assert (await guest.resume([Reply(first.id)])).outcome == Finished(b'[null,"two"]')


async def test_a_guest_that_has_ended_cannot_be_stepped(sandbox):
    guest = sandbox.guest(GuestLimits())
    await guest.start("1", {})
    with pytest.raises(RuntimeError):
        await guest.resume([])


async def test_callbacks_that_nobody_awaits_finish_their_calls(run):
    transcript = await run("[1, 2].forEach(async (n) => { await S.echo({n}); await S.echo({n: -n}) }); return 'done'")
    assert transcript.result == "done"
    assert transcript.arguments == [{"n": 1}, {"n": 2}, {"n": -1}, {"n": -2}]


async def test_a_write_behind_a_short_sleep_is_made(run):
    transcript = await run(f"{SLEEP} [1, 2].forEach(async (n) => {{ await sleep(10); await S.echo({{n}}) }})")
    assert transcript.arguments == [{"n": 1}, {"n": 2}]
    assert transcript.logs == []


@pytest.mark.parametrize("timer", ["setTimeout(() => {}, 600_000)", "setInterval(() => {}, 1)"])
async def test_a_leftover_timer_does_not_hold_the_answer_and_is_reported(run, timer):
    transcript = await run(f"{timer}; console.log('x'.repeat(99)); return 1", log_chars=10)
    assert transcript.result == 1
    assert "1 timer was still pending" in transcript.logged("stderr")[-1]


async def test_timers_fire_in_order_with_promise_jobs_between_them(run):
    transcript = await run(f"""{SLEEP}
        const seen = [];
        setTimeout((word) => {{ seen.push(word); queueMicrotask(() => seen.push("job")) }}, 0, "first");
        setTimeout(() => seen.push("second"));
        clearTimeout(setTimeout(() => seen.push("cleared")));
        await new Promise((done) => {{
          const id = setInterval(() => seen.push("tick") > 4 && done(clearInterval(id)), 1);
        }});
        const before = performance.now();
        await sleep(20);
        return [seen, performance.now() - before >= 20]""")
    assert transcript.result == [["first", "job", "second", "tick", "tick"], True]
    assert transcript.logs == []


async def test_a_tools_error_is_thrown_at_the_line_of_its_call(run):
    transcript = await run("console.log('so far');\nconst later = S.fail();\nawait S.echo();\nawait later")
    failure = transcript.failure
    assert (failure.message, failure.position.line, failure.call_id) == ("the tool said no", 2, transcript.calls[0].id)
    assert transcript.logged() == ["so far"]


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("const x = 1;\nawait S.fail({\n  a: String(x),\n  b: x,\n})", 2),
        ("const call = S.fail;\nawait S.fail({}).catch(() => {});\nawait call({})", 3),
        ("class Mine extends Error { constructor(text) { super(text) } }\n\nthrow new Mine('x')", 3),
    ],
)
async def test_an_error_is_placed_where_its_call_begins(run, script, line):
    transcript = await run(script)
    assert transcript.failure.position.line == line
    assert all(call.position.line == line for call in transcript.calls[-1:])


async def test_a_rejection_that_is_handled_later_does_not_fail_the_run(run):
    script = "const a = S.fail(); await S.echo(); try { await a } catch (e) { return [e instanceof Error, e.message] }"
    assert (await run(script)).result == [True, "the tool said no"]


@pytest.mark.parametrize(
    ("script", "name", "message"),
    [
        ("S.fail(); return 1", "Error", "the tool said no"),
        ("[1].forEach(async () => { await S.echo(); null.x }); return 1", "TypeError", "of null"),
        ("await new Promise(() => S.fail())", "Error", "the tool said no"),
        ("setTimeout(() => { throw new RangeError('late') }); await S.echo(); await S.echo()", "RangeError", "late"),
        ("queueMicrotask(() => { throw new Error('job') })", "Error", "job"),
        ("throw 'plain'", "Error", "plain"),
        ("throw {code: 7}", "Error", "{ code: 7 }"),
        ("throw new Error('outer', {cause: new Error('inner')})", "Error", "outer (cause: inner)"),
        ("await Promise.any([S.fail()])", "AggregateError", "the tool said no"),
        ("return 1 +* 2", "SyntaxError", "unexpected token"),
    ],
)
async def test_nothing_thrown_is_lost(run, script, name, message):
    failure = (await run(script)).failure
    assert (failure.kind, failure.name) == ("error", name)
    assert message in failure.message


async def test_a_script_that_fails_sends_no_more_calls(run):
    assert (await run("S.echo(); throw new Error('stop')")).calls == []


@pytest.mark.parametrize("script", ["await new Promise(() => {})", "await S.echo(); return [new Promise(() => {})]"])
async def test_a_promise_that_can_never_settle_fails_at_once(run, script):
    assert (await run(script)).failure.kind == "stalled"


@pytest.mark.parametrize(
    "use", ["`${p}`", "'' + p", "p * 2", "JSON.stringify({p})", "S.echo(p)", "S.echo({all: [p.then((x) => x)]})"]
)
async def test_a_promise_used_as_its_value_throws_missing_await(run, use):
    failure = (await run(f"const p = S.echo();\nreturn {use}")).failure
    assert "missing await" in failure.message
    assert failure.position.line == 2


@pytest.mark.parametrize("text", ["`row: ${row}`", "'row: ' + row", "[row].join()", "String(row)", "row.toString()"])
async def test_an_object_that_was_put_into_text_is_not_sent(run, text):
    failure = (await run(f"const row = {{ id: 1 }};\nawait S.echo({{ text: {text} }})")).failure
    assert "S.echo was not called: an object was put into its text" in failure.message
    assert failure.position.line == 2


async def test_text_that_merely_reads_like_an_object_is_sent(run):
    script = """
        new URLSearchParams({ a: 1 }); structuredClone({}); console.log({}); try { JSON.parse({}) } catch {}
        return S.echo({ text: Object.prototype.toString.call({}) })"""
    assert (await run(script)).result == {"text": "[object Object]"}


@pytest.mark.parametrize("parsed", ["await S.echo({ a: 1 })", "[{ a: 1 }]"])
async def test_parsing_a_result_again_says_that_it_is_parsed(run, parsed):
    failure = (await run(f"JSON.parse({parsed})")).failure
    assert (failure.name, "already parsed" in failure.message) == ("SyntaxError", True)


async def test_promises_inside_the_result_are_awaited(run):
    script = (
        f"{SLEEP} return {{rows: [1, 2].map(async (n) => (await S.echo({{n}})).n), slow: sleep(150).then(() => 3)}}"
    )
    assert (await run(script)).result == {"rows": [1, 2], "slow": 3}


async def test_a_namespace_can_be_listed_and_probed(run):
    script = "const {echo} = await S; return [Object.keys(S), 'echo' in S, 'no' in S, typeof S.no, !S.no, await echo()]"
    assert (await run(script)).result == [sorted(FUNCTIONS["S"]), True, False, "undefined", True, {}]


async def test_calling_an_unknown_member_names_it(run):
    assert 'S has no function named "ecko"' in (await run("await S['eck' + 'o']()")).failure.message


async def test_every_function_of_a_large_catalog_is_found(run):
    functions = {"Big": [f"fn{n}" for n in range(2000)] + ["é", "𝒳", "ﬁ"], "Empty": [], "Other": ["x"]}
    script = """return [Object.keys(Big).filter((name) => Big[name]).length,
                        ["", "fn", "fn1 fn10", "z"].some((name) => Big[name]),
                        Object.keys(Empty), typeof Empty.x, typeof globalThis["Oth" + "er"].x]"""
    assert (await run(script, functions)).result == [2003, False, [], "undefined", "function"]


async def test_a_script_may_declare_any_global_name_for_itself(sandbox):
    guest = sandbox.guest(GuestLimits())
    step = await guest.start(
        "const S = 1, Map = 2, JSON = 3; class URL {}; console.log([S]); [S, Map, JSON]", FUNCTIONS
    )
    assert step.outcome == Finished(b"[1,2,3]")


async def test_nothing_carries_over_from_one_run_to_the_next(run):
    script = """const seen = [globalThis.mark, [].mark, new Uint8Array(100_000).some(Boolean)];
                globalThis.mark = Array.prototype.mark = new Uint8Array(100_000).fill(7);
                return [seen, Math.random(), crypto.randomUUID()]"""
    results = [(await run(script)).result for _ in range(20)]
    results += [each.result for each in await asyncio.gather(*(run(script) for _ in range(20)))]
    seen, numbers, ids = zip(*results, strict=True)
    assert all(each == [None, None, False] for each in seen)
    assert len(set(numbers)) == len(set(ids)) == 40
    assert all(0 <= number < 1 for number in numbers)


async def test_a_script_has_no_way_out(run):
    names = "['process', 'fetch', 'std', 'os', 'scriptArgs', 'print', 'WebAssembly']"
    assert (await run(f"return {names}.filter((name) => name in globalThis)")).result == []
    for module in ("node:fs", "host", "library/host", "__proto__"):
        assert "Cannot find module" in (await run(f"require('{module}')")).failure.message
    assert (await run("await import('node:fs')")).failure.kind == "error"
