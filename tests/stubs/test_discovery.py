import re
from contextlib import closing

import pytest

from benchmarks.discovery import REFERENCE_SERVERS, TASKS, listed, load_servers, misses, repeated, wordings
from benchmarks.tokens import count_tokens
from gateway import run_records
from gateway.config.loading import BUILTINS
from hosting.storage.database import Database
from memory.backend import Backend
from memory.settings import MemorySettings
from stubs.catalog import Catalog, ServerListing
from stubs.details import details
from stubs.listing import listing
from stubs.shapes import shape_of
from tests.support.catalogs import catalog_of, takes, tool

TEXT = {"type": "string"}
MAIL = [
    tool(
        "send_message",
        takes(["to"], to={"type": "array", "items": takes(["address"], address=TEXT)}),
        description="Sends a message. It cannot be recalled.",
    ),
    tool("delete_message", takes(["id"], id=TEXT), description="Deletes a message."),
    tool("list_folders", takes(includeArchived={"type": "boolean"}), description="Lists folders."),
    tool("tenki", description="東京の天気予報を取得します"),
]


@pytest.fixture(scope="module")
def servers(shared):
    return load_servers(shared / "catalogs")


@pytest.fixture
def catalog():
    mail = ServerListing("mail", MAIL, instructions="Never write to more than ten people.")
    return Catalog([mail, ServerListing("wiki", [], problem="it needs a login")])


def pages(catalog, **asked):
    cursor = None
    while True:
        yield (page := listing(catalog, cursor=cursor, **asked))
        if not (more := re.search(r'^More: cursor "(\d+)"', page, re.MULTILINE)):
            return
        cursor = more[1]


def test_a_small_catalog_is_listed_a_function_a_line(catalog):
    assert listing(catalog).splitlines()[:3] == [
        "Wiki is unavailable: it needs a login",
        "Mail.sendMessage",
        "Mail.deleteMessage",
    ]
    assert "Mail.tenki // 東京の天気予報を取得します" in listing(catalog)


def test_a_summary_is_given_where_it_adds_to_the_name_and_to_the_lines_above():
    kinds = ("tag", "branch", "label")
    made = (tool(f"create_{kind}", description=f"Create a new {kind} in a repository") for kind in kinds)
    long = tool("sync", description="Brings each of the mirrors up to date with all of the upstreams that it has")

    assert listing(catalog_of(*made, tool("fork", description="A repository"), long)).splitlines() == [
        "S.createTag // Create a new tag in a repository",
        "S.createBranch // Create a new branch in a repository",
        "S.createLabel",
        "S.fork // A repository",
        "S.sync // Brings each of the mirrors up to date with all…",
    ]


def test_a_namespace_is_listed_by_its_names_if_that_spares_a_second_page():
    catalog = catalog_of(*(tool(f"get_{n}", description=f"Gets thing{n} of many, by its id.") for n in range(100)))

    assert listing(catalog, namespace="S").splitlines()[1:] == list(catalog.functions)


def test_a_middling_catalog_is_listed_by_its_names():
    catalog = catalog_of(*(tool(f"get_{n}", description="Gets one of many things, by its id.") for n in range(100)))

    assert listing(catalog).splitlines()[1:] == [f"S: {', '.join(catalog.members['S'])}"]


def test_the_verb_of_a_query_chooses_between_reading_and_changing():
    catalog = catalog_of(tool("get_seat"), tool("hold_seat"))

    assert [listed(listing(catalog, query))[0] for query in ("book a seat", "which seat")] == [
        "S.holdSeat",
        "S.getSeat",
    ]


def test_words_that_stand_together_count_for_more():
    catalog = catalog_of(tool("a", description="Zone of a time."), tool("b", description="A time zone."))

    assert [listed(listing(catalog, query))[0] for query in ("time zone", "zone time")] == ["S.b", "S.a"]


