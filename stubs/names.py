"""Legal JavaScript names for servers, tools and types."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable
from itertools import count

GATEWAY = "Gateway"
_MAX_NAME_CHARS = 128

# Globals and types that scripts and stubs rely on. A namespace or type of the same name would hide them.
_GLOBALS = frozenset(
    """
    AbortController AbortSignal AggregateError Array ArrayBuffer ArrayLike AsyncDisposableStack AsyncGenerator
    AsyncIterable AsyncIterator Atomics Awaited BigInt BigInt64Array BigUint64Array Boolean Capitalize DOMException
    DataView Date DisposableStack Error EvalError Exclude Extract FinalizationRegistry Float16Array Float32Array
    Float64Array Function Gateway Generator Infinity Int16Array Int32Array Int8Array InternalError Intl Iterable
    Iterator JSON Lowercase Map Math NaN NonNullable Number Object Omit Parameters Partial Pick Promise PromiseLike
    Proxy RangeError RawJSONInstance Readonly ReadonlyArray Record ReferenceError Reflect RegExp Required ReturnType Set
    SharedArrayBuffer String SuppressedError Symbol SyntaxError TextDecoder TextEncoder TypeError URIError URL
    URLSearchParams Uint16Array Uint32Array Uint8Array Uint8ClampedArray Uncapitalize Uppercase WeakMap WeakRef WeakSet
    """.split()  # noqa: SIM905
)

# Reserved words, then the members that JavaScript calls unasked when it awaits, prints or converts an object.
_TAKEN_MEMBERS = frozenset(
    """
    arguments await break case catch class const continue debugger default delete do else enum eval export extends
    false finally for function if implements import in instanceof interface let new null package private protected
    public return static super switch this throw true try typeof var void while with yield
    constructor then toJSON toLocaleString toString valueOf
    """.split()  # noqa: SIM905
)

_LEADING_CAPITALS = re.compile(r"[A-Z]+(?![a-z])|.")


def namespace_names(server_names: Iterable[str]) -> dict[str, str]:
    """Each server's namespace. Only the name "Gateway" itself gets the gateway's."""
    return _distinct(server_names, _namespace_name)


def function_names(tool_names: Iterable[str]) -> dict[str, str]:
    """Each tool's function name, for the tools of one server."""
    return _distinct(tool_names, function_name)


def function_name(tool: str) -> str:
    """The name that a tool has as long as no other on its server asks for the same."""
    first, *rest = _words(tool) or [f"tool_{_short_hash(tool)}"]
    name = _LEADING_CAPITALS.sub(lambda capitals: capitals[0].lower(), first, count=1) + _joined(rest)
    if name in _TAKEN_MEMBERS:
        return f"{name}_"
    return name if name.isidentifier() else f"_{name}"


def type_name(label: str) -> str:
    name = _joined(_words(label.encode("ascii", "ignore").decode()))
    if not name.isidentifier():
        return f"Type{name}"
    return f"{name}Type" if name in _GLOBALS else name


def unused(name: str, taken: Container[str]) -> str:
    """The name, with a number after it if it is taken."""
    return next(free for n in count(1) if (free := f"{name}{n if n > 1 else ''}") not in taken)


def bare(name: str) -> str:
    """A name without its letter case and separators, by which near forms compare equal."""
    return "".join(filter(str.isalnum, name.casefold()))


def _namespace_name(server: str) -> str:
    if server == GATEWAY:
        return server
    name = _joined(_words(server)) or f"Server_{_short_hash(server)}"
    if not name.isidentifier():
        return f"Server{name}"
    return f"{name}Server" if name in _GLOBALS or name.lower() == GATEWAY.lower() else name


def _distinct(originals: Iterable[str], convert: Callable[[str], str]) -> dict[str, str]:
    # Nobody keeps a contested name: a script written before the rival arrived must fail, not reach the rival.
    # Letter case does not tell names apart, as policy patterns ignore it.
    wanted = {original: convert(original) for original in originals}
    claims = Counter(name.casefold() for name in wanted.values())
    return {
        original: name if claims[name.casefold()] == 1 else f"{name.rstrip('_')}_{_short_hash(original)}"
        for original, name in wanted.items()
    }


def _short_hash(original: str) -> str:
    return hashlib.sha256(original.encode(errors="replace")).hexdigest()[:8]


def _words(name: str) -> list[str]:
    name = unicodedata.normalize("NFKC", name[:_MAX_NAME_CHARS])
    spaced = "".join(c if c != "_" and f"a{c}".isidentifier() else " " for c in name)
    return [word.lower() if word.isupper() else word for word in spaced.split()]


def _joined(words: Iterable[str]) -> str:
    return "".join(word[0].upper() + word[1:] for word in words)
