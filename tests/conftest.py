import compileall
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import create_engine, make_url, text

from hosting.storage.database import Database
from tests.support.gateway import running
from tests.support.ledger import Ledger

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
FIRST_RELEASE = "6b35469"
POSTGRES = os.environ.get("CODEWEIR_TEST_POSTGRES")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEWEIR_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("CODEWEIR_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
        patch.setenv("CODEWEIR_CACHE_DIR", str(ROOT / ".cache" / "codeweir"))
        patch.setenv("TZ", "UTC")  # scripts follow the gateway's zone
        yield


@pytest.fixture(autouse=True)
def data_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("CODEWEIR_DATA_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared():
    """Outside data, kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The `codeweir` command of the first release, taken from git, as a `program` for `codeweir` and `started`."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)  # once, not at each of its starts
    (folder / "stubs/_vendor").symlink_to(ROOT / "stubs/_vendor")
    (folder / "sandbox/_vendor").mkdir()
    (folder / "sandbox/_vendor/polyfills").symlink_to(ROOT / "sandbox/_vendor/polyfills")
    (folder / "sandbox/_vendor/quickjs").symlink_to(ROOT / "assets/node_modules/quickjs-wasi")  # that release's engine
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-c", "from gateway.cli.main import main; main()"]


@pytest.fixture(scope="session")
def postgres_template():
    """A connection to the test server, and the name of a migrated database to copy."""
    if not POSTGRES:
        pytest.skip("CODEWEIR_TEST_POSTGRES names no server")
    engine = create_engine(make_url(POSTGRES).set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    name = f"template_{secrets.token_hex(6)}"
    with engine.connect() as admin:
        admin.execute(text(f"CREATE DATABASE {name}"))
        template = Database(_postgres_url(name))
        template.migrate()
        template.close()
        yield admin, name
        admin.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture
def postgres_url(postgres_template):
    yield from _copy_of(*postgres_template)


@pytest.fixture
def unmigrated_postgres_url(postgres_template):
    admin, _ = postgres_template
    yield from _copy_of(admin, "template0")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, data_dir):
    """An empty database of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{data_dir / 'codeweir.db'}"


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    yield database
    database.close()


def _copy_of(admin, template):
    name = f"test_{secrets.token_hex(6)}"
    admin.execute(text(f"CREATE DATABASE {name} TEMPLATE {template}"))
    yield _postgres_url(name)
    admin.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))


def _postgres_url(name):
    return make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture
async def agent(ledger):
    async with running(servers=[ledger.server()]) as agent:
        yield agent
