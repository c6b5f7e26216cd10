"""`codeweir run` and `codeweir types`."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

import click

from codeweir.cli.common import config_option, open_gateway
from gateway.app import Gateway
from gateway.pauses.asking import APPROVAL_FORM, described
from gateway.runs.answers import NOTHING_RAN, Answer
from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.lazy import Queries
from hosting.legible import visible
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
    if pause is None or (approved := _confirm(described(pause))) is None:
        return False
    await gateway.database.write(stored_pauses.decide_in_client, pause_id, approve=approved, by="command line")
    return True


async def _prompt(question: Json) -> Json:
    """A terminal can say yes or no to an upstream, but cannot fill in its form."""
    form = question.get("requestedSchema", {})
    if form is APPROVAL_FORM:  # left to `_decide_here`, so that the audit says who decided
        return {"action": "cancel"}
    if form.get("properties") or question.get("url"):
        return {"action": "decline"}
    if (agreed := _confirm(str(question.get("message")))) is None:
        signal.raise_signal(signal.SIGINT)
    return {"action": "accept", "content": {}} if agreed else {"action": "decline"}


def _confirm(message: str) -> bool | None:
    """None after Ctrl-C. It runs on the loop's own thread, which gets the signals. Nobody else is served."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm("\n".join(map(visible, message.split("\n"))) + "\n\nProceed?", err=True)
    except click.Abort:
        return None
    finally:
        signal.signal(signal.SIGINT, previous)
