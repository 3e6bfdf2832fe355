"""Monetarie: Pix charges, payouts and returns, internal transfers, MED disputes and holds."""

from gateway.providers.monetarie.provider import Monetarie

PROVIDER = Monetarie
