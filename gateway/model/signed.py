"""Facts that no lookup shows. They are believed once a reading has borne out the rest of their claim."""

from msgspec.structs import replace

from gateway.model.claim import Claim, Return
from gateway.model.money import ZERO
from gateway.model.state import State
from gateway.model.subject import Subject


class Uncountable(Exception):
    """Booking this return would be a guess."""


def add_signed(subject: Subject, state: State, claim: Claim) -> State:
    if claim.signed_return:
        _count(subject, state, claim.signed_return)
        state = subject.with_refunds(state)
    if claim.signed_facts:
        facts = replace(claim.signed_facts, kind=state.kind)
        if facts.status is None or facts.rank >= state.rank:
            return state.updated_by(facts)
    return state


def _count(subject: Subject, state: State, returned: Return) -> None:
    counted, whole = subject.returns, returned.amount == state.amount
    if returned.is_credit and state.kind == "payment":
        raise Uncountable("it is a credit, but the original is money in")
    # There can be only one whole return, so it needs no id.
    key = "whole" if whole else returned.id
    if key is None:
        raise Uncountable("it has no id, so it can't be told from a repeat; see fields.return_id")
    if counted.get(key) == returned.amount:
        return
    if key in counted:
        raise Uncountable("its id came before with another amount")
    if state.amount is not None and sum(counted.values(), ZERO) + returned.amount > state.amount:
        raise Uncountable("the returns would exceed the amount")
    subject.returns = {**counted, key: returned.amount}
