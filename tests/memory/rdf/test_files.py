import io
import json

import pytest
from pyoxigraph import CanonicalizationAlgorithm, Dataset, RdfFormat, parse

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.rdf.files import FORMATS, export_file, import_file
from memory.rdf.records import rdf_records
from memory.transfer import read_export, write_export
from tests.support.gateway import codeweir, write_config
from tests.support.mimir import sqlite_only
from tests.support.rdf import open_mnemosyne

TURTLE = """# People
@prefix : <http://e.org/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
:ada :name "Ada"@en, "Ада"@ru ; :age "036"^^xsd:int ; :height 1.650 ; :note "a\\u0000b\\n" ;
    :knows [ :likes ( :tea 2 ) ] .
"""


def canonical(text, format):
    dataset = Dataset(parse(text, format))
    dataset.canonicalize(CanonicalizationAlgorithm.UNSTABLE)
    return set(dataset)


def load(database, content, format_name="turtle", graph_id="g"):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return import_file(database, file, format_name, graph_id, "http://base.org/", lambda *_: None)


def dump(database, format_name, graph_id="g"):
    output = io.BytesIO()
    export_file(database, output, format_name, graph_id, lambda *_: None)
    return output.getvalue()


def test_each_format_goes_out_and_in_with_every_term_as_it_was_written(database):
    assert load(database, "\ufeff" + TURTLE.replace("\n", "\r\n")).added == 11
    for name, format in FORMATS.items():
        assert load(database, dump(database, name), name, name).added == 11
        assert canonical(dump(database, name, name), format) == canonical(TURTLE, RdfFormat.TURTLE)


@sqlite_only
@pytest.mark.parametrize(
    ("format_name", "content", "message"),
    [
        ("ntriples", "".join(f'<a:a> <a:b> "{n}" .\n' for n in range(30_000)) + "<a:a> oops .\n", "line 30001"),
        ("jsonld", '{"@id": "a:a",\n"a:b": 1,\n oops}', "line 3"),
        ("jsonld", '{"name": "Ada"}', "no triples.*@context"),
        ("turtle", TURTLE.encode("utf-16"), "UTF-8"),
    ],
    ids=["late", "json", "no context", "utf-16"],
)
async def test_a_bad_file_names_the_cause_and_leaves_nothing(rdf, database, format_name, content, message):
    with pytest.raises(UserError, match=message):
        load(database, content, format_name)
    assert await rdf.sizes() == {}


@sqlite_only
async def test_the_commands_work_beside_a_running_server(rdf, database_url, tmp_path):
    config = "--config", write_config(tmp_path, database=database_url)
    await rdf.create("people")
    assert await rdf.count() == 0
    document = {"@context": {"@vocab": "http://e.org/"}, "@id": "a:g", "@graph": [{"@id": "#ada", "name": "Ada"}]}
    (tmp_path / "in.JSONLD").write_text(json.dumps(document))
    done = codeweir("memory", "rdf", "import", tmp_path / "in.JSONLD", "--graph", "people", "--base", "a:b", *config)
    assert done.stdout == "Imported 1 triple into people. The file's named graphs were merged.\n"
    assert await rdf.ask("SELECT ?s { ?s :name 'Ada' }") == [{"s": "a:b#ada"}]
    codeweir("memory", "rdf", "export", tmp_path / "out.nt", "--graph", "people", *config)
    assert (tmp_path / "out.nt").read_text() == '<a:b#ada> <http://e.org/name> "Ada" .\n'
    missing = codeweir("memory", "rdf", "export", tmp_path / "out.nt", *config)
    assert "There is no graph default. The graphs are: people." in missing.stderr
    assert (tmp_path / "out.nt").read_text()
    assert '"kind":"rdf_triple"' in codeweir("memory", "export", *config).stdout


async def test_an_export_of_the_memory_restores_the_graphs_and_can_be_repeated(rdf, database, tmp_path):
    await rdf.create_graph(graph_id="g", title="People", description="Who is who")
    await rdf.create("empty")
    load(database, TURTLE)
    await rdf.count()
    listed = await rdf.list_graphs(verbose=True)
    write_export(database, rdf_records(), output := io.BytesIO())
    lines = output.getvalue().splitlines()
    assert read_export(database, rdf_records(), lines)[1] == 13

    other = Database(f"sqlite:///{tmp_path / 'other.db'}")
    async with open_mnemosyne(other) as restored:
        with pytest.raises(UserError, match="Line 14: `triple` must be"):
            read_export(other, rdf_records(), [*lines, b'{"kind":"rdf_triple","graph_id":"g","triple":"oops"}'])
        assert read_export(other, rdf_records(), lines) == ({"rdf_graph": 2, "rdf_triple": 11}, 0)
        assert await restored.list_graphs(verbose=True) == listed
        assert dump(other, "ntriples") == dump(database, "ntriples")
        assert await restored.update("DELETE WHERE { ?s ?p ?o }", graph_id="g") == -11
    other.close()
