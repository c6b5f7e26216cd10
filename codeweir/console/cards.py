"""The template filters that make a waiting call readable."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

from markupsafe import Markup

from gateway.pauses.layout import Argument, Fold, Room, laid_out
from gateway.secrets.masking import Masker
from hosting.legible import pieces

SHOWN_WHOLE = Room(lines=100, chars=8000)
SHOWN_OF_THE_LONGER = Room(lines=20, chars=1500)


def card_filters(masker: Masker) -> dict[str, Callable[..., Any]]:
    """Each masks first, since a secret that has been split into lines or respelt can no longer be found."""
    return {
        "laid_out": lambda json: laid_out(masker.mask_json(json)),
        "as_about": lambda text: Argument.about(masker.mask(text)),
        "marked": lambda text: _marked(masker.mask(text)),
        "folded": _folded,
    }


def _marked(text: str) -> Markup:
    """What is spelt out is set off, so that it cannot be taken for the same letters typed."""
    runs = ((spelt, "".join(part for part, _ in run)) for spelt, run in groupby(pieces(text), key=itemgetter(1)))
    return Markup().join(Markup("<mark>{}</mark>").format(part) if spelt else part for spelt, part in runs)


def _folded(argument: Argument) -> list[Fold]:
    whole = argument.folded(SHOWN_WHOLE)
    return argument.folded(SHOWN_OF_THE_LONGER) if whole[-1].hidden and not argument.sign else whole
