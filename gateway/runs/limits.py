"""What runs may use."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from hosting.settings import Section


class Limits(Section):
    timeout_s: PositiveFloat = 10
    """Wall time of a run, unless the agent asks for more."""
    max_timeout_s: PositiveFloat = 300
    """The most wall time that an agent may ask for."""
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
