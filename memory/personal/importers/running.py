"""Turns a source's findings into candidates."""

import asyncio
import itertools
import logging
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from hosting.caller import Caller
from hosting.credentials.text import blank_credentials, holds_credential
from hosting.errors import UserError
from memory.graph.model import iso
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText
from memory.personal.items import MAX_TEXT_CHARS, Item, digest_of, memory_id_for, new_candidate_id, storable
from memory.personal.rights import HoldsCredential, actor
from memory.personal.store import BATCH, PersonalMemory
from memory.personal.writing import PersonalWriter
from memory.search.documents import chunk

COUNTS = ("scanned", "created", "duplicates", "skipped", "refused")

log = logging.getLogger(__name__)


async def run_import(
    personal: PersonalMemory,
    caller: Caller,
    source: ImportSource,
    progress: Callable[[int], object] = lambda scanned: None,
) -> dict[str, int]:
    """`scanned` and `skipped` count records; the others count findings. What was saved before a failure stays."""
    run = _Import(source)
    records = iter(source.records)
    while batch := await asyncio.to_thread(lambda: list(itertools.islice(records, BATCH))):
        findings = await asyncio.to_thread(run.checked, batch)
        save = partial(run.save, findings=findings, position=batch[-1].position)
        created, moved_on = await personal.write(caller, "propose", save)
        run.last_in_thread |= moved_on
        run.counts.update(created=created, duplicates=len(findings) - created)
        progress(run.counts["scanned"])
    return {name: run.counts[name] for name in COUNTS}


@dataclass
class _Import:
    source: ImportSource
    counts: Counter[str] = field(default_factory=Counter)
    last_in_thread: dict[str, str] = field(default_factory=dict)

    def checked(self, records: list[SourceRecord]) -> list[SourceText]:
        kept: list[SourceText] = []
        for record in records:
            self.counts["scanned"] += 1
            problem = record.problem
            for finding in record.findings:
                try:
                    kept += _storable_parts(finding)
                except HoldsCredential:
                    self.counts["refused"] += 1
                    log.warning("Refused %r: it seems to hold a credential.", blank_credentials(finding.ref))
                except UserError as error:
                    problem = f"{finding.ref!r}: {error}"
            if problem:
                log.warning("Skipped. %s", blank_credentials(problem))
            self.counts["skipped"] += bool(problem or not record.findings)
        return kept

    def save(self, writer: PersonalWriter, findings: list[SourceText], position: int) -> tuple[int, dict[str, str]]:
        """How many were new, and where their threads now end. It may be rolled back, so it changes nothing here."""
        moved_on: dict[str, str] = {}
        last_in_thread = ChainMap(moved_on, self.last_in_thread)
        starts = range(0, len(findings), BATCH)
        created = sum(self._add(writer, findings[start : start + BATCH], last_in_thread) for start in starts)
        if self.source.bookmark:
            writer.rows.set_bookmark(self.source.bookmark, position)
        return created, moved_on

    def _add(self, writer: PersonalWriter, findings: list[SourceText], last_in_thread: ChainMap[str, str]) -> int:
        rows = writer.rows
        digests = [digest_of(finding.text) for finding in findings]
        known = {item.digest: item.id for item in rows.with_digests(digests)}
        dismissed = rows.dismissed_among(digests)
        new = []
        for finding, digest in zip(findings, digests, strict=True):
            if digest not in known and digest not in dismissed:
                known[digest] = new_candidate_id()
                candidate = Item(
                    id=known[digest],
                    account=rows.account,
                    status="pending",
                    digest=digest,
                    text=finding.text,
                    kind=finding.kind,
                    source_type=self.source.type,
                    source_agent=writer.caller.agent,
                    source_ref=finding.ref,
                    source_date=finding.date and finding.date[:10],
                    said_at=iso(datetime.fromisoformat(finding.date)) if finding.date and "T" in finding.date else None,
                    rationale=finding.rationale,
                    follows=last_in_thread.get(finding.thread or ""),
                )
                new.append(candidate)
            if finding.thread and digest in known:
                last_in_thread[finding.thread] = memory_id_for(known[digest])
        rows.add(new)
        rows.record("imported", actor(writer.caller), new)
        return len(new)


def _storable_parts(finding: SourceText) -> Iterator[SourceText]:
    ref, rationale = storable("ref", finding.ref), storable("rationale", finding.rationale)
    # Looked at whole, since a cut could part a secret from what gives it away.
    if len(finding.text) > MAX_TEXT_CHARS and holds_credential(finding.text):
        raise HoldsCredential
    for part in chunk(finding.text, MAX_TEXT_CHARS, 0):
        yield replace(finding, text=storable("text", part.text), ref=ref, rationale=rationale)
