"""Every change to a store. Each runs in one transaction that holds the account's lock, on text already checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hosting.caller import Caller
from hosting.toolset import Json
from memory.graph.model import timestamp
from memory.personal.account_rows import NAMED, AccountRows, space_of
from memory.personal.forgetting import forget
from memory.personal.items import MEMORY, REPLACED, Item, digest_of, memory_id_for, new_candidate_id
from memory.personal.kinds import kind_of_statement
from memory.personal.rights import Conflict, actor, is_owner_in_person
from memory.personal.similar import close_to
from memory.personal.tables import items
from memory.run_records import RunRecords
from memory.search.index import Document, Hit, SearchIndex

DUPLICATE = {"duplicate": True}


@dataclass(frozen=True)
class PersonalWriter:
    """Changes one account's store on behalf of a caller. A refusal rolls the whole transaction back."""

    rows: AccountRows
    index: SearchIndex
    run_records: RunRecords
    caller: Caller

    def remember(self, text: str, kind: str | None, replaces: str | None = None) -> Json:
        old = self._target(replaces)
        new = self._new(memory_id_for(new_candidate_id()), MEMORY, text, kind, "user", old)
        if settled := self._already_corrected(old, new):
            return settled.shown() | DUPLICATE
        twins = self.rows.with_digests([new.digest])
        known = next((twin for twin in twins if twin.status == MEMORY), None)
        if known and not old:
            # Said again, it is newer than whatever was said in between.
            self.rows.save([replace(known, said_at=timestamp())])
            return known.shown() | DUPLICATE
        undecided = [
            twin for twin in twins if twin.status in ("pending", "rejected") and _says_the_same(twin, new, old)
        ]
        # An approved candidate without a memory of its text was edited, so that wording was turned down too.
        if not is_owner_in_person(self.caller) and (held := undecided or ([] if old else self._standing(twins))):
            return held[0].shown() | DUPLICATE
        memory = self._correct(old, new) if old else self._keep([new])[0]
        if memory.id == new.id:
            self._record("remembered", [memory])
        self._decide([replace(twin, status="approved", memory_id=memory.id, reason=None) for twin in undecided])
        return memory.shown()

    def propose(self, text: str, rationale: str, kind: str | None, replaces: str | None = None) -> Json:
        old = self._target(replaces)
        new = replace(self._new(new_candidate_id(), "pending", text, kind, "agent", old), rationale=rationale)
        if known := self._already_corrected(old, new) or self._already_proposed(new, old):
            return known.shown_as_candidate() | DUPLICATE
        self.rows.add([new])
        self._record("proposed", [new])
        return new.shown()

    def approve(self, id: str, text: str | None) -> Json:
        candidate = self.rows.get(id)
        edited = text is not None and text != candidate.text
        if candidate.status == "rejected":
            raise Conflict("That candidate was rejected. Its owner can still save the text with `remember`.")
        if candidate.status != "pending":
            if edited:
                raise Conflict("That candidate was already approved, with other text. Correct it with `replaces`.")
            return candidate.shown_as_candidate()
        candidate = replace(candidate, text=text or candidate.text)
        if edited:
            self._record("edited", [candidate])
        return (self._approve_correction(candidate) if candidate.replaces else self._approve([candidate])[0]).shown()

    def approve_pending(self, source_type: str | None, limit: int, passed_over: int) -> tuple[int, int]:
        """How many were approved, and how many more stay pending because what they correct has changed since."""
        from_source = [items.c.source_type == source_type] if source_type else []
        pending = self.rows.page(items.c.status == "pending", *from_source, limit=limit, offset=passed_over)
        self._approve([candidate for candidate in pending if not candidate.replaces], background=True)
        outdated = 0
        for correction in (candidate for candidate in pending if candidate.replaces):
            try:
                self._approve_correction(correction)
            except Conflict:
                outdated += 1
        return len(pending) - outdated, outdated

    def reject(self, id: str, reason: str | None) -> Json:
        candidate = self.rows.get(id)
        if candidate.status == "pending":
            candidate = replace(candidate, status="rejected", reason=reason)
            self._decide([candidate])
        elif candidate.status != "rejected":
            raise Conflict("That candidate was already approved. Its owner can delete the memory.")
        return candidate.shown()

    def delete(self, id: str) -> None:
        forget(self.rows, self.index, self.run_records, id)

    def naming(self, saved: Json, near: Sequence[Hit]) -> Json:
        """Adds to a write's answer the memories that it may repeat or replace."""
        close = close_to(saved, near, self.rows)
        self._record(NAMED, close)
        similar = [{"id": each.id, "text": each.text, "created_at": each.created_at} for each in close]
        return saved | {"similar": similar} if similar else saved

    def _target(self, id: str | None) -> Item | None:
        """The memory to correct. An approved candidate stands for its memory."""
        if id is None:
            return None
        item = self.rows.get(id)
        if item.status in ("pending", "rejected"):
            raise Conflict("`replaces` names a candidate, not a memory. Approve it with other `text`, or reject it.")
        return self.rows.get(item.memory_id) if item.memory_id else item

    def _already_corrected(self, old: Item | None, new: Item) -> Item | None:
        """The memory, if it already is what the correction asks for. Refuses to overrule a correction unseen."""
        if not old:
            return None
        latest = self.rows.latest(old)
        if (latest.text, latest.kind) == (new.text, new.kind):
            return latest
        if latest is not old:
            raise Conflict(
                f"Nothing was saved: that memory has since been replaced by {latest.id}. "
                "Read that one, and name it in `replaces` if it is wrong too."
            )
        return None

    def _already_proposed(self, new: Item, old: Item | None) -> Item | None:
        """The item that makes this proposal needless, or that turned it down."""
        twins = self.rows.with_digests([new.digest])
        if old:
            twins = [twin for twin in twins if _says_the_same(twin, new, old)]
            known = [twin for twin in twins if twin.status == "pending" and twin.replaces == old.id]
        else:
            known = [*self._standing(twins), *(twin for twin in twins if twin.status in (MEMORY, "pending"))]
        return next(iter(known or (twin for twin in twins if twin.status == "rejected")), None)

    def _standing(self, twins: Sequence[Item]) -> list[Item]:
        """The approved candidates whose memories have not been replaced."""
        return [twin for twin in twins if twin.memory_id and self.rows.get(twin.memory_id).status == MEMORY]

    def _new(self, id: str, status: str, text: str, kind: str | None, source_type: str, old: Item | None) -> Item:
        return Item(
            id=id,
            account=self.rows.account,
            status=status,
            digest=digest_of(text),
            text=text,
            kind=kind or (old.kind if old else kind_of_statement(text)),
            source_type=source_type,
            source_agent=self.caller.agent,
            replaces=old.id if old else None,
        )

    def _correct(self, old: Item, new: Item) -> Item:
        """Puts `new` in the place of `old`. A memory that has its words already serves instead, or gives way too."""
        twin = next((each for each in self.rows.with_digests([new.digest]) if each.status == MEMORY), None)
        if twin and twin.id != old.id and twin.text == new.text and new.kind in (twin.kind, "fact"):
            new = replace(twin, replaces=old.id, said_at=max(twin.said, new.said))
            self.rows.save([new])
        else:
            # A new kind or spelling does not make an old fact newer.
            [new] = self._keep([replace(new, said_at=old.said) if new.digest == old.digest else new])
        gone = list({each.id: each for each in (old, twin) if each and each.id != new.id}.values())
        self.rows.save([replace(each, status=REPLACED, replaced_by=new.id) for each in gone])
        self.index.remove(self.rows.connection, space_of(self.rows.account), [each.id for each in gone])
        self._record(REPLACED, gone)
        return new

    def _approve_correction(self, candidate: Item) -> Item:
        old, new = self.rows.get(candidate.replaces or ""), _as_memory(candidate, timestamp())
        memory = self._already_corrected(old, new) or self._correct(old, new)
        return self._decide([replace(candidate, status="approved", memory_id=memory.id)])[0]

    def _approve(self, candidates: Sequence[Item], *, background: bool = False) -> Sequence[Item]:
        now = timestamp()
        memories = [_as_memory(candidate, now) for candidate in candidates]
        twins = self.rows.with_digests([memory.digest for memory in memories])
        known = {twin.digest: twin.id for twin in twins if twin.status == MEMORY}
        self._keep([each for each in memories if known.setdefault(each.digest, each.id) == each.id], background)
        pairs = zip(candidates, memories, strict=True)
        return self._decide([replace(each, status="approved", memory_id=known[made.digest]) for each, made in pairs])

    def _keep(self, memories: Sequence[Item], background: bool = False) -> Sequence[Item]:
        self.rows.add(memories)
        documents = (
            Document(each.id, each.kind, f"{each.text}\n{each.source_date or ''}", [each.text], background)
            for each in memories
        )
        self.index.put(self.rows.connection, space_of(self.rows.account), documents)
        return memories

    def _decide(self, candidates: Sequence[Item]) -> Sequence[Item]:
        if candidates:
            self.rows.save(candidates)
            self._record(candidates[0].status, candidates)
        return candidates

    def _record(self, action: str, subjects: Sequence[Item]) -> None:
        self.rows.record(action, actor(self.caller), subjects)


def _says_the_same(twin: Item, new: Item, old: Item | None) -> bool:
    """Of two items with the same words. Case and kind count only where they are all that a correction changes."""
    return not old or old.digest != new.digest or (twin.text, twin.kind) == (new.text, new.kind)


def _as_memory(candidate: Item, now: str) -> Item:
    id, digest = memory_id_for(candidate.id), digest_of(candidate.text)
    return replace(
        candidate, id=id, status=MEMORY, digest=digest, rationale=None, created_at=now, said_at=candidate.said
    )
