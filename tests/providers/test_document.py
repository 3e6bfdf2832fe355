from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.document import Document, Unreadable
from gateway.providers.monetarie.provider import (
    DISPUTE_EVENTS,
    HOLD_EVENTS,
    RETURN_EVENTS,
    TRANSACTION_EVENTS,
)
from gateway.providers.registry import PROVIDERS
from gateway.providers.signature import Request
from tests.support.webhooks import as_bytes, transaction


def money(text, per_real=1):
    return Document.parse(b'{"amount": %b}' % text.encode(), {}).money("amount", per_real=per_real)


@pytest.mark.parametrize(
    ("text", "per_real", "value"),
    [
        ("99999999999.99", 1, "99999999999.99"),
        ('"1.15"', 1, "1.15"),
        ("1.1e2", 1, "110"),
        ("350", 10_000, "0.035"),
    ],
)
def test_money_never_passes_through_a_float(text, per_real, value):
    assert money(text, per_real) == Decimal(value)


@pytest.mark.parametrize("per_real", [1, 10_000])
@pytest.mark.parametrize(
    "text", ["1e999", "1e-999", "1e99999999999999999999", "-1", "true", '"NaN"', '"1,50"', "[1]", "9" * 5000]
)
def test_what_is_not_an_amount(text, per_real):
    with pytest.raises(Unreadable):
        money(text, per_real)


def test_a_moved_field_is_read_by_its_pointer():
    assert Document({"a/b": [{"sum": 3}], "amount": 1}, {"amount": "/a~1b/0/sum"}).money("amount") == 3


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "status", "code"]), inner)
    ),
    max_leaves=3,
)
BODIES = [
    ("monkeypay", transaction("t1", infraction={"id": "i1", "status": "OPEN"})),
    ("celcoin", {"event": "PAYMENT_REJECTED", "data": {"paymentInitiationId": "p1"}}),
    *(
        (
            "monetarie",
            {"event_type": event, "id": "d1", "transaction_id": "t1", "amount": 1, "status": "CLOSED"},
        )
        for event in [*TRANSACTION_EVENTS, *RETURN_EVENTS, *HOLD_EVENTS, *DISPUTE_EVENTS]
    ),
]


@given(st.sampled_from(BODIES), st.data())
def test_junk_in_any_field_is_mapped_or_unreadable_and_never_a_crash(sample, data):
    provider, body = sample
    source = PROVIDERS[provider](name="s", provider=provider, secrets=("s",), confirm=False)
    noise = data.draw(st.dictionaries(st.sampled_from([*body, *source.FIELDS]), junk, max_size=2))
    body = body | ({"data": body["data"] | noise} if provider == "celcoin" else noise)
    with suppress(Unreadable):
        claims = source.claims(Request([], b"", as_bytes(body), 0))
        assert all(claim.reason or claim.check_key.isascii() for claim in claims)
