"""One small class per gateway: how to start it, its execute tool, and its script dialect."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.client import Client

HERE = Path(__file__).resolve().parent
INSTALLED = Path(os.environ.get("CODEWEIR_PEERS", ".cache/peers")).resolve()
QUIET = {  # telemetry, update checks and crash reports off
    "DO_NOT_TRACK": "1",
    "EXECUTOR_DISABLE_INTEGRATIONS_FETCH": "1",
    "BUN_ENABLE_CRASH_REPORTING": "0",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_TELEMETRY_MODE": "off",
}


class Peer:
    """Subclasses give command() and call(); dialect picks the script text in timing.py and stress.py."""

    tool, dialect, comment = "execute", "js", "//"
    transports = ("stdio", "http")  # upstream transports that it can use on loopback

    def __init__(self, port, transport=None):
        self.root, self.port = INSTALLED, port
        self.transport = transport or self.transports[0]
        self.home = Path(tempfile.mkdtemp(prefix="run-", dir=self.root))
        self.events = self.home / "events"
        self.env = {**QUIET, "HOME": str(self.home), "PATH": f"{self.root}/node/bin{os.pathsep}{os.defpath}"}
        self.procs, self.serial = [], 0

    def command(self, servers):
        """Write any configuration; return the argv that serves MCP at /mcp on self.port."""
        raise NotImplementedError

    def call(self, tool, args):
        """Expression that starts a call of the test upstream's tool."""
        return f"up.{tool}({args})"

    def value(self, tool, args):
        """Expression for the structured result of that call."""
        return f"(await {self.call(tool, args)})"

    def wrap(self, body):
        return body

    def register(self, servers):
        """For gateways that are configured through their running endpoint."""

    def script(self, template):
        """Expand «tool args» to value() and «&tool args» to call()."""
        head, *rest = template.split("«")
        for part in rest:
            inner, tail = part.split("»")
            tool, args = inner.split(" ", 1)
            head += (self.call(tool[1:], args) if tool[0] == "&" else self.value(tool, args)) + tail
        self.serial += 1  # distinct text on every run, so that caches do not help
        return self.wrap(f"{head}\n{self.comment} {self.serial} {time.time_ns()}\n")

    def execute(self, client, template):
        return client.call(self.tool, code=self.script(template))

    def stage(self, host, install):
        """Copy a host script to where it can import that install's node_modules."""
        (self.home / "node_modules").symlink_to(self.root / install / "node_modules")
        return shutil.copy(HERE / host, self.home)

    def spawn(self, argv):
        with open(self.home / "log", "a") as log:
            self.procs.append(
                subprocess.Popen(
                    [str(a) for a in argv],
                    env=self.env,
                    cwd=self.home,
                    start_new_session=True,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )
        return self.procs[-1]

    def start_http_upstream(self):
        self.spawn(["node", HERE / "upstream.mjs", self.events, self.port + 1])
        connect(self.port + 1)

    def start(self, servers=None, prefix=()):
        """Start the gateway, on the test upstream by default. Returns a client."""
        if servers is None and self.transport == "http":
            self.start_http_upstream()
            servers = {"up": {"url": f"http://127.0.0.1:{self.port + 1}/mcp"}}
        servers = servers or {"up": {"command": "node", "args": [str(HERE / "upstream.mjs"), str(self.events)]}}
        self.argv = [*prefix, *self.command(servers)]
        client = self.launch()
        self.register(servers)
        return client

    def launch(self):
        self.gateway = self.spawn(self.argv)
        return connect(self.port)

    def rss_mb(self):
        """Resident memory of the gateway's process tree, less the test upstream."""
        total = 0
        for pid in tree(self.gateway.pid):
            with contextlib.suppress(OSError):
                if pid == self.gateway.pid or b"upstream.mjs" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                    total += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return total * os.sysconf("SC_PAGESIZE") / 2**20

    def cpu_ms(self):
        """CPU time so far of the gateway's process tree, ended children included."""
        ticks = 0
        for pid in tree(self.gateway.pid):
            with contextlib.suppress(OSError):
                ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()[11:15]))
        return ticks * 1000 / os.sysconf("SC_CLK_TCK")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for proc in self.procs:
            end(proc)
        shutil.rmtree(self.home, ignore_errors=True)


def tree(pid):
    pids = [pid]
    with contextlib.suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                pids += tree(int(child))
    return pids


