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


async def open_link(visit: PageRequest) -> Response:
    await visit.console.store_link()
    try:
        return _handing_over(await visit.database.write(sessions.spend_link, visit.text("link"), visit.session))
    except UserError:
        if visit.session.operator:  # the same link, clicked again
            return Response()
        raise


async def log_in(visit: PageRequest) -> Response:
    who, password, address = visit.text("user"), visit.fields.get("password", ""), address_of(visit.request)
    # A user name may hold an @ too.
    by_name = "@" not in who or await visit.database.read(accounts.find_by_email, who) is None
    user, email = (who, None) if by_name else (None, who)
    login = await logins.log_in(visit.database, address, user=user, email=email, password=password, agent=LOGIN_AGENT)
    return await _become(visit, login.issued.token.id)


async def sign_up(visit: PageRequest) -> Response:
    if visit.console.loaded.config.signup != "open" or not visit.has_builtin("mimesis"):
        raise HTTPException(403, "Signup is closed here. The operator makes accounts with `codeweir account create`.")
    login = await logins.sign_up(
        visit.database,
        address_of(visit.request),
        user=storable("user", visit.text("user")),
        email=storable("email", visit.text("email")),
        password=visit.fields.get("password", ""),
        agent=LOGIN_AGENT,
    )
    return await _become(visit, login.issued.token.id)


async def leave_account(visit: PageRequest) -> Response:
    return await _become(visit, None) if visit.session.operator else await log_out(visit)


async def log_out(visit: PageRequest) -> Response:
    if visit.session.id:
        await visit.database.write(sessions.close, visit.session)
    return _handing_over("none")


async def _become(visit: PageRequest, token_id: str | None) -> Response:
    return _handing_over(await visit.database.write(sessions.change_account, visit.session, token_id))


def _handing_over(secret: str) -> Response:
    return Response(headers={SESSION_HEADER: secret})


ACTIONS = {"open": open_link, "log-in": log_in, "sign-up": sign_up, "leave-account": leave_account, "log-out": log_out}
