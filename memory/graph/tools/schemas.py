"""The types that several of the graph's tools share."""

from hosting.toolset import Json
from memory.graph.filters import COMPARISONS
from memory.graph.type_names import EDGE_TYPES, NODE_TYPES
from memory.tools import BOOLEAN, INTEGER, RECORD, STRING, array, closed, integer, named, one_of

MAX_PAGE = 100_000

NODE_TYPE = named("NodeType", {"anyOf": [one_of(NODE_TYPES), STRING], "description": "Or a type of your own."})
EDGE_TYPE = named("EdgeType", {"anyOf": [one_of(EDGE_TYPES), STRING], "description": "Or a type of your own."})
_BOUND = {"type": ["number", "string"]}
_OPERATORS = closed({f"{name}?": _BOUND for name in COMPARISONS} | {"$in?": {"type": "array"}})
# An object with other keys is a plain value too. The graph refuses other `$` keys itself, with a clearer message.
FILTERS = named(
    "Filters",
    {
        "type": "object",
        "additionalProperties": {
            "anyOf": [_OPERATORS, {"type": ["string", "number", "boolean", "null", "array"]}, RECORD]
        },
        "description": "All must hold. A value also matches an item of a list. `a.b` reaches into objects. "
        "`created` and `updated` take ISO times.",
    },
)
PAGE = {"limit?": integer(0, MAX_PAGE), "offset?": integer(0, 2**31 - 1)}
COUNTS: Json = {"type": "object", "additionalProperties": INTEGER}
SUCCESS: Json = {"const": "success"}

NODE = named(
    "Node", closed({"id": STRING, "type": NODE_TYPE, "properties": RECORD, "created": STRING, "updated": STRING})
)
EDGE = named(
    "Edge",
    closed(
        {"id": STRING, "source": STRING, "target": STRING, "type": EDGE_TYPE, "properties": RECORD, "created": STRING}
    ),
)
SUBGRAPH = closed({"nodes": array(NODE), "edges": array(EDGE)})

CONFIRMATION = {"confirm": BOOLEAN, "confirmationId": STRING}
CONFIRMING = "gives a preview; repeat it with confirm: true and its confirmationId"


def confirmation(preview: Json, outcome: Json) -> Json:
    """One type for both steps, so that a script can read either without narrowing."""
    first = {"needsConfirmation": BOOLEAN, "confirmationId": STRING, "preview": closed(preview), "message": STRING}
    fields = first | {"expiresIn": STRING, "confirmed": BOOLEAN} | outcome
    return closed({f"{name}?": schema for name, schema in fields.items()})
