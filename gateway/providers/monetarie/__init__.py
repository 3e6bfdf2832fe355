"""Monetarie: Pix charges, payouts and returns, internal transfers, MED disputes and holds."""
