"""What is known of a subject, and the changes that bring consumers up to date with it."""

from decimal import Decimal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.model.claim import Claim
from gateway.model.event import event_id
from gateway.model.money import ZERO, format_money
from gateway.model.state import FAILED, State


class Change(Struct, frozen=True):
    id: str
    type: str
    sequence: int
    state: State
    balance_change: Decimal | None


class Subject(Struct, omit_defaults=True):
    """Fields are replaced, never changed in place, so a shallow copy is a snapshot."""

    provider: str
    state: State
    sequence: int = 0
    last_event: str = ""
    # The sum of the balance changes so far.
    booked: Decimal = ZERO
    # Did the merchant's former handler book it? None until it has settled.
    inherited: bool | None = None
    # The success and refunds that were announced. None of them is announced twice.
    milestones: tuple[str, ...] = ()
    returns: dict[str, Decimal] = {}
    # The provider's lookup that last showed it.
    lookup: str | None = None
    # When it last changed while open, or was first seen settled. Its polls count from here.
    quiet_since: float = 0
    poll_at: float | None = None
    # The fields that were erased or pruned, and are not taken in again.
    erased: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.state.kind}/{self.state.id}"

    @property
    def question(self) -> Claim:
        state = self.state
        keys = {name: getattr(state, name) for name in ("external_id", "end_to_end_id", "payment_id")}
        return Claim(State(state.kind, state.id, **keys), self.lookup, origin="poll")

    def after(self, seen: State, undone: bool = False) -> State:
        """The state once `seen` is taken in: the same one, if that is lag."""
        known = self.state
        order = 1 if undone else seen.compare_version(known)
        state = known.updated_by(replace(seen, **dict.fromkeys(self.erased)) if self.erased else seen)
        if seen.status is not None and seen.rank < known.rank:
            state = replace(state, refunded_amount=seen.refunded_amount)
        state = self.with_refunds(state)
        if order < 0 or (order == 0 and state.progress < known.progress):
            return known
        if state.failure is not None and state.status not in FAILED:
            state = replace(state, failure=None)
        if state.result is not None and state.status != "closed":
            state = replace(state, result=None)
        return state

    def with_refunds(self, state: State) -> State:
        """Make the status and the refunded amount agree, counting the signed returns."""
        if not state.settled:
            return state
        refunded = max(state.refunded_amount or ZERO, sum(self.returns.values(), ZERO))
        if state.status == "refunded" or (refunded and state.amount is not None and refunded >= state.amount):
            return replace(state, status="refunded", refunded_amount=state.amount)
        if refunded or state.status == "partially_refunded":
            return replace(state, status="partially_refunded", refunded_amount=refunded or None)
        return state

    def note_settlement(self, state: State, start_at: float, success_claimed: bool) -> None:
        """Work out whose payment this is: ours, or the former handler's."""
        if state.settled and self.inherited is None:
            # One that we saw unsettled has settled since, however old it is.
            at = state.settled_at or (state.created_at if self.state.status is None else None)
            self.inherited = at is not None and at < start_at
        # A settlement time that comes later corrects what the creation time suggested.
        corrected = (
            self.state.settled_at is None and state.settled_at is not None and state.settled_at >= start_at
        )
        if self.inherited and (success_claimed or corrected):
            self.inherited = False

    def advance(self, state: State) -> list[Change]:
        """Move to `state`, and return what consumers must be told."""
        changes = []
        if state.settled and state.status != "refunded" and not self.inherited and not self._released:
            success = state
            if state.status != "succeeded":
                success = replace(state, status="succeeded", refunded_amount=self.state.refunded_amount)
            changes.append(self.announce(success))
        never_ours = self.inherited and self.sequence == 0 and state.status == "succeeded"
        if not never_ours and (state.is_news_after(self.state) or self._unbooked(state)):
            changes.append(self.announce(state))
        self.state = state
        return changes

    def announce(self, state: State, restated: bool = False) -> Change:
        milestone = self._new_milestone(state)
        moved = not state.settled and state.status != self.state.status and not restated
        event_type = f"{state.kind}.{state.status if milestone or moved else 'updated'}"
        # A milestone's id depends on nothing that a restore from backup could lose.
        content = milestone or self.last_event + msgspec.json.encode(state).decode()
        self.last_event = event_id(self.provider, state.kind, state.id, event_type, content)
        self.sequence += 1
        self.state = state
        balance_change: Decimal | None = self._unbooked(state)
        self.booked += self._unbooked(state)
        if milestone:
            self.milestones += (milestone,)
            if state.amount is None or (state.status != "succeeded" and state.refunded_amount is None):
                balance_change = None
        return Change(self.last_event, event_type, self.sequence, state, balance_change)

    @property
    def _released(self) -> bool:
        return "succeeded" in self.milestones

    def _new_milestone(self, state: State) -> str | None:
        if state.status == "succeeded":
            return None if self.inherited or self._released else "succeeded"
        milestone = f"{state.status} {format_money(state.refunded_amount)}"
        return milestone if state.settled and milestone not in self.milestones else None

    def _unbooked(self, state: State) -> Decimal:
        if not state.is_money or state.amount is None:
            return ZERO
        net = state.amount - (state.refunded_amount or ZERO) if state.settled else ZERO
        if self.inherited:
            net -= state.amount
        return (-net if state.kind == "payout" else net) - self.booked
