"""`Gateway.save` and `Gateway.remove`: an agent's own saved scripts."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from gateway.caller_catalogs import CallerCatalogs
from gateway.calls.path import ToolCall
from gateway.saved.folder import MOST_SCRIPT_BYTES
from gateway.saved.shelves import Shelves
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.text import one_line
from stubs.checking import Checker, Refused
from stubs.checking.saved.reading import SAVED, key_of, read_saved

if TYPE_CHECKING:
    from gateway.saved import saved_rows
else:
    saved_rows = Queries("gateway.saved.saved_rows")


@dataclass
class Saving:
    """Saves a script once it has passed the check against its caller's functions."""

    _database: LazyDatabase
    _shelves: Shelves
    _catalogs: CallerCatalogs
    _checker: Checker
    _on_change: Callable[[], object]

    async def save(self, call: ToolCall, arguments: bytes) -> bytes:
        given, caller = msgspec.json.decode(arguments), call.request.caller
        name, code = given["name"].removeprefix(f"{SAVED}."), given["code"]
        self._refuse_shared(name)
        if len(code.encode()) > MOST_SCRIPT_BYTES:
            raise UserError(f"It was not saved: a saved script may have {MOST_SCRIPT_BYTES} bytes.")
        script = await asyncio.to_thread(read_saved, name, code)
        if script.problem:
            raise UserError(f"It was not saved. {script.problem}")
        seen = await self._catalogs.for_script(caller, code, self._checker.namespaces_used)
        if not seen.offers_saved:
            raise UserError(f"It was not saved: a server has the namespace {SAVED}. The operator can rename it.")
        try:
            await self._checker.check_saved(script, await seen.api(), call.run.caller)
        except Refused as refusal:
            raise UserError(f"It was not saved. In its code:\n{refusal}") from None
        await self._database.write(saved_rows.save, call.run.caller, name, code)
        self._on_change()
        return msgspec.json.encode(script.qualified)

    async def remove(self, call: ToolCall, arguments: bytes) -> bytes:
        name = msgspec.json.decode(arguments)["name"].removeprefix(f"{SAVED}.")
        if not await self._database.write(saved_rows.remove, call.run.caller, name):
            self._refuse_shared(name)
            raise UserError(f"You have no saved script {one_line(name, 70)}.")
        self._on_change()
        return b"true"

    def _refuse_shared(self, name: str) -> None:
        if script := self._shelves.shared.get(key_of(name)):
            raise UserError(f"{script.qualified} is the operator's script, which only the operator can change.")
