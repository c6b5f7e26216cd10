"""How long a server asks its client to wait."""

import email.utils
import re
import time
from collections.abc import Mapping


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds, or a date by the server's own clock."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        return float(text)
    until = _timestamp(text)
    return None if until is None else max(0, until - (_timestamp(headers.get("Date", "")) or time.time()))


def _timestamp(date: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(date)
        return parts and email.utils.mktime_tz(parts)
    except (ValueError, OverflowError):
        return None
