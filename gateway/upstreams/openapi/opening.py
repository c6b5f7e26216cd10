"""Gets a server's description, and decides which address its calls and credentials go to."""

import contextlib
import hashlib
from functools import partial
from ipaddress import ip_address

from yarl import URL

from gateway.settings.servers import ServerConfig
from gateway.upstreams.credentials.authorizer import Authorizer
from gateway.upstreams.credentials.vault import Vault
from gateway.upstreams.errors import NotSent, UpstreamError
from gateway.upstreams.openapi.client import ApiClient, address, same_origin
from gateway.upstreams.openapi.description import MAX_BYTES, Description, read_description, read_from_file
from gateway.upstreams.transports.http import MAX_REDIRECTS, read_body
from hosting.addresses import is_this_machine

_ACCEPT = {"Accept": "application/json, application/yaml, */*;q=0.1"}


async def load_description(config: ServerConfig, authorizer: Authorizer | None = None) -> Description:
    """Takes a configuration with its references filled in."""
    if (source := _source(config)) is None:
        return await read_from_file(str(config.openapi))
    return await read_description(source, partial(_fetch_part, config, source, authorizer))


def described_base(config: ServerConfig, description: Description) -> URL:
    """The API's address, as its description has it."""
    named, source = description.server(description.root) or "/", _source(config)
    if source is None and named.startswith("//"):
        named = f"https:{named}"
    if "{" not in named:
        with contextlib.suppress(NotSent):
            return address(named, "a server", source).with_user(None)
    raise NotSent(f"has a description that gives {named[:200]!r} and no whole address. Put the API's address in `url`")


async def trusted_base(config: ServerConfig, description: Description, vault: Vault) -> URL:
    """A description may change without the operator's knowledge, so it cannot send credentials somewhere new."""
    source = _source(config)
    base = address(config.url, "a `url`") if config.url else described_base(config, description)
    if source and same_origin(base, source):
        return base.with_user(source.user).with_password(source.password) if source.user and not base.user else base
    if config.url:
        return base
    has_credentials = bool(config.auth or config.headers)
    if source:
        is_trusted = not has_credentials and (_is_inward(source) or not _is_inward(base))
    else:
        is_trusted = not has_credentials or await _is_first_seen_origin(config, base, vault)
    if not is_trusted:
        raise NotSent(
            f"has a description that sends calls to {base}, an origin that the configuration does not name. "
            "If you trust that address, put it in `url`"
        )
    return base


def _source(config: ServerConfig) -> URL | None:
    return address(str(config.openapi), "an `openapi`") if config.openapi_address else None


def _is_inward(url: URL) -> bool:
    with contextlib.suppress(ValueError):
        return not ip_address(url.host or "").is_global
    return is_this_machine(url.host or "")


async def _is_first_seen_origin(config: ServerConfig, base: URL, vault: Vault) -> bool:
    record = "origin/" + hashlib.sha256(repr((config.name, config.openapi)).encode()).hexdigest()
    origin = str(base.origin())
    return (await vault.read(record))[0] == origin or await vault.swap(record, None, origin)


async def _fetch_part(config: ServerConfig, source: URL, authorizer: Authorizer | None, place: URL) -> bytes:
    """The credentials are the API's. A description that may lie elsewhere gets them only if it asks."""
    if config.url:
        is_ours = same_origin(source, address(config.url, "a `url`"))
        return await _fetch(config if is_ours else None, source, place, authorizer)
    try:
        return await _fetch(None, source, place, None)
    except _Refused:
        if not (config.auth or config.headers):
            raise
    return await _fetch(config, source, place, authorizer)


class _Refused(NotSent):
    """The description's address answered, and not with the description."""


async def _fetch(config: ServerConfig | None, source: URL, place: URL, authorizer: Authorizer | None) -> bytes:
    """With the credentials of `config` for as long as it stays on the source's origin."""
    is_part = place != source
    anonymous, token = ServerConfig(name="description", url=str(source)), None
    for _ in range(MAX_REDIRECTS + 1):
        is_ours = config is not None and same_origin(place, source)
        headers = _ACCEPT | ({"Authorization": f"Bearer {token}"} if token and is_ours else {})
        client = await ApiClient.open(config if config and is_ours else anonymous, place)
        try:
            async with await client.send("GET", place, headers) as response:
                if response.status < 300:
                    return await read_body(response, MAX_BYTES)
        except UpstreamError as error:
            raise NotSent(f"has a description that cannot be fetched: its server {error}") from None
        finally:
            await client.close()
        if response.status < 400 and "Location" in response.headers:
            place = address(response.headers["Location"], "a redirect", place)
            if is_part and not same_origin(place, source):
                raise NotSent(f"has a `$ref` that redirects to {place.origin()}, another origin")
            if _is_inward(place) and not _is_inward(source):
                raise NotSent(f"has a description that redirects to {place.origin()}, which is a private address")
        elif token or not (is_ours and authorizer and (token := await authorizer.token())):
            break
    shown = place.with_user(None).with_query(None)
    raise _Refused(f"has a description that cannot be fetched: {shown} answered HTTP {response.status}")
