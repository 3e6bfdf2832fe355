import pytest

from gateway.store import schema
from gateway.store.database import Store


@pytest.fixture
async def store(new_database):
    async with Store(new_database(), create=True) as store:
        await store.write(schema.migrate)
        yield store
