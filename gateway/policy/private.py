"""Keeps a person's own things from their plans' workers, whose outputs and reports every caller can read."""

from collections.abc import Iterable

from gateway.settings.config import Rule
from gateway.settings.servers import ServerConfig
from stubs.catalog import Function


def is_private(function: Function, server: ServerConfig) -> bool:
    """Personal memory is known by its tools' names, so that a remote one counts too."""
    return server.per_caller or function.tool.startswith("mimesis_")


def opens_to_workers(matching: Iterable[Rule]) -> bool:
    """Only a rule that names both `worker` and the server does. One about everyone or everything is no consent."""
    return any(
        rule.action != "deny" and not rule.arguments and not rule.match.startswith("*") and _names_worker(rule)
        for rule in matching
    )


def _names_worker(rule: Rule) -> bool:
    names = (rule.caller,) if isinstance(rule.caller, str) else rule.caller or ()
    return "worker" in map(str.casefold, names)
