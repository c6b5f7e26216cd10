import base64
import json
import random
import time
import urllib.parse
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.calls import stored_results
from gateway.runs.preview import PREVIEW_CHARS, excerpt, preview, read_start
from tests.support.gateway import reference_server, running
from tests.support.ledger import PNG
from tests.support.upstreams import quirky
from tests.support.waiting import until

SECRET = 'tok_9f8"e7/d6+c5b4a39281'
ROWS = "Array.from({length: 5000}, (_, id) => ({id, name: 'row ' + id}))"


def texts(*values):
    return {"content": [{"type": "text", "text": value} for value in values]}


def answered(result):
    return f"await Ledger.answerWith({{result: {json.dumps(json.dumps(result))}}})"


async def test_a_script_gets_the_value_and_not_the_envelope(agent):
    cases = [
        (texts('[{"id":1}]'), [{"id": 1}]),
        (texts("plain words"), "plain words"),
        (texts("1.10"), "1.10"),
        (texts(""), ""),
        (texts('{"a":1}', "two"), [{"a": 1}, "two"]),
        (texts('{"id":9007199254740993}'), {"id": 9007199254740993}),
        ({"content": []}, None),
        ({"content": [], "structuredContent": {"n": 1}}, {"n": 1}),
        (texts("ignored") | {"structuredContent": {"result": [1]}}, {"result": [1]}),
        ({"content": [], "structuredContent": {"content": "data"}}, {"content": "data"}),
    ]
    for result, value in cases:
        assert await agent.value(answered(result)) == value


async def test_an_error_result_throws_with_the_upstreams_text(agent):
    failing = answered(texts("no such row") | {"isError": True})
    assert await agent.value(f"try {{ {failing} }} catch (e) {{ return e.message }}") == "no such row"
    complaint = answered(texts('{"error": "No such row.", "hint": "List them."}') | {"isError": True})
    assert await agent.value(f"try {{ {complaint} }} catch (e) {{ return e.message }}") == "No such row.\nList them."
    text = await agent.failure(f"1;\n{failing}")
    assert "no such row" in text
    assert "line 2" in text


async def test_an_image_comes_back_whole_as_a_block_with_its_caption(agent):
    result = await agent.call("execute", code="await Ledger.picture()")
    assert json.loads(result.content[0]["text"]) == {
        "result": ["A chart", {"type": "image", "mimeType": "image/png", "attachment": 1}]
    }
    assert result.content[1:] == [{"type": "image", "data": PNG, "mimeType": "image/png"}]


async def test_audio_beside_structured_content_is_not_lost(agent):
    audio = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
    result = await agent.call("execute", code=answered({"content": [audio], "structuredContent": {"seconds": 1}}))
    assert result.content[1:] == [audio]


async def test_a_large_result_is_previewed_and_stays_reachable_after_a_restart(database_url):
    async with running(database=database_url) as agent:
        answer = await agent.answer(f"return {{rows: {ROWS}}}")
    assert answer["truncated"] is True
    assert answer["chars"] > 100_000
    assert answer["preview"]["rows"][0] == {"id": 0, "name": "row 0"}
    assert answer["preview"]["rows"][-1] == "… 4997 more items"
    async with running(database=database_url) as agent:
        assert await agent.value(f'(await Gateway.result("{answer["result_id"]}")).rows.at(-1).id') == 4999


@pytest.mark.parametrize("script", ['"x".repeat(1.5e6)', 'await Gateway.keep("long", "x".repeat(1.5e6))'])
async def test_a_large_value_leaves_sqlites_log_without_a_later_write(tmp_path, script):
    file = tmp_path / "own.db"
    async with running(database=f"sqlite:///{file}") as agent:
        await agent.answer(script)
        await until(lambda: file.stat().st_size > 1.5e6, 20)


async def test_stored_results_expire_and_the_oldest_make_room(monkeypatch):
    async with running(limits={"stored_result_mb": 1, "stored_result_s": 600}) as agent:
        ids = [(await agent.answer('"x".repeat(1e6)'))["result_id"] for _ in range(5)]
        assert await agent.value(f'(await Gateway.result("{ids[4]}")).length') == 1e6
        assert "no stored result" in await agent.failure(f'await Gateway.result("{ids[0]}")')
        monkeypatch.setattr(stored_results, "time", SimpleNamespace(time=lambda: time.time() + 601))
        assert "expired" in await agent.failure(f'await Gateway.result("{ids[4]}")')


@given(st.recursive(st.text(max_size=3000) | st.integers(), lambda c: st.lists(c) | st.dictionaries(st.text(), c)))
def test_a_preview_is_always_small(value):
    assert len(json.dumps(preview(value, 20_000), ensure_ascii=False, separators=(",", ":"))) <= PREVIEW_CHARS


