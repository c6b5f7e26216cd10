"""A script's use of a result is judged against what the result was. In each case `r` is read on line 1."""

import json
import sys
from pathlib import Path

import pytest

from tests.gateway.policy.test_approvals import decide
from tests.support.gateway import running

ROWS = '[{"n": 1, "id": 7}, {"n": 2, "id": 8}]'
WRAPPED = [f"```json\n{ROWS}\n```", f"<data>{ROWS}</data>", f"Found 2 rows:\n{ROWS}", '{"n": 1}\n{"n": 2}']
TODOS = [{"id": 1, "title": "a", "status": "completed"}, {"id": 2, "title": "b", "status": "open", "due": "May"}]
RECORD = {"id": 1, "title": "Lease", "body": "text", "bytes": 2048, "owner": None}


@pytest.fixture(scope="module")
def write_log(tmp_path_factory):
    return tmp_path_factory.mktemp("echo") / "writes"


def echo_server(write_log):
    return {
        "name": "S",
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("echo_server.py")), str(write_log)],
    }


@pytest.fixture(scope="module")
async def agent(write_log):
    async with running(servers=[echo_server(write_log)]) as agent:
        yield agent


@pytest.fixture
def written(write_log):
    write_log.write_text("")
    return lambda: [json.loads(line) for line in write_log.read_text().splitlines()]


def script(use, *blocks, function="get"):
    return f"const r = await S.{function}({{ blocks: {json.dumps(blocks)} }});\n{use}"


async def only_note(agent, code):
    (note,) = (await agent.answer(code))["notes"]
    return note


@pytest.mark.parametrize("text", WRAPPED)
@pytest.mark.parametrize(
    "use",
    [
        "return r[0].n",
        "return r.count",
        "return r.map(row => row.n)",
        "const ids = []; for (const row of r) ids.push(row.id); return ids",
        "const { count } = r; return count",
        "const [first] = r; return first",
        "return Object.keys(r)",
        "return Object.entries(r).length",
        "return { ...r }",
        "return [...r]",
        "return r?.[0]?.n",
        "return r.n ?? 0",
        "const total = (rows: any) => rows.total; return total(r)",
    ],
)
async def test_text_used_as_data_fails_with_its_beginning_and_its_call(agent, text, use):
    failure = await agent.failure(script(use, text))
    assert f"S.get gave the text {json.dumps(text[:6])[:-1]}" in failure
    assert "line 2: " in failure


@pytest.mark.parametrize(
    "use", ["r.result[0].n", "r.result.count", "r.result.filter(Boolean)", "Object.keys(r.result)"]
)
async def test_so_does_text_in_a_field(agent, use):
    failure = await agent.failure(script(f"return {use}", {"result": WRAPPED[0]}))
    assert "S.get gave the text" in failure
    assert "in .result" in failure


@pytest.mark.parametrize(
    "use",
    ["r.rows ?? []", "r.modified?.length > 0", 'r.clean ? "yes" : "no"', "Array.isArray(r) ? r : []"],
)
async def test_a_probe_that_does_not_allow_for_text_gets_a_note(agent, use):
    assert "S.get gave the text" in await only_note(agent, script(f"return {use}", WRAPPED[0]))


async def test_lines_of_a_text_are_no_rows(agent):
    assert "S.get gave the text" in await agent.failure(script('return r.split("\\n").map(row => row.n)', WRAPPED[3]))


async def test_a_failure_that_the_script_catches_is_still_told(agent):
    assert "S.get gave the text" in await only_note(agent, script("try { return r.count } catch { return 0 }", "none"))


@pytest.mark.parametrize("text", [*WRAPPED, "Error: no such table"])
@pytest.mark.parametrize(
    "use", ["return r.length", "const count = rows => rows.length; return count(r)", "return [r].map(x => x.length)"]
)
async def test_the_length_of_a_text_that_looks_like_data_or_an_error_gets_a_note(agent, text, use):
    assert (await only_note(agent, script(use, text))).startswith("line 2: S.get gave the text")


@pytest.mark.parametrize(
    ("text", "use", "expected"),
    [
        ("hello", "return [r.length, r[0], [...r].length, r.at(-1), r[99]]", [5, "h", 5, "o", None]),
        ("hello", "let n = 0; for (const c of r) n++; return n", 5),
        ("hello", "return r.items ?? r", "hello"),
        ("hello", "return r.content ? r.content[0].text : r", "hello"),
        ("hello", "return r?.content?.[0]?.text ?? r.text ?? String(r)", "hello"),
        ("hello", 'return typeof r === "string" ? r.length : r.count', 5),
        ("hello", "if (r.error) throw new Error(r.error); return r", "hello"),
        ("Error: disk\nok", 'return [r.split("\\n").length, r.length]', [2, 14]),
        (WRAPPED[0], "return JSON.parse(r.slice(r.indexOf('['), r.lastIndexOf(']') + 1)).map(x => x.n)", [1, 2]),
        (WRAPPED[3], 'return r.split("\\n").map(line => JSON.parse(line).n)', [1, 2]),
        ({"content": ROWS}, "return r.content.length", len(ROWS)),
    ],
)
async def test_honest_uses_of_text_go_on(agent, text, use, expected):
    assert await agent.answer(script(use, text)) == {"result": expected}


@pytest.mark.parametrize(
    "use",
    ["r.length", "r[0]", "r.map(x => x.id)", "[...r]", "Array.from(r)", "r.split(',')", "JSON.parse(r)", "r.slice(1)"],
)
async def test_a_record_used_as_a_list_or_as_text_fails(agent, use):
    failure = await agent.failure(script(f"return {use}", RECORD))
    assert "S.get gave an object with the fields id, title" in failure
    assert "line 2: " in failure


