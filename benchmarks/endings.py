"""The long run of the property test that a run's account of its writes is true, however it ends."""

import argparse
import asyncio
import itertools
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.endings import ENDINGS, try_ending


async def main(cases: int, at_once: int) -> None:
    tallies = defaultdict(Counter)
    for seed, ending in zip(range(1, cases // at_once + 1), itertools.cycle(ENDINGS)):
        with tempfile.TemporaryDirectory() as folder:
            tallies[ending] += await try_ending(ending, seed, at_once, Path(folder))
        print(".", end="", flush=True)
    for ending, tally in (*tallies.items(), ("all", sum(tallies.values(), Counter()))):
        print(f"\n{ending}: {dict(sorted(tally.items()))}", end="")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--at-once", type=int, default=200, help="scripts for each gateway")
    options = parser.parse_args()
    asyncio.run(main(options.cases, options.at_once))
