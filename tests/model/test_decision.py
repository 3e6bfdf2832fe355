from decimal import Decimal

import pytest

from gateway.model.claim import Claim, Reading, Return
from gateway.model.money import format_money
from gateway.model.state import Failure, Party, State
from tests.model.history import History, payment

PAID = payment("succeeded", 2)


def returned(id, amount, is_credit=False):
    original = State(id="t1", status="succeeded")
    return Claim(
        original, "transaction", signed_return=Return(id, Decimal(amount), is_credit), incidental=True
    )


@pytest.mark.parametrize(
    ("states", "story", "alerts"),
    [
        ([payment("pending"), payment("succeeded")], [("pending", "0.00"), ("succeeded", "100.00")], []),
        ([payment("expired"), payment("succeeded")], [("expired", "0.00"), ("succeeded", "100.00")], []),
        ([payment("succeeded"), payment("pending")], [("succeeded", "100.00")], []),
        ([PAID, payment("succeeded", 3)], [("succeeded", "100.00")], []),
        ([payment("refunded")], [("refunded", "0.00")], []),
        ([payment("refunded"), payment("succeeded")], [("refunded", "0.00")], []),
        (
            [payment("succeeded", refunded="30")],
            [("succeeded", "100.00"), ("partially_refunded", "-30.00")],
            [],
        ),
        (
            [PAID, payment("partially_refunded", 3), payment("refunded", 4)],
            [("succeeded", "100.00"), ("partially_refunded", None), ("refunded", "-100.00")],
            ["alert.amount_unknown"],
        ),
        ([PAID, payment("succeeded", 3, amount="90")], [("succeeded", "100.00"), ("updated", "-10.00")], []),
        (
            [PAID, payment("failed", 3), payment("succeeded", 4)],
            [("succeeded", "100.00"), ("failed", "-100.00"), ("updated", "100.00")],
            ["alert.reversed"],
        ),
        ([payment("succeeded"), payment("failed")], [("succeeded", "100.00")], ["alert.mismatch"]),
        (
            [payment("failed", kind="payout"), payment("succeeded", kind="payout")],
            [("failed", "0.00"), ("succeeded", "-100.00")],
            ["alert.reversed"],
        ),
        ([payment("succeeded", amount=None)], [("succeeded", None)], ["alert.amount_unknown"]),
    ],
)
def test_what_a_sequence_of_readings_tells_consumers(states, story, alerts):
    history = History().live(*states)
    assert (history.story, history.alerts) == (story, alerts)


def test_of_two_versions_in_one_second_the_further_wins_in_either_order():
    pending, paid = payment("pending", 5), payment("succeeded", 5)
    assert [type for type, _ in History().live(pending, paid).story] == ["pending", "succeeded"]
    assert [type for type, _ in History().live(paid, pending).story] == ["succeeded"]


def test_absent_fields_erase_nothing_but_a_success_ends_a_failure():
    first = payment("failed", 1, payer=Party("Ana", "123"), external_id="o1", failure=Failure("AB03"))
    data = History().live(first, payment("succeeded", 2, payer=Party(bank="B"))).events[-1].data
    assert (data["payer"], data["external_id"], data["failure"]) == (
        Party("Ana", "123", None, "B"),
        "o1",
        None,
    )


def test_claims_on_one_reading_end_as_forwarded_duplicate_and_stale():
    history = History().hear(PAID, PAID, payment("pending", 1))
    history.read(PAID)
    assert history.ends == ["forwarded", "duplicate", "stale"]
    assert history.events[0].receipts == ["rcp_0"]


def test_a_claim_ahead_of_the_api_is_asked_again_then_unconfirmed_then_forwarded():
    history = History().hear(PAID)
    assert history.now < history.read(payment("pending", 1)).look_again_at < history.now + 1
    history.now += 599
    assert history.read().look_again_at == history.now + 1
    for history.now in (1600, 1700):
        history.read()
    assert (history.ends, history.alerts) == (["unconfirmed"], ["alert.unconfirmed"])
    assert history.read(PAID).look_again_at is None
    assert (history.ends, history.story[-1]) == (["forwarded"], ("succeeded", "100.00"))


