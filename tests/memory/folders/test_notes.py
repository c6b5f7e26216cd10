"""Notes: which are indexed, their text, their front matter and their links."""

from pathlib import Path

from tests.support.mimir import indexed, sqlite_only, write_files
from tests.support.waiting import until

ORDINARY = {
    "Token budget.md": "- 4,000 for the prompt\n- 1,000 for cl100k_base",
    "Tokenizer design.md": "BPE",
    "Password reset flow.md": "The user asks for a link. The token expires after 15 minutes.",
    "Secretary of the board.md": "Minutes",
    "Secret Santa.txt": "Ada: socks",
    "Trade secrets.md": "# Trade secrets\n\nKeep the recipe in a safe.",
    "API key rotation.rst": "Rotate it every 90 days, and set `API_KEY=example` in tests.",
    "Password policy.md": "- 12 characters\n- use 1Password",
    "Credentials rotation.md": "# Rotation\nquarterly",
    "Design tokens.md": "- color: #1a2b3c\n- spacing: 4px",
    "Refresh tokens.md": "They last for 30 days and are signed with ed25519.",
    "Token limits.txt": "gpt4turbo 128000",
    "docs/secrets.md": (Path(__file__).parents[3] / "docs/secrets.md").read_text(),
}
SECRET = {
    "Passwords.md": "| bank | correct horse battery staple |",
    "passwords 2024.md": "These are all of the ones that I use at home and at work.\nbank Tr0ub4dor3",
    "GitHub token.md": "4f9c2d7e",
    "Token for staging.md": "Use 9fQ2xLr8Zk3Vb7Nw1Hc5 until May.",
    "Password hints.md": "The wifi password is Tr0ub4dor&3",
    "secrets/db.md": "admin / hunter",
    "secrets.txt": "The one for the bank is sunshine.",
    "Wifi password at home.md": "# Router\n\n- admin: hunter22",
    "Secret recovery phrase.md": "abandon ability able about above absent absorb abstract absurd abuse access accident",
    "password gmail.txt": "Sunshine!",
    "Password for the safe.md": "4812",
    "Wifi password.md": "The wifi password is sunflower and it is on the fridge.",
    "password manager export.html": "<tr><td>bank</td><td>Winter!Tree</td></tr>",
    "Secret questions.md": "First pet: Rex",
    "token github ci.md": "3f2a9c1e-7b4d-4e8a-9c21-5d6f7a8b9c0d is the one that we use for the build",
    "token-store.json": "{}",
}


async def links(mimir):
    files = {node["id"]: node["properties"]["path"] for node in await mimir.memory_node("query", type="file")}
    edges = [edge for id in files for edge in await mimir.memory_edge("get", node_id=id, direction="out")]
    return {(files[edge["source"]], files[edge["target"]]) for edge in edges if edge["type"] == "references"}


async def properties_of(mimir, path):
    [node] = await mimir.memory_node("query", type="file", filters={"path": path})
    return node["id"], node["properties"]


@sqlite_only
async def test_notes_about_secrets_are_indexed_and_notes_of_secrets_are_named(mimir, root):
    write_files(root, ORDINARY | SECRET)
    done = await mimir.index_folder(path=str(root), wait=True)
    assert set(await indexed(mimir)) == set(ORDINARY)
    assert "15 named for secrets, and seeming to hold some; 1 secret by name" in done["message"]
    [watch] = (await mimir.list_folders(skipped=True))["watches"]
    assert {entry["path"] for entry in watch["skipped"]} == set(SECRET)


async def test_all_that_is_left_out_is_counted_and_listed_as_it_comes_and_goes(mimir, root):
    async def skipped():
        [watch] = (await mimir.list_folders(skipped=True))["watches"]
        return {entry["path"]: entry["reason"] for entry in watch["skipped"]}

    async def has_changed():
        return (await skipped()).keys() == expected.keys() - {"a.png"} | {"dist"}

    write_files(root, dict.fromkeys(["a.png", "a.tmp", "build/a.md", "drafts/a.md", ".env", "a.md"], "x"))
    write_files(root, {".gitignore": b"# Gr\xf6\xdfe\n*.tmp"})
    (root / "link.md").symlink_to(root / "a.md")
    await mimir.index_folder(path=str(root), wait=True, ignore_patterns=["drafts/"], debounce_ms=10)
    expected = {
        ".env": "secret by name",
        ".gitignore": "not UTF-8 text",
        "a.png": "binary, log or lock file",
        "a.tmp": "ignored by git",
        "build": "always-ignored folder",
        "drafts": "in ignore_patterns",
        "link.md": "link or special file",
    }
    assert await skipped() == expected
    assert (await mimir.list_folders())["watches"][0]["files_skipped"] == len(expected)
    (root / "a.png").unlink()
    (root / "dist").mkdir()
    await until(has_changed)


