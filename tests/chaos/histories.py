"""Seeded lives of payments, and what goes wrong with each step's webhooks."""

from decimal import Decimal

from gateway.sandbox.payment import NewPayment, Step


def history(random, provider, drop):
    """A new payment, and its steps as (action, options)."""
    cents = random.randint(200, 500_000)
    payout = provider != "celcoin" and random.random() < 0.2
    processes = payout or provider != "monetarie"
    steps = [("process", {})] if processes and random.random() < 0.4 else []
    if random.random() < 0.2:
        if random.random() < 0.3:
            steps.append(("succeed", random.choice([{"lie": True}, {"forge": True}])))
        steps.append(("fail" if payout or (processes and steps) else random.choice(["expire", "cancel"]), {}))
    else:
        if provider == "monkeypay" and not payout and random.random() < 0.05:
            steps.append(("expire", {}))
        steps += [
            ("succeed", {}),
            *([] if provider == "celcoin" else afterlife(random, provider, cents, payout)),
        ]
    new = NewPayment(provider, Decimal(cents) / 100, payout=payout, **trouble(random, drop, prompt=False))
    return new, [
        (
            action,
            Step(
                **options,
                **trouble(
                    random,
                    drop * can_be_lost(provider, action, options),
                    number == len(steps) or "lie" in options,
                ),
            ),
        )
        for number, (action, options) in enumerate(steps, 1)
    ]


def can_be_lost(provider, action, options):
    """Monetarie's API shows no return, defence or verdict, so nothing could make up for those webhooks."""
    return "lie" not in options and (provider != "monetarie" or action not in ("refund", "defend", "resolve"))


def afterlife(random, provider, cents, payout):
    steps = []
    if random.random() < 0.3:
        parts = random.randint(0, 2)
        steps += [("refund", {"amount": Decimal(random.randint(1, cents // 3)) / 100}) for _ in range(parts)]
        if not parts or random.random() < 0.5:
            steps.append(("refund", {}))
    elif not payout and random.random() < 0.15:
        steps += [("dispute", {}), ("defend", {})][: random.randint(1, 2)]
        if random.random() < 0.8:
            steps.append(("resolve", {"result": random.choice(["won", "lost", "cancelled"])}))
    return steps


def trouble(random, drop, prompt):
    return {
        "drop": random.random() < drop,
        "repeat": random.choice([1, 1, 1, 1, 2, 3]),
        "late": not prompt and random.random() < 0.15,
        "lag": random.choice([0, 0, 0, 0.3, 2]),
    }
