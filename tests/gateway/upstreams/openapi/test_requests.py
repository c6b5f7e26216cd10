"""What an HTTP API receives for a script's call, and what the script gets back."""

import email
import json
import random
from urllib.parse import parse_qsl, unquote

from aiohttp import web

from tests.support.gateway import running
from tests.support.http_apis import description, operation, parameter, recording_api

KEY = "k-5f2b8c1d9e7a4036b1c2"
ALLOW = [{"action": "allow"}]
LIST, OBJECT = ["a", "b c"], {"r": 1, "g": 2}
STYLES = [
    ("path", "simple", False, LIST, "/a,b%20c"),
    ("path", "simple", True, OBJECT, "/r=1,g=2"),
    ("path", "label", True, LIST, "/.a.b%20c"),
    ("path", "label", False, OBJECT, "/.r,1,g,2"),
    ("path", "matrix", False, LIST, "/;v=a,b%20c"),
    ("path", "matrix", True, OBJECT, "/;r=1;g=2"),
    ("query", "form", True, LIST, "?v=a&v=b%20c"),
    ("query", "form", False, OBJECT, "?v=r,1,g,2"),
    ("query", "form", True, OBJECT, "?r=1&g=2"),
    ("query", "form", True, False, "?v=false"),
    ("query", "spaceDelimited", False, LIST, "?v=a%20b%20c"),
    ("query", "pipeDelimited", False, LIST, "?v=a%7Cb%20c"),
    ("query", "deepObject", True, {"a": {"b": 1}}, "?v%5Ba%5D%5Bb%5D=1"),
]
ECHO = operation("echo", parameter("id", "path"), parameter("q"), parameter("X-Note", "header"))


async def test_each_style_is_written_as_the_specification_has_it():
    paths = {
        f"/s{n}{'/{v}' * (place == 'path')}": {
            "get": operation(f"s{n}", parameter("v", place, style=style, explode=ex))
        }
        for n, (place, style, ex, _, _) in enumerate(STYLES)
    }
    calls = ", ".join(f"(await Api.s{n}({json.dumps({'v': row[3]})})).target" for n, row in enumerate(STYLES))
    async with recording_api(description(paths)) as api, running(servers=[api.server]) as agent:
        assert await agent.value(f"return [{calls}]") == [f"/s{n}{row[4]}" for n, row in enumerate(STYLES)]


async def test_any_text_stays_within_its_segment_value_or_header():
    pieces = ["..", ".", "/", "\\", "%2e", "%2F", "?", "#", "&", "=", " ", "é", "+", "a", "\r\nX: y", ";", "@"]
    chosen = random.Random(18)
    texts = ["..", ".", "", *("".join(chosen.choices(pieces, k=chosen.randint(1, 4))) for _ in range(80))]
    described = description({"/in/{id}/end": {"get": ECHO}})
    async with recording_api(described) as api, running(servers=[api.server]) as agent:
        answers = await agent.value(f"""
            const sent = [];
            for (const text of {json.dumps(texts)})
              sent.push(await Api.echo({{id: text, q: text, "X-Note": text}}).then(() => 1, (error) => error.message));
            return sent.map((answer) => answer === 1 || (answer.includes("was not called") ? false : answer));
        """)
    sent = [text for text, answer in zip(texts, answers, strict=True) if answer]
    assert set(answers) == {True, False} and answers[:3] == [False] * 3 and len(sent) > 40
    for text, request in zip(sent, api.requests, strict=True):
        path, _, query = request.target.partition("?")
        assert [unquote(segment) for segment in path.split("/")] == ["", "in", text, "end"]
        assert parse_qsl(query) == [("q", text)]
        assert request.headers["X-Note"].strip() == text.strip()


async def test_a_key_in_the_query_is_sent_masked_and_cannot_be_replaced():
    paths = {"/find": {"get": operation("find", parameter("api_key", required=True), parameter("filter"))}}
    auth = {"type": "query", "name": "api_key", "token": KEY}

    def find(request):
        return web.json_response({"url": request.raw_path}, headers={"Link": request.raw_path, "Set-Cookie": "s=1"})

    async with (
        recording_api(description(paths), find=find) as api,
        running(servers=[api.server | {"auth": auth}]) as agent,
    ):
        shown = await agent.value("return [await Api.find(), await Api.find.raw()]")
        assert "another parameter" in await agent.failure("await Api.find({filter: {api_key: 'mine'}})")
    assert [request.target for request in api.requests] == [f"/find?api_key={KEY}"] * 2
    assert KEY not in json.dumps(shown) and "set-cookie" not in shown[1]["headers"]
    assert shown[1]["status"] == 200 and shown[1]["headers"]["link"].startswith("/find?api_key=")


