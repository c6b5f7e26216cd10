"""Learns the shapes of undeclared results as they pass, off the request's path."""

import asyncio
import contextlib
import functools
from collections.abc import Collection
from typing import TYPE_CHECKING, NoReturn, TypeVar

import msgspec

from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase, Queries
from hosting.tasks import write_behind
from sandbox import Reply
from stubs.catalog import Function
from stubs.shapes import Shape, merge, shape_of

if TYPE_CHECKING:
    from gateway.calls import observed
else:
    observed = Queries("gateway.calls.observed")

K = TypeVar("K")

FLUSH_AFTER_S = 1.0
PATIENCE_S = 2.0
SAMPLES_A_FLUSH = 8
# Larger results are rare, and parsing one would hold up every other request.
LARGEST_SAMPLE = 4 * 2**20
MOST_WAITING_BYTES = 32 * 2**20


class ShapeObserver:
    """Samples results, and saves their shapes for discovery. A failure here never fails a call."""

    def __init__(self, database: LazyDatabase) -> None:
        self._database = database
        self._samples: dict[tuple[str, Function], list[bytes | str]] = {}
        self._waiting_bytes = 0
        self._changed = asyncio.Event()
        self._unsaved: dict[tuple[str, str], Shape] = {}
        self._learning = asyncio.Lock()

    def observe(self, owner: str, function: Function, reply: Reply) -> None:
        sample = reply.json or reply.json_or_text
        if not sample or len(sample) > LARGEST_SAMPLE or self._waiting_bytes > MOST_WAITING_BYTES:
            return
        samples = self._samples.setdefault((owner, function), [])
        if len(samples) < SAMPLES_A_FLUSH and sum(map(len, samples)) < LARGEST_SAMPLE // 16:
            samples.append(sample)
            self._waiting_bytes += len(sample)
            self._changed.set()

    async def shapes(self, owner: str, functions: Collection[str], wait_s: float = PATIENCE_S) -> dict[str, Shape]:
        """Waits for no write, and a database that cannot be read costs only what earlier processes saw."""
        await self._learn()
        shapes = {name: self._unsaved[owner, name] for name in functions if (owner, name) in self._unsaved}
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            # A first search need not load the storage library to learn that nothing has been observed.
            is_unopened_file = not (self._database.opened or self._database.url)
            if is_unopened_file and not await self._database.first_row("observed_shapes", ["1"], timeout_s=wait_s):
                return shapes
            database = await self._database()  # opening it is not what the time limit is for
            async with asyncio.timeout(wait_s):
                stored = await database.read(observed.load, owner, functions)
            return _merged(stored, shapes)
        return shapes

    async def flush(self) -> None:
        """What cannot be saved soon is kept for the next time."""
        await self._learn()
        if shapes := self._unsaved:
            database = await self._database()  # opening it is not what the time limit is for
            try:
                async with asyncio.timeout(PATIENCE_S):
                    await database.write(observed.merge_in, shapes)
            except TimeoutError:
                self._changed.set()
            else:
                self._unsaved = {key: new for key, new in self._unsaved.items() if new is not shapes.get(key)}

    async def keep_flushing(self) -> NoReturn:
        await write_behind(self._changed, self.flush, after_s=FLUSH_AFTER_S, what="Observed result shapes")

    async def _learn(self) -> None:
        async with self._learning:
            samples, self._samples, self._waiting_bytes = self._samples, {}, 0
            if samples:
                shapes = await asyncio.to_thread(_shapes, samples)
                self._unsaved = _merged(self._unsaved, shapes)


def _merged(known: dict[K, Shape], new: dict[K, Shape]) -> dict[K, Shape]:
    return known | {key: merge(known[key], shape) if key in known else shape for key, shape in new.items()}


def _shapes(samples: dict[tuple[str, Function], list[bytes | str]]) -> dict[tuple[str, str], Shape]:
    return {
        (owner, function.qualified): functools.reduce(
            merge, (shape_of(_value(sample), f"{function.tool} {function.description}") for sample in some)
        )
        for (owner, function), some in samples.items()
    }


def _value(sample: bytes | str) -> object:
    try:
        return msgspec.json.decode(sample)
    except (msgspec.DecodeError, RecursionError):
        return ""
