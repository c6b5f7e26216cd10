"""Erases an item, with everything else in the store and in the records of runs that holds its words."""

from dataclasses import replace
from datetime import datetime

from memory.personal.account_rows import AccountRows, space_of
from memory.personal.items import MEMORY, Item
from memory.run_records import PERSONAL_FUNCTIONS, RunRecords
from memory.search.index import SearchIndex


def forget(rows: AccountRows, index: SearchIndex, run_records: RunRecords, id: str) -> None:
    """A memory takes its earlier wordings along. An earlier wording goes alone, and its correction stays."""
    item = rows.get(id)
    if item.memory_id:
        item = rows.get(item.memory_id)
    wordings = [item]
    if item.status == MEMORY:
        wordings += [*rows.earlier_than(item.id), *rows.with_digests([item.digest])]
    gone = {each.id: each for each in wordings if each.status != "approved"}
    gone |= {each.id: each for each in rows.candidates_of(list(gone))}
    gone |= {each.id: each for each in rows.corrections_of(list(gone)) if _only_repeats(each, gone)}
    for each in gone.values():
        _unlink(rows, each, gone)
        # A write that was told of it may have passed it on, just as the write that made it.
        for time in (each.created_at, *rows.times_named(each.id)):
            moment = datetime.fromisoformat(time).timestamp()
            run_records.erase(rows.connection, each.account, each.text, moment, PERSONAL_FUNCTIONS)
    rows.erase(list(gone.values()))
    index.remove(rows.connection, space_of(rows.account), [item.id])
    index.forget_deleted_words(rows.connection)


def _only_repeats(correction: Item, gone: dict[str, Item]) -> bool:
    """A waiting correction that says something new stays, as an ordinary candidate."""
    same_words = correction.digest == gone[correction.replaces or ""].digest
    return correction.status == "rejected" or (correction.status == "pending" and same_words)


def _unlink(rows: AccountRows, item: Item, gone: dict[str, Item]) -> None:
    rows.save([replace(each, replaces=None) for each in rows.corrections_of([item.id])])
    successor = item.replaced_by
    while successor in gone:
        successor = gone[successor].replaced_by
    rows.save([replace(each, replaced_by=successor) for each in rows.replaced_by([item.id])])
