"""Claims, and the receipt outcomes that follow from theirs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, select, union_all

from gateway.model.claim import ANSWERED, WAITING, Claim, Outcome, WaitingClaim
from gateway.model.decision import Verdict
from gateway.store import checks
from gateway.store.among import among
from gateway.store.columns import row_of
from gateway.store.database import Transaction
from gateway.store.ids import format_id, new_id, parse_id, searchable, time_of
from gateway.store.queue import FRESH
from gateway.store.tables import claims, receipts, waiting_claims

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Claim).decode
_ended, _waiting = row_of(claims), row_of(waiting_claims)


class NewClaim(Struct, gc=False):
    receipt_id: int
    claim: Claim
    fingerprint: str | None


class Judged(Struct, gc=False):
    waiting: WaitingClaim
    check_id: int
    verdict: Verdict
    subject_id: int | None


_ANSWERED = select(claims.c.fingerprint, claims.c.subject_id).where(
    among(claims.c.fingerprint, "fingerprints")
)
_WAITING = (
    select(
        *waiting_claims.c["check_id", "id", "receipt_id", "content", "created_at", "outcome", "fingerprint"]
    )
    .where(among(waiting_claims.c.check_id, "checks"))
    .order_by(waiting_claims.c.id)
)
_KEEP_WAITING = waiting_claims.update().where(waiting_claims.c.id == bindparam("claim"))
_STOP_WAITING = waiting_claims.delete().where(among(waiting_claims.c.id, "ids"))
_OUTCOMES = union_all(
    *(
        select(table.c.receipt_id, table.c.outcome, table.c.reason).where(among(table.c.receipt_id, "ids"))
        for table in (claims, waiting_claims)
    )
)
_EXPLAIN = receipts.update().where(among(receipts.c.id, "ids"))
_CONCLUDE = (
    _EXPLAIN.where(receipts.c.outcome != bindparam("ending"))
    .values(outcome=bindparam("ending"))
    .returning(receipts.c.id, receipts.c.source)
)
_URGENCY = {outcome: rank for rank, outcome in enumerate(get_args(Outcome))}


def add(tx: Transaction, source: str, new: Sequence[NewClaim]) -> None:
    """Receipts' claims. A repeat of an answered one ends here. The others join their subject's check."""
    answered = _answered(tx, [each.fingerprint for each in new])
    asking = [each for each in new if each.claim.outcome == "pending" and each.fingerprint not in answered]
    check_ids = checks.join(tx, source, (each.claim for each in asking))
    ended, waiting = [], []
    for each in new:
        claim, ids = each.claim, (new_id(), each.receipt_id)
        if each.fingerprint in answered:
            ended.append(_ended(*ids, subject_id=answered[each.fingerprint], outcome="duplicate"))
        elif claim.outcome != "pending":
            ended.append(_ended(*ids, outcome=claim.outcome, reason=claim.reason, **_keys(claim)))
        else:
            waiting.append(_waiting_row(*ids, check_ids[claim.check_key], each.fingerprint, claim, tx.now))
    tx.insert(claims, ended)
    tx.insert(waiting_claims, waiting)
    _conclude_receipts(tx, {row.receipt_id for row in ended})


def add_hints(
    tx: Transaction, source: str, scope: str, hints: Sequence[Claim], priority: int = FRESH
) -> list[int | None]:
    """Claims that no receipt made. Returns each one's id, or None if it was answered before."""
    fingerprints = [claim.fingerprint(scope) for claim in hints]
    answered = _answered(tx, fingerprints)
    asking = {claim: mark for claim, mark in zip(hints, fingerprints, strict=True) if mark not in answered}
    check_ids = checks.join(tx, source, asking, priority)
    ids = {each.claim: each.id for listed in waiting(tx, check_ids.values()).values() for each in listed}
    new = {claim: new_id() for claim in asking if claim not in ids}
    tx.insert(
        waiting_claims,
        [
            _waiting_row(id, None, check_ids[claim.check_key], asking[claim], claim, tx.now)
            for claim, id in new.items()
        ],
    )
    return [ids.get(claim) or new.get(claim) for claim in hints]


def still_waiting(tx: Transaction, ids: Collection[int]) -> dict[int, str | None]:
    """Each with the reason."""
    query = select(waiting_claims.c.id, waiting_claims.c.reason).where(among(waiting_claims.c.id, ids))
    return {row.id: row.reason for row in tx.run(query)}


