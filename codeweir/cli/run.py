"""`codeweir run` and `codeweir types`."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

import click

from codeweir.cli.common import config_option, open_gateway
from gateway.app import Gateway
from gateway.pauses.asking import Decision, Pause
from gateway.pauses.dialog import APPROVE_FIELD, introduction, positions_in
from gateway.pauses.wording import ON_A_TERMINAL, calls_in_words
from gateway.runs.answers import NOTHING_RAN, Answer
from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.lazy import Queries
from hosting.legible import spelt_out
from hosting.serving import loop
from hosting.serving.loop import stop_signal
from hosting.toolset import Json, Request
from sandbox import RUNTIME_DECLARATIONS

if TYPE_CHECKING:
    from gateway.pauses import stored_pauses
else:
    stored_pauses = Queries("gateway.pauses.stored_pauses")

EXIT_CODES = {"ok": 0, "failed": 1, "paused": 2}


@click.command()
@click.argument("script", type=click.File("rb"), required=False)
@click.option("--timeout", "timeout_s", type=float, help="Seconds that the script may take.")
@click.option("--resume", metavar="ID", help="Continue a paused run instead, or wait for a long one.")
@config_option
def run(script: BinaryIO | None, timeout_s: float | None, resume: str | None, config_path: Path | None) -> None:
    """Run SCRIPT (a file, or - for standard input) and print what `execute` would answer.

    Exits with 1 if it fails. A call that needs approval prompts on a terminal, and otherwise exits with 2.
    """
    if (script is None) == (resume is None):
        raise UserError("Give either a script (a file, or - for standard input) or --resume ID.")
    try:
        arguments = {"code": script and script.read().decode("utf-8-sig"), "timeout_s": timeout_s, "resume": resume}
    except UnicodeDecodeError as error:
        raise UserError("The script is not UTF-8 text. Save it as UTF-8.") from error
    request = Request(LOCAL, elicit=_prompt if sys.stdin.isatty() else None)

    async def execute(gateway: Gateway) -> Answer:
        async with gateway:
            answer = await _until_stopped(gateway, arguments, request)
            while answer.pause_id and request.elicit and await _decide_here(gateway, answer.pause_id):
                answer = await _until_stopped(gateway, {"resume": answer.pause_id}, request)
            click.echo(answer.text)
            return answer

    answer = loop.run(execute(open_gateway(config_path, quiet=True)))
    if answer.media:
        click.echo(f"An MCP client would also get the images or audio: {len(answer.media)} in all.", err=True)
    sys.exit(EXIT_CODES[answer.kind])


@click.command()
@click.option(
    "--output", "-o", type=click.File("w", "utf-8", lazy=True), default="codeweir.d.ts", help="A file, or - to print."
)
@config_option
def types(output: TextIO, config_path: Path | None) -> None:
    """Write the declarations of every function to codeweir.d.ts, for an editor."""

    async def declare(gateway: Gateway) -> str:
        async with gateway:
            catalog = (await gateway.catalogs.with_namespaces(LOCAL, None)).catalog
        for namespace, server in catalog.namespaces.items():
            if server.problem:
                click.echo(f"{namespace}: {server.problem}", err=True)
        return catalog.documented_declarations()

    declarations = loop.run(declare(open_gateway(config_path, quiet=True)))
    output.write(f"// Written by `codeweir types`.\n\n{declarations}\n{RUNTIME_DECLARATIONS}")
    click.echo(f"Wrote {output.name}", err=True)


async def _until_stopped(gateway: Gateway, arguments: Json, request: Request) -> Answer:
    """After Ctrl-C or SIGTERM, the answer is the account of what the script had done."""
    with stop_signal() as stop:
        running = asyncio.create_task(gateway.tools.execute(arguments, request))
        running.add_done_callback(lambda _: stop.set())
        await stop.wait()
        running.cancel()
        try:
            return await running
        except asyncio.CancelledError as stopped:
            return Answer("failed", "\n".join(getattr(stopped, "__notes__", None) or [NOTHING_RAN]))


async def _decide_here(gateway: Gateway, pause_id: str) -> bool:
    """Whether the person decided."""
    pause = await gateway.database.read(stored_pauses.find, pause_id)
    decision = None
    if pause is not None:
        click.echo(f"{introduction(pause)}\n\n{calls_in_words(pause, ON_A_TERMINAL)}\n", err=True)
        numbers = ", or the numbers of the calls to allow" if pause.calls[1:] else ""
        asked = f"Allow it? y, n, r (yes, for the rest of this run){numbers}"
        with _until_interrupted():
            decision = click.prompt(asked, default="n", value_proc=partial(_typed_decision, pause), err=True)
    if decision is None:
        return False
    await gateway.database.write(stored_pauses.decide_in_client, pause_id, decision, by="command line")
    return True


def _typed_decision(pause: Pause, typed: str) -> Decision:
    typed = typed.strip().lower()
    if typed in ("y", "yes", "n", "no", "r", "rest"):
        return Decision(approve=typed[0] != "n", rest=typed[0] == "r")
    if only := positions_in(typed.removesuffix("r"), pause):
        return Decision(approve=True, only=only, rest=typed.endswith("r"))
    raise click.UsageError(f"Type y, n or r, or numbers from 1 to {len(pause.calls)}.")


async def _prompt(question: Json) -> Json:
    """A terminal can say yes or no to an upstream, but cannot fill in its form."""
    form = question.get("requestedSchema", {})
    if form.get("properties", {}).get("approve") is APPROVE_FIELD:
        return {"action": "cancel"}  # left to `_decide_here`, so that the audit says who decided
    if form.get("properties") or question.get("url"):
        return {"action": "decline"}
    agreed = None
    with _until_interrupted():
        agreed = click.confirm(f"{spelt_out(str(question.get('message')))}\n\nProceed?", err=True)
    if agreed is None:
        signal.raise_signal(signal.SIGINT)
    return {"action": "accept", "content": {}} if agreed else {"action": "decline"}


@contextlib.contextmanager
def _until_interrupted() -> Iterator[None]:
    """Ctrl-C ends the block. A prompt runs on the loop's own thread, which gets the signals. Nobody else is served."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with contextlib.suppress(click.Abort):
            yield
    finally:
        signal.signal(signal.SIGINT, previous)
