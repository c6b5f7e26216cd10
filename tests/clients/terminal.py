"""Runs a program in a tmux server of its own, to read its screen and press its keys as a person would."""

import contextlib
import subprocess

from tests.support.waiting import eventually


class Terminal:
    def __init__(self, socket, env):
        self._socket, self._env = socket, env

    def tmux(self, *arguments):
        command = ["tmux", "-S", self._socket, "-f", "/dev/null", *arguments]
        return subprocess.check_output(command, env=self._env, stdin=subprocess.DEVNULL, text=True)

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-").strip()

    def wait_for(self, text):
        eventually(lambda: text in self.screen())

    def press(self, key):
        """Waits for the screen to change, since keys that arrive together are taken for a paste."""
        before = self.screen()
        self.tmux("send-keys", key)
        eventually(lambda: self.screen() != before)


@contextlib.contextmanager
def in_terminal(command, folder, env):
    terminal = Terminal(folder.with_name("tmux"), env)
    keep_screen = ("set-option", "-g", "remain-on-exit", "on", ";")
    terminal.tmux(*keep_screen, "new-session", "-d", "-x", "160", "-y", "80", "-c", folder, *command)
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")
