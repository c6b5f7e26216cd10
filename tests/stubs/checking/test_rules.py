"""What the corpus in tests/scripts does not reach."""

import dataclasses

import pytest

from stubs.checking import quote_line
from tests.support.checking import API, api_of

READ = 'await Files.readFile({ path: "a" })'


@pytest.mark.parametrize(
    "script",
    [
        "if (Files.optional) await Files.optional()",
        "await Files.optional?.()",
        'if ("optional" in Files) await Files["optional"]()',
        'typeof fetch === "function" ? fetch("a") : 0',
        "class Files { static a() {} }; Object.assign(Files, { b() {} }); Files.b()",
        "const Files = { other: () => ({ x: 1 }) }; Files.other().x",
        "await Files.ping({}); await Files.ping()",
        'await Files.readFile({ path: "a", mode: "@ts-ignore" })',
        'await Files.readFile({ path: "a", options: { other: 1, line2: "b", date: "c" } })',
        'const rest = { path: "a" }; let mode = "text"; await Files.readFile({ ...rest, mode })',
        'const key = "pa" + "th"; await Files.readFile({ [key]: "a" })',
        f"const r = {READ}; r.undeclared; r.site",
        f"const r = {READ}; r.contents || r",
        f"const r = {READ}; r.contents ?? r.content",
        f'const r = {READ}; "contents" in r && r.contents',
        "const own = { content: 1 }; own.contents",
        "const p = Files.ping(); if (p) await p; p instanceof Promise",
        "const p = Files.ping(); p.label = 1; p.label",
        "const tag = async (_, p) => await p; tag`${Files.ping()}`",
        "!async function () { await Files.ping() }()",
        "const load = async () => 1; const p = load(); if (p) await p; if (await load()) 1",
        "let check = async () => 1; check = () => false; if (check()) 1",
        "const pool = { async filter(test) { return await test() } }; await pool.filter(async () => true)",
        "const ok = await Promise.all([1].map(async () => true)); [1].filter((_, i) => ok[i])",
        "const x: Unknown<typeof missing> = 1",
        "",
    ],
)
async def test_what_can_work_is_let_through(checker, script):
    assert (await checker.check(script, API)).javascript


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("Github.search({})", "Github is unavailable: it needs a login"),
        ("github.search({})", "Did you mean Github? It is unavailable: it needs a login"),
        ("tools.Files.ping()", "Write Files with nothing before it"),
        ("Files.erase({})", "Files.erase is unavailable: a policy denies it"),
        ('Files.readFile({ path: "é🚀", options: { encodng: "a" } })', "Did you mean 'encoding'?"),
        ('Files.readFile({ path: "a", closed: { other: 1 } })', "has no argument 'other'"),
        ('Files.readFile({ path: "a", ranges: { start: 1 } })', "an array here"),
        ('Files.readFile({ path: "a", ranges: [{ start: "1" }] })', "'start' must be number, not string"),
        ('Files.readFile({ path: "a", ranges: [1].map(n => ({ strat: n })) })', "Did you mean 'start'?"),
        ('Files.readFile({ path: "a", ranges: [1].map(n => ({ start: "1" })) })', "'start' must be number"),
        ("Files.readFile([1])", "one object"),
        ("const p = Files.ping(); JSON.stringify(p)", "Missing await"),
        ('Files.ping() === "pong"', "Missing await"),
        ("Files.ping() + 1", "Missing await"),
        ("const found = Files.ping(); if (!found) throw 1", "Missing await"),
        ("await Files.ping()\n[1].forEach(console.log)", "End the statement with `;`"),
        ("async function exists() {}\nif (exists()) 1", "line 2: Missing await"),
        ("const exists = async () => false; const ok = exists(); ok ? 1 : 2", "Missing await"),
        ("[1].filter(async (n) => n > 1)", "filter does not await"),
        ("async function isOld(n) {}\n[1].some(isOld)", "line 2: some does not await"),
        ('Files.readFile("a")', "Pass { path: string;"),
        ('callTool("files", "ping")', "Namespace.fn("),
        ("new AbortController()", "Promise.race"),
        ("const a = \u201cb\u201d", "straight quotes"),
        (r"const a = 1;\nreturn a", "escaped twice"),
        ('return f"{1} rows"', "Python"),
        ("return [n * 2 for n in rows]", "Python"),
        ("export * from 'fs'", "cannot import"),
        ("```js\n1\n```\nand\n```js\n2\n```", "several code fences"),
        ("def f(x):\n    return x", "Python"),
        ("(" * 5000 + "1" + ")" * 5000, "nested more than 1000"),
    ],
    ids=lambda value: value[:40],
)
async def test_a_refusal_names_its_cause(refusal, script, message):
    assert message in str(await refusal(script))


