"""How a call can fail, by what it says about the tool having run.

In the layers below `link`, a message lacks its subject ("exited with code 1"), and `link` puts the server's name first.
"""

from hosting.errors import UserError


class UpstreamError(UserError):
    """A server gave no result."""


class NotSent(UpstreamError):
    """The call provably never reached the tool."""


class ConnectionGone(NotSent):
    """The connection was no good before the call, so a new one may carry it."""


class Unreachable(ConnectionGone):
    """No way in: its address does not answer, or its credentials are refused."""


class NeedsLogin(NotSent):
    """A person has to run `codeweir login`."""


class HttpRefusal(NotSent):
    """An HTTP status that turns a request away."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(HttpRefusal):
    """HTTP 429, with the time after which the request would be welcome."""

    def __init__(self, message: str, wait_s: float) -> None:
        super().__init__(f"asks for a wait of {round(wait_s, 1):.12g} s (Retry-After): it {message}", 429)
        self.wait_s = wait_s


class Rejected(UpstreamError):
    """The server answered with a JSON-RPC error."""

    def __init__(self, message: str, code: object = None, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class OutcomeUnknown(UpstreamError):
    """The tool may have run."""


class Redirected(OutcomeUnknown):
    """A redirect that may have followed the work. A new handshake finds out whether the server has moved."""
