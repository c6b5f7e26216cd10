import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.calls.complaints import complaint_in
from gateway.calls.replies import MOST_CHARS, document_beside, may_be_literal, read_literal
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from hosting.toolset import ToolResult
from tests.support.gateway import running
from tests.support.replying import replying, told

SECRET = "tok_9f8e7d6c5b4a39281"
DOCUMENT = "# Contract\n\nThe supplier delivers forty crates each month, and the buyer pays within thirty days."
FAILURES = [
    "Database error: UNIQUE constraint failed: users.id",
    "Error: no such sheet",
    "ERROR: duplicate key value\nDETAIL: Key (id)=(1) already exists.",
    "Error executing tool save: disk full",
    "❌ Error: not allowed",
    "GitHub API error (422): Validation Failed",
    "HTTP Error 500: Internal Server Error",
    "Unexpected error: timeout",
    "An error occurred while saving.",
    "Failed to create the issue: no such project",
    "Insert failed: table is locked",
    "sqlite3.IntegrityError: NOT NULL constraint failed",
    "ENOENT: no such file or directory",
    "fatal: not a git repository",
    "Permission denied",
    "<error>No such page</error>",
    '{"error": "no such row"}',
    '{"error": {"code": 409, "message": "taken"}}',
    "{'error': 'no such row'}",
    '{"success": false, "id": 4}',
    '{"ok": false, "error": "channel_not_found", "warning": "x"}',
    '{"status": "error", "message": "taken"}',
    '{"result": "Error: no such sheet"}',
    '{"result": "error", "reason": "stale hash"}',
    "Fehler: Tabelle gesperrt",
    "Speichern fehlgeschlagen.",
    "Erreur : table inconnue",
    "Impossible de créer le fichier",
    "No se pudo guardar el archivo",
    "Erro ao salvar o arquivo",
    "Errore: tabella bloccata",
    "Не удалось сохранить файл",
    "错误\uff1a表不存在",
    "保存失败",
    "ファイルの保存に失敗しました",
    "오류: 권한이 없습니다",
]
SUCCESSES = [
    "Fehler: 0",
    "Fehler: keine",
    "0 fehlgeschlagen",
    "Aucune erreur : tout va bien",
    "失败\uff1a0",
    "已标记为失败",
    "Imported 12 rows, 0 errors",
    "0 errors",
    "Errors: 0",
    "Error: none",
    "Failed: 0, passed: 12",
    "0 failed",
    "No error: all is well",
    "Logged error: disk full",
    "Error logged",
    "Error reporting enabled",
    "Error count: 3",
    "Mean squared error: 0.25",
    "Marked as failed",
    "Created issue 4: Error: login fails",
    "error.log written",
    '{"error": null, "id": 4}',
    '{"error": false}',
    '{"error": 0.25}',
    '{"id": 4, "error": "the job ran out of memory"}',
    '{"id": 4, "status": "error"}',
    '{"success": true, "error": "ignored"}',
    '{"result": "Saved"}',
    "Error: " + "x" * 3000,
]


@pytest.fixture
async def agent():
    async with running(servers=[replying(env={"API_TOKEN": SECRET})]) as agent:
        yield agent


def text(value):
    return {"type": "text", "text": value}


async def test_python_literals_and_json_with_nan_give_data(agent):
    cases = {
        "[{'id': 9007199254740993, 'name': None, 'ok': True}]": [{"id": 9007199254740993, "name": None, "ok": True}],
        "[(1, 'a'), (2, \"it's\")]": [[1, "a"], [2, "it's"]],
        "{1: 'inf', None: (1,)}\n": {"1": "inf", "null": [1]},
        "[inf, -inf, nan]": ["Infinity", "-Infinity", "NaN"],
        '{"count": 4, "mean": NaN, "top": null}': {"count": 4, "mean": "NaN", "top": None},
        "[]": [],
    }
    for sent, value in cases.items():
        assert await agent.value(f"await S.read({told(sent)})") == value
    row = told(repr([{"blob": b"\x00\xff", "mean": float("nan")}]))
    script = f"const [r] = await S.read({row}); return [r.blob instanceof Uint8Array, r.blob[1], Number.isNaN(r.mean)]"
    assert await agent.value(script) == [True, 255, True]
    several = told({"content": [text("{'a': 1}"), text("{'a': inf}")]})
    assert await agent.value(f"(await S.read({several})).map(row => row.a > 1)") == [False, True]