async def test_a_request_whose_connection_breaks_is_not_repeated():
    def drop(request):
        request.transport.abort()
        return web.Response()

    methods = ("get", "put", "post", "delete")
    paths = {"/drop": {method: operation(f"{method}It") for method in methods}, "/ok": {"get": operation("ok")}}
    async with (
        recording_api(description(paths), drop=drop) as api,
        running(servers=[api.server], policy=ALLOW) as agent,
    ):
        for method in methods:  # each on a connection that has been used
            failure = await agent.failure(f"await Api.ok(); await Api.{method}It()")
            assert "dropped the connection" in failure and ("may have run" in failure) == (method != "get")
    assert [request.method.lower() for request in api.requests if request.target == "/drop"] == list(methods)


async def test_redirects_are_followed_only_within_the_origin_and_never_repeat_a_write():
    def go(request):
        return web.Response(status=int(request.query["status"]), headers={"Location": request.query["to"]})

    both = {method: operation(method, parameter("status"), parameter("to")) for method in ("get", "post")}
    async with (
        recording_api() as other,
        recording_api(description({"/go": both}), go=go) as api,
        running(servers=[api.server | {"auth": {"type": "bearer", "token": KEY}}]) as agent,
    ):
        assert await agent.value(f"""
            const tried = (call) => call.then((value) => value.target, (error) => error.status);
            return [
              await tried(Api.get({{status: 302, to: "/a"}})),
              await tried(Api.post({{status: 307, to: "/b"}})),
              await tried(Api.post({{status: 303, to: "/c"}})),
              await tried(Api.post({{status: 302, to: "/d"}})),
              await tried(Api.get({{status: 307, to: "{other.url}/e"}})),
            ];
        """) == ["/a", "/b", "/c", 302, 307]
    followed = [(request.method, request.target) for request in api.requests if "/go" not in request.target]
    assert followed == [("GET", "/a"), ("POST", "/b"), ("GET", "/c")] and not other.requests


async def test_a_failing_status_throws_with_its_body_and_a_lost_write_is_in_doubt():
    def fail(request):
        return web.Response(status=int(request.query["status"]), text="No.")

    paths = {"/fail": {"post": operation("fail", parameter("status"))}}
    async with recording_api(description(paths), fail=fail) as api, running(servers=[api.server]) as agent:
        for status in (400, 401, 429, 500, 504):
            caught = f"return await Api.fail({{status: {status}}}).catch((e) => [e.status, e.data, e.message])"
            found, data, message = await agent.value(caught)
            assert (found, data) == (status, "No.") and message.startswith(f"HTTP {status}")
            assert ("may have run" in message) == (status == 504)
    assert len(api.requests) == 5


async def test_a_rate_limit_is_waited_out_if_there_is_time():
    waits = iter(["0", None, "86400"])

    def busy(request):
        wait = next(waits)
        return web.json_response({"wait": wait}, status=429 if wait else 200, headers={"Retry-After": wait or "0"})

    paths = {"/busy": {"post": operation("busy")}}
    async with recording_api(description(paths), busy=busy) as api, running(servers=[api.server]) as agent:
        twice = "return [await Api.busy(), await Api.busy().catch((error) => [error.status, error.data])]"
        assert await agent.value(twice) == [{"wait": None}, [429, {"wait": "86400"}]]
    assert len(api.requests) == 3


async def test_a_required_default_is_sent_and_described_json_is_parsed_under_any_label():
    version = parameter("version", required=True, schema={"default": "v3"})
    responses = {"200": {"content": {"application/json": {"schema": {"type": "array"}}}}}
    paths = {"/plain": {"get": operation("plain", version, responses=responses)}}
    api = recording_api(description(paths), plain=lambda request: web.Response(text=json.dumps([request.raw_path])))
    async with api as api, running(servers=[api.server]) as agent:
        assert await agent.value("return await Api.plain()") == ["/plain?version=v3"]