@sqlite_only
async def test_text_is_read_as_it_was_written_or_not_at_all(mimir, root):
    marked = {f"{name}.md": "\ufeffGröße\r\n".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")}
    unmarked = {"cp1252.md": "Größe".encode("cp1252"), "bare.md": "Size".encode("utf-16-le"), "cut.md": b"\xff\xfeG"}
    write_files(root, marked | unmarked)
    assert "3 not UTF-8 text" in (await mimir.index_folder(path=str(root), wait=True))["message"]
    assert await indexed(mimir) == dict.fromkeys(marked, "Größe\n")


async def test_links_become_edges_and_follow_the_notes(mimir, root):
    home = """---
up: [[Parent]]
---
[[plan|The plan]], [[Work/Log#May]], ![[Embedded]], [[Nickname]], [a page](Work/My%20page.md#top), [[Home]], [[Later]]
`[[Code]]` %%[[Comment]]%% [elsewhere](https://example.com/Code.md)
"""
    others = dict.fromkeys(["Parent", "Plan", "Work/Plan", "Log", "Embedded", "Work/My page", "Code", "Comment"], "")
    others |= {"Work/Log": "[[Plan]]", "Person": "---\naliases: [Nickname]\n---\n"}
    write_files(root, {"Home.md": home} | {f"{name}.md": text for name, text in others.items()})
    await mimir.index_folder(path=str(root), wait=True, debounce_ms=10)
    targets = ["Parent", "Plan", "Work/Log", "Embedded", "Person", "Work/My page"]
    expected = {("Home.md", f"{name}.md") for name in targets} | {("Work/Log.md", "Work/Plan.md")}
    assert await links(mimir) == expected

    async def are_as_expected():
        return await links(mimir) == expected

    write_files(root, {"deep/Later.md": "now it exists"})
    expected.add(("Home.md", "deep/Later.md"))
    await until(are_as_expected)
    await mimir.link(
        (await properties_of(mimir, "Home.md"))[0], "references", (await properties_of(mimir, "Plan.md"))[0]
    )
    write_files(root, {"Home.md": "[[Code]]"})
    expected = {("Home.md", "Code.md"), ("Home.md", "Plan.md"), ("Work/Log.md", "Work/Plan.md")}
    await until(are_as_expected)


async def test_front_matter_becomes_properties_and_the_users_own_values_stay(mimir, root):
    front = "status: draft\npages: 12\nrelease: 1.10\ndone: false\ndue: 2031-05-08\ntags: a, b\ntype: book\npath: /etc"
    write_files(root, {"a.md": f"---\n{front}\n---\nText"})
    await mimir.index_folder(path=str(root), wait=True)
    id, properties = await properties_of(mimir, "a.md")
    expected = {"status": "draft", "pages": 12, "release": "1.10", "done": False, "due": "2031-05-08"}
    assert properties.items() >= (expected | {"note_type": "book", "note_path": "/etc", "type": "file"}).items()
    assert properties["tags"] == ["a", "b"]

    await mimir.memory_node("update", id=id, properties={"status": "mine"})
    write_files(root, {"a.md": "---\nstatus: final\npages: 13\n---\nText"})
    await mimir.index_folder(path=str(root), wait=True)
    _, properties = await properties_of(mimir, "a.md")
    assert (properties["status"], properties["pages"], "due" in properties) == ("mine", 13, False)


@sqlite_only
async def test_bad_front_matter_stops_nothing(mimir, root):
    doubling = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    fronts = [
        doubling,
        "a: [",
        "a: &a [*a]",
        "a: " + "[" * 4000 + "]" * 4000,
        "? [a]\n: b",
        'a: "\\0\\ud800"',
        "n: 1e999",
    ]
    write_files(root, {f"{n}.md": f"---\n{front}\n---\nText" for n, front in enumerate(fronts)})
    assert (await mimir.index_folder(path=str(root), wait=True))["files_indexed"] == len(fronts)