@pytest.mark.parametrize("items", [[], ["alice"], [{"name": "alice"}]])
@pytest.mark.parametrize(
    "use",
    [
        "return r.length",
        "return r[0]",
        "return r.map(x => x)",
        "const all = []; for (const x of r) all.push(x); return all",
        "const [first] = r; return first",
        "const all = []; for (let i = 0; i < r.length; i++) all.push(r[i]); return all",
    ],
)
async def test_a_script_for_several_blocks_is_told_of_one_or_none(agent, items, use):
    answer = await agent.text("execute", code=script(use, *items, function="listNames"))
    assert "[result ?? []].flat()" in answer
    assert "line 2: " in answer


@pytest.mark.parametrize("items", [[], ["a"], [{"a": 1}], ["a", "b"], [{"a": 1}, {"a": 2}]])
async def test_the_advice_for_blocks_works(agent, items):
    code = script("const names = [r ?? []].flat(); return [names.length, ...names]", *items, function="listNames")
    assert await agent.answer(code) == {"result": [len(items), *items]}


@pytest.mark.parametrize(
    "text", ['{"b": 1.0, "10": 2}', '["TODO: fix","b"]', '"quoted"', "42", "null", "None", "{'a': 1}"]
)
@pytest.mark.parametrize("content", ["r", "`${r}`", 'r + ""', "r?.toString() ?? r"])
async def test_a_file_is_copied_exactly_or_not_at_all(agent, written, text, content):
    answer = await agent.text(
        "execute", code=script(f"await S.write({{ content: {content} }})", text, function="readFile")
    )
    assert written() == [{"content": text}] or (not written() and "S.readFile.raw" in answer)


async def test_looking_for_a_name_among_rows_gets_a_note(agent):
    assert "the fields id, title" in await only_note(agent, script('return r.includes("a")', TODOS))
    assert await agent.answer(script('return [r.includes("a"), r.includes("c")]', ["a"])) == {"result": [True, False]}


async def test_searching_a_parsed_record_as_text_gets_a_note(agent):
    assert "S.get.raw" in await only_note(agent, script('return String(r).includes("Lease")', RECORD))


async def test_a_file_that_is_respelt_on_its_way_gets_a_note(agent):
    use = "await S.write({ content: JSON.stringify(r) })"
    assert ".raw" in await only_note(agent, script(use, '{"b": 1.0, "10": 2}', function="readFile"))
    assert "notes" not in await agent.answer(script(use, '{"b": 1}', function="readFile"))


@pytest.mark.parametrize(
    "use",
    [
        'return todos.filter(t => t.state === "completed").length',
        'return todos.filter(({ state }) => state === "completed").length',
        'const done = (t: any) => t["state"] === "completed"; return todos.filter(done).length',
        'const count = (all, key) => all.filter(t => t[key] === "completed").length; return count(todos, "state")',
        "return todos.filter(t => !t.state).length",
        'return todos.map(t => ({ ...t, n: 1 })).filter(t => t.state === "completed").length',
        'return todos.map(t => t.state ?? "none")',
        "return todos.map(t => `${t.state}`)",
    ],
)
@pytest.mark.parametrize(
    "read", ["const { todos } = await S.todos({});", f"const todos = await S.get({{ blocks: [{json.dumps(TODOS)}] }});"]
)
async def test_a_field_that_never_turned_up_gets_a_note(agent, read, use):
    note = await only_note(agent, f"{read}\n{use}")
    assert note.startswith("line 2: .state never turned up")
    assert "title, status" in note


async def test_what_a_script_parses_itself_is_watched_too(agent):
    assert "n, id" in await only_note(
        agent, script("return JSON.parse(r.content).map(x => x.total)", {"content": ROWS})
    )


@pytest.mark.parametrize(
    "use",
    [
        'return r.filter(t => t.due === "May").length',
        "return r.map(t => t.due)",
        "return r.filter(t => t.error).length",
        "if (r[0].error) return r[0].error.message; return 1",
        "return r[0].next ?? null",
        'return "x" in r[0]',
        "return r[0].meta?.page",
        "const { cursor, limit = 5 } = r[0]; return cursor ? 0 : limit",
        "let next; do { next = r[0].next } while (next); return 1",
        "for (const t of r) { t.seen = (t.seen || 0) + 1; t.tags ??= [] } return r",
        "return [Object.getPrototypeOf(r[0]) === Object.prototype, r instanceof Array, structuredClone(r)]",
        "return (await S.todos({})).todos.map(t => t.due)",
        "return { ...r[0].meta, a: 1 }",
        "return r.map(t => (t.id > 1 ? { ...t, late: true } : { ...t })).filter(t => t.late).length",
        'return r[0].ok === false || r[0].outcome === "error" || Boolean(r[0].more)',
        "const byId = r[0]; return [5, 6].map(id => byId[id])",
    ],
)
async def test_a_field_that_did_turn_up_or_is_optional_or_is_probed_gets_none(agent, use):
    assert "notes" not in await agent.answer(script(use, TODOS))


