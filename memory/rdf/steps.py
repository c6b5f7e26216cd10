"""Stores what an update came to, unless it wipes a graph without leave."""

from collections.abc import Sequence

from memory.rdf.messages import Add, Clear, Create, Remove, Step, Transfer
from memory.rdf.names import DEFAULT_ID
from memory.rdf.storage import RdfGraph, RdfWriter, Scope, active
from memory.tools import ToolError

# Deleting the last few triples of a graph is everyday work.
WIPE_BY_DELETE_FROM = 100


def scope_of(steps: Sequence[Step], read: Scope) -> Scope:
    """The graphs that `steps` touch, and those that were read to find them."""
    if read is None:
        return None
    scope = set(read)
    for step in steps:
        if isinstance(step, Transfer):
            scope |= {step.source, step.target}
        elif step.graph_id is None:
            return None
        else:
            scope.add(step.graph_id)
    return scope


def store_steps(writer: RdfWriter, steps: Sequence[Step], *, allow_wipe: bool) -> int:
    """Gives the change in the number of triples."""
    before = {graph_id: graph.triple_count for graph_id, graph in writer.graphs.items()}
    cleared: set[str] = set()
    deleted_from: set[str] = set()

    def clear(graph: RdfGraph, *, drop: bool = False) -> None:
        if graph.triple_count:
            cleared.add(graph.graph_id)
        writer.clear(graph, drop=drop)

    for step in steps:
        match step:
            case Add():
                writer.add(writer.get(step.graph_id), step.rows)
            case Remove():
                writer.remove(writer.get(step.graph_id), step.digests)
                deleted_from.add(step.graph_id)
            case Create() if not (step.silent and writer.find(step.graph_id)):
                writer.create(step.graph_id, step.graph_id)
            case Clear(graph_id=None):
                for graph in active(writer.graphs).values():
                    if graph.graph_id != step.spared:
                        clear(graph, drop=step.drop)
            case Clear(graph_id=str(graph_id)) if writer.find(graph_id) or not step.silent:
                clear(writer.get(graph_id), drop=step.drop)
            case Transfer() if step.source != step.target and (writer.find(step.source) or not step.silent):
                source = writer.get(step.source)
                target = writer.find(step.target) or writer.create(step.target, step.target)
                if step.verb != "ADD":
                    clear(target)
                writer.add_graph(target, source)
                if step.verb == "MOVE":
                    writer.clear(source, drop=step.source != DEFAULT_ID)

    emptied = {
        each
        for each in deleted_from
        if before.get(each, 0) >= WIPE_BY_DELETE_FROM and not writer.graphs[each].triple_count
    }
    if not allow_wipe and (wiped := sorted(cleared | emptied)):
        listed = ", ".join(wiped[:10]) + (f" and {len(wiped) - 10} more" if len(wiped) > 10 else "")
        raise ToolError(
            f"Nothing was changed: this update would discard every triple of {listed}. "
            "If that is meant, repeat it with allow_wipe: true."
        )
    return sum(graph.triple_count for graph in writer.graphs.values()) - sum(before.values())
