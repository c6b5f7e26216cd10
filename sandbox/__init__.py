"""Runs JavaScript under limits."""

from sandbox.declarations import RUNTIME_DECLARATIONS, RUNTIME_LIBS
from sandbox.guest import Guest, Sandbox
from sandbox.snapshots import IncompatibleSnapshot
from sandbox.steps import Call, Extra, Failed, Finished, GuestLimits, LogLine, Note, Position, Reply, Step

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