@pytest.mark.parametrize(
    "attempt",
    [
        "// @ts-nocheck",
        "// @ts-ignore",
        "/* @ts-expect-error */",
        "interface Box<in out T> {} /// @ts-ignore",
        '/// <reference no-default-lib="true" />',
        "declare namespace Files { function nope(): void }",
        "declare global { var Files: any }",
        "export declare const Files: any;",
    ],
)
async def test_the_check_cannot_be_turned_off(refusal, attempt):
    (problem,) = (await refusal(f"{attempt}\nconst f = Files.nope;")).problems
    assert (problem.line, problem.message) == (2, "There is no function Files.nope.")


@pytest.mark.parametrize("script", ["})(); (async () => {", "}); namespace Files { export var a }; (() => {", "1 /*"])
async def test_a_script_cannot_leave_its_wrapper(refusal, script):
    assert "line 1: Syntax error" in str(await refusal(script))


async def test_other_objections_are_hints(checker):
    script = await checker.check('const o = {}; o.a = 1;\n"a".toUppercase()', API)
    assert [(hint.line, "toUpperCase" in hint.message) for hint in script.hints] == [(2, True)]


async def test_a_hint_about_overloads_gives_the_cause(checker):
    (hint,) = (await checker.check(f"JSON.parse({READ})", API)).hints
    assert "is not assignable to parameter of type 'string'" in hint.message


async def test_a_refusal_is_short_however_bad_the_script(refusal):
    refused = await refusal("".join(f"const a{n} = [{'0, ' * 300}unknown{n}];" for n in range(30)))
    assert len(refused.problems) == 5
    assert all(problem.message.split()[0] in problem.quote for problem in refused.problems)
    assert len(str(refused)) < 1500


async def test_each_caller_is_checked_against_its_own_functions(checker, refusal):
    apis = [api_of(f"server{n}") for n in range(20)]
    for n in [*range(20), 0, 19]:
        await checker.check(f"await Server{n}.ping()", apis[n])
        await refusal(f"await Server{n}.ping()", apis[n - 1])


async def test_the_namespaces_of_a_script_are_its_free_capitalised_names(checker):
    script = "```ts\nconst Own = 1; // Comment\nawait Github.search({ Key: 'Text', Own }); lower.x\n```"
    assert await checker.namespaces_used(script) == {"Github"}


def test_half_a_surrogate_pair_can_be_quoted():
    assert quote_line("a\n'\ud83d'", 2).encode() == rb"'\ud83d'"


@pytest.mark.parametrize("item", ["{ start: n }", "{ ...n }", "{ start: 1, note: n }"])
async def test_items_that_are_mapped_rightly_are_let_through(checker, item):
    script = f'await Files.readFile({{ path: "a", ranges: [1].map((n: any) => ({item})) }})'
    assert (await checker.check(script, API)).javascript


async def test_the_cause_of_a_server_being_unavailable_is_said_once(refusal):
    api = dataclasses.replace(API, functions={**API.functions, "Github": ()})
    assert str(await refusal("await Github.search({})", api)).count("it needs a login") == 1