@pytest.mark.parametrize(
    "arguments",
    [
        "{ content: `# Contract\\n${r.markdown}` }",
        '{ content: "KB: " + r.size / 1024 }',
        "{ content: (r.size / 1024).toFixed(1) }",
        '{ content: "x", path: r.missing }',
        "{ rows: [{ a: r.missing }] }",
        '{ content: [r.title, r.missing].join(",") }',
        "{ content: JSON.stringify({ kb: r.size / 1024 }) }",
        "{ content: JSON.stringify({ a: r.missing }) }",
        "{ content: `${r.note} ${r.missing}!` }",
    ],
)
async def test_a_missing_field_is_not_written(agent, written, arguments):
    failure = await agent.failure(script(f"await S.write({arguments})", RECORD | {"note": "x is undefined or NaN."}))
    assert "S.write was not called" in failure
    assert "S.get gave an object with the fields id, title" in failure
    assert written() == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("r.note", "x is undefined or NaN."),
        ("`> ${r.note.slice(0, 14)}`", "> x is undefined"),
        ('"Fix undefined in " + r.title', "Fix undefined in Lease"),
        ('atob("dW5kZWZpbmVkIQ==")', "undefined!"),
        ('r.summary ?? "NaN"', "NaN"),
    ],
)
async def test_text_that_really_holds_the_words_is_written(agent, written, content, expected):
    code = script(
        f"await S.write({{ content: {content}, path: undefined }})", RECORD | {"note": "x is undefined or NaN."}
    )
    assert await agent.answer(code) == {"result": "done"}
    assert written() == [{"content": expected}]


async def test_a_field_that_only_some_rows_have_may_be_left_out_but_not_spelt_undefined(agent, written):
    await agent.answer(script("for (const t of r) await S.write({ path: t.due })", TODOS))
    assert ".due was missing" in await agent.failure(script("await S.write({ path: `by ${r[0].due}` })", TODOS))
    assert written() == [{}, {"path": "May"}]
    assert ".due was missing" in await only_note(agent, script("return r.map(t => `by ${t.due}`)", TODOS))


@pytest.mark.parametrize(
    ("use", "told"),
    [
        ("r.data.items", "S.get gave an object with the fields id, title, body, bytes, owner, which has no .data"),
        ("r.title.map(String)", 'S.get gave the text "Lease" in .title'),
        ("r.bytes.trim()", "S.get gave the number 2048 in .bytes"),
        ("r.owner.login", ".owner is null in what S.get gave"),
        ("[...r.items]", "has no .items"),
        ("Object.keys(r.items)", "has no .items"),
    ],
)
async def test_an_error_says_what_the_value_was(agent, use, told):
    failure = await agent.failure(script(f"return {use}", RECORD))
    assert told in failure
    assert "line 2: " in failure


@pytest.mark.parametrize("test", ['typeof x === "number"', 'typeof x != "number"', "Number.isInteger(x)"])
async def test_a_bigint_that_fails_a_test_for_numbers_gets_a_note(agent, test):
    code = f'const all = JSON.parse("[1767225600123456789, 5]");\nreturn all.filter(x => {test}).length'
    assert (await only_note(agent, code)).startswith("line 2: 1767225600123456789 is past 2^53")
    assert "notes" not in await agent.answer(code.replace("1767225600123456789", "6"))
    assert "notes" not in await agent.answer(code.replace(test, f'{test} || typeof x === "bigint"'))


@pytest.mark.parametrize(
    ("block", "use"),
    [
        ("a\nb\n\n<error>Content truncated. Call again to get more.</error>", 'r.split("\\n").length'),
        ("a\nb… [truncated 40 lines]", 'r.split("\\n").length'),
        ({"rows": [1, 2], "truncated": True}, "r.rows.length"),
        ({"result": '{"rows": [1], "truncated": true, "warning": "Limited"}'}, "JSON.parse(r.result).rows.length"),
    ],
)
async def test_a_result_that_says_it_was_cut_gets_a_note_unless_the_model_sees_that(agent, block, use):
    # The echoed text is in the script, where the word would count as taking notice.
    code = script(f"return {use}", block).replace("truncated", "tr\\u0075ncated")
    assert (await only_note(agent, code)).startswith("line 1: S.get gave only a part of its answer")
    assert "notes" not in await agent.answer(code.replace(use, "r"))
    assert "notes" not in await agent.answer(code.replace(use, 'JSON.stringify(r).includes("truncated")'))


@pytest.mark.parametrize("block", ["a\n10:02 table users truncated", {"rows": [1], "truncated": False}])
async def test_a_whole_result_that_holds_the_word_gets_none(agent, block):
    assert "notes" not in await agent.answer(script("return 1", block).replace("truncated", "tr\\u0075ncated"))


async def test_a_sentence_for_no_items_is_not_counted_as_one_in_silence(agent):
    read = "const r = await S.get({ blocks: [{ content: '\\x4eo matches foun\\x64' }] });\nreturn "
    assert "That means no items" in await only_note(agent, read + 'r.content.split("\\n").filter(Boolean).length')
    for use in ['r.content.split("\\n").filter(l => l.endsWith(".md"))', 'r.content.startsWith("No ") ? [] : 1']:
        assert await agent.answer(read + use) == {"result": []}


async def test_a_default_that_passes_over_the_rows_gets_a_note(agent):
    page = {"range": "A1", "cells": TODOS}
    assert "range, cells" in await only_note(agent, script("return (r.data ?? []).length", page))
    assert "notes" not in await agent.answer(script("return [...r.cells, ...(r.extra ?? [])]", page))


@pytest.mark.parametrize("text", ["r.result", "r.result.slice(1)"])
async def test_a_text_that_is_not_json_is_shown_with_its_call(agent, text):
    failure = await agent.failure(script(f"return JSON.parse({text})", {"result": "{'a': 1}"}))
    assert """S.get gave the text "{'a': 1}" in .result""" in failure


async def test_a_listing_of_several_lines_is_not_called_one_item(agent):
    assert ".flat()" not in await agent.failure(script("return r.map(x => x)", "History:\nfirst\nsecond"))


async def test_a_bare_heading_is_not_taken_for_content_in_silence(agent):
    use = "return r.trim().length > 0"
    assert "means no items" in await only_note(agent, script(use, "Staged changes:\n"))
    assert await agent.answer(script(use, "Staged changes:\n+a")) == {"result": True}