def test_asking_ends_after_days_but_never_while_the_api_is_down():
    history = History().hear(PAID)
    history.now += 8 * 86400
    assert history.decide(Reading(api_failed=True)).look_again_at
    assert history.read().look_again_at is None


def test_a_newer_version_with_new_facts_waits_for_the_api():
    later = payment("succeeded", 3, end_to_end_id="E1")
    history = History().live(PAID).hear(later)
    history.read(PAID)
    assert history.ends[-1] == "pending"
    history.read(later)
    assert (history.ends[-1], history.story[-1]) == ("forwarded", ("updated", "0.00"))


def test_another_transaction_with_the_same_external_id_confirms_nothing():
    history = History().hear(payment("succeeded", external_id="o1"))
    history.read(payment("succeeded", id="t2", external_id="o1"))
    assert (history.events, history.ends) == ([], ["pending"])


def test_one_pix_under_two_provider_ids_is_released_once():
    keys = {"end_to_end_id": "E1", "external_id": "o1"}
    history = History().live(payment("succeeded", **keys), payment("succeeded", id="PIXINE1", **keys))
    assert (history.story, history.ends) == ([("succeeded", "100.00")], ["forwarded", "duplicate"])


def test_one_pix_is_released_once_even_if_both_its_ids_were_known_before_it_settled():
    keys = {"end_to_end_id": "E1", "external_id": "o1"}
    history = History().live(
        payment("pending", external_id="o1"), payment("pending", id="t2", external_id="o1")
    )
    history.live(payment("succeeded", **keys), payment("succeeded", id="t2", **keys))
    assert history.story == [("pending", "0.00"), ("pending", "0.00"), ("succeeded", "100.00")]


def test_the_readings_amount_wins():
    history = History().hear(payment("succeeded", amount="999"))
    history.read(PAID)
    assert (history.story, history.alerts) == ([("succeeded", "100.00")], ["alert.mismatch"])


def test_ids_of_success_and_refunds_do_not_depend_on_the_way_there():
    part = payment("partially_refunded", 3, refunded="30.0")
    long, short = History().live(payment("pending", 1), PAID, part), History().live(part)
    assert [event.id for event in long.events[1:]] == [event.id for event in short.events]
    # Consumers keep these across releases.
    assert [event.id for event in short.events] == [
        "evt_1cd909668fda0a71cc100bc13689",
        "evt_c6287ffeee7ac933300bfdfabd14",
    ]


class TestBeforeStartAt:
    OLD = payment("succeeded", 2, created_at=10)

    def test_a_mention_releases_nothing(self):
        history = History(start_at=500).hear(payment("pending", 1), Claim(self.OLD, "x", incidental=True))
        history.read(self.OLD)
        assert history.story == []

    def test_a_claim_of_success_releases_it(self):
        assert History(start_at=500).live(self.OLD).story == [("succeeded", "100.00")]

    def test_its_refunds_are_booked(self):
        history = History(start_at=500).live(payment("partially_refunded", 3, refunded="30", created_at=10))
        history.live(payment("refunded", 4))
        assert history.story == [("partially_refunded", "-30.00"), ("refunded", "-70.00")]

    def test_the_settlement_time_counts_before_the_creation_time(self):
        history = History(start_at=500).hear(payment("pending"))
        history.read(payment("succeeded", created_at=10, settled_at=600))
        assert history.story == [("succeeded", "100.00")]

    @pytest.mark.parametrize(("settled_at", "story"), [(600, [("succeeded", "100.00")]), (400, [])])
    def test_a_settlement_time_counts_even_if_it_comes_late(self, settled_at, story):
        history = History(start_at=500)
        for state in (self.OLD, payment("succeeded", 2, settled_at=settled_at)):
            history.hear(Claim(state, "x", incidental=True)).read(state)
        assert history.story == story

    def test_one_seen_open_is_ours(self):
        history = History(start_at=500).live(payment("pending", 1, created_at=10)).hear(payment("processing"))
        history.read(self.OLD)
        assert history.story[-1] == ("succeeded", "100.00")


