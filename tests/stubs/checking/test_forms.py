"""Every form is run in the real sandbox, through the gateway."""

import pytest

from tests.support.gateway import running

COUNT = 'console.log("ran");'
ENUM = "enum Unused { A }"  # which makes the compiler rewrite the script
TOO_NEW = "interface Box<in out T> { value: T }"  # for the tree's grammar


@pytest.fixture(scope="module")
async def agent():
    async with running(servers=[]) as agent:
        yield agent


FORMS = [
    "WORK return await 7",
    "WORK const n = 6; n + 1",
    "WORK 7; // the answer",
    "WORK await Promise.resolve(7)",
    "WORK if (1 > 2) 0; else { 7 }",
    "WORK try { JSON.parse('?') } catch { 7 } finally { 0 }",
    "async () => { WORK return 7 }",
    "(async function () { WORK return 7 });",
    "(async () => { WORK return 7 })()",
    "await (async () => { WORK return 7 })();",
    "export default async () => { WORK return 7 }",
    "export default async function () { WORK return 7 }",
    "export default async function task() { WORK return 7 }",
    "export default async function task() { WORK return 7 }\nawait task()",
    "const task = () => { WORK return 7 }\nexport default task",
    "function task() { WORK return 7 }\nexport { task as default }",
    "WORK const answer = 7; export default answer;",
    "export async function run() { WORK return 7 }",
    "export const main = async () => { WORK return 7 }; export { main as other };",
    "async function run() { WORK return 7 }",
    "async function run() { WORK return 7 }\nrun()",
    "async function run() { WORK return 7 }\nrun",
    "async function run() { WORK return 7 }\nvoid run();",
    "async function run() { WORK return 7 }\nreturn await run();",
    "async function run() { WORK return 7 }\nconst result = await run();\nresult",
    "async function run() { WORK return 7 }\nconst result = await run();",
    "main();\nasync function main() { WORK return 7 }",
    "async function main() { WORK return 7 }\nmain().catch(console.error);",
    "async function main() { WORK return 7 }\ntry { await main() } catch (e) { console.error(e) }",
    "function run() { WORK return 6 }\nfunction main() { return run() + 1 }",
    "function main() { WORK return 6 }\nfunction run() { return main() + 1 }",
    "function run(n = 0) { if (n < 7) return again(n); WORK return n }\nfunction again(n) { return run(n + 1) }",
    "const ids = [{ id: 7 }].map(run => run.id);\nfunction run() { WORK return ids[0] }",
    "// run()\nconst note = 'run()', o = { run: 1 };\nfunction run() { WORK return 6 + o.run }",
    "const six = 6;\nconst add = n => n + 1;\nasync function summarise() { WORK return add(six) }",
    "type R = ReturnType<typeof run>;\nfunction run(): number { WORK return 7 }",
    'import type { Thing } from "./things";\nWORK 7',
    "const f = (n: number)\n  : number => n;\nWORK f(7)",
    "function f() { return <T>\n(n: T) => n }\nWORK f()(7)",
    "declare function missing(): void;\nWORK 7",
]


@pytest.mark.parametrize("extra", ["", ENUM, TOO_NEW], ids=["as it is", "rewritten", "too new"])
@pytest.mark.parametrize("form", FORMS)
async def test_each_form_runs_once_and_gives_its_result(agent, form, extra):
    answer = await agent.answer(form.replace("WORK", f"{extra} {COUNT}"))
    assert answer == await agent.answer(f"{COUNT} return 7")


@pytest.mark.parametrize(
    "dress",
    [
        "```\nCODE\n```",
        "```typescript\nCODE\n```\n",
        "\n  ~~~js\nCODE\n  ~~~",
        "````ts title=a.ts\nCODE\n````",
        "```js CODE```",
        "```ts\nCODE",
        "Here's the script:\n\n```ts\nCODE\n```\nIt's `short`.",
        "\ufeff```ts\r\nCODE\r\n```\r\n",
        "#!/usr/bin/env node\nCODE",
        "```\n#!/usr/bin/env -S deno run\nCODE\n```",
        "/*\n```js\nexample()\n```\n*/\nCODE",
        "```js\n/*\n```\n*/\nCODE\n```",
        "// note\u2028CODE",
        "// note\rCODE",
    ],
)
async def test_what_surrounds_a_script_is_ignored(agent, dress):
    assert await agent.value(dress.replace("CODE", "return `a${1}` + '```'.length")) == "a13"


@pytest.mark.parametrize("ending", ["{ a, b }", "{ a: 1, b }", "{ a, b: 2 };", "({ a, b })", "{ ...{ a }, b }"])
async def test_a_script_may_end_with_an_object(agent, ending):
    assert await agent.value(f"const a = 1, b = 2;\n{ending}") == {"a": 1, "b": 2}


async def test_a_result_that_is_printed_is_returned_too(agent):
    answer = await agent.answer("async function run() { return 7 }\nrun().then(console.log).catch(console.error)")
    assert answer == await agent.answer("console.log(7); return 7")


async def test_a_failure_that_is_only_printed_still_fails_the_run(agent):
    failure = await agent.failure("async function main() {\n  throw new Error('no')\n}\nmain().catch(console.error)")
    assert "line 2" in failure


async def test_a_script_that_calls_none_of_its_functions_is_told_so(agent):
    failure = await agent.failure("export async function handler(event) { return event }")
    assert "only declares functions" in failure


async def test_a_spare_helper_is_not_called(agent):
    assert await agent.answer(f"const a = await 1;\nfunction spare() {{ {COUNT} }}") == {"result": None}


@pytest.mark.parametrize("text", ["// @ts-ignore", "a\u2028b\u2029", "/// <reference lib='dom' />", "declare x", "```"])
@pytest.mark.parametrize("extra", ["", ENUM, TOO_NEW])
async def test_strings_are_left_alone(agent, text, extra):
    assert await agent.value(f'{extra}\nreturn "{text}"') == text


@pytest.mark.parametrize("extra", ["", "const n: number = 1", ENUM, TOO_NEW])
@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
async def test_a_failure_gives_the_line_as_it_was_sent(agent, extra, line_break):
    lines = [
        "\ufeff```ts",
        "// 日本語 🚀\u2028const a = 'x\u2028y';\u2029",
        f"{extra}; const text = `two",
        "lines`;",
        "",
        "export async function run() {",
        "  const b = [1, 2].map(x =>",
        "    x); if (b) { throw new Error('here') }",
        "}",
        "```",
    ]
    assert "line 8:" in await agent.failure(line_break.join(lines))