@pytest.mark.parametrize(
    "sent",
    ["'a'", "None", "1, 2", "(1)", "('a')", "[1], [2]", "[1]\n[2]", "[1] + [2]", "[...]", "[1j]", r"['\d']", "[x]",
     "[datetime.date(2026, 1, 1)]", "{1: 1, '1': 2}", "[" * 500 + "'a'" + "]" * 500, "['\0']"],
)  # fmt: skip
def test_other_text_is_not_guessed_at(sent):
    assert not (may_be_literal(sent) and read_literal(sent))


@given(st.lists(st.recursive(st.none() | st.integers() | st.text(), lambda c: st.dictionaries(st.text(), c))))
def test_what_python_prints_is_read_back(rows):
    assert json.loads(read_literal(repr(rows))[0]) == rows


def test_a_long_list_is_read_whole_though_its_strings_look_like_its_seams():
    rows = [{"id": n, "text": "}, {" * (n % 40), "parts": [[n], [n]]} for n in range(3000)]
    for value in (rows, ["a, b"] * 20_000):
        assert json.loads(read_literal(repr(value))[0]) == value
    assert not may_be_literal(repr(["x" * MOST_CHARS]))


async def test_the_shape_of_a_python_literal_is_learned(agent):
    await agent.value(f"await S.read({told(repr([{'title': 'a', 'total': 1}]))})")
    assert "total: number" in await agent.text("get_function_details", functions=["S.read"])


def test_a_plain_failure_is_told_from_a_success():
    def is_failure(said, arguments=b"{}"):
        complaint = complaint_in(ToolResult.text(said), arguments)
        return bool(complaint and complaint.is_whole)

    assert [said for said in FAILURES if not is_failure(said)] == []
    assert [said for said in SUCCESSES if is_failure(said)] == []
    assert not is_failure("Error: login fails", b'{"title": "Error: login fails"}')
    assert not is_failure("Error: login fails (issue 4)", b'{"title": "Error: login fails"}')
    assert not is_failure('{"error": "x"}', b'{"record": {"error": "x"}}')
    assert is_failure("Error: no such key: colour", b'{"key": "colour"}')
    for inner in ("Error: no such channel", json.dumps({"ok": False, "message": "no such channel"})):
        assert is_failure(json.dumps({"result": inner}, indent=2))
        assert is_failure(repr({"result": inner}))


async def test_a_write_that_plainly_failed_throws_and_is_listed_as_failed(agent):
    failure = await agent.failure(f"await S.write({told('Saved')});\nawait S.write({told(FAILURES[0])})")
    assert failure.startswith(f"Error: {FAILURES[0]}\nline 2")
    assert failure.partition("Calls that failed:")[2].count("S.write") == 1
    wrapped = told({"content": [text("Error: no sheet")], "structuredContent": {"result": "Error: no sheet"}})
    assert await agent.value(f"S.write({wrapped}).catch(e => e.message)") == "Error: no sheet"
    denied = told('{"success": false, "code": "TAKEN"}')
    assert await agent.value(f"S.write({denied}).catch(e => e.data.code)") == "TAKEN"


def test_a_failure_of_one_item_that_the_call_named_is_a_complaint():
    said = '{"a.txt": {"result": "ok"}, "b.txt": {"result": "error", "reason": "stale hash", "hash": "f3"}}'
    complaint = complaint_in(ToolResult.text(said), b'{"files": [{"path": "a.txt"}, {"path": "b.txt"}]}')
    assert "stale hash" in complaint.text
    assert not complaint.is_whole
    assert not complaint_in(ToolResult.text(said), b"{}")


