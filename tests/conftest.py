import os
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.gateway import Gateway
from tests.support.postgres import Postgres, find

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=400, database=None)
settings.load_profile("seeded")


def require(program, package):
    if not find(program):
        give_up = pytest.fail if os.environ.get("NO_SKIPS") else pytest.skip
        give_up(f"{program} is not installed; on Debian, it is in the package {package}")


@pytest.fixture(scope="session")
def needs():
    return require


@pytest.fixture(scope="session")
def postgres():
    require("initdb", "postgresql")
    # Tests that crash PostgreSQL start their own, with its defaults.
    with closing(Postgres("shared_buffers=32MB", "fsync=off", auth="md5")) as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_database(request, tmp_path_factory):
    """Whatever uses this runs on both databases."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('store')}/gateway.db"


@pytest.fixture
def gateway(tmp_path, new_database):
    """Not started yet, so that the test can change its settings."""
    with closing(Gateway(tmp_path, new_database())) as gateway:
        yield gateway


@pytest.fixture
def on_sqlite(tmp_path):
    """For what is particular to SQLite, or has nothing to do with the database."""
    with closing(Gateway(tmp_path, f"sqlite:///{tmp_path}/gateway.db")) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def running(tmp_path_factory, new_database, request):
    """Shared by a module's tests, with the module's SETTINGS."""
    with closing(Gateway(tmp_path_factory.mktemp("gateway"), new_database())) as gateway:
        gateway.set(getattr(request.module, "SETTINGS", {}))
        yield gateway.start()
        assert "a step failed" not in gateway.log