async def test_a_default_for_a_column_that_the_table_lacks_gets_a_note(agent):
    assert ".amount never turned up" in await only_note(agent, script("return r.map(x => x.amount || 0)", ROWS))
    for use in ["x.amount ?? x.n", "x.n - 1 || x.amount || 0"]:
        assert "notes" not in await agent.answer(script(f"return r.map(x => {use})", ROWS))


@pytest.mark.parametrize(("table", "rows"), [({"rows": [[7]]}, "r.rows"), ([[7]], "r")])
async def test_a_row_that_is_a_list_read_by_name_gets_a_note(agent, table, rows):
    assert ".n never turned up" in await only_note(agent, script(f"return {{ all: {rows}[0].n }}", table))
    assert await agent.answer(script(f"return {rows}.flat().concat({rows}[0][0])", table)) == {"result": [7, 7]}


@pytest.mark.parametrize("literal", ['"7"', "true"])
async def test_a_comparison_that_can_never_hold_gets_a_note(agent, literal):
    code = script(f"return r.filter(x => x.id === {literal}).length", ROWS)
    assert "S.get gave the number 7 in .id" in await only_note(agent, code)
    for instead in ["9", f"{literal} || x.id === 9"]:
        assert await agent.answer(code.replace(f"=== {literal}", f"=== {instead}")) == {"result": 0}


async def test_a_function_turned_into_text_is_as_it_was_written(agent):
    source = 'function f(all) { for (x of all) if (typeof x === "number") return [...all][0] + all.length; ({...f}) }'
    assert await agent.value(f"{source}\nreturn [f.toString(), `${{f}}`, f([1])]") == [source, source, 2]


async def test_so_is_one_in_a_script_with_a_long_integer(agent):
    assert await agent.value("const id = 1767225600123456789; return (x => x + 1).toString()") == "x => x + 1"


async def test_a_script_that_the_compiler_rewrites_keeps_its_lines(agent):
    code = script("enum Kind {\n A,\n B }\n\nreturn r.filter(t => t.state === Kind.A).length", TODOS)
    assert (await only_note(agent, code)).startswith("line 6: ")


async def test_watching_goes_on_after_a_pause(write_log):
    use = 'const a = r[0].state;\nawait S.write({ content: "x" });\nreturn [a, r[0].owner]'
    async with running(servers=[echo_server(write_log)], policy=[{"match": "S.write", "action": "ask"}]) as agent:
        paused = await agent.answer(script(use, TODOS))
        await decide(agent, paused["paused"])
        notes = (await agent.answer(resume=paused["paused"]))["notes"]
    assert [note[:14] for note in notes] == ["line 2: .state", "line 4: .owner"]


HISTORY = "History:\nCommit: b639\nAuthor: Bob Ray\nMessage: fix: a crash\nstatus=200 took 15ms, latest"
LINES = 'r.split("\\n")'


def hidden(use, block, function="get"):
    """The block is sent in escapes, so that its words do not count as the script's."""
    text = block if isinstance(block, str) else json.dumps(block)
    escaped = "".join(f"\\u{ord(character):04x}" for character in text)
    return f'const r = await S.{function}({{ blocks: ["{escaped}"] }});\n{use}'


@pytest.mark.parametrize(
    ("use", "line"),
    [
        ("return [...r.matchAll(/^Author: (.+) <.*>$/gm)].map(m => m[1])", "Author: Bob Ray"),
        ("return r.match(/commit: (\\d+)$/)?.[1] ?? null", "Commit: b639"),
        ("const by = /Author:\\t(.*)/; return by.exec(r)", "Author: Bob Ray"),
        (f'return {LINES}.filter(l => l.startsWith("fix:")).length', "Message: fix: a crash"),
        (f"let n = 0; for (const l of {LINES}) if (/^fix/.test(l)) n++; return {{ n }}", "Message: fix: a crash"),
    ],
)
async def test_a_pattern_that_just_misses_the_layout_gets_a_note(agent, use, line):
    note = await only_note(agent, hidden(use, HISTORY))
    assert note.startswith("line 2: ")
    assert note.endswith(f'never matched, though S.get gave the line "{line}".')


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("[...r.matchAll(/^Author: (.+)$/gm)].map(m => [m[1], 0])", [["Bob Ray", 0]]),
        ("[r.match(/Author: (.+) </)?.[1] ?? r.match(/Author: (.+)/)[1], 0]", ["Bob Ray", 0]),
        ("[r.match(/^Commit: (.+)$/m)[1], ...r.matchAll(/^Merge: (.+)$/gm), 0]", ["b639", 0]),
        ("[Number(r.match(/Commit: (x)?/).length), Number(/^Author/m.test(r)), 0]", [2, 1, 0]),
        ("[r].map(text => [Number(/^Author/m.test(text)), 0])", [[1, 0]]),
        ("r.match(/^Author: Cy (.+)/m)", None),
        ("r.match(/status=(5\\d\\d)/)", None),
        ("r.match(/status=([45]\\d\\d)/)", None),
        ("r.match(/took (\\d{4,})ms/)", None),
        ('r.startsWith("Commit")', False),
        (f'{LINES}.filter(l => l.includes("revert")).length', 0),
        (f'{LINES}.filter(l => !l.startsWith("fix")).length - 5', 0),
        ("[[r][0].match(/Commit: (.*)/)[1], Number({ ...[r] }[0].length > 0)]", ["b639", 1]),
    ],
)
async def test_a_pattern_that_matches_or_rightly_finds_nothing_gets_none(agent, use, expected):
    assert await agent.answer(hidden(f"return {use}", HISTORY)) == {"result": expected}


