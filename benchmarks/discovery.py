"""What discovery costs in tokens and time, and how often search finds the right function.

    python -m benchmarks.discovery CATALOGS [--tools 2000] [--misses]

CATALOGS is a folder of JSON files, each `{"server": name, "tools": its tools/list result}`.
"""

import argparse
import json
import statistics
import time
from itertools import cycle
from pathlib import Path

from benchmarks.tokens import count_tokens
from gateway.definitions import DEFINITIONS
from stubs.catalog import Catalog, ServerListing
from stubs.details import details
from stubs.listing import listing

REFERENCE_SERVERS = ("filesystem", "memory", "everything")
TASKS = {"read a text file": "Filesystem.readTextFile", "create entities": "Memory.createEntities"}


def load_servers(folder: Path) -> list[ServerListing]:
    catalogs = (json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json")))
    return [ServerListing(catalog["server"], catalog["tools"]) for catalog in catalogs]


def repeated(servers: list[ServerListing], tools: int) -> list[ServerListing]:
    """Copies of the servers under other names, with this many tools in all."""
    copies = []
    for server in cycle(servers):
        if tools <= 0:
            return copies
        copies.append(ServerListing(f"{server.name}-{len(copies)}", server.tools[:tools]))
        tools -= len(server.tools)
    return copies


def wordings(half: str) -> dict[str, list[str]]:
    rows = (line.split("\t") for line in Path(__file__).with_name("wordings.tsv").read_text("utf-8").splitlines())
    return {row[1]: row[2].split() for row in rows if row[0] == half}


def listed(answer: str) -> list[str]:
    return [line.partition("(")[0].partition(" ")[0] for line in answer.splitlines()]


def misses(catalog: Catalog, half: str, top: int = 5) -> list[str]:
    """The wordings whose answer, as the model sees it, has no right function among its first lines."""
    return [
        query for query, right in wordings(half).items() if not set(right) & set(listed(listing(catalog, query))[:top])
    ]


def print_tokens(servers: list[ServerListing]) -> None:
    definitions = count_tokens(json.dumps(DEFINITIONS, separators=(",", ":")))
    catalog = Catalog([server for server in servers if server.name in REFERENCE_SERVERS])
    types = details(catalog, list(TASKS.values()))
    searches = [listing(catalog, query) for query in TASKS]
    search = listing(catalog, " and ".join(TASKS))
    for answer in ("\n".join(searches), search):
        assert set(TASKS.values()) <= set(listed(answer)), answer
    print(f"three tool definitions: {definitions} tokens")
    print(f"to the full types of two of {len(catalog.functions)} tools, definitions included:")
    for path, answers in {
        "a search for each": searches,
        "one search, then details": [search, types],
        "a search for each, then details": [*searches, types],
        "the whole list, then details": [listing(catalog), types],
    }.items():
        costs = [definitions, *map(count_tokens, answers)]
        print(f"  {path}: {' + '.join(map(str, costs))} = {sum(costs)}")


def print_accuracy(servers: list[ServerListing], show_misses: bool) -> None:
    catalog = Catalog(servers)
    print(f"the right function among {len(catalog.functions)}:")
    for half in ("tuning", "held-out", "extra"):
        total = len(wordings(half))
        five, one = (total - len(misses(catalog, half, top)) for top in (5, 1))
        print(f"  {half} wordings: top five {five}/{total} ({five / total:.1%}), first {one}")
    if show_misses:
        for query in misses(catalog, "tuning") + misses(catalog, "extra"):
            print(f"  {query}: {' '.join(listed(listing(catalog, query))[:5])}")


def print_scale(servers: list[ServerListing]) -> None:
    def timed(work):
        start = time.process_time()
        return work(), (time.process_time() - start) * 1000

    catalog, building = timed(lambda: Catalog(servers))
    _, declaring = timed(lambda: catalog.declarations)
    _, hiding = timed(lambda: catalog.without(list(catalog.functions)[::10]).declarations)
    _, indexing = timed(lambda: listing(catalog, "first"))
    searches = [
        timed(lambda query=query: listing(catalog, query)) for query in wordings("tuning") | wordings("held-out")
    ]
    times = sorted(took for _, took in searches)
    answers = [listing(catalog), *(listing(catalog, namespace=name) for name in catalog.namespaces)]
    print(f"with {len(catalog.functions)} tools (CPU ms):")
    print(f"  build {building:.1f}, declarations {declaring:.0f}, without {hiding:.1f}, first search {indexing:.0f}")
    print(
        f"  search: p50 {statistics.median(times):.1f}, p95 {times[len(times) * 95 // 100]:.1f}, most {times[-1]:.1f}"
    )
    print(f"  largest listing: {max(map(count_tokens, answers + [answer for answer, _ in searches]))} tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("catalogs", type=Path)
    parser.add_argument("--tools", type=int, default=2000, help="the size of the large catalog")
    parser.add_argument("--misses", action="store_true", help="show the wordings that fail, except held-out ones")
    options = parser.parse_args()
    servers = load_servers(options.catalogs)
    if not servers:
        parser.error(f"{options.catalogs} holds no catalogs")
    print_accuracy(servers, options.misses)
    print_scale(repeated(servers, options.tools))
    print_tokens(servers)


if __name__ == "__main__":
    main()
