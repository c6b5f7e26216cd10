"""The `memory` part of the configuration."""

from typing import Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from hosting.settings import Address, Section

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


class EmbeddingSettings(Section):
    enabled: bool = True
    """When false, search is by keyword alone."""
    model: str = Field(default=DEFAULT_MODEL, min_length=1)
    """An ONNX model on the Hugging Face Hub or, with `url`, the endpoint's name for its model."""
    folder: str | None = None
    """A folder with `tokenizer.json` and an ONNX model, to use instead of a download."""
    url: Address | None = None
    """The base of an OpenAI-compatible API, such as `http://localhost:11434/v1`."""
    api_key: str | None = Field(default=None, repr=False)
    """Sent to `url` as a bearer token."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.url and self.folder:
            raise ValueError("give `url` or `folder`, not both")
        if self.url and self.model == DEFAULT_MODEL:
            raise ValueError("`url` needs `model`, the endpoint's name for its embedding model")
        return self


class RdfSettings(Section):
    timeout_s: float = Field(default=30, gt=0)
    """How long one query or update may be evaluated. Loading the graphs does not count."""
    memory_mb: int = Field(default=1024, ge=16)
    """How much memory one query or update may take, beyond what the graphs take."""
    workers: int = Field(default=4, ge=1, le=64)
    """The most SPARQL processes. Each holds all graphs; another starts only while the others are held up."""


Role = Literal["planner", "worker", "checker", "reporter"]


class PlanningSettings(Section):
    url: Address | None = None
    """The base of an OpenAI-compatible chat API, such as `http://localhost:11434/v1`. Planning is off without it."""
    api_key: str | None = Field(default=None, repr=False)
    """Sent to `url` as a bearer token."""
    model: str | None = None
    """The endpoint's name for the model."""
    models: dict[Role, str] = Field(default_factory=dict)
    """Another model for the `planner`, `worker`, `checker` or `reporter`."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    """Added to each request, such as `temperature` or `max_tokens`."""
    timeout_s: PositiveFloat = 240
    """How long the model may take over one answer, and how long a worker waits for a gateway that is down."""
    retries: NonNegativeInt = 3
    """How often a request is repeated when the endpoint is busy, failing or silent."""
    worker_tools: bool | Address = False
    """Lets workers act through the gateway: `true` where the memory is its builtin, or else the address of its /mcp."""
    steps_per_run: PositiveInt | None = None
    """The most answers that one run may ask of the models. Unset, it is 20 for each task, and at least 300."""
    tokens_per_run: PositiveInt | None = None
    """A run asks for no more answers past this many tokens. Unset, it is 30,000 a task, and at least a million."""

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if self.url and not self.model:
            raise ValueError("`url` needs `model`, the endpoint's name for its chat model")
        return self


class FolderSettings(Section):
    allowed: tuple[str, ...] = ()
    """Folders that a script may index, besides those given to `codeweir memory index`."""
    chunk_size: int = Field(default=768, ge=50, le=100_000)
    """In characters."""
    chunk_overlap: int = Field(default=10, ge=0)
    """How many characters a chunk shares with the one before."""
    max_file_mb: float = Field(default=2, gt=0)
    """A file with more text than this is skipped."""
    generate_embeddings: bool = True
    """The default for `index_folder`. Without embeddings, files are found by keyword alone."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.chunk_overlap * 2 > self.chunk_size:
            raise ValueError("`chunk_overlap` can be at most half of `chunk_size`")
        return self


class MemorySettings(Section):
    embeddings: EmbeddingSettings = Field(default_factory=EmbeddingSettings)
    folders: FolderSettings = Field(default_factory=FolderSettings)
    rdf: RdfSettings = Field(default_factory=RdfSettings)
    planning: PlanningSettings = Field(default_factory=PlanningSettings)
