import asyncio
import hashlib

from gateway.pipeline.upkeep import chain_all
from gateway.store import actions, schema, seals
from gateway.store.database import Store


def test_what_is_hashed_never_changes():
    packed = bytes.fromhex("96 01 cb3ff8000000000000 a2c3a9 c40100 c0 c2")
    assert (
        seals.digest(b"salt", (1, 1.5, "é", b"\0", None, False)) == hashlib.sha256(b"salt" + packed).digest()
    )


async def test_nodes_that_seal_at_once_make_one_chain(postgres):
    async def node():
        async with Store(url) as store:
            for _ in range(20):
                await store.write(actions.record_action, "someone", "did", "something")
                await chain_all(store)

    async with Store(url := postgres.new_database()) as store:
        await store.write(schema.migrate)
        await asyncio.gather(node(), node(), node())
        chain, link = await store.read(seals.chained, 0, 100), seals.GENESIS
    for position, seal in enumerate(chain, 1):
        assert seal.link == (link := seals.link(link, seal, position, seal.chained_at))
    assert len(chain) == 60
