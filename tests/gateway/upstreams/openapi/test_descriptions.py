"""Reading descriptions, and where they may send calls and credentials."""

import json

import pytest
from aiohttp import web

from hosting.caller import LOCAL
from tests.support.gateway import codeweir, running
from tests.support.http_apis import description, operation, parameter, recording_api, written
from tests.support.waiting import until

BEARER = {"auth": {"type": "bearer", "token": "t-5f2b8c1d9e7a4036b1c2"}}
PING = {"/ping": {"get": operation("ping")}}
YAML = """
openapi: 3.1.0
x-shared: &shared {in: query, required: true}
paths:
  /lights:
    get:
      operationId: lights
      parameters:
        - {<<: *shared, name: on, schema: {enum: [no, 2024-01-01]}}
        - $ref: parts/parameters.json#/size
      responses: {200: {description: Done}}
  /outside:
    get: {operationId: outside, parameters: [$ref: ../outside.json#/size]}
  /linked:
    get: {operationId: linked, parameters: [$ref: link.json#/size]}
  /remote:
    get: {operationId: remote, parameters: [$ref: "OTHER/part.json#/size"]}
  /nameless:
    get: {operationId: nameless, parameters: [{in: query}]}
"""


async def state_of(agent):
    await agent.gateway.upstreams.settled(LOCAL, None, 60)
    return agent.gateway.upstreams.states(LOCAL)[0]


async def test_yaml_is_read_with_its_folder_and_a_broken_operation_costs_no_other(tmp_path):
    size = {"size": parameter("size", schema={"$ref": "#/Size"}), "Size": {"type": "integer"}}
    written(tmp_path / "spec/parts/parameters.json", size)
    (tmp_path / "spec/link.json").symlink_to(written(tmp_path / "outside.json", size))
    async with recording_api() as api, recording_api() as other:
        (file := tmp_path / "spec/api.yaml").write_text(YAML.replace("OTHER", other.url))
        async with running(servers=[{"name": "api", "openapi": str(file), "url": f"{api.url}/v2/"}]) as agent:
            answer = await agent.value("return await Api.lights({on: '2024-01-01', size: 2})")
            assert "size" in await agent.failure("await Api.lights({on: 'no', size: 'large'})")
            assert [tool["name"] for tool in (await state_of(agent)).tools] == ["lights"]
    assert answer == {"target": "/v2/lights?on=2024-01-01&size=2"} and not other.requests


async def test_a_description_at_an_address_reads_its_parts_from_that_origin_alone():
    paths = {f"/{name}": {"get": operation(name, {"$ref": f"{name}#/size"})} for name in ("part", "moved")}
    answers = {
        "part": lambda _: web.json_response({"size": parameter("size")}),
        "moved": lambda _: web.Response(status=302, headers={"Location": f"{other.url}/part"}),
    }
    async with (
        recording_api(**answers) as other,
        recording_api(description(paths), **answers) as api,
        running(servers=[api.server]) as agent,
    ):
        assert [tool["name"] for tool in (await state_of(agent)).tools] == ["part"]
    assert not other.requests


ALIASES = "a0: &a0 [aaaaaaaa]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("<!doctype html>", "web page"),
        ('{"openapi": ', "not valid JSON or YAML"),
        ("a: [", "not valid JSON or YAML"),
        ("name: other", "not OpenAPI"),
        ("swagger: '1.2'", "version 1.2"),
        pytest.param(ALIASES, "with its aliases", id="aliases"),
        (json.dumps(description(PING)), "in `url`"),
        (json.dumps(description({}, servers=[{"url": "http://127.0.0.1:9"}])), "no operation"),
    ],
)
async def test_a_description_that_cannot_be_used_says_why(tmp_path, text, cause):
    if text:
        (tmp_path / "api").write_text(text)
    async with running(servers=[{"name": "api", "openapi": str(tmp_path / "api")}]) as agent:
        assert cause in (await state_of(agent)).problem


async def test_a_description_at_an_address_cannot_send_credentials_elsewhere():
    async with recording_api() as other, recording_api(description(PING, servers=[{"url": other.url}])) as api:
        async with running(servers=[api.server | BEARER]) as agent:
            assert "put it in `url`" in await agent.failure("await Api.ping()")
        assert not other.requests
        async with running(servers=[api.server | BEARER | {"url": other.url}]) as agent:
            await agent.value("return await Api.ping()")
    assert other.requests[0].headers["Authorization"] == f"Bearer {BEARER['auth']['token']}"
    assert not any("Authorization" in fetch.headers for fetch in api.fetches)


async def test_a_file_keeps_the_origin_that_it_first_named(tmp_path):
    async with recording_api() as first, recording_api() as other:
        paths = PING | {"/away": {"get": operation("away", servers=[{"url": other.url}])}}
        file = written(tmp_path / "api.json", description(paths, servers=[{"url": first.url}]))
        async with running(servers=[{"name": "api", "openapi": file} | BEARER]) as agent:
            assert "another origin" in await agent.failure("await Api.ping(); await Api.away()")
        written(tmp_path / "api.json", description(PING, servers=[{"url": other.url}]))
        async with running(servers=[{"name": "api", "openapi": file} | BEARER]) as agent:
            assert "put it in `url`" in await agent.failure("await Api.ping()")
    assert len(first.requests) == 1 and not other.requests


async def test_a_reload_reads_the_description_again():
    async with recording_api(description(PING)) as api, running(servers=[api.server]) as agent:
        await agent.value("return await Api.ping()")
        api.described = description({"/pong": {"get": operation("pong")}})
        upstreams = agent.gateway.upstreams
        await upstreams.configure(agent.gateway.loaded.config.servers)
        await until(lambda: upstreams.states(LOCAL)[0].tools[0]["name"] == "pong")
        assert await agent.value("return await Api.pong()") == {"target": "/pong"}


def test_add_writes_down_the_address_that_it_saw(tmp_path):
    server = {"url": "http://127.0.0.1:{port}/v1", "variables": {"port": {"default": "9"}}}
    written(tmp_path / "specs/api.json", description(PING, servers=[server]))
    (tmp_path / "codeweir.json").write_text('{"servers": []}')
    added = codeweir("add", "api", "--openapi", "specs/api.json", "--query-key", "key=${env:UNSET_KEY}", cwd=tmp_path)
    assert "go to http://127.0.0.1:9/v1," in added.stdout, added.stderr
    auth = {"type": "query", "name": "key", "token": "${env:UNSET_KEY}"}
    assert json.loads((tmp_path / "codeweir.json").read_text())["servers"] == [
        {"name": "api", "openapi": "specs/api.json", "auth": auth, "url": "http://127.0.0.1:9/v1"}
    ]
