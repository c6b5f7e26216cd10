"""Each limit, met by a real guest."""

import asyncio
import random
import threading

import pytest

from sandbox import Failed, Finished, GuestLimits, Reply, Sandbox
from sandbox.workers import POOL_SIZE
from tests.support.guests import FUNCTIONS, as_script, run_in


@pytest.mark.parametrize(
    "script",
    [
        "for (;;) try { for (;;); } catch {}",
        "/^(a+)+$/.test('a'.repeat(45) + '!')",
        "for (;;) await 0",
        "Array(2 ** 32 - 1).indexOf(1)",
        "for (;;) await S.echo()",
        "return {get x() { for (;;); }}",
    ],
)
async def test_endless_computing_ends_at_the_cpu_limit_with_its_logs(run, script):
    transcript = await run(f"console.log('began'); {script}", cpu_s=0.1)
    assert transcript.failure.kind == "cpu"
    assert transcript.logged() == ["began"]
    assert (await run("return 1")).result == 1


async def test_waiting_uses_no_cpu(run):
    assert (await run("await new Promise((wake) => setTimeout(wake, 300)); return 1", cpu_s=0.1)).result == 1


@pytest.mark.parametrize(
    "script",
    [
        "const all = []; try { for (;;) all.push('x'.repeat(1e5) + all.length) } catch {} return all.length",
        "const all = []; for (;;) all.push({})",
        "try { new ArrayBuffer(2 ** 31 - 1) } catch {} return 'caught'",
        "return (await S.text({value: 'x'.repeat(4e6)})).split('').length",
    ],
)
async def test_running_out_of_memory_cannot_be_caught(run, script):
    failure = (await run(script, memory_mb=16)).failure
    assert failure.kind == "memory"
    assert "16 MB" in failure.message


async def test_a_reply_larger_than_the_memory_limit_fails_the_run(sandbox):
    guest = sandbox.guest(GuestLimits(memory_mb=8))
    step = await guest.start("S.text()", FUNCTIONS)
    assert (await guest.resume([Reply(step.calls[0].id, text="x" * 20_000_000)])).outcome.kind == "memory"


async def test_garbage_does_not_count_against_memory(run):
    script = "for (let i = 0; i < 2000; i++) { const loop = {bytes: new ArrayBuffer(1e5)}; loop.self = loop } return 1"
    assert (await run(script, memory_mb=16)).result == 1


async def test_runs_share_a_total_that_leaves_room_for_small_ones(cache_dir):
    script = "globalThis.kept = new ArrayBuffer(40 * 2 ** 20); await S.echo(); return 1"
    async with Sandbox(cache_dir, total_memory_mb=64) as sandbox:
        holder = sandbox.guest(GuestLimits())
        step = await holder.start(as_script(script), FUNCTIONS)
        failure = (await run_in(sandbox, script)).failure
        assert failure.kind == "memory"
        assert "64 MB of memory that they share" in failure.message
        assert (await run_in(sandbox, "return 2")).result == 2
        assert (await holder.resume([Reply(step.calls[0].id)])).outcome == Finished(b"1")
        assert (await run_in(sandbox, script)).result == 1


@pytest.mark.parametrize("body", ["f(n - 1)", "[n - 1].map(f)[0]"])
async def test_recursion_works_to_a_thousand_frames_and_then_throws(run, body):
    function = f"const f = (n) => (n ? {body} + 1 : 0);"
    assert (await run(f"{function} return f(1000)")).result == 1000
    assert (await run(f"{function} try {{ f(1e6) }} catch (error) {{ return error.name }}")).result == "RangeError"


@pytest.mark.parametrize(
    "script",
    [
        "const f = async () => { await f() }; await f()",
        "eval('('.repeat(1e5))",
        "JSON.stringify(Array(1e5).fill().reduce((inner) => [inner], []))",
        "new RegExp('(?:'.repeat(1e5))",
        "Array(1e5).fill().reduce((inner) => new Proxy(inner, {}), {}).x",
    ],
)
async def test_deep_nesting_inside_the_engine_is_an_ordinary_error(run, script):
    assert "stack" in (await run(script)).failure.message


async def test_logs_are_cut_once_and_say_so(run):
    transcript = await run(
        "for (let i = 0; i < 1000; i++) { console.log('😀'.repeat(9)); await S.echo() }", log_chars=25
    )
    assert transcript.logged() == ["😀" * 9, "😀" * 9, "😀" * 5]
    assert transcript.logged("stderr") == ["[Logs passed 25 characters and were cut here. Later lines are not shown.]"]


async def test_logging_a_huge_value_costs_only_what_is_shown(run):
    script = "console.log(Array(40).fill().reduce((inner) => [inner, inner], 1), Array(2 ** 30)); return 1"
    assert (await run(script, log_chars=1000, cpu_s=2)).result == 1


