"""One account's rows, inside one transaction. No statement here reaches another account's."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from hosting.storage.database import upsert
from hosting.toolset import Json
from memory.graph.model import timestamp
from memory.personal.items import IMPORTED, MEMORY, PROFILE_KINDS, REPLACED, Item
from memory.personal.rights import NotFound
from memory.personal.tables import bookmarks, dismissed, history, items
from memory.search.sql import Statement, is_postgres

# An event that is never shown: the answer to a write quoted this memory as a similar one.
NAMED = "named"
COLUMNS = [column.name for column in fields(Item)]
_ID = re.compile(r"(?:mem|cand)_[0-9a-f]{16}")
_ITEMS = select(*(items.c[name] for name in COLUMNS))
# `account || ''` keeps the planner from walking the account's whole index.
_BY_ID = Statement(f"SELECT {', '.join(COLUMNS)} FROM personal_items WHERE id IN :ids AND account || '' = :account")
_LINKS = Statement("""
    SELECT id, follows FROM personal_items WHERE id IN :ids AND account || '' = :account AND follows || '' <> ''
    UNION SELECT id, follows FROM personal_items
    WHERE follows IN :ids AND account || '' = :account AND status || '' = 'memory'
""")
_BESIDE = """(
    SELECT b.id FROM personal_items b WHERE b.account = :account AND b.status = 'memory' AND b.number {} a.number
    ORDER BY b.number {} LIMIT 1 OFFSET {}
)"""
_STEPS = (("<", "DESC", 0), (">", "ASC", 0), ("<", "DESC", 1), (">", "ASC", 1))
_AROUND = Statement(f"""
    SELECT a.id, {", ".join(_BESIDE.format(*step) for step in _STEPS)} FROM personal_items a
    WHERE a.id IN :ids AND a.account || '' = :account
