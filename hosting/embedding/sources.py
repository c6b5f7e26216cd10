"""Chooses where embeddings come from."""

from hosting.embedding.endpoint import EndpointModel
from hosting.embedding.local import LocalModel
from hosting.embedding.model import Model


def model_from(name: str, *, folder: str | None, url: str | None, api_key: str | None) -> Model:
    """Loads nothing yet. Local models with the same files share one encoder."""
    return EndpointModel(url, name, api_key) if url else LocalModel(name, folder)
