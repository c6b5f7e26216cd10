"""Advisory locks on nodes. Their times come from the database, whose clock all replicas share."""

from sqlalchemy import Connection, select, update

from hosting.storage import claims
from hosting.toolset import Json
from memory.graph import nodes
from memory.graph.model import checked_id, timestamp
from memory.graph.tables import graph_nodes

DEFAULT_TIMEOUT_MS = 300_000

_FREE = {"locked_by": None, "locked_at": None, "lock_expires_at": None}


def shared_time(connection: Connection) -> float:
    return float(connection.execute(select(claims.now(connection))).scalar_one())


def acquire(connection: Connection, node_id: str, agent_id: str, timeout_ms: int = DEFAULT_TIMEOUT_MS) -> Json:
    checked_id(agent_id, "agent_id")
    seconds, holder, expires_at = _state(connection, node_id)
    if holder not in (None, agent_id):
        return {"locked": False, "message": f"Locked by {holder} until {expires_at}."}
    now, expires_at = timestamp(seconds), timestamp(seconds + timeout_ms / 1000)
    lock = {"locked_by": agent_id, "locked_at": now, "lock_expires_at": expires_at}
    connection.execute(
        update(graph_nodes).where(graph_nodes.c.id == node_id).values(version=graph_nodes.c.version + 1, **lock)
    )
    return {"locked": True, "message": f"Locked until {expires_at}."}


def release(connection: Connection, node_id: str, agent_id: str) -> Json:
    _, holder, _ = _state(connection, node_id)
    if holder != agent_id:
        return {"unlocked": False, "message": f"Locked by {holder}." if holder else "Not locked, or the lock expired."}
    connection.execute(update(graph_nodes).where(graph_nodes.c.id == node_id).values(_FREE))
    return {"unlocked": True, "message": "Released."}


def clean_up(connection: Connection) -> int:
    expired = graph_nodes.c.lock_expires_at <= timestamp(shared_time(connection))
    return connection.execute(update(graph_nodes).where(expired).values(_FREE)).rowcount


def _state(connection: Connection, node_id: str) -> tuple[float, str | None, str | None]:
    """The time, the holder and the expiry, all read once other writers of this node have been shut out."""
    row = nodes.hold(connection, [node_id]).get(node_id)
    if row is None:
        raise nodes.not_found(node_id)
    seconds = shared_time(connection)
    held = row.lock_expires_at is not None and row.lock_expires_at > timestamp(seconds)
    return seconds, row.locked_by if held else None, row.lock_expires_at
