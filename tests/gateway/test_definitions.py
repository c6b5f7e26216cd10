"""What every conversation pays for the gateway's tools, and what it learns from them."""

import json
import re

import pytest

from benchmarks.tokens import count_tokens
from gateway.config.loading import BUILTINS
from gateway.introduction import Introductions
from gateway.secrets.masking import Masker
from hosting.caller import LOCAL, Caller
from tests.support.clients import connected
from tests.support.gateway import loaded, running, started, write_config

PRODUCTS = """
github gitlab jira confluence slack notion linear sentry stripe postgres sqlite supabase figma playwright filesystem
google-drive google-calendar gmail hubspot salesforce zendesk datadog grafana kubernetes terraform cloudflare vercel
"""
WORDY = "Issues, pull requests, reviews, releases and workflows of the whole company, with their history"


def servers(names, **more):
    return [{"name": name, "command": "none"} | more for name in names]


async def introduction(caller=LOCAL, **config):
    config = loaded(**config).config
    return await Introductions(lambda: config, Masker([])).of(caller)


async def told(caller=LOCAL, **config):
    definitions, instructions = await introduction(caller, **config)
    return definitions[0]["description"], instructions


async def test_the_tools_tell_of_the_library_and_the_limits_within_450_tokens():
    async with running(servers=BUILTINS) as agent:
        listed = json.dumps(await agent.gateway.tools.list_tools(LOCAL))
        instructions = await agent.gateway.tools.instructions_for(LOCAL)
    assert count_tokens(listed) + count_tokens(instructions) <= 450
    for name in ("CSV", "YAML", "DOMParser", "Gateway.keep", "Gateway.save", "Gateway.runs", "resume", "10 s", "300 s"):
        assert name in listed
    assert "notes warn" in listed
    for text in (listed, instructions):
        assert "Mnemosyne (RDF graphs)" in text
        assert "Check memory (Mimir, Mimesis) first" in text


@pytest.mark.parametrize("memory", [[], BUILTINS])
@pytest.mark.parametrize("words", [{}, {"description": WORDY}, {"description": "検索 🙂 " * 99}])
async def test_any_number_of_servers_stays_within_450_tokens(memory, words):
    numbered = [f"{name}-{number}" for number in range(4) for name in PRODUCTS.split()]
    for names in (PRODUCTS.split(), numbered, [f"server-{n}" for n in range(100)], ["long-name-" * 30, "天気"]):
        for count in (1, 2, 3, 5, 8, 12, 16, 27, 100):
            definitions, instructions = await introduction(servers=servers(names[:count], **words) + memory)
            assert count_tokens(json.dumps(definitions)) + count_tokens(instructions) <= 450, instructions


async def test_names_that_do_not_fit_the_instructions_go_on_in_the_description():
    description, instructions = await told(servers=servers(f"server-{n}" for n in range(25)))
    assert len(set(re.findall(r"Server\d+", description + instructions))) == 25
    assert instructions.endswith(" more.")


@pytest.mark.parametrize(
    ("server", "entry"),
    [
        ({"command": "x", "description": "Our tickets.\nAnd\x1b plans."}, "Work (Our tickets. And plans)"),
        ({"command": "npx", "args": ["-y", "@modelcontextprotocol/server-github@1.2"]}, "Work (github)"),
        ({"command": "uvx", "args": ["mcp-server-sqlite", "--db", "a.db"]}, "Work (sqlite)"),
        ({"url": "https://tenant.linear.app/mcp?key=abc"}, "Work (linear)"),
        ({"url": "http://127.0.0.1:1/mcp"}, "Work"),
        ({"command": "work-mcp"}, "Work"),
        ({"command": "x", "args": ["--token", "mcp_hunter"]}, "Work"),
    ],
)
async def test_a_namespace_has_the_words_that_its_configuration_gives(server, entry):
    for text in await told(servers=[{"name": "work"} | server]):
        assert text.endswith(f" {entry}.")


@pytest.mark.parametrize(
    ("policy", "caller", "named"),
    [
        ([], LOCAL, "Mimir Mimesis Git Mail"),
        ([{"match": "Mail.*", "action": "deny"}], LOCAL, "Mimir Mimesis Git"),
        ([{"match": "Mail.send*", "action": "deny"}], LOCAL, "Mimir Mimesis Git Mail"),
        ([{"match": "Mim*", "caller": "ann", "action": "deny"}], Caller("ann"), "Git Mail"),
        ([{"match": "Mim*", "caller": "ann", "action": "deny"}], LOCAL, "Mimir Mimesis Git Mail"),
        ([{"match": "git.get_*", "action": "ask"}, {"action": "deny"}], LOCAL, "Git"),
        ([{"match": "Git.*", "read_only": True, "action": "allow"}, {"action": "deny"}], LOCAL, "Git"),
        ([], Caller("stranger", personal_only=True), "Mimesis"),
        ([], Caller("worker", on_behalf_of=LOCAL), "Mimir Git Mail"),
    ],
)
async def test_only_the_namespaces_that_the_caller_may_use_are_named(policy, caller, named):
    configured = [*servers(["git", "mail"]), *servers(["off"], disabled=True), BUILTINS[0], BUILTINS[2]]
    for text in await told(caller, servers=configured, policy=policy):
        assert set(re.findall("Mimir|Mimesis|Git|Mail|Off", text)) == set(named.split())
        assert ("Check memory" in text) == ("Mim" in named)


async def test_the_text_follows_the_configuration_and_not_the_servers_state(ledger):
    async def texts():
        return await agent.gateway.tools.list_tools(LOCAL), await agent.gateway.tools.instructions_for(LOCAL)

    async with running(servers=[ledger.server()]) as agent:
        at_first = await texts()
        await agent.value("await Ledger.write({}); return 1")
        assert await texts() == at_first
        await agent.failure("await Ledger.crash({})")
        assert await texts() == at_first
        await agent.gateway.reconfigure(loaded(servers=[ledger.server(description="costs in ${UNSET}")]))
        assert "Ledger (costs in ${UNSET})" in (await texts())[1]
        await agent.value("await Ledger.write({}); return 1")
    async with running(servers=[ledger.server()]) as agent:
        assert await texts() == at_first


async def test_a_client_of_either_era_gets_the_instructions(tmp_path, ledger):
    with started(write_config(tmp_path, servers=[ledger.server()])) as gateway:
        for mode in ("legacy", "auto"):
            async with connected(gateway.url, mode=mode) as client:
                assert client.instructions == "Use list_functions for Ledger."
                assert "Ledger" in (await client.list_tools()).tools[0].description
