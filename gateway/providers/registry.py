"""Every provider, by the name that the configuration uses."""

from gateway.providers.celcoin import Celcoin
from gateway.providers.monetarie import Monetarie
from gateway.providers.monkeypay import MonkeyPay
from gateway.providers.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {
    "monkeypay": MonkeyPay,
    "celcoin": Celcoin,
    "monetarie": Monetarie,
}