def forget_unanswered(tx: Transaction, receipt_ids: Collection[int]) -> None:
    """Before receipts are mapped again. What led to an event stays, and makes its repeat a duplicate."""
    idle = claims.c.fingerprint.is_(None), claims.c.outcome != "forwarded", claims.c.outcome != "test"
    tx.run(claims.delete().where(among(claims.c.receipt_id, receipt_ids), *idle))
    tx.run(waiting_claims.delete().where(among(waiting_claims.c.receipt_id, receipt_ids)))


def waiting(tx: Transaction, check_ids: Collection[int]) -> dict[int, list[WaitingClaim]]:
    by_check = defaultdict(list)
    rows = tx.run(_WAITING, checks=list(check_ids)).all() if check_ids else ()
    for check_id, id, receipt_id, content, since, outcome, fingerprint in rows:
        receipt = receipt_id and format_id("rcp", receipt_id)
        by_check[check_id].append(WaitingClaim(id, receipt, _decode(content), since, outcome, fingerprint))
    return by_check


def record_verdicts(tx: Transaction, judged: Sequence[Judged]) -> None:
    ended, kept, receipt_ids = [], [], set()
    for each in judged:
        claim, outcome, reason = each.waiting, each.verdict.outcome, each.verdict.reason
        receipt_ids.add(receipt_id := parse_id("rcp", claim.receipt or ""))
        if outcome in WAITING:
            kept.append(
                {"claim": claim.id, "outcome": outcome, "reason": reason, "subject_id": each.subject_id}
            )
        else:
            ended.append(_ended_row(each, receipt_id))
    # One with neither a receipt nor a fingerprint has nothing to be kept for.
    tx.insert(claims, [row for row in ended if row.receipt_id or row.fingerprint])
    if ended:
        tx.run(_STOP_WAITING, ids=[row.id for row in ended])
    tx.run_many(_KEEP_WAITING, kept)
    _conclude_receipts(tx, receipt_ids - {None})


def _answered(tx: Transaction, fingerprints: Sequence[str | None]) -> dict[str | None, int | None]:
    """The subject's id, by fingerprint."""
    wanted = [each for each in fingerprints if each]
    return (
        {row.fingerprint: row.subject_id for row in tx.run(_ANSWERED, fingerprints=wanted)} if wanted else {}
    )


def _waiting_row(
    id: int, receipt_id: int | None, check_id: int, fingerprint: str | None, claim: Claim, now: float
) -> Any:
    return _waiting(
        id=id,
        receipt_id=receipt_id,
        check_id=check_id,
        fingerprint=fingerprint,
        outcome="pending",
        created_at=now,
        content=_encode(claim),
        **_keys(claim),
    )


def _ended_row(judged: Judged, receipt_id: int | None) -> Any:
    waiting, verdict = judged.waiting, judged.verdict
    return _ended(
        id=waiting.id,
        receipt_id=receipt_id,
        check_id=judged.check_id,
        subject_id=judged.subject_id,
        fingerprint=waiting.fingerprint if verdict.outcome in ANSWERED else None,
        outcome=verdict.outcome,
        reason=verdict.reason,
        **({} if judged.subject_id else _keys(waiting.claim)),
    )


def _keys(claim: Claim) -> dict[str, str | None]:
    """What finds a claim that has no subject."""
    state = claim.state
    return {
        "provider_id": state.id,
        "external_id": searchable(state.external_id),
        "end_to_end_id": state.end_to_end_id,
    }


def _conclude_receipts(tx: Transaction, receipt_ids: Collection[Any]) -> None:
    """A receipt ends as the one of its claims that most needs a person."""
    found = tx.run(_OUTCOMES, ids=receipt_ids).all() if receipt_ids else ()
    endings = {
        id: (outcome, reason) for id, outcome, reason in sorted(found, key=lambda row: -_URGENCY[row[1]])
    }
    alike = defaultdict(list)
    for id, ending in endings.items():
        alike[ending].append(id)
    for (outcome, reason), ids in alike.items():
        changed = tx.run(_CONCLUDE, ids=ids, ending=outcome, reason=reason).all()
        if len(changed) < len(ids):
            tx.run(_EXPLAIN, ids=ids, reason=reason)
        for source in {source for _, source in changed}:
            ages = [tx.now - time_of(id) for id, of in changed if of == source]
            tx.tallies.count("outcomes", source, outcome, len(ages))
            if outcome == "forwarded":
                tx.tallies.observe("confirmation", source, ages)
