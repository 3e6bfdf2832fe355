"""`column IN (a list)`, with the list as one parameter. Each dialect has its own words for it.

SQLAlchemy's own form makes a parameter of each item: it is slow, prepares a new statement for each length,
and fails past some thirty thousand.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Dialect, bindparam
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import UserDefinedType


class Among(FunctionElement[bool]):
    inherit_cache = True


class _Items(UserDefinedType[Collection[Any]]):
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], object]:
        return (lambda items: msgspec.json.encode(items).decode()) if dialect.name == "sqlite" else list


def among(column: ColumnElement[Any], values: str | Collection[Any]) -> ColumnElement[bool]:
    """`values` is the list, or the name of the parameter that will hold it."""
    if isinstance(values, str):
        return Among(column, bindparam(values, type_=_Items()))
    return Among(column, bindparam(None, list(values), type_=_Items()))