def test_each_step_of_a_query_gets_its_function():
    issues = (tool(f"list_open_issues_{n}", description="Lists open issues of a project.") for n in range(9))
    catalog = catalog_of(*issues, tool("send_mail"))

    assert "S.sendMail" in listed(listing(catalog, "list the project's open issues, then send mail"))[:2]


def test_a_step_keeps_its_verb_and_the_last_of_many_counts():
    catalog = catalog_of(
        tool("seat_info", annotations={"readOnlyHint": True}),
        tool("hold_seat"),
        *(tool(f"list_trains_{n}") for n in range(9)),
    )
    remarks = "My aunt visits. She hates flying. Money is tight. "

    for query in ("list trains, and then book a seat", f"{remarks}List trains. Then book a seat"):
        assert "S.holdSeat" in listed(listing(catalog, query))[:2]


def test_open_is_a_verb_only_at_the_start():
    catalog = catalog_of(tool("read_issue", description="Gets an issue."), tool("list_issues"), tool("list_tags"))

    assert [listed(listing(catalog, query))[0] for query in ("list open issues", "open issue 5")] == [
        "S.listIssues",
        "S.readIssue",
    ]


def test_a_replaced_function_is_found_by_its_name_alone():
    old = tool("read_file", description="Reads a file. DEPRECATED: Use read_text instead.")
    last = tool("zip_file", description="GET /zip (deprecated)")
    catalog = catalog_of(old, last, tool("read_text"), tool("audit", description="Deprecated packages in a file."))

    assert "S.readFile" not in listing(catalog, "read a file")
    assert listed(listing(catalog, "read_file"))[0] == "S.readFile"
    assert "S.readFile" in listing(catalog.without(["S.readText"]), "read a file")
    assert "S.readFile" not in listing(catalog) + listing(catalog, namespace="S")
    assert "S.readFile // Deprecated. Reads a file" in listing(catalog.without(["S.readText"]))
    assert listed(listing(catalog, "zip a file"))[0] == "S.zipFile"
    assert not catalog.functions["S.audit"].deprecated


def test_a_function_that_several_servers_have_is_shown_once():
    catalog = Catalog([ServerListing(name, MAIL) for name in ("home", "work", "club")])

    answer = listing(catalog, "send a message from work")

    assert answer.count("sendMessage") == 1
    assert re.match(r"Work\.sendMessage.* \(also in Home, Club\)\n", answer)


def test_boilerplate_is_left_out_and_what_it_adds_is_kept():
    region = {"type": "string", "description": "The region to ask. The default is that of the profile, or the nearest."}
    text = (
        "Cloud | Lists alarms\nError Responses:\n400: Bad request\n\nArgs:\n  ctx: The MCP context.\n"
        "  region: The region to ask.\n  size: At most 50.\n\nErrors:\n403: Needs the admin role"
    )
    schema = takes(region=region, size={"type": "number"})
    catalog = catalog_of(tool("a", schema, description=text), tool("b", takes(region=region)))

    answer = details(catalog, ["S.a", "S.b"])

    assert listing(catalog).splitlines()[0] == "S.a // Lists alarms"
    assert "/** Cloud | Lists alarms Args: size: At most 50. Errors: 403: Needs the admin role */" in answer
    assert (answer.count("The region to ask"), answer.count("/** As above */\nregion?")) == (1, 1)


def test_a_comment_that_only_spells_out_its_key_is_left_out():
    said = {"owner": "Repository owner", "repo": "The repository name", "path": "Absolute path", "n": "Issues"}
    schema = takes(**{key: TEXT | {"description": text} for key, text in said.items()})

    answer = details(catalog_of(tool("f", schema, description="Lists a repository's issues")), ["S.f"])

    assert [key for key, text in said.items() if f"/** {text} */" in answer] == ["path", "n"]


