"""Calls in turn and pages of rows, at several sizes, through gateways that run side by side and take turns."""

import argparse
import contextlib
import statistics
from collections import defaultdict

from benchmarks.peers.adapters import make
from benchmarks.peers.timing import CASES, WARM_UP_S, sample


def in_turn(calls):
    """Each call's argument comes from the answer before it."""
    echo = '«echo {"text": text + "."}»'
    script = f'let text = ""; for (let i = 0; i < {calls}; i++) text = {echo}.text; return text.length;'
    return calls, {"js": script}


def writes(calls):
    script = f'let n = 0; for (let i = 0; i < {calls}; i++) n += 1 + «write {{"ms": 0}}».ms; return n;'
    return calls, {"js": script}


def pages(count, rows):
    page = f'«rows {{"n": {rows}}}»'
    script = (
        f"const byStatus = {{}}; for (let page = 0; page < {count}; page++) for (const row of {page}.rows) "
        "byStatus[row.status] = (byStatus[row.status] ?? 0) + 1; return byStatus.open;"
    )
    return count * rows // 10, {"js": script}


JOBS = {
    **{f"{calls} in turn": in_turn(calls) for calls in (1, 5, 45, 200)},
    "10 writes": writes(10),
    **{f"{count} x {rows:,} rows": pages(count, rows) for count, rows in ((10, 100), (4, 700), (2, 10_000))},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", nargs="*", default=["codeweir", "utcp"], help="JavaScript ones; ratios are to the last"
    )
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=0.3, help="per job and round")
    parser.add_argument("--only", default="", help="a part of the names of the jobs to run")
    parser.add_argument("--port", type=int, default=18100)
    args = parser.parse_args()
    jobs = {name: job for name, job in JOBS.items() if args.only in name}
    times = defaultdict(list)
    with contextlib.ExitStack() as stack:
        peers = {spec: stack.enter_context(make(spec, args.port + 2 * at)) for at, spec in enumerate(args.peers)}
        clients = {spec: peer.start() for spec, peer in peers.items()}
        for spec, peer in peers.items():
            sample(peer, clients[spec], CASES["1 call"], WARM_UP_S)
        for _ in range(args.rounds):
            for name, job in jobs.items():
                for spec, peer in peers.items():
                    times[name, spec] += sample(peer, clients[spec], job, args.seconds)

    print("| median ms |", " | ".join(peers), "| times as fast |\n" + "|---" * (len(peers) + 2) + "|")
    for name in jobs:
        medians = [statistics.median(times[name, spec]) for spec in peers]
        print(f"| {name} |", " | ".join(f"{ms:.2f}" for ms in medians), f"| {medians[-1] / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
