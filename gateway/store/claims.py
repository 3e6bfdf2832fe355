"""Claims, and the receipt outcomes that follow from theirs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, case, literal_column, select

from gateway.model.claim import ANSWERED, WAITING, Claim, Outcome, WaitingClaim
from gateway.model.decision import Verdict
from gateway.store import checks
from gateway.store.database import Transaction
from gateway.store.ids import format_id, new_id, searchable
from gateway.store.tables import claims, receipts

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Claim).decode
_NO_KEYS = {"provider_id": None, "external_id": None, "end_to_end_id": None}


class NewClaim(Struct, gc=False):
    receipt_id: int
    claim: Claim
    fingerprint: bytes | None


_ANSWERED = select(claims.c.fingerprint, claims.c.subject_id, claims.c.outcome).where(
    claims.c.fingerprint.in_(bindparam("fingerprints", expanding=True)), claims.c.content.is_(None)
)
_WAITING = (
    select(*claims.c["check_id", "id", "receipt_id", "content", "created_at", "outcome", "fingerprint"])
    .where(claims.c.check_id.in_(bindparam("checks", expanding=True)), claims.c.content.is_not(None))
    .order_by(claims.c.id)
)
_UPDATE = claims.update().where(claims.c.id == bindparam("claim"))
_URGENCY = case(
    {literal_column(repr(name)): literal_column(str(rank)) for rank, name in enumerate(get_args(Outcome))},
    value=claims.c.outcome,
)


def _most_urgent(column: Any) -> Any:
    return (
        select(column)
        .where(claims.c.receipt_id == receipts.c.id)
        .order_by(_URGENCY)
        .limit(1)
        .scalar_subquery()
    )


_CONCLUDE = (
    receipts.update()
    .where(
        receipts.c.id.in_(
            select(claims.c.receipt_id).where(claims.c.id.in_(bindparam("ids", expanding=True)))
        )
    )
    .values(outcome=_most_urgent(claims.c.outcome), reason=_most_urgent(claims.c.reason))
)


def add(tx: Transaction, source: str, new: Sequence[NewClaim]) -> None:
    """A repeat of an answered claim ends here. The others join their subject's check."""
    fingerprints = [each.fingerprint for each in new if each.fingerprint]
    found = tx.run(_ANSWERED, fingerprints=fingerprints)
    answered = {fingerprint: subject for fingerprint, subject, outcome in found if outcome in ANSWERED}
    asking = [
        each.claim for each in new if each.claim.outcome == "pending" and each.fingerprint not in answered
    ]
    check_ids = checks.join(tx, source, {claim.check_key: claim.lookup is not None for claim in asking})
    rows = []
    for each in new:
        claim, state = each.claim, each.claim.state
        row: dict[str, Any] = {
            "id": new_id(),
            "receipt_id": each.receipt_id,
            "check_id": None,
            "subject_id": None,
            "created_at": tx.now,
            "fingerprint": None,
            "outcome": claim.outcome,
            "reason": claim.reason,
            "provider_id": state.id,
            "external_id": searchable(state.external_id),
            "end_to_end_id": state.end_to_end_id,
            "content": None,
        }
        if each.fingerprint in answered:
            row.update(_NO_KEYS, outcome="duplicate", subject_id=answered[each.fingerprint])
        elif claim.outcome == "pending":
            row.update(
                check_id=check_ids[claim.check_key], fingerprint=each.fingerprint, content=_encode(claim)
            )
        rows.append(row)
    tx.insert(claims, rows)
    _conclude_receipts(tx, [row["id"] for row in rows if row["outcome"] != "pending"])


def waiting(tx: Transaction, check_ids: Collection[int]) -> dict[int, list[WaitingClaim]]:
    by_check = defaultdict(list)
    rows = tx.run(_WAITING, checks=list(check_ids)) if check_ids else ()
    for check_id, id, receipt_id, content, since, outcome, fingerprint in rows:
        receipt = format_id("rcp", receipt_id)
        by_check[check_id].append(WaitingClaim(id, receipt, _decode(content), since, outcome, fingerprint))
    return by_check


def record(tx: Transaction, verdicts: Mapping[int, Verdict], subject_ids: Mapping[str, int]) -> None:
    # Grouped by the columns that they set, as one statement sets the same ones for all.
    groups = defaultdict(list)
    for id, verdict in verdicts.items():
        row: dict[str, Any] = {"claim": id, "outcome": verdict.outcome, "reason": verdict.reason}
        if verdict.subject:
            row.update(_NO_KEYS, subject_id=subject_ids[verdict.subject])
        if verdict.outcome not in WAITING:
            row["content"] = None
        groups[tuple(row)].append(row)
    for rows in groups.values():
        tx.run_many(_UPDATE, rows)
    _conclude_receipts(tx, list(verdicts))


def _conclude_receipts(tx: Transaction, claim_ids: Sequence[Any]) -> None:
    # One subject can gather more claims than a statement takes parameters.
    for start in range(0, len(claim_ids), 10_000):
        tx.run(_CONCLUDE, ids=claim_ids[start : start + 10_000])
