"""Runs JavaScript under limits."""

from pathlib import Path

from sandbox.guest import Guest, Sandbox
from sandbox.snapshots import IncompatibleSnapshot
from sandbox.steps import Call, Extra, Failed, Finished, GuestLimits, LogLine, Note, Position, Reply, Step

# What a type checker must know to see the same globals that a script has.
RUNTIME_LIBS: tuple[str, ...] = ("es2026", "esnext.disposable")
RUNTIME_DECLARATIONS = Path(__file__).with_name("runtime.d.ts").read_text(encoding="utf-8")

__all__ = [
    "RUNTIME_DECLARATIONS",
    "RUNTIME_LIBS",
    "Call",
    "Extra",
    "Failed",
    "Finished",
    "Guest",
    "GuestLimits",
    "IncompatibleSnapshot",
    "LogLine",
    "Note",
    "Position",
    "Reply",
    "Sandbox",
    "Step",
]
