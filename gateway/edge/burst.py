"""Under a burst of webhooks, acknowledging goes first: the node's other processes hold their writes."""

import asyncio
import math
import mmap
import time

# With this many senders waiting, it is a burst, until so long passes without.
SENDERS = 16
GAP = 0.04
# No write is held for longer.
LONGEST_HOLD = 1.5


class Burst:
    def __init__(self) -> None:
        # In shared memory, so that forked processes see it.
        self._until = memoryview(mmap.mmap(-1, 8)).cast("d")

    def commit_begins(self, senders: int) -> None:
        """The burst lasts while the edge waits for its turn, or each slow write would let in the next."""
        if senders >= SENDERS:
            self._until[0] = math.inf

    def commit_ends(self, senders: int) -> None:
        if senders >= SENDERS:
            self._until[0] = time.monotonic() + GAP

    async def let_pass(self) -> None:
        deadline = time.monotonic() + LONGEST_HOLD
        while (left := min(self._until[0], deadline) - time.monotonic()) > 0:
            await asyncio.sleep(min(left, GAP) + 0.001)
