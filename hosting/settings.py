"""The settings that the gateway and the memory server share."""

import ipaddress
import os
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from hosting.addresses import host_name, is_loopback

# Only scripts/schema needs the docstrings, and reading them would add a tenth to every start.
_DESCRIBED = "CODEWEIR_DESCRIBE_SETTINGS" in os.environ

Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


def _unambiguous(url: str) -> str:
    """Or a part of the password would be taken for the host, and shown in errors."""
    if url.count("@") != urlsplit(url).netloc.count("@"):
        raise ValueError("a password in the address must be percent-encoded; better, give it as `api_key`")
    return url


Address = Annotated[str, Field(pattern="^https?://"), AfterValidator(_unambiguous)]


class Section(BaseModel):
    """A part of the configuration. An unknown key is a mistake, not something to ignore."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=_DESCRIBED, defer_build=True)


class LoggerSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe lines to write."""
    format: Literal["pretty", "json"] = "pretty"
    """`json` writes one object a line. Logs always go to standard error."""


class JwtSettings(Section):
    issuer: str
    """The OAuth or OIDC issuer, exactly as it appears in a token's `iss`."""
    audience: str | None = None
    """What a token's `aud` must hold. The default is `public_url` followed by /mcp."""
    scopes: tuple[str, ...] = ()
    """A token must have all of these."""
    algorithms: tuple[Algorithm, ...] = Field(default=("RS256", "PS256", "ES256", "EdDSA"), min_length=1)
    """The signatures to accept."""
    jwks_url: str | None = None
    """Where the issuer's keys are. The default is to ask the issuer."""

    @field_validator("issuer", "jwks_url")
    @classmethod
    def _cannot_be_tampered_with(cls, url: str | None) -> str | None:
        if url is not None and not is_secure_url(_web_address(url)):
            raise ValueError("must start with https://, unless it is on loopback")
        return url


class AuthSettings(Section):
    required: bool = False
    """Ask every request for a token. `codeweir token create` and `jwt` each have the same effect."""
    jwt: JwtSettings | None = None
    """Also accept access tokens from this issuer."""
    requests_per_minute: int = Field(default=1_000_000, gt=0)
    """For each caller, in each process."""
    trusted_proxies: tuple[str, ...] = ("127.0.0.0/8", "::1")
    """Addresses or networks whose X-Forwarded-For is believed, when counting sign-ups and failed logins."""

    @field_validator("trusted_proxies")
    @classmethod
    def _are_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(ipaddress.ip_network(network, strict=False)) for network in networks)


class HostingSettings(Section):
    database: str | None = None
    """A PostgreSQL URL. The default is SQLite in the data folder."""
    allowed_hosts: tuple[str, ...] = ()
    """Host names to answer to, on any port, besides loopback. `*.example.com` covers that domain's subdomains."""
    public_url: str | None = None
    """The address that clients use, without /mcp, when a proxy stands in front."""
    signup: Literal["closed", "open"] = "closed"
    """Whether anyone may make an account over HTTP. Such an account gets personal memory and nothing else."""
    auth: AuthSettings = Field(default_factory=AuthSettings)
    logger: LoggerSettings = Field(default_factory=LoggerSettings)

    @field_validator("allowed_hosts")
    @classmethod
    def _are_host_names(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            if host_name(host.removeprefix("*.")) is None:
                raise ValueError(f'"{host}" is not a host name: write it like "mcp-server" or "*.example.com"')
        return hosts

    @field_validator("public_url")
    @classmethod
    def _is_base_address(cls, url: str | None) -> str | None:
        return None if url is None else _web_address(url).rstrip("/").removesuffix("/mcp")


def is_secure_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and not set(url) & set('?#" ')
    if not plain or parts.scheme not in ("http", "https") or host_name(parts.netloc) is None:
        raise ValueError("must be an address like https://gateway.example.com")
    return url
