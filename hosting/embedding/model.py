"""What every source of embeddings offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from hosting.errors import UserError

if TYPE_CHECKING:
    from hosting.embedding.arrays import Floats


class ModelUnavailable(UserError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(
            f"{cause.rstrip('.')}. {remedy}; or set memory.embeddings.enabled to false, to search by keyword alone."
        )
        self.cause = cause


class TextRefused(ModelUnavailable):
    """The model works, but not on one of the texts that it was given."""


class Model(Protocol):
    async def name(self) -> str:
        """Differs between any two models whose vectors must not be compared."""

    async def is_at_hand(self) -> bool:
        """Whether there is nothing to download."""

    async def fetch(self) -> None:
        """Downloads whatever `load` will need, and loads nothing."""

    async def load(self) -> None:
        """Quick once it has succeeded."""

    async def embed(self, texts: Sequence[str]) -> Floats:
        """A row a text, of any length."""

    async def close(self) -> None: ...
