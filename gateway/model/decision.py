"""The one decision: from what is known, the claims and a reading, to events and outcomes."""

from collections.abc import Iterable, Sequence
from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from gateway.model.alert import Alert, AlertType
from gateway.model.claim import WAITING, Outcome, Reading, WaitingClaim
from gateway.model.discrepancy import discrepancies
from gateway.model.event import ConfirmedBy, Event
from gateway.model.event_data import event_data
from gateway.model.patience import ASK_ON_FOR, LAG, is_ahead, next_look, outcome_without_news
from gateway.model.polling import OPEN, Polling
from gateway.model.signed import Uncountable, add_signed
from gateway.model.state import FAILED, State
from gateway.model.subject import Change, Subject
from gateway.model.times import format_time


class Policy(Struct, frozen=True):
    source: str
    provider: str
    confirm_within: float
    start_at: float
    polling: Polling = Polling()
    # What its subjects are unique within, if not the provider.
    scope: str | None = None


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
    if reading and reading.known_as:
        claims = [
            replace(each, claim=replace(each.claim, state=replace(each.claim.state, id=reading.known_as)))
            for each in claims
        ]
    deciding = _Deciding(known, claims, policy, now)
    if reading is None:
        for waiting in claims:
            deciding.believe(waiting)
    else:
        deciding.read(reading)
    return deciding.finish(reading or Reading(problem="what it refers to is not known to have settled"))


