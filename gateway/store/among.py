"""`column IN (a list)`, with the list as one parameter.

SQLAlchemy's own form makes a parameter of each item: it is slow, prepares a new statement for each length,
and fails past some thirty thousand.
"""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Dialect, Text, TypeDecorator, bindparam, func, select


class _JsonList(TypeDecorator[Collection[Any]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Collection[Any] | None, dialect: Dialect) -> str:
        return msgspec.json.encode(value).decode()


def among(column: ColumnElement[Any], values: str | Collection[Any]) -> ColumnElement[bool]:
    """`values` is the list, or the name of the parameter that will hold it."""
    named = isinstance(values, str)
    items = (
        bindparam(str(values), type_=_JsonList) if named else bindparam(None, list(values), type_=_JsonList)
    )
    return column.in_(select(func.json_each(items).table_valued("value").c.value))
