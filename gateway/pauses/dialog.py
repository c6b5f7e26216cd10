"""The form that puts a pause to a client's user, and what an answer to it decides."""

import re

from gateway.pauses.asking import Decision, Pause
from gateway.pauses.layout import Room
from gateway.pauses.wording import WHOLE, calls_in_words, command_to_show, heading_of
from hosting.toolset import Json

# A person cannot read more than this in a client's dialog; the command line and the console show any amount.
MOST_ELICITED_CHARS = 20_000
ROOMY_TO_TIGHT = (Room(120, 8000), Room(30, 2000), Room(8, 400))
# Under its first line, Claude Code shows no more of a message than this. Codex stops at the screen's foot.
SURELY_SHOWN_LINES = 3
# Some clients ask each field in turn. Past this many calls, one field takes their numbers.
MOST_BOXES = 8
# Some clients accept by themselves any form that has no fields, and some fill in defaults.
APPROVE_FIELD: Json = {"type": "boolean", "title": "Allow it", "default": False}
# A choice and not a box, so that a client which says yes to every box grants nothing.
THIS_TIME, REST_OF_RUN = "This time only", "For the rest of this run"


def introduction(pause: Pause) -> str:
    what = "this call" if len(pause.calls) == 1 else f"these {len(pause.calls)} calls"
    return f"A script waits to make {what}."


def question(pause: Pause) -> Json | None:
    """The parameters of an elicitation. None if the calls are too many to show, even when folded."""
    may_fit = sum(len(call.arguments) for call in pause.calls) <= MOST_ELICITED_CHARS
    for room in (WHOLE, *ROOMY_TO_TIGHT) if may_fit else ROOMY_TO_TIGHT:
        if len(calls := calls_in_words(pause, room)) <= MOST_ELICITED_CHARS:
            opening = f"{introduction(pause)} Allow it?"
            if (lines := calls.count("\n") + 1) > SURELY_SHOWN_LINES:
                opening += f" If {lines} lines do not follow, see `{command_to_show(pause)}`."
            return {"message": f"{opening}\n{calls}", "requestedSchema": _form(pause)}
    return None


def decision_in(answer: Json, pause: Pause) -> Decision | None:
    """Only an explicit yes approves. None if the client's answer decides nothing, or cannot be understood."""
    match answer:
        case {"action": "decline"} | {"action": "accept", "content": {"approve": False}}:
            return Decision(approve=False)
        case {"action": "accept", "content": {"approve": True} as content}:
            fields = {n: f"call_{n}" for n in range(1, len(pause.calls) + 1)}
            # A client may leave out the boxes that are at their default. One that sends ticks leaves out the unticked.
            if_absent = not any(content.get(field) is True for field in fields.values())
            boxes = {n: content.get(field, if_absent) for n, field in fields.items()}
            named = boxes.keys() if content.get("only") in (None, "") else positions_in(str(content["only"]), pause)
            if named and all(isinstance(ticked, bool) for ticked in boxes.values()):
                only = [n for n in named if boxes[n]]
                return Decision(approve=bool(only), only=only, rest=content.get("scope") == REST_OF_RUN)
    return None


def positions_in(text: str, pause: Pause) -> list[int] | None:
    """Reads `1, 3-5`. None unless each number is that of a waiting call."""
    positions: set[int] = set()
    for part in text.replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if not found or not 1 <= (first := int(found[1])) <= (last := int(found[2] or first)) <= len(pause.calls):
            return None
        positions.update(range(first, last + 1))
    return sorted(positions) or None


def _form(pause: Pause) -> Json:
    fields = {"approve": APPROVE_FIELD}
    if len(pause.calls) > MOST_BOXES:
        about = "Such as 1, 3-5. The others are denied. Leave it empty for all."
        fields["only"] = {"type": "string", "title": "Only these calls", "description": about}
    elif len(pause.calls) > 1:
        for n, call in enumerate(pause.calls, 1):
            fields[f"call_{n}"] = {
                "type": "boolean",
                "title": f"Include call {n}",
                "description": heading_of(call),
                "default": True,
            }
    functions = ", ".join(dict.fromkeys(call.function for call in pause.calls))
    fields["scope"] = {
        "type": "string",
        "title": "For how long",
        "description": f"Whether to ask again about this run's later calls to {functions}.",
        "enum": [THIS_TIME, REST_OF_RUN],
        "default": THIS_TIME,
    }
    return {"type": "object", "properties": fields, "required": ["approve"]}
