"""Clients such as Codex start the gateway without the variable that leads to Linux's keychain."""

import socket
import subprocess
import sys
import tempfile

import pytest

FETCH = """
from gateway.secrets.references import parts
from gateway.secrets.sources import fetch
fetch(list(parts("${keychain:ours}"))[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a session bus")
def test_the_bus_is_looked_for_in_its_usual_place_and_named_if_no_keychain_answers():
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as bus:
        bus.bind(f"{folder}/bus")
        bus.listen()
        bus.settimeout(60)
        environment = {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PYTHONPATH": ":".join(sys.path)}
        with subprocess.Popen([sys.executable, "-c", FETCH], env=environment, stderr=subprocess.PIPE) as process:
            with bus.accept()[0] as connection, connection.makefile("rb") as stream:
                bus.close()
                assert b"AUTH" in stream.readline()
            advice = process.stderr.read().decode().splitlines()[-1]
    assert "DBUS_SESSION_BUS_ADDRESS" in advice and "Unlock" not in advice
