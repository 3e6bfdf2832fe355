"""What a receipt says, what the provider's API says, and how a receipt can end."""

import hashlib
from decimal import Decimal
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.model.state import State

# In order of how much each needs a person: a receipt takes the first that any of its claims has.
Outcome = Literal[
    "rejected", "unrecognized", "unconfirmed", "pending", "forwarded", "test", "stale", "duplicate", "ignored"
]
WAITING = ("pending", "unconfirmed")
ANSWERED = ("forwarded", "stale", "duplicate")


class Return(Struct, frozen=True):
    """One refund that no lookup shows."""

    id: str | None
    amount: Decimal
    is_credit: bool = False


class Claim(Struct, frozen=True, omit_defaults=True):
    state: State
    # Which of the provider's lookups can confirm it. With none, the signature has to do.
    lookup: str | None = None
    # What no lookup shows. It is believed once a reading has confirmed `state`.
    signed_facts: State | None = None
    signed_return: Return | None = None
    # The webhook is about something else, and only mentions this state.
    incidental: bool = False
    # Anything but pending ends the claim at once.
    outcome: Outcome = "pending"
    reason: str | None = None
    # What made it, if no receipt did.
    origin: Literal["poll", "sweep", "watch"] | None = None
    # The webhook's own authenticated id, where its content can't tell a repeat from news.
    nonce: str | None = None
    # The statuses that it says were undone. With no version, a reading goes back only if it agrees with that.
    undoes: tuple[str, ...] = ()

    @property
    def asks_for_release(self) -> bool:
        """Is a success wanted even if it is older than `start_at`?"""
        about_more = self.incidental or self.state.refunded_amount
        return self.origin == "watch" or (self.state.status == "succeeded" and not about_more)

    def as_hint(self) -> "Claim":
        """A reason to ask the API, with nothing in it to be believed."""
        return Claim(self.state, self.lookup, incidental=True, origin="sweep")

    @property
    def check_key(self) -> str:
        """Claims with one key share one call."""
        name = hashlib.sha256((self.state.best_key or "").encode()).hexdigest()[:32]
        return f"{'background/' if self.origin else ''}{self.lookup or self.state.kind}/{name}"

    def fingerprint(self, scope: str) -> str | None:
        """Equal for repeats. None if all it says is "look again", which is never a repeat."""
        state = self.state
        bare = state.status is None and self.nonce is None
        # A second partial refund reads just like the first.
        uncounted = state.status == "partially_refunded" and state.refunded_amount is None
        if self.outcome != "pending" or (state.version is None and (bare or uncounted)):
            return None
        return hashlib.sha256(msgspec.json.encode((scope, self))).hexdigest()[:32]


class WaitingClaim(Struct):
    id: int
    receipt: str | None
    claim: Claim
    since: float
    outcome: Outcome = "pending"
    fingerprint: str | None = None


class Reading(Struct, frozen=True):
    states: tuple[State, ...] = ()
    # Why it says less than was asked, and the source's setting that may cure that.
    problem: str | None = None
    setting: str | None = None
    unreadable: bool = False
    api_failed: bool = False
    # Something is still to come, though every state in it is final, or there is none yet.
    incomplete: bool = False
    # Something in the answer that should not be possible.
    mismatch: str | None = None
    # The id that the subject is kept under, where the API links the claimed one to it.
    known_as: str | None = None
    # How a subject ended if it was open, though the answer no longer shows that it ever existed.
    lapsed: tuple[State, ...] = ()
    # The thing exists, but is no live money of this merchant's. `problem` says why.
    ends: Literal["test", "ignored"] | None = None
