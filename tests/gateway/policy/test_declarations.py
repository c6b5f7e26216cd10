"""What a tool declares in `_meta` about approval, previews and planning workers."""

import contextlib
import json

import pytest

from hosting.caller import LOCAL, Caller
from hosting.toolset import ToolResult
from tests.gateway.policy.test_policy import verdict
from tests.support.gateway import Agent, running
from tests.support.serving import served

WORKER = Caller("worker", on_behalf_of=LOCAL)
PREVIEW = {"tool": "look", "arguments": ["id"], "text": ["item", "title"]}


class Shop:
    name, instructions = "shop", ""

    def __init__(self, look_reads=True, **declared):
        self.called = []
        schema = {"type": "object", "properties": {"id": {"type": "string"}}}
        self.tools = [
            {"name": "sell", "inputSchema": schema, "_meta": {f"codeweir/{k}": v for k, v in declared.items()}},
            {"name": "look", "inputSchema": schema, "annotations": {"readOnlyHint": look_reads}},
        ]

    async def list_tools(self, caller):
        return self.tools

    async def call_tool(self, name, arguments, request):
        self.called.append(name)
        return ToolResult.text(json.dumps({"item": {"title": f"Lamp {arguments.get('id')}"}}))


@contextlib.asynccontextmanager
async def remote(toolset, **config):
    async with served(toolset) as url, running(servers=[{"name": "far", "url": f"{url}/mcp"}], **config) as agent:
        yield agent


async def question_about(agent, code):
    asked = []

    async def person(question):
        asked.append(question["message"])
        return {"action": "cancel"}

    await Agent(agent.gateway, elicit=person).answer(code)
    return asked[0]


@pytest.fixture
async def memory():
    servers = [{"name": "mimesis", "builtin": "mimesis", "expose": ["*"]}]
    async with running(servers=servers, memory={"embeddings": {"enabled": False}}) as agent:
        yield agent.gateway


@pytest.mark.parametrize(
    ("server", "calls", "kept_from_workers"),
    [
        ("mimir", {'memoryClear({type: "ALL"})': "ask", 'memoryNode({operation: "query"})': "allow"}, "mimirChain"),
        (
            "mnemosyne",
            {
                'manageGraph({graph_id: "a", action: "delete"})': "ask",
                'updateGraph({sparql: "CLEAR ALL", allow_wipe: true})': "ask",
                'updateGraph({sparql: "INSERT DATA { <urn:a> <urn:b> 1 }"})': "allow",
            },
            None,
        ),
        ("mimesis", {'mimesisApproveCandidate({id: "c"})': "ask"}, "mimesisContext"),
    ],
)
async def test_a_remote_memory_keeps_its_defaults(memory, server, calls, kept_from_workers):
    async with remote(await memory.builtins.toolset(server)) as agent:
        assert {call: await verdict(agent, f"Far.{call}") for call in calls} == calls
        if kept_from_workers:
            assert f"Far.{kept_from_workers}" in (await agent.gateway.catalogs.current(WORKER)).denied


async def test_a_private_tool_stays_private_when_another_gateway_exposes_it(memory):
    async with remote(memory.tools) as agent:
        assert "Far.mimesisContext" in (await agent.gateway.catalogs.with_namespaces(WORKER, None)).denied


@pytest.mark.parametrize(
    ("ask", "policy", "expected"),
    [
        ({"by": "id", "values": ["other"]}, [], "allow"),
        ({"by": "id", "values": ["7"]}, [], "ask"),
        ({"by": 3, "values": [[]]}, [], "ask"),
        (True, [{"match": "Far.sell", "action": "allow"}], "allow"),
        (False, [{"match": "Far.sell", "action": "ask"}], "ask"),
        (True, [{"match": "Far.sell", "arguments": {"id": "7"}, "action": "deny"}], "deny"),
    ],
)
async def test_a_declared_default_yields_to_rules_and_asks_if_unreadable(ask, policy, expected):
    async with remote(Shop(ask=ask), policy=policy) as agent:
        assert await verdict(agent, 'Far.sell({id: "7"})') == expected


@pytest.mark.parametrize(
    ("preview", "look_reads", "policy", "shown"),
    [
        (PREVIEW, True, [], True),
        (PREVIEW, False, [], False),
        (PREVIEW, True, [{"match": "Far.look", "action": "ask"}], False),
        (PREVIEW, True, [{"match": "Far.look", "action": "deny"}], False),
        ({"tool": ["look"], "arguments": 1}, True, [], False),
    ],
)
async def test_a_preview_is_only_ever_a_read_that_policy_allows(preview, look_reads, policy, shown):
    shop = Shop(look_reads, ask=True, preview=preview)
    async with remote(shop, policy=policy) as agent:
        question = await question_about(agent, 'await Far.sell({id: "7"})')
    assert (question.endswith("about: Lamp 7"), shop.called) == (shown, ["look"] * shown)
