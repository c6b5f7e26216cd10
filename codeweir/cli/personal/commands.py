"""`codeweir personal`: a user's memory, with no server. Each command prints the JSON that its route would answer."""

import click

from codeweir.cli.personal.imports import IMPORTS
from codeweir.cli.personal.store import StoreChoice, config_anywhere, pass_store
from hosting.caller import Caller
from memory.personal.account_rows import space_of
from memory.personal.briefing import DEFAULT_TOKENS, MODES
from memory.personal.items import KINDS, SOURCES, STATUSES
from memory.personal.store import PersonalMemory

kind_option = click.option("--kind", type=click.Choice(KINDS), help="The default goes by the wording.")
replaces_option = click.option("--replaces", metavar="ID", help="The memory that TEXT corrects.")


@click.group()
@click.option("--user", help="Whose memory. The default is `local`, as for a client that sends no token.")
@click.option("--agent", help="The program that is writing, if it is not the user.")
@pass_store
def personal(store: StoreChoice, user: str | None, agent: str | None) -> None:
    """Work with personal memory."""
    store.user, store.agent = user, agent


@personal.command()
@pass_store
def init(store: StoreChoice) -> None:
    """Make the user's store, and say what it holds."""

    async def work(memory: PersonalMemory, caller: Caller) -> object:
        memories, candidates = await memory.memories(caller, 1), await memory.candidates(caller, limit=1)
        return {"user": caller.name, "memories": memories["total"], "pending_candidates": candidates["total"]}

    store.answer(work)


@personal.command()
@click.argument("prompt")
@click.option("--max-context-tokens", "tokens", default=DEFAULT_TOKENS, show_default=True)
@click.option("--budget-mode", "mode", type=click.Choice(MODES), default="adaptive", show_default=True)
@click.option("--debug", is_flag=True, help="Add each memory's scores, and why it was kept or dropped.")
@pass_store
def context(store: StoreChoice, prompt: str, tokens: int, mode: str, debug: bool) -> None:
    """Compile a briefing for PROMPT."""
    store.answer(lambda memory, caller: memory.context(caller, prompt, tokens, mode, debug), embeds=True)


@personal.command()
@click.argument("query")
@click.option("--limit", default=20, show_default=True)
@pass_store
def search(store: StoreChoice, query: str, limit: int) -> None:
    """Find memories."""
    store.answer(lambda memory, caller: memory.search(caller, query, limit), embeds=True)


@personal.command()
@click.argument("text")
@kind_option
@replaces_option
@pass_store
def remember(store: StoreChoice, text: str, kind: str | None, replaces: str | None) -> None:
    """Save TEXT as a memory."""
    store.answer(lambda memory, caller: memory.remember(caller, text, kind, replaces), embeds=True)


@personal.command()
@click.argument("text")
@click.option("--rationale", default="Proposed on the command line.", help="Why it matters.")
@kind_option
@replaces_option
@pass_store
def propose(store: StoreChoice, text: str, rationale: str, kind: str | None, replaces: str | None) -> None:
    """Save TEXT as a candidate."""
    store.answer(lambda memory, caller: memory.propose(caller, text, rationale, kind, replaces), embeds=True)


@personal.command()
@click.option("--status", type=click.Choice(STATUSES), default="pending", show_default=True)
@click.option("--limit", default=50, show_default=True)
@click.option("--offset", default=0)
@pass_store
def candidates(store: StoreChoice, status: str, limit: int, offset: int) -> None:
    """List candidates, oldest first."""
    store.answer(lambda memory, caller: memory.candidates(caller, status, limit, offset))


@personal.command()
@click.argument("id", required=False)
@click.option("--text", help="Keep this wording instead.")
@click.option("--all", "everything", is_flag=True, help="Every pending candidate, in place of ID.")
@click.option("--source", type=click.Choice([name for name in SOURCES if name != "user"]), help="Narrows --all.")
@pass_store
def approve(store: StoreChoice, id: str | None, text: str | None, everything: bool, source: str | None) -> None:
    """Make a candidate a memory."""

    async def approve_all(memory: PersonalMemory, caller: Caller) -> object:
        from codeweir.cli.progress import follow_embedding

        approved = await memory.approve_all(caller, source)
        await follow_embedding(memory.index, space_of(caller.name))
        return approved

    if id and not (everything or source):
        store.answer(lambda memory, caller: memory.approve(caller, id, text))
    elif everything and not id and text is None:
        store.answer(approve_all, embeds=True)
    else:
        raise click.UsageError("Give an ID, with --text if you like; or --all, with --source if you like.")


@personal.command()
@click.argument("id")
@click.option("--reason")
@pass_store
def reject(store: StoreChoice, id: str, reason: str | None) -> None:
    """Discard a candidate, so that it does not come back."""
    store.answer(lambda memory, caller: memory.reject(caller, id, reason))


@personal.command()
@click.argument("id")
@click.option("--prompt", help="Also say how it ranks for this prompt.")
@pass_store
def explain(store: StoreChoice, id: str, prompt: str | None) -> None:
    """Show where a memory or candidate came from."""
    store.answer(lambda memory, caller: memory.explain(caller, id, prompt), embeds=prompt is not None)


@personal.command()
@click.argument("id")
@pass_store
def forget(store: StoreChoice, id: str) -> None:
    """Erase a memory or candidate, with its history. `forget` and `delete` are the same."""
    store.answer(lambda memory, caller: memory.delete(caller, id))


@personal.command()
@pass_store
def export(store: StoreChoice) -> None:
    """Print everything in the store."""
    store.answer(lambda memory, caller: memory.export(caller))


personal.add_command(forget, "delete")
for importer in IMPORTS:
    personal.add_command(importer)
for command in (personal, *set(personal.commands.values())):
    config_anywhere(command)
