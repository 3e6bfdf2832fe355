"""The schema. Times are Unix seconds. Ids come from `ids.new_id`, so they sort by time."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# Only INTEGER makes SQLite store a table in the order of its key.
Id = BigInteger().with_variant(Integer, "sqlite")


def _key(name: str = "id") -> Column[int]:
    return Column(name, Id, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def _sparse(table: str, column: str) -> Index:
    return _partial(f"{table}_{column}", column, where=f"{column} IS NOT NULL")


def _queue_columns() -> list[Column[Any]]:
    return [
        # 0 is fresh work. Retries and bulk work each get a small share of the calls.
        _required("priority", Integer),
        # While leased, this is when the lease runs out. NULL is not due at all.
        Column("due_at", Double),
        Column("lease", Id),
        _required("failures", Integer),
        # From Retry-After: nothing may bring the row forward past this.
        _required("not_before", Double),
    ]


def _claim_columns() -> list[Column[Any]]:
    return [
        _key(),
        # NULL for a poll, a sweep's find or a watch.
        Column("receipt_id", Id),
        Column("check_id", Id),
        Column("subject_id", Id),
        Column("fingerprint", Text),
        _required("outcome", Text),
        Column("reason", Text),
        # These find a claim that has no subject.
        Column("provider_id", Text),
        Column("external_id", Text),
        Column("end_to_end_id", Text),
    ]


sources = Table(
    "sources",
    metadata,
    Column("name", Text, primary_key=True),
    _required("provider", Text),
    # The default start_at.
    _required("first_run_at", Double),
    _required("configured", Boolean),
)

consumers = Table(
    "consumers",
    metadata,
    Column("name", Text, primary_key=True),
    # Its event patterns and its sources, as JSON.
    _required("subscription", LargeBinary),
    # Does it get deliveries? Not without a url, nor once it has left the configuration.
    _required("pushed", Boolean),
    _required("configured", Boolean),
    _required("paused", Boolean),
    # Positions in the feed: where its own begins, and its last cursor.
    _required("starts_after", BigInteger),
    _required("read_until", BigInteger),
)

# What changes about a receipt.
receipts = Table(
    "receipts",
    metadata,
    _key(),
    _required("source", Text),
    _required("size", Integer),
    _required("parsed", Boolean),
    _required("outcome", Text),
    Column("reason", Text),
    # How it had ended before it was first rechecked or reprocessed.
    Column("first_outcome", Text),
    Column("first_reason", Text),
    # The provider's own event id.
    Column("reference", Text),
    # Set when it is first mapped.
    Column("seal_id", Id),
    Index("receipts_source", "source", "id"),
    _partial("receipts_outcome", "outcome", "source", "id", where="outcome <> 'forwarded'"),
    _partial("receipts_unparsed", "source", "id", where="NOT parsed"),
    _sparse("receipts", "reference"),
)

# What only an erasure does.
requests = Table(
    "requests",
    metadata,
    _key("receipt_id"),
    _required("received_at", Double),
    _required("body_sha256", LargeBinary),
    Column("secret_fingerprint", Text),
    # The edge's verdict, which stays whatever becomes of the receipt.
    Column("rejected_for", Text),
    _required("socket_address", Text),
    _required("client_address", Text),
    _required("path", Text),
    _required("query", LargeBinary),
    _required("headers", LargeBinary),
    _required("erased", Boolean),
    _required("body", LargeBinary),
)

# The quota of rejected receipts.
rejections = Table(
    "rejections",
    metadata,
    Column("source", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    _required("kept", BigInteger),
    _required("kept_bytes", BigInteger),
    _required("dropped", BigInteger),
)

# A claim moves from here to `claims` when it is answered. The table stays small, so searches scan it.
waiting_claims = Table(
    "waiting_claims",
    metadata,
    *_claim_columns(),
    _required("created_at", Double),
    _required("content", LargeBinary),
    Index("waiting_claims_receipt", "receipt_id"),
    Index("waiting_claims_check", "check_id"),
)

claims = Table(
    "claims",
    metadata,
    *_claim_columns(),
    Index("claims_receipt", "receipt_id"),
    *(
        _sparse("claims", name)
        for name in ("subject_id", "fingerprint", "provider_id", "external_id", "end_to_end_id")
    ),
)

checks = Table(
    "checks",
    metadata,
    _key(),
    _required("source", Text),
    _required("key", Text),
    # Its lane: see `checks.Via`.
    _required("via", Integer),
    # A claim joined while it ran.
    _required("again", Boolean),
    # A digest of the last answers, so that an unchanged one is not stored again.
    Column("last_answers", LargeBinary),
    *_queue_columns(),
    Index("checks_one_per_key", "source", "key", unique=True),
    _partial("checks_due", "source", "via", "priority", "due_at", where="due_at IS NOT NULL"),
    _partial("checks_failing", "source", where="failures > 0"),
)

sweeps = Table(
    "sweeps",
    metadata,
    _key(),
    _required("source", Text),
    _required("listing", Text),
    _required("swept_until", Double),
    # Of a sweep that is under way.
    Column("span", LargeBinary),
    *_queue_columns(),
    Index("sweeps_one_per_listing", "source", "listing", unique=True),
)

readings = Table(
    "readings",
    metadata,
    _key(),
    _required("check_id", Id),
    Column("subject_id", Id),
    _required("source", Text),
    _required("started_at", Double),
    _required("path", Text),
    _required("status", Integer),
    _required("body", LargeBinary),
    _required("seal_id", Id),
    Index("readings_check", "check_id"),
)

subjects = Table(
    "subjects",
    metadata,
    _key(),
    _required("provider", Text),
    _required("kind", Text),
    _required("provider_id", Text),
    Column("external_id", Text),
    Column("end_to_end_id", Text),
    # Of a dispute or a hold.
    Column("payment_id", Text),
    _required("known", LargeBinary),
    # Which source looks at it again, and when.
    Column("polled_by", Text),
    Column("poll_at", Double),
    _partial("subjects_polls", "polled_by", "poll_at", where="poll_at IS NOT NULL"),
    Index("subjects_one_per_id", "provider_id", "provider", "kind", unique=True),
    *(_sparse("subjects", column) for column in ("external_id", "end_to_end_id", "payment_id")),
)

events = Table(
    "events",
    metadata,
    # In commit order.
    _key("position"),
    _required("id", Text),
    _required("type", Text),
    Column("source", Text),
    # NULL for an alert.
    Column("subject_id", Id),
    _required("sequence", Integer),
    Column("reading_id", Id),
    _required("created_at", Double),
    _required("body", LargeBinary),
    _required("seal_id", Id),
    Index("events_one_per_id", "id", unique=True),
    Index("events_one_per_sequence", "subject_id", "sequence", unique=True),
    Index("events_created", "created_at"),
    Index("events_type", "type", "position", "source"),
)

# Taking positions from this row locks it until the commit, which a sequence would not.
counters = Table("counters", metadata, Column("name", Text, primary_key=True), _required("value", BigInteger))

# Up to when each rate limit's calls are spoken for.
paces = Table("paces", metadata, Column("name", Text, primary_key=True), _required("booked_until", Double))

deliveries = Table(
    "deliveries",
    metadata,
    _key(),
    _required("consumer", Text),
    _required("position", Id),
    Column("subject_id", Id),
    # pending, delivered or skipped. Of a subject's pending deliveries, only the first is due.
    _required("state", Text),
    _required("created_at", Double),
    *_queue_columns(),
    Index("deliveries_one_per_event", "position", "consumer", unique=True),
    _partial("deliveries_due", "consumer", "priority", "due_at", where="due_at IS NOT NULL"),
    _partial(
        "deliveries_pending", "consumer", "subject_id", "position", "created_at", where="state = 'pending'"
    ),
    # For lists alone: spelled so, no planner takes it for a worker's query.
    _partial("deliveries_undelivered", "state", "id", where="state || '' <> 'delivered'"),
)

attempts = Table(
    "attempts",
    metadata,
    _key(),
    _required("delivery_id", Id),
    _required("started_at", Double),
    _required("milliseconds", Integer),
    Column("status", Integer),
    Column("error", Text),
    # The start of a failed attempt's answer.
    Column("answer", LargeBinary),
    Index("attempts_delivery", "delivery_id"),
)

alerts = Table(
    "alerts",
    metadata,
    _key(),
    _required("key", Text),
    _required("type", Text),
    Column("source", Text),
    Column("consumer", Text),
    # Of the latest occurrence.
    _required("message", Text),
    Column("about", Text),
    _required("count", BigInteger),
    _required("opened_at", Double),
    _required("last_at", Double),
    Column("closed_at", Double),
    _partial("alerts_one_open", "key", where="closed_at IS NULL", unique=True),
)

# Every subject or receipt that an alert happened to.
alert_cases = Table(
    "alert_cases",
    metadata,
    Column("alert_id", Id, primary_key=True),
    Column("about", Text, primary_key=True),
    Index("alert_cases_about", "about"),
)

actions = Table(
    "actions",
    metadata,
    _key(),
    _required("at", Double),
    _required("actor", Text),
    _required("action", Text),
    _required("target", Text),
    _required("seal_id", Id),
)

# One for the records of one kind that one transaction stored.
seals = Table(
    "seals",
    metadata,
    _key(),
    _required("kind", Text),
    # Each record's key, salt and digest.
    _required("entries", LargeBinary),
    # The erasure that rewrote these records.
    Column("cause", Id),
    # NULL until it is chained.
    Column("position", BigInteger),
    Column("link", LargeBinary),
    Column("chained_at", Double),
    _partial("seals_one_per_position", "position", where="position IS NOT NULL", unique=True),
    _partial("seals_unchained", "id", where="position IS NULL"),
)
