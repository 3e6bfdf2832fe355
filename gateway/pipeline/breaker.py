"""Notices that a provider or a consumer fails everything, so that it is only probed."""

import time
from enum import Enum

from gateway.store.queue import BULK, FRESH, RETRY

FAILURES_IN_A_ROW = 10
LONGEST_PROBE_WAIT = 30.0


class Health(Enum):
    OK = "ok"
    # It may be only this subject.
    FAILED = "failed"
    # Nothing else would get through either.
    AWAY = "away"


class Breaker:
    def __init__(self, first_wait: float) -> None:
        self._first_wait = first_wait
        self._failures = 0
        self._away = False
        self._down_since: float | None = None
        self._probed_at = self._untried_at = 0.0
        # It may have been down before this process began.
        self._has_answered = False
        self.recovered = False

    @property
    def down(self) -> bool:
        return self._down_since is not None

    def note(self, health: Health, first_try: bool) -> None:
        if health is Health.OK:
            self.recovered |= self.down or not self._has_answered
            self._failures, self._down_since, self._has_answered = 0, None, True
            return
        # Retries don't count: one stuck subject must not look like an outage.
        self._failures += first_try
        self._away = health is Health.AWAY
        self._probed_at = time.monotonic()
        if first_try:
            self._untried_at = self._probed_at
        if not self.down and (self._away or self._failures >= FAILURES_IN_A_ROW):
            self._down_since = self._probed_at

    def probe_priorities(self) -> tuple[int, ...]:
        """What may be tried now, while down."""
        now = time.monotonic()
        wait = max(self._first_wait, min((now - (self._down_since or now)) / 4, LONGEST_PROBE_WAIT))
        if now - self._probed_at >= wait:
            return FRESH, RETRY, BULK
        # It does answer, so a subject that was never tried may well get through.
        wait = min(min(self._first_wait, 1) * self._failures / FAILURES_IN_A_ROW, LONGEST_PROBE_WAIT)
        return (FRESH,) if not self._away and now - self._untried_at >= wait else ()
