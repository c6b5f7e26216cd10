"""Personal memory, as the tools, the routes, the console and the commands all use it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from sqlalchemy import Connection

from hosting.access import accounts, tokens
from hosting.caller import Caller, Profile
from hosting.embedding.model import ModelUnavailable
from hosting.errors import UserError
from hosting.lazy import import_off_loop
from hosting.storage.database import Database
from hosting.toolset import Json
from memory.graph.model import timestamp
from memory.personal.account_rows import AccountRows, space_of
from memory.personal.briefing import DEFAULT_TOKENS, MAX_TOKENS, MODES, Briefing
from memory.personal.items import (
    KINDS,
    MEMORY,
    REPLACED,
    SOURCES,
    STATUSES,
    Item,
    chosen,
    storable,
    well_formed,
    within,
)
from memory.personal.rights import Action, Conflict, NotFound, account_for
from memory.personal.similar import SimilarMemories, close_to
from memory.personal.tables import items
from memory.personal.writing import PersonalWriter
from memory.run_records import RunRecords
from memory.search.index import Results, SearchIndex
from memory.settings import EmbeddingSettings

T = TypeVar("T")

MAX_PAGE = 1000
MAX_OFFSET = 10**9
# Rows a transaction, so that a long job does not keep other writers waiting.
BATCH = 500
# For an account that signed itself up.
QUOTA_ITEMS = 20_000
QUOTA_CHARS = 10_000_000

log = logging.getLogger(__name__)


class PersonalMemory:
    """Each method works in its caller's own store, applies their profile, and answers in the API's shapes.

    A refusal is a `UserError`; a `Refusal` also has an HTTP `status`.
    """

    def __init__(self, database: Database, index: SearchIndex, run_records: RunRecords) -> None:
        self.database = database
        self.index = index
        self._run_records = run_records
        self._keywords = SearchIndex(database, EmbeddingSettings(enabled=False)) if index.embeddings_enabled else index
        self._similar = SimilarMemories(index, self._keywords)

    async def context(
        self,
        caller: Caller,
        prompt: str,
        max_context_tokens: int = DEFAULT_TOKENS,
        budget_mode: str = "adaptive",
        debug: bool = False,
    ) -> Json:
        max_tokens = within("max_context_tokens", max_context_tokens, 1, MAX_TOKENS)
        briefing = await self._brief(caller, prompt, max_tokens, chosen("budget_mode", budget_mode, MODES))
        return briefing.shown(debug=debug)

    async def search(self, caller: Caller, query: str, limit: int = 20) -> Json:
        found = await self.find(caller, well_formed("query", query), within("limit", limit, 1, MAX_PAGE))
        stored = await self.read(caller, "read", lambda rows: rows.memories([hit.id for hit in found.hits]))
        results = [stored[hit.id].shown() | {"score": round(hit.score, 4)} for hit in found.hits if hit.id in stored]
        return {"results": results} | ({"incomplete": found.incomplete} if found.incomplete else {})

    async def profile(self, caller: Caller) -> Json:
        def look(rows: AccountRows) -> Json:
            return {"user": rows.account, "memories": [memory.shown() for memory in rows.profile()]}

        return await self.read(caller, "read", look)

    async def memories(self, caller: Caller, limit: int = 50, offset: int = 0) -> Json:
        """`{memories, total}`, newest first."""
        return await self._listing(caller, "memories", MEMORY, limit, offset)

    async def candidates(self, caller: Caller, status: str = "pending", limit: int = 50, offset: int = 0) -> Json:
        """`{candidates, total}`, oldest first."""
        return await self._listing(caller, "candidates", chosen("status", status, STATUSES), limit, offset)

    async def explain(self, caller: Caller, id: str, prompt: str | None = None) -> Json:
        """`summary` is for a person who is asked to approve or forget the item."""

        def look(rows: AccountRows) -> Json:
            item = rows.get(id)
            memories = [id, *(earlier.id for earlier in rows.earlier_than(id))]
            history = rows.history_of([*memories, *(candidate.id for candidate in rows.candidates_of(memories))])
            [shown] = _with_targets(rows, [item])
            instead = f"\nIn place of: {shown['replaces_text']}" if "replaces_text" in shown else ""
            return {"item": shown, "history": history, "summary": item.text + instead}

        found = await self.read(caller, "read", look)
        if prompt is not None:
            memory_id, status = found["item"].get("memory_id", id), found["item"].get("status", "approved")
            if status == "approved":
                found["ranking"] = (await self._brief(caller, prompt, DEFAULT_TOKENS, "adaptive")).ranking_of(memory_id)
            else:
                found["ranking"] = {"id": id, "kept": False, "why": status if status == REPLACED else "not approved"}
        return found

    async def remember(self, caller: Caller, text: str, kind: str | None = None, replaces: str | None = None) -> Json:
        """Without a `kind`, it has that of the memory that it `replaces`, or else the one that its wording suggests."""
        return await self._add(caller, "remember", text, lambda w, text: w.remember(text, _kind(kind), replaces))

    async def propose(
        self, caller: Caller, text: str, rationale: str, kind: str | None = None, replaces: str | None = None
    ) -> Json:
        def change(writer: PersonalWriter, text: str) -> Json:
            return writer.propose(text, storable("rationale", rationale), _kind(kind), replaces)

        return await self._add(caller, "propose", text, change)

    async def approve(self, caller: Caller, id: str, text: str | None = None) -> Json:
        def change(writer: PersonalWriter) -> Json:
            return writer.approve(id, None if text is None else storable("text", text))

        return await self.write(caller, "decide on candidates", change)

    async def approve_all(self, caller: Caller, source_type: str | None = None) -> Json:
        """Every pending candidate, or those from one kind of source. Their vectors follow in the background."""
        source = source_type and chosen("source", source_type, SOURCES)
        approved = outdated = 0

        def change(writer: PersonalWriter) -> tuple[int, int]:
            return writer.approve_pending(source, BATCH, outdated)

        while any(counts := await self.write(caller, "decide on candidates", change)):
            approved, outdated = approved + counts[0], outdated + counts[1]
        return {"approved": approved} | ({"outdated": outdated} if outdated else {})

    async def reject(self, caller: Caller, id: str, reason: str | None = None) -> Json:
        def change(writer: PersonalWriter) -> Json:
            return writer.reject(id, storable("reason", reason) if reason and reason.strip() else None)

        return await self.write(caller, "decide on candidates", change)

    async def delete(self, caller: Caller, id: str) -> Json:
        await self.write(caller, "delete", lambda writer: writer.delete(id))
        return {"ok": True}

    async def export(self, caller: Caller) -> Json:
        def look(rows: AccountRows) -> Json:
            account = accounts.find(rows.connection, rows.account)
            everything = rows.page()
            return {
                "user": rows.account,
                "email": account.email if account else None,
                "exported_at": timestamp(),
                "memories": [item.shown() for item in everything if item.status == MEMORY],
                "candidates": [item.shown() for item in everything if item.status in STATUSES],
                "history": rows.whole_history(),
                "tokens": _active_tokens(rows),
            }

        return await self.read(caller, "export", look)

    async def create_token(self, caller: Caller, agent: str, profile: Profile = "agent") -> Json:
        def change(writer: PersonalWriter) -> tokens.Issued:
            rows = writer.rows
            return tokens.issue(rows.connection, rows.account, agent=storable("agent", agent), profile=profile)

        issued = await self.write(caller, "manage tokens", change)
        shown = _shown_token(issued.token)
        del shown["created_at"]
        return shown | {"token": issued.secret}

    async def list_tokens(self, caller: Caller) -> Json:
        return {"tokens": await self.read(caller, "manage tokens", _active_tokens)}

    async def revoke_token(self, caller: Caller, id: str) -> Json:
        if not await self.database.write(tokens.revoke, id, account_for(caller, "manage tokens")):
            raise NotFound("You have no token with that id.")
        return {"ok": True}

    async def read(self, caller: Caller, action: Action, look: Callable[[AccountRows], T]) -> T:
        account = account_for(caller, action)
        return await self.database.read(lambda connection: look(AccountRows(connection, account)))

    async def write(self, caller: Caller, action: Action, change: Callable[[PersonalWriter], T]) -> T:
        account = account_for(caller, action)

        def in_turn(connection: Connection) -> T:
            rows = AccountRows(connection, account)
            rows.lock()
            result = change(PersonalWriter(rows, self.index, self._run_records, caller))
            if action not in ("delete", "manage tokens"):
                _check_quota(rows)
            return result

        try:
            return await (self.database.prune if action == "delete" else self.database.write)(in_turn)
        finally:
            self.index.wake()

    async def _add(
        self, caller: Caller, action: Action, text: str, change: Callable[[PersonalWriter, str], Json]
    ) -> Json:
        account = account_for(caller, action)
        text = await asyncio.to_thread(storable, "text", text)
        # Saved first, so that a caller who tires of waiting for the model loses nothing.
        saved = await self.write(caller, action, lambda writer: change(writer, text))
        try:
            newest = await self.read(caller, action, lambda rows: rows.newest(2))
            if any(each.id != saved["id"] for each in newest):
                near = await self._similar.near(space_of(account), text)
                if await self.read(caller, action, lambda rows: close_to(saved, near, rows)):
                    return await self.write(caller, action, lambda writer: writer.naming(saved, near))
        except UserError as error:
            log.warning("A text was saved, but not compared with the other memories. %s", error)
        return saved

    async def _listing(self, caller: Caller, name: str, status: str, limit: int, offset: int) -> Json:
        limit, offset = within("limit", limit, 1, MAX_PAGE), within("offset", offset, 0, MAX_OFFSET)

        def look(rows: AccountRows) -> Json:
            page = rows.page(items.c.status == status, newest_first=status == MEMORY, limit=limit, offset=offset)
            return {name: _with_targets(rows, page), "total": rows.count(items.c.status == status)}

        return await self.read(caller, "read", look)

    async def find(self, caller: Caller, query: str, limit: int) -> Results:
        """The index's own answer, with each hit's similarity."""
        account = account_for(caller, "read")

        def links(connection: Connection, ids: Sequence[str]) -> Iterable[tuple[str, str]]:
            return AccountRows(connection, account).links(ids)

        try:
            return await self.index.search(space_of(account), query, limit=limit, context=links)
        except ModelUnavailable as error:
            # What an endpoint answered, and where it is, are not for people who signed themselves up.
            if not (caller.on_behalf_of or caller).personal_only:
                raise
            log.warning("A search of %s's memory failed. %s", account, error)
            raise UserError("Search is unavailable just now. The server's log has the cause.") from None

    async def _brief(self, caller: Caller, prompt: str, max_tokens: int, mode: str) -> Briefing:
        briefing = Briefing(max_tokens, mode)
        found = await self.find(caller, well_formed("prompt", prompt), briefing.reach)
        briefing.incomplete = found.incomplete
        recall = await import_off_loop("memory.personal.recall")
        space = space_of(account_for(caller, "read"))
        words, meanings = await self.read(caller, "read", lambda rows: recall.leads(rows, found))
        by_words = (await self._keywords.search(space, words, limit=recall.NEAR_IN_WORDS)).hits
        by_meaning = await self.index.nearest(space, meanings, recall.NEAR_IN_MEANING) if meanings else []
        await self.read(caller, "read", lambda rows: recall.fill(briefing, rows, found, by_words, by_meaning))
        return briefing


def _check_quota(rows: AccountRows) -> None:
    account = accounts.find(rows.connection, rows.account)
    if account and account.personal_only:
        count, chars = rows.size()
        if count > QUOTA_ITEMS or chars > QUOTA_CHARS:
            raise Conflict(
                f"Nothing was saved: this store is limited to {QUOTA_ITEMS:,} memories and candidates, and "
                f"{QUOTA_CHARS:,} characters. Delete some, or ask the operator for `codeweir account admit`."
            )


def _kind(kind: str | None) -> str | None:
    return None if kind is None else chosen("kind", kind, KINDS)


def _with_targets(rows: AccountRows, page: list[Item]) -> list[Json]:
    """Whoever decides on a correction must see what it would replace."""
    targets = rows.by_id([item.replaces for item in page if item.replaces and item.status == "pending"])
    texts = {id: {"replaces_text": target.text} for id, target in targets.items()}
    return [item.shown() | texts.get(item.replaces or "", {}) for item in page]


def _active_tokens(rows: AccountRows) -> list[Json]:
    return [_shown_token(token) for token in tokens.active(rows.connection, rows.account)]


def _shown_token(token: tokens.Token) -> Json:
    return {
        "id": token.id,
        "agent": token.agent,
        "profile": token.profile,
        "created_at": timestamp(token.created_at),
        "expires_at": token.expires_at and timestamp(token.expires_at),
    }
