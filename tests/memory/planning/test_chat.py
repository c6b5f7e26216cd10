import json
import logging
import time
from email.utils import formatdate
from urllib.parse import quote

import pytest

from gateway.config.loading import load_config
from hosting.credentials.marker import MARKER
from hosting.errors import UserError
from tests.support.chat import KEY, Raw, in_turn, plan
from tests.support.gateway import write_config
from tests.support.mimir import Failed, open_mimir, sqlite_only
from tests.support.plans import run_of
from tests.support.ports import free_port

pytestmark = sqlite_only


async def test_a_request_has_the_key_the_parameters_and_a_schema(database, chat):
    settings = chat.settings(url=f"{chat.url}/chat/completions/", parameters={"temperature": 0.2})
    async with open_mimir(database, planning=settings) as mimir:
        await mimir.mimir_chain(task="Build the shed")
    [asked] = chat.asked
    assert (asked.headers["Authorization"], asked.body["temperature"]) == (f"Bearer {KEY}", 0.2)
    assert "tasks" in asked.body["response_format"]["json_schema"]["schema"]["required"]


async def test_an_endpoint_without_structured_output_is_asked_plainly_from_then_on(mimir, chat):
    chat.planner = lambda asked: Raw(400, "Unknown field") if "response_format" in asked.body else plan(a="")
    for _ in range(2):
        await mimir.mimir_chain(task="Build the shed")
    formats = [asked.body.get("response_format", {}).get("type") for asked in chat.asked]
    assert formats == ["json_schema", "json_object", None, None]


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
async def test_a_retry_waits_as_long_as_it_is_told_to(mimir, chat, header):
    chat.planner = lambda asked: plan(a="") if chat.asked[1:] else Raw(429, headers={"Retry-After": header()})
    await mimir.mimir_chain(task="Build the shed")
    assert chat.asked[1].at - chat.asked[0].at >= 0.99


@pytest.mark.parametrize(
    ("answer", "problem", "requests"),
    [
        (Raw(503, "Loading"), "answered 503: Loading", 2),
        (Raw(429, headers={"Retry-After": "3600"}), "asks for a wait of 3600 s", 1),
        (Raw(200, '{"error": {"code": 429, "message": "Slow down"}}'), "answered 429: .*Slow down", 2),
        (Raw(200, '{"choices": [{"message": {}, "finish_reason": "error"}]}'), "answered 502", 2),
        (Raw(200, '{"error": {"code": 402, "message": "No credit"}}'), "answered 402: .*No credit", 1),
        (Raw(404, "No such model"), "answered 404: No such model", 1),
        (Raw(401, f"Wrong key {KEY[:14]}***"), "answered 401: it refuses the key$", 1),
        (Raw(200, "<html>"), "did not answer with a chat completion", 1),
    ],
)
async def test_a_failing_endpoint_gives_its_cause(database, chat, answer, problem, requests):
    chat.planner = lambda asked: answer
    async with open_mimir(database, planning=chat.settings(retries=1)) as mimir:
        with pytest.raises(Failed, match=problem):
            await mimir.mimir_chain(task="Build the shed")
    assert len(chat.asked) == requests


async def test_a_silent_or_absent_endpoint_is_given_up_on(database, chat):
    chat.planner = lambda asked: chat.gate.wait(60)
    absent = f"http://user:{quote(KEY, safe='')}@127.0.0.1:{free_port()}/v1"
    for settings, problem in (({"timeout_s": 0.1}, "no answer within 0.1 s"), ({"url": absent}, "cannot be reached")):
        async with open_mimir(database, planning=chat.settings(retries=0, **settings)) as mimir:
            with pytest.raises(Failed, match=problem) as failure:
                await mimir.mimir_chain(task="Build the shed")
        assert KEY[-16:] not in str(failure.value)


def test_an_address_whose_password_could_pass_for_its_host_is_refused_unquoted(tmp_path, database_url):
    planning = {"url": f"http://user:{KEY}@127.0.0.1/v1", "model": "any"}
    with pytest.raises(UserError, match="percent-encoded") as failure:
        load_config(write_config(tmp_path, memory={"planning": planning}))
    assert KEY[-16:] not in str(failure.value)


async def test_a_key_that_the_endpoint_echoes_reaches_no_answer_log_or_row(mimir, chat, data_dir, caplog):
    caplog.set_level(logging.DEBUG)
    refusal = Raw(400, json.dumps({"error": f"Bad header {KEY}"}).replace("/", "\\/"))
    chat.worker, chat.reporter = in_turn(f"I saw {KEY}", refusal), lambda asked: Raw(200, KEY)
    run = await run_of(mimir, chat, a="", b="a")
    assert run["tasks"][0]["output"] == f"I saw {MARKER}"
    assert f"Bad header {MARKER}" in run["tasks"][1]["error"]
    stored = b"".join(path.read_bytes() for path in data_dir.glob("codeweir.db*")).decode(errors="ignore")
    assert "Bad header" in stored
    assert KEY[-16:] not in json.dumps(run) + caplog.text + stored
