"""A vector for each function, and a query's closeness to them."""

from collections.abc import Mapping, Sequence

import numpy as np

from hosting.embedding.arrays import Floats, unit_rows
from stubs.functions import Function
from stubs.search.ranking import Closeness, texts_of_function

# Some models put unrelated texts at a cosine of 0, and others at 0.7. These show where this one does.
_UNRELATED = (
    "Convert an amount between two currencies",
    "Restart a virtual machine",
    "Suggest a recipe for dinner",
    "Translate a poem into French",
    "List the players of a football team",
    "Resize a photograph",
)
_NAME_WEIGHT = 0.5


class Meanings:
    """Names the `texts` that need vectors, and can be asked once `fill` has them. Making and filling it both block."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._texts = {function: texts_of_function(function) for function in functions}
        self.texts = list(dict.fromkeys([*_UNRELATED, *(text for own in self._texts.values() for text in own)]))

    def texts_in(self, namespace: str) -> set[str]:
        return {text for function, own in self._texts.items() if function.namespace == namespace for text in own}

    def fill(self, vectors: Mapping[str, bytes]) -> None:
        def rows(texts: Sequence[str]) -> Floats:
            return np.frombuffer(b"".join(vectors[text] for text in texts), "<f4").reshape(len(texts), -1)

        names, headlines, descriptions = zip(*self._texts.values(), strict=True)
        self._matrix = unit_rows(_NAME_WEIGHT * rows(names) + rows(headlines) + rows(descriptions))
        self.dimensions = self._matrix.shape[1]
        unrelated = rows(_UNRELATED)
        cosines = (unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)]
        self._floor = float(cosines.mean().clip(0, 0.95))

    def closeness(self, parts: Sequence[str], vectors: Floats) -> Closeness:
        # Not `@`, whose library keeps threads spinning after a product of this size.
        cosines = np.einsum("pd,fd->pf", unit_rows(vectors), self._matrix)
        scaled = (cosines - self._floor) / (1 - self._floor)
        return dict(zip(parts, scaled, strict=True))
