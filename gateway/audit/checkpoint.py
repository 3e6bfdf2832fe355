"""A signed statement of where the chain stood, to keep elsewhere."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gateway.audit import keys
from gateway.errors import GatewayError
from gateway.model.times import format_time
from gateway.operations.chain import chain
from gateway.pipeline.upkeep import chain_all
from gateway.store.database import Store, Transaction


class Checkpoint(Struct, frozen=True):
    # How many seals the chain had, and its last link.
    position: int
    head: str
    at: str
    public_key: str
    signature: str = ""

    @property
    def statement(self) -> bytes:
        return f"gateway checkpoint 1\n{self.position}\n{self.head}\n{self.at}\n".encode()

    def require_signed_by(self, key: str) -> None:
        trusted = keys.public_key(key)
        if keys.name_of(trusted) != self.public_key:
            raise GatewayError(
                "the checkpoint is signed with another key; if that one was yours, give it as --key"
            )
        try:
            signature = bytes.fromhex(self.signature)
        except ValueError:
            signature = b""
        if not keys.is_signed(trusted, signature, self.statement):
            raise GatewayError("the checkpoint was changed after it was signed")


async def checkpoint(store: Store, key_file: Path) -> Checkpoint:
    key = keys.signing_key(key_file)

    def sign(tx: Transaction) -> Checkpoint:
        end = chain(tx)
        unsigned = Checkpoint(end.position, end.head, format_time(tx.now), keys.name_of(key.public_key()))
        return replace(unsigned, signature=key.sign(unsigned.statement).hex())

    await chain_all(store)
    return await store.read(sign)
