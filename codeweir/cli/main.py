"""The command line's entry point. Commands are imported only when they are run, so that `--help` is quick."""

import gc
import importlib
import os
import sys
import time

import click

from hosting.errors import UserError

# name: (where it is defined, its line in --help)
Commands = dict[str, tuple[str, str]]

COMMANDS: Commands = {
    "start": ("codeweir.cli.start:start", "Run the gateway."),
    "run": ("codeweir.cli.run:run", "Run one script and print its answer."),
    "types": ("codeweir.cli.run:types", "Write the functions' declarations for an editor."),
    "init": ("codeweir.cli.servers.commands:init", "Write a configuration file."),
    "add": ("codeweir.cli.servers.commands:add", "Add a server."),
    "remove": ("codeweir.cli.servers.commands:remove", "Remove a server."),
    "list": ("codeweir.cli.servers.commands:list_servers", "Show each server's status."),
    "import": ("codeweir.cli.servers.commands:import_servers", "Copy servers from an MCP client's configuration."),
    "login": ("codeweir.cli.servers.login:login", "Log in to a server with OAuth."),
    "reload": ("codeweir.cli.servers.commands:reload", "Apply a changed configuration to running gateways."),
    "trust": ("codeweir.cli.servers.commands:trust", "Accept a configuration that changed under a script's write."),
    "console": ("codeweir.cli.console:console", "Print a link that opens the web console."),
    "token": ("codeweir.cli.access:token", "Create, list and revoke callers' tokens."),
    "account": ("codeweir.cli.access:account", "Create accounts and set their passwords."),
    "approvals": ("codeweir.cli.approvals:approvals", "Approve or deny paused calls."),
    "scripts": ("codeweir.cli.scripts:scripts", "List, show and remove saved scripts."),
    "audit": ("codeweir.cli.audit:audit", "Show past runs and their calls."),
    "memory": ("codeweir.cli.main:memory", "Serve, search, index, export and import the bundled memory."),
    "personal": ("codeweir.cli.personal.commands:personal", "Work with personal memory."),
    "database": ("codeweir.cli.database:database", "Back up, restore and move the database."),
}

MEMORY_COMMANDS: Commands = {
    "serve": ("codeweir.cli.memory.serve:serve", "Offer the memory to any MCP client."),
    "index": ("codeweir.cli.memory.index:index", "Allow a folder and index it."),
    "search": ("codeweir.cli.memory.search:search", "Search it by meaning and keyword."),
    "export": ("codeweir.cli.memory.transfer:export", "Write the graph and the RDF graphs as JSON Lines."),
    "import": ("codeweir.cli.memory.transfer:import_", "Read an export, or the official memory server's file."),
    "rdf": ("codeweir.cli.memory.transfer:rdf", "Import and export RDF files."),
}


class LazyGroup(click.Group):
    """Imports a command only to run it. A `UserError` becomes a message and exit status 1."""

    def __init__(self, name: str, table: Commands, summary: str) -> None:
        super().__init__(name, help=summary, context_settings={"help_option_names": ["-h", "--help"]})
        self.table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.table:
            return None
        module, _, attribute = self.table[cmd_name][0].partition(":")
        command: click.Command = getattr(importlib.import_module(module), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self.table.items()])

    def invoke(self, ctx: click.Context) -> object:
        ctx.meta["asked_at"] = time.time()  # before the command's imports, which take a while
        _tune_process()
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from error


def _tune_process() -> None:
    """Called before a command is imported, since it speeds up imports too."""
    # By default the collector walks every new object of an import or a large result, several times over.
    gc.set_threshold(20_000, 10, 10)
    # A thread that parses or writes in the background holds up the event loop for this long at most.
    sys.setswitchinterval(0.001)
    # Looking for pydantic's plug-ins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


memory = LazyGroup("memory", MEMORY_COMMANDS, "The bundled memory backend.")
main = click.version_option(package_name="codeweir")(
    LazyGroup("codeweir", COMMANDS, "Any number of MCP servers behind three tools.")
)
