"""A signed statement of where the chain stood, to keep elsewhere."""

from pathlib import Path

from msgspec import Struct

from gateway.audit import keys
from gateway.errors import GatewayError
from gateway.model.times import format_time
from gateway.pipeline.upkeep import chain_all
from gateway.store import seals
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
        position, link = last[:2] if (last := seals.head(tx)) else (0, seals.GENESIS)
        fields = position, link.hex(), format_time(tx.now), keys.name_of(key.public_key())
        return Checkpoint(*fields, key.sign(Checkpoint(*fields).statement).hex())

    await chain_all(store)
    return await store.read(sign)
