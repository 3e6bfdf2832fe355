"""The background lane: it asks about what polls, sweeps and watches name, after the webhooks' claims."""

from collections.abc import Sequence

from gateway.model.decision import Policy
from gateway.pipeline.confirm import BATCH, Confirm
from gateway.providers.api import ApiClient
from gateway.providers.provider import Provider
from gateway.store import checks, claims, subjects
from gateway.store.database import Store, Transaction

CONCURRENCY = 16


class Background(Confirm):
    def __init__(
        self, store: Store, source: Provider, policy: Policy, api: ApiClient, polled: Sequence[str] = ()
    ) -> None:
        """`polled` names the sources whose subjects this one looks after."""
        self.polled = polled
        super().__init__(store, source, policy, api, checks.Via.BACKGROUND)
        self.queue.next_due += [subjects.next_poll(name) for name in polled]

    def limits(self, api: ApiClient) -> tuple[int, int]:
        rate = api.background_rate
        return min(api.settings.concurrency, CONCURRENCY), min(BATCH, int(rate) + 1) if rate else BATCH

    def supply(self, tx: Transaction, room: int) -> None:
        """Only as many as can be asked soon, so that a backlog of polls keeps no watch waiting."""
        for name in self.polled:
            due = subjects.take_due(tx, name, self.policy.polling, room)
            claims.add_hints(tx, self.source.name, self.source.scope, [subject.question for subject in due])
