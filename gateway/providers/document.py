"""Typed reading of a provider's JSON. What doesn't fit raises Unreadable, and is never guessed."""

import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from decimal import Decimal
from typing import Any

import msgspec

from gateway.model.money import is_amount
from gateway.model.times import parse_time

LONGEST_ID = 200
_decoder = msgspec.json.Decoder(float_hook=Decimal)
_DECIMAL = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")


class Unreadable(Exception):
    """The message is stored and logged, so it names fields and quotes nothing but status words."""

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message)
        # The source's key that may cure it.
        self.setting = setting


def _bad_field(name: str, problem: str) -> Unreadable:
    return Unreadable(f"{name} is {problem}", f"fields.{name}")


def normalize(word: str) -> str:
    return word.replace("_", "").lower()


def quote_word(word: str) -> str:
    return repr(word) if re.fullmatch(r"[A-Za-z_.-]{1,50}", word) else "(not a word)"


def _decode(body: bytes) -> object:
    try:
        return _decoder.decode(body)
    except RecursionError:
        raise Unreadable("JSON nested too deeply") from None
    except (ValueError, msgspec.DecodeError, ArithmeticError):
        raise Unreadable("not valid JSON in UTF-8") from None


def one_or_many(found: object) -> list[object]:
    """Providers' own examples have an object where their schemas have a list."""
    return found if isinstance(found, list) else [] if found is None else [found]


class Document:
    """Each getter takes the names that a field may have. The source's `fields` can move the first."""

    def __init__(self, value: object, moved: Mapping[str, str]) -> None:
        if not isinstance(value, dict):
            raise Unreadable("not a JSON object")
        self._value = value
        self._moved = moved

    @classmethod
    def parse(cls, body: bytes, moved: Mapping[str, str]) -> "Document":
        return cls(_decode(body), moved)

    @classmethod
    def parse_list(cls, body: bytes, moved: Mapping[str, str]) -> list["Document"]:
        return cls({"the answer": _decode(body)}, moved).children("the answer")

    @classmethod
    def entries(cls, body: bytes, pointer: str, moved: Mapping[str, str]) -> list["Document"]:
        """The object at the pointer, or each in the list there."""
        found = cls({"": _decode(body)}, moved).at("/" + pointer)
        if not isinstance(found, list | dict):
            raise Unreadable(f"there is no JSON object or list at {pointer or 'the top'}")
        return [cls(each, moved) for each in one_or_many(found)]

    def at(self, pointer: str) -> Any:
        value: Any = self._value
        for part in pointer.split("/")[1:]:
            if isinstance(value, list) and part.isdecimal() and int(part) < len(value):
                value = value[int(part)]
            elif isinstance(value, dict):
                value = value.get(part.replace("~1", "/").replace("~0", "~"))
            else:
                return None
        return value

    def get(self, *names: str) -> Any:
        return self._find(names)

    def _find(self, names: tuple[str, ...]) -> Any:
        if names[0] in self._moved and (value := self.at(self._moved[names[0]])) is not None:
            return value
        for name in names:
            if (value := self._value.get(name)) is not None and value != "":
                return value
        return None

    def wrap(self, value: object) -> "Document":
        return Document(value, self._moved)

    def child(self, name: str) -> "Document | None":
        value = self.get(name)
        return self.wrap(value) if isinstance(value, dict) else None

    def child_or_empty(self, name: str) -> "Document":
        return self.child(name) or self.wrap({})

    def require_child(self, name: str) -> "Document":
        if (child := self.child(name)) is None:
            raise _bad_field(name, "not an object")
        return child

    def children(self, *names: str) -> list["Document"]:
        if not isinstance(value := self._find(names), list):
            raise _bad_field(names[0], "not a list")
        return [self.wrap(each) for each in value]

    def children_if_any(self, name: str) -> list["Document"]:
        return self.children(name) if self.get(name) else []

    def text(self, *names: str) -> str | None:
        """A description that isn't text is left out, rather than holding up a payment."""
        value = self._find(names)
        return value if type(value) is str else str(value) if type(value) is int else None

    def id(self, *names: str) -> str | None:
        value = self._find(names)
        if value is None:
            return None
        if (
            type(value) not in (str, int)
            or not 0 < len(text := str(value)) <= LONGEST_ID
            or not text.isprintable()
        ):
            raise _bad_field(names[0], "not an id")
        return text

    def require_id(self, *names: str) -> str:
        if (value := self.id(*names)) is None:
            raise _bad_field(names[0], "missing")
        return value

    def money(self, *names: str, per_real: int = 1) -> Decimal | None:
        value = self._find(names)
        if value is None:
            return None
        numeric = type(value) in (int, Decimal) or (isinstance(value, str) and _DECIMAL.fullmatch(value))
        if numeric and (number := Decimal(value)).adjusted() < 30:
            # A fraction of the smallest unit means that the unit is not what we think.
            amount = number if per_real == 1 else number / per_real
            if is_amount(amount) and (per_real == 1 or number == number.to_integral_value()):
                return abs(amount)
        raise _bad_field(names[0], "not an amount")

    def flag(self, *names: str) -> bool | None:
        if (value := self._find(names)) is None or isinstance(value, bool):
            return value
        raise _bad_field(names[0], "neither true nor false")

    def time(self, *names: str, zone: tzinfo = UTC) -> float | None:
        value = self._find(names)
        if value is None:
            return None
        try:
            return parse_time(str(value), zone)
        except ValueError:
            raise _bad_field(names[0], "not a time") from None
