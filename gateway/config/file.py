"""Loads the configuration file and checks that its tables agree."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gateway.config.reader import Reader, as_table, unknown
from gateway.config.settings import Admin, Config, Consumer, Database, S, Server, Source, require
from gateway.config.values import read_text
from gateway.errors import ConfigError
from gateway.model.event import EVENT_TYPES, types_matching

TABLES = ("server", "admin", "database", "sources", "consumers")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def load(path: Path, providers: Mapping[str, type[S]]) -> Config[S]:
    try:
        config = _read(path, _parse(path), providers)
        _cross_check(config)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def warnings(config: Config[Source]) -> Iterator[str]:
    """What is valid, but probably not what its author expects."""
    for name, source in config.sources.items():
        if not source.confirm:
            yield f"sources.{name}.confirm: webhooks are believed without asking the provider"
        for key in ("poll_open_after", "poll_settled", "sweep_every"):
            if getattr(source, key):
                yield f"sources.{name}.{key}: has no effect, as this version neither polls nor sweeps"
    for name, consumer in config.consumers.items():
        if not consumer.url:
            yield f"consumers.{name}: gets nothing without a url, as this version has no feed"
    for name, entry in config.admin.tokens.items():
        if len(entry.token) < 16:
            yield f"admin.tokens.{name}.token: short enough to guess; use 16 characters or more"


def _parse(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise ConfigError("no such file; write one with `gateway init`, or name yours with --config")
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"is not valid TOML: {error}") from None
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _read(path: Path, file: dict[str, Any], providers: Mapping[str, type[S]]) -> Config[S]:
    for key in file:
        require(key in TABLES, key, unknown(key, TABLES))
    reader = Reader(path.absolute().parent)
    database = {"url": "sqlite:///gateway.db"} | as_table(file.get("database", {}), "database")
    return Config(
        path=path,
        server=reader.table(Server, file.get("server", {}), "server"),
        admin=reader.table(Admin, file.get("admin", {}), "admin"),
        database=reader.table(Database, database, "database"),
        sources={
            name: reader.table(_provider(table, key, providers), table, key, name=name)
            for name, key, table in _named_tables(file, "sources")
        },
        consumers={
            name: reader.table(Consumer, table, key, name=name)
            for name, key, table in _named_tables(file, "consumers")
        },
    )


def _named_tables(file: dict[str, Any], section: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name, table in as_table(file.get(section, {}), section).items():
        key = f"{section}.{name}"
        require(NAME.fullmatch(name), key, "name it with up to 64 ASCII letters, digits, - and _")
        yield name, key, as_table(table, key)


def _provider(table: dict[str, Any], key: str, providers: Mapping[str, type[S]]) -> type[S]:
    require("provider" in table, f"{key}.provider", f"missing; add one of: {', '.join(providers)}")
    name = str(table["provider"])
    require(name in providers, f"{key}.provider", unknown(name, providers, "provider"))
    return providers[name]


def _cross_check(config: Config[Source]) -> None:
    listen = config.admin.listen
    require(
        not listen.port or listen != config.server.listen, "admin.listen", "use another port than the edge's"
    )
    tokens = {f"admin.tokens.{name}.token": entry.token for name, entry in config.admin.tokens.items()}
    for name, consumer in config.consumers.items():
        for at, source in enumerate(consumer.sources or ()):
            key = f"consumers.{name}.sources[{at}]"
            require(source in config.sources, key, unknown(source, config.sources, "source"))
        for at, pattern in enumerate(consumer.events or ()):
            key = f"consumers.{name}.events[{at}]"
            require(types_matching([pattern]), key, unknown(pattern, EVENT_TYPES, "event type"))
        if consumer.token:
            tokens[f"consumers.{name}.token"] = consumer.token
    owners: dict[str, str] = {}
    for key, token in tokens.items():
        require(
            owners.setdefault(token, key) == key, key, f"is the same as {owners[token]}; give each its own"
        )
