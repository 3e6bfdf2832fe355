"""Removing a person's data wherever it is stored, so that the chain still verifies."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from gateway.errors import BadRequest
from gateway.model.person import Person
from gateway.pipeline.upkeep import chain_all
from gateway.store import actions, erasure
from gateway.store.database import Store
from gateway.store.ids import format_id


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    document: str
    # Such as the number of the person's request. It goes on record, and the document doesn't.
    reference: str | None = None
    dry_run: bool = False


class Erased(Struct):
    # By table.
    counts: dict[str, int]
    # Receipts that were left, as they have yet to be read: erasing them would lose a payment.
    unprocessed: int
    dry_run: bool
    action: str | None


async def erase(
    store: Store, request: Request, actor: str, progress: Callable[[int], None] = lambda _: None
) -> Erased:
    try:
        person = Person(request.document)
    except ValueError as error:
        raise BadRequest(f"document: {error}") from None
    reference = person.blot(request.reference or "")
    if len(reference) > 200 or not reference.isprintable():
        raise BadRequest("reference: use up to 200 printable characters")
    cause = (
        None if request.dry_run else await store.write(actions.record_action, actor, actions.ERASE, reference)
    )
    job, counts, scanned = erasure.Erasure(person), Counter[str](), 0
    for place in erasure.PLACES:
        after = None
        # The search holds no lock, and each write is of what one batch found.
        while found := await store.read(job.search, place, after):
            after, keys, count = found
            if keys:
                counts[place.name] += len(keys)
                if cause:
                    await store.write(job.rewrite, place, keys, cause)
            progress(scanned := scanned + count)
    if cause:
        await store.write(job.drop_cases)
        await chain_all(store)
        await store.backend.forget_overwritten()
    return Erased(dict(counts), job.unprocessed, request.dry_run, format_id("act", cause) if cause else None)
