"""Logging in and out. These need no session, and have no page of their own."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console import sessions
from codeweir.console.page_request import SESSION_HEADER, PageRequest
from hosting.access import accounts, logins
from hosting.access.callers import address_of
from hosting.errors import UserError
from memory.personal.items import storable

LOGIN_AGENT = "console login"


async def open_link(request: PageRequest) -> Response:
    await request.console.store_link()
    try:
        return _with_session(await request.database.write(sessions.spend_link, request.text("link"), request.session))
    except UserError:
        if request.session.operator:  # the same link, clicked again
            return Response()
        raise


async def log_in(request: PageRequest) -> Response:
    who, password, address = request.text("user"), request.fields.get("password", ""), address_of(request.http)
    # A user name may hold an @ too.
    by_name = "@" not in who or await request.database.read(accounts.find_by_email, who) is None
    user, email = (who, None) if by_name else (None, who)
    login = await logins.log_in(request.database, address, user=user, email=email, password=password, agent=LOGIN_AGENT)
    return await _switch_account(request, login.issued.token.id)


async def sign_up(request: PageRequest) -> Response:
    if request.console.loaded.config.signup != "open" or not request.has_builtin("mimesis"):
        raise HTTPException(403, "Signup is closed here. The operator makes accounts with `codeweir account create`.")
    login = await logins.sign_up(
        request.database,
        address_of(request.http),
        user=storable("user", request.text("user")),
        email=storable("email", request.text("email")),
        password=request.fields.get("password", ""),
        agent=LOGIN_AGENT,
    )
    return await _switch_account(request, login.issued.token.id)


async def leave_account(request: PageRequest) -> Response:
    return await _switch_account(request, None) if request.session.operator else await log_out(request)


async def log_out(request: PageRequest) -> Response:
    if request.session.id:
        await request.database.write(sessions.close, request.session)
    return Response()


async def check(request: PageRequest) -> Response:
    """Every answer says who asked, which is all that a page wants to know here."""
    return Response(status_code=204)


async def _switch_account(request: PageRequest, token_id: str | None) -> Response:
    return _with_session(await request.database.write(sessions.change_account, request.session, token_id))


def _with_session(secret: str) -> Response:
    return Response(headers={SESSION_HEADER: secret})


ACTIONS = {
    "open": open_link,
    "log-in": log_in,
    "sign-up": sign_up,
    "leave-account": leave_account,
    "log-out": log_out,
    "check": check,
}
