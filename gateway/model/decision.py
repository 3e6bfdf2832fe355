"""The one decision: from what is known, the claims and a reading, to events and outcomes."""

from collections.abc import Iterable, Sequence
from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from gateway.model.alert import Alert, AlertType
from gateway.model.claim import WAITING, Claim, Outcome, Reading, Return, WaitingClaim
from gateway.model.event import ConfirmedBy, Event, event_data
from gateway.model.money import ZERO, format_money
from gateway.model.state import FAILED, State
from gateway.model.subject import Change, Subject
from gateway.model.times import format_time

FIRST_WAIT = 0.4
LONGEST_WAIT = 30.0
LONGEST_UNCONFIRMED_WAIT = 3600.0
ASK_ON_FOR = 7 * 86400.0


class Policy(Struct, frozen=True):
    source: str
    provider: str
    confirm_within: float
    start_at: float


class Verdict(Struct, frozen=True):
    outcome: Outcome
    reason: str | None = None
    subject: str | None = None


class Decision(Struct):
    # The subjects that the claims or the reading were about, by name.
    subjects: dict[str, Subject] = {}
    events: list[Event] = []
    alerts: list[Alert] = []
    # By claim id.
    verdicts: dict[int, Verdict] = {}
    look_again_at: float | None = None


def decide(
    known: Iterable[Subject],
    claims: Sequence[WaitingClaim],
    reading: Reading | None,
    policy: Policy,
    now: float,
) -> Decision:
    """With no reading, nothing can be asked, and each claim is taken on its signature."""
    deciding = _Deciding(known, claims, policy, now)
    if reading is None:
        for waiting in claims:
            deciding.believe(waiting)
    else:
        deciding.read(reading)
    return deciding.finish(reading or Reading(problem="what it refers to is not known to have settled"))


def is_ahead(claimed: State, subject: Subject) -> bool:
    """Does the claim say something that the API has not shown yet?"""
    if claimed.status is None:
        return False
    known = subject.state
    order = claimed.compare_version(known)
    if order > 0:
        return subject.after(claimed).is_news_after(known)
    # A later version outdates a claim, but "paid" is never dismissed without the API having said so once.
    return claimed.progress > known.progress and (
        order == 0 or (claimed.settled and subject.inherited is None)
    )


