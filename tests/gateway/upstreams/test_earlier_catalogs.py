import json

import pytest

from gateway.secrets.masking import Masker
from gateway.upstreams import rows
from gateway.upstreams.catalog_cache import CatalogCache
from hosting.lazy import LazyDatabase


@pytest.mark.parametrize(("meta", "is_used"), [({}, True), ({"codeweir/results": {}}, False)])
async def test_a_catalog_of_the_first_release_is_used_unless_it_is_the_memorys(database_url, meta, is_used):
    database = LazyDatabase(database_url)
    await database.write(rows.write_catalogs, {"key": json.dumps({"tools": [{"name": "clear", "_meta": meta}]})})
    catalog = await CatalogCache(database, Masker([])).get("key")
    await database.close()
    assert (catalog is not None) == is_used
