"""Takes the literal secrets out of a server's settings, so that the file can be shared."""

import os
import re
from collections.abc import Iterator
from itertools import count

from gateway.config.dialects import Settings
from gateway.secrets.references import Reference, parts, variable_name
from gateway.secrets.sources import store_in_keychain
from gateway.settings.key_paths import KeyPath, credentials_at, dotted, map_strings
from hosting.credentials.forms import possible_tokens_in_path
from hosting.credentials.names import is_credential
from hosting.credentials.settings import Credential

_LITERAL_BESIDE_A_REFERENCE = re.compile(r"[^\0]{12,}")


class Stash:
    """Replaces secrets with references: to the keychain or, where none works, to variables."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """What became of each secret, and any step that is left to take."""
        self._references: dict[tuple[str, str], str] = {}
        self._variables: dict[str, str] = {}

    def without_secrets(self, settings: Settings) -> Settings:
        def cleaned(path: KeyPath, text: str) -> str:
            if path == ("name",):
                return text
            text = "".join(self._without_secret_defaults(settings, path, text))
            for start, end, name in reversed(_literals(settings, path, text)):
                secret = text[start:end].replace("$${", "${")
                text = text[:start] + self._reference(settings["name"], path, name, secret) + text[end:]
            return text

        return map_strings(settings, cleaned)

    def _without_secret_defaults(self, settings: Settings, path: KeyPath, text: str) -> Iterator[str]:
        for part in parts(text):
            if isinstance(part, str):
                yield part
            elif part.default and (is_credential(part.name, part.default) or _literals(settings, path, part.default)):
                self.notes.append(
                    f"Set {part.name} where the gateway starts: its default is a secret, and was left out."
                )
                yield f"${{env:{part.name}}}"
            else:
                yield part.written

    def _reference(self, server: str, path: KeyPath, name: str, secret: str) -> str:
        if (server, secret) not in self._references:
            self._references[server, secret] = self._store(server, dotted(path), variable_name(name), secret)
        return self._references[server, secret]

    def _store(self, server: str, key: str, name: str, secret: str) -> str:
        prefix = variable_name(server if server.isascii() else "server")
        label = name if name.startswith(prefix) else f"{prefix}_{name}"
        label = f"MCP_{label}" if label[0].isdigit() else label
        label = label if is_credential(label, secret) else f"{label}_SECRET"
        labels = [label, *(f"{label}_{number}" for number in range(2, 10))]
        if entry := store_in_keychain(labels, secret):
            self.notes.append(f"{server}: {key} is kept in the keychain as {entry}.")
            return f"${{keychain:{entry}}}"
        if os.environ.get(name) == secret:
            return f"${{env:{name}}}"
        numbered = (label if number == 1 else f"{label}_{number}" for number in count(1))
        free = next(n for n in numbered if os.environ.get(n, self._variables.get(n, secret)) == secret)
        self._variables[free] = secret
        if free not in os.environ:
            self.notes.append(
                f"{server}: set {free} to the secret from {key} where the gateway starts (there is no keychain here)."
            )
        return f"${{env:{free}}}"


def _literals(settings: Settings, path: KeyPath, text: str) -> list[Credential]:
    """In order, and apart from one another."""
    outline = "".join(
        "\0" * len(p.written) if isinstance(p, Reference) and p.kind != "literal" else _written(p) for p in parts(text)
    )
    found = credentials_at(settings, path, outline)
    if outline.startswith(("http://", "https://")):  # a shared file lasts, so even a doubtful token comes out
        found += (Credential(*span, "token") for span in possible_tokens_in_path(outline))
    literals: list[Credential] = []
    for start, end, name in sorted(found, key=lambda credential: (credential.start, -credential.end)):
        if literals and start < literals[-1].end:
            literals[-1] = literals[-1]._replace(end=max(end, literals[-1].end))
        elif "\0" in outline[start:end]:
            literals += (Credential(*m.span(), name) for m in _LITERAL_BESIDE_A_REFERENCE.finditer(outline, start, end))
        else:
            literals.append(Credential(start, end, name))
    return literals


def _written(part: str | Reference) -> str:
    return part if isinstance(part, str) else part.written