@pytest.mark.parametrize(
    "use",
    [
        "r.split(/^commit /m).filter(Boolean).length",
        'r.split("\\ncommit ").length',
        'r.split("commit ", 2)[1] ?? "none"',
        "r.split(/\\n(?=commit [0-9a-f]+)/).length",
        "r.match(/^commit /gm)?.length ?? 0",
        'r.slice(r.indexOf("commit ") + 7)',
        '(() => { const at = r.lastIndexOf("commit:"); return r.slice(at) })()',
        "r.slice(r.search(/^commit /m))",
    ],
)
async def test_a_cut_at_words_that_the_text_spells_otherwise_gets_a_note(agent, use):
    note = await only_note(agent, hidden(f"return {use}", HISTORY))
    assert note.startswith("line 2: ")
    assert note.endswith('never matched, though S.get gave the line "Commit: b639".')


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("r.split(/^Commit: /m).length", 2),
        ('r.split("\\nHistory:").length', 1),
        ('r.split("Merge: ").length', 1),
        ('r.split("COMMIT").length - 1', 0),
        ('r.split("Commit: ", 1)', ["History:\n"]),
        ("r.match(/^FIX/gm)", None),
        ('r.indexOf("commit ") >= 0', False),
        ('(() => { const at = r.indexOf("commit "); return at < 0 ? "none" : r.slice(at) })()', "none"),
        (f'{LINES}[1].indexOf("Commit: ")', 0),
        ('Math.max(r.split("commit: ").length, r.split("Commit: ").length)', 2),
    ],
)
async def test_a_cut_that_holds_or_allows_for_absence_gets_none(agent, use, expected):
    assert await agent.answer(hidden(f"return {use}", HISTORY)) == {"result": expected}


@pytest.mark.parametrize(
    ("text", "use", "made"),
    [
        ("+5.5h", "Number(r.v)", "Number makes NaN"),
        ("=SUM(A1:A3)", "Number(r.v) || 0", "Number makes NaN"),
        ("$12", "parseFloat(r.v) || 0", "parseFloat makes NaN"),
        ("1,200", "parseInt(r.v, 10)", "parseInt makes 1"),
    ],
)
async def test_a_number_that_is_lost_in_conversion_gets_a_note(agent, text, use, made):
    assert await only_note(agent, script(f"return {use}", {"v": text})) == f'line 2: {made} of "{text}", from S.get.'


@pytest.mark.parametrize(
    ("text", "use", "expected"),
    [
        ("n/a", "Number(r.v) || 0", 0),
        ("5.5h", "parseFloat(r.v)", 5.5),
        ("2026-01-02", "Number(r.v) || r.v", "2026-01-02"),
        ("5h", "Number.isNaN(Number(r.v))", True),
        ("7", 'Number(...[r.v]) + (Number("5x".toUpperCase()) || 0)', 7),
    ],
)
async def test_a_conversion_that_allows_for_its_text_gets_none(agent, text, use, expected):
    assert await agent.answer(script(f"return {use}", {"v": text})) == {"result": expected}


async def test_data_that_a_caught_error_made_empty_gets_a_note(agent):
    def parsing(otherwise):
        use = f"let d; try {{ d = JSON.parse(r.result) }} catch {{ d = {otherwise} }}\nreturn [d.sheets ?? d, 0]"
        return script(use, {"result": "{'sheets': ['a']}"})

    assert (await only_note(agent, parsing("{}"))).startswith("line 2: JSON.parse failed, and the error was caught")
    assert await agent.answer(parsing("JSON.parse(r.result.replaceAll(`'`, `\"`))")) == {"result": [["a"], 0]}
    assert "notes" not in await agent.answer(parsing("{ text: r.result }"))


@pytest.mark.parametrize("use", ['r[0]?.n ?? r[0]?.["COUNT(*)"] ?? 0', "r[0].n ?? r[0].total ?? 0"])
async def test_guesses_at_a_name_that_all_miss_get_a_note(agent, use):
    notes = (await agent.answer(script(f"return {use}", [{"count(*)": 3}])))["notes"]
    assert "with the fields count(*)" in notes[0]
    assert await agent.answer(script(f"return {use}", [{"total": 3, "COUNT(*)": 3}])) == {"result": 3}


async def test_a_row_that_is_a_list_is_not_taken_for_a_bare_value(agent):
    table = {"columns": ["name", "id"], "rows": [["a", 7]]}
    assert "are lists, so .id is [1]" in await only_note(agent, script("return r.rows.map(x => x.id ?? x)", table))
    assert await agent.answer(script("return r.rows.map(x => x.id ?? x[1] ?? x)", table)) == {"result": [7]}


@pytest.mark.parametrize(
    "block", [{"content": "a.md:\nA\n\n---\nb.md: Error - no such file"}, {"content": "A", "failed": ["b.md"]}]
)
async def test_a_batch_that_failed_in_part_gets_a_note(agent, block):
    use = 'return r.content.includes("B")'
    note = await only_note(agent, hidden(use, block, "readMultiple"))
    assert note.startswith("line 1: S.readMultiple failed in part")
    assert "b.md" in note
    assert "notes" not in await agent.answer(hidden("return r", block, "readMultiple"))
    assert "notes" not in await agent.answer(hidden(use, block))


async def test_a_log_in_a_batch_is_no_failure(agent):
    assert "notes" not in await agent.answer(hidden("return 1", "a.log:\ndb: Error - disk\n", "readMultiple"))


async def test_a_cut_result_that_the_script_drops_gets_none(agent):
    code = hidden("return 1", "a… [truncated 40 lines]")
    assert "only a part" in await only_note(agent, code)
    assert await agent.answer(code.removeprefix("const r = ")) == {"result": 1}


async def test_sifting_one_text_does_not_excuse_taking_a_heading_for_content(agent):
    def sifting(text):
        return f'{text}.split("\\n").filter(l => l.startsWith("+")).length'

    other = sifting('"+a"')
    assert "no items" in await only_note(agent, hidden(f"return [r.trim().length > 0, {other}]", "Staged changes:\n"))
    assert await agent.answer(hidden(f"return {sifting('r')} > 0", "Staged changes:\n")) == {"result": False}


