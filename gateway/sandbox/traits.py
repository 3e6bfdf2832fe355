"""What a provider can do, as its stand-in declares it."""

from typing import Literal

from msgspec import Struct

from gateway.sandbox.payment import Action, Payment, Result

DISPUTES: tuple[Action, ...] = ("dispute", "defend", "resolve")
EVERY_STEP: tuple[Action, ...] = ("process", "succeed", "fail", "expire", "cancel", "refund", *DISPUTES)


class Traits(Struct, frozen=True, kw_only=True):
    """The sandbox refuses what is not here. The conformance suite and the chaos run try all that is."""

    # The steps that money in, and money out, can take.
    payments: tuple[Action, ...]
    payouts: tuple[Action, ...] = ()
    internal_transfers: bool = False
    partial_refunds: bool = True
    results: tuple[Result, ...] = ("won", "lost", "cancelled")
    paid_after_expiry: bool = False
    # A webhook says that a payment was paid, so a false one ends as unconfirmed.
    claims_status: bool = True
    # A watch by id finds a payment, even before it is paid.
    watches: bool = True
    # What a sweep finds that no webhook named. Movements are settled payments, and all payouts.
    sweep: Literal["nothing", "settled", "movements", "everything"] = "nothing"
    # The steps whose lost webhooks neither a poll nor a sweep can make up for.
    unrecoverable: tuple[Action, ...] = ()

    def steps(self, payout: bool) -> tuple[Action, ...]:
        return self.payouts if payout else self.payments

    def sweep_finds(self, payment: Payment) -> bool:
        if self.sweep == "movements" and payment.payout:
            return True
        return self.sweep == "everything" or (self.sweep != "nothing" and payment.status == "paid")

    def lacks(self, payment: Payment, action: Action | None) -> str | None:
        """What the provider would need for the step that led to this payment."""
        steps = self.steps(payment.payout)
        if payment.internal and not self.internal_transfers:
            return "internal transfers"
        if not steps:
            return "payouts"
        if action and action not in steps:
            return f"step {action!r} for a {'payout' if payment.payout else 'payment'}"
        if action == "refund" and payment.refunded < payment.amount and not self.partial_refunds:
            return "partial refunds"
        if action == "resolve" and payment.dispute and payment.dispute.stage not in self.results:
            return f"{payment.dispute.stage} disputes"
        return None