class _Deciding:
    def __init__(self, known: Iterable[Subject], claims: Sequence[WaitingClaim], policy: Policy, now: float):
        self.known = {subject.name: copy(subject) for subject in known}
        self.claims = claims
        self.policy = policy
        self.now = now
        self.decision = Decision()
        self.verdicts = self.decision.verdicts
        # The claims that led to an event.
        self.leads: set[int] = set()

    def read(self, reading: Reading) -> None:
        if reading.unreadable:
            message = f"Can't read the API's answer: {reading.problem}"
            self.alert("alert.unrecognized", message, None, "reading")
        if not any(state.bears(waiting.claim.state) for state in reading.states for waiting in self.claims):
            return
        if reading.mismatch:
            self.alert("alert.mismatch", reading.mismatch, reading.states[0].id, "reading")
        lapsed = [each for each in reading.lapsed if (was := self.find(each)) and was.state.status in OPEN]
        for state in (*reading.states, *lapsed):
            about = [waiting for waiting in self.claims if state.is_subject_of(waiting.claim.state)]
            subject = self.find(state) or self.create(state)
            before = subject.state
            self.take_in(subject, replace(state, id=subject.state.id), about, "api")
            self.schedule_poll(subject, before, reading.incomplete)
        # Such as a watched payment, of which there is only the consent so far.
        for each in self.claims:
            if each.claim.origin and each.claim.state.status is None:
                self.verdicts.setdefault(each.id, Verdict("duplicate"))

    def schedule_poll(self, subject: Subject, before: State, incomplete: bool) -> None:
        state = subject.state
        if not subject.quiet_since or (
            state.status != before.status and not (state.settled and before.settled)
        ):
            subject.quiet_since = self.now
        subject.lookup = self.claims[0].claim.lookup
        subject.poll_at = self.policy.polling.next_at(state, subject.quiet_since, self.now, incomplete)

    def believe(self, waiting: WaitingClaim) -> None:
        claim, state = waiting.claim, waiting.claim.state
        subject = self.find(state)
        if claim.signed_return:
            # A return is no evidence that the original settled.
            if subject is not None:
                self.take_in(subject, subject.state, [waiting], "signature")
        elif subject or state.kind:
            subject = subject or self.create(state)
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
            for change in (subject.announce(other), subject.announce(known, restated=True)):
                self.emit(subject, change, [waiting], "signature")

    def find(self, state: State) -> Subject | None:
        named = self.known.get(f"{state.kind}/{state.id}")
        if named and named.state.settled:
            return named
        # Both ids may be known from before the Pix had its end-to-end id.
        twins = (each for each in self.known.values() if each.state.settled and each.state.is_same_pix(state))
        if subject := next(twins, named):
            return subject
        for subject in self.known.values():
            known = subject.state
            # Only a claim can lack an id, and so can the subject that such a claim began.
            by_other_keys = state.id in (None, known.id) or known.id == known.end_to_end_id
            if known.is_same_pix(state) or (by_other_keys and known.is_subject_of(state)):
                return subject
        return None

    def create(self, state: State) -> Subject:
        subject = Subject(self.policy.scope or self.policy.provider, State(state.kind, state.best_key))
        return self.known.setdefault(subject.name, subject)

    def take_in(self, subject: Subject, seen: State, about: list[WaitingClaim], by: ConfirmedBy) -> None:
        before = subject.state
        undoing = [each for each in about if before.status in each.claim.undoes]
        confirmed = subject.after(seen, any(each.claim.state.status == seen.status for each in undoing))
        if confirmed.status is None:
            self.verdicts.update(
                {each.id: Verdict("duplicate") for each in about if not each.claim.state.status}
            )
            return
        self.decision.subjects[subject.name] = subject
        subject.note_settlement(
            confirmed, self.policy.start_at, any(each.claim.asks_for_release for each in about)
        )
        view = replace(subject, state=confirmed)
        answered = [
            each
            for each in about
            if not is_ahead(each.claim.state, view) and confirmed.status not in each.claim.undoes
        ]
        self.judge(subject.name, confirmed, about, answered)
        state, vouchers = self.vouch(subject, confirmed, answered)
        changes = subject.advance(self.linked(state))
        # An event goes to the credit of the claim that came closest, unless a signed fact made it.
        closest = [max(answered or about or self.claims, key=_closeness)]
        for change in changes:
            if vouchers and not change.type.endswith(".succeeded"):
                shown = (change.state.progress, change.state.result) == (confirmed.progress, confirmed.result)
                self.emit(subject, change, vouchers, by if shown else "signature")
            else:
                self.emit(subject, change, closest, by)
        claimed = [each.claim.state for each in (about if changes else answered)]
        for type, message, cause in discrepancies(before, seen, subject.state, claimed):
            self.alert(type, message, subject.state.id, cause)

    def judge(self, name: str, state: State, about: list[WaitingClaim], answered: list[WaitingClaim]) -> None:
        for each in about:
            self.verdicts[each.id] = Verdict("pending", f"the API says {state.status}", name)
        for each in answered:
            self.verdicts[each.id] = Verdict(outcome_without_news(each.claim, state), None, name)

    def vouch(
        self, subject: Subject, state: State, answered: list[WaitingClaim]
    ) -> tuple[State, list[WaitingClaim]]:
        """The state with the claims' signed facts, and the claims that added any."""
        vouchers = []
        for each in answered:
            try:
                added = add_signed(subject, state, each.claim)
            except Uncountable as problem:
                self.verdicts[each.id] = Verdict("unrecognized", str(problem), subject.name)
                self.alert("alert.mismatch", f"A return was not booked: {problem}", state.id, "return")
                continue
            if added is not state and added.is_news_after(state):
                state = added
                vouchers.append(each)
        return state, vouchers

    def linked(self, state: State) -> State:
        """Name the payment behind a dispute or a hold that gives only its end-to-end id."""
        if state.is_money or state.end_to_end_id is None:
            return state
        for payment in (subject.state for subject in self.known.values()):
            if payment.is_money and payment.end_to_end_id == state.end_to_end_id:
                return State(payment_id=payment.id, external_id=payment.external_id).updated_by(state)
        return state

    def emit(self, subject: Subject, change: Change, leads: list[WaitingClaim], by: ConfirmedBy) -> None:
        self.leads.update(each.id for each in leads)
        event = Event(
            id=change.id,
            type=change.type,
            timestamp=format_time(self.now),
            source=self.policy.source,
            provider=self.policy.provider,
            subject=subject.name,
            sequence=change.sequence,
            confirmed_by=by,
            receipts=list(dict.fromkeys(each.receipt for each in leads if each.receipt)),
            data=event_data(change.state, change.balance_change),
        )
        self.decision.events.append(event)
        if change.balance_change is None:
            self.alert(
                "alert.amount_unknown", f"A {change.type} event has no amount to book", change.state.id
            )

    def finish(self, reading: Reading) -> Decision:
        unanswered = Verdict(reading.ends or "pending", reading.problem or "the API doesn't show it")
        for each in self.claims:
            self.verdicts[each.id] = self.conclude(each, self.verdicts.get(each.id, unanswered), reading)
        if since := [each.since for each in self.claims if self.verdicts[each.id].outcome in WAITING]:
            self.decision.look_again_at = next_look(
                since, self.policy.confirm_within, self.now, reading.api_failed
            )
        return self.decision

    def conclude(self, waiting: WaitingClaim, verdict: Verdict, reading: Reading) -> Verdict:
        if waiting.id in self.leads and verdict.outcome in ("stale", "duplicate"):
            return replace(verdict, outcome="test" if waiting.claim.state.kind == "test" else "forwarded")
        if verdict.outcome == "duplicate" and self.may_be_early(waiting, verdict):
            return replace(verdict, outcome="pending", reason="the API shows no change yet")
        if verdict.outcome != "pending":
            return verdict
        origin, overdue = waiting.claim.origin, self.now - waiting.since - self.policy.confirm_within
        # Only a receipt needs an outcome to end on. A poll may be the last, so a garbled one is repeated.
        if (
            origin
            and not reading.api_failed
            and ((origin == "poll" and not reading.unreadable) or overdue > ASK_ON_FOR)
        ):
            return Verdict("ignored")
        # A watched charge that the API shows as still unpaid needs nobody.
        if overdue < 0 or origin == "poll" or (origin and reading.incomplete and not reading.states):
            return verdict
        if waiting.outcome != "unconfirmed":
            what = f"What a {origin} named" if origin else "A webhook"
            message = f"{what} was not confirmed in time: {verdict.reason}"
            self.alert("alert.unconfirmed", message, waiting.receipt or waiting.claim.state.best_key)
        return replace(verdict, outcome="unconfirmed")

    def may_be_early(self, waiting: WaitingClaim, verdict: Verdict) -> bool:
        """A webhook that says only "it changed" may be the one that a release waits for."""
        subject = self.decision.subjects.get(verdict.subject or "")
        young = self.now - waiting.since < min(LAG, self.policy.confirm_within)
        claim = waiting.claim
        vague = not claim.origin and claim.state.status is None and claim.state.version is None
        # An expired charge can still be paid.
        unpaid = subject and subject.state.status in (*OPEN, *(FAILED if subject.state.is_money else ()))
        return bool(vague and young and unpaid)

    def alert(self, type: AlertType, message: str, about: str | None, cause: str = "") -> None:
        self.decision.alerts.append(Alert(type, message, self.policy.source, cause=cause, about=about))


def _closeness(waiting: WaitingClaim) -> tuple[object, ...]:
    return waiting.claim.state.progress, not waiting.claim.incidental, waiting.claim.state.version or 0
