"""What a large OpenAPI description costs, and whether a folder of descriptions loads. No API is called.

    python -m benchmarks.openapi DESCRIPTION [--examples FOLDER]

For example, `generated/api.github.com.json` of npm's `@octokit/openapi`, and the folder of `@readme/oas-examples`.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from hosting.caller import LOCAL
from hosting.text import weight
from tests.support.gateway import running
from tests.support.http_apis import description, operation, recording_api

ROUNDS = 100
ONE_CALL = "return await Api.ping({})"


async def timed(work) -> tuple[float, float]:
    """Seconds on the clock, and of this process's CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    await work
    return time.perf_counter() - wall, time.process_time() - cpu


async def one_call_ms(agent) -> float:
    """Each script differs, so that none is checked from a cache."""
    return statistics.median([(await timed(agent.value(f"{ONE_CALL} // {n}")))[0] for n in range(ROUNDS)]) * 1000


async def measure(file: Path) -> None:
    async with recording_api(description({"/ping": {"get": operation("ping")}})) as api:
        async with running(servers=[api.server]) as agent:
            print("alone: first script {:.2f} s ({:.2f} of CPU)".format(*await timed(agent.value(ONE_CALL))))
            print(f"alone: one call {await one_call_ms(agent):.2f} ms")
        large = {"name": "large", "openapi": str(file), "url": api.url}
        for start in ("first", "second"):
            async with running(servers=[api.server, large]) as agent:
                ready = await timed(agent.text("list_functions", namespace="Large"))
                print("{} start: listed in {:.2f} s ({:.2f} of CPU)".format(start, *ready))
                print("  first script {:.2f} s ({:.2f} of CPU)".format(*await timed(agent.value(ONE_CALL))))
                print(f"  one call beside it {await one_call_ms(agent):.2f} ms")
                if start == "second":
                    await measure_discovery(agent)


async def measure_discovery(agent) -> None:
    names = [name for name in (await agent.gateway.catalogs.current(LOCAL)).catalog.functions if "Large." in name]
    queries = [{}, {"namespace": "Large"}, *({"query": text} for text in ("create an issue", "list pull requests"))]
    listings = [await agent.text("list_functions", **query) for query in queries]
    groups = [*([name] for name in names), *(names[start : start + 50] for start in range(0, len(names), 50))]
    details = [await agent.text("get_function_details", functions=group) for group in groups]
    print(f"{len(names)} functions")
    print(f"heaviest listing {max(map(weight, listings))}, heaviest details {max(map(weight, details))}")


async def load_each(folder: Path) -> None:
    """Each gets a loopback address in place of its own."""
    files = sorted(file for file in folder.glob("*/**/*") if file.suffix in (".json", ".yaml", ".yml"))
    async with recording_api() as api:
        servers = [{"name": f"s{n}", "openapi": str(file), "url": api.url} for n, file in enumerate(files)]
        async with running(servers=servers) as agent:
            await agent.gateway.upstreams.settled(LOCAL, None, 60)
            await agent.value("return 1")
            states = agent.gateway.upstreams.states(LOCAL)
    print(dict(Counter(state.status for state in states)), f"{sum(len(state.tools) for state in states)} functions")
    for file, state in zip(files, states, strict=True):
        if state.problem:
            print(f"{file.relative_to(folder)} {state.problem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path)
    parser.add_argument("--examples", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CODEWEIR_DATA_DIR"] = os.environ["CODEWEIR_CACHE_DIR"] = folder
        asyncio.run(measure(arguments.description))
        if arguments.examples:
            asyncio.run(load_each(arguments.examples))


if __name__ == "__main__":
    main()
