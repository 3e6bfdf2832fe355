"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "actions",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("seal_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "alert_cases",
        sa.Column("alert_id", ID, nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("alert_id", "about"),
    )
    op.create_index("alert_cases_about", "alert_cases", ["about"])
    op.create_table(
        "alerts",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("consumer", sa.Text(), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("about", sa.Text(), nullable=True),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("alerts_one_open", "alerts", ["key"], unique=True, **where("closed_at IS NULL"))
    op.create_table(
        "attempts",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("delivery_id", ID, nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("milliseconds", sa.Integer(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("attempts_delivery", "attempts", ["delivery_id"])
    op.create_table(
        "checks",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("via", sa.Integer(), nullable=False),
        sa.Column("again", sa.Boolean(), nullable=False),
        sa.Column("last_answers", sa.LargeBinary(), nullable=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("lease", ID, nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "checks_due", "checks", ["source", "via", "priority", "due_at"], **where("due_at IS NOT NULL")
    )
    op.create_index("checks_failing", "checks", ["source"], **where("failures > 0"))
    op.create_index("checks_one_per_key", "checks", ["source", "key"], unique=True)
    op.create_table(
        "claims",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("receipt_id", ID, nullable=True),
        sa.Column("check_id", ID, nullable=True),
        sa.Column("subject_id", ID, nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("provider_id", sa.Text(), nullable=True),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("end_to_end_id", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("claims_end_to_end_id", "claims", ["end_to_end_id"], **where("end_to_end_id IS NOT NULL"))
    op.create_index("claims_external_id", "claims", ["external_id"], **where("external_id IS NOT NULL"))
    op.create_index("claims_fingerprint", "claims", ["fingerprint"], **where("fingerprint IS NOT NULL"))
    op.create_index("claims_provider_id", "claims", ["provider_id"], **where("provider_id IS NOT NULL"))
    op.create_index("claims_receipt", "claims", ["receipt_id"])
    op.create_index("claims_subject_id", "claims", ["subject_id"], **where("subject_id IS NOT NULL"))
    op.create_table(
        "consumers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("subscription", sa.LargeBinary(), nullable=False),
        sa.Column("pushed", sa.Boolean(), nullable=False),
        sa.Column("configured", sa.Boolean(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("starts_after", sa.BigInteger(), nullable=False),
        sa.Column("read_until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("consumer", sa.Text(), nullable=False),
        sa.Column("position", ID, nullable=False),
        sa.Column("subject_id", ID, nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("lease", ID, nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "deliveries_due", "deliveries", ["consumer", "priority", "due_at"], **where("due_at IS NOT NULL")
    )
    op.create_index("deliveries_one_per_event", "deliveries", ["position", "consumer"], unique=True)
    op.create_index(
        "deliveries_pending",
        "deliveries",
        ["consumer", "subject_id", "position", "created_at"],
        **where("state = 'pending'"),
    )
    op.create_index(
        "deliveries_undelivered",
        "deliveries",
        ["state", "position", "consumer"],
        **where("state || '' <> 'delivered'"),
    )
    op.create_table(
        "events",
        sa.Column("position", ID, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("subject_id", ID, nullable=True),
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("reading_id", ID, nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("seal_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("events_created", "events", ["created_at"])
    op.create_index("events_one_per_id", "events", ["id"], unique=True)
    op.create_index("events_one_per_sequence", "events", ["subject_id", "sequence"], unique=True)
    op.create_index("events_source", "events", ["source", "position"])
    op.create_index("events_type", "events", ["type", "position", "source"])
    op.create_table(
        "paces",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("booked_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tallies",
        sa.Column("minute", sa.Integer(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("minute", "metric", "owner", "label"),
    )
    op.create_table(
        "readings",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("check_id", ID, nullable=False),
        sa.Column("subject_id", ID, nullable=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("seal_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("readings_check", "readings", ["check_id"])
    op.create_table(
        "receipts",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("parsed", sa.Boolean(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("first_outcome", sa.Text(), nullable=True),
        sa.Column("first_reason", sa.Text(), nullable=True),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.Column("seal_id", ID, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "receipts_outcome", "receipts", ["outcome", "source", "id"], **where("outcome <> 'forwarded'")
    )
    op.create_index("receipts_reference", "receipts", ["reference"], **where("reference IS NOT NULL"))
    op.create_index("receipts_source", "receipts", ["source", "id"])
    op.create_index("receipts_unparsed", "receipts", ["source", "id"], **where("NOT parsed"))
    op.create_table(
        "rejections",
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("kept", sa.BigInteger(), nullable=False),
        sa.Column("kept_bytes", sa.BigInteger(), nullable=False),
        sa.Column("dropped", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("source", "reason"),
    )
    op.create_table(
        "requests",
        sa.Column("receipt_id", ID, autoincrement=False, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("body_sha256", sa.LargeBinary(), nullable=False),
        sa.Column("secret_fingerprint", sa.Text(), nullable=True),
        sa.Column("rejected_for", sa.Text(), nullable=True),
        sa.Column("socket_address", sa.Text(), nullable=False),
        sa.Column("client_address", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("query", sa.LargeBinary(), nullable=False),
        sa.Column("headers", sa.LargeBinary(), nullable=False),
        sa.Column("erased", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("receipt_id"),
    )
    op.create_table(
        "seals",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        sa.Column("cause", ID, nullable=True),
        sa.Column("position", sa.BigInteger(), nullable=True),
        sa.Column("link", sa.LargeBinary(), nullable=True),
        sa.Column("chained_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "seals_one_per_position", "seals", ["position"], unique=True, **where("position IS NOT NULL")
    )
    op.create_index("seals_unchained", "seals", ["id"], **where("position IS NULL"))
    op.create_table(
        "sources",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("first_run_at", sa.Double(), nullable=False),
        sa.Column("configured", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "subjects",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("provider_id", sa.Text(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("end_to_end_id", sa.Text(), nullable=True),
        sa.Column("payment_id", sa.Text(), nullable=True),
        sa.Column("known", sa.LargeBinary(), nullable=False),
        sa.Column("polled_by", sa.Text(), nullable=True),
        sa.Column("poll_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "subjects_end_to_end_id", "subjects", ["end_to_end_id"], **where("end_to_end_id IS NOT NULL")
    )
    op.create_index("subjects_external_id", "subjects", ["external_id"], **where("external_id IS NOT NULL"))
    op.create_index("subjects_one_per_id", "subjects", ["provider_id", "provider", "kind"], unique=True)
    op.create_index("subjects_payment_id", "subjects", ["payment_id"], **where("payment_id IS NOT NULL"))
    op.create_index("subjects_polls", "subjects", ["polled_by", "poll_at"], **where("poll_at IS NOT NULL"))
    op.create_table(
        "sweeps",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("listing", sa.Text(), nullable=False),
        sa.Column("swept_until", sa.Double(), nullable=False),
        sa.Column("span", sa.LargeBinary(), nullable=True),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("lease", ID, nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("sweeps_one_per_listing", "sweeps", ["source", "listing"], unique=True)
    op.create_table(
        "waiting_claims",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("receipt_id", ID, nullable=True),
        sa.Column("check_id", ID, nullable=True),
        sa.Column("subject_id", ID, nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("provider_id", sa.Text(), nullable=True),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("end_to_end_id", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("waiting_claims_check", "waiting_claims", ["check_id"])
    op.create_index("waiting_claims_receipt", "waiting_claims", ["receipt_id"])
    for name in ("subject_id", "provider_id", "external_id", "end_to_end_id"):
        op.create_index(f"waiting_claims_{name}", "waiting_claims", [name], **where(f"{name} IS NOT NULL"))
    op.execute("INSERT INTO counters (name, value) VALUES ('events', 0), ('probes', 0), ('starts', 0)")
