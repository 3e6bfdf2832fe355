import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from gateway.errors import GatewayError
from gateway.store import schema
from gateway.store.database import Store
from gateway.store.tables import metadata


async def test_the_migrations_build_the_schema(store):
    assert ScriptDirectory(schema.MIGRATIONS).get_current_head() == schema.REVISION
    assert (
        await store.read(lambda tx: compare_metadata(MigrationContext.configure(tx.connection), metadata))
        == []
    )


async def test_a_newer_schema_is_refused(store):
    await store.write(lambda tx: tx.run(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(GatewayError, match="upgrade"):
        await store.write(schema.migrate)


async def test_sqlite_syncs_commits_and_keeps_its_files_private(tmp_path):
    async with Store(f"sqlite:///{tmp_path}/gateway.db", create=True) as store:
        assert await store.write(lambda tx: tx.run(text("PRAGMA synchronous")).scalar()) == 2
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
