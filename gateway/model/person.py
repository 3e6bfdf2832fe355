"""A person, by their CPF or CNPJ."""

import re
from collections.abc import Mapping
from typing import Any, AnyStr

ERASED = "[erased]"
PARTIES = ("payer", "payee")
# A provider's id may look like a document, and a payment must stay the same one.
IDS = ("id", "subject", "payment_id")


class Person:
    def __init__(self, document: str) -> None:
        """Raises ValueError. A CNPJ may hold letters."""
        bare = re.sub(r"[\s./-]", "", document)
        if not re.fullmatch(r"[0-9]{11}|[0-9A-Za-z]{12}[0-9]{2}", bare):
            raise ValueError("write a CPF's 11 digits or a CNPJ's 14 characters, with or without punctuation")
        # With any punctuation, which JSON and URLs may have escaped, and never as part of a longer number.
        pattern = r"(?<![0-9])" + r"(?:[./ -]|\\/|%2F)?".join(bare) + r"(?![0-9])"
        self._text = re.compile(pattern, re.IGNORECASE)
        self._bytes = re.compile(pattern.encode(), re.IGNORECASE)

    def is_in(self, value: object) -> bool:
        if isinstance(value, bytes):
            return self._bytes.search(value) is not None
        return isinstance(value, str) and self._text.search(value) is not None

    def blot(self, value: AnyStr) -> AnyStr:
        return (
            self._bytes.sub(ERASED.encode(), value)
            if isinstance(value, bytes)
            else self._text.sub(ERASED, value)
        )

    def roles_in(self, data: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(role for role in PARTIES if self.is_in((data.get(role) or {}).get("document")))

    def without(self, value: Any, roles: tuple[str, ...] = ()) -> Any:
        """Decoded JSON, without the document, and any party that is this person or has one of these roles."""
        if isinstance(value, dict):
            gone = (*roles, *self.roles_in(value))
            return {
                key: None if key in gone else item if key in IDS else self.without(item, roles)
                for key, item in value.items()
            }
        return self.blot(value) if isinstance(value, str) else value


def mask(document: str | None) -> str | None:
    """As the Banco Central shows a CPF: only its middle."""
    return document and "".join(
        each if 3 <= at < len(document) - 2 else "•" for at, each in enumerate(document)
    )
