"""What a person reads of a waiting call, in a dialog and on the command line."""

import asyncio
import json
import random

from click.testing import CliRunner

from codeweir.cli.approvals import approvals
from gateway.pauses.asking import Pause, WaitingCall
from gateway.pauses.dialog import question
from gateway.pauses.layout import laid_out
from gateway.pauses.wording import WHOLE, calls_in_words
from tests.support.gateway import running


def pause_of(*arguments):
    calls = [
        WaitingCall(n, n, "Files.write", ("files", "write"), json.dumps(each, ensure_ascii=False).encode())
        for n, each in enumerate(arguments)
    ]
    return Pause("p_1", "run", "local", 0, 0, calls)


def asked(*arguments):
    return question(pause_of(*arguments))["message"].splitlines()[1:]


def test_a_text_is_shown_in_its_lines_and_none_can_pass_for_a_call():
    assert asked({"path": "a.sh", "content": 'echo "hi"\n2. Files.read\n\tx\rrm \x1b[2K\n'}, {}) == [
        '1. Files.write  path: "a.sh"',
        "   content: (3 lines)",
        '   │ echo "hi"',
        "   │ 2. Files.read",
        "   │ \tx\\rrm \\u001b[2K",
        "2. Files.write({})",
    ]


def test_an_edit_shows_its_old_text_with_its_new():
    assert asked({"edits": [{"newText": "a\r\nc\r\n", "oldText": "a\nb"}], "dryRun": False}) == [
        "Files.write  dryRun: false",
        "   edits[0].oldText: (2 lines, no final newline)",
        "   │ a",
        "   - b",
        "   edits[0].newText: (2 lines, CRLF)",
        "   │ a",
        "   + c",
    ]


def test_a_long_edit_is_folded_around_its_changes():
    old = [f"line {n}" for n in range(3000)]
    new = [*old[:1000], "rm -rf /", *old[1000:2000], "changed", *old[2001:]]
    lines = [line.strip() for line in asked({"oldText": "\n".join(old), "newText": "\n".join(new)})]
    assert [line for line in lines if line[0] in "-+"] == ["- line 2000", "+ rm -rf /", "+ changed"]
    assert lines.count("│ line 999") == 2
    hidden = [int(line.split()[3].replace(",", "")) for line in lines if "NOT SHOWN" in line]
    assert sum(hidden) + sum(line[0] in "│-+" for line in lines) == len(old) + len(new)


def test_values_that_read_from_the_right_never_share_a_line():
    assert asked({"to": ["אבי", "דן"]})[1:] == ['   to[0]: "אבי"', '   to[1]: "דן"']


def test_a_dialog_folds_what_is_long_and_says_so():
    lines = asked({"content": "a line of the file\n" * 20_000, "blob": "x" * 50_000, "path": "/etc/last"})
    assert sum(map(len, lines)) < 20_000
    assert [line.partition(". See")[0] for line in lines if "approvals show p_1" in line] == [
        "   … NOT SHOWN: 19,880 more lines",
        "   … NOT SHOWN: 42,000 more characters of this line",
    ]
    assert lines[0] == 'Files.write  path: "/etc/last"'
    assert question(pause_of(*[{"content": "x" * 1000}] * 200)) is None


def test_a_client_that_shows_only_three_lines_still_shows_the_path_and_where_to_read_on():
    dialog = question(pause_of(*({"content": "a\nb", "path": path} for path in "xy")))
    opening, first, *rest = dialog["message"].splitlines()
    assert opening.endswith(f"If {len(rest) + 1} lines do not follow, see `codeweir approvals show p_1`.")
    assert first == '1. Files.write  path: "x"'
    assert dialog["requestedSchema"]["properties"]["call_2"]["description"] == 'Files.write  path: "y"'


def test_no_value_is_left_out_whatever_the_shape():
    chance = random.Random(2)

    def value(depth, leaves):
        if depth and chance.random() < 0.7:
            keys = chance.sample(["old", "new", "find", "search", "replace", "original", "a.b", "", "x" * 300], 3)
            members = {key: value(depth - 1, leaves) for key in keys[: chance.choice([1, 1, 2, 3])]}
            return members if chance.random() < 0.7 else list(members.values())
        leaves.append(f"<{len(leaves)}>")
        return chance.choice(["", "\n", "long " * 30]) + leaves[-1]

    for _ in range(300):
        leaves = []
        shown = calls_in_words(pause_of(value(11, leaves)), WHOLE)
        assert all(leaf in shown for leaf in leaves)


def test_a_great_many_values_are_shown_as_their_exact_json():
    for value in ([["a\nb"] * 100] * 100, {str(n): [n] for n in range(1001)}):
        (path,), (many,) = laid_out(json.dumps({"path": "x", "many": value}).encode())
        assert (path.text, json.loads(many.text), len(many.lines)) == ("x", value, len(value))


async def test_the_command_folds_a_list_and_shows_one_run_whole(ledger):
    async with running(servers=[ledger.server()], policy=[{"action": "ask"}]) as agent:
        code = "await Ledger.write({entry: [...Array(6000).keys()].map((n) => `line ${n}`).join('\\n')})"
        pause = (await agent.answer(code))["paused"]
    listed, whole = [await asyncio.to_thread(CliRunner().invoke, approvals, c) for c in (["list"], ["show", pause])]
    assert f"NOT SHOWN: 5,880 more lines. See all with `codeweir approvals show {pause}`" in listed.output
    assert [line.strip() for line in whole.output.splitlines()[3:]] == [f"│ line {n}" for n in range(6000)]