def test_a_query_gives_a_signature_that_is_enough_to_call(catalog):
    first = listing(catalog, "send a message").splitlines()[0]

    assert first == "Mail.sendMessage(args: {to: {address: string}[]}): Promise<any> // Sends a message"


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("get rid of a chat", "deleteMessage"),
        ("delte mesage", "deleteMessage"),
        ("which directories are there?", "listFolders"),
        ("include archived", "listFolders"),
        ("fold", "listFolders"),
        ("nuke a message", "deleteMessage"),
        ("throw that message away", "deleteMessage"),
        ("could you please ditch a msg", "deleteMessage"),
        ("mailfolders", "listFolders"),
        ("send_message", "sendMessage"),
        ("天気", "tenki"),
    ],
)
def test_search_bears_with_other_words_slips_and_scripts(catalog, query, name):
    assert listed(listing(catalog, query))[0] == f"Mail.{name}"


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("makefile", "getFile"),
        ("ana@example.com", "getEmail"),
        ("notes.txt", "getFile"),
        ("example.com/notes", "getUrl"),
        ("remove a pin", "unpin"),
        ("merge request", "getMergeRequest"),
    ],
)
def test_a_word_or_value_finds_the_kind_of_thing_that_it_is(query, name):
    things = ("email", "file", "url", "note", "pull_request", "merge_request")
    catalog = catalog_of(*(tool(f"get_{thing}") for thing in things), tool("pin"), tool("unpin"))

    assert listed(listing(catalog, query))[0] == f"S.{name}"


async def test_plain_queries_find_the_bundled_functions(data_dir):
    expected = {
        "search memory": "Mimir.vectorSearchNodes",
        "remember this": "Mimesis.mimesisRemember",
        "add a todo": "Mimir.todo",
        "run a SPARQL query": "Mnemosyne.queryGraph",
    }
    with closing(Database(f"sqlite:///{data_dir / 'memory.db'}")) as database:
        async with Backend(database, MemorySettings(), run_records) as backend:
            tools = {server["name"]: backend.toolset(server["builtin"]).tools.values() for server in BUILTINS}
    catalog = Catalog([ServerListing(name, [each.definition for each in found]) for name, found in tools.items()])

    assert {query: listed(listing(catalog, query))[0] for query in expected} == expected


def test_a_server_that_is_down_appears_with_its_cause(catalog):
    answers = [
        listing(catalog, "message"),
        listing(catalog, "zzz"),
        listing(catalog, namespace="wiki"),
        details(catalog, ["Wiki.page"]),
    ]

    assert all("Wiki is unavailable: it needs a login" in answer for answer in answers)


def test_instructions_appear_with_their_namespace(catalog):
    assert "ten people" in listing(catalog, namespace="mail")
    assert "ten people" in details(catalog, ["Mail.sendMessage"])
    assert "For usage notes, list namespace Mail." in listing(catalog, "send")


def test_a_wrong_request_says_what_to_do(catalog):
    assert listing(catalog, namespace="Mial") == "There is no namespace Mial. Did you mean Mail?"
    assert listing(catalog, "zzz").startswith('Nothing matches "zzz". Try other words')
    assert listing(catalog, "*") == listing(catalog)
    assert "not a cursor" in listing(catalog, cursor="-1")
    assert "past the end" in listing(catalog, namespace="Mail", cursor="99")
    assert listing(Catalog([])) == "No servers are configured."
    assert listing(Catalog([]), "anything").startswith("Nothing matches")


def test_cursors_reach_everything_once_within_the_bound():
    text = "検索 🙂 " * 3000
    big = ServerListing("big", [tool(f"find_thing_{n}", description=text) for n in range(200)], instructions=text)
    others = [ServerListing(f"server-{n}", [tool()], problem=text if n % 20 == 0 else None) for n in range(700)]
    catalog = Catalog([big, *others])

    for asked in ({"namespace": "big"}, {"query": "thing"}):
        answers = list(pages(catalog, **asked))
        assert sorted(re.findall(r"^Big\.\w+", "\n".join(answers), re.MULTILINE)) == sorted(catalog.functions)[:200]
        assert max(map(count_tokens, answers)) <= 1500
    overview = list(pages(catalog))
    assert re.findall(r"^(\w+) \(\d+\)$", "\n".join(overview), re.MULTILINE) == list(catalog.namespaces)
    assert max(map(count_tokens, overview)) <= 1500


