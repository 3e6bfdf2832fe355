"""When a subject is looked at again with no webhook to prompt it."""

from msgspec import Struct

from gateway.model.state import State

LONGEST_WAIT = 86400.0
POLL_OPEN_FOR = 30 * 86400.0
OPEN = ("pending", "processing", "authorised", "opened", "defended")


class Polling(Struct, frozen=True):
    open_after: float | None = None
    settled: tuple[float, ...] = ()

    def next_at(self, state: State, quiet_since: float, now: float, incomplete: bool = False) -> float | None:
        """The times are fixed from `quiet_since`, so a look that finds nothing moves none of them."""
        if state.settled:
            later = (quiet_since + age for age in self.settled if quiet_since + age > now)
            return None if state.status == "refunded" else min(later, default=None)
        if not self.open_after or not (incomplete or state.status in OPEN):
            return None
        age = self.open_after
        while quiet_since + age <= now and age <= POLL_OPEN_FOR:
            age += min(age, LONGEST_WAIT)
        return quiet_since + age if age <= POLL_OPEN_FOR else None
