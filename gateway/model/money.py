"""Exact amounts in reais."""

from decimal import Decimal

ZERO = Decimal(0)
CENT = Decimal("0.01")
# Together these fit Decimal's 28 digits, so that sums are never rounded.
LIMIT = Decimal(10) ** 11
FINEST = Decimal(10) ** -17


def is_amount(value: Decimal) -> bool:
    return value.is_finite() and ZERO <= value < LIMIT and value == value.quantize(FINEST)


def format_money(value: Decimal | None) -> str | None:
    """Two places, and more only where they are not zero."""
    if value is None:
        return None
    value += ZERO  # turns -0 into 0
    cents = value.quantize(CENT)
    return format(cents if cents == value else value.normalize(), "f")


def show_money(text: str | None, currency: str | None = None) -> str | None:
    """An event's amount as a Brazilian reads it: R$ 1.234,56."""
    if text is None:
        return None
    digits = f"{abs(Decimal(text)):,f}".translate(str.maketrans(",.", ".,"))
    return f"{'-' if text.startswith('-') else ''}{'R$' if currency in (None, 'BRL') else currency} {digits}"
