"""Finds where source code defines a name, by the forms of line that programming languages share."""

import re
from collections.abc import Iterator

from memory.folders.patterns import SOURCE

_NAME = r"[^\W\d][\w$]*+"
_MODIFIERS = r"""(?:(?:export|default|declare|pub(?:\([\w ]*+\))?|public|private|protected|internal|static|final
    |abstract|async|unsafe|extern|inline|override|virtual|open|sealed|data|partial|suspend
    |local|readonly|typedef)[ ]++)*"""
_NOT_A_TYPE = r"(?!(?:return|else|new|await|throw|yield|case|if|for|while|switch|catch|do|go|defer|function|with)\b)"
# `def name`, `class Name`, `func (receiver) Name`, `#define NAME`, `CREATE TABLE name`
_BY_KEYWORD = rf"""[ \t]*+{_MODIFIERS}
    (?:def[pn]?|defmodule|fn|fun|func(?:[ ]\([^()\n]*+\))?|function\*?|sub|class|enum(?:[ ]class)?|struct|interface
      |trait|protocol|record|object|module|namespace|union|type|macro_rules!|\#define
      |(?i:create[ ](?:or[ ]replace[ ])?(?:table|view|function|procedure)(?:[ ]if[ ]not[ ]exists)?))
    [ ]++(?:\w++[.:](?=\w))?(?P<keyword>{_NAME})
    (?=[ ]*+(?:[(<{{\[:=;?!]|$)|[ ]++(?:extends|implements|struct|interface|do|AS|[\d"(])|[ ]\w++$)"""
# `NAME = ...` and `const name = ...` at the margin, and constants anywhere
_ASSIGNED = rf"""(?:{_MODIFIERS}(?:(?:const|let|var|val)[ ]++)?
      |[ \t]++{_MODIFIERS}(?:\w++[ ])?(?=[A-Z][A-Z\d_]{{2,}}+\b))
    (?P<assigned>{_NAME})[ ]*+(?::[^=\n]++)?(?:=|<-)(?!=|[ ]*+require\()"""
# `int name(...) {`, a method `name(...) {`, and `name = (...) =>`
_FUNCTION = rf"""[ \t]*+{_NOT_A_TYPE}(?:[\w<>\[\],.?]++(?:[ *&]++|::)){{0,6}}{_NOT_A_TYPE}(?P<function>{_NAME})
    (?:[ ]?(?:<[^<>\n]*+>)?(?=\([^;{{}}()\n]*+\)[^;{{}}()=\n]*+(?:\{{|\n[ \t]*+\{{))
      |[ ]=[ ](?:async[ ])?(?:function\b|\([^()\n]*+\)[^=\n]*+=>))"""
_DEFINITION = re.compile(f"^(?:{_BY_KEYWORD}|{_ASSIGNED}|{_FUNCTION})", re.MULTILINE | re.VERBOSE)
# Examples in Python's docstrings define nothing.
_DOCSTRING = re.compile(r'"""(?s:.*?)"""')


def definitions(text: str, language: str) -> Iterator[tuple[int, str]]:
    """Each name with its offset, in order."""
    if language == "python":
        text = _DOCSTRING.sub(lambda found: "." * len(found[0]), text)
    if language in SOURCE or language in ("shell", "sql"):
        for found in _DEFINITION.finditer(text):
            form = next(form for form in ("keyword", "assigned", "function") if found[form])
            yield found.start(form), found[form]
