"""What all guests share: the threads that steps run on, the ticks that pause them, the cores, and the memory.

A few threads serve the queue. A step that turns out to be long takes its thread out of the pool, which is refilled, so
short steps never wait for long ones. Long steps then share one turn a core, the one that has used least going first.
The others are blocked, not merely behind in the system's run queue, so they cannot crowd out the event loop.
"""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from hosting.tasks import CORES

logger = logging.getLogger(__name__)

# Short steps spend much of their time holding the GIL, so more threads would not be faster.
POOL_SIZE = min(max(CORES, 2), 4)
TICK_S = 0.005
TICK_WHEN_BEHIND_S = 0.001
TICKS_BEFORE_REST = 20
# The last eighth of the memory is kept for guests below this size, so that large ones cannot shut everybody out.
MODEST_BYTES = 16 * 2**20


class Workers:
    """The pool of threads. A job that raises is logged, and its thread serves on."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: set[threading.Thread] = set()
        self._leaving: set[threading.Thread] = set()
        self._lock = threading.Lock()
        self.submit = self._jobs.put
        for _ in range(POOL_SIZE):
            self._add_thread()

    @property
    def behind(self) -> bool:
        return not self._jobs.empty()

    def leave_pool(self) -> None:
        """Gives the calling thread's place to a new one. It ends with its job."""
        self._add_thread()
        self._leaving.add(threading.current_thread())

    def close(self) -> None:
        """Blocks until the jobs submitted so far are done."""
        for _ in range(POOL_SIZE):
            self._jobs.put(None)
        while threads := self._threads.copy():
            for thread in threads:
                thread.join()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="sandbox", daemon=True)
        with self._lock:
            thread.start()
            self._threads.add(thread)

    def _serve(self) -> None:
        thread = threading.current_thread()
        try:
            while thread not in self._leaving and (job := self._jobs.get()):
                try:
                    job()
                except Exception:
                    logger.exception("The sandbox could not tidy up after a script")
                del job
        finally:
            with self._lock:
                self._leaving.discard(thread)
                self._threads.discard(thread)


class Ticker:
    """Calls `tick` every few milliseconds while steps run. Its thread is its own, as a step may hold the loop's."""

    def __init__(self, tick: Callable[[], None], workers: Workers) -> None:
        self._tick = tick
        self._workers = workers
        self._steps = 0
        self._idle_ticks = 0
        self._wanted = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="sandbox-ticker", daemon=True)
        self._thread.start()

    @property
    def has_steps(self) -> bool:
        return self._steps > 0

    def step_begins(self) -> None:
        """This and `step_ended` are for the event loop's thread."""
        self._steps += 1
        self._idle_ticks = 0
        if not self._wanted.is_set():
            self._wanted.set()

    def step_ended(self) -> None:
        self._steps -= 1

    def close(self) -> None:
        self._is_closed = True
        self._wanted.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closed and self._wanted.wait():
            time.sleep(TICK_WHEN_BEHIND_S if self._workers.behind else TICK_S)
            self._tick()
            self._idle_ticks += 1
            if self._idle_ticks > TICKS_BEFORE_REST and not self._steps:
                self._wanted.clear()
                if self._steps:  # one began just then, and saw no need to wake us
                    self._wanted.set()


class CoreTurn:
    """One long step's claim on a core."""

    def __init__(self) -> None:
        self.held = False
        self.held_until_s = 0.0
        """By its step's own CPU time."""
        self.abandoned = False
        self.ready = threading.Event()


class CoreTurns:
    """Shares the cores among long steps, the one that has used least going first."""

    def __init__(self) -> None:
        self._free = CORES
        self._waiting: list[tuple[float, int, CoreTurn]] = []
        self._order = itertools.count()
        self._lock = threading.Lock()

    def wait(self, turn: CoreTurn, cpu_used_s: float) -> None:
        """Returns when it is this step's turn, which may be at once, or when the turn is abandoned."""
        with self._lock:
            if turn.abandoned:
                return
            turn.ready.clear()
            heapq.heappush(self._waiting, (cpu_used_s, next(self._order), turn))
            self._pass_on(turn)
        turn.ready.wait()

    def abandon(self, turn: CoreTurn) -> None:
        with self._lock:
            turn.abandoned = True
            turn.ready.set()
            self._pass_on(turn)

    def _pass_on(self, turn: CoreTurn) -> None:
        self._free += turn.held
        turn.held = False
        while self._free and self._waiting:
            successor = heapq.heappop(self._waiting)[2]
            if not successor.abandoned:
                self._free -= 1
                successor.held = True
                successor.ready.set()


class MemoryBudget:
    """The memory of all guests together. A guest that is refused more is stopped, and the others go on."""

    def __init__(self, total_mb: int) -> None:
        self.total_mb = total_mb
        self._used = 0
        self._lock = threading.Lock()

    def grow(self, held: int, wanted: int) -> bool:
        """Raises a guest's share from `held` to `wanted` bytes, if there is room."""
        total = self.total_mb * 2**20
        with self._lock:
            if self._used + wanted - held > (total if wanted <= MODEST_BYTES else total - total // 8):
                return False
            self._used += wanted - held
            return True

    def release(self, held: int) -> None:
        with self._lock:
            self._used -= held
