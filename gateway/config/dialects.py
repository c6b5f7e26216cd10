"""Translates what pctx and MCP clients write into our own keys."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gateway.config.document import SERVER_PLACES, ConfigDocument
from gateway.secrets.references import Reference, escape, parts, substitute, variable_name
from gateway.settings.config import Config
from gateway.settings.key_paths import KeyPath, dotted, map_strings
from gateway.settings.servers import OAuth, ServerConfig
from hosting.text import nearest_key

Settings = dict[str, Any]

ENV_FILE = "env_file"
NOTES = ("$", "//", "_comment")
_LABELS = ("name", "version", "description")
_TYPO = 0.8  # how like one of our keys a client's own key must be, to count as a misspelling
_RENAMED = {
    "envFile": ENV_FILE,
    "serverUrl": "url",
    "httpUrl": "url",
    "environment": "env",
    "tools": "include",
    "includeTools": "include",
    "excludeTools": "exclude",
    "disabledTools": "exclude",
    "type": "transport",
    "transportType": "transport",
}
_TRANSPORTS = {"stdio": None, "local": None, "remote": None, "http": "http", "streamablehttp": "http", "sse": "sse"}
_CLIENTS_OWN = {"timeout", "oauth", "version", "authProviderType"}
_STARTS_A_GATEWAY = re.compile(r"(?:^|[\s/\\])(?:codeweir(?:\.exe|[@=\[]\S*)? start\b|scripts/start .*--stdio)")
_COMMAND_ID = re.compile(r"[\w.:-]+")  # such as python.interpreterPath
_SCRIPT = re.compile(r"\.(?:sh|py|js|exe|bat|cmd|ps1)$")
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)", re.ASCII)
_CODEX_KEYS = {
    "http_headers": "headers",
    "enabled_tools": "include",
    "disabled_tools": "exclude",
    "startup_timeout_sec": "connect_timeout_s",
    "tool_timeout_sec": "call_timeout_s",
}
_PCTX_LOGGER = {"trace": "debug", "warn": "warning", "compact": "pretty"}


def translate_settings(document: ConfigDocument) -> Settings:
    """Everything but the servers."""
    written: Settings = document.root.value
    dropped = {"inputs", "disclosure", *(place[0] for place in SERVER_PLACES)}
    settings = {key: value for key, value in written.items() if key not in dropped and not key.startswith(NOTES)}
    if not isinstance(written.get("servers", []), list) or any(place[0] in written for place in SERVER_PLACES[1:]):
        settings = _without_foreign_keys(settings, Config.model_fields)
    if "context_servers" in written or _is_geminis(document):
        settings.pop("telemetry", None)  # the client's own
    if isinstance(settings.get("logger"), dict):
        settings["logger"] = _logger(settings["logger"])
    settings |= {key: escape(settings[key]) for key in _LABELS if isinstance(settings.get(key), str)}
    settings = map_strings(settings, lambda _, text: _with_editor_variables(text, document))
    if "telemetry" in settings:
        settings["telemetry"] = map_strings(settings["telemetry"], lambda path, text: _tidied(path[-2:], text))
    return settings


def translate_server(written: Settings, document: ConfigDocument, *, from_client: bool) -> Settings:
    """One entry, with its references kept. Those keys that only a client has a use for are left out."""
    entry = _renamed(_in_common_form(written, document) if from_client else written)
    if isinstance(entry.get("enabled"), bool) and not entry.pop("enabled"):
        entry["disabled"] = True
    if isinstance(transport := entry.get("transport"), str):
        entry["transport"] = _TRANSPORTS.get(re.sub(r"[-_]", "", transport.lower()), transport)
        if entry["transport"] is None:
            del entry["transport"]
    for key in ("args", "env", "headers"):
        if key in entry:
            entry[key] = _as_text(entry[key])
    if from_client:
        entry = _without_foreign_keys(entry | _client_oauth(entry), [*ServerConfig.model_fields, ENV_FILE])
        unused = ("headers",) if entry.keys().isdisjoint(("url", "openapi")) else ("args", "env", "cwd", ENV_FILE)
        entry = {key: value for key, value in entry.items() if key not in unused}
    command = entry.get("command")
    if isinstance(command, str) and not entry.get("args"):
        entry |= split_command(command, document.folder / _with_editor_variables(command, document))
    return map_strings(entry, lambda path, text: _with_editor_variables(_tidied(path, text), document))


def split_command(line: str, as_path: Path) -> Settings:
    """A whole command line may stand in `command`. A program's path with spaces in it is left alone."""
    pieces = list(parts(line))
    outline = "".join(piece if isinstance(piece, str) else "\0" for piece in pieces)
    if "\0" in line or len(line) > 10_000 or os.path.isfile(as_path):
        return {}
    lexer = shlex.shlex(outline, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if re.match(r'"?[A-Za-z]:\\', line) or os.name == "nt":
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError:
        return {}
    references = (piece.written for piece in pieces if isinstance(piece, Reference))
    words = [re.sub("\0", lambda _: next(references), word) for word in words]
    return {"command": words[0], "args": words[1:]} if len(words) > 1 else {}


def beyond_us(entry: Settings) -> str | None:
    """Why an entry that is right for its client cannot be served here."""
    if entry.get("transport") in ("ws", "websocket", "sdk"):
        return f'its type, "{entry["transport"]}", is not supported. Codeweir speaks stdio, HTTP and SSE.'
    if entry.get("transport") == "extension":
        return 'an extension of Zed starts it. Give it a "command" or a "url" of its own.'
    auth = entry.get("auth")
    if isinstance(auth, dict) and auth.get("type") == "oauth" and "client_id" in auth and "issuer" not in auth:
        return 'its OAuth client needs an "issuer" beside its id: the address of the authorization server.'
    return None


def editors_command(entry: Settings, place: KeyPath, *, any_command: bool = False) -> str | None:
    """Why an entry cannot be served, if it has a `${command:...}` that is the editor's and not a shell's."""
    in_vs_code = place[0] != "mcpServers"
    found: list[KeyPath] = []

    def look(path: KeyPath, text: str) -> str:
        for name in (part.name for part in parts(text) if isinstance(part, Reference) and part.kind == "command"):
            is_id = _COMMAND_ID.fullmatch(name) and (in_vs_code or ("." in name and not _SCRIPT.search(name)))
            if is_id or any_command:
                found.append(path)
        return text

    map_strings(entry, look)
    if not found:
        return None
    return f"{dotted(found[0])} has a ${{command:...}} that only the editor can run. Write its value there instead."


def is_codeweir(entry: Settings) -> bool:
    """Whether an entry starts a gateway."""
    arguments = entry.get("args")
    words = [entry.get("command"), *(arguments if isinstance(arguments, list) else ())]
    return _STARTS_A_GATEWAY.search(" ".join(map(str, words))) is not None


def _in_common_form(written: Settings, document: ConfigDocument) -> Settings:
    if document.at(["mcp_servers"]):
        return _from_codex(written)
    if document.at(["context_servers"]):
        return _from_zed(written)
    return map_strings(written, _with_braces) if _is_geminis(document) or "httpUrl" in written else written


def _is_geminis(document: ConfigDocument) -> bool:
    names = ("settings.json", "gemini-extension.json")
    return document.path.name in names and document.at(["mcpServers"]) is not None


def _with_braces(path: KeyPath, text: str) -> str:
    """Gemini CLI also fills in `$NAME`. It leaves one that is not set, which in arguments may be a shell's own."""
    braced = r"${\1:-$\1}" if path[0] in ("args", "command") else r"${\1}"
    return "".join(_BARE_VARIABLE.sub(braced, part) if isinstance(part, str) else part.written for part in parts(text))


def _from_codex(written: Settings) -> Settings:
    """Codex fills in nothing within a string. It has keys that name variables instead."""
    literal: Settings = map_strings(written, lambda _, text: escape(text))
    entry = {_CODEX_KEYS.get(key, key): value for key, value in literal.items() if key not in ("tools", "auth")}
    if isinstance(names := entry.pop("env_vars", None), list) and isinstance(env := entry.get("env", {}), dict):
        names = [name.get("name") if isinstance(name, dict) else name for name in names]
        entry["env"] = {name: f"${{env:{name}:-}}" for name in map(str, names)} | env
    named, headers = entry.pop("env_http_headers", None), entry.get("headers", {})
    if isinstance(named, dict) and isinstance(headers, dict):
        entry["headers"] = headers | {header: f"${{env:{name}}}" for header, name in named.items()}
    if (scopes := entry.pop("scopes", None)) and isinstance(oauth := entry.get("oauth", {}), dict):
        entry["oauth"] = oauth | {"scopes": scopes}
    if name := entry.pop("bearer_token_env_var", None):
        entry.pop("oauth", None)
        entry["auth"] = {"type": "bearer", "token": f"${{env:{name}}}"}
    return entry


def _from_zed(written: Settings) -> Settings:
    if isinstance(command := written.get("command"), dict):
        return written | command | {"command": command.get("path")}
    return written if command or written.keys() & {"url", "builtin"} else written | {"type": "extension"}


def _renamed(written: Settings) -> Settings:
    entry: Settings = {}
    for key, value in written.items():
        ours = _RENAMED.get(key, key)
        if value is None or key.startswith(NOTES) or (key, value) == ("type", "http"):  # VS Code's falls back to SSE
            continue
        is_second_list = ours == "exclude" and isinstance(value, list) and isinstance(entry.get(ours), list)
        entry[ours] = entry[ours] + value if is_second_list else value
    return entry


def _without_foreign_keys(settings: Settings, known: Collection[str]) -> Settings:
    """A key that is nearly one of ours stays, to be reported: a misspelt `policy` must not pass in silence."""
    return {
        key: value
        for key, value in settings.items()
        if key in known or (key not in _CLIENTS_OWN and nearest_key(key, known, _TYPO))
    }


def _client_oauth(entry: Settings) -> Settings:
    """Claude Code's `oauth` and Cursor's `auth`."""
    given = entry.get("oauth", entry.get("auth"))
    if not isinstance(given, dict) or "type" in given or "token" in given or "headers" in given:
        return {}
    auth = {variable_name(key).lower(): value for key, value in given.items()}
    if "callback_port" in auth:
        auth["redirect_uri"] = f"http://localhost:{auth['callback_port']}/callback"
    if isinstance(auth.get("scopes"), str):
        auth["scopes"] = auth["scopes"].split()
    return {"auth": {"type": "oauth"} | {key: auth[key] for key in OAuth.model_fields if key in auth}}


def _tidied(path: KeyPath, text: str) -> str:
    if path == ("auth", "type"):
        return "custom" if text.lower() == "headers" else text.lower()
    if path in (("command",), ("url",), ("auth", "token")) or "headers" in path[:-1]:
        return text.replace("\N{NO-BREAK SPACE}", " ").strip()  # as pasted from a web page
    return text


def _as_text(values: Any) -> Any:
    """Clients take `"PORT": 8080` and `"DEBUG": true`, and VS Code takes null for a variable that is not set."""

    def text(value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool | int | float) else value

    if isinstance(values, dict):
        return {key: text(value) for key, value in values.items() if value is not None}
    return [text(value) for value in values] if isinstance(values, list) else values


def _logger(written: Settings) -> Settings:
    logger = {key: value for key, value in written.items() if key not in ("colors", "enabled")}
    if written.get("enabled") is False:
        logger["level"] = "error"
    translated: Settings = map_strings(logger, lambda _, text: _PCTX_LOGGER.get(text.lower(), text.lower()))
    return {key: value if "${" in str(value) else translated[key] for key, value in logger.items()}


def _with_editor_variables(text: str, document: ConfigDocument) -> str:
    def value_of(reference: Reference) -> str:
        match reference.kind, reference.name:
            case "", "workspaceFolder" | "workspaceRoot":
                return escape(str(document.folder))
            case "", "workspaceFolderBasename":
                return escape(document.folder.name)
            case "", "userHome":
                return escape(str(Path.home()))
            case "", "pathSeparator":
                return os.sep
            case "input", name:
                return _input(name, document) or reference.written
        return reference.written

    return substitute(text, value_of)


def _input(name: str, document: ConfigDocument) -> str | None:
    """VS Code would prompt for it. One that is declared as no password is a plain environment variable here."""
    inputs = document.at(["inputs"]) or document.at(["mcp", "inputs"])
    for node in inputs.children.values() if inputs else ():
        if isinstance(node.value, dict) and node.value.get("id") == name and not node.value.get("password"):
            default = f":-{node.value['default']}" if "default" in node.value else ""
            return f"${{env:{variable_name(name)}{default}}}"
    return None
