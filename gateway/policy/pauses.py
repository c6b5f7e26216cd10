"""The earlier name of `gateway.pauses.stored_pauses`."""

from gateway.pauses.stored_pauses import (
    add,
    decide,
    decide_in_client,
    find,
    latest_of_run,
    prune,
    take,
    waiting,
    waiting_ids,
)

__all__ = ["add", "decide", "decide_in_client", "find", "latest_of_run", "prune", "take", "waiting", "waiting_ids"]
