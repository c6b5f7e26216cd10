"""Cuts a stream of bytes into lines and into server-sent events, in linear time and bounded memory."""

from collections.abc import Callable

END_BYTES = 200

OnOverflow = Callable[[bytes, bytes], object]
"""Takes the first and the last bytes of what was too long. The last are empty while it has not ended."""


def too_large(limit_bytes: int) -> str:
    return f"sent an answer larger than {limit_bytes / 2**20:g} MB, its `max_result_mb`"


class Lines:
    def __init__(self, limit_bytes: int, on_line: Callable[[bytes], object], on_overflow: OnOverflow) -> None:
        self._limit_bytes = limit_bytes
        self._on_line = on_line
        self._on_overflow = on_overflow
        self._parts: list[bytes] = []
        self._size = 0
        self._head = self._tail = b""

    def feed(self, chunk: bytes) -> None:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if self._size or end - start > self._limit_bytes:
                self._add(chunk[start:end])
                self._end_line()
            else:
                self._on_line(chunk[start:end])
            start = end + 1
        if start < len(chunk):
            self._add(chunk[start:])

    def _add(self, part: bytes) -> None:
        self._size += len(part)
        if self._head:
            self._tail = (self._tail + part)[-END_BYTES:]
            return
        self._parts.append(part)
        if self._size > self._limit_bytes:
            self._head = b"".join(part[:END_BYTES] for part in self._parts[:END_BYTES])[:END_BYTES]
            self._tail = b"".join(part[-END_BYTES:] for part in self._parts[-END_BYTES:])[-END_BYTES:]
            self._parts = []
            self._on_overflow(self._head, b"")

    def _end_line(self) -> None:
        line, head = b"".join(self._parts), self._head
        self._parts, self._size, self._head = [], 0, b""
        if head:
            self._on_overflow(head, self._tail)
        else:
            self._on_line(line)


class Events:
    """One `text/event-stream`."""

    def __init__(
        self,
        limit_bytes: int,
        on_event: Callable[[bytes, bytes], object],
        on_overflow: OnOverflow,
        last_id: str | None = None,
    ) -> None:
        self.last_id = last_id
        self.retry_s: float | None = None
        self._limit_bytes = limit_bytes
        self._on_event = on_event
        self._on_overflow = on_overflow
        self._lines = Lines(limit_bytes, self._line, lambda head, tail: on_overflow(head.removeprefix(b"data:"), tail))
        self._ended_in_return = False
        self._id = last_id
        self._kind = b""
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        whole = chunk.removeprefix(b"\n") if self._ended_in_return else chunk
        self._ended_in_return = chunk.endswith(b"\r")
        self._lines.feed(whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in whole else whole)

    def _line(self, line: bytes) -> None:
        if not line:
            return self._end_event()
        name = line[:16].partition(b":")[0]
        start = len(name) + 1
        value = line[start + line.startswith(b" ", start) :]
        match name.removeprefix(b"\xef\xbb\xbf"):
            case b"data":
                self._size += len(value) + 1
                self._data.append(value)
                if self._size > self._limit_bytes:
                    self._on_overflow(self._data[0][:END_BYTES], b"")
                    del self._data[1:]
            case b"event":
                self._kind = value
            case b"id":
                self._id = value.decode(errors="replace")
            case b"retry" if value.isdigit() and len(value) < 10:
                self.retry_s = int(value) / 1000
        return None

    def _end_event(self) -> None:
        kind, data, size = self._kind or b"message", b"\n".join(self._data), self._size
        self._kind, self._data, self._size = b"", [], 0
        self.last_id = self._id
        if data and size <= self._limit_bytes:
            self._on_event(kind, data)
