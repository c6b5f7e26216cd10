"""How fast a script's library is, by CPU time: python -m benchmarks.library"""

import asyncio
import tempfile
from pathlib import Path

from sandbox import Finished, GuestLimits, Sandbox

SETUP = """
const { createHash } = require("crypto"), { gunzipSync, gzipSync } = require("zlib");
const some = Array.from({ length: 2000 }, (_, n) => ({ id: n, name: `Customer ${n}, Ltd`, day: "2024-01-02", sum: n / 7 }));
const table = CSV.stringify(some) + CSV.stringify(some, { header: false }).repeat(50);
const bytes = Buffer.from(table), packed = gzipSync(bytes), base64 = bytes.toString("base64");
const yaml = YAML.stringify(some), csv = CSV.stringify(some);
const html = some.map((row) => `<p><a href="/orders/${row.id}">${row.name}</a> ordered on ${row.day}</p>`).join("");
new DOMParser();
"""  # noqa: E501
# The work, and the text or bytes that its speed is counted in.
JOBS = {
    'createHash("sha256").update(bytes).digest()': "bytes",
    'createHash("sha256").update(table).digest()': "table",
    "gunzipSync(packed)": "bytes",
    "gzipSync(bytes)": "bytes",
    'Buffer.from(base64, "base64")': "bytes",
    'bytes.toString("base64")': "bytes",
    'bytes.toString("hex")': "bytes",
    "bytes.toString()": "bytes",
    "Buffer.from(table)": "bytes",
    'Buffer.alloc(bytes.length, "text")': "bytes",
    "CSV.parse(table)": "table",
    "CSV.stringify(some)": "csv",
    "YAML.parse(yaml)": "yaml",
    "YAML.stringify(some)": "yaml",
    'new DOMParser().parseFromString(html, "text/html")': "html",
}
FIRST_USES = ("1", "Buffer", "CSV", "YAML", "DOMParser", 'require("crypto")', 'require("zlib")', 'require("path")')


async def cpu_of(sandbox, work, setup=""):
    """The seconds that `work` takes after `setup`, and its value."""
    guest = sandbox.guest(GuestLimits(cpu_s=300))
    await guest.start(f"(async () => {{ {setup}; await sleep(0); await sleep(1); return {work} }})()", {})
    before, outcome = guest.cpu_used_s, None
    while not outcome:
        await asyncio.sleep(0.002)
        outcome = (await guest.resume([])).outcome
    assert isinstance(outcome, Finished), outcome
    return guest.cpu_used_s - before, outcome.json


async def main():
    with tempfile.TemporaryDirectory() as cache:
        async with Sandbox(Path(cache), total_memory_mb=1024) as sandbox:
            for work, counted in JOBS.items():
                seconds, size = await cpu_of(sandbox, f"({work}, {counted}.length)", SETUP)
                print(f"{work:52} {int(size) / 1e6 / seconds:8.1f} MB a second")
            for name in FIRST_USES:
                seconds, _ = await cpu_of(sandbox, f"typeof {name}")
                print(f"first use of {name:39} {seconds * 1000:8.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
