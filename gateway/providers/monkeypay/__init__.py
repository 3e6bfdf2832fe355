"""MonkeyPay: Pix in and out, and MED disputes."""

from gateway.providers.monkeypay.provider import MonkeyPay

PROVIDER = MonkeyPay