""")


@dataclass(frozen=True)
class AccountRows:
    """The queries on one account's items and history. Another account's id is `NotFound`, like any unknown one."""

    connection: Connection
    account: str

    def lock(self) -> None:
        """Writers to one account take turns, as all writers do on SQLite."""
        if is_postgres(self.connection):
            key = func.hashtextextended(space_of(self.account), 0)
            self.connection.execute(select(func.pg_advisory_xact_lock(key)))

    def get(self, id: str) -> Item:
        if item := _ID.fullmatch(id) and self.by_id([id]).get(id):
            return item
        raise NotFound("You have no memory or candidate with that id.")

    def by_id(self, ids: Sequence[str]) -> dict[str, Item]:
        rows = _BY_ID.tuples(self.connection, ids=ids, account=self.account)
        return {row[0]: _item(row) for row in rows}

    def memories(self, ids: Sequence[str]) -> dict[str, Item]:
        """Those that are memories now: one may have been replaced or deleted since a search found it."""
        return {id: item for id, item in self.by_id(ids).items() if item.status == MEMORY}

    def with_digests(self, digests: Collection[bytes]) -> list[Item]:
        return self._having(items.c.digest, digests)

    def candidates_of(self, memory_ids: Collection[str]) -> list[Item]:
        return self._having(items.c.memory_id, memory_ids)

    def corrections_of(self, memory_ids: Collection[str]) -> list[Item]:
        """Both those that were made and those that were proposed."""
        return self._having(items.c.replaces, memory_ids)

    def replaced_by(self, memory_ids: Collection[str]) -> list[Item]:
        return self._having(items.c.replaced_by, memory_ids)

    def earlier_than(self, memory_id: str) -> list[Item]:
        """What it replaced, what that replaced, and so on."""
        earlier: list[Item] = []
        ids = [memory_id]
        while step := self.replaced_by(ids):
            earlier += step
            ids = [item.id for item in step]
        return earlier

    def latest(self, memory: Item) -> Item:
        """The memory that stands in its place today."""
        while memory.replaced_by:
            memory = self.get(memory.replaced_by)
        return memory

    def page(
        self, *conditions: ColumnElement[bool], newest_first: bool = False, limit: int | None = None, offset: int = 0
    ) -> list[Item]:
        query = _ITEMS.where(items.c.account == self.account, *conditions).limit(limit).offset(offset)
        rows = self.connection.execute(query.order_by(items.c.number.desc() if newest_first else items.c.number))
        return [_item(row) for row in rows]

    def count(self, *conditions: ColumnElement[bool]) -> int:
        query = select(func.count()).where(items.c.account == self.account, *conditions)
        return self.connection.execute(query).scalar_one()

    def size(self) -> tuple[int, int]:
        """How many items there are, and how many characters their writers gave."""
        lengths = (func.coalesce(func.sum(func.length(text)), 0) for text in items.c["text", "rationale", "reason"])
        count, *chars = self.connection.execute(
            select(func.count(), *lengths).where(items.c.account == self.account)
        ).one()
        return count, sum(chars)

    def profile(self, limit_of_each_kind: int | None = None) -> list[Item]:
        """Identity, then preferences; of each, the newest first."""
        return [
            item
            for kind in PROFILE_KINDS
            for item in self.page(
                items.c.status == MEMORY, items.c.kind == kind, newest_first=True, limit=limit_of_each_kind
            )
        ]

    def newest(self, limit: int) -> list[Item]:
        return self.page(items.c.status == MEMORY, newest_first=True, limit=limit)

    def around(self, ids: Sequence[str]) -> list[tuple[str, str, int]]:
        """Each id with each of the two memories that were saved before it and after it, and how far off that is."""
        return [
            (id, other, offset + 1)
            for id, *others in _AROUND(self.connection, ids=ids, account=self.account)
            for other, (_, _, offset) in zip(others, _STEPS, strict=True)
            if other
        ]

    def links(self, ids: Sequence[str]) -> Iterable[tuple[str, str]]:
        """Pairs of memories that were next to each other in a note or chat."""
        return _LINKS(self.connection, ids=ids, account=self.account).all()

    def add(self, new: Sequence[Item]) -> None:
        if new:
            self.connection.execute(insert(items), [vars(item) for item in new])

    def save(self, changed: Sequence[Item]) -> None:
        changing = ("status", "text", "reason", "memory_id", "replaces", "replaced_by", "said_at")
        statement = update(items).where(items.c.id == bindparam("which"), items.c.account + "" == self.account)
        if rows := [{"which": item.id} | {name: getattr(item, name) for name in changing} for item in changed]:
            self.connection.execute(statement, rows)

    def erase(self, gone: Sequence[Item]) -> None:
        ids = [item.id for item in gone]
        for table, column in (items, items.c.id), (history, history.c.item):
            self.connection.execute(delete(table).where(column.in_(ids), table.c.account + "" == self.account))
        if rows := [{"digest": item.digest, "account": self.account} for item in gone if item.source_type in IMPORTED]:
            self.connection.execute(upsert(self.connection, dismissed).on_conflict_do_nothing(), rows)

    def dismissed_among(self, digests: Collection[bytes]) -> set[bytes]:
        query = select(dismissed.c.digest).where(dismissed.c.digest.in_(digests), dismissed.c.account == self.account)
        return set(self.connection.scalars(query))

    def record(self, action: str, actor: str, subjects: Sequence[Item]) -> None:
        event = {"account": self.account, "at": timestamp(), "action": action, "actor": actor}
        if subjects:
            self.connection.execute(insert(history), [event | {"item": item.id} for item in subjects])

    def history_of(self, ids: Sequence[str]) -> list[Json]:
        events = self._events(history.c.item.in_(ids), history.c.account + "" == self.account)
        return [{name: value for name, value in event.items() if name != "item"} for event in events]

    def whole_history(self) -> list[Json]:
        return self._events(history.c.account == self.account)

    def times_named(self, id: str) -> Sequence[str]:
        query = select(history.c.at).where(history.c.item == id, history.c.action == NAMED)
        return self.connection.scalars(query.where(history.c.account + "" == self.account)).all()

    def bookmark(self, source: str) -> int:
        query = select(bookmarks.c.position).where(bookmarks.c.account == self.account, bookmarks.c.source == source)
        return self.connection.scalar(query) or 0

    def set_bookmark(self, source: str, position: int) -> None:
        row = upsert(self.connection, bookmarks).values(account=self.account, source=source, position=position)
        self.connection.execute(
            row.on_conflict_do_update(index_elements=["account", "source"], set_={"position": position})
        )

    def _having(self, column: ColumnElement[Any], values: Collection[object]) -> list[Item]:
        query = _ITEMS.where(column.in_(values), items.c.account + "" == self.account)
        return [_item(row) for row in self.connection.execute(query)]

    def _events(self, *conditions: ColumnElement[bool]) -> list[Json]:
        """Oldest first. Where a memory was replaced, `was` is that memory."""
        query = select(*history.c["item", "at", "action", "actor"]).where(*conditions, history.c.action != NAMED)
        events = [row._asdict() for row in self.connection.execute(query.order_by(history.c.number))]
        replaced = self.by_id([event["item"] for event in events if event["action"] == REPLACED])
        return [
            event | {"was": replaced[event["item"]].shown()} if event["action"] == REPLACED else event
            for event in events
            if event["action"] != REPLACED or event["item"] in replaced
        ]


def _item(row: Iterable[Any]) -> Item:
    return Item(**dict(zip(COLUMNS, row, strict=True)))


def space_of(account: str) -> str:
    """The account's part of the search index."""
    return f"personal:{account}"