def test_no_listing_of_two_thousand_real_tools_passes_1500_tokens(servers):
    catalog = Catalog(repeated(servers, 2000))
    answers = [listing(catalog), *(listing(catalog, query) for query in wordings("tuning"))]
    answers += [page for name in list(catalog.namespaces)[: len(servers)] for page in pages(catalog, namespace=name)]

    assert len(catalog.functions) == 2000
    assert max(map(count_tokens, answers)) <= 1500


def test_two_of_36_tools_are_learnt_in_a_few_hundred_tokens(servers):
    catalog = Catalog([server for server in servers if server.name in REFERENCE_SERVERS])
    answers = "\n".join(listing(catalog, task) for task in TASKS)

    assert "(args: {entities: {name: string, entityType: string, observations: string[]}[]})" in answers
    assert "(args: {path: string, tail?: number, head?: number}): Promise<{content: string}>" in answers
    assert count_tokens(answers) <= 300


def test_search_keeps_its_accuracy_on_the_wordings_that_it_was_tuned_to(servers):
    assert len(misses(Catalog(servers), "tuning")) <= len(wordings("tuning")) // 10


def test_details_keep_descriptions_defaults_and_limits():
    size = {"type": "integer", "minimum": 1, "maximum": 2**53 - 1, "default": 10, "description": "Page\n  size"}
    schema = {
        **takes(size=size, who={"$ref": "#/$defs/User", "description": "The owner"}),
        "$defs": {"User": takes(id=TEXT), "Unused": TEXT},
    }

    assert details(catalog_of(tool("f", schema, description="Finds **/*.py")), ["S.f"]).splitlines() == [
        "declare namespace S {",
        "/** Finds **\\/*.py */",
        "function f(args?: {",
        "/** Page size (integer, >=1, default 10) */",
        "size?: number",
        "/** The owner */",
        "who?: User",
        "}): Promise<any>; // result undeclared",
        "type User = {id?: string};",
        "}",
    ]


def test_details_show_each_shared_type_once():
    address = takes(**dict.fromkeys(["street", "city", "region", "postcode", "country"], TEXT))
    schema = {**takes(who={"$ref": "#/$defs/User"}, address=address), "$defs": {"User": takes(nickname=TEXT)}}

    text = details(catalog_of(tool("a", schema), tool("b", schema, outputSchema=address)), ["S.a", "S.b", "a"])

    assert (text.count("nickname"), text.count("postcode"), text.count("function a(")) == (1, 1, 1)
    assert "function b(args?: AArgs): Promise<Address>;\ntype User" in text
    assert "type AArgs = {who?: User, address?: Address};" in text


def test_an_unknown_name_gets_the_nearest_and_spoils_nothing(catalog):
    text = details(catalog, ["Mail.sendMesage", "Mail.listFolders", "Post.removeChat"])

    assert "function listFolders(" in text
    assert "There is no function Mail.sendMesage. Nearest: Mail.sendMessage" in text
    assert re.search(r"Post.removeChat. Nearest: .*Mail.deleteMessage", text)


def test_details_are_bounded_and_say_what_they_left_out(servers):
    catalog = Catalog(servers)
    text = details(catalog, list(catalog.functions))

    assert count_tokens(text) <= 12_000
    assert "Shortened to fit" in text
    assert "Only the first 50 names" in text


def test_an_observed_shape_is_marked_and_stays_out_of_the_declarations():
    catalog = catalog_of(
        tool("f", takes()), tool("vague", outputSchema={"type": "object"}), tool("exact", outputSchema=takes(a=TEXT))
    )
    observed = dict.fromkeys(catalog.functions, shape_of({"items": [{"title": "x"}]}))

    lines = details(catalog, list(catalog.functions), observed).splitlines()

    assert lines[1] == "function f(): Promise<any>; // result undeclared; observed so far: {items: {title: string}[]}"
    assert ["observed" in line for line in lines[1:4]] == [True, True, False]
    assert "title" not in catalog.declarations
