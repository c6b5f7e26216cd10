"""Tells a credential by its own form, whatever it is called."""

import base64
import re
from collections.abc import Iterator

from hosting.credentials.names import reads_as_words

Span = tuple[int, int]

# Each issuer's prefix, and what comes after it.
_KEY_FORMS = (
    r"mt_[\w-]{32,}+",
    r"(?:sk|xai)-(?=[\w-]{0,80}?(?:\d[A-Za-z]|[a-z][A-Z])|\w{20})[\w-]{20,}+",
    r"[sr]k_(?:live|test)_\w{16,}+",
    r"(?:gh[pousr]|hf|npm|gsk|whsec|ntn|lin_api|dop_v1|shpat|sbp|secret|sk|r8)_[A-Za-z0-9]{30,}+",
    r"(?:github_pat_|glpat-|pypi-AgE|GOCSPX-|ya29\.|AGE-SECRET-KEY-1|ATATT3|figd_|glsa_|sntry[su]_|hvs\.)[\w-]{20,}+",
    r"(?:pplx|tvly(?:-dev|-prod)?)-[A-Za-z0-9]{24,}+",
    r"(?:xox[abcdeprs]|xapp)-\d[\w-]{10,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"SG\.[\w-]{20,}+\.[\w-]{20,}+",
    r"eyJ[\w-]{8,}+\.eyJ[\w-]*+\.[\w-]*+",
)
_KEY_SIGNS = ("_", "-", "ya29.", "AKIA", "ASIA", "AIza", "SG.", "eyJ", "ATATT3", "hvs.")
# In JSON or a script, a new line may be spelt `\n`. A terminal's colour code ends like `32m`.
_KEY = re.compile(rf"(?=[AGSd-hlmnprstwxy])(?:(?<![\w-])|(?<=\\[nrt]|\dm))(?:{'|'.join(_KEY_FORMS)})", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[\w\s+/=:,.>]|\\++[nr/]|-(?!----))*+"
    r"(?:-----END [A-Z0-9 ]{0,50}-----)?"
)
_WEBHOOK = re.compile(r"://(?:hooks\.slack\.com/services/\w++|discord(?:app)?\.com/api/webhooks)/\w++/([\w-]{20,}+)")
_AFTER_SCHEME = re.compile(r"(bearer|basic)(?: |%20)([\w.~+/=|-]{8,}+)")
# A setting is seldom anything else if it starts like a key, so there its length may be any that is plausible.
_KEY_PREFIX = re.compile(
    r"(?<![\w.-])(?:sk[-_]|gh[opsur]_|github_pat_|glpat-|xox[abp]-|ntn_|hf_|AIza|eyJ)([\w.-]{20,}+)"
)
_TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[\w=-]*\d)(?=[\w=-]*[A-Za-z])(?:[\w=]{24,}|[0-9a-f-]{36}|[\w=-]{48,})(?![^/?#])")


def lower_case(text: str) -> str:
    """With every character at the position that it had, which `str.lower` does not promise."""
    return text.encode("ascii", "replace").lower().decode()


def by_form(text: str, lowered: str) -> Iterator[Span]:
    # The tests for substrings are many times quicker than the patterns that they spare.
    if any(map(text.__contains__, _KEY_SIGNS)):
        yield from (found.span() for found in _KEY.finditer(text))
    if "-----BEGIN " in text:
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    if "://" in text:
        yield from (found.span(1) for found in _WEBHOOK.finditer(text))
    for found in _AFTER_SCHEME.finditer(lowered) if "bearer" in lowered or "basic" in lowered else ():
        value = text[found.start(2) : found.end(2)].rstrip(".")
        if _is_login(value) if found[1] == "basic" else not reads_as_words(value):
            yield found.start(2), found.start(2) + len(value)


def by_prefix(setting: str) -> Iterator[Span]:
    for found in _KEY_PREFIX.finditer(setting):
        if re.search(r"\d", found[1]) and not reads_as_words(found[1]):
            yield found.span()


def possible_tokens_in_path(url: str) -> Iterator[Span]:
    """These may as well be ids, so they are for where a false alarm costs little."""
    return (found.span() for found in _TOKEN_IN_PATH.finditer(url))


def _is_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(encoded + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()