async def test_a_result_past_its_limit_is_refused_with_its_size(run):
    assert (await run("return 'é'.repeat(49)", result_bytes=100)).result == "é" * 49
    assert "102 bytes" in (await run("return 'é'.repeat(50)", result_bytes=100)).failure.message


async def test_too_many_waiting_calls_fail_the_run_even_if_caught(run):
    transcript = await run("try { for (;;) S.echo() } catch {}", waiting_calls=50)
    assert "More than 50 calls" in transcript.failure.message
    assert transcript.calls == []


async def test_spinning_scripts_neither_block_others_nor_outlive_their_cancellation(sandbox, run):
    await run("return 1")
    guests = [sandbox.guest(GuestLimits(cpu_s=1000)) for _ in range(20)]
    spinners = [asyncio.create_task(guest.start("for (;;);", {})) for guest in guests]
    await asyncio.sleep(0)
    assert (await run("return await S.echo({n: 1})")).result == {"n": 1}
    survivor = asyncio.create_task(run("let n = 0; while (n < 2e6) n++; return n"))
    for spinner in spinners:
        spinner.cancel()
    assert (await survivor).result == 2e6
    async with asyncio.timeout(30):
        while any(guest._busy for guest in guests) or sandbox_threads() > POOL_SIZE:
            await asyncio.sleep(0.01)


def sandbox_threads():
    return sum(thread.name == "sandbox" for thread in threading.enumerate())


async def test_leaving_the_sandbox_stops_its_guests_and_threads(cache_dir):
    async with Sandbox(cache_dir, total_memory_mb=64) as sandbox:
        spinner = asyncio.create_task(run_in(sandbox, "for (;;);", cpu_s=1000))
        await sandbox.guest(GuestLimits()).start("S.echo()", FUNCTIONS)
    assert "interrupted" in (await spinner).failure.message
    assert sandbox_threads() == 0


TARGETS = [
    "globalThis", "Object", "Object.prototype", "Array.prototype", "String.prototype", "Promise", "Promise.prototype",
    "JSON", "Map.prototype", "Set.prototype", "WeakMap.prototype", "Error", "Error.prototype", "RegExp.prototype",
    "Function.prototype", "Reflect", "Math", "Number.prototype", "Object.getPrototypeOf([].values())",
]  # fmt: skip
FORGERIES = [
    "undefined", "() => { throw 1 }", "() => -1", "() => '\\ud800'", "() => ({})", "function () { return this }",
    "() => '1,\"calls\":[[1,2]]'", "() => '['.repeat(5000)", "() => '\"],[1,\"S.echo\",[0,1e99],{}'",
]  # fmt: skip
ENDINGS = [
    "return await S.echo({a: [new Map([[1, 2]])]})",
    "await S.fail()",
    "console.log({a: [1]}, 'x'); S.fail(); setTimeout(() => S.echo(), 1); return new Set([1n])",
    "throw new AggregateError([new Error('a')], 'b')",
]


async def test_a_script_that_tampers_with_the_built_ins_still_gets_an_outcome(sandbox):
    rng = random.Random(5)
    outcomes = []
    for _ in range(600):
        tampering = "".join(
            f"""try {{ const target = {rng.choice(TARGETS)}, value = {rng.choice(FORGERIES)};
                const names = [...Reflect.ownKeys(target), "toJSON", "then", 0];
                const name = names[{rng.randrange(999)} % names.length];
                Object.defineProperty(target, name, {{{rng.choice(["value", "get: value"])}}})
            }} catch {{}}"""
            for _ in range(rng.randint(1, 12))
        )
        guest = sandbox.guest(GuestLimits(cpu_s=0.03, memory_mb=16))
        step = await guest.start(as_script(tampering + rng.choice(ENDINGS)), FUNCTIONS)
        while not step.outcome:
            step = await guest.resume([Reply(call.id, json=b"[1]") for call in step.calls])
        outcomes.append(step.outcome)
    assert any(isinstance(each, Finished) for each in outcomes)
    assert any(isinstance(each, Failed) and "broke the sandbox's runtime" in each.message for each in outcomes)


async def test_the_stack_that_a_waiting_script_has_used_counts_toward_the_total(cache_dir):
    async def waiting(script):
        async with Sandbox(cache_dir, total_memory_mb=32) as sandbox:
            guests = [sandbox.guest(GuestLimits()) for _ in range(10)]
            steps = [await guest.start(as_script(f"{script}; await S.echo()"), FUNCTIONS) for guest in guests]
        return {step.outcome and step.outcome.kind for step in steps}

    assert await waiting("const f = (n) => n && f(n - 1); f(20)") == {None}
    assert await waiting("const f = () => f(); try { f() } catch {}") == {None, "memory"}
