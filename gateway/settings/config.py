"""What a configuration holds. Strings keep their `${...}` references until a server is started."""

import base64
from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt

from gateway.settings.servers import BearerAuth, HeaderAuth, ServerConfig
from hosting.settings import HostingSettings, Section
from memory.settings import MemorySettings


class BasicAuth(Section):
    type: Literal["basic"]
    username: str
    """The account at the collector."""
    password: str = Field(repr=False)
    """Its password."""


class Exporter(Section):
    name: str | None = None
    """A label for log lines."""
    url: str
    """The OTLP endpoint. Over HTTP, include the path, such as `/v1/traces`."""
    protocol: Literal["http", "grpc"] = "http"
    """How OTLP is carried."""
    timeout: PositiveInt = 10_000
    """Milliseconds that one export may take."""
    auth: Annotated[BearerAuth | BasicAuth | HeaderAuth, Field(discriminator="type")] | None = None
    """Credentials for the collector."""

    def headers(self) -> dict[str, str]:
        match self.auth:
            case BearerAuth(token=token):
                return {"Authorization": f"Bearer {token}"}
            case BasicAuth(username=username, password=password):
                return {"Authorization": f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"}
            case HeaderAuth(headers=headers):
                return headers
        return {}


class Signal(Section):
    enabled: bool = False
    """Nothing is exported until this is true."""
    exporters: tuple[Exporter, ...] = ()
    """Where to send it."""


class TelemetrySettings(Section):
    traces: Signal = Field(default_factory=Signal)
    """A span for each run and each call."""
    metrics: Signal = Field(default_factory=Signal)
    """Counts and durations of runs and calls."""


Action = Literal["allow", "deny", "ask"]


class Rule(Section):
    match: str = "*"
    """A pattern over function names, such as `Github.delete*`. Letter case does not matter."""
    action: Action
    """What happens to a call that matches. `ask` puts it to a person."""
    caller: str | tuple[str, ...] | None = None
    """Patterns over callers' names."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Values that the arguments must have. A list offers a choice, and a string is a pattern."""
    read_only: bool | None = None
    """The tool's own annotation. A tool that gives none is not read-only."""
    destructive: bool | None = None
    """The tool's own annotation. A tool that is not read-only and gives none is destructive."""


class Limits(Section):
    timeout_s: PositiveFloat | None = None
    """A hard limit on a run's wall time, unless the agent gives its own. With one, `execute` waits for the end."""
    max_timeout_s: PositiveFloat = 300
    """Wall time of a run that has no `timeout_s`, and the most that an agent may ask for."""
    wait_s: PositiveFloat = 45
    """How long `execute` waits for a run that has no `timeout_s`, before it answers `running`."""
    cpu_s: PositiveFloat = 10
    """Time that a script may spend computing."""
    memory_mb: PositiveInt = 256
    """Memory of one run."""
    total_memory_mb: PositiveInt = 2048
    """Memory of all runs together."""
    output_chars: PositiveInt = 20_000
    """A longer result is stored and previewed. Logs are cut to the same length."""
    calls: PositiveInt = 10_000
    """Tool calls in one run."""
    script_chars: PositiveInt = 1_000_000
    """The length of a script."""
    runs: PositiveInt = 2000
    """Runs in progress at once."""
    queue: NonNegativeInt = 1000
    """Runs waiting for their turn."""
    runs_per_caller: PositiveInt | None = None
    """Runs in progress at once for one caller."""
    runs_per_minute: PositiveInt | None = None
    """Runs that one caller may start."""
    stored_result_mb: PositiveInt = 64
    """The largest result that is kept for `Gateway.result`."""
    stored_result_s: PositiveFloat = 3600
    """How long it is kept."""
    total_stored_mb: PositiveInt = 1024
    """All stored results together. Past it, whoever holds the most loses their oldest."""
    pause_s: PositiveFloat = 86_400
    """How long a run waits for a person."""
    audit_days: PositiveFloat = 30
    """How long the audit keeps a run."""
    audit_runs: PositiveInt = 200_000
    """The most runs that the audit keeps."""
    audit_mb: PositiveInt = 512
    """The size of the audit. Past it, bulky runs go first, then the oldest of whoever takes the most."""

    @property
    def longest_s(self) -> float:
        return max(self.max_timeout_s, self.timeout_s or 0)


class Config(HostingSettings):
    name: str | None = None
    """A label for this configuration."""
    version: str | None = None
    """A version of your own choosing."""
    description: str | None = None
    """A note on what this configuration is for."""
    servers: tuple[ServerConfig, ...] = ()
    """Every server, the bundled ones included."""
    scripts: str | None = None
    """A folder of saved scripts that every caller gets, one `NAME.ts` each."""
    expose: tuple[str, ...] = ()
    """Patterns over saved scripts' names. Those that match are also offered as plain MCP tools."""
    limits: Limits = Field(default_factory=Limits)
    """What runs may use."""
    policy: tuple[Rule, ...] = ()
    """The first rule that matches a call decides it."""
    memory: MemorySettings = Field(default_factory=MemorySettings)
    """The bundled memory."""
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    """OpenTelemetry export."""
