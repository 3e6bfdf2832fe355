import asyncio

from gateway.errors import BadRequest
from gateway.store import roster
from gateway.store.together import Together


async def test_writes_that_wait_share_a_commit_and_a_bad_one_spoils_no_other(store):
    together, transactions = Together(store), set()

    def good(tx):
        transactions.add(tx)
        roster.count(tx, "probes")

    def bad(tx):
        raise BadRequest("no")

    results = await asyncio.gather(*map(together.write, [good, bad, *[good] * 99]), return_exceptions=True)
    assert [at for at, result in enumerate(results) if result] == [1]
    assert (len(transactions), await store.write(roster.count, "probes")) == (1, 101)
