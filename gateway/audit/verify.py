"""Walks the chain, and names the first record that was changed, removed, inserted or moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import Struct

from gateway.audit import keys
from gateway.audit.checkpoint import Checkpoint
from gateway.audit.signatures import Signatures
from gateway.config.settings import Config
from gateway.errors import GatewayError
from gateway.model.times import format_time
from gateway.operations.public_keys import refresh_once
from gateway.providers.provider import Provider
from gateway.store import actions, seals
from gateway.store.database import Record, Store, Transaction
from gateway.store.ids import time_of
from gateway.store.retention import Pruned
from gateway.store.seals import KINDS, PRUNED, RECEIPT, REWRITTEN, Entry, Kind

SEALS_AT_ONCE = 100
RECORDS_AT_ONCE = 250

# Takes how many more seals are done, and how many there are.
Progress = Callable[[int, int], None]


class Verdict(Struct):
    # None if all is intact.
    problem: str | None
    # By kind.
    records: dict[str, int]
    signatures: dict[str, int]
    # The fingerprints of secrets that receipts were signed with, and that the configuration lacks.
    missing_secrets: list[str]
    pruned: int
    rewritten: int
    position: int
    head: str


class _Broken(Exception):
    pass


async def verify(
    config: Config[Provider],
    checkpoint: Checkpoint | None,
    key: str | None,
    progress: Progress = lambda *_: None,
) -> Verdict:
    if checkpoint:
        if not (key or config.audit.key_file.exists()):
            raise GatewayError(
                f"there is no {config.audit.key_file} to check the checkpoint with; give --key"
            )
        checkpoint.require_signed_by(
            key or keys.name_of(keys.signing_key(config.audit.key_file).public_key())
        )
    await refresh_once(config.sources.values())
    # A store of its own, with no limit on how long its one snapshot lasts.
    async with Store(config.database.url) as store:
        return await store.read(
            lambda tx: _Walk(tx, Signatures(config.sources.values()), checkpoint, progress).run()
        )


class _Walk:
    def __init__(
        self, tx: Transaction, signatures: Signatures, checkpoint: Checkpoint | None, progress: Progress
    ) -> None:
        self.tx, self.signatures, self.checkpoint, self.progress = tx, signatures, checkpoint, progress
        self.position, self.link = 0, seals.GENESIS
        self.counts: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()
        self.missing_secrets: set[str] = set()
        self.pruned = self.pruned_sum = self.rewritten = 0
        # These are sealed themselves, so the walk catches a forged one too.
        self.erasures: set[int] = set()
        self.allowed = Pruned(0, 0, "0")
        self.rewrites = seals.rewrites(tx)

    def run(self) -> Verdict:
        problem = None
        try:
            self.read_allowances()
            self.walk()
            self.check_totals()
        except _Broken as broken:
            problem = str(broken)
        found = dict(self.counts), dict(self.findings), sorted(self.missing_secrets)
        return Verdict(problem, *found, self.pruned, self.rewritten, self.position, self.link.hex())

    def read_allowances(self) -> None:
        for action in actions.named(self.tx, actions.ERASE, actions.PRUNE):
            if action.action == actions.ERASE:
                self.erasures.add(action.id)
                continue
            try:
                batch, so_far = msgspec.json.decode(action.target, type=Pruned), self.allowed
                total = (int(so_far.checksum, 16) + int(batch.checksum, 16)) % 2**256
            except (ValueError, msgspec.DecodeError):
                raise _Broken(f"{seals.ACTION.label(action.id)} was changed") from None
            self.allowed = Pruned(
                max(so_far.before, batch.before), so_far.records + batch.records, f"{total:x}"
            )

    def walk(self) -> None:
        total = last.position if (last := seals.head(self.tx)) else 0
        while batch := seals.chained(self.tx, self.position, SEALS_AT_ONCE):
            self.check_batch(batch)
            self.progress(len(batch), total)
        if self.checkpoint and self.position < self.checkpoint.position:
            raise _Broken(f"the chain was cut short, to {self.position} seals of {self.checkpoint.position}")
        after = 0
        while batch := seals.unchained(self.tx, SEALS_AT_ONCE, after):
            self.check_batch(batch)
            after = batch[-1].id

    def check_batch(self, batch: Sequence[Record]) -> None:
        for group in _groups(batch):
            wanted = defaultdict(list)
            for _, kind, entry in group:
                wanted[kind.name].append(entry.id)
            stored = {
                (name, row[0]): row
                for name, ids in wanted.items()
                for row in seals.records(self.tx, KINDS[name], ids)
            }
            for seal, kind, entry in group:
                if seal.position is not None and seal.position != self.position:
                    self.check_link(seal, kind.label(entry.id))
                self.check_record(seal, kind, entry, stored.get((kind.name, entry.id)))

    def check_link(self, seal: Record, first: str) -> None:
        if seal.position != self.position + 1:
            raise _Broken(f"the records sealed just before {first} were removed, with their seal")
        link = seals.link(self.link, seal, seal.position, seal.chained_at)
        if link != seal.link:
            raise _Broken(f"{first} was moved in the chain, or its seal was changed")
        self.position, self.link = seal.position, link
        if (
            self.checkpoint
            and self.checkpoint.position == self.position
            and self.checkpoint.head != link.hex()
        ):
            raise _Broken(
                f"the chain was rewritten: at seal {self.position} it is not what the checkpoint says"
            )

    def check_record(self, seal: Record, kind: Kind, entry: Entry, row: Record | None) -> None:
        if entry.salt in (PRUNED, REWRITTEN):
            return self.check_released(seal, kind, entry, row)
        if row is None:
            raise _Broken(f"{kind.label(entry.id)} was removed")
        if row[-1] != seal.id or seals.digest(entry.salt, row[:-1]) != entry.digest:
            raise _Broken(f"{_label(kind, row)} was changed{' or moved' if kind is seals.EVENT else ''}")
        if seal.cause is not None and seal.cause not in self.erasures:
            raise _Broken(f"{_label(kind, row)} was changed, by no erasure that is on record")
        self.counts[kind.name] += 1
        if kind is RECEIPT:
            self.findings[finding := self.signatures.check(row)] += 1
            if finding == "secret_not_configured":
                self.missing_secrets.add(row.secret_fingerprint)
            elif finding == "invalid":
                raise _Broken(
                    f"{_label(kind, row)} doesn't bear its provider's signature, as the source now defines it"
                )
        return None

    def check_released(self, seal: Record, kind: Kind, entry: Entry, row: Record | None) -> None:
        """Its salt is gone, which only an erasure or a pruning may cause."""
        if entry.salt == REWRITTEN:
            if self.rewrites.get((kind.name, entry.id), seal.id) == seal.id:
                raise _Broken(f"{kind.label(entry.id)} was {'changed' if row else 'removed'}")
            self.rewritten += 1
        elif row is not None:
            raise _Broken(f"{_label(kind, row)} was changed")
        elif (
            seal.cause is None
            and time_of(seal.id if kind is seals.EVENT else entry.id) > self.allowed.before + 60
        ):
            raise _Broken(f"{kind.label(entry.id)} was removed")
        else:
            self.pruned_sum += int.from_bytes(entry.digest)
            self.pruned += 1

    def check_totals(self) -> None:
        for kind in KINDS.values():
            if seals.count_sealed(self.tx, kind) != self.counts[kind.name]:
                raise _Broken(f"{self.first_unsealed(kind)} was inserted")
        if self.pruned_sum % 2**256 != int(self.allowed.checksum, 16):
            more = self.pruned - self.allowed.records
            raise _Broken(
                f"{more} records from before {format_time(self.allowed.before)} were removed, not pruned"
            )

    def first_unsealed(self, kind: Kind) -> str:
        after = -(2**63)
        while rows := seals.records_after(self.tx, kind, after, RECORDS_AT_ONCE, *seals.must_be_sealed(kind)):
            for row, state in zip(rows, seals.states(self.tx, rows), strict=True):
                if state != "intact":
                    return _label(kind, row)
            after = rows[-1][0]
        return f"a {kind.name}"


def _groups(batch: Sequence[Record]) -> Iterator[list[tuple[Record, Kind, Entry]]]:
    for seal in batch:
        if not seals.is_well_formed(seal):
            raise _Broken(f"seal number {seal.position} is damaged")
    listed = [(seal, KINDS[seal.kind], entry) for seal in batch for entry in seals.entries(seal)]
    for start in range(0, len(listed), RECORDS_AT_ONCE):
        yield listed[start : start + RECORDS_AT_ONCE]


def _label(kind: Kind, row: Record) -> str:
    return kind.label(row[0]) + (f" ({row.id})" if kind is seals.EVENT else "")
