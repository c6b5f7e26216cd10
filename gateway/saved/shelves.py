"""The saved scripts that each caller has, as this process last saw them."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gateway.audit.records import owner_of
from gateway.saved.folder import read_folder
from gateway.settings.config import Config
from hosting.caller import Caller
from hosting.lazy import LazyDatabase, Queries
from stubs.checking.saved.reading import SAVED, SavedScript, key_of, read_saved

if TYPE_CHECKING:
    from gateway.saved import saved_rows
else:
    saved_rows = Queries("gateway.saved.saved_rows")

MOST_OWNERS = 256
FILE_WAIT_S = 1
MENTION = re.compile(rf"\b{SAVED}\b\.?(\w*)")


@dataclass(frozen=True, eq=False)
class Shelf:
    """One caller's scripts at one moment. It is replaced when they change."""

    scripts: Sequence[SavedScript] = ()
    expose: Sequence[str] = ()
    stamps: set[tuple[str, float]] = field(default_factory=set)


NO_SCRIPTS = Shelf()


class Shelves:
    """The operator's scripts and each account's own. Only `refresh` asks the database."""

    def __init__(self, database: LazyDatabase) -> None:
        self._database = database
        self.shared: dict[str, SavedScript] = {}
        self._common = NO_SCRIPTS
        self._own: dict[str, Shelf] = {}

    async def configure(self, config: Config) -> None:
        self.shared = await asyncio.to_thread(read_folder, config.scripts)
        if self.shared or config.expose or self._common is not NO_SCRIPTS:
            self._common = Shelf(tuple(self.shared.values()), config.expose)
            self._own = {owner: self._with_shared(own.scripts, own.stamps) for owner, own in self._own.items()}

    def of(self, caller: Caller) -> Shelf:
        return NO_SCRIPTS if caller.personal_only else self._own.get(owner_of(caller), self._common)

    def names_only_shared(self, code: str) -> bool:
        """Such a script runs without the database."""
        return all(key_of(name) in self.shared for name in set(MENTION.findall(code)))

    async def refresh(self, caller: Caller, patience_s: float | None = None) -> None:
        owner, database = owner_of(caller), self._database
        # Most gateways have no saved script, and need not load the storage library to learn that.
        is_unopened_file = not (database.opened or database.url)
        if is_unopened_file and not await database.first_row("saved_scripts", ["1"], timeout_s=FILE_WAIT_S):
            return
        opened = await database()  # opening it is not what the time limit is for
        async with asyncio.timeout(patience_s):
            if await opened.read(saved_rows.stamps, owner) == self._own.get(owner, NO_SCRIPTS).stamps:
                return
            rows = await opened.read(saved_rows.load, owner)
        known = {(script.name, script.code): script for script in self.of(caller).scripts if not script.is_shared}
        scripts = await asyncio.to_thread(
            lambda: [known.get((row.name, row.code)) or read_saved(row.name, row.code) for row in rows]
        )
        self._own.pop(owner, None)
        self._own[owner] = self._with_shared(scripts, {(row.name, row.saved_at) for row in rows})
        if len(self._own) > MOST_OWNERS:
            del self._own[next(iter(self._own))]

    def _with_shared(self, scripts: Sequence[SavedScript], stamps: set[tuple[str, float]]) -> Shelf:
        own = [script for script in scripts if not script.is_shared]
        shown = [script for script in own if key_of(script.name) not in self.shared]
        # One that the operator's hides is read again at the next refresh, in case that one has gone.
        return Shelf((*self._common.scripts, *shown), self._common.expose, stamps if shown == own else {("", 0)})
