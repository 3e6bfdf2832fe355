"""What must hold for every provider. Its stand-in's traits say which of these apply."""

import re
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import msgspec
import pytest

from gateway.providers.registry import PROVIDERS
from gateway.sandbox.payment import Payment
from gateway.sandbox.registry import STAND_INS
from tests.support.gateway import Gateway
from tests.support.sandbox import sandbox_for
from tests.support.servers import eventually


def every(able=lambda traits: True):
    return pytest.mark.parametrize("name", [name for name, each in STAND_INS.items() if able(each.TRAITS)])


@contextmanager
def all_providers(folder, **settings):
    with (
        closing(Gateway(folder, f"sqlite:///{folder}/gateway.db")) as gateway,
        sandbox_for(gateway, *STAND_INS, confirm_within="1s", **settings) as sandbox,
    ):
        polled = [name for name in STAND_INS if PROVIDERS[name].poll_settled]
        gateway.set({f"sources.{name}.poll_settled": ["1s", "2s", "4s", "8s", "16s"] for name in polled})
        yield gateway.start(), sandbox
        assert "a step failed" not in gateway.log


@pytest.fixture(scope="module")
def by_webhook(tmp_path_factory):
    """No sweep, nor poll of what is open, covers for a webhook that is misread."""
    with all_providers(tmp_path_factory.mktemp("hooks"), sweep_every="1h", poll_open_after="1h") as world:
        yield world


@pytest.fixture(scope="module")
def by_asking(tmp_path_factory):
    with all_providers(tmp_path_factory.mktemp("asking"), sweep_every="1s", poll_open_after="1s") as world:
        yield world


class Life:
    """One payment, and what the consumer is told of it."""

    def __init__(self, world, name, **options):
        (self.gateway, self.sandbox), self.name, self.stand_in = world, name, STAND_INS[name]
        self._take(self.sandbox.create(name, amount="80.10", **options))

    def _take(self, sent):
        self.payment, self.answers = msgspec.convert(sent["payment"], Payment), sent["webhooks"]

    def step(self, action, **options):
        self._take(self.sandbox.step(self.payment.id, action, **options))
        assert set(self.answers) <= {401 if options.get("forge") else 200}
        return self

    def events(self, subject=None):
        subject = subject or self.stand_in.subject(self.payment)
        mine = [each for each in self.gateway.shop.events if each["source"] == self.name]
        return list({each["id"]: each for each in mine if each["subject"] == subject}.values())

    def releases(self):
        return [each for each in self.events() if each["type"].endswith(".succeeded")]

    def converges(self, booked):
        def wrong():
            last = {name: self.events(name)[-1:] for name in truth}
            seen = {
                name: {key: each["data"][key] for each in last[name] for key in truth[name]} for name in truth
            }
            return seen != truth and seen

        truth = self.stand_in.truth(self.payment)
        try:
            eventually(lambda: not wrong(), 20)
        except AssertionError:
            pytest.fail(f"the consumer has {wrong()}, not {truth}")
        self.gateway.drained()
        assert not wrong()
        assert sum(Decimal(each["data"]["balance_change"]) for each in self.events()) == Decimal(booked)
        for type in ("unrecognized", "mismatch", "reversed", "amount_unknown", "sweep_failed", "internal"):
            assert not self.alerts(type)
        return self

    def alerts(self, type):
        return [each for each in self.gateway.alerts(f"alert.{type}") if each["source"] == self.name]


def test_every_provider_has_a_stand_in():
    assert sorted(STAND_INS) == sorted(PROVIDERS)


@every()
def test_its_page_is_there(name):
    page = Path(__file__).parents[2].joinpath(f"docs/providers/{name}.md").read_text()
    assert f'provider = "{name}"' in page


