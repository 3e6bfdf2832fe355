"""Alerts as rows. Opening one also publishes it as an event."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import select

from gateway.model.alert import Alert
from gateway.model.event import Event, event_id
from gateway.model.event_data import AlertData
from gateway.model.times import format_time
from gateway.store import events
from gateway.store.among import among
from gateway.store.database import Record, Transaction
from gateway.store.ids import format_id, new_id, searchable
from gateway.store.tables import alert_cases, alerts

OPEN = alerts.c.closed_at.is_(None)


def raise_all(tx: Transaction, occurrences: Iterable[Alert]) -> None:
    by_key = defaultdict(list)
    for alert in occurrences:
        by_key[alert.key].append(alert)
    for key, group in by_key.items():
        latest, count = group[-1], sum(alert.count for alert in group)
        news = {"message": latest.message, "about": searchable(latest.about), "last_at": tx.now}
        update = alerts.update().where(alerts.c.key == key, OPEN).values(count=alerts.c.count + count, **news)
        id = tx.run(update.returning(alerts.c.id)).scalar()
        if id is None:
            id = new_id()
            scope = {"key": key, "type": latest.type, "source": latest.source, "consumer": latest.consumer}
            tx.run(alerts.insert(), id=id, count=count, opened_at=tx.now, **scope, **news)
            _announce(tx, format_id("alr", id), latest)
        _add_cases(tx, id, {searchable(alert.about) for alert in group if alert.about})


def all_open(tx: Transaction) -> Sequence[Record]:
    return tx.run(select(alerts).where(OPEN).order_by(alerts.c.key)).all()


def close(tx: Transaction, ids: Collection[int]) -> int:
    update = alerts.update().where(alerts.c.id.in_(ids), OPEN).values(closed_at=tx.now)
    closed = tx.run(update.returning(alerts.c.id, alerts.c.type)).all()
    tx.logs += [(logging.INFO, f"{type} closed", {"alert": format_id("alr", id)}) for id, type in closed]
    return len(closed)


def cases(tx: Transaction, id: int, limit: int) -> Sequence[str]:
    query = select(alert_cases.c.about).where(alert_cases.c.alert_id == id).order_by(alert_cases.c.about)
    return tx.run(query.limit(limit)).scalars().all()


def _add_cases(tx: Transaction, id: int, about: set[str | None]) -> None:
    if about:
        listed = select(alert_cases.c.about).where(
            alert_cases.c.alert_id == id, among(alert_cases.c.about, about)
        )
        tx.insert(alert_cases, [(id, name) for name in about.difference(tx.run(listed).scalars())])


def _announce(tx: Transaction, name: str, alert: Alert) -> None:
    data: AlertData = {
        "id": name,
        "status": "open",
        "message": alert.message,
        "consumer": alert.consumer,
        "about": alert.about,
    }
    event = Event(
        id=event_id(name),
        type=alert.type,
        timestamp=format_time(tx.now),
        source=alert.source,
        provider=None,
        subject=f"alert/{name}",
        sequence=1,
        confirmed_by=None,
        receipts=[],
        data=data,
    )
    events.publish(tx, [events.NewEvent(event)])
    scope = {key: value for key, value in (("source", alert.source), ("consumer", alert.consumer)) if value}
    tx.logs.append((logging.WARNING, alert.type, {"alert": name, "message": alert.message, **scope}))
