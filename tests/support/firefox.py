"""Drives an unpatched Firefox, which Playwright cannot, over Marionette: WebDriver's commands as JSON on a socket."""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess

from tests.support.waiting import eventually

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# With port 0 it picks one, and writes that to a file in the profile.
PREFERENCES = {"marionette.port": 0, "fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False}


class Firefox:
    """Elements are named by XPath, and each step waits for its element."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._command("NewSession", acceptInsecureCerts=True, timeouts={"implicit": 30_000})

    def visit(self, url):
        self._command("Navigate", url=url)

    def find(self, path):
        [element] = self._command("FindElement", using="xpath", value=path)["value"].values()
        return element

    def click(self, path):
        self._command("ElementClick", id=self.find(f"({path})[not(@data-settling)]"))

    def type(self, path, text):
        self._command("ElementSendKeys", id=self.find(path), text=text)

    def _command(self, name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result

    def _receive(self):
        digits = itertools.takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b""))
        return json.loads(self._stream.read(int(b"".join(digits))))


@contextlib.contextmanager
def firefox_in(profile):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen([FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]) as process:
        try:
            port = eventually(lambda: port_file.exists() and port_file.read_text())
            with (
                socket.create_connection(("127.0.0.1", int(port)), 90) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.kill()