class _Deciding:
    def __init__(self, known: Iterable[Subject], claims: Sequence[WaitingClaim], policy: Policy, now: float):
        self.known = {subject.name: copy(subject) for subject in known}
        self.claims = claims
        self.policy = policy
        self.now = now
        self.decision = Decision()
        self.forwarded: set[int] = set()

    def read(self, reading: Reading) -> None:
        if reading.unreadable:
            self.alert(
                "alert.unrecognized", f"Can't read the API's answer: {reading.problem}", None, "reading"
            )
        if not any(state.bears(waiting.claim.state) for state in reading.states for waiting in self.claims):
            return
        if reading.mismatch:
            self.alert("alert.mismatch", reading.mismatch, reading.states[0].id, "reading")
        for state in reading.states:
            about = [waiting for waiting in self.claims if state.is_subject_of(waiting.claim.state)]
            self.take_in(self.subject_for(state), state, about, "api")

    def believe(self, waiting: WaitingClaim) -> None:
        claim, state = waiting.claim, waiting.claim.state
        subject = next((known for known in self.known.values() if known.state.is_subject_of(state)), None)
        if claim.signed_return:
            # A return is no evidence that the original settled.
            if subject is not None:
                self.take_in(subject, subject.state, [waiting], "signature")
            return
        if subject is None:
            if state.kind is None:
                return
            subject = self.subject_for(
                replace(state, id=state.id or state.end_to_end_id or state.external_id)
            )
        state = replace(state, kind=subject.state.kind, id=subject.state.id)
        self.break_tie(subject, state, waiting)
        self.take_in(subject, state, [waiting], "signature")

    def break_tie(self, subject: Subject, seen: State, waiting: WaitingClaim) -> None:
        """Two bodies with one version, and nobody to ask: forward both, and end on the further one."""
        known = subject.state
        other = subject.with_refunds(known.updated_by(seen))
        if seen.version is None or seen.version != known.version or not other.is_news_after(known):
            return
        self.alert("alert.mismatch", "Two webhooks differ but have one version", known.id, "tie")
        if other.progress < known.progress and not known.is_money:
            other = replace(other, result=seen.result, provider_result=seen.provider_result)
            changes = [subject.announce(other), subject.announce(known, restated=True)]
            self.emit(subject, changes, [waiting], "signature", None)

    def subject_for(self, state: State) -> Subject:
        fresh = Subject(self.policy.provider, State(state.kind, state.id))
        return self.known.setdefault(fresh.name, fresh)

    def take_in(self, subject: Subject, seen: State, about: list[WaitingClaim], by: ConfirmedBy) -> None:
        before = subject.state
        confirmed = subject.after(seen)
        if confirmed.status is None:
            self.decision.verdicts.update(
                {w.id: Verdict("duplicate") for w in about if not w.claim.state.status}
            )
            return
        success_claimed = any(w.claim.state.status == "succeeded" and not w.claim.incidental for w in about)
        subject.note_settlement(confirmed, self.policy.start_at, success_claimed)
        view = replace(subject, state=confirmed)
        answered = [waiting for waiting in about if not is_ahead(waiting.claim.state, view)]
        state, vouchers = self.add_signed(subject, confirmed, answered)
        changes = subject.advance(self.linked(state))
        self.decision.subjects[subject.name] = subject
        if changes:
            closest = max(answered or about or self.claims, key=_closeness)
            leads = vouchers or [closest]
            if (
                closest not in leads
                and not closest.claim.incidental
                and changes[0].type.endswith(".succeeded")
            ):
                leads = [closest, *leads]
            self.emit(subject, changes, leads, by, confirmed if vouchers else None)
        self.watch_for_trouble(before, seen, subject.state, about if changes else answered)
        for waiting in about:
            verdict = Verdict("pending", f"the API says {subject.state.status}", subject.name)
            self.decision.verdicts.setdefault(waiting.id, verdict)
        for waiting in answered:
            if self.decision.verdicts[waiting.id].outcome == "pending":
                self.decision.verdicts[waiting.id] = Verdict(
                    _no_news(waiting.claim, state), None, subject.name
                )

    def add_signed(
        self, subject: Subject, state: State, answered: list[WaitingClaim]
    ) -> tuple[State, list[WaitingClaim]]:
        """Add what no lookup shows. Also returns the claims that added something."""
        vouchers = []
        for waiting in answered:
            claim, added = waiting.claim, state
            if claim.signed_return and state.settled:
                if problem := _count_return(subject, state, claim.signed_return):
                    self.decision.verdicts[waiting.id] = Verdict("unrecognized", problem, subject.name)
                    self.alert("alert.mismatch", f"A return was not booked: {problem}", state.id, "return")
                    continue
                added = subject.with_refunds(state)
            if claim.signed_facts or added != state:
                facts = replace(claim.signed_facts or State(), kind=state.kind)
                if facts.status is None or facts.rank >= state.rank:
                    added = added.updated_by(facts)
            if added.is_news_after(state):
                vouchers.append(waiting)
                state = added
        return state, vouchers

    def linked(self, state: State) -> State:
        """Name the payment behind a dispute or a hold that gives only its end-to-end id."""
        if state.is_money or state.end_to_end_id is None:
            return state
        for payment in (subject.state for subject in self.known.values()):
            if payment.is_money and payment.end_to_end_id == state.end_to_end_id:
                return State(payment_id=payment.id, external_id=payment.external_id).updated_by(state)
        return state

    def emit(
        self,
        subject: Subject,
        changes: list[Change],
        leads: list[WaitingClaim],
        by: ConfirmedBy,
        confirmed: State | None,
    ) -> None:
        """`confirmed` is what the API showed, if signed facts were added to it."""
        self.forwarded.update(waiting.id for waiting in leads)
        for change in changes:
            state = change.state
            signed = confirmed is not None and (state.progress, state.result) != (
                confirmed.progress,
                confirmed.result,
            )
            self.decision.events.append(
                Event(
                    id=change.id,
                    type=change.type,
                    timestamp=format_time(self.now),
                    source=self.policy.source,
                    provider=self.policy.provider,
                    subject=subject.name,
                    sequence=change.sequence,
                    confirmed_by="signature" if signed and not change.type.endswith(".succeeded") else by,
                    receipts=list(dict.fromkeys(waiting.receipt for waiting in leads)),
                    data=event_data(state, change.balance_change),
                )
            )
            if change.balance_change is None:
                self.alert("alert.amount_unknown", f"A {change.type} event has no amount to book", state.id)

    def watch_for_trouble(self, before: State, seen: State, state: State, claims: list[WaitingClaim]) -> None:
        undone = before.settled and state.progress < before.progress
        if undone or (state.kind == "payout" and before.status in FAILED and state.settled):
            message = f"A {state.kind} went from {before.status} to {state.status}"
            self.alert("alert.reversed", message, state.id, f"{state.kind}/{state.id}")
        if seen.refunded_amount and state.status == "refunded" and seen.refunded_amount != state.amount:
            self.alert("alert.mismatch", "A whole refund differs from the amount paid", state.id, "refund")
        for claimed in (waiting.claim.state for waiting in claims):
            if claimed.amount is not None and seen.amount is not None and claimed.amount != seen.amount:
                message = (
                    f"A webhook says {format_money(claimed.amount)}, the API {format_money(seen.amount)}"
                )
                self.alert("alert.mismatch", message, state.id, "amount")
            if (
                claimed.status == "succeeded"
                and len({claimed.end_to_end_id, state.end_to_end_id} - {None}) > 1
            ):
                self.alert("alert.mismatch", "One payment has two end-to-end ids", state.id, "end_to_end_id")
            if state.settled and claimed.status == seen.status in FAILED and seen.compare_version(state) == 0:
                message = (
                    f"A webhook and the API call a settled {state.kind} {seen.status}, with no later version"
                )
                self.alert("alert.mismatch", message, state.id, "status")

    def finish(self, reading: Reading) -> Decision:
        verdicts = self.decision.verdicts
        for waiting in self.claims:
            verdict = verdicts.get(waiting.id) or Verdict(
                "pending", reading.problem or "the API doesn't show it"
            )
            if verdict.outcome == "pending" and self.now >= waiting.since + self.policy.confirm_within:
                verdict = replace(verdict, outcome="unconfirmed")
                if waiting.outcome != "unconfirmed":
                    message = f"A webhook was not confirmed in time: {verdict.reason}"
                    self.alert("alert.unconfirmed", message, waiting.receipt)
            elif waiting.id in self.forwarded and verdict.outcome in ("stale", "duplicate"):
                verdict = replace(
                    verdict, outcome="test" if waiting.claim.state.kind == "test" else "forwarded"
                )
            verdicts[waiting.id] = verdict
        unanswered = [waiting.since for waiting in self.claims if verdicts[waiting.id].outcome in WAITING]
        if unanswered:
            self.decision.look_again_at = self.next_look(unanswered, reading.api_failed)
        return self.decision

    def next_look(self, waiting_since: list[float], api_failed: bool) -> float | None:
        age, within = self.now - max(waiting_since), self.policy.confirm_within
        if age > within + ASK_ON_FOR and not api_failed:
            return None
        wait = min(max(age / 2, FIRST_WAIT), LONGEST_WAIT if age < within else LONGEST_UNCONFIRMED_WAIT)
        deadlines = [since + within for since in waiting_since if since + within > self.now]
        return min([self.now + wait, *deadlines])

    def alert(self, type: AlertType, message: str, about: str | None, cause: str = "") -> None:
        self.decision.alerts.append(Alert(type, message, self.policy.source, cause=cause, about=about))


