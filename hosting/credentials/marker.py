"""The one text that stands for a secret, and the guard that knows it again after a script has edited it.

The marker has words and a number. An edit of letters leaves the number, and an edit of digits leaves the words.
"""

import base64
import re
import string

_NUMBER = "73905182640739"
MARKER = f"[codeweir-masked-secret-{_NUMBER}]"

_JOINT = rb"(?:[^a-z0-9\s]|%(?:25)?[0-9a-f]{2}|\\+u00[0-9a-f]{2}|&#?\w{2,6};)"
# Also fits the marker with no number, which runs that were paused and results that were stored long ago may hold.
# The same words with spaces are a sentence, unless they stand in brackets.
_WORDS = re.compile(
    rb"codeweir(?:%b{1,4}masked%b{1,4}\w|%b{0,4}masked%b{0,4}secret|%b{1,4}[a-z]{0,12}%b{1,4}secret-{0,2}\])"
    rb"|codeweir(?<=[\[(<{]codeweir)(?:[\s+]|%%20|\\[nrt]){1,4}masked[^\])>}]{0,40}[\])>}]" % ((_JOINT,) * 6)
)
# What the audit once wrote in a credential's place. Git's configuration has a section of that name.
_OLD_BLANK = re.compile(r"\[credential\](?!(?:\s|\\[nrt])+(?:helper|username|useHttpPath|provider|credentialStore)\b)")


def _all_but(kept: str) -> bytes:
    return bytes(byte for byte in range(256) if chr(byte) not in kept)


_NOT_DIGITS = _all_but(string.digits)
_NOT_ALPHANUMERIC = _all_but(string.digits + string.ascii_letters)


def _in_base64(text: str) -> list[bytes]:
    """At each offset, less the characters at both ends that depend on what stands beside it."""
    encoded = (base64.b64encode(bytes(shift) + text.encode()).rstrip(b"=")[(0, 2, 3)[shift] : -1] for shift in range(3))
    return [each.lower().translate(None, _NOT_ALPHANUMERIC) for each in encoded]


_NUMBER_FORMS = (_NUMBER.encode(), _NUMBER[::-1].encode(), _NUMBER.encode().hex().encode())
_BASE64_FORMS = (*_in_base64(_NUMBER), *_in_base64("codeweir-masked-secret"), *_in_base64("CODEWEIR-MASKED-SECRET"))
_SHORTEST_IN_BASE64 = min(map(len, _BASE64_FORMS))


def holds_marker(data: bytes) -> bool:
    """Whether text or JSON holds the marker, as it is, edited or encoded."""
    digits = data.translate(None, _NOT_DIGITS)
    if len(digits) >= len(_NUMBER) and any(map(digits.__contains__, _NUMBER_FORMS)):
        return True
    lowered = data.lower()
    if b"codeweir" in lowered and _WORDS.search(lowered):
        return True
    unwrapped = lowered.replace(b"\\n", b"").replace(b"\\r", b"").translate(None, _NOT_ALPHANUMERIC)
    return len(unwrapped) >= _SHORTEST_IN_BASE64 and any(map(unwrapped.__contains__, _BASE64_FORMS))


def with_present_marker(audited: str) -> str:
    """A text from an older audit row, with the marker that the guard knows."""
    return audited if MARKER in audited else _OLD_BLANK.sub(MARKER, audited)