class TestSignedReturns:
    SENT = payment("succeeded", kind="payout")

    def play(self, *claims, state=SENT):
        history = History().live(state)
        for claim in claims:
            history.hear(claim).read(state)
        return history

    def test_two_with_one_amount_are_two_and_one_under_two_names_is_one(self):
        history = self.play(returned("D1", 30), returned("D1", 30, True), returned("D2", 30))
        assert history.story[1:] == [("partially_refunded", "30.00")] * 2
        assert history.ends[1:] == ["forwarded", "duplicate", "forwarded"]
        assert [event.confirmed_by for event in history.events] == ["api", "signature", "signature"]

    def test_a_whole_one_needs_no_id(self):
        history = self.play(returned(None, 100), returned(None, 100, True), returned("D1", 100))
        assert (history.story[1:], history.alerts) == ([("refunded", "100.00")], [])

    @pytest.mark.parametrize(
        ("claim", "state"),
        [(returned(None, 30), SENT), (returned("D1", 101), SENT), (returned("D1", 30, True), PAID)],
    )
    def test_what_would_be_a_guess_alerts_instead(self, claim, state):
        history = self.play(claim, state=state)
        assert (len(history.events), history.ends[-1], history.alerts) == (
            1,
            "unrecognized",
            ["alert.mismatch"],
        )

    def test_it_is_no_evidence_of_success_where_nothing_is_confirmed(self):
        history = History().hear(returned("D1", 30))
        history.decide(None)
        assert history.events == []
        history.hear(self.SENT).decide(None)
        history.decide(None)
        assert history.story == [("succeeded", "-100.00"), ("partially_refunded", "30.00")]


@pytest.mark.parametrize("statuses", [("opened", "closed"), ("closed", "opened")])
def test_a_signed_version_tie_forwards_both_alerts_and_ends_on_the_further(statuses):
    history = History()
    for status in statuses:
        history.hear(Claim(State("dispute", "d1", status, version=7))).decide(None)
    assert [event.type for event in history.events[:2]] == [f"dispute.{status}" for status in statuses]
    assert history.events[-1].data["status"] == "closed"
    assert (history.ends, history.alerts) == (["forwarded"] * 2, ["alert.mismatch"])


@pytest.mark.parametrize(
    ("value", "text"),
    [("10.5", "10.50"), ("0.0350", "0.035"), ("1E+3", "1000.00"), ("-0", "0.00"), ("1E-7", "0.0000001")],
)
def test_money_has_two_places_and_more_only_where_needed(value, text):
    assert format_money(Decimal(value)) == text


@pytest.mark.parametrize("charge_first", [True, False])
def test_a_pix_that_is_also_known_by_its_end_to_end_id_alone_is_released_once(charge_first):
    both = [payment("succeeded", id="E1", end_to_end_id="E1"), payment("succeeded", end_to_end_id="E1")]
    history = History().live(payment("pending"), *(both[::-1] if charge_first else both))
    assert [step for step in history.story if step[1] != "0.00"] == [("succeeded", "100.00")]


def test_news_of_a_refund_does_not_release_the_former_handlers_order():
    history = History(start_at=500).live(payment("succeeded", refunded="10", settled_at=100))
    assert history.story == [("partially_refunded", "-10.00")]


def test_a_partial_refund_with_no_amount_or_version_is_never_a_repeat():
    assert Claim(payment("partially_refunded"), nonce="same").fingerprint("p") is None
    assert Claim(payment("partially_refunded", refunded="10")).fingerprint("p")


def test_a_bare_id_waits_for_an_api_that_still_says_expired():
    history = History().live(payment("expired")).hear(State(id="t1"))
    history.read(payment("expired"))
    assert history.ends[-1] == "pending"
    history.read(payment("succeeded"))
    assert (history.story[-1], history.ends[-1]) == (("succeeded", "100.00"), "forwarded")
