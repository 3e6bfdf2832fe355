"""Brings the database to this version's schema."""

from pathlib import Path

from sqlalchemy import inspect, text

from gateway.errors import GatewayError
from gateway.store.database import Transaction

REVISION = "0001"
MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(tx: Transaction) -> None:
    # Nodes that start together wait here, and then find it done.
    tx.lock("gateway/start")
    if _revision(tx) != REVISION:
        # Imported late: it is slow to load, and seldom needed.
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": tx.connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, REVISION)


def require_current(tx: Transaction) -> None:
    if _revision(tx) != REVISION:
        raise GatewayError("the database is not migrated yet; `gateway serve` does that")


def _revision(tx: Transaction) -> str | None:
    if not inspect(tx.connection).has_table("alembic_version"):
        return None
    revision: str | None = tx.run(text("SELECT version_num FROM alembic_version")).scalar()
    if revision and revision > REVISION:
        raise GatewayError(
            f"the database has schema {revision}, and this gateway knows {REVISION}; upgrade it"
        )
    return revision
