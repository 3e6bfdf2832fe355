"""Times are Unix seconds inside the gateway, and UTC text outside."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo

# Brazil has had no summer time since 2019.
BRASILIA = timezone(timedelta(hours=-3))
YEAR_9999 = 253_370_764_800
# As seconds this is the year 5138; as milliseconds, 1973.
MILLISECONDS_FROM = 10**11


def format_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def format_optional_time(at: float | None) -> str | None:
    return None if at is None else format_time(at)


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """Read Unix seconds, Unix milliseconds or ISO 8601 (in `zone` if it names none), or raise ValueError."""
    if len(text) < 16 and text.isascii() and text.isdigit():
        number = int(text)
        at = number / 1000 if number >= MILLISECONDS_FROM else float(number)
    else:
        moment = datetime.fromisoformat(text)
        at = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    if not 0 <= at < YEAR_9999:
        raise ValueError("time out of range")
    return at