@pytest.mark.parametrize("seed", range(20))
def test_reading_only_the_start_of_a_result_shows_the_same(seed):
    rng = random.Random(seed)

    def made(depth):
        if not depth:
            return rng.choice(["é" * 40_000, "short", 1.5])
        items = [made(depth - 1), *[rng.random()] * rng.choice([0, 2, 9, 10, 29, 30, 3000])]
        items.insert(rng.choice([0, 1, 9, 10, 29, 30]), items.pop(0))
        return rng.choice([items, {f"k{index}": item for index, item in enumerate(items)}])

    value = made(seed % 10)
    text = json.dumps(value, ensure_ascii=False)
    start = read_start(text.encode())
    assert preview(start, 20_000) == preview(value, 20_000)
    assert excerpt(start, len(text), 20_000) == excerpt(value, len(text), 20_000)


async def test_result_shapes_are_learned_without_values_and_outlive_a_restart(ledger, database_url):
    async with running(servers=[ledger.server()], database=database_url) as agent:
        await agent.value(answered(texts('{"total": 3, "items": [{"title": "private words"}]}')))
    async with running(servers=[ledger.server()], database=database_url) as agent:
        details = await agent.text("get_function_details", functions=["Ledger.answerWith"])
        assert await agent.value(f"({answered(texts('{}'))}).totl ?? 7") == 7
    assert "observed" in details
    assert "title: string" in details
    assert "private words" not in details


async def test_a_secret_reaches_no_answer_and_no_stored_row(tmp_path, data_dir):
    forms = [
        SECRET,
        json.dumps(SECRET)[1:-1],
        urllib.parse.quote(SECRET, safe=""),
        base64.b64encode(SECRET.encode()).decode(),
    ]
    settings = tmp_path / "settings.txt"
    settings.write_text("\n".join(["colour=red", *forms]))
    servers = [reference_server("everything", env={"API_TOKEN": SECRET}), reference_server("filesystem", tmp_path)]
    read = f'(await Filesystem.readTextFile({{path: "{settings}"}})).content'
    async with running(servers=servers) as agent:
        answers = [
            await agent.text("execute", code="[...(await Everything.getEnv()).API_TOKEN].join('')"),
            await agent.text("execute", code="[...(await Everything.getEnv()).API_TOKEN].reverse().join('')"),
            await agent.text("execute", code=f"console.log({read}); ({read}).repeat(1000)"),
            await agent.failure(f"throw new Error({read})"),
            await agent.failure(
                f'await Filesystem.writeFile({{path: "{settings}", content: {read}.replace("red", "blue")}})'
            ),
        ]
    assert "masked secret" in answers[-1]
    assert SECRET in settings.read_text()
    stored = b"".join(path.read_bytes() for path in data_dir.rglob("*") if path.is_file()).decode(errors="ignore")
    assert "colour=red" in stored
    for form in (*forms, "c5b4a39281", "18293a4b5c"):
        assert form not in "".join(answers) + stored


async def test_a_script_lists_and_reads_an_upstreams_resources():
    async with running(servers=[reference_server("everything")]) as agent:
        text = await agent.value(
            "const {resources} = await Everything.listResources();"
            "return (await Everything.readResource({uri: resources[0].uri})).contents[0].text.slice(0, 200)"
        )
    assert "Everything" in text


async def test_bytes_that_are_not_utf8_in_structured_content_are_mended():
    raw = {"name": "raw", "inputSchema": {"type": "object"}}
    async with running(servers=[quirky(f"tools={json.dumps([raw])}", expose=["raw"])]) as agent:
        result, error = ('{"structuredContent": {"a": "caf\xe9"}' + end for end in ("}", ', "isError": true}'))
        assert await agent.value(f"await S.raw({json.dumps({'result': result})})") == {"a": "caf\ufffd"}
        assert "caf\ufffd" in await agent.failure(f"await S.raw({json.dumps({'result': error})})")
        assert json.loads(bytes((await agent.call("raw", result=result)).structured_content)) == {"a": "caf\ufffd"}


async def test_a_result_that_python_cannot_decode_is_still_answered():
    async with running() as agent:
        assert "0" * 5000 in await agent.text("execute", code="return {mimeType: 1, n: 10n ** 5000n}")
        assert (await agent.answer("return [10n ** 5000n, 'x'.repeat(3e4)]"))["preview"].startswith("[1000")
        deep = "let v = []; for (let i = 0; i < 497; i++) v = [v]; return {v, mimeType: 1}"
        assert "[" * 498 in await agent.text("execute", code=deep)
