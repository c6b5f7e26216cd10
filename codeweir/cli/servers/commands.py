"""The commands that manage servers: init, add, remove, list, import, reload and trust."""

import asyncio
import contextlib
import json
import re
import shlex
from pathlib import Path

import click

from codeweir.cli.common import config_option
from codeweir.cli.servers.status import check_servers, status_table
from gateway.config.dialects import Settings, split_command
from gateway.config.document import ConfigError
from gateway.config.loading import BUILTINS, FILE_NAME, find_config, load_config, search_path
from gateway.config.managing.editing import ConfigDraft, editing, moved
from gateway.config.managing.extract_secrets import Stash
from gateway.config.managing.importing import CLIENTS, copy_server, other_projects, read_source, servers_in, usual_files
from gateway.config.reloading import reload_gateways
from gateway.config.servers import Entry, located, mistakes_of, namespace_of
from gateway.config.trust import held
from gateway.config.trust import trust as trust_file
from gateway.secrets.masking import Masker
from gateway.secrets.references import escape
from gateway.secrets.resolving import MissingSecret, resolve_server, resolve_settings
from hosting.errors import UserError
from hosting.paths import config_dir

user_option = click.option("--user", is_flag=True, help="Use your own configuration, which --stdio gateways read.")
wait_option = click.option(
    "--timeout", default=60.0, show_default=True, metavar="SECONDS", help="How long a server may take to connect."
)


