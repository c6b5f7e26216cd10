"""What a script may call."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hosting.text import plain

KEY = re.compile(r'(?<![\w$-])([\w$-]++)"?\??:')
OPTIONAL_KEY = re.compile(r'(?<![\w$-])([\w$-]++)"?\?:')
NAMED_TYPE = re.compile(r"^(?:type|interface) ([\w$]+)(.*)", re.M)
WORD = re.compile(r"[\w$]+")


@dataclass(frozen=True, eq=False)
class Api:
    declarations: str
    functions: Mapping[str, Sequence[str]]
    """The names of each namespace's functions."""
    unavailable: Mapping[str, str]
    """Why a namespace, or a `Namespace.function`, is left out."""
    _optional: dict[str, set[str]] = field(default_factory=dict, init=False)

    def optional_fields(self, function: str) -> set[str]:
        """The fields, at any depth, that the result of `Namespace.function` may be without."""
        if function not in self._optional:
            namespace, _, name = function.partition(".")
            block = self.declarations.partition(f"declare namespace {namespace} {{")[2].partition("\ndeclare ")[0]
            types = dict(NAMED_TYPE.findall(block))
            texts = re.findall(rf"^function {re.escape(name)}\(.*\): Promise<(.*)", block, re.M)
            for text in texts:
                texts += [types.pop(word) for word in WORD.findall(text) if word in types]
            self._optional[function] = set(OPTIONAL_KEY.findall(" ".join(texts)))
        return self._optional[function]

    @cached_property
    def keys(self) -> dict[str, set[str]]:
        """Roughly, every key that some argument or result has, by its plain spelling."""
        keys: dict[str, set[str]] = {}
        for key in set(KEY.findall(self.declarations)):
            keys.setdefault(plain(key), set()).add(key)
        return keys
