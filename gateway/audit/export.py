"""An evidence bundle: a signed zip, streamed a batch at a time."""

import hashlib
import io
import time
import zipfile
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.audit import keys, summary
from gateway.audit.bundle import KEY, MANIFEST, SIGNATURE, SUMS, Manifest
from gateway.audit.checkpoint import Checkpoint, checkpoint
from gateway.audit.lines import Lines
from gateway.audit.signatures import Signatures
from gateway.config.settings import Config
from gateway.errors import BadRequest, NotFound
from gateway.model.times import format_time
from gateway.operations.paging import window
from gateway.operations.public_keys import refresh_once
from gateway.operations.sources import require_known_source
from gateway.providers.provider import Provider
from gateway.store import actions, evidence, seals
from gateway.store.database import Record, Store, Transaction
from gateway.store.ids import format_id

# A zip's directory is kept in memory, so a larger bundle has its bodies only inside receipts.jsonl.
MOST_BODY_FILES = 2000

# Takes a batch of records, and returns their part of a file.
Render = Callable[[Transaction, Sequence[Record]], bytes]


class Selection(Struct, frozen=True):
    q: str | None = None
    source: str | None = None
    since: str | None = None
    until: str | None = None


class _Pipe(io.RawIOBase):
    """It can't seek, so zipfile writes each size after its data."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self.chunks = self.chunks, []
        return b"".join(chunks)


async def begin(store: Store, config: Config[Provider], selection: Selection, actor: str) -> "Export":
    """Whatever can be refused is refused here, before the first byte."""
    if bool(selection.q) == bool(selection.since or selection.until):
        raise BadRequest("q: name one payment, or else give a period with since or until")
    span = window(selection.source, selection.since, selection.until, limit=1)
    await store.read(require_known_source, selection.source)
    if selection.q:
        scope = await store.read(evidence.about, selection.q.strip())
        if not any(scope.ids.values()):
            raise NotFound("q: nothing has that id")
    else:
        scope = evidence.Scope(replace(span, until=min(span.until or time.time(), time.time())), {})
    await refresh_once(config.sources.values())
    await store.write(actions.record_action, actor, "audit export", selection)
    return Export(store, config, selection, scope, await checkpoint(store, config.audit.key_file), actor)


class Export:
    def __init__(
        self,
        store: Store,
        config: Config[Provider],
        selection: Selection,
        scope: evidence.Scope,
        head: Checkpoint,
        actor: str,
    ) -> None:
        self._store, self._scope = store, scope
        self._key = keys.signing_key(config.audit.key_file)
        self._lines = Lines(Signatures(config.sources.values()))
        self.counts = self._lines.counts
        self.manifest = Manifest(1, format_time(time.time()), actor, msgspec.to_builtins(selection), {}, head)
        self._sums: dict[str, str] = {}
        self._pipe = _Pipe()
        self._zip = zipfile.ZipFile(self._pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1)

    async def chunks(self) -> AsyncIterator[bytes]:
        files: list[tuple[str, seals.Kind, bytes, Render]] = [
            ("summary.csv", seals.EVENT, summary.header(), lambda _, rows: summary.rows(rows)),
            ("receipts.jsonl", seals.RECEIPT, b"", self._lines.receipts),
            ("readings.jsonl", seals.READING, b"", self._lines.readings),
            ("events.jsonl", seals.EVENT, b"", self._lines.events),
            ("attempts.jsonl", seals.EVENT, b"", self._lines.attempts),
        ]
        for name, kind, opening, render in files:
            with self._zip.open(name, "w", force_zip64=True) as member:
                digest = hashlib.sha256(opening)
                member.write(opening)
                async for content in self._batches(kind, render):
                    digest.update(content)
                    member.write(content)
                    yield self._pipe.drain()
            self._sums[name] = digest.hexdigest()
        if self.counts["receipts"] <= MOST_BODY_FILES:
            async for _ in self._batches(seals.RECEIPT, self._add_bodies):
                yield self._pipe.drain()
        self._finish()
        yield self._pipe.drain()

    async def _batches(self, kind: seals.Kind, render: Render) -> AsyncIterator[bytes]:
        def next_batch(tx: Transaction, after: int) -> tuple[int | None, bytes]:
            rows, last = evidence.batch(tx, self._scope, kind, after)
            return last, render(tx, rows)

        after: int | None = 0
        while after is not None:
            after, content = await self._store.read(next_batch, after)
            yield content

    def _finish(self) -> None:
        self.manifest.counts = dict(self.counts)
        self._add(MANIFEST, msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n")
        self._add(KEY, keys.as_pem(self._key.public_key()))
        sums = "".join(f"{digest}  {name}\n" for name, digest in self._sums.items()).encode()
        self._add(SUMS, sums)
        self._add(SIGNATURE, self._key.sign(sums))
        self._zip.close()

    def _add(self, name: str, content: bytes) -> None:
        self._zip.writestr(name, content)
        self._sums[name] = hashlib.sha256(content).hexdigest()

    def _add_bodies(self, tx: Transaction, rows: Sequence[Record]) -> bytes:
        for row in rows:
            self._add(f"bodies/{format_id('rcp', row[0])}", row.body)
        return b""
