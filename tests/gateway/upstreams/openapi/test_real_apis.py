"""Real applications, each called from its own description."""

import json
from typing import Annotated

from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel

from tests.support.gateway import codeweir, running
from tests.support.http_apis import gitea, served_app

GITEA_SCRIPT = """
const made = await Gitea.createCurrentUserRepo({body: {name: "notes"}});
const at = {owner: made.owner.login, repo: made.name};
await Promise.all(Array.from({length: 60}, (_, n) => Gitea.issueCreateIssue({...at, body: {title: `Issue ${n}`}})));
const titles = new Set();
let pages = 0, answer;
do {
  answer = await Gitea.issueListIssues.raw({...at, page: ++pages, limit: 25});
  for (const issue of answer.structuredContent) titles.add(issue.title);
} while (answer.headers.link.includes('rel="next"'));
const attachment = {filename: "bytes.bin.zip", content: new Uint8Array([0, 255, 13, 10])};
const file = await Gitea.issueCreateIssueAttachment({...at, index: 1, body: {attachment}});
const missing = await Gitea.repoGet({...at, repo: "absent"}).catch((error) => error.status);
return {titles: titles.size, pages, total: answer.headers["x-total-count"], file: [file.name, file.size], missing};
"""


def test_one_script_fills_a_real_gitea_and_pages_through_it(tmp_path, monkeypatch):
    config, script = tmp_path / "codeweir.json", tmp_path / "fill.ts"
    config.write_text('{"servers": [], "limits": {"timeout_s": 120}}')
    script.write_text(GITEA_SCRIPT)
    (tmp_path / "gitea").mkdir()
    with gitea(tmp_path / "gitea") as (url, token):
        monkeypatch.setenv("GITEA_TOKEN", token)
        options = ["--openapi", f"{url}/swagger.v1.json", "--bearer", "${env:GITEA_TOKEN}", "--config", config]
        added = codeweir("add", "gitea", *options)
        assert f"go to {url}/api/v1," in added.stdout, added.stderr
        ran = codeweir("run", script, "--config", config)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    answer = json.loads(ran.stdout)["result"]
    assert answer == {"titles": 60, "pages": 3, "total": "60", "file": ["bytes.bin.zip", 4], "missing": 404}


class Item(BaseModel):
    id: int
    name: str
    tags: list[str] = []


def shop():
    app = FastAPI(generate_unique_id_function=lambda route: route.name)
    items = {}

    @app.post("/items", status_code=201)
    def add_item(item: Item) -> Item:
        return items.setdefault(item.id, item)

    @app.get("/items/{id}")
    def get_item(id: int) -> Item:
        if id not in items:
            raise HTTPException(404, "No such item")
        return items[id]

    @app.delete("/items/{id}", status_code=204)
    def remove_item(id: int) -> None:
        del items[id]

    @app.get("/echo")
    def echo(tag: Annotated[list[str], Query()], x_mode: Annotated[str, Header()], seen: Annotated[str, Cookie()]):
        return [tag, x_mode, seen]

    @app.post("/form")
    def fill_form(name: Annotated[str, Form()], sizes: Annotated[list[int], Form()]):
        return [name, sizes]

    @app.post("/files")
    def upload(files: list[UploadFile], note: Annotated[str, Form()]):
        return [note, *([file.filename, file.content_type, file.file.read().hex()] for file in files)]

    @app.get("/picture", response_class=Response)
    def picture():
        return Response(bytes([137, 0, 255]), media_type="image/png")

    @app.get("/text", response_class=Response)
    def text():
        return Response("[1, 2]", media_type="text/plain")

    return app


async def test_a_fastapi_application_works():
    async with (
        served_app(shop()) as url,
        running(servers=[{"name": "shop", "openapi": f"{url}/openapi.json"}]) as agent,
    ):
        assert await agent.value("""
            const item = await Shop.addItem({body: {id: 9007199254740993n, name: "pen"}});
            const files = ["é", {filename: "a.png", content: new Uint8Array([0, 255])}];
            const picture = await Shop.picture();
            return [
              `${(await Shop.getItem({id: item.id})).id}`,
              await Shop.getItem({id: 1}).catch((error) => [error.status, error.data]),
              await Shop.echo({tag: ["a&b", "c d"], "x-mode": "fast", seen: "yes"}),
              await Shop.fillForm({body: {name: "a=b&c", sizes: [1, 2]}}),
              await Shop.upload({body: {files, note: "two"}}),
              [picture instanceof Uint8Array, ...picture],
              await Shop.text(),
            ];
        """) == [
            "9007199254740993",
            [404, {"detail": "No such item"}],
            [["a&b", "c d"], "fast", "yes"],
            ["a=b&c", [1, 2]],
            ["two", ["files", "application/octet-stream", "c3a9"], ["a.png", "image/png", "00ff"]],
            [True, 137, 0, 255],
            "[1, 2]",
        ]
        assert "name" in await agent.failure("return (await Shop.getItem({id: 1})).nmae")
        assert "paused" in await agent.answer("await Shop.removeItem({id: 9007199254740993n})")
        assert await agent.value("return (await Shop.getItem({id: 9007199254740993n})).name") == "pen"
