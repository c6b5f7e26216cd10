import pytest

from tests.support.gateway import running
from tests.support.listed_tools import listing_server

ZONES = [f"Region/Place_{n}" for n in range(5000)]


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


@pytest.fixture
async def agent(tmp_path):
    tools = [
        tool("evaluate", function={"type": "string"}),
        tool("set_zone", zone={"enum": ZONES}, hour={"type": "integer"}),
        tool("set_city", zone={"oneOf": [{"const": zone} for zone in ZONES[:600]]}, hour={"type": "integer"}),
    ]
    async with running(servers=[listing_server(tmp_path, "s", tools)]) as agent:
        yield agent


async def test_a_member_that_a_global_lacks_is_refused_before_anything_runs(agent):
    for use, name in {
        "await crypto.subtle.encrypt('AES-GCM', new Uint8Array())": "crypto.subtle.encrypt",
        "const {subtle} = crypto; subtle.sign()": "crypto.subtle.sign",
        "const subtle = globalThis.crypto.subtle; subtle.sign()": "crypto.subtle.sign",
        "crypto.createHash('md5')": "crypto.createHash",
        "performance.mark('a')": "performance.mark",
        "new (Intl as any).Locale('en')": "Intl.Locale",
        "new Intl.Segmenter()": "Intl.Segmenter",
        "Atomics.add(new Int32Array(1), 0, 1)": "Atomics.add",
        "globalThis.fetch('a')": "globalThis.fetch",
        "Math.sum([1])": "Math.sum",
        "Promise.map([], x => x)": "Promise.map",
        "URL.createObjectURL(1)": "URL.createObjectURL",
    }.items():
        failure = await agent.failure(f"await S.evaluate({{}});\n{use}")
        assert f"no {name}." in failure
        assert failure.endswith("Nothing ran.")


async def test_a_script_may_ask_for_such_a_member_or_add_it(agent):
    for script in (
        "crypto.subtle.sign ? crypto.subtle.sign() : 1",
        "crypto.subtle.sign?.() ?? 1",
        "const {sign} = crypto.subtle; return sign ? sign() : 1",
        "try { return await crypto.subtle.sign() } catch { return 1 }",
        "Math.sum = () => 1; return Math.sum()",
        "Object.assign(Math, {sum: () => 1}); return Math.sum()",
        "[Number.LARGEST].length",
    ):
        assert await agent.value(script) == 1


async def test_no_member_that_a_global_has_is_refused(agent):
    names = await agent.value(r"""
        Object.getOwnPropertyNames(globalThis)
          .filter(name => globalThis[name] && !["globalThis", "Atomics", "Intl"].includes(name))
          .flatMap(name => Object.getOwnPropertyNames(globalThis[name]).map(member => `${name}.${member}`))
          .filter(path => /^\w+\.\w+$/.test(path) && !path.endsWith(".prototype"))
    """)
    assert len(names) > 300
    assert await agent.value(f"if (Date.now() < 0) {{ {'.name;'.join(names)}.name }} return 1") == 1


async def test_a_function_that_only_becomes_text_is_sent_as_its_source(agent):
    arrow = "() => document.title + window.rows[0].name"
    named = "function title() { return fetch(location.href).then(r => crypto.subtle.digest(r.body)) }"
    for before, function, sent in (
        ("", f"({arrow}).toString()", arrow),
        ("", f"String({arrow})", arrow),
        ("", f"`(${{{arrow}}})()`", f"({arrow})()"),
        (f"const f = {arrow};", "f.toString()", arrow),
        (f"const f = {arrow};", "'(' + f + ')()'", f"({arrow})()"),
        (named, "`${title}`", named),
        ("", "((el: HTMLElement) => document.title as string).toString()", "(el)=>document.title"),
    ):
        answer = await agent.answer(f"{before}\nawait S.evaluate({{function: {function}}})")
        assert answer.keys() == {"result"}
        assert answer["result"]["function"].replace(" ", "") == sent.replace(" ", "")
    assert "document is not defined" in await agent.failure(f"const f = {arrow}; String(f); f()")


async def test_a_long_enum_is_shortened_and_the_rest_of_its_signature_is_not(agent):
    for name, last in (("setZone", ZONES[-1]), ("setCity", ZONES[599])):
        for text in (
            await agent.text("get_function_details", functions=[f"S.{name}"]),
            await agent.text("list_functions", query=name),
        ):
            assert "hour?: number" in text
            assert ZONES[0] in text
            assert "more values" in text
            assert len(text) < 1500
        assert await agent.value(f"await S.{name}({{zone: '{last}'}})") == {"zone": last}
        failure = await agent.failure(f"await S.evaluate({{}}); await S.{name}({{zone: 'Region/Plaec_17'}})")
        assert failure.endswith("Nothing ran.")
        assert len(failure) < 1000
