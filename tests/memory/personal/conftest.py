import pytest

from gateway import run_records
from hosting.access import accounts, tokens
from hosting.caller import Caller
from memory.backend import Backend
from memory.settings import MemorySettings
from tests.support.mimir import KEYWORDS_ONLY, Client
from tests.support.serving import bearer, connected


@pytest.fixture
async def backend(database):
    async with Backend(database, MemorySettings.model_validate(KEYWORDS_ONLY), run_records) as backend:
        yield backend


@pytest.fixture
def personal(backend):
    return backend.personal


@pytest.fixture
def ann(backend):
    """The tools, called by the owner of a store."""
    return Client(backend.toolset("mimesis"), Caller("ann"))


@pytest.fixture
async def http(backend, database_url):
    async with connected(
        backend.toolset("mimesis"), routes=backend.routes(), database=database_url, signup="open"
    ) as client:
        yield client


@pytest.fixture
def token_for(database):
    """Gives the headers of a new token, and its id."""

    def issue(name, profile="owner", agent=None):
        with database.writing() as connection:
            issued = tokens.issue(connection, accounts.ensure(connection, name).name, agent=agent, profile=profile)
        return bearer(issued.secret), issued.token.id

    return issue
