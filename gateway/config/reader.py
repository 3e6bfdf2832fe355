"""Reads TOML tables into dataclasses, naming the key of whatever is wrong."""

import dataclasses
import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from gateway.errors import ConfigError

T = TypeVar("T")

CURES = {
    str: "write it as text, in quotes",
    bool: "write true or false, without quotes",
    int: "write a whole number, zero or more",
    float: "write a number, zero or more",
}


def unknown(name: str, known: Collection[str], what: str = "key") -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"unknown {what}; " + (f"did you mean {close[0]}?" if close else f"use one of: {', '.join(known)}")


def as_table(value: object, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{key}: write it as a table, [{key}]")
    return value


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def table(self, cls: type[T], value: object, key: str, preset: object = None, **given: object) -> T:
        """What the table leaves out comes from `preset`, else from the class's defaults."""
        hints = get_type_hints(cls, include_extras=True)
        fields = {field.name: field for field in dataclasses.fields(cls) if field.init}  # type: ignore[arg-type]
        values = {name: getattr(preset, name) for name in fields} if preset else {}
        settable = [name for name in fields if name not in given]
        for name, item in as_table(value, key).items():
            if name not in settable:
                raise ConfigError(f"{key}.{name}: {unknown(name, settable)}")
            values[name] = self.value(hints[name], item, f"{key}.{name}", fields[name].default)
        for name in settable:
            if (
                name not in values
                and fields[name].default is fields[name].default_factory is dataclasses.MISSING
            ):
                raise ConfigError(f"{key}.{name}: missing; add it")
        try:
            return cls(**values, **given)
        except ConfigError as error:
            raise ConfigError(f"{key}.{error}") from None

    def value(self, hint: Any, value: object, key: str, default: object = None) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Union, UnionType):
            return self.value(next(each for each in arguments if each is not NoneType), value, key, default)
        if origin is Annotated:
            try:
                return arguments[1](value, self.folder)
            except ValueError as error:
                raise ConfigError(f"{key}: {error}") from None
        if origin is tuple:
            if not isinstance(value, list):
                raise ConfigError(f"{key}: write it as a list, in [square brackets]")
            return tuple(self.value(arguments[0], item, f"{key}[{at}]") for at, item in enumerate(value))
        if origin is Mapping:
            items = as_table(value, key).items()
            return {name: self.value(arguments[1], item, f"{key}.{name}") for name, item in items}
        if origin is Literal:
            if value not in arguments:
                raise ConfigError(f"{key}: use one of: {', '.join(arguments)}")
            return value
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return self.table(hint, value, key, default if isinstance(default, hint) else None)
        if type(value) is int and hint is float:
            value = float(value)
        if type(value) is not hint or (isinstance(value, int | float) and not 0 <= value < 1e12):
            raise ConfigError(f"{key}: {CURES[hint]}")
        return value
