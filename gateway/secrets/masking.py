"""Replaces known secrets, however they are encoded, with a marker."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from gateway.secrets.forms import SecretForm, encode, forms_of
from gateway.secrets.splicing import Edit, splice, splice_json
from hosting.credentials.marker import MARKER, holds_marker

__all__ = ["MARKER", "Masker", "Secret"]

_BLOCK_BYTES = 2**20
_WINDOW_BYTES = 2**16  # a regular expression keeps other threads waiting for as long as it searches
_LOOKAHEAD_BYTES = 2
_MOST_ANCHORS_IN_A_DFA = 2000  # a DFA is the quickest to search, but large and slow to build
_BLOCK_OVERLAP = 64  # more than the longest anchor


class Secret(NamedTuple):
    value: str
    name: str | None = None


class Masker:
    """May be used from any thread, also while secrets are being added."""

    def __init__(self, secrets: Iterable[Secret | str] = ()) -> None:
        self._lock = threading.Lock()
        self._lasting: set[Secret] = set()
        self._rotating: dict[str, tuple[set[Secret], set[Secret]]] = {}
        """By holder, the previous and the present ones."""
        self._uses: Counter[Secret] = Counter()
        self._forms_of: dict[Secret, list[SecretForm]] = {}
        self._forms: dict[bytes, list[SecretForm]] = {}
        """By anchor."""
        self._finder: _Finder | None = None
        for secret in secrets:
            self.add(secret)

    def __bool__(self) -> bool:
        """Whether there is anything to mask."""
        return bool(self._forms)

    def add(self, secret: Secret | str, name: str | None = None) -> None:
        """A short or ordinary secret is masked only beside `name` or in a URL; any other, everywhere."""
        if not isinstance(secret, str):
            secret, name = secret
        added = Secret(secret.strip(), name)
        with self._lock:
            if added.value and added not in self._lasting:
                self._lasting.add(added)
                self._hold(added)

    def rotate(self, holder: str, secrets: Iterable[Secret]) -> None:
        """For tokens that get refreshed. The previous ones stay masked, for calls in flight; older ones do not."""
        fresh = {Secret(value.strip(), name) for value, name in secrets if value.strip()}
        with self._lock:
            previous, present = self._rotating.get(holder, (set(), set()))
            if fresh != present:
                self._rotating[holder] = present, fresh
                for secret in fresh:
                    self._hold(secret)
                for secret in previous:
                    self._release(secret)

    def mask(self, text: str) -> str:
        """Text that is a JSON object or array stays one."""
        if not self._forms:
            return text
        data = encode(text)
        edits = self._edits(data)
        if not edits:
            return text
        return (splice_json if _is_json_document(data) else splice)(data, edits).decode(errors="surrogatepass")

    def mask_json(self, data: bytes) -> bytes:
        """The result is valid JSON. A secret that stands as a number becomes a string."""
        edits = self._edits(data) if self._forms else None
        return splice_json(bytes(data), edits) if edits else data

    def holds_marker(self, data: bytes) -> bool:
        """Whether sending `data` on could put the marker where a real secret was."""
        return holds_marker(data)

    def _hold(self, secret: Secret) -> None:
        self._uses[secret] += 1
        if secret not in self._forms_of:
            self._forms_of[secret] = forms_of(*secret)
            for anchor, form in _anchored(self._forms_of[secret]):
                self._forms.setdefault(anchor, []).append(form)
            self._finder = None

    def _release(self, secret: Secret) -> None:
        self._uses[secret] -= 1
        if not self._uses[secret]:
            del self._uses[secret]
            for anchor, form in _anchored(self._forms_of.pop(secret)):
                # A new list, as a search on another thread may be going through the old one.
                self._forms[anchor] = [other for other in self._forms[anchor] if other is not form]
                if not self._forms[anchor]:
                    del self._forms[anchor]
            self._finder = None

    def _edits(self, data: bytes) -> list[Edit]:
        finder = self._finder
        if finder is None:
            with self._lock:
                finder = self._finder = self._finder or _Finder(self._forms)
        return sorted(finder.edits(data), key=lambda edit: (edit.start, -edit.end))


class _Finder:
    def __init__(self, by_anchor: dict[bytes, list[SecretForm]]) -> None:
        from ahocorasick_rs import BytesAhoCorasick, Implementation

        kind = Implementation.DFA if len(by_anchor) <= _MOST_ANCHORS_IN_A_DFA else Implementation.ContiguousNFA
        self._anchors = BytesAhoCorasick(list(by_anchor), implementation=kind)
        self._forms_by_anchor = list(by_anchor.values())

    def edits(self, data: bytes) -> Iterator[Edit]:
        for form, windows in self._windows(data).items():
            for start, end in windows:
                for match in form.pattern.finditer(data, start, end):
                    if match.end() < end - _LOOKAHEAD_BYTES:  # else it is the next window's to judge
                        yield Edit(*match.span("secret"), form.replacement(match))

    def _windows(self, data: bytes) -> dict[SecretForm, list[list[int]]]:
        """The stretches in which each form may occur, joined where they overlap."""
        windows: dict[SecretForm, list[list[int]]] = {}
        for offset in range(0, len(data), _BLOCK_BYTES):  # in blocks, to bound the list of hits
            block = data[offset : offset + _BLOCK_BYTES + _BLOCK_OVERLAP]
            for anchor, start, end in self._anchors.find_matches_as_indexes(block, overlapping=True):
                for form in self._forms_by_anchor[anchor]:
                    own = windows.setdefault(form, [])
                    low, high = offset + start - form.reach, offset + end + form.reach
                    if own and low <= own[-1][1] and high - own[-1][0] < _WINDOW_BYTES + 4 * form.reach:
                        own[-1][1] = max(own[-1][1], high)
                    else:
                        own.append([max(low, 0), high])
        return windows


def _anchored(forms: Iterable[SecretForm]) -> list[tuple[bytes, SecretForm]]:
    return [(encode(anchor), form) for form in forms for anchor in set(form.anchors())]


def _is_json_document(data: bytes) -> bool:
    if data.lstrip()[:1] not in (b"{", b"["):
        return False
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
