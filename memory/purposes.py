"""What a model is told of the memory servers before it has looked at them. It is known without starting one."""

from typing import NamedTuple


class Purpose(NamedTuple):
    words: str
    remembers: bool = False
    """Whether `ADVICE` is about this server."""
    private: bool = False


PURPOSES = {
    "mimir": Purpose("shared notes, todos, files", remembers=True),
    "mnemosyne": Purpose("RDF graphs"),
    "mimesis": Purpose("facts about the user", remembers=True, private=True),
}
ADVICE = "Check memory ({}) first; save what should last."
