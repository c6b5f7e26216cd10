"""`Gateway.keep` and `Gateway.result`: a caller's values between runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from gateway.calls.path import ToolCall
from gateway.settings.config import Limits
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.tasks import by_size
from hosting.text import one_line

if TYPE_CHECKING:
    from gateway.calls import stored_results
else:
    stored_results = Queries("gateway.calls.stored_results")


class _Named(msgspec.Struct):
    name: str
    value: msgspec.Raw


@dataclass
class KeptValues:
    """Keeps values by name among the stored results, and so under their limits, expiry and erasure."""

    _database: LazyDatabase
    _limits: Callable[[], Limits]

    async def keep(self, call: ToolCall, arguments: bytes) -> bytes:
        kept, limits = (
            await by_size(len(arguments), lambda: msgspec.json.decode(arguments, type=_Named)),
            self._limits(),
        )
        if len(kept.value) > limits.stored_result_mb * 2**20:
            raise UserError(f"The value is larger than limits.stored_result_mb ({limits.stored_result_mb} MB).")
        key = _keys(call.request.caller, kept.name)[0]
        database = await self._database()
        await database.write(stored_results.keep_named, call.run.caller, key, bytes(kept.value), limits, call.run.id)
        database.checkpoint_after(len(kept.value))
        return msgspec.json.encode(kept.name)

    async def result(self, call: ToolCall, arguments: bytes) -> bytes:
        name, owner = msgspec.json.decode(arguments)["id"], call.run.caller
        for key in _keys(call.request.caller, name):
            if kept := await self._database.read(stored_results.fetch_named, owner, key):
                # Erasure follows a text from run to run by the ids of results in the audit.
                call.record.arguments = msgspec.json.encode({"id": name, "from": kept.origin}).decode()
                return kept.json
        json = await self._database.read(stored_results.fetch, owner, name.replace("\0", ""))
        if json is None:
            raise UserError(f"There is no stored result or kept value {one_line(name, 40)}. It may have expired.")
        return json


def _keys(caller: Caller, name: str) -> list[str]:
    """A token that may not write keeps its values apart, so that it cannot change what the account's others read."""
    return [f"{caller.profile}:{name}", f":{name}"] if caller.profile in ("read", "propose") else [f":{name}"]
