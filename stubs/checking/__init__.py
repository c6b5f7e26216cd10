"""Checks a script against the functions that it may call, and turns it into JavaScript."""

from stubs.checking.api import Api
from stubs.checking.checker import Checker, Script
from stubs.checking.pool import CheckLimits
from stubs.checking.problems import Problem, Refused, quote_line
from stubs.checking.script.lines import ScriptPlace, script_line, script_place

__all__ = [
    "Api",
    "CheckLimits",
    "Checker",
    "Problem",
    "Refused",
    "Script",
    "ScriptPlace",
    "quote_line",
    "script_line",
    "script_place",
]
