import pytest

from gateway.model.claim import Claim, Reading
from gateway.model.polling import Polling
from gateway.model.state import State
from tests.model.history import History, payment

DEFAULTS = Polling(30, (3600, 86400))


def looks(state, **more):
    times = [0]
    while at := DEFAULTS.next_at(state, 0, times[-1], **more):
        times.append(at)
    return times[1:]


def test_an_open_subject_is_polled_less_and_less_and_not_forever():
    times = looks(payment("pending"))
    assert (times[:4], len(times), times[-1] // 86400) == ([30, 60, 120, 240], 41, 29)


@pytest.mark.parametrize(
    ("status", "times"),
    [("succeeded", [3600, 86400]), ("partially_refunded", [3600, 86400]), ("refunded", []), ("expired", [])],
)
def test_a_settled_one_is_polled_while_it_can_be_refunded(status, times):
    assert looks(payment(status)) == times


def test_a_consumed_consent_is_polled_until_its_payment_shows():
    consent = State("consent", "c", "consumed")
    assert (looks(consent), len(looks(consent, incomplete=True))) == ([], 41)


@pytest.mark.parametrize(
    ("origin", "story"), [("poll", []), ("sweep", []), ("watch", [("succeeded", "100.00")])]
)
def test_only_a_watch_releases_what_settled_before_start_at(origin, story):
    old = payment("succeeded", settled_at=5)
    claim = Claim(old).as_hint() if origin == "sweep" else Claim(State(id="t1"), origin=origin)
    history = History(start_at=10).hear(claim)
    history.read(old)
    assert (history.story, history.waiting) == (story, [])


@pytest.mark.parametrize("reading", [Reading(api_failed=True), Reading(unreadable=True)])
def test_a_poll_that_got_no_proper_answer_is_repeated(reading):
    assert History().hear(Claim(State(id="t1"), origin="poll")).decide(reading).look_again_at


def test_a_poll_that_finds_nothing_ends_without_an_alert():
    history = History().hear(Claim(State(id="t1"), origin="poll"))
    history.now += 9999
    assert (history.read().look_again_at, history.alerts) == (None, [])