async def test_swagger_has_forms_bodies_and_collection_formats():
    def field(name, place, **more):
        return {"name": name, "in": place, "type": "string"} | more

    ids = field("ids", "query", type="array", items={"type": "integer"})
    paths = {
        "/form/{id}": {"post": operation("form", ids, field("id", "query"), field("name", "formData", required=True))},
        "/json": {"put": {"parameters": [{"name": "pet", "in": "body", "schema": {"type": "object"}}]}},
    }
    async with (
        recording_api({"swagger": "2.0", "basePath": "/v1", "paths": paths}) as api,
        running(servers=[api.server]) as agent,
    ):
        await agent.value("""
            await Api.form({id: "7", id_query: "8", ids: [1, 2], body: {name: "a b"}});
            return await Api.putJson({body: {id: 12345678901234567890n}});
        """)
    assert [(request.target, request.headers["Content-Type"], request.body) for request in api.requests] == [
        ("/v1/form/7?ids=1,2&id=8", "application/x-www-form-urlencoded", b"name=a%20b"),
        ("/v1/json", "application/json", b'{"id":12345678901234567890}'),
    ]


def form_parts(request):
    message = email.message_from_bytes(
        f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
    )
    return [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload(decode=True))
        for part in message.get_payload()
    ]


async def test_a_form_sends_the_files_that_it_is_given_however_they_are_described():
    file = {"type": "string", "format": "binary"}
    fields = {
        "none": {"type": "array", "items": file},
        "empty": file,
        "picture": {"type": "string", "contentMediaType": "image/png"},
        "bare": {},
        "several": {"type": "array", "items": {}},
        "note": {},
        "ids": {"type": "array", "items": {}},
    }
    body = {"content": {"multipart/form-data": {"schema": {"type": "object", "properties": fields}}}}
    described = description({"/up": {"post": operation("up", requestBody=body)}}, openapi="3.1.0")
    async with recording_api(described) as api, running(servers=[api.server]) as agent:
        await agent.value("""
            const bytes = new Uint8Array([137, 0]), several = [{filename: "a.txt", content: "a"}, bytes];
            return await Api.up({
              body: {none: [], empty: new Uint8Array(), picture: bytes, bare: bytes, several, note: "hi", ids: [1, 2]},
            });
        """)
    assert form_parts(api.requests[0]) == [
        ("empty", "empty", b""),
        ("picture", "picture", b"\x89\0"),
        ("bare", "bare", b"\x89\0"),
        ("several", "a.txt", b"a"),
        ("several", "several", b"\x89\0"),
        ("note", None, b"hi"),
        ("ids", None, b"1"),
        ("ids", None, b"2"),
    ]


async def test_swaggers_list_in_a_multipart_form_keeps_its_format():
    listed = {"in": "formData", "type": "array", "items": {"type": "string"}}
    fields = [listed | {"name": "csv"}, listed | {"name": "each", "collectionFormat": "multi"}]
    paths = {"/up": {"post": operation("up", *fields, consumes=["multipart/form-data"])}}
    async with recording_api({"swagger": "2.0", "paths": paths}) as api, running(servers=[api.server]) as agent:
        await agent.value('return await Api.up({body: {csv: ["a", "b"], each: ["a", "b"]}})')
    assert form_parts(api.requests[0]) == [("csv", None, b"a,b"), ("each", None, b"a"), ("each", None, b"b")]


async def test_a_string_whose_choices_are_written_as_numbers_can_be_given():
    month = parameter("month", schema={"type": "string", "enum": [1, 2]})
    described = description({"/in": {"get": operation("find", month)}})
    async with recording_api(described) as api, running(servers=[api.server]) as agent:
        assert await agent.value('return await Api.find({month: "01"})') == {"target": "/in?month=01"}


async def test_json_with_nan_or_half_an_emoji_is_still_data():
    def rows(_):
        return web.json_response([{"title": "a\ud83d", "mean": float("nan")}])

    described = description({"/rows": {"get": operation("rows")}})
    async with recording_api(described, rows=rows) as api, running(servers=[api.server]) as agent:
        assert await agent.value("return await Api.rows()") == [{"title": "a\ufffd", "mean": None}]
