"""Fills in the templates. Every value is masked, then escaped."""

import asyncio
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from codeweir.console.cards import card_filters
from gateway.secrets.masking import Masker
from hosting.legible import could_deceive, spelt_out
from hosting.text import clip, counted, one_line

_CODE_SPAN = re.compile(r"`([^`\n]+)`")


class Templates:
    """Renders off the event loop. A value that a template uses and was not given is an error."""

    def __init__(self, masker: Masker) -> None:
        def masked(value: object) -> object:
            return masker.mask(value) if isinstance(value, str) and not isinstance(value, Markup) else value

        def after_masking(change: Callable[..., str]) -> Callable[..., str]:
            """A secret that has been cut or respelt can no longer be found."""
            return lambda text, *arguments: change(masker.mask(str(text)), *arguments)

        self._environment = Environment(
            loader=PackageLoader("codeweir.console"),
            autoescape=True,
            auto_reload=False,
            finalize=masked,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        rewriting: dict[str, Callable[..., str]] = {
            "clip": clip,
            "line": one_line,
            "spelt_out": spelt_out,
            "prose": prose,
            "gist": gist,
        }
        self._environment.filters |= {name: after_masking(change) for name, change in rewriting.items()}
        self._environment.filters |= {f.__name__: f for f in (counted, size, duration, since, when, indented)}
        self._environment.filters |= card_filters(masker)
        self._environment.tests["hiding_something"] = could_deceive

    async def respond(self, template: str, status: int = 200, **values: object) -> Response:
        def render() -> bytes:
            return self._environment.get_template(template).render(values).encode(errors="replace")

        return HTMLResponse(await asyncio.to_thread(render), status)


def prose(text: str) -> Markup:
    """A message as the command line words it, with what is in backticks set as code."""
    parts = _CODE_SPAN.split(text)
    return Markup().join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))


def gist(script: str) -> str:
    return next((line for line in script.splitlines() if line.strip() and not line.startswith("```")), "")


def indented(json: object) -> str:
    """JSON text keeps its own digits, escapes and order. Any other value is encoded first."""
    try:
        return msgspec.json.format(json if isinstance(json, bytes) else msgspec.json.encode(json)).decode()
    except RecursionError:
        return json.decode() if isinstance(json, bytes) else "(nested too deeply to show)"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(ms: float) -> str:
    if ms < 999.5:
        return f"{ms:.1f} ms" if ms < 10 else f"{ms:.0f} ms"
    return f"{ms / 1000:.1f} s" if ms < 120_000 else f"{ms / 60_000:,.0f} min"


def since(moment: float) -> str:
    return duration(max(time.time() - moment, 0) * 1000)


def when(moment: float | str) -> Markup:
    """The browser rewrites it in the reader's own time zone."""
    text = moment if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
    return Markup('<time datetime="{0}">{0}</time>').format(text)
