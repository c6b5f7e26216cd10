"""A real PgBouncer in transaction mode, which gives each transaction whichever session is free."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from gateway.audit.presence import Presence, is_gone
from hosting.storage.database import Database
from tests.support.mimir import open_mimir
from tests.support.ports import free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")

pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="pgbouncer is not installed")


@pytest.fixture
def pooled_url(unmigrated_postgres_url):
    url, port = make_url(unmigrated_postgres_url), free_port()
    login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host={url.host} port={url.port or 5432} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nlog_connections = 0\nlog_disconnections = 0\n"
        )
        os.chmod(folder, 0o755)
        user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([PGBOUNCER, settings], stderr=subprocess.PIPE, text=True, user=user) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


async def test_many_writes_and_reads_share_a_few_sessions_and_leave_nothing_in_them(pooled_url):
    with closing(Database(pooled_url)) as database:
        async with open_mimir(database) as mimir:
            made = await asyncio.gather(*(mimir.todo(operation="create", title=f"Task {n}") for n in range(120)))
            read = await asyncio.gather(*(mimir.todo(operation="get", todo_id=one["todo"]["id"]) for one in made))
    assert [one["todo"]["title"] for one in read] == [f"Task {n}" for n in range(120)]
    with psycopg.connect(pooled_url) as other:
        assert other.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)


async def test_a_process_counts_as_alive_until_its_connection_ends(pooled_url):
    with closing(Database(pooled_url)) as database:
        presence = Presence(database)
        for _ in range(2):
            presence.hold()
            assert not await database.read(is_gone, presence.id)
        presence.close()
        async with asyncio.timeout(30):
            while not await database.read(is_gone, presence.id):
                await asyncio.sleep(0.05)
