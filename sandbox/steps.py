"""What goes into a step of a script, and what comes out."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

# Settling a call costs the guest about as much as reading this many bytes.
REPLY_BYTES = 500


class GuestLimits(Struct, frozen=True):
    """What one run may use. Passing a limit ends that run and no other."""

    cpu_s: float = 10
    memory_mb: int = 256
    log_chars: int = 20_000
    result_bytes: int = 64 * 2**20
    waiting_calls: int = 100_000
    longest_wait_s: float = 300
    """A script that leaves a call to a later timer fails at once."""


class Position(Struct, frozen=True, array_like=True):
    """A place in the JavaScript that was started, counted from 1."""

    line: Annotated[int, Meta(gt=0, lt=2**31)]
    column: Annotated[int, Meta(gt=0, lt=2**31)]


class Call(Struct, frozen=True):
    id: int
    function: str
    arguments: bytes
    position: Position | None
    raw: bool = False
    """Whether the script wants the result as the server sent it."""
    doubt: str | None = None
    """Why the arguments look like a mistake. A call that may write is then not sent."""


class Extra(Struct, frozen=True, array_like=True):
    """A value that JSON cannot carry, and the keys that lead to its place."""

    path: tuple[str | int, ...]
    kind: Literal["number", "bytes"]
    spelling: str
    """As JavaScript writes the number; or the bytes in hexadecimal."""


class Reply(Struct, frozen=True):
    """The answer to a call. With no field set, the call gives `undefined`."""

    id: int
    json: bytes | None = None
    text: str | None = None
    json_or_text: str | None = None
    """Parsed if it is JSON, except for a lone number that parsing would respell, such as `1.10`."""
    error: str | None = None
    data: bytes | None = None
    """JSON that came with the error."""
    status: int | None = None
    """The HTTP status that is the error."""
    source: str | None = None
    """The text that `json` was read from."""
    blocks: int | None = None
    """How many content blocks `json` was made of."""
    extras: Sequence[Extra] = ()
    limit: tuple[str, int] | None = None
    """An argument that limits how many items come, which the call left out, and its default."""
    note: str | None = None
    """For the model. The script does not get it."""

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        value = self.json or self.json_or_text or self.text or self.error or ""
        return REPLY_BYTES + len(value) + len(self.data or "") + REPLY_BYTES * len(self.extras)


class LogLine(Struct, frozen=True):
    stream: Literal["stdout", "stderr"]
    text: str


class Note(Struct, frozen=True, array_like=True):
    """Something that may make the result wrong."""

    text: str
    position: Position | None = None


class Finished(Struct, frozen=True):
    json: bytes
    notes: Sequence[Note] = ()


class Failed(Struct, frozen=True):
    kind: Literal["error", "cpu", "memory", "stalled"]
    message: str
    position: Position | None = None
    call_id: int | None = None
    """The call whose error the script did not catch."""
    name: str = "Error"
    notes: Sequence[Note] = ()


class Step(Struct, frozen=True):
    """A step with an outcome is the last, and holds no calls: a script that fails sends nothing more."""

    calls: list[Call]
    logs: list[LogLine]
    wake_in_s: float | None
    outcome: Finished | Failed | None
    has_returned: bool = False
    """Whether the script has its result, and waits only for the calls and timers that it left behind."""
