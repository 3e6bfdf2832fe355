"""Waiting for an event, but only so long."""

import asyncio
from contextlib import suppress


async def wait_up_to(seconds: float, event: asyncio.Event) -> None:
    # Not asyncio.wait_for: before Python 3.12, it loses a cancellation that comes with the event.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
