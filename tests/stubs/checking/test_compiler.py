import asyncio
import subprocess
import sys

import psutil
import pytest

from stubs.checking import Checker, CheckLimits, Refused
from stubs.checking.compiler import PROGRAM, Compiler, library_files
from tests.support.checking import API
from tests.support.waiting import eventually

LIBS = ["es2020"]
INNOCENT = "return await Files.ping()"
STALLING = "type D = 0|1|2|3|4|5|6|7|8|9;\n" + "".join(
    f"type T{n} = `{n}-${{D}}${{D}}${{D}}${{D}}${{0|1|2|3|4|5|6|7|8}}`; let v{n}: T{n};\n" for n in range(2000)
)


def compilers(parent=None):
    return {child for child in psutil.Process(parent).children() if child.name() == PROGRAM.name}


async def test_the_compiler_cannot_read_the_hosts_files(tmp_path):
    secret = tmp_path / "secret.ts"
    secret.write_text('export const secret = "on the host"; declare global { var leaked: 1 }')
    compiler = Compiler(library_files(LIBS, ""))
    await compiler.start()
    try:
        await compiler.use("")
        path = secret.as_posix()
        report = await compiler.compile(
            f'/// <reference path="{path}" />\nimport {{ secret }} from "{path[:-3]}"; leaked'
        )
    finally:
        compiler.stop()
        await compiler.ended
    assert [diagnostic.text.split(" '")[0] for diagnostic in report.semantic] == [
        "Cannot find module",
        "Cannot find name",
    ]


@pytest.mark.parametrize(
    ("limits", "message"), [(CheckLimits(cpu_s=0.3), "over 0.3 s"), (CheckLimits(memory_mb=90), "over 90 MB")]
)
async def test_a_script_that_stalls_or_bloats_the_compiler_is_refused_alone(limits, message):
    async with Checker("", LIBS, limits) as checker:
        with pytest.raises(Refused, match=message):
            await checker.check(STALLING, API)
        assert await checker.check(INNOCENT, API)


async def test_other_scripts_do_not_wait_for_stalling_ones():
    before = compilers()
    async with Checker("", LIBS, CheckLimits(cpu_s=60, memory_mb=4000)) as checker:
        stalling = [asyncio.create_task(checker.check(STALLING, API)) for _ in range(4)]
        for _ in range(2000):
            await asyncio.gather(*(checker.check(INNOCENT, API) for _ in range(3)))
            if len(compilers() - before) >= 4:
                break
        assert len(compilers() - before) == 4
        assert not any(task.done() for task in stalling)
        for task in stalling:
            task.cancel()
        await asyncio.wait(stalling)
        assert await checker.check(INNOCENT, API)
    assert compilers() <= before


async def test_scripts_survive_the_death_of_the_compiler():
    before = compilers()
    async with Checker("", LIBS) as checker:
        await checker.warm(API)
        (compiler,) = compilers() - before
        compiler.kill()
        assert all(await asyncio.gather(*(checker.check(INNOCENT, API) for _ in range(5))))


@pytest.mark.parametrize("harm", ["kill", "terminate", "suspend"])
async def test_scripts_survive_one_compiler_after_another_being_harmed(harm):
    before = compilers()
    async with Checker("", LIBS) as checker:
        checks, harmed = [], set()
        while len(harmed) < 4:
            # A compiler may answer them all before it heeds a signal.
            if all(check.done() for check in checks):
                checks += [asyncio.create_task(checker.check(INNOCENT, API)) for _ in range(10)]
            for compiler in compilers() - before - harmed:
                getattr(compiler, harm)()
                harmed.add(compiler)
            await asyncio.sleep(0.002)
        assert all(await asyncio.gather(*checks))
        assert len(harmed) == 4


async def test_callers_take_turns():
    order = []

    async def check(caller):
        await checker.check(INNOCENT, API, caller)
        order.append(caller)

    async with Checker("", LIBS) as checker:
        await checker.warm(API)
        await asyncio.gather(*map(check, ["busy"] * 20 + ["other"]))
    assert order.index("other") < 4


async def test_a_cancelled_check_stops_its_compiler():
    before = compilers()
    async with Checker("", LIBS, CheckLimits(cpu_s=60, memory_mb=4000)) as checker:
        await checker.warm(API)
        (compiler,) = compilers() - before
        idle = compiler.cpu_times().user
        check = asyncio.create_task(checker.check(STALLING, API))
        await asyncio.to_thread(eventually, lambda: compiler.cpu_times().user > idle + 0.1)
        check.cancel()
        await asyncio.to_thread(eventually, lambda: not compiler.is_running())


async def test_memory_stays_flat_over_many_checks():
    before = compilers()
    async with Checker("", LIBS) as checker:
        sizes = []
        for _ in range(2):
            for n in range(500):
                await checker.check(f"{INNOCENT} + {n} + '{'x' * 1500}'", API)
            (compiler,) = compilers() - before
            sizes.append(compiler.memory_info().rss)
    assert sizes[1] - sizes[0] < 10 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a busy compiler ends after its script")
def test_a_busy_compiler_ends_with_a_killed_gateway():
    program = f"""
import asyncio, sys
from stubs.checking import *
limits = CheckLimits(cpu_s=100, memory_mb=4000)
asyncio.run(Checker("", {LIBS}, limits).check(sys.stdin.read(), Api("", {{}}, {{}})))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, text=True) as gateway:
        gateway.stdin.write(STALLING)
        gateway.stdin.close()
        (compiler,) = eventually(lambda: compilers(gateway.pid))
        eventually(lambda: compiler.cpu_times().user > 0.2)
        gateway.kill()

    def has_ended():
        try:
            assert compiler.cpu_times().user < 2
            return compiler.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)