@every()
def test_repeats_and_reordering_release_once(by_webhook, name):
    life = Life(by_webhook, name, late=True, repeat=2)
    if "process" in life.stand_in.TRAITS.payments:
        life.step("process", late=True)
    (release,) = life.step("succeed", repeat=3).converges("80.10").releases()
    assert (release["data"]["amount"], release["confirmed_by"]) == ("80.10", "api")
    assert release["provider"] == name and release["receipts"]


@every()
def test_neither_a_forgery_nor_a_lie_releases_anything(by_webhook, name):
    life = Life(by_webhook, name)
    assert life.step("succeed", forge=True).answers
    assert life.step("succeed", lie=True).answers
    life.gateway.drained()
    if life.stand_in.TRAITS.claims_status:
        eventually(lambda: life.alerts("unconfirmed"))
    assert life.releases() == []
    assert len(life.step("succeed").converges("80.10").releases()) == 1


@every()
def test_a_lagging_api_is_asked_again(by_webhook, name):
    assert len(Life(by_webhook, name).step("succeed", lag=0.5).converges("80.10").releases()) == 1


@every(lambda traits: {"fail", "expire", "cancel"} & set(traits.payments))
def test_what_ends_unpaid_books_nothing(by_webhook, name):
    ends = [end for end in ("fail", "expire", "cancel") if end in STAND_INS[name].TRAITS.payments]
    for life in [Life(by_webhook, name).step(end) for end in ends]:
        assert life.converges(0).releases() == []


@every(lambda traits: "refund" in traits.payments)
def test_the_books_add_up_over_refunds(by_webhook, name):
    life = Life(by_webhook, name).step("succeed").converges("80.10")
    if life.stand_in.TRAITS.partial_refunds:
        life.step("refund", amount="10.05", repeat=2).converges("70.05")
        life.step("refund", amount="10.05", late=True)
    assert len(life.step("refund", repeat=2).converges(0).releases()) == 1


@every(lambda traits: traits.payouts)
def test_a_payout_is_no_income(by_webhook, name):
    (release,) = Life(by_webhook, name, payout=True).step("succeed").converges("-80.10").releases()
    assert release["type"] == "payout.succeeded"


@every(lambda traits: "dispute" in traits.payments)
def test_a_dispute_is_followed_to_each_end(by_webhook, name):
    traits = STAND_INS[name].TRAITS
    lives = {result: Life(by_webhook, name).step("succeed") for result in traits.results}
    for action in (each for each in ("dispute", "defend", "resolve") if each in traits.payments):
        for result, life in lives.items():
            life.step(action, result=result, repeat=2)
        for life in lives.values():
            assert len(life.converges("80.10").releases()) == 1


@every()
def test_the_evidence_verifies_and_holds_no_credential(by_webhook, name):
    gateway = Life(by_webhook, name).step("succeed", forge=True).step("succeed").converges("80.10").gateway
    verified = gateway.run("audit", "verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    credentials = [
        each
        for key, value in gateway.settings.items()
        if re.fullmatch(rf"sources\.{name}\.(.*[._])?(secrets?|tokens?|password)", key)
        for each in (value if isinstance(value, list) else [value])
    ]
    kept = gateway.stored() + gateway.log.encode()
    assert credentials and [each for each in credentials if each.encode() in kept] == []


@every(lambda traits: traits.sweep != "nothing")
def test_a_sweep_finds_what_no_webhook_named(by_asking, name):
    (release,) = Life(by_asking, name, drop=True).step("succeed", drop=True).converges("80.10").releases()
    assert release["receipts"] == []


@every(lambda traits: traits.watches)
def test_a_watch_follows_what_no_webhook_named(by_asking, name):
    life = Life(by_asking, name, drop=True)
    life.gateway.act("watches", source=name, id=life.payment.id)
    assert len(life.converges(0).step("succeed", drop=True).converges("80.10").releases()) == 1


@every(lambda traits: "refund" in traits.payments and "refund" not in traits.unrecoverable)
def test_a_refund_whose_webhook_was_lost_is_booked(by_asking, name):
    Life(by_asking, name).step("succeed").converges("80.10").step("refund", drop=True).converges(0)
