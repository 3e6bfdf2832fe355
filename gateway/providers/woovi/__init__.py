"""Woovi, formerly OpenPix."""

from gateway.providers.woovi.provider import Woovi

PROVIDER = Woovi
