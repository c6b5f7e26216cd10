"""The MCP tools."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property

import jsonschema_rs

from hosting.toolset import Json, Request
from memory.personal.briefing import DEFAULT_TOKENS, MAX_TOKENS, MODES
from memory.personal.items import KINDS, REPLACED, SOURCES, STATUSES
from memory.personal.store import MAX_PAGE, PersonalMemory
from memory.tools import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    Effect,
    MemoryToolset,
    Tool,
    array,
    closed,
    definition,
    integer,
    named,
    one_of,
)

INSTRUCTIONS = "The user's private memory. Get a briefing for each task; propose what you infer, and they decide."

_MEMORY_FIELDS = {
    "id": STRING,
    "text": STRING,
    "kind": one_of(KINDS),
    "source": named("Source", closed({"type": one_of(SOURCES), "agent?": STRING, "ref?": STRING, "date?": STRING})),
    "created_at": STRING,
}
SIMILAR = named("Similar", closed({"id": STRING, "text": STRING, "created_at": STRING}))
_OUTCOME_FIELDS = {
    "memory_id?": STRING,
    "reason?": STRING,
    "duplicate?": BOOLEAN,
    "replaces?": STRING,
    "replaces_text?": STRING,
    "replaced_by?": STRING,
    "similar?": array(SIMILAR),
}
CANDIDATE = named(
    "Candidate", closed(_MEMORY_FIELDS | {"rationale": STRING, "status": one_of(STATUSES)} | _OUTCOME_FIELDS)
)
# A memory or, when it has a status, a candidate or a replaced memory.
ITEM = named(
    "Item", closed(_MEMORY_FIELDS | {"rationale?": STRING, "status?": one_of((*STATUSES, REPLACED))} | _OUTCOME_FIELDS)
)
RANKING = named(
    "Ranking",
    closed({"id": STRING, "kept": BOOLEAN, "why": STRING, "rank?": INTEGER, "score?": NUMBER, "similarity?": NUMBER}),
)
BRIEFING = closed(
    {
        "briefing": STRING,
        "memory_ids": array(STRING),
        "estimated_tokens": INTEGER,
        "max_context_tokens": INTEGER,
        "budget_mode": one_of(MODES),
        "omitted": INTEGER,
        "incomplete?": STRING,
        "debug?": array(RANKING),
    }
)
EVENT = closed({"at": STRING, "action": STRING, "actor": STRING, "was?": ITEM})
KIND = one_of(KINDS)
# Nobody can judge an item by its id, so whoever is asked about one is shown its text.
PREVIEW = {"tool": "mimesis_explain", "arguments": ["id"], "text": ["summary"]}


class PersonalTool(Tool):
    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        """Its errors leave out the faulty value, which may hold a credential."""
        return jsonschema_rs.validator_for(self.definition["inputSchema"], mask="the value")


def personal_toolset(personal: PersonalMemory) -> MemoryToolset:
    tools = (
        _tool(
            "mimesis_context",
            "A Markdown briefing of what you know about the user that bears on a prompt, within a token budget. "
            "Each line is dated: where two disagree, trust the newer. adaptive may leave room; fixed fills the budget.",
            {
                "prompt": STRING,
                "max_context_tokens?": integer(1, MAX_TOKENS, DEFAULT_TOKENS),
                "budget_mode?": one_of(MODES) | {"default": "adaptive"},
                "debug?": BOOLEAN,
            },
            "reads",
            BRIEFING,
            personal.context,
        ),
        _tool(
            "mimesis_remember",
            "Save words that the user dictated as a memory. Propose anything that you inferred. "
            "To correct or update a memory, or change its kind, give its id as replaces. "
            "similar lists memories that the text may repeat or outdate: if it does, call again with replaces. "
            "A result with a status is an earlier candidate with this text, and nothing was saved.",
            {"text": STRING, "kind?": KIND, "replaces?": STRING},
            "adds",
            ITEM,
            personal.remember,
        ),
        _tool(
            "mimesis_propose_memory",
            "Suggest a memory about the user, with why it matters. It is not used until they approve it. "
            "To suggest a correction, give the id of the outdated memory as replaces.",
            {"text": STRING, "rationale": STRING, "kind?": KIND, "replaces?": STRING},
            "adds",
            CANDIDATE,
            personal.propose,
        ).declaring("proposes"),
        _tool(
            "mimesis_list_candidates",
            "List proposed and imported memories, oldest first.",
            {
                "status?": one_of(STATUSES) | {"default": "pending"},
                "limit?": integer(1, MAX_PAGE, 50),
                "offset?": INTEGER | {"minimum": 0},
            },
            "reads",
            closed({"candidates": array(CANDIDATE), "total": INTEGER}),
            personal.candidates,
        ),
        _tool(
            "mimesis_approve_candidate",
            "Make a candidate a memory, only when the user says so. text is their edit.",
            {"id": STRING, "text?": STRING},
            "changes",
            CANDIDATE,
            personal.approve,
        )
        .declaring("ask")
        .declaring("preview", PREVIEW),
        _tool(
            "mimesis_reject_candidate",
            "Discard a candidate for good, only when the user says so.",
            {"id": STRING, "reason?": STRING},
            "changes",
            CANDIDATE,
            personal.reject,
        ),
        _tool(
            "mimesis_forget",
            "Delete a memory for good, with its history, only when the user says so.",
            {"id": STRING},
            "changes",
            closed({"ok": BOOLEAN}),
            personal.delete,
        )
        .declaring("ask")
        .declaring("preview", PREVIEW),
        _tool(
            "mimesis_explain",
            "Where a memory or candidate came from, who approved it, what it replaced, and how it ranks for a prompt.",
            {"id": STRING, "prompt?": STRING},
            "reads",
            closed({"item": ITEM, "history": array(EVENT), "summary": STRING, "ranking?": RANKING}),
            personal.explain,
        ),
    )
    return MemoryToolset("mimesis", INSTRUCTIONS, tools)


def _tool(
    name: str,
    description: str,
    arguments: Mapping[str, Json],
    effect: Effect,
    result: Json,
    method: Callable[..., Awaitable[Json]],
) -> Tool:
    async def run(given: Json, request: Request) -> Json:
        return await method(request.caller, **given)

    return PersonalTool(definition(name, description, arguments, effect, result), run).declaring("private")
