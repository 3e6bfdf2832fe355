"""Whatever needs a person."""

from typing import Literal

from msgspec import Struct

AlertType = Literal[
    "alert.amount_unknown",
    "alert.api_unavailable",
    "alert.internal",
    "alert.mismatch",
    "alert.orphaned",
    "alert.paused",
    "alert.rejected",
    "alert.reversed",
    "alert.sweep_failed",
    "alert.unconfirmed",
    "alert.undelivered",
    "alert.unrecognized",
]


class Alert(Struct, frozen=True):
    """One occurrence. Those with the same type, source, consumer and cause make one open alert."""

    type: AlertType
    # It is logged, so it holds no payer's details.
    message: str
    source: str | None = None
    consumer: str | None = None
    cause: str = ""
    # The id of the subject or receipt that it happened to.
    about: str | None = None
    count: int = 1

    @property
    def key(self) -> str:
        return f"{self.type}/{self.source or ''}/{self.consumer or ''}/{self.cause}"
