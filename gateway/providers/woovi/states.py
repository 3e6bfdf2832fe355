"""Woovi's charges, transactions and disputes, as states."""

from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from gateway.model.state import Kind, Party, State
from gateway.providers.document import Document, Unreadable, normalize
from gateway.providers.provider import OPPOSITE

WOOVI_ISPB = "54811417"
# For whoever received the money.
RESULTS = {"accepted": "lost", "rejected": "won"}

Statuses = Callable[[Kind, str | None], str]


def cents(record: Document, name: str = "value") -> Decimal | None:
    return record.money(name, per_real=100)


def charge_id(charge: Document) -> str | None:
    """Its txid. The correlationID is the merchant's own, and so may be another account's too."""
    nested = charge.at("/paymentMethods/pix")
    holders = [charge, *([charge.wrap(nested)] if isinstance(nested, dict) else [])]
    return next((id for each in holders if (id := each.id("identifier", "transactionID", "txId"))), None)


def pays(pix: Document, charge: Document) -> bool:
    """For a Pix that doesn't hold its charge."""
    txid = pix.id("transactionID")
    return txid is not None and txid in (charge_id(charge), charge.id("transactionID")) and not is_refund(pix)


def is_refund(pix: Document) -> bool:
    return pix.text("type") == "REFUND" or (pix.id("endToEndId") or "").startswith("D")


def direction(pix: Document) -> Kind | None:
    """None where the transaction doesn't show it. Its type is PAYMENT both ways."""
    if pix.get("charge"):
        return "payment"
    if pix.text("type") == "WITHDRAW":
        return "payout"
    debited, credited = (_at_woovi(pix, side) for side in ("debitParty", "creditParty"))
    if debited and credited is False:
        return "payout"
    return "payment" if credited and debited is False else None


def may_be_outgoing(pix: Document) -> bool:
    return bool(_at_woovi(pix, "debitParty"))


def money(statuses: Statuses, charge: Document | None, pix: Document | None, kind: Kind = "payment") -> State:
    """A charge and the Pix that pays it are one subject. Where they differ, the Pix is what happened."""
    state = State(kind, currency="BRL")
    if pix:
        state = replace(state, id=pix.require_id("endToEndId"))
    if charge:
        if (id := charge_id(charge)) is None:
            raise Unreadable("identifier is missing", "fields.identifier")
        state = replace(
            state,
            id=id,
            provider_status=charge.text("status"),
            occurred_at=charge.time("paidAt", "updatedAt"),
            created_at=charge.time("createdAt"),
            external_id=charge.text("correlationID"),
            method=None if charge.at("/paymentMethods/boleto") else "pix",
            amount=cents(charge),
            fee=cents(charge, "fee"),
        )
    if pix:
        qr_code = pix.child("pixQrCode")
        state = state.updated_by(
            State(
                provider_status=pix.text("status"),
                occurred_at=pix.time("time", "createdAt"),
                external_id=qr_code.text("correlationID") if qr_code and not charge else None,
                end_to_end_id=pix.id("endToEndId"),
                method="pix",
                amount=cents(pix),
                fee=cents(pix, "fee"),
                payer=_party(pix.child("debitParty"), pix.child("payer") if kind == "payment" else None),
                payee=_party(pix.child("creditParty"), None),
            )
        )
    state = replace(state, status=statuses("payment", state.provider_status))
    if not state.settled:
        return replace(state, fee=None)
    return replace(state, settled_at=state.occurred_at)


def dispute(statuses: Statuses, record: Document) -> State:
    word, id = record.text("status"), record.require_id("endToEndId")
    result = RESULTS.get(normalize(word or ""))
    return State(
        kind="dispute",
        id=id,
        status=statuses("dispute", word),
        provider_status=word,
        end_to_end_id=id,
        amount=cents(record),
        reason=record.text("disputeReason"),
        provider_result=word if result else None,
        result=OPPOSITE[result] if result and record.text("sentOrReceived") == "SENT" else result,
    )


def _at_woovi(pix: Document, side: str) -> bool | None:
    bank = [each for key in ("id", "code") if (each := pix.at(f"/{side}/psp/{key}"))]
    return WOOVI_ISPB in bank if bank else None


def _party(side: Document | None, person: Document | None) -> Party | None:
    if (anything := side or person) is None:
        return None
    nothing = anything.wrap({})
    holder = (side and side.child("holder")) or person or nothing
    bank = (side and side.child("psp")) or nothing
    document = (holder.child("taxID") or holder).text("taxID")
    return Party(holder.text("name"), document, bank.text("code", "id"), bank.text("name"))
