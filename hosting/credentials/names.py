"""Tells a credential by its name, and by its value where the name could go either way."""

import re
from functools import lru_cache
from typing import Literal

Kind = Literal["password", "token", "unsure"]

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_ENDINGS = ("password", "passwd", "passphrase")
_TOKEN_ENDINGS = ("token", "secret", "apikey", "accesskey", "secretkey", "privatekey")
_LAST_WORDS: dict[str, Kind] = {
    **dict.fromkeys(("pass", "pw", "pwd"), "password"),
    **dict.fromkeys(("authorization", "bearer", "jwt", "pat", "pin"), "token"),
    **dict.fromkeys(("auth", "authentication", "cookie", "credential", "credentials"), "unsure"),
    **dict.fromkeys(("key", "session", "sig", "signature"), "unsure"),
}
_ABOUT_A_CREDENTIAL = {"algorithm", "arn", "audience", "backend", "budget", "cmd", "column", "command", "count", "dir"}
_ABOUT_A_CREDENTIAL |= {"enabled", "encoding", "endpoint", "env", "expiry", "field", "file", "format", "header", "host"}
_ABOUT_A_CREDENTIAL |= {"id", "issuer", "label", "length", "limit", "location", "method", "mode", "model", "name"}
_ABOUT_A_CREDENTIAL |= {"namespace", "path", "policy", "prefix", "profile", "project", "provider", "region", "scope"}
_ABOUT_A_CREDENTIAL |= {"scopes", "source", "stdin", "store", "symbol", "table", "timeout", "ttl", "type", "uri", "url"}
_ABOUT_A_CREDENTIAL |= {"var", "version", "address", "cache", "email", "log", "manager", "owner", "user", "username"}
# By the word before the last.
_SECRET_KEYS = {"access", "account", "admin", "api", "app", "auth", "client", "consumer", "encryption", "hmac"}
_SECRET_KEYS |= {"licence", "license", "master", "private", "secret", "service", "shared", "signing", "wifi"}
_NO_CREDENTIALS = {
    "key": {"cache", "dedup", "foreign", "group", "idempotency", "issue", "join", "object", "partition", "primary"}
    | {"project", "public", "routing", "row", "shard", "sort", "space", "team"},
    "session": {"desktop", "screen", "tmux", "zellij"},
    "token": {"bos", "continuation", "eos", "next", "pad", "page", "stop", "sync"},
}

_MODE = re.compile(r"true|false|none|null|yes|no|on|off|[01]|auto|basic|bearer|oauth2?|interactive", re.IGNORECASE)
_FILE = re.compile(
    r"(?:~|\.\.?)[/\\].*|[A-Za-z]:[/\\].*|/.*\.(?:json|pem|key|p8|p12|txt|ya?ml)|/.*/\.\w.*"
    r"|/(?:Users|app|etc|home|mnt|opt|root|run|secrets|srv|tmp|usr|var)/.+"
)
# Terms that are spelt unlike words: `customerID`, `i18n`, `sha256`, the time in `2026-01-01T10:00Z`.
_TERM = re.compile(
    r"(?<=[a-z]{3})(?:(?:UU|GU|U)?ID|UR[LI]|SKU|UTC)s?(?![a-z])|(?<![A-Za-z])(?:HTTP|JSON|HTML|XML|API|URL)(?=[A-Z][a-z])"
    r"|i18n|l10n|a11y|sha\d{1,3}|html5|(?<=\d{4}-\d\d-\d\d)T[\d:]+Z?"
)
_BETWEEN_WORDS = re.compile(r"[\s_.,:/{}-]+|[!?](?=\s)")
_WORD = re.compile(
    r".{0,3}|\d{1,8}|(?P<letters>[A-Z]{1,14}|[^\W\d_A-Z]{1,14}|[A-Z]?[a-z]{2,14}(?:[A-Z][a-z]{1,14}){0,3})\d{0,4}"
)
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|^[b-df-hj-np-tv-xz]{5,}$|.{33}", re.IGNORECASE)
# What chance makes and people do not: a licence key's groups, a long number, and pairs of letters that no word has.
_GROUPS = re.compile(r"(?=.*\d)(?:[A-Z\d]{3,5}-){2,}[A-Z\d]{3,5}|(?!(?:19|20)\d\d[01]\d[0-3]\d$)\d{8}")
_ODD_PAIR = re.compile(r"q[^uls\W\d]|j[bcfghjklmnqrtvxyz]|[bcfhjkpqvwxz][xz]|[vz][bfgjkw]|[fghkpvwxz]j")
_CALLS_ITSELF_SECRET = re.compile(r"secret|passw", re.IGNORECASE)
_LOGIN = re.compile(r"[^:/]+[:/].+")
_LONGEST_PHRASE = 100


@lru_cache(4096)
def kind_of(name: str) -> Kind | None:
    """What a name says of its value. `JOIN_KEY` is none, `API_KEY` a token, and `MAPS_KEY` unsure."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or name == "PWD" or words[0] in ("no", "use", "max") or words[-1] in _ABOUT_A_CREDENTIAL:
        return None
    before, last = ["", *words][-2:]
    if before in _NO_CREDENTIALS.get(last, ()):
        return None
    if any(word.endswith(_PASSWORD_ENDINGS) for word in words):
        return "password"
    if any(word.endswith(_TOKEN_ENDINGS) for word in words) or (last == "key" and before in _SECRET_KEYS):
        return "token"
    return _LAST_WORDS.get(last)


def is_credential_name(name: str) -> bool:
    return kind_of(name) is not None


def is_credential(name: str, value: str) -> bool:
    kind = kind_of(name)
    if kind is None or _MODE.fullmatch(value) or _FILE.fullmatch(value):
        return False
    if kind != "unsure" or _CALLS_ITSELF_SECRET.search(value) or not reads_as_words(value) or _looks_drawn(value):
        return True
    return not name.lower().endswith(("key", "session")) and bool(_LOGIN.fullmatch(value))


def reads_as_words(value: str) -> bool:
    """Whether a person could have chosen it as a name: `customer_id`, `deploy-main`, `reports/2026/q1.csv`."""
    if len(value) > _LONGEST_PHRASE:
        return False
    pieces = [piece for piece in _BETWEEN_WORDS.split(_TERM.sub(" ", value)) if piece]
    return all((word := _WORD.fullmatch(piece)) and not _UNSPEAKABLE.search(word["letters"] or "") for piece in pieces)


def _looks_drawn(value: str) -> bool:
    """For a short random value, which may have a word's shape."""
    if not value.isalnum() or value.isdigit():
        return bool(_GROUPS.fullmatch(value))
    return any(_ODD_PAIR.search(word.lower()) for word in _WORDS.findall(value))