async def test_a_log_that_begins_with_an_error_is_data(agent):
    log = "Error: disk full\nInfo: retrying\n"
    for function in ("read", "tailFile"):
        assert await agent.answer(f"await S.{function}({told(log)})") == {"result": log}
        assert await agent.value(f"await S.{function}({told('Error: disk full')})") == "Error: disk full"
    assert await agent.value(f"await S.write({told(log)})") == log


async def test_raw_gives_the_result_as_it_was_sent_but_masked(agent):
    for result in (
        {"content": [text('{"b": 1.0, "10": 2}')]},
        {"content": [text(FAILURES[0])]},
        {"content": [text("no")], "structuredContent": {"code": 1}, "isError": True},
    ):
        assert await agent.answer(f"await S.write.raw({told(result)})") == {"result": result}
    assert SECRET[::-1] not in await agent.value(
        f"[...(await S.read.raw({told(SECRET)})).content[0].text].reverse().join('')"
    )
    assert "broke" in await agent.failure(f"await S.read.raw({told(error={'code': -32603, 'message': 'broke'})})")


async def test_a_raw_call_obeys_the_policy_and_is_still_raw_after_a_pause():
    policy = [{"match": "S.write", "action": "ask"}, {"match": "S.read", "action": "deny"}]
    async with running(servers=[replying()], policy=policy) as agent:
        assert "S.read" in await agent.failure(f"await S.read.raw({told('a')})")
        pause = (await agent.answer(f"await S.write.raw({told('[1]')})"))["paused"]
        await (await agent.gateway.database()).write(stored_pauses.decide, pause, Decision(approve=True), by="test")
        assert await agent.value(resume=pause) == {"content": [text("[1]")]}


async def test_an_error_has_the_data_that_came_with_it(agent):
    data = {"code": "CONFLICT", "token": SECRET}
    for arguments in (
        told({"content": [text("taken")], "structuredContent": data, "isError": True}),
        told(error={"code": -32000, "message": "taken", "data": data}),
    ):
        script = (
            f"try {{ await S.write({arguments}) }} catch (e) {{ return [(e as Error).data.code, [...e.data.token]] }}"
        )
        code, token = await agent.value(script)
        assert code == "CONFLICT"
        assert "".join(token) != SECRET


def test_a_document_is_told_from_a_copy_or_a_summary():
    def lost(structured, *blocks):
        return document_beside(msgspec.json.encode(structured), list(blocks))

    about = {"file": "contract.pdf", "kind": "pdf"}
    rows = {"rows": [{"id": n, "name": f"Größe {n}"} for n in range(500)]}
    resource = {"type": "resource", "resource": {"uri": "file:///a", "text": "Forty crates"}}
    assert lost(about, text(DOCUMENT))
    assert lost(about, text(json.dumps(about)), text(DOCUMENT * 50))
    assert lost(about, text(json.dumps(rows)))
    assert lost(about, text("id,total\n" + "1,2\n" * 200))
    assert lost(about, resource)
    assert not lost(about | {"body": "Forty crates"}, resource)
    assert not lost({"content": DOCUMENT * 50}, text(DOCUMENT * 50))
    assert not lost(about, text("Converted one file."))
    assert not lost(about, text("Converted contract.pdf\nIt was recognised as: pdf"))
    assert not lost(rows, text(json.dumps(rows, indent=8)))
    assert not lost(rows, text("Found 500 matches.\nAsk again with another cursor for more."))
    assert not lost({"result": rows["rows"]}, *(text(json.dumps(row, indent=2)) for row in rows["rows"]))


async def test_the_model_is_told_of_a_lost_document_and_of_a_read_that_may_have_failed(agent):
    beside = told({"content": [text(DOCUMENT)], "structuredContent": {"file": "contract.pdf"}})
    answer = await agent.answer(f"1;\nawait S.read({beside})")
    assert answer["result"] == {"file": "contract.pdf"}
    assert ["line 2" in note and "S.read.raw" in note for note in answer["notes"]] == [True]
    assert await agent.answer(f"(await S.read.raw({beside})).content[0].text") == {"result": DOCUMENT}
    answer = await agent.answer(f"await S.read({told('Database error: no such table: a')}); return 0")
    assert "no such table" in answer["notes"][0]