async def test_a_function_that_reads_text_is_turned_into_text_as_it_was_written(agent):
    source = "t => [Number(t), t.match(/size (.)/), ...t.matchAll(/size (.)/g)]"
    assert await agent.value(f"return String({source})") == source


@pytest.mark.parametrize(
    "use",
    [
        "[...r.matchAll(/^Merge: (.+)$/gm)]",
        "[...r.matchAll(/^([0-9a-f]+) (.+)$/gm)].length",
        f'{LINES}.filter(l => l.startsWith("* ")).length',
        f"{LINES}.flatMap(l => /(\\w+)\\t(\\w+)\\t(GET|PUT)/.exec(l) ?? [])",
    ],
)
async def test_an_empty_answer_from_a_text_that_no_pattern_fitted_shows_the_text(agent, use):
    note = await only_note(agent, hidden(f"return {use}", HISTORY))
    assert note.endswith(f"never matched. Check the format: S.get gave {json.dumps(HISTORY)}.")


async def test_a_file_may_lack_what_is_sought_but_not_the_shape_of_its_lines(agent):
    for use in ["[...r.matchAll(/^Merge: (.+)$/gm)]", f'{LINES}.filter(l => l.startsWith("#"))']:
        assert await agent.answer(hidden(f"return {use}", HISTORY, "readFile")) == {"result": []}
    shape = "return [...r.matchAll(/^(\\d+),(.+)$/gm)]"
    assert "Check the format" in await only_note(agent, hidden(shape, HISTORY, "readFile"))
    assert await agent.answer(hidden(shape, "No rows found", "readFile")) == {"result": []}


@pytest.mark.parametrize(
    "use", ['r.slice(r.indexOf("Totals"))', 'r.split("Totals").pop()', 'r.split("Totals")[1] ?? r']
)
async def test_a_cut_at_a_word_that_is_not_there_gets_a_note(agent, use):
    assert '"Totals" never matched' in await only_note(agent, hidden(f"return {use}", HISTORY, "readFile"))
    assert "notes" not in await agent.answer(hidden(f"return {use}", f"{HISTORY}\nTotals 3", "readFile"))


@pytest.mark.parametrize("use", ['r.split("Totals")[0]', 'r.indexOf("Totals")', 'r.slice(r.lastIndexOf("/") + 1)'])
async def test_a_cut_that_does_as_well_without_its_mark_gets_none(agent, use):
    assert "notes" not in await agent.answer(hidden(f"return {use}", HISTORY))


@pytest.mark.parametrize(
    "use",
    [
        "let n = 0; for (const t of r) if (t.done) n++; return n",
        "const open = []; for (const t of r) { if (t.done) continue; open.push(t.id) } return open",
        'return r.map(t => (t.done ? "x" : "-") + t.title)',
        "return r.filter(t => t.done !== undefined).length",
        'return r.filter(t => t.done?.includes("May")).length',
    ],
)
async def test_a_flag_that_no_row_has_gets_a_note(agent, use):
    assert (await only_note(agent, script(use, TODOS))).startswith("line 2: .done never turned up")
    assert "notes" not in await agent.answer(script(use.replace(".done", ".due"), TODOS))


@pytest.mark.parametrize(
    "use",
    [
        'let n = 0; for (const t of r) if (t.done || t.status === "x") n++; return n',
        "let n = 0; for (const t of r) if (t.error || t.children) n++; return n",
        "const all = []; for (const t of r) all.push(t.tag ? t.title + t.tag : t.title); return all",
        "let n = 0; for (const t of (await S.todos({})).todos) if (t.due) n++; return n",
    ],
)
async def test_a_flag_with_another_way_or_that_is_often_absent_gets_none(agent, use):
    assert "notes" not in await agent.answer(script(use, TODOS))


@pytest.mark.parametrize("use", ["r.count ?? 0", "(r.items ?? []).length"])
async def test_an_empty_default_beside_an_unread_value_of_its_kind_gets_a_note(agent, use):
    use = f"return [r.title, {use}]"
    assert "total, names" in await only_note(agent, script(use, {"title": "a", "total": 1, "names": ["b"]}))
    assert await agent.answer(script(use, {"title": "a", "id": 1, "names": []})) == {"result": ["a", 0]}


@pytest.mark.parametrize("text", ["[FILE] a\n[FILE] b", ROWS])
async def test_the_length_of_a_listing_in_a_field_gets_a_note(agent, text):
    use = "return r.content.length"
    assert "counts its characters" in await only_note(agent, script(use, {"content": text}, function="listNames"))
    assert await agent.answer(script(use, {"content": text}, function="readFile")) == {"result": len(text)}


async def test_a_dropped_answer_that_nothing_was_found_gets_a_note(agent):
    code = hidden("return 1", "No occurrences of 'a b' found.")
    assert "S.get may have done nothing" in await only_note(agent, code.removeprefix("const r = "))
    assert await agent.answer(code) == {"result": 1}


async def test_a_flag_that_is_missing_beside_an_unread_one_gets_a_note(agent):
    use = 'return r.completed ? "closed" : "open"'
    assert "the fields id, done" in await only_note(agent, script(use, {"id": 1, "done": True}))
    assert await agent.answer(script(use, {"id": 1, "success": True})) == {"result": "open"}


async def test_words_that_matched_do_not_vouch_for_a_pattern_of_marks(agent):
    def listing(other):
        return hidden(f'return ["x"].map(() => [{other}, {LINES}.filter(l => l.startsWith("??"))])', "new: a\n M b")

    assert "Check the format" in await only_note(agent, listing("r.match(/new: (.)/)[1]"))
    assert "notes" not in await agent.answer(listing(f'{LINES}.filter(l => l.startsWith(" M"))'))


