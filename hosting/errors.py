"""The errors that are meant to be read."""


class UserError(Exception):
    """A mistake or condition that its reader can act on. Shown as its message, never as a stack trace."""


class DatabaseUnavailable(UserError):
    """The database cannot be reached at the moment."""


class DatabaseSilent(DatabaseUnavailable):
    """The database did not answer in time. Work that is queued behind it fails at once."""


class DatabaseConflict(DatabaseUnavailable):
    """The transaction was rolled back in favour of another."""


class DatabaseLocked(DatabaseUnavailable):
    """Another process holds SQLite's lock."""


class DatabaseFaulty(DatabaseUnavailable):
    """Trying again shortly will not help. `cause` names no path, so anyone may be told it."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause} {detail}".strip())
        self.cause = cause


class DatabaseFull(DatabaseFaulty):
    """Its disk has no room."""
