"""Small writes that share a commit, so that a crowd of them takes one turn from the workers, not one each."""

import asyncio
from collections.abc import Callable

from gateway.errors import BadRequest
from gateway.store.database import Store, Transaction

LARGEST_GROUP = 200

# If it raises BadRequest, it does so before it writes.
Write = Callable[[Transaction], None]


class Together:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[tuple[Write, asyncio.Future[Exception | None]]] = []
        self._committing: asyncio.Task[None] | None = None

    async def write(self, write: Write) -> None:
        self._waiting.append((write, done := asyncio.get_running_loop().create_future()))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        if error := await asyncio.shield(done):
            raise error

    async def _commit_all(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:LARGEST_GROUP], self._waiting[LARGEST_GROUP:]
            try:
                errors = await self._store.write(_each, [write for write, _ in group])
            except Exception as error:
                errors = [error] * len(group)
            for (_, done), failure in zip(group, errors, strict=True):
                done.set_result(failure)
        self._committing = None


def _each(tx: Transaction, writes: list[Write]) -> list[Exception | None]:
    errors: list[Exception | None] = []
    for write in writes:
        try:
            write(tx)
            errors.append(None)
        except BadRequest as error:
            errors.append(error)
    return errors