@pytest.mark.parametrize("index", ['head.indexOf("Quantity")', 'head.findIndex(name => name === "Quantity")'])
async def test_a_column_that_the_heading_lacks_gets_a_note(agent, index):
    table = [["Item", "Units"], ["a", 2]]
    use = f"const [head, row] = r; const at = {index};"
    assert 'The list: "Item, Units"' in await only_note(agent, script(f"{use} return row[at] ?? 1", table))
    for check in ("at < 0", "-1 === at"):
        assert await agent.answer(script(f"{use} return {check} ? 0 : row[at]", table)) == {"result": 0}


async def test_a_value_that_the_rows_spell_otherwise_gets_a_note(agent):
    def counting(status):
        return hidden(f'return r.filter(t => t.status === "{status}").length', TODOS)

    for status in ("Completed", "complete"):
        assert 'S.get gave the text "completed" in .status' in await only_note(agent, counting(status))
    assert await agent.answer(counting("failed")) == {"result": 0}


@pytest.mark.parametrize(
    "said", ["Document a.docx does not exist", "Paragraph not found (by index or text).", "Invalid row index: 7"]
)
async def test_a_call_that_is_turned_down_in_a_sentence_gets_a_note(agent, said):
    assert await only_note(agent, hidden("return 1", said)) == f"line 1: S.get may have failed. It answered: {said}"
    assert await agent.answer(hidden("return r", said)) == {"result": said}
    assert await agent.answer(hidden("return 1", said, "readFile")) == {"result": 1}


async def test_columns_that_were_never_parted_show_the_text(agent):
    use = f'return {LINES}.map(l => l.split("\\t")).filter(cells => cells.length === 2)'
    assert "Check the format" in await only_note(agent, hidden(use, "a\n1\nb\n2", "readFile"))
    assert await agent.answer(hidden(use, "a\t1\t2", "readFile")) == {"result": []}


async def test_a_probe_of_a_bare_value_in_a_row_gets_a_note(agent):
    assert ".length never turned up" in await only_note(agent, script("return r.map(x => x.id?.length ?? 0)", ROWS))
    assert await agent.answer(script("return r.map(x => x.id?.length ?? x.id)", ROWS)) == {"result": [7, 8]}


@pytest.mark.parametrize("text", ["Found 2 files:\na\nb", "a\nb\n\nTotal: 2 files\nSize: 4 B"])
async def test_a_heading_or_total_that_is_counted_as_an_item_gets_a_note(agent, text):
    use = f"return {LINES}.length"
    assert "Not every line" in await only_note(agent, hidden(use, text, "listNames"))
    assert "notes" not in await agent.answer(hidden(use, text, "readFile"))
    assert await agent.answer(hidden(use, "a\nb", "listNames")) == {"result": 2}


@pytest.mark.parametrize(
    "test",
    [
        "new Set(r.orders.map(o => o.user)).has(u.id)",
        "new Map(r.orders.map(o => [o.user, o])).get(u.id)",
        "r.orders.map(o => o.user).includes(u.id)",
        "r.orders.some(o => o.user === u.id)",
    ],
)
async def test_a_join_of_numbers_with_their_text_gets_a_note(agent, test):
    def joining(user):
        return script(f"return r.users.filter(u => {test}).length", {"users": [{"id": 7}], "orders": [{"user": user}]})

    assert "the number 7" in await only_note(agent, joining("7"))
    assert await agent.answer(joining("8")) == {"result": 0}
    assert await agent.answer(joining(7)) == {"result": 1}


@pytest.mark.parametrize("use", ["30 + r.v", "r.v + 30", "Array(40).fill(r).reduce((sum, x) => sum + x.v, 0)"])
async def test_a_number_in_text_that_is_joined_for_added_gets_a_note(agent, use):
    assert "joined by +, not added" in await only_note(agent, script(f"return {use}", {"v": "12.5"}))
    assert "notes" not in await agent.answer(script(f"return {use}", {"v": 12.5}))


@pytest.mark.parametrize("use", ["[r.v, r.id, 1 + 1]", "(+r.v).toFixed(2)", "`${+r.v * 10}`", '"0" + r.v'])
async def test_a_number_that_is_meant_as_text_gets_none(agent, use):
    assert "notes" not in await agent.answer(script(f"return {use}", {"v": "12", "id": "3012"}))


async def test_a_choice_of_words_in_another_layout_gets_a_note(agent):
    use = "return [...r.matchAll(/\\[(ERROR|WARN)\\] (\\w+)/g)]"
    assert '"10:01 WARN db"' in await only_note(agent, hidden(use, "10:00 INFO api\n10:01 WARN db", "readFile"))
    assert await agent.answer(hidden(use, "10:00 [INFO] api\n", "readFile")) == {"result": []}


async def test_a_gap_that_a_table_spells_out_gets_a_note(agent):
    use = f'return {LINES}.map(l => l.split("|")).filter(cells => !cells[2].trim())'
    assert "a cell reads NaT" in await only_note(agent, hidden(use, "| a | 1 |\n| b | NaT |"))
    assert await agent.answer(hidden(use, "| a | 1 |\n| b | 2 |")) == {"result": []}


async def test_guesses_that_leave_a_value_undefined_get_a_note(agent):
    use = "return r.map(x => ({ at: x.line ?? x.row }))"
    assert ".row never turned up" in await only_note(agent, script(use, [{"line": None}]))
    assert await agent.answer(script(use, [{"line": None}, {"row": 2}])) == {"result": [{}, {"at": 2}]}


async def test_a_message_in_place_of_the_data_gets_a_note(agent):
    block = {"status": "task_not_found", "message": "No such task"}
    assert "status, message" in await only_note(agent, script("return r.task?.done ?? false", block))
    assert "notes" not in await agent.answer(script("return r.task?.done ?? r.message", block))


