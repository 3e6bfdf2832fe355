"""Holds a run to the seven promises. It sees only what was seen from outside, and uses no gateway code."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Run:
    # The providers' final truth, as (stand-in, payment).
    payments: list
    # How many 200s each body got, by its digest.
    acknowledged: Counter
    # The ids of the payments that a signed webhook wrongly called paid.
    lied_about: set
    # The ids of those that no webhook or watch named. Only a sweep can find them.
    unheard_of: set
    # By consumer: the bodies that it took, in order.
    received: dict
    # From the admin API.
    receipts: list
    unconfirmed: set
    alerts: list


def violations(run):
    """By promise."""
    found = defaultdict(list)
    for promise, problem in (*stored(run), *accounted_for(run)):
        found[promise].append(problem)
    for consumer, bodies in run.received.items():
        by_subject, problems = first_arrivals(bodies)
        for stand_in, payment in run.payments:
            heard = any(by_subject[name] for name in (stand_in.subject(payment), *stand_in.truth(payment)))
            if heard or payment.id not in run.unheard_of or stand_in.TRAITS.sweep_finds(payment):
                problems += [*money(stand_in, payment, by_subject), *news(stand_in, payment, by_subject)]
        for promise, problem in problems:
            found[promise].append(f"{consumer}: {problem}")
    return dict(sorted(found.items()))


def stored(run):
    kept = Counter(each["body_sha256"] for each in run.receipts if each["outcome"] != "rejected")
    for digest in run.acknowledged - kept:
        yield 1, f"the body {digest} got more 200s than it has receipts"


def accounted_for(run):
    for each in run.receipts:
        if each["outcome"] in ("pending", "unrecognized"):
            yield 7, f"{each['id']} is {each['outcome']}: {each['reason']}"
    for id in run.unconfirmed - run.lied_about:
        yield 7, f"a true webhook about {id} is still unconfirmed"
    for id in run.lied_about - run.unconfirmed:
        yield 7, f"a lie about {id} is not marked as unconfirmed"
    open_alerts = {alert["type"] for alert in run.alerts}
    if run.lied_about and "alert.unconfirmed" not in open_alerts:
        yield 7, "no alert tells of the lies"
    for type in open_alerts & {"alert.internal", "alert.mismatch", "alert.reversed", "alert.amount_unknown"}:
        yield 7, f"{type} is open, though nothing called for it"


def first_arrivals(bodies):
    """As a consumer that deduplicates on the id sees them."""
    by_subject, by_id, problems = defaultdict(list), {}, []
    for body in bodies:
        event = json.loads(body)
        if event["id"] not in by_id:
            (events := by_subject[event["subject"]]).append(event)
            if event["sequence"] != len(events):
                problems.append(
                    (6, f"{event['subject']}: event {event['sequence']} came as number {len(events)}")
                )
        if by_id.setdefault(event["id"], body) != body:
            problems.append((6, f"{event['id']} came with two bodies"))
    return by_subject, problems


def money(stand_in, payment, by_subject):
    name, paid, provider = stand_in.subject(payment), payment.status == "paid", stand_in.source.provider
    releases = [event for event in by_subject[name] if event["type"].endswith(".succeeded")]
    for event in releases:
        if not paid or event["data"]["amount"] != f"{payment.amount:.2f}" or event["confirmed_by"] != "api":
            yield 2, f"{name} was released without the API's word"
    if len(releases) > 1:
        yield 3, f"{name} was released {len(releases)} times"
    if paid and payment.refunded < payment.amount and not releases:
        yield 3, f"{name} ({provider}) was never released"
    due = (payment.amount - payment.refunded) * paid * (-1 if payment.payout else 1)
    if (
        booked := sum(Decimal(event["data"]["balance_change"] or "NaN") for event in by_subject[name])
    ) != due:
        yield 4, f"{name} ({provider}) is booked at {booked}, not {due}"


def news(stand_in, payment, by_subject):
    for name, truth in stand_in.truth(payment).items():
        last = by_subject[name][-1]["data"] if by_subject[name] else {}
        if (seen := {key: last.get(key) for key in truth}) != truth:
            yield 5, f"{name} ({stand_in.source.provider}) ended as {seen}, not {truth}"
