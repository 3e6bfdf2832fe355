import asyncio

from gateway.edge.burst import GAP, SENDERS, Burst


async def test_writes_are_held_for_as_long_as_a_crowd_waits_for_its_commit():
    (burst := Burst()).commit_begins(SENDERS)
    passing = asyncio.create_task(burst.let_pass())
    await asyncio.sleep(3 * GAP)
    assert not passing.done()
    burst.commit_ends(SENDERS)
    await passing


async def test_a_few_senders_hold_nothing():
    (burst := Burst()).commit_begins(SENDERS - 1)
    passing = asyncio.create_task(burst.let_pass())
    await asyncio.sleep(0)
    assert passing.done()
