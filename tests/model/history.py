"""Feeds claims and readings to the decision, keeping what a store would."""

from decimal import Decimal
from itertools import count

from gateway.model.claim import WAITING, Claim, Reading, WaitingClaim
from gateway.model.decision import Policy, decide
from gateway.model.state import State


def payment(status, version=None, amount="100", refunded=None, kind="payment", id="t1", **more):
    amounts = {"amount": amount and Decimal(amount), "refunded_amount": refunded and Decimal(refunded)}
    return State(kind, id, status, version=version, **amounts, **more)


class History:
    def __init__(self, start_at=0):
        self.policy = Policy("shop", "monkeypay", confirm_within=600, start_at=start_at)
        self.known, self.outcomes, self.waiting, self.events, self.alerts = {}, {}, [], [], []
        self.now, self.ids = 1000.0, count()

    def hear(self, *claims):
        for claim in claims:
            id = next(self.ids)
            claim = claim if isinstance(claim, Claim) else Claim(claim, "transaction")
            self.waiting.append(WaitingClaim(id, f"rcp_{id}", claim, self.now))
        return self

    def decide(self, reading):
        decision = decide(self.known.values(), self.waiting, reading, self.policy, self.now)
        self.known |= decision.subjects
        self.events += decision.events
        self.alerts += [alert.type for alert in decision.alerts]
        for each in self.waiting:
            each.outcome = self.outcomes[each.id] = decision.verdicts[each.id].outcome
        self.waiting = [each for each in self.waiting if each.outcome in WAITING]
        return decision

    def read(self, *states):
        return self.decide(Reading(states))

    def live(self, *states):
        """Each is claimed, and then shown by the API."""
        for state in states:
            self.hear(state).read(state)
        return self

    @property
    def story(self):
        return [(event.type.partition(".")[2], event.data.get("balance_change")) for event in self.events]

    @property
    def ends(self):
        return list(self.outcomes.values())
