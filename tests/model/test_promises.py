"""Promises 2 to 5, against generated histories with duplicates, reordering, loss and lag."""

from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gateway.model.claim import Claim, Return
from gateway.model.state import FAILED, Party, State
from tests.model.history import History, payment

amounts = st.decimals("0.02", "9999", places=2)


@st.composite
def lives(draw):
    """A payment's true states, in order. Only a provider with versions can show a step back."""
    versioned, kind = draw(st.booleans()), draw(st.sampled_from(["payment", "payout"]))
    amount = draw(amounts)
    refunds = sorted(draw(st.sets(st.decimals("0.01", amount - Decimal("0.01"), places=2), max_size=3)))
    steps = [(status, None) for status in ("pending", "processing", draw(st.sampled_from(FAILED)))]
    steps += [("succeeded", None), ("succeeded", None), *(("partially_refunded", each) for each in refunds)]
    steps = [step for step in [*steps, ("refunded", amount)] if draw(st.booleans())] or [steps[0]]
    if versioned:
        steps += draw(st.lists(st.sampled_from([*steps, ("failed", None)]), max_size=3))
    return [
        payment(
            status, at + 1 if versioned else None, amount, refunded, kind, payer=Party(f"payer {at // 2}")
        )
        for at, (status, refunded) in enumerate(steps)
    ]


@st.composite
def histories(draw):
    life = draw(lives())
    history, shown, truth = History(), [], 0
    for _ in range(draw(st.integers(0, 12))):
        truth = draw(st.integers(truth, len(life) - 1))
        so_far = st.sampled_from(life[: truth + 1])
        history.hear(*draw(st.lists(so_far, max_size=3)))
        if history.waiting:
            reading = draw(st.lists(so_far, max_size=1))
            before = len(history.events)
            history.read(*reading)
            shown += [(event, reading) for event in history.events[before:]]
    # In the end, the last webhook arrives and the API has caught up.
    history.hear(life[-1]).read(life[-1])
    return life, history, shown


@given(histories())
def test_success_comes_only_from_a_reading_and_has_its_amount(generated):
    for event, reading in generated[2]:
        assert reading
        if event.type.endswith(".succeeded"):
            assert reading[0].status in ("succeeded", "partially_refunded")
            assert Decimal(event.data["amount"]) == reading[0].amount


@given(
    lives(), st.lists(st.tuples(st.sampled_from(["succeeded", "refunded"]), amounts), min_size=1), st.data()
)
def test_no_claim_moves_money_that_the_api_does_not_show(life, lies, data):
    history = History()
    for status, amount in lies:
        history.hear(payment(status, data.draw(st.none() | st.integers(1, 20)), amount, kind=life[0].kind))
        history.read(*[state for state in life if not state.settled][:1])
    assert {change for _, change in history.story} <= {"0.00"}
    assert len(history.waiting) == len(lies)


@given(histories())
def test_a_payment_is_released_once(generated):
    life, history, _ = generated
    releases = [type for type, _ in history.story].count("succeeded")
    if life[-1].status in ("succeeded", "partially_refunded"):
        assert releases == 1
    assert releases <= any(state.status in ("succeeded", "partially_refunded") for state in life)


@given(histories())
def test_the_books_add_up(generated):
    life, history, _ = generated
    last = life[-1]
    net = last.amount - (last.refunded_amount or 0) if last.settled else 0
    assert sum(Decimal(change) for _, change in history.story) == (net if last.kind == "payment" else -net)


@given(histories())
def test_consumers_converge_on_the_latest_state(generated):
    life, history, _ = generated
    data = history.events[-1].data
    assert (data["status"], data["payer"]) == (life[-1].status, life[-1].payer)
    assert Decimal(data["refunded_amount"] or 0) == (life[-1].refunded_amount or 0)
    assert [event.sequence for event in history.events] == list(range(1, len(history.events) + 1))
    assert len({event.id for event in history.events}) == len(history.events)
    assert "alert.mismatch" not in history.alerts or life[0].version is None


@given(histories())
def test_only_a_paid_that_the_api_never_showed_is_left_waiting(generated):
    life, history, _ = generated
    assert all(each.claim.state.settled and not life[-1].settled for each in history.waiting)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.data())
def test_signed_returns_count_once_each_however_they_arrive(sizes, data):
    amount = sum(sizes) + data.draw(st.integers(0, 1))
    settled = payment("succeeded", amount=amount, kind="payout")
    returns = [
        Claim(
            State(id="t1", status="succeeded"),
            "transaction",
            None,
            Return(f"D{at}", Decimal(size), credit),
            True,
        )
        for at, size in enumerate(sizes)
        for credit in (False, True)
    ]
    history = History()
    for claim in data.draw(st.permutations([*returns, settled, settled])):
        history.hear(claim)
        if data.draw(st.booleans()):
            history.read(data.draw(st.sampled_from([settled, replace(settled, status="processing")])))
    history.hear(settled).read(settled)
    assert sum(Decimal(change) for _, change in history.story) == sum(sizes) - amount
    assert not history.waiting
    assert not history.alerts
