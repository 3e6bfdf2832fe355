"""A gateway that breaks each promise on purpose, to show that the checker notices."""

import random

from gateway.cli.main import main
from gateway.edge.commit import GroupCommit
from gateway.model import decision, subject
from gateway.model.claim import Reading
from gateway.outbound import Answer
from gateway.pipeline.breaker import Health
from gateway.pipeline.confirm import Asked, Confirm
from gateway.pipeline.deliver import Deliver
from gateway.store import claims, deliveries


def sometimes(owner, name, chance, instead):
    usual = getattr(owner, name)
    setattr(owner, name, lambda *given: (instead if random.random() < chance else usual)(*given))


async def answer_without_storing(*_):
    return True


async def fail(*_):
    return Answer(0, 0, 500), Health.OK


async def trust_the_webhook(lane, waiting):
    return Asked(Reading(tuple(each.claim.state for each in waiting[-1:] if each.claim.state.id))), Health.OK


sometimes(GroupCommit, "add", 0.1, answer_without_storing)
sometimes(claims, "_conclude_receipts", 0.1, lambda *_: None)
sometimes(subject.Subject, "_unbooked", 0.02, lambda *_: subject.ZERO + 1)
decision.is_ahead = lambda *_: False
sometimes(Deliver, "call", 0.3, fail)
sometimes(Confirm, "call", 0.3, trust_the_webhook)
# It forgets what it has released, and holds back no event for an earlier one.
subject.Subject._released = False
subject.event_id = lambda *_: f"evt_{random.getrandbits(64):x}"
deliveries.pending_of = lambda *_: ()

main()