def end(proc):
    """End a process that we started and its descendants, by id."""
    if proc.poll() is None:
        for pid in tree(proc.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        proc.wait()


def connect(port, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return Client(port)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class FastMCP(Peer):
    dialect, comment = "python", "#"

    def command(self, servers):
        return [self.root / "fastmcp/bin/python", HERE / "fastmcp_host.py", json.dumps(servers), self.port]

    def call(self, tool, args):
        return f'call_tool("up_{tool}", {args})'


class Utcp(Peer):
    def command(self, servers):
        host = self.stage("utcp_host.mjs", "utcp")
        return ["node", "--no-node-snapshot", host, json.dumps(servers), self.port]

    def call(self, tool, args):
        return f"mcp.up_{tool}({args})"


class Cloudflare(Peer):
    tool, transports = "code", ("http",)

    def command(self, servers):
        modules = self.root / "cloudflare/node_modules"
        host = self.stage("cloudflare_host.mjs", "cloudflare")
        subprocess.run(
            [
                modules / ".bin/esbuild",
                host,
                "--bundle",
                "--format=esm",
                "--conditions=workerd,worker",
                "--external:cloudflare:*",
                "--log-level=error",
                f"--outfile={self.home}/worker.js",
            ],
            env=self.env,
            check=True,
        )
        services = "".join(
            f'(name="{n}", external=(address="{s["url"].split("/")[2]}", http=())),' for n, s in servers.items()
        )
        bindings = "".join(f'(name="{n}", service="{n}"),' for n in servers)
        (self.home / "config.capnp").write_text(f"""using Workerd = import "/workerd/workerd.capnp";
            const config :Workerd.Config = (
              services = [{services} (name="internet", network=(allow=[])), (name="main", worker=(
                modules=[(name="worker.js", esModule=embed "worker.js")], compatibilityDate="2025-06-01",
                compatibilityFlags=["nodejs_compat"], bindings=[{bindings} (name="LOADER", workerLoader=())]))],
              sockets = [(name="http", address="127.0.0.1:{self.port}", http=(), service="main")]);""")
        return [next(modules.glob("@cloudflare/workerd-*/bin/workerd")), "serve", "--experimental", "config.capnp"]

    def call(self, tool, args):
        return f"codemode.up_{tool}({args})"

    def wrap(self, body):
        return f"async () => {{ {body} }}"


class Executor(Peer):
    def command(self, servers):
        binary = min(self.root.glob("executor/node_modules/executor-*/bin/executor"), key=lambda p: len(str(p)))
        return [binary, "daemon", "run", "--foreground", "--hostname", "127.0.0.1", "--port", self.port]

    def register(self, servers):
        """Add each server, then a connection to it, through its local HTTP API."""
        for name, spec in servers.items():
            source = {"endpoint": spec["url"]} if "url" in spec else {"transport": "stdio", **spec}
            connection = {"owner": "org", "name": "main", "integration": name, "template": "none", "values": {}}
            for path, body in (("mcp/servers", {"name": name, "slug": name, **source}), ("connections", connection)):
                conn = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
                conn.request("POST", f"/api/{path}", json.dumps(body), {"content-type": "application/json"})
                if (response := conn.getresponse()).status != 200:
                    raise RuntimeError(response.read())

    def call(self, tool, args):
        return f"tools.up.org.main.{tool}({args})"

    def value(self, tool, args):
        return f"(await {self.call(tool, args)}).data.structuredContent"


class Codeweir(Peer):
    program = Path(sys.executable).with_name("codeweir")

    def command(self, servers):
        (self.home / "servers.json").write_text(json.dumps({"mcpServers": servers}))
        return [self.program, "start", "--config", "servers.json", "--port", self.port]

    def call(self, tool, args):
        return f"Up.{tool}({args})"


PEERS = {"codeweir": Codeweir, "fastmcp": FastMCP, "utcp": Utcp, "cloudflare": Cloudflare, "executor": Executor}


def make(spec, port):
    """spec is NAME or NAME:TRANSPORT. The name may also be the path of another checkout's `codeweir` program."""
    name, _, transport = spec.partition(":")
    if name in PEERS:
        return PEERS[name](port, transport or None)
    other = Codeweir(port, transport or None)
    other.program = Path(name).resolve(strict=True)
    return other
