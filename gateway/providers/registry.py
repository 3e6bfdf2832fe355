"""Every provider, by the name that the configuration uses."""

from gateway.providers.celcoin import Celcoin
from gateway.providers.monetarie.provider import Monetarie
from gateway.providers.monkeypay.provider import MonkeyPay
from gateway.providers.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {
    "monkeypay": MonkeyPay,
    "celcoin": Celcoin,
    "monetarie": Monetarie,
}
