"""Whether a claim is answered, and if not, when to ask again."""

from collections.abc import Sequence

from gateway.model.claim import Claim, Outcome
from gateway.model.state import State
from gateway.model.subject import Subject

FIRST_WAIT = 0.4
LONGEST_WAIT = 30.0
LONGEST_UNCONFIRMED_WAIT = 3600.0
ASK_ON_FOR = 7 * 86400.0
# For so long, an API that shows no change may only be behind a webhook that has no status.
LAG = 3.0


def is_ahead(claimed: State, subject: Subject) -> bool:
    """Does the claim say something that the API has not shown yet?"""
    if claimed.status is None:
        return False
    known = subject.state
    order = claimed.compare_version(known)
    if order > 0:
        return subject.after(claimed).is_news_after(known)
    # A later version outdates a claim, but "paid" is never dismissed unless the API once agreed.
    never_settled = subject.inherited is None
    return claimed.progress > known.progress and (order == 0 or (claimed.settled and never_settled))


def outcome_without_news(claim: Claim, known: State) -> Outcome:
    status = claim.signed_facts and claim.signed_facts.status
    behind = claim.state.status and claim.state.rank < known.rank
    if claim.signed_return or status == known.status:
        behind = False
    return "stale" if behind or claim.state.compare_version(known) < 0 else "duplicate"


def next_look(waiting_since: Sequence[float], within: float, now: float, api_failed: bool) -> float | None:
    """At half the newest claim's age, and at each claim's deadline."""
    age = now - max(waiting_since)
    if age > within + ASK_ON_FOR and not api_failed:
        return None
    wait = min(max(age / 2, FIRST_WAIT), LONGEST_WAIT if age < within else LONGEST_UNCONFIRMED_WAIT)
    return min([now + wait, *(since + within for since in waiting_since if since + within > now)])
