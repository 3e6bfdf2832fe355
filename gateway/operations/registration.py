"""Setting up the provider's side, and testing it."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from gateway.config import file
from gateway.config.settings import Config
from gateway.config.values import is_loopback, url
from gateway.errors import BadRequest, GatewayError
from gateway.operations.receipts import ReceiptSummary, summarize
from gateway.operations.sources import connected
from gateway.providers.provider import Provider
from gateway.providers.registrar import Change, KeepSecret, Registrations, Wanted
from gateway.store import records
from gateway.store.database import Store, Transaction

# Is shown the changes, and says whether to make them. It puts a yes on record first.
Approve = Callable[[list[Change]], Awaitable[bool]]


class Plan(Struct):
    changes: list[Change] = []
    applied: bool = False
    # Where a secret that the provider gave was written.
    secret_file: str | None = None
    notes: list[str] = []


async def registrations(source: Provider) -> Registrations:
    if source.PORTAL_STEPS:
        return Registrations(notes=[f"{_by_hand(source)}; look in its portal."])
    async with connected(source) as api:
        return await source.registrar(api).registrations()


async def register(
    config: Config[Provider],
    source: Provider,
    wanted: Wanted,
    approve: Approve,
    secret_file: Path | None = None,
) -> Plan:
    wanted = replace(wanted, url=_webhook_url(source, wanted))
    if source.PORTAL_STEPS:
        steps = [
            f"{number}. {step.format(url=wanted.url)}" for number, step in enumerate(source.PORTAL_STEPS, 1)
        ]
        return Plan(notes=[f"{_by_hand(source)}, so nothing was changed. Do it by hand:", *steps])
    async with connected(source) as api:
        registrar = source.registrar(api)
        plan = Plan(await registrar.plan(wanted))
        if plan.changes and await approve(plan.changes):
            with _secret_keeper(secret_file or _new_secret_file(config, source), plan) as keep:
                await registrar.register(wanted, keep)
            plan.applied = True
        try:
            plan.notes = (await registrar.registrations()).notes if plan.applied or not plan.changes else []
        except Exception as error:
            plan.notes = [f"It could not be read back: {error}"]
        if not plan.changes:
            plan.notes.insert(0, "Nothing needs to change.")
    if not (source.secrets or plan.secret_file):
        plan.notes.append("This source has no secret. If yours is lost, register with --regenerate-secret.")
    return plan


async def remove(source: Provider, target: str | None, approve: Approve) -> Plan:
    if source.PORTAL_STEPS:
        return Plan(notes=[f"{_by_hand(source)}; remove the webhook's URL in its portal."])
    async with connected(source) as api:
        registrar = source.registrar(api)
        plan = Plan(await registrar.plan_removal(target))
        if plan.changes and await approve(plan.changes):
            await registrar.remove(plan.changes)
            plan.applied = True
    return plan


async def test(store: Store, source: Provider, wait: float, tell: Callable[[str], None]) -> ReceiptSummary:
    """Passes only when the provider's test has come through the edge."""
    marker, began = f"gateway-test-{secrets.token_hex(8)}", time.time()
    if source.TEST_STEPS:
        tell(source.TEST_STEPS)
    elif source.PORTAL_STEPS:
        raise GatewayError(
            f"{source.provider} sends no test; make a small payment, and follow it with `gateway trace`"
        )
    else:
        async with connected(source) as api:
            await source.registrar(api).send_test(marker)
    while time.time() < began + wait:
        if found := await store.read(_find_test, source, began, marker):
            if found.outcome == "rejected":
                raise GatewayError(f"the test came, and was rejected: {found.reason}")
            return found
        await asyncio.sleep(0.2)
    raise GatewayError(
        f"no test came within {wait:g} s; is the gateway running, and does the registered URL reach it?"
        f" `gateway sources list {source.name}` shows that URL"
    )


def _by_hand(source: Provider) -> str:
    return f"The gateway has no API call for this at {source.provider}"


def _find_test(tx: Transaction, source: Provider, since: float, marker: str) -> ReceiptSummary | None:
    recent = records.Window(source.name, since, None, None, 1000)
    if source.TEST_STEPS:
        return next(map(summarize, records.list_receipts(tx, recent, "test")), None)
    return next(map(summarize, records.list_receipts(tx, recent, None, holding=marker.encode())), None)


def _webhook_url(source: Provider, wanted: Wanted) -> str:
    try:
        parts = urlsplit(url(wanted.url, Path()) if "://" in wanted.url[:8] else "")
    except ValueError as error:
        raise BadRequest(f"url: {error}") from None
    if not parts.scheme:
        raise BadRequest('url: write the gateway\'s public URL, such as "https://pay.example.com"')
    in_sandbox = (
        is_loopback(parts.hostname) and source.api and is_loopback(urlsplit(source.api.base_url).hostname)
    )
    if parts.scheme != "https" and not (wanted.allow_insecure or in_sandbox):
        raise BadRequest("url: webhooks hold payers' details, so use https://, or say --allow-insecure")
    return (parts if parts.path.strip("/") else parts._replace(path=f"/webhooks/{source.name}")).geturl()


def _new_secret_file(config: Config[Provider], source: Provider) -> Path:
    """One that the configuration is waiting for, or else a new name beside it."""
    names = (f"{source.name}.secret", f"{source.name}-{secrets.token_hex(4)}.secret")
    candidates = (*file.secret_files(config.path, source.name), *map(config.path.with_name, names))
    return next(path for path in candidates if not path.exists())


@contextmanager
def _secret_keeper(path: Path, plan: Plan) -> Iterator[KeepSecret]:
    """The file and its room on disk come first: the provider may show a secret only once."""
    try:
        handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_SYNC, 0o600)
    except OSError as error:
        raise GatewayError(
            f"can't create {path} for the secret ({error.strerror}); nothing was changed"
        ) from None

    def keep(secret: str) -> None:
        os.ftruncate(handle, os.pwrite(handle, secret.encode() + b"\n", 0))
        plan.secret_file = str(path)

    try:
        os.write(handle, b" " * 512)
        yield keep
    except Exception as error:
        if plan.secret_file:
            raise GatewayError(f"the new secret is in {path}, but then: {error}") from None
        raise
    finally:
        os.close(handle)
        if not plan.secret_file:
            path.unlink()
