"""How one upstream server is configured."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hosting.settings import Section


class BearerAuth(Section):
    """One token for all callers."""

    type: Literal["bearer"]
    token: str
    """Sent as `Authorization: Bearer TOKEN`."""


class HeaderAuth(Section):
    """Secret headers for all callers."""

    type: Literal["custom"]
    headers: dict[str, str]
    """Sent with every request. Each value is a secret."""


class QueryAuth(Section):
    """For `openapi`: one key for all callers, in each request's query."""

    type: Literal["query"]
    name: str = Field(min_length=1)
    """The query parameter, such as `api_key`."""
    token: str
    """Its value."""


class OAuthLeniency(Section):
    allow_http: bool = False
    """Send tokens without TLS beyond this machine, on a network that you trust."""
    allow_issuer_mismatch: bool = False
    """Accept an authorization server whose metadata names another issuer than its own address."""
    resource: str | Literal[False] | None = None
    """What to ask a token for, or false to name nothing. The default is the server's address, or none at Entra ID."""


class OAuth(OAuthLeniency):
    """A person logs in with `codeweir login`. Needed only for these options: a server that asks for it gets it."""

    type: Literal["oauth"]
    per_caller: bool = False
    """Each caller logs in to an account of their own."""
    scopes: tuple[str, ...] | None = None
    """Ask for these scopes and not those that the server suggests."""
    client_id: str | None = None
    """A client that you registered yourself. By default Codeweir registers one."""
    client_secret: str | None = None
    """The secret that goes with `client_id`."""
    issuer: str | None = None
    """The authorization server that `client_id` belongs to. No other one ever sees `client_secret`."""
    client_metadata_url: str | None = None
    """The address of a Client ID Metadata Document that you host."""
    redirect_uri: str | None = None
    """The redirect URI that is registered for `client_id`, such as `http://127.0.0.1:8976/callback`."""

    @model_validator(mode="after")
    def _has_a_whole_client(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("`client_id` needs `issuer`, the address of the authorization server that issued it")
        if self.resource is False and not self.issuer:
            raise ValueError("a `resource` of false needs `issuer`, the address of the authorization server")
        if self.client_secret and not self.client_id:
            raise ValueError("`client_secret` needs `client_id`")
        return self


class ClientCredentials(OAuthLeniency):
    """OAuth with no person: the gateway is the client."""

    type: Literal["client_credentials"]
    issuer: str
    """The authorization server. No other one ever sees the client's secret."""
    client_id: str
    """The gateway's client at that server."""
    client_secret: str | None = None
    """The secret that goes with `client_id`."""
    private_key: str | None = None
    """A PEM key that signs the client's assertions, in place of `client_secret`."""
    algorithm: Literal["RS256", "PS256", "ES256", "ES384", "EdDSA"] = "RS256"
    """How `private_key` signs."""
    scopes: tuple[str, ...] = ()
    """The scopes to ask for."""

    @model_validator(mode="after")
    def _has_one_proof(self) -> Self:
        if (self.client_secret is None) == (self.private_key is None):
            raise ValueError("give either `client_secret` or `private_key`")
        return self


class CallerKey(Section):
    """Each caller stores a key of their own with `codeweir login SERVER --caller NAME`."""

    type: Literal["caller_key"]
    header: str | None = None
    """For a `url`: the header that carries the key. The default is `Authorization: Bearer KEY`."""
    env: str | None = None
    """For a `command`: the environment variable that carries the key."""


Auth = BearerAuth | HeaderAuth | QueryAuth | OAuth | ClientCredentials | CallerKey


class ServerConfig(Section):
    """One MCP server, given by exactly one of `builtin`, `url` and `command`; or an HTTP API, given by `openapi`."""

    name: str = Field(min_length=1)
    """Scripts see it in PascalCase: `my-files` is `MyFiles`."""
    description: str | None = None
    """A few words on what it is for, which a model reads beside its name before it searches."""
    builtin: Literal["mimir", "mnemosyne", "mimesis"] | None = None
    """A bundled server."""
    url: str | None = None
    """The address of a server that speaks HTTP. With `openapi`, it replaces the description's base address."""
    openapi: str | None = None
    """The file or address of an HTTP API's OpenAPI or Swagger description, in JSON or YAML."""
    transport: Literal["auto", "http", "sse"] = "auto"
    """For a `url`. `auto` tries streamable HTTP, then the older SSE."""
    protocol: Literal["auto", "modern", "legacy"] = "auto"
    """`modern` is revision 2026-07-28, and `legacy` any earlier one. `auto` asks the server."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with every request to `url`."""
    auth: Annotated[Auth, Field(discriminator="type")] | None = None
    command: str | None = None
    """A program that speaks MCP on its standard input and output. No shell reads it."""
    args: tuple[str, ...] = ()
    """The arguments of `command`."""
    env: dict[str, str] = Field(default_factory=dict)
    """Added to the small environment that `command` starts with."""
    cwd: str | None = None
    """The folder that `command` starts in."""
    disabled: bool = False
    """Keep it in the file, and do not start it."""
    lazy: bool = False
    """Start on the first call, once its functions are known."""
    include: tuple[str, ...] | None = None
    """Offer only the tools that match one of these patterns."""
    exclude: tuple[str, ...] = ()
    """Hide the tools that match one of these patterns."""
    expose: tuple[str, ...] = ()
    """Tools to offer directly, beside the gateway's three."""
    open_arguments: bool = False
    """Pass on top-level arguments that a tool's schema does not list."""
    connect_timeout_s: float = Field(default=60, gt=0)
    """How long it may take to start and list its tools."""
    call_timeout_s: float = Field(default=600, gt=0)
    """How long one call may take, apart from the time that a person takes to answer its questions."""
    max_concurrent_calls: int = Field(default=1024, gt=0)
    """Further calls wait their turn."""
    parallel_writes: bool | None = None
    """Whether its writes may overlap. By default they do only for a `url` beyond this machine."""
    max_result_mb: float = Field(default=100, gt=0)
    """The largest message that is accepted from it."""
    idle_s: float = Field(default=600, gt=0)
    """With credentials per caller or `instances` per client: how long an unused connection stays open."""
    instances: Literal["shared", "per_client"] = "shared"
    """`per_client` gives each session a process or connection of its own, and each caller that has no session."""
    roots: tuple[str, ...] | None = None
    """The folders that it is told to work in. By default a `command` that names no folder gets a stdio client's."""

    @property
    def per_caller(self) -> bool:
        return isinstance(self.auth, CallerKey) or (isinstance(self.auth, OAuth) and self.auth.per_caller)

    @property
    def openapi_address(self) -> str | None:
        """`openapi`, unless that is a file."""
        return self.openapi if self.openapi and self.openapi.lower().startswith(("http://", "https://")) else None

    @property
    def takes_token(self) -> bool:
        return isinstance(self.auth, OAuth | ClientCredentials)

    @property
    def takes_login(self) -> bool:
        """Whether `codeweir login` applies."""
        if self.auth is None:
            has_own = any(name.lower() == "authorization" for name in self.headers)
            return self.url is not None and not self.openapi and not has_own
        return isinstance(self.auth, OAuth | CallerKey)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [kind for kind in ("builtin", "url", "command") if getattr(self, kind)]
        if self.openapi:
            if set(kinds) - {"url"} or (self.transport, self.protocol) != ("auto", "auto"):
                raise ValueError("`openapi` does not go with `builtin`, `command`, `transport` or `protocol`")
            kinds = ["url"]
        if len(kinds) != 1:
            found = f", not {' and '.join(f'`{kind}`' for kind in kinds)}" if kinds else ", or an `openapi`"
            raise ValueError(f"a server needs exactly one of `builtin`, `url` and `command`{found}")
        for key, kind in (("headers", "url"), ("args", "command"), ("env", "command"), ("cwd", "command")):
            if getattr(self, key) and kind not in kinds:
                raise ValueError(f"`{key}` applies only to a server with a `{kind}`")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        if self.builtin and (self.roots or self.instances != "shared"):
            raise ValueError("`roots` and `instances` do not apply to a `builtin`")
        if self.transport == "sse" and self.protocol == "modern":
            raise ValueError("the `sse` transport carries only the `legacy` protocol")
        return self

    @model_validator(mode="after")
    def _has_fitting_auth(self) -> Self:
        if isinstance(self.auth, QueryAuth) and not self.openapi:
            raise ValueError("a `query` key is for `openapi`. Put an MCP server's key in its `url`")
        if self.openapi and self.takes_token and not self.url:
            raise ValueError("with OAuth, `openapi` needs `url`: the address that the tokens are for")
        if isinstance(self.auth, CallerKey) and not self.builtin:
            if bool(self.command) != bool(self.auth.env) or (self.command and self.auth.header):
                raise ValueError("a `caller_key` reaches a `command` by `env`, which it needs, and a `url` by `header`")
        elif self.auth and not (self.url or self.openapi):
            raise ValueError("this `auth` applies only to a server with a `url`; give a command its secrets in `env`")
        return self
