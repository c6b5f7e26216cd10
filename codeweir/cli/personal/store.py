"""Opens a user's personal memory for one command, and prints the command's answer."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import click
import msgspec

from gateway import run_records
from gateway.config.loading import load_config
from gateway.secrets.masking import Masker
from hosting.access import accounts
from hosting.caller import LOCAL, Caller
from hosting.errors import UserError
from hosting.logs import configure_logging
from hosting.serving.loop import run
from hosting.storage.database import Database
from memory.personal.items import storable
from memory.personal.store import PersonalMemory
from memory.search.index import SearchIndex

Work = Callable[[PersonalMemory, Caller], Awaitable[object]]


@dataclass
class StoreChoice:
    """Whose personal memory the options name. `answer` opens it for one piece of work, and prints the result."""

    user: str | None = None
    agent: str | None = None
    config_path: Path | None = None

    def answer(self, work: Work, *, embeds: bool = False) -> None:
        """Without `embeds` no model is loaded, and what is written gets its vectors at the next search."""
        run(self._answer(work, embeds))

    async def _answer(self, work: Work, embeds: bool) -> None:
        loaded = load_config(self.config_path)
        configure_logging(loaded.config.logger, Masker(loaded.secrets).mask)
        async with AsyncExitStack() as stack:
            database = stack.enter_context(closing(Database(loaded.config.database)))
            index = SearchIndex(database, loaded.config.memory.embeddings)
            if embeds:
                await stack.enter_async_context(index)
            caller = await named_caller(database, self.user, self.agent)
            text = msgspec.json.encode(await work(PersonalMemory(database, index, run_records), caller))
        click.echo(msgspec.json.format(text, indent=2) if sys.stdout.isatty() else text)


async def named_caller(database: Database, user: str | None, agent: str | None) -> Caller:
    """Whom `--user` and `--agent` name. Never a stranger, who may have signed up under the operator's usual name."""
    agent = agent and storable("--agent", agent)
    if user is None:
        return Caller(LOCAL.name, agent)
    account = await database.write(accounts.ensure, user)
    if account.personal_only:
        raise UserError(
            f"Someone signed up as {account.name} ({account.email}, unverified), and can read all that is kept there. "
            f"Choose another name or, if that was you, run `codeweir account admit {account.name}` first."
        )
    return Caller(account.name, agent)


pass_store = click.make_pass_decorator(StoreChoice, ensure=True)


def _set_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path:
        context.ensure_object(StoreChoice).config_path = path


# Good before the command's name, beside `--user`, or after it, where other commands have it.
config_anywhere = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_set_config,
    expose_value=False,
    help="The configuration file.",
)
