"""Answers the HTTP API's requests. Fields that a route does not know, `user` among them, are ignored."""

import asyncio
import codecs
from dataclasses import dataclass
from importlib.resources import files
from typing import TypeVar, cast

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from hosting.access import logins, tokens
from hosting.access.callers import SCOPE_KEY, address_of, bearer_token, caller_of
from hosting.caller import Caller, Profile
from hosting.errors import UserError
from hosting.toolset import Json
from memory.personal.briefing import DEFAULT_TOKENS
from memory.personal.items import storable
from memory.personal.rights import Forbidden, Refusal
from memory.personal.store import PersonalMemory

S = TypeVar("S", bound=Struct)

GUIDE = (files("memory.personal") / "llms.txt").read_text("utf-8")
PRIVATE = {"Cache-Control": "no-store"}


# Choices are plain strings here, and checked by the store, because msgspec would repeat a wrong one in its error.
class LoginRequest(Struct):
    password: str
    user: str | None = None
    email: str | None = None
    agent: str | None = None


class NewToken(Struct):
    agent: str
    profile: str = "agent"


class Context(Struct):
    prompt: str
    max_context_tokens: int = DEFAULT_TOKENS
    budget_mode: str = "adaptive"
    debug: bool = False


class NewMemory(Struct):
    text: str
    kind: str | None = None
    replaces: str | None = None


class Proposal(Struct):
    text: str
    rationale: str
    kind: str | None = None
    replaces: str | None = None


class Page(Struct):
    status: str = "pending"
    limit: int = 50
    offset: int = 0


class Decision(Struct):
    text: str | None = None
    reason: str | None = None


class Search(Struct):
    query: str
    limit: int = 20


async def answer(handler: str, request: Request, personal: PersonalMemory) -> Response:
    if handler == "guide":
        return PlainTextResponse(GUIDE)
    handlers: AnonymousHandlers | TokenHandlers = AnonymousHandlers(request, personal)
    if not hasattr(handlers, handler):
        handlers = TokenHandlers(request, personal, await caller_of(request, token_required=True))
    try:
        result = await getattr(handlers, handler)(**request.path_params)
    except Refusal as refusal:
        raise HTTPException(refusal.status, str(refusal)) from None
    return Response(await asyncio.to_thread(msgspec.json.encode, result), 200, PRIVATE, "application/json")


@dataclass(frozen=True)
class AnonymousHandlers:
    """What needs no token."""

    request: Request
    personal: PersonalMemory

    async def sign_up(self) -> Json:
        if self.request.scope[SCOPE_KEY].settings.signup != "open":
            raise Forbidden("Signup is closed here. The operator makes accounts with `codeweir account create`.")
        given = await _body(self.request, LoginRequest)
        login = await logins.sign_up(
            self.personal.database,
            address_of(self.request),
            user=storable("user", given.user or ""),
            email=storable("email", given.email or ""),
            password=given.password,
            agent=storable("agent", given.agent) if given.agent else None,
        )
        return _shown_login(login)

    async def log_in(self) -> Json:
        given = await _body(self.request, LoginRequest)
        if not (given.user or given.email):
            raise UserError("Give `user` or `email`.")
        login = await logins.log_in(
            self.personal.database,
            address_of(self.request),
            user=given.user,
            email=given.email,
            password=given.password,
            agent=storable("agent", given.agent) if given.agent else None,
        )
        return _shown_login(login)


@dataclass(frozen=True)
class TokenHandlers:
    """What the holder of a token may ask."""

    request: Request
    personal: PersonalMemory
    caller: Caller

    async def log_out(self) -> Json:
        if not await self.personal.database.write(tokens.revoke_secret, bearer_token(self.request.headers) or ""):
            raise UserError("This token cannot be revoked here. Log out where it was issued.")
        return {"ok": True}

    async def create_token(self) -> Json:
        given = await _body(self.request, NewToken)
        return await self.personal.create_token(self.caller, given.agent, cast(Profile, given.profile))

    async def list_tokens(self) -> Json:
        return await self.personal.list_tokens(self.caller)

    async def revoke_token(self, id: str) -> Json:
        return await self.personal.revoke_token(self.caller, id)

    async def context(self) -> Json:
        return await self.personal.context(self.caller, **await self._arguments(Context))

    async def remember(self) -> Json:
        return await self.personal.remember(self.caller, **await self._arguments(NewMemory))

    async def propose(self) -> Json:
        return await self.personal.propose(self.caller, **await self._arguments(Proposal))

    async def candidates(self) -> Json:
        try:
            page = msgspec.convert(dict(self.request.query_params), Page, strict=False)
        except msgspec.ValidationError:
            raise UserError("`limit` and `offset` must be whole numbers.") from None
        return await self.personal.candidates(self.caller, page.status, page.limit, page.offset)

    async def approve(self, id: str) -> Json:
        return await self.personal.approve(self.caller, id, (await _body(self.request, Decision)).text)

    async def reject(self, id: str) -> Json:
        return await self.personal.reject(self.caller, id, (await _body(self.request, Decision)).reason)

    async def search(self) -> Json:
        return await self.personal.search(self.caller, **await self._arguments(Search))

    async def explain(self, id: str) -> Json:
        return await self.personal.explain(self.caller, id, self.request.query_params.get("prompt"))

    async def delete(self, id: str) -> Json:
        return await self.personal.delete(self.caller, id)

    async def profile(self) -> Json:
        return await self.personal.profile(self.caller)

    async def export(self) -> Json:
        return await self.personal.export(self.caller)

    async def _arguments(self, shape: type[Struct]) -> Json:
        return msgspec.structs.asdict(await _body(self.request, shape))


async def _body(request: Request, shape: type[S]) -> S:
    """JSON, whatever the Content-Type says."""
    body = (await request.body()).removeprefix(codecs.BOM_UTF8).strip()
    try:
        return msgspec.json.decode(body or b"{}", type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"The request is invalid: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise UserError("The request's body must be a JSON object, in UTF-8.") from None


def _shown_login(login: logins.Login) -> Json:
    account, issued = login.account, login.issued
    # Mimesis' clients expect a name here. Without an agent, it is the user who writes.
    agent = issued.token.agent or account.name
    return {"user": account.name, "email": account.email, "agent": agent, "token": issued.secret}
