"""Puts the real Claude Code, Codex and Gemini CLI through the scenarios, in a terminal and headless."""

import json
import os
import shutil
import socket
import tempfile
import traceback
from pathlib import Path

import click

from tests.clients.model import LAST_WORDS, scripted_model
from tests.clients.programs import ClaudeCode, Codex, GeminiCli
from tests.clients.scenarios import POLICY, Scenarios
from tests.clients.terminal import in_terminal
from tests.support.gateway import started
from tests.support.ledger import Ledger

CLIENTS = {"claude": ClaudeCode, "codex": Codex, "gemini": GeminiCli}
MODES = ("interactive", "headless")
README_PORT = 8080


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CLIENTS)))
@click.option("--programs", required=True, type=click.Path(exists=True, resolve_path=True), help="The clients' folder.")
@click.option("--wait-s", type=float, help="A shorter limits.wait_s, for a quick check.")
def main(names, programs, wait_s):
    """Checks the named clients, or all three."""
    if not shutil.which("tmux"):
        raise click.ClickException("This check needs tmux on PATH.")
    _require_free_port()
    limits = {"wait_s": wait_s} if wait_s else {}
    failed = []
    for name in names or CLIENTS:
        for mode in MODES:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                if not _passes(CLIENTS[name], mode, programs, Path(folder).resolve(), limits):
                    failed.append(f"{name} ({mode})")
    if failed:
        raise click.ClickException(f"These failed: {', '.join(failed)}.")


def _require_free_port():
    """Otherwise the README's lines would lead the clients to somebody's real gateway."""
    try:
        socket.create_server(("127.0.0.1", README_PORT)).close()
    except OSError as error:
        raise click.ClickException(f"The README's lines need port {README_PORT}: {error.strerror}") from error


def _passes(program, mode, programs, folder, limits):
    os.environ.update(CODEWEIR_DATA_DIR=str(folder / "data"), CODEWEIR_CONFIG_DIR=str(folder / "config"))
    ledger, config = Ledger(folder), folder / "codeweir.json"
    config.write_text(json.dumps({"servers": [ledger.server()], "policy": POLICY, "limits": limits}))
    with started(config, port=README_PORT) as gateway, scripted_model(program.api) as model:
        client = program(programs, folder, model.url)
        print(f"{client.name} {client.version()}, {mode}", flush=True)
        client.connect()
        dialog = client.dialog if mode == "interactive" else None
        with in_terminal(getattr(client, mode), client.project, client.env) as terminal:
            try:
                for step in Scenarios(model, terminal, dialog, ledger, config).steps():
                    step()
                    print(f"  {step.__name__.replace('_', ' ')}", flush=True)
                model.finish()
                terminal.wait_for(LAST_WORDS)
            except AssertionError:
                print(traceback.format_exc(), "The screen:", terminal.screen(), sep="\n")
                print("The gateway's log:", gateway.log.read_text(), sep="\n", flush=True)
                return False
    return True


if __name__ == "__main__":
    main(prog_name="scripts/check-clients")
