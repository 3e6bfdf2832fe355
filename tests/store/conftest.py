import pytest

from gateway.store import schema
from gateway.store.database import Store


@pytest.fixture
async def store(tmp_path):
    async with Store(f"sqlite:///{tmp_path}/gateway.db", create=True) as store:
        await store.write(schema.migrate)
        yield store
