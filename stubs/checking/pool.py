"""Shares compiler processes among scripts, so that one which stalls or bloats a process harms no other."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from hosting.turns import Turns
from stubs.checking.compiler import Compiler, CompilerFailed, CompilerLost
from stubs.checking.problems import Problem, Refused

SAMPLE_EVERY_S = 0.025
SLOW_AFTER_CPU_S = 0.05
SLOW_AFTER_WALL_S = 0.5
FROZEN_WALL_S = 3
"""A compiler that owes an answer and uses no CPU for so long is replaced."""
MOST_ATTEMPTS = 30
SLOW_SCRIPTS_AT_ONCE = 2
BLOAT_MB = 100
SIMPLIFY = "Remove elaborate types, or split it into smaller scripts."
NOT_THE_SCRIPT = "The script is not at fault. Send it again, and if this lasts, tell whoever runs the gateway."

T = TypeVar("T")
Job = Callable[[Compiler], Awaitable[T]]


@dataclass(frozen=True)
class CheckLimits:
    """What the compiler may spend on one script."""

    cpu_s: float = 4.0
    memory_mb: int = 512


class _Displaced(Exception):
    """There was no room for one more slow script."""


class _Monitor:
    """Samples a working compiler, and stops it if it freezes or passes a limit. Most scripts end before one sample."""

    def __init__(self, compiler: Compiler, limits: CheckLimits) -> None:
        self._compiler, self._limits = compiler, limits
        self._on_slow: Callable[[], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._progress = (0.0, self._began)
        """The compiler's CPU time, and when it was last seen to grow."""
        self._first_sample: tuple[float, int] | None = None
        self._timer = self._loop.call_later(SAMPLE_EVERY_S, self._sample)
        self.exceeded = ""
        self.grown_mb = 0

    def script_begins(self, on_slow: Callable[[], None] | None) -> None:
        """The time spent so far went on the declarations."""
        self._first_sample, self._on_slow = None, on_slow

    def end(self) -> None:
        self._timer.cancel()

    def _sample(self) -> None:
        import psutil

        self._timer = self._loop.call_later(SAMPLE_EVERY_S, self._sample)
        if not self._compiler.pid or not self._compiler.alive:
            return
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._compiler.pid)
            # CPU time, since a busy machine is no fault of the script's.
            cpu, memory_mb = sum(process.cpu_times()[:2]), process.memory_info().rss >> 20
            now = self._loop.time()
            if cpu > self._progress[0] or not self._compiler.owes_answer:
                self._progress = (cpu, now)
            if process.status() == psutil.STATUS_STOPPED or now - self._progress[1] > FROZEN_WALL_S:
                self._compiler.stop()
                return
            self._first_sample = self._first_sample or (cpu, memory_mb)
            cpu -= self._first_sample[0]
            self.grown_mb = memory_mb - self._first_sample[1]
            waited = now - self._began
            if memory_mb > self._limits.memory_mb:
                self.exceeded = f"{self._limits.memory_mb} MB"
            elif cpu > self._limits.cpu_s:
                self.exceeded = f"{self._limits.cpu_s:g} s"
            if self.exceeded:
                self._compiler.stop()
            elif self._on_slow and (cpu >= SLOW_AFTER_CPU_S or waited > SLOW_AFTER_WALL_S):
                self._on_slow()


class CompilerPool:
    """Scripts take turns at one process. A slow one keeps that process to itself, and the rest get a new one."""

    def __init__(self, library: Callable[[], Awaitable[dict[str, str]]], limits: CheckLimits) -> None:
        self._library = library
        self._limits = limits
        self._shared_turns = Turns(1)
        self._shared: Compiler | None = None
        self._all: set[Compiler] = set()
        self._alone_turns = Turns(1)
        self._waiting = self._slow = 0
        self._closed = False

    async def run(self, declarations: str, job: Job[T], caller: Hashable = None) -> T:
        """A script is blamed only if it passes a limit, or crashes a compiler that it has to itself."""
        alone = False
        for _ in range(MOST_ATTEMPTS):
            try:
                return await (self._run_alone if alone else self._run_shared)(declarations, job, caller)
            except (CompilerLost, OSError) as error:
                cause = str(error)
                if self._closed:
                    break
            except (CompilerFailed, _Displaced) as error:
                cause = str(error)
                if alone:
                    raise Refused([Problem(None, f"The script crashed the compiler: {cause}.", SIMPLIFY)]) from error
                alone = True
        raise Refused([Problem(None, f"The gateway's compiler is not available: {cause}.", NOT_THE_SCRIPT)])

    async def close(self) -> None:
        self._closed = True
        for compiler in self._all:
            compiler.stop()
        if self._all:
            await asyncio.wait([compiler.ended for compiler in self._all])

    async def _run_shared(self, declarations: str, job: Job[T], caller: Hashable) -> T:
        stood_aside = displaced = False

        def stand_aside() -> None:
            nonlocal stood_aside, displaced
            if stood_aside or not self._waiting:
                return
            stood_aside = True
            self._shared = None
            self._shared_turns.leave(caller)
            self._slow += 1
            if self._slow > SLOW_SCRIPTS_AT_ONCE:
                displaced = True
                compiler.stop()

        self._waiting += 1
        try:
            await self._shared_turns.enter(caller)
        finally:
            self._waiting -= 1
        try:
            if not self._shared or not self._shared.alive:
                self._shared = await self._start()
            compiler = self._shared
            return await self._watched(compiler, declarations, job, stand_aside)
        except CompilerLost:
            if displaced:
                raise _Displaced from None
            raise
        finally:
            if stood_aside:
                self._slow -= 1
                compiler.stop()
            else:
                self._shared_turns.leave(caller)

    async def _run_alone(self, declarations: str, job: Job[T], caller: Hashable) -> T:
        await self._alone_turns.enter(caller)
        try:
            compiler = await self._start()
            try:
                return await self._watched(compiler, declarations, job, None)
            finally:
                compiler.stop()
        finally:
            self._alone_turns.leave(caller)

    async def _watched(
        self, compiler: Compiler, declarations: str, job: Job[T], on_slow: Callable[[], None] | None
    ) -> T:
        monitor = _Monitor(compiler, self._limits)
        try:
            await compiler.use(declarations)
            monitor.script_begins(on_slow)
            return await job(compiler)
        except BaseException as error:
            compiler.stop()  # It may be part of the way through a request.
            if monitor.exceeded and isinstance(error, CompilerFailed):
                raise Refused([Problem(None, f"Checking the script took over {monitor.exceeded}.", SIMPLIFY)]) from None
            raise
        finally:
            monitor.end()
            if monitor.grown_mb > BLOAT_MB:
                compiler.stop()

    async def _start(self) -> Compiler:
        compiler = Compiler(await self._library())
        if self._closed:
            raise CompilerLost("the gateway is stopping")
        monitor = _Monitor(compiler, self._limits)
        try:
            await compiler.start()
        except BaseException as error:
            compiler.stop()
            if isinstance(error, CompilerFailed):  # It has seen no script yet.
                raise CompilerLost(str(error)) from error
            raise
        finally:
            monitor.end()
        self._all.add(compiler)
        compiler.ended.add_done_callback(lambda _: self._all.discard(compiler))
        return compiler
