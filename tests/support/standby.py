"""A PostgreSQL primary and its streaming standby, for one test."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ports import free_port

PROGRAMS = os.environ.get("CODEWEIR_TEST_POSTGRES_BIN")
# PostgreSQL refuses to run as root.
USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def run(self, program, *arguments, check=True):
        command = [Path(PROGRAMS, program), "-D", self.folder, *arguments]
        subprocess.run(command, user=USER, cwd=self.folder.parent, check=check, stdout=subprocess.DEVNULL, timeout=120)

    def start(self):
        options = f"-p {self.port} -k '' -c listen_addresses=127.0.0.1 -c fsync=off"
        self.run("pg_ctl", "-l", self.folder / "log", "-o", options, "start")

    def kill(self):
        if (self.folder / "postmaster.pid").exists():
            self.run("pg_ctl", "-m", "immediate", "stop", check=False)

    def promote(self):
        self.run("pg_ctl", "promote")


@contextmanager
def primary_and_standby():
    if not PROGRAMS:
        pytest.skip("CODEWEIR_TEST_POSTGRES_BIN names no folder")
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        primary, standby = Server(Path(folder, "primary")), Server(Path(folder, "standby"))
        try:
            primary.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
            primary.start()
            standby.run("pg_basebackup", "-d", primary.url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
            standby.start()
            yield primary, standby
        finally:
            primary.kill()
            standby.kill()