async def test_numbers_that_are_ordered_as_text_get_a_note(agent):
    use = "return r[0].v < r[1].v"
    assert '"1485" is less than "960"' in await only_note(agent, hidden(use, [{"v": "960"}, {"v": "1485"}]))
    for pair in (["120", "960"], [960, 1485], ["2026-01-31", "2026-02-01"]):
        assert await agent.answer(hidden(use, [{"v": v} for v in pair])) == {"result": True}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id,paid\n1,false", "CSV.parse(r)"),
        ("id: 1\npaid: false", f'[Object.fromEntries({LINES}.map(l => l.split(": ")))]'),
    ],
)
async def test_false_as_text_is_not_taken_for_true_in_silence(agent, text, rows):
    use = f"return {rows}.filter(x => x.paid).length"
    assert '.paid is the text "false"' in await only_note(agent, hidden(use, text))
    assert await agent.answer(hidden(use.replace("x.paid", 'x.paid === "true"'), text)) == {"result": 0}


@pytest.mark.parametrize("test", ["u.isAdmin", "u.isAdmin === true", "u.isAdmin ? 1 : 0"])
async def test_a_flag_that_is_set_on_no_row_gets_a_note_only_if_another_field_tells_of_it(agent, test):
    use = f"return r.filter(u => {test}).length"
    member = {"name": "a", "role": "member", "status": "new", "verified": True}
    assert await agent.answer(script(use, [member, member | {"status": "old"}])) == {"result": 0}
    for other in ({"role": "admin"}, {"verified": False}):
        assert ".isAdmin never turned up" in await only_note(agent, script(use, [member, member | other]))


async def test_a_flag_one_level_down_is_judged_as_one_of_the_row(agent):
    nodes = [{"id": 1, "properties": {"status": "pending"}}, {"id": 2, "properties": {"status": "completed"}}]
    assert await agent.answer(script("return r.filter(n => n.properties.urgent)", nodes)) == {"result": []}
    assert ".done never turned up" in await only_note(agent, script("return r.filter(n => n.properties.done)", nodes))


async def test_a_package_may_have_no_development_dependencies(agent):
    use = "return Object.keys(r.devDependencies ?? {})"
    assert await agent.answer(script(use, {"name": "x", "dependencies": {"a": "1"}})) == {"result": []}


@pytest.mark.parametrize(
    ("function", "block", "use"),
    [
        ("search", [5, 6, 7], "r.length"),
        ("search", {"rows": [5, 6, 7]}, "r.rows.reduce((a, b) => a + b)"),
        ("log", "Commit: a\nCommit: b\nCommit: c", "{ commits: r.match(/Commit/g).length }"),
    ],
)
async def test_a_list_that_stops_at_its_default_limit_gets_a_note(agent, function, block, use):
    code = hidden(f"return {use}", block, function) if isinstance(block, str) else script(f"return {use}", block)
    code = code.replace("S.get", f"S.{function}")
    assert f"line 1: S.{function} gave 3 items, which is its default " in await only_note(agent, code)
    argument = "limit" if function == "search" else "max_count"
    assert "notes" not in await agent.answer(code.replace("({ ", f"({{ {argument}: 3, ", 1))


@pytest.mark.parametrize(
    ("block", "use"),
    [
        ([5, 6], "r.length"),
        ("Commit: a\nCommit: b", "r.match(/Commit/g).length + 1"),
        ([5, 6, 7], "r[0]"),
        ([5, 6, 7], "r.map(n => n * 2)"),
        ({"rows": [5, 6, 7], "total": 3}, "r.rows.length"),
        ({"rows": [5, 6, 7], "next": None}, "r.rows.length"),
    ],
)
async def test_a_list_that_is_whole_or_is_not_taken_for_all_gets_none(agent, block, use):
    assert "notes" not in await agent.answer(script(f"return {use}", block, function="search"))


async def test_the_number_of_rows_is_not_taken_for_a_count_in_silence(agent):
    table = {"columns": ["Count"], "rows": [[739]], "rowCount": 1}
    assert "Its cell has the count, 739" in await only_note(agent, script("return r.rowCount", table))
    assert await agent.answer(script("return r.rowCount ? r.rows[0][0] : 0", table)) == {"result": 739}
    assert await agent.answer(script("return r.rowCount", table | {"columns": ["country"]})) == {"result": 1}
    later = "return (await S.get({ blocks: [{ rows: [[5], [6]], rowCount: 2 }] })).rowCount"
    assert await agent.answer(script(later, table)) == {"result": 2}


async def test_a_table_with_a_blank_heading_gets_a_note(agent):
    use = f'return {LINES}.slice(2).map(l => l.split("|")[1].trim())'
    rows = "| Item | Price |\n| Anvil | 52 |"
    assert 'first row is "| Item' in await only_note(agent, hidden(use, f"|  |  |\n| --- | --- |\n{rows}"))
    assert "notes" not in await agent.answer(hidden(f"{use}.slice(1)", f"|  |  |\n| --- | --- |\n{rows}"))
    assert await agent.answer(hidden(use, rows.replace("\n", "\n|---|---|\n"))) == {"result": ["Anvil"]}


async def test_the_hour_of_a_time_from_another_zone_gets_a_note(agent):
    use = "return new Date(r.at).getHours()"
    assert "gives 9 for 2026-03-01T18:00:00+09:00" in await only_note(
        agent, script(use, {"at": "2026-03-01T18:00:00+09:00"})
    )
    for at in ("2026-03-01T09:00:00Z", "2026-03-01T09:00:00+00:00"):
        assert await agent.answer(script(use, {"at": at})) == {"result": 9}
