"""A subject's state, as a claim or a reading gives it."""

from decimal import Decimal
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from gateway.model.money import ZERO

Kind = Literal["payment", "payout", "consent", "dispute", "hold", "test"]

MONEY_KINDS = ("payment", "payout")
FAILED = ("failed", "expired", "cancelled")
SETTLED = ("succeeded", "partially_refunded", "refunded")

_MONEY_RANKS = {
    "pending": 0,
    "processing": 1,
    **dict.fromkeys(FAILED, 2),
    "succeeded": 3,
    "partially_refunded": 4,
    "refunded": 5,
}
RANKS: dict[Kind, dict[str, int]] = {
    "payment": _MONEY_RANKS,
    "payout": _MONEY_RANKS,
    "consent": {"pending": 0, "authorised": 1, "rejected": 2, "expired": 2, "consumed": 3},
    # Whoever opened a MED may cancel it even after it was closed.
    "dispute": {"opened": 0, "defended": 1, "closed": 2, "cancelled": 3},
    "hold": {"placed": 0, "closed": 1},
    "test": {"received": 0},
}


class Party(Struct, frozen=True, gc=False):
    name: str | None = None
    document: str | None = None
    ispb: str | None = None
    bank: str | None = None


class Failure(Struct, frozen=True, gc=False):
    code: str | None = None
    message: str | None = None
    retriable: bool | None = None


class State(Struct, frozen=True, omit_defaults=True, gc=False):
    """None means "not said". A claim with no kind is about a payment or a payout."""

    kind: Kind | None = None
    id: str | None = None
    status: str | None = None
    provider_status: str | None = None
    version: float | None = None
    occurred_at: float | None = None
    created_at: float | None = None
    settled_at: float | None = None
    external_id: str | None = None
    end_to_end_id: str | None = None
    method: str | None = None
    amount: Decimal | None = None
    refunded_amount: Decimal | None = None
    fee: Decimal | None = None
    currency: str | None = None
    payer: Party | None = None
    payee: Party | None = None
    failure: Failure | None = None
    payment_id: str | None = None
    reason: str | None = None
    respond_by: float | None = None
    provider_result: str | None = None
    result: str | None = None

    @property
    def is_money(self) -> bool:
        return self.kind is None or self.kind in MONEY_KINDS

    @property
    def best_key(self) -> str | None:
        return self.id or self.end_to_end_id or self.external_id

    @property
    def settled(self) -> bool:
        return self.status in SETTLED

    @property
    def rank(self) -> int:
        return -1 if self.status is None else RANKS[self.kind or "payment"][self.status]

    @property
    def progress(self) -> tuple[int, Decimal]:
        return self.rank, self.refunded_amount or ZERO

    def updated_by(self, newer: "State") -> "State":
        """Absent fields erase nothing."""
        return _overlay(self, newer)

    def compare_version(self, other: "State") -> int:
        """1 if newer, -1 if older, 0 if the same or unknown."""
        if self.version is None or other.version is None:
            return 0
        return (self.version > other.version) - (self.version < other.version)

    def is_news_after(self, earlier: "State") -> bool:
        # Without a version to order them, two words for one status could alternate forever.
        reworded = self.provider_status != earlier.provider_status and self.compare_version(earlier) > 0
        return reworded or _facts(self) != _facts(earlier)

    def bears(self, claimed: "State") -> bool:
        """Is this the transaction that the claim names? An external id alone may name several."""
        if claimed.id is not None and claimed.id == self.id:
            return True
        if not (self.is_money and claimed.is_money):
            return False
        if claimed.end_to_end_id is not None:
            return claimed.end_to_end_id == self.end_to_end_id
        return (
            claimed.id is None and claimed.external_id is not None and claimed.external_id == self.external_id
        )

    def is_same_pix(self, other: "State") -> bool:
        """A provider may give one Pix two ids, as a charge and as a transfer. It still settles once."""
        pix = self.kind, self.end_to_end_id
        if not (self.is_money and all(pix) and pix == (other.kind, other.end_to_end_id)):
            return False
        one_order = self.external_id and self.external_id == other.external_id
        return bool(one_order) or self.end_to_end_id in (self.id, other.id)

    def is_subject_of(self, claimed: "State") -> bool:
        same_kind = self.is_money if claimed.kind is None else claimed.kind == self.kind
        return same_kind and self.bears(claimed)


_NOT_FACTS = ("provider_status", "version", "occurred_at", "created_at", "settled_at")
_facts = attrgetter(*(name for name in State.__struct_fields__ if name not in _NOT_FACTS))

S = TypeVar("S", State, Party, Failure)


def _overlay(old: S, new: S) -> S:
    values: list[Any] = [
        was if now is None else _overlay(was, now) if isinstance(was, Party) else now
        for was, now in zip(astuple(old), astuple(new), strict=True)
    ]
    return type(old)(*values)
