"""Seeded lives of payments, and what goes wrong with each step's webhooks."""

from decimal import Decimal

from gateway.sandbox.payment import NewPayment, Step


def history(random, source, traits, drop):
    """A new payment, and its steps as (action, options)."""
    cents = random.randint(200, 500_000)
    payout = bool(traits.payouts) and random.random() < 0.2
    can = traits.steps(payout)
    steps = [("process", {})] if "process" in can and random.random() < 0.4 else []
    if random.random() < 0.2:
        steps += downfall(random, can, under_way=payout or bool(steps))
    else:
        if traits.paid_after_expiry and not payout and random.random() < 0.05:
            steps.append(("expire", {}))
        steps += [("succeed", {}), *afterlife(random, traits, cents, payout)]
    new = NewPayment(source, Decimal(cents) / 100, payout=payout, **trouble(random, drop, prompt=not steps))
    troubled = []
    for number, (action, options) in enumerate(steps, 1):
        can_be_lost = "lie" not in options and action not in traits.unrecoverable
        prompt = number == len(steps) or "lie" in options
        troubled.append((action, Step(**options, **trouble(random, drop * can_be_lost, prompt))))
    return new, troubled


def downfall(random, can, under_way):
    steps = [("succeed", random.choice([{"lie": True}, {"forge": True}]))] if random.random() < 0.3 else []
    ends = (
        ["fail"]
        if under_way and "fail" in can
        else [end for end in ("fail", "expire", "cancel") if end in can]
    )
    return steps + ([(random.choice(ends), {})] if ends else [])


def afterlife(random, traits, cents, payout):
    steps, can = [], traits.steps(payout)
    if "refund" in can and random.random() < 0.3:
        parts = random.randint(0, 2) * traits.partial_refunds
        steps += [("refund", {"amount": Decimal(random.randint(1, cents // 3)) / 100}) for _ in range(parts)]
        if not parts or random.random() < 0.5:
            steps.append(("refund", {}))
    elif "dispute" in can and not payout and random.random() < 0.15:
        steps.append(("dispute", {}))
        if "defend" in can and random.random() < 0.5:
            steps.append(("defend", {}))
        if "resolve" in can and random.random() < 0.8:
            steps.append(("resolve", {"result": random.choice(traits.results)}))
    return steps


def trouble(random, drop, prompt):
    return {
        "drop": random.random() < drop,
        "repeat": random.choice([1, 1, 1, 1, 2, 3]),
        "late": not prompt and random.random() < 0.15,
        "lag": random.choice([0, 0, 0, 0.3, 2]),
    }