class TakesACommandLine(click.Command):
    """Explains `--` to someone who has put a server's own option among ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it is the server's own, put -- before the command: codeweir add NAME -- COMMAND ARGUMENTS"
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


@click.command()
@config_option
@user_option
def init(config_path: Path | None, user: bool) -> None:
    """Write a configuration file with the bundled servers in it."""
    path = _file_to_edit(config_path, user) if config_path or user else Path.cwd() / FILE_NAME
    for existing in (path,) if config_path else (path, path.with_name("pctx.json")):
        if existing.exists():
            raise UserError(f"{existing} exists already, and is used as it is. Add to it with `codeweir add`.")
    with editing(path):
        pass
    click.echo(f"Wrote {path}. Add servers with `codeweir add` or `codeweir import`.")


@click.command(cls=TakesACommandLine)
@click.argument("name")
@click.argument("target", nargs=-1, metavar="URL | -- COMMAND [ARGUMENTS]...")
@click.option("--openapi", metavar="SPEC", help="An HTTP API's OpenAPI description: a file or an address.")
@click.option("--env", "-e", multiple=True, metavar="NAME=VALUE", help="An environment variable for a command.")
@click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="An HTTP header for a URL.")
@click.option("--bearer", metavar="TOKEN", help="A bearer token, or a reference such as '${env:TOKEN}'.")
@click.option("--query-key", metavar="NAME=KEY", help="With --openapi: a key that goes in each request's query.")
@click.option("--oauth", is_flag=True, help="Log in with OAuth.")
@click.option("--client-id", help="An OAuth client that is registered already.")
@click.option("--client-secret", help="That client's secret.")
@click.option("--issuer", metavar="URL", help="The authorization server that the client belongs to.")
@click.option("--client-credentials", is_flag=True, help="Use OAuth as that client, with no login.")
@click.option("--scope", multiple=True, help="An OAuth scope to ask for.")
@click.option("--transport", type=click.Choice(["http", "sse"]), help="The default is to find out.")
@click.option("--builtin", type=click.Choice([server["name"] for server in BUILTINS]), help="A bundled server.")
@click.option("--force", is_flag=True, help="Add it without trying the connection.")
@wait_option
@config_option
@user_option
def add(
    name: str,
    target: tuple[str, ...],
    openapi: str | None,
    env: tuple[str, ...],
    header: tuple[str, ...],
    bearer: str | None,
    query_key: str | None,
    oauth: bool,
    client_id: str | None,
    client_secret: str | None,
    issuer: str | None,
    client_credentials: bool,
    scope: tuple[str, ...],
    transport: str | None,
    builtin: str | None,
    force: bool,
    timeout: float,
    config_path: Path | None,
    user: bool,
) -> None:
    """Try a server, add it, and apply the change to running gateways.

    \b
    codeweir add github https://example.com/mcp --bearer '${env:GITHUB_TOKEN}'
    codeweir add files -- npx -y @modelcontextprotocol/server-filesystem notes
    codeweir add billing --openapi billing.yaml https://billing.example.com/v2
    """
    client = _given(client_id=client_id, client_secret=client_secret, issuer=issuer, scopes=list(scope))
    auth = {"type": "bearer", "token": bearer} if bearer else {}
    if oauth or client or client_credentials:
        if bearer:
            raise click.UsageError("Give --bearer or the OAuth options, not both.")
        auth = {"type": "client_credentials" if client_credentials else "oauth", **client}
    for key, token in _pairs((query_key,) if query_key else (), "=", "--query-key").items():
        if auth:
            raise click.UsageError("Give only one of --query-key, --bearer and the OAuth options.")
        auth = {"type": "query", "name": key, "token": token}
    for_url = _given(transport=transport, headers=_pairs(header, ":", "--header"), auth=auth)
    for_command = _given(env=_pairs(env, "=", "--env"))
    if openapi:
        if builtin or for_command or target[1:]:
            raise click.UsageError("--openapi takes a description and at most one URL: no command, --env or --builtin.")
        settings = {"name": name, "openapi": openapi} | _given(url="".join(target)) | for_url
        settings |= {} if target or force else _described_url(settings, timeout)
    else:
        settings = {"name": name} | _server_settings(target, builtin, for_url, for_command)

    path = _file_to_edit(config_path, user)
    draft = ConfigDraft(path)
    draft.check(settings)
    settings = moved(settings, Path.cwd(), draft.document.folder)
    verdict = "" if force else _try_connecting(settings, draft, timeout)
    stash = Stash()
    with editing(path) as draft:
        draft.add(stash.without_secrets(settings))
    click.echo("\n".join([f"Added {name} to {path} as {namespace_of(name)}. {verdict}".strip(), *stash.notes]))
    if openapi and not target and "url" in settings:
        click.echo(f"Its calls and credentials go to {settings['url']}, whatever its description says later.")
    _mention_stdio(draft, config_path)
    _reload_gateways(path)


@click.command()
@click.argument("name")
@config_option
@user_option
def remove(name: str, config_path: Path | None, user: bool) -> None:
    """Remove a server, and apply the change to running gateways."""
    path = _file_to_edit(config_path, user)
    if config_path and not path.exists():
        raise UserError(f"{path} does not exist.")
    with editing(path) as draft:
        draft.remove(name)
    click.echo(f"Removed {name} from {path}.")
    _reload_gateways(path)


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@wait_option
@config_option
@user_option
def list_servers(as_json: bool, timeout: float, config_path: Path | None, user: bool) -> None:
    """Connect to each server, and show its status and its number of tools."""
    loaded = load_config(config_path, stdio=user)
    statuses = asyncio.run(check_servers(loaded, loaded.config.servers, timeout))
    if as_json:
        click.echo(json.dumps(statuses, indent=2))
    else:
        click.echo(
            f"{loaded.path or 'No configuration file: these are the bundled servers.'}\n{status_table(statuses)}"
        )


@click.command("import")
@click.argument("sources", nargs=-1, metavar=f"[FILE|{'|'.join(CLIENTS)}]...")
@click.option("--only", multiple=True, metavar="NAME", help="Copy just this server.")
@config_option
@user_option
def import_servers(sources: tuple[str, ...], only: tuple[str, ...], config_path: Path | None, user: bool) -> None:
    """Copy servers from MCP clients' configurations. With no source, every client's usual files are read.

    A literal secret goes into the keychain, or becomes a reference to an environment variable.
    """
    path = _file_to_edit(config_path, user)
    found = []
    for source in sources or CLIENTS:
        for file in usual_files(source) if source in CLIENTS else [Path(source)]:
            try:
                document = read_source(file)
                found += [(document, entry) for entry in servers_in(document)]
                for folder in other_projects(document):
                    click.echo(f"{folder} has servers of its own. To copy them, run this command there.", err=True)
            except ConfigError as error:
                if source not in CLIENTS:
                    raise
                click.echo(f"Skipped a file. {error}", err=True)
    found.sort(key=lambda item: item[1].settings.get("disabled") is True)  # of two with one name, the one in use wins
    names = [str(entry.settings.get("name")) for _, entry in found]
    if not names:
        raise UserError(
            f"Found no servers for {', '.join(sources or CLIENTS)}. Name a file that has `mcpServers` or `servers`, "
            "or add a server with `codeweir add`."
        )
    if absent := [name for name in only if name not in names]:
        raise UserError(f"Found no server {', '.join(absent)}. There are: {', '.join(names)}.")

    stash = Stash()
    lines = []
    with editing(path) as draft:
        before = draft.document
        for name, (document, entry) in zip(names, found, strict=True):
            try:
                if name in (only or names):
                    copy_server(entry, document, draft, stash)
                    lines.append(f"Imported {name} from {document.path}.")
            except ConfigError as error:
                lines.append(f"Skipped {name}: {error}")
    if draft.document is not before:
        which = f" --config {shlex.quote(str(config_path))}" if config_path else " --user" if user else ""
        stash.notes += [
            f"Wrote {path}. Check it with `codeweir list{which}`; "
            f"`codeweir reload{which}` applies it to running gateways.",
            "Once they work here, take them out of the client: "
            "the calls that it makes by itself do not pass the gateway's policy.",
        ]
    click.echo("\n".join(lines + stash.notes))
    _mention_stdio(draft, config_path)


@click.command()
@config_option
@user_option
def reload(config_path: Path | None, user: bool) -> None:
    """Apply the configuration file to every running gateway that uses it."""
    path = find_config(config_path, stdio=user)
    if path is None:
        raise UserError("There is no configuration file to apply. Make one with `codeweir init`, or pass --config.")
    if not _reload_gateways(path):
        raise UserError(
            f"No running gateway uses {path}. One that starts later will read it as it is now. "
            "To reach one that is running, pass the --config and CODEWEIR_DATA_DIR that it has."
        )


@click.command()
@click.argument("files", nargs=-1, type=click.Path(dir_okay=False, path_type=Path))
def trust(files: tuple[Path, ...]) -> None:
    """Accept configuration files that changed while a script was writing. Read them first.

    With no file, list those that are waiting.
    """
    if not files:
        waiting = [f"{file} is waiting. To accept it: codeweir trust {shlex.quote(str(file))}" for file in held()]
        click.echo("\n".join(waiting) or "No file is waiting.")
    for file in (file.expanduser().absolute() for file in files):
        if held([file]):
            trust_file(file)
            click.echo(f"Accepted {file} as it is now. `codeweir reload` applies it to running gateways.")
        else:
            click.echo(f"{file} was not waiting.")


def _file_to_edit(config_path: Path | None, user: bool) -> Path:
    """The file that a gateway started here would read, or where it would look first."""
    return find_config(config_path, stdio=user) or (config_dir().absolute() if user else Path.cwd()) / FILE_NAME


def _mention_stdio(draft: ConfigDraft, config_path: Path | None) -> None:
    """Whoever has just made a project's file, without naming it, may expect their client's gateway to read it."""
    path = draft.document.path
    if draft.is_new and not config_path and path not in search_path(stdio=True):
        click.echo(
            "A --stdio gateway reads this file only with --config. To edit the one that it does read, use --user."
        )


def _given(**options: object) -> Settings:
    return {key: value for key, value in options.items() if value}


def _pairs(given: tuple[str, ...], separator: str, option: str) -> dict[str, str]:
    pairs = [pair.partition(separator) for pair in given]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise click.UsageError(f"{option} takes NAME{separator}VALUE.")
    return {name.strip(): value.strip() if separator == ":" else value for name, _, value in pairs}


def _server_settings(
    target: tuple[str, ...], builtin: str | None, for_url: Settings, for_command: Settings
) -> Settings:
    if bool(builtin) == bool(target):
        raise click.UsageError("Give one of these: a URL, -- and a command, --openapi, or --builtin.")
    is_url = bool(target and re.match(r"(?i)[a-z]+://", target[0]))
    if for_url and not is_url:
        raise click.UsageError(
            "Headers, tokens, OAuth and --transport are for a URL that starts with https:// or http://."
        )
    if (is_url or builtin) and (for_command or target[1:]):
        raise click.UsageError("Arguments and --env are for a command.")
    if builtin:
        return {"builtin": builtin}
    if is_url:
        return {"url": target[0]} | for_url
    whole_line = split_command(target[0], Path(target[0])) if len(target) == 1 else {}
    return (whole_line or _given(command=target[0], args=list(target[1:]))) | for_command


def _described_url(settings: Settings, timeout: float) -> Settings:
    """The API's address as `url`, so that a later description cannot change it."""
    from gateway.upstreams.openapi.opening import described_base, load_description

    masker = Masker()

    async def look(written: Settings) -> Settings:
        async with asyncio.timeout(timeout):
            server = await resolve_server(located(written, Path.cwd()), masker)
            return {"url": escape(str(described_base(server, await load_description(server))))}

    anonymous = {key: settings[key] for key in ("name", "openapi")}
    can_send_secrets = not mistakes_of(Entry(("server",), settings))  # OAuth has no token before there is a `url`
    try:
        with contextlib.suppress(MissingSecret):  # the gateway may well have what this shell lacks
            return asyncio.run(look(settings if can_send_secrets else anonymous))
        return asyncio.run(look(anonymous))
    except MissingSecret:
        return {}
    except (UserError, TimeoutError) as error:
        cause = masker.mask(str(error)) or f"gave no description within {timeout:g} s"
        raise UserError(f"{settings['name']} was not added: it {cause}\nTo add it anyway, pass --force.") from None


def _try_connecting(settings: Settings, draft: ConfigDraft, timeout: float) -> str:
    server = located(settings, draft.document.folder)
    loaded = load_config(None if draft.is_new else draft.document.path)
    [status] = asyncio.run(check_servers(loaded, [server], timeout))
    if status["status"] == "ready":
        return f"It has {status['tools']} tool{'' if status['tools'] == 1 else 's'}."
    if status["status"] == "needs_login":
        return f"It needs a login: run `codeweir login {server.name}`."
    try:
        resolve_settings(settings, str(draft.document.folder))
    except MissingSecret as error:  # the gateway may well have what this shell lacks
        return f"It could not be tried: {error}"
    raise UserError(f"{server.name} was not added: {status['problem']}\nTo add it anyway, pass --force.")


def _reload_gateways(path: Path) -> bool:
    """Whether any running gateway uses the file."""
    outcomes = asyncio.run(reload_gateways(path, click.get_current_context().meta.get("asked_at")))
    for outcome in outcomes:
        click.echo(f"The gateway with process id {outcome.pid} {outcome.message}", err=not outcome.applied)
    if not all(outcome.applied for outcome in outcomes):
        raise click.exceptions.Exit(1)
    return bool(outcomes)
