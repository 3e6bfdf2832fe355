"""The schema. Times are Unix seconds. Ids come from `ids.new_id`, so they sort by time."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

from gateway.store.columns import Id, key, partial, queue_columns, required, sparse

metadata = MetaData()


def _claim_columns() -> list[Column[Any]]:
    return [
        key(),
        # NULL for a poll, a sweep's find or a watch.
        Column("receipt_id", Id),
        Column("check_id", Id),
        Column("subject_id", Id),
        Column("fingerprint", Text),
        required("outcome", Text),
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
    required("provider", Text),
    # The default start_at.
    required("first_run_at", Double),
    required("configured", Boolean),
)

consumers = Table(
    "consumers",
    metadata,
    Column("name", Text, primary_key=True),
    # Its event patterns and its sources, as JSON.
    required("subscription", LargeBinary),
    # Does it get deliveries? Not without a url, nor once it has left the configuration.
    required("pushed", Boolean),
    required("configured", Boolean),
    required("paused", Boolean),
    # Positions in the feed: where its own begins, and its last cursor.
    required("starts_after", BigInteger),
    required("read_until", BigInteger),
)

# What changes about a receipt.
receipts = Table(
    "receipts",
    metadata,
    key(),
    required("source", Text),
    required("size", Integer),
    required("parsed", Boolean),
    required("outcome", Text),
    Column("reason", Text),
    # How it had ended before it was first rechecked or reprocessed.
    Column("first_outcome", Text),
    Column("first_reason", Text),
    # The provider's own event id.
    Column("reference", Text),
    # Set when it is first mapped.
    Column("seal_id", Id),
    Index("receipts_source", "source", "id"),
    partial("receipts_outcome", "outcome", "source", "id", where="outcome <> 'forwarded'"),
    partial("receipts_unparsed", "source", "id", where="NOT parsed"),
    sparse("receipts", "reference"),
)

# What only an erasure does.
requests = Table(
    "requests",
    metadata,
    key("receipt_id"),
    required("received_at", Double),
    required("body_sha256", LargeBinary),
    Column("secret_fingerprint", Text),
    # The edge's verdict, which stays whatever becomes of the receipt.
    Column("rejected_for", Text),
    required("socket_address", Text),
    required("client_address", Text),
    required("path", Text),
    required("query", LargeBinary),
    required("headers", LargeBinary),
    required("erased", Boolean),
    required("body", LargeBinary),
)

# The quota of rejected receipts.
rejections = Table(
    "rejections",
    metadata,
    Column("source", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    required("kept", BigInteger),
    required("kept_bytes", BigInteger),
    required("dropped", BigInteger),
)

# A claim moves from here to `claims` when it is answered.
waiting_claims = Table(
    "waiting_claims",
    metadata,
    *_claim_columns(),
    required("created_at", Double),
    required("content", LargeBinary),
    Index("waiting_claims_receipt", "receipt_id"),
    Index("waiting_claims_check", "check_id"),
    *(
        sparse("waiting_claims", name)
        for name in ("subject_id", "provider_id", "external_id", "end_to_end_id")
    ),
)

claims = Table(
    "claims",
    metadata,
    *_claim_columns(),
    Index("claims_receipt", "receipt_id"),
    *(
        sparse("claims", name)
        for name in ("subject_id", "fingerprint", "provider_id", "external_id", "end_to_end_id")
    ),
)

checks = Table(
    "checks",
    metadata,
    key(),
    required("source", Text),
    required("key", Text),
    # Its lane: see `checks.Via`.
    required("via", Integer),
    # A claim joined while it ran.
    required("again", Boolean),
    # A digest of the last answers, so that an unchanged one is not stored again.
    Column("last_answers", LargeBinary),
    *queue_columns(),
    Index("checks_one_per_key", "source", "key", unique=True),
    partial("checks_due", "source", "via", "priority", "due_at", where="due_at IS NOT NULL"),
    partial("checks_failing", "source", where="failures > 0"),
)

sweeps = Table(
    "sweeps",
    metadata,
    key(),
    required("source", Text),
    required("listing", Text),
    required("swept_until", Double),
    # Of a sweep that is under way.
    Column("span", LargeBinary),
    *queue_columns(),
    Index("sweeps_one_per_listing", "source", "listing", unique=True),
)

readings = Table(
    "readings",
    metadata,
    key(),
    required("check_id", Id),
    Column("subject_id", Id),
    required("source", Text),
    required("started_at", Double),
    required("path", Text),
    required("status", Integer),
    required("body", LargeBinary),
    required("seal_id", Id),
    Index("readings_check", "check_id"),
)

subjects = Table(
    "subjects",
    metadata,
    key(),
    required("provider", Text),
    required("kind", Text),
    required("provider_id", Text),
    Column("external_id", Text),
    Column("end_to_end_id", Text),
    # Of a dispute or a hold.
    Column("payment_id", Text),
    required("known", LargeBinary),
    # Which source looks at it again, and when.
    Column("polled_by", Text),
    Column("poll_at", Double),
    partial("subjects_polls", "polled_by", "poll_at", where="poll_at IS NOT NULL"),
    Index("subjects_one_per_id", "provider_id", "provider", "kind", unique=True),
    *(sparse("subjects", column) for column in ("external_id", "end_to_end_id", "payment_id")),
)

events = Table(
    "events",
    metadata,
    # In commit order.
    key("position"),
    required("id", Text),
    required("type", Text),
    Column("source", Text),
    # NULL for an alert.
    Column("subject_id", Id),
    required("sequence", Integer),
    Column("reading_id", Id),
    required("created_at", Double),
    required("body", LargeBinary),
    required("seal_id", Id),
    Index("events_one_per_id", "id", unique=True),
    Index("events_one_per_sequence", "subject_id", "sequence", unique=True),
    Index("events_created", "created_at"),
    Index("events_source", "source", "position"),
    Index("events_type", "type", "position", "source"),
)

# Taking positions from this row locks it until the commit, which a sequence would not.
counters = Table("counters", metadata, Column("name", Text, primary_key=True), required("value", BigInteger))

# Up to when each rate limit's calls are spoken for.
paces = Table("paces", metadata, Column("name", Text, primary_key=True), required("booked_until", Double))

deliveries = Table(
    "deliveries",
    metadata,
    key(),
    required("consumer", Text),
    required("position", Id),
    Column("subject_id", Id),
    # pending, delivered or skipped. Of a subject's pending deliveries, only the first is due.
    required("state", Text),
    required("created_at", Double),
    *queue_columns(),
    Index("deliveries_one_per_event", "position", "consumer", unique=True),
    partial("deliveries_due", "consumer", "priority", "due_at", where="due_at IS NOT NULL"),
    partial(
        "deliveries_pending", "consumer", "subject_id", "position", "created_at", where="state = 'pending'"
    ),
    # For lists alone: spelled so, no planner takes it for a worker's query.
    partial("deliveries_undelivered", "state", "position", "consumer", where="state || '' <> 'delivered'"),
)

attempts = Table(
    "attempts",
    metadata,
    key(),
    required("delivery_id", Id),
    required("started_at", Double),
    required("milliseconds", Integer),
    Column("status", Integer),
    Column("error", Text),
    # The start of a failed attempt's answer.
    Column("answer", LargeBinary),
    Index("attempts_delivery", "delivery_id"),
)

alerts = Table(
    "alerts",
    metadata,
    key(),
    required("key", Text),
    required("type", Text),
    Column("source", Text),
    Column("consumer", Text),
    # Of the latest occurrence.
    required("message", Text),
    Column("about", Text),
    required("count", BigInteger),
    required("opened_at", Double),
    required("last_at", Double),
    Column("closed_at", Double),
    partial("alerts_one_open", "key", where="closed_at IS NULL", unique=True),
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
    key(),
    required("at", Double),
    required("actor", Text),
    required("action", Text),
    required("target", Text),
    required("seal_id", Id),
)

# One for the records of one kind that one transaction stored.
seals = Table(
    "seals",
    metadata,
    key(),
    required("kind", Text),
    # Each record's key, salt and digest.
    required("entries", LargeBinary),
    # The erasure that rewrote these records.
    Column("cause", Id),
    # NULL until it is chained.
    Column("position", BigInteger),
    Column("link", LargeBinary),
    Column("chained_at", Double),
    partial("seals_one_per_position", "position", where="position IS NOT NULL", unique=True),
    partial("seals_unchained", "id", where="position IS NULL"),
)

# What the metrics and the charts show. Minute 0 holds the totals.
tallies = Table(
    "tallies",
    metadata,
    Column("minute", Integer, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("metric", "owner", "label")),
    required("value", Double),
)
