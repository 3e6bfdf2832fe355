from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.gateway import Gateway

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=400, database=None)
settings.load_profile("seeded")


@pytest.fixture
def gateway(tmp_path):
    """Not started yet, so that the test can change its settings."""
    with closing(Gateway(tmp_path, "sqlite:///gateway.db")) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def running(tmp_path_factory, request):
    """Shared by a module's tests, with the module's SETTINGS."""
    with closing(Gateway(tmp_path_factory.mktemp("gateway"), "sqlite:///gateway.db")) as gateway:
        gateway.set(getattr(request.module, "SETTINGS", {}))
        yield gateway.start()
        assert "a step failed" not in gateway.log
