"""Every change to a store. Each runs in one transaction that holds the account's lock, on text already checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from hosting.caller import Caller
from hosting.toolset import Json
from memory.graph.model import timestamp
from memory.personal.account_rows import AccountRows, space_of
from memory.personal.items import MEMORY, Item, digest_of, memory_id_for, new_candidate_id
from memory.personal.rights import Conflict, actor, is_owner_in_person
from memory.personal.tables import items
from memory.run_records import PERSONAL_FUNCTIONS, RunRecords
from memory.search.index import Document, SearchIndex

DUPLICATE = {"duplicate": True}


@dataclass(frozen=True)
class PersonalWriter:
    """Changes one account's store on behalf of a caller. A refusal rolls the whole transaction back."""

    rows: AccountRows
    index: SearchIndex
    run_records: RunRecords
    caller: Caller

    def remember(self, text: str, kind: str) -> Json:
        candidate, memory = self._same_as(text)
        if memory:
            return memory.shown() | DUPLICATE
        # An approved candidate without a memory of its text was edited, so that wording was turned down too.
        if candidate and not is_owner_in_person(self.caller):
            return candidate.shown() | DUPLICATE
        memory = self._new(memory_id_for(new_candidate_id()), MEMORY, text, kind, "user")
        self._keep([memory])
        self._record("remembered", [memory])
        if candidate and candidate.status != "approved":
            self._decide([replace(candidate, status="approved", memory_id=memory.id, reason=None)])
        return memory.shown()

    def propose(self, text: str, rationale: str, kind: str) -> Json:
        candidate, memory = self._same_as(text)
        if known := candidate or memory:
            return known.shown_as_candidate() | DUPLICATE
        candidate = replace(self._new(new_candidate_id(), "pending", text, kind, "agent"), rationale=rationale)
        self.rows.add([candidate])
        self._record("proposed", [candidate])
        return candidate.shown()

    def approve(self, id: str, text: str | None) -> Json:
        candidate = self.rows.get(id)
        edited = text is not None and text != candidate.text
        if candidate.status == "rejected":
            raise Conflict("That candidate was rejected. Its owner can still save the text with `remember`.")
        if candidate.status != "pending":
            if edited:
                raise Conflict("That candidate was already approved, with other text.")
            return candidate.shown_as_candidate()
        if edited:
            self._record("edited", [candidate])
        return self._approve([replace(candidate, text=text or candidate.text)])[0].shown()

    def approve_pending(self, source_type: str | None, limit: int) -> int:
        from_source = [items.c.source_type == source_type] if source_type else []
        pending = self.rows.page(items.c.status == "pending", *from_source, limit=limit)
        return len(self._approve(pending, background=True)) if pending else 0

    def reject(self, id: str, reason: str | None) -> Json:
        candidate = self.rows.get(id)
        if candidate.status == "pending":
            candidate = replace(candidate, status="rejected", reason=reason)
            self._decide([candidate])
        elif candidate.status != "rejected":
            raise Conflict("That candidate was already approved. Its owner can delete the memory.")
        return candidate.shown()

    def delete(self, id: str) -> None:
        """A memory goes with the candidates that it came from, which hold the same text."""
        item = self.rows.get(id)
        if item.memory_id:
            item = self.rows.get(item.memory_id)
        gone = [item, *self.rows.candidates_of(item.id)]
        self.rows.erase(gone)
        for each in gone:
            created_at = datetime.fromisoformat(each.created_at).timestamp()
            self.run_records.erase(self.rows.connection, each.account, each.text, created_at, PERSONAL_FUNCTIONS)
        self.index.remove(self.rows.connection, space_of(self.rows.account), [item.id])
        self.index.forget_deleted_words(self.rows.connection)

    def _same_as(self, text: str) -> tuple[Item | None, Item | None]:
        """The candidate and the memory that have this text."""
        found = {item.status == MEMORY: item for item in self.rows.with_digests([digest_of(text)])}
        return found.get(False), found.get(True)

    def _new(self, id: str, status: str, text: str, kind: str, source_type: str) -> Item:
        return Item(
            id=id,
            account=self.rows.account,
            status=status,
            digest=digest_of(text),
            text=text,
            kind=kind,
            source_type=source_type,
            source_agent=self.caller.agent,
        )

    def _approve(self, candidates: Sequence[Item], *, background: bool = False) -> list[Item]:
        digests = [digest_of(candidate.text) for candidate in candidates]
        known = {item.digest: item.id for item in self.rows.with_digests(digests) if item.status == MEMORY}
        now = timestamp()
        memories, approved = [], []
        for candidate, digest in zip(candidates, digests, strict=True):
            if digest not in known:
                known[digest] = memory_id_for(candidate.id)
                memories.append(
                    replace(candidate, id=known[digest], status=MEMORY, digest=digest, rationale=None, created_at=now)
                )
            approved.append(replace(candidate, status="approved", memory_id=known[digest]))
        self._keep(memories, background=background)
        self._decide(approved)
        return approved

    def _keep(self, memories: Sequence[Item], *, background: bool = False) -> None:
        self.rows.add(memories)
        documents = (
            Document(each.id, each.kind, f"{each.text}\n{each.source_date or ''}", [each.text], background)
            for each in memories
        )
        self.index.put(self.rows.connection, space_of(self.rows.account), documents)

    def _decide(self, candidates: Sequence[Item]) -> None:
        self.rows.save_decisions(candidates)
        self._record(candidates[0].status, candidates)

    def _record(self, action: str, subjects: Sequence[Item]) -> None:
        self.rows.record(action, actor(self.caller), subjects)
