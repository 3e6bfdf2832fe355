"""A payment as its provider knows it, and the steps that it can take."""

import secrets
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import BadRequest

Action = Literal["process", "succeed", "fail", "expire", "cancel", "refund", "dispute", "defend", "resolve"]
Result = Literal["won", "lost", "cancelled"]

MOVES = {
    "process": "processing",
    "succeed": "paid",
    "fail": "failed",
    "expire": "expired",
    "cancel": "cancelled",
}
PAYER = {"name": "Pagador de Teste", "document": "52998224725", "ispb": "99999001", "bank": "Banco de Teste"}
MERCHANT = {
    "name": "Loja de Teste",
    "document": "11222333000181",
    "ispb": "99999002",
    "bank": "Banco da Loja",
}


class Trouble(Struct, kw_only=True, forbid_unknown_fields=True):
    """What goes wrong with a step's webhooks."""

    # Send each this many times.
    repeat: int = 1
    drop: bool = False
    # Send them after those of the payment's next step.
    late: bool = False
    # Seconds for which the API still shows the state before.
    lag: float = 0
    # Sign with a wrong secret, and change nothing.
    forge: bool = False
    # Sign correctly, but change nothing.
    lie: bool = False


class NewPayment(Trouble):
    source: str
    amount: Decimal = Decimal("10.50")
    external_id: str | None = None
    payout: bool = False
    internal: bool = False


class Step(Trouble):
    # Of a refund; by default, all that is left.
    amount: Decimal | None = None
    result: Result = "won"


class Dispute(Struct, frozen=True):
    id: str
    stage: Literal["opened", "defended", "won", "lost", "cancelled"]
    created_at: datetime
    updated_at: datetime


class Payment(Struct, frozen=True):
    id: str
    external_id: str
    end_to_end_id: str
    amount: Decimal
    payout: bool
    internal: bool
    created_at: datetime
    updated_at: datetime
    status: str = "waiting"
    paid_at: datetime | None = None
    # Each refund's own id and amount.
    refunds: tuple[tuple[str, Decimal], ...] = ()
    dispute: Dispute | None = None

    @classmethod
    def create(cls, new: NewPayment) -> "Payment":
        now, id = datetime.now(UTC), str(uuid.uuid4())
        external_id = new.external_id or f"order-{id[:8]}"
        return cls(
            id, external_id, _pix_id("E", now), _checked(new.amount), new.payout, new.internal, now, now
        )

    @property
    def refunded(self) -> Decimal:
        return sum((amount for _, amount in self.refunds), Decimal(0))

    @property
    def changed_at(self) -> datetime:
        """When it, or its dispute, last changed."""
        return max(self.updated_at, self.dispute.updated_at) if self.dispute else self.updated_at

    @property
    def parties(self) -> tuple[dict[str, str], dict[str, str]]:
        """Who pays, and who is paid."""
        return (MERCHANT, PAYER) if self.payout else (PAYER, MERCHANT)

    def after(self, action: Action, step: Step) -> "Payment":
        now = max(datetime.now(UTC), self.changed_at + timedelta(milliseconds=1))
        if action in MOVES:
            _require(self.status != "paid", "it has succeeded already")
            return replace(
                self, status=MOVES[action], updated_at=now, paid_at=now if action == "succeed" else None
            )
        _require(self.status == "paid", "it has not succeeded yet")
        if action == "refund":
            left = self.amount - self.refunded
            amount = left if step.amount is None else _checked(step.amount)
            _require(0 < amount <= left, f"{left} is left to refund")
            return replace(self, refunds=(*self.refunds, (_pix_id("D", now), amount)), updated_at=now)
        if action == "dispute":
            _require(self.dispute is None, "it is disputed already")
            return replace(self, dispute=Dispute(str(uuid.uuid4()), "opened", now, now))
        if self.dispute is None or self.dispute.stage not in ("opened", "defended"):
            raise BadRequest("it has no open dispute")
        stage = "defended" if action == "defend" else step.result
        return replace(self, dispute=replace(self.dispute, stage=stage, updated_at=now))


def iso(at: datetime | None) -> str | None:
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z") if at else None


def cents(amount: Decimal) -> int:
    return int(amount * 100)


def _pix_id(letter: str, now: datetime) -> str:
    return f"{letter}{PAYER['ispb']}{now:%Y%m%d%H%M}{secrets.token_hex(6)[:11]}"


def _checked(amount: Decimal) -> Decimal:
    valid = amount.is_finite() and 0 < amount < 10**9 and amount == round(amount, 2)
    _require(valid, "the amount must be above zero, in reais with two places at most")
    return round(amount, 2)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise BadRequest(problem)