def _closeness(waiting: WaitingClaim) -> tuple[object, ...]:
    return waiting.claim.state.progress, not waiting.claim.incidental, waiting.claim.state.version or 0


def _no_news(claim: Claim, known: State) -> Outcome:
    claimed = claim.state
    behind = claimed.status is not None and claimed.rank < known.rank
    if claim.signed_return or (claim.signed_facts and claim.signed_facts.status == known.status):
        behind = False
    return "stale" if behind or claimed.compare_version(known) < 0 else "duplicate"


def _count_return(subject: Subject, state: State, returned: Return) -> str | None:
    """Count a return once, or say why it can't be counted."""
    if returned.is_credit and state.kind == "payment":
        return "it is a credit, but the original is money in"
    if returned.id in subject.returns:
        return (
            None
            if subject.returns[returned.id] == returned.amount
            else "its id came before with another amount"
        )
    whole = returned.amount == state.amount
    if (
        whole
        and list(subject.returns.values()) == [returned.amount]
        and (not returned.id or "" in subject.returns)
    ):
        return None  # there can be only one whole return, so it needs no id
    if returned.id is None and not whole:
        return "it has no id of its own, so it can't be told from a repeat; see fields.return_id"
    if state.amount is not None and sum(subject.returns.values(), ZERO) + returned.amount > state.amount:
        return "the returns would exceed the amount"
    subject.returns = {**subject.returns, returned.id or "": returned.amount}
    return None
