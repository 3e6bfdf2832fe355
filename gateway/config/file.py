"""Loads the configuration file and checks that its tables agree."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gateway.config.reader import Reader, as_table, unknown
from gateway.config.settings import Admin, Audit, Config, Consumer, Database, S, Server, Source, require
from gateway.config.values import Secret, read_text
from gateway.errors import ConfigError
from gateway.model.event import EVENT_TYPES, types_matching

T = TypeVar("T")

TABLES = ("server", "admin", "database", "audit", "sources", "consumers")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def load(path: Path, providers: Mapping[str, type[S]], registering: bool = False) -> Config[S]:
    """While `registering`, a source may still lack the secret that its provider is about to give."""
    try:
        file = _parse(path)
        if registering:
            _drop_absent_secrets(file, Reader(path.absolute().parent))
        config = _read(path, file, providers)
        if not registering:
            _require_secrets(config)
        _cross_check(config)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def warnings(config: Config[Source]) -> Iterator[str]:
    """What is valid, but probably not what its author expects."""
    for name, source in config.sources.items():
        for key, warning in source.warnings():
            yield f"sources.{name}.{key}: {warning}"
        if source.client_ca and not (config.server.tls_cert or config.server.trusted_proxies):
            yield f"sources.{name}.client_ca: it needs server.tls_cert or server.trusted_proxies"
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


def secret_files(path: Path, source: str) -> list[Path]:
    """Those that the source's secrets name, whether they exist or not."""
    listed = _parse(path)["sources"][source].get("secrets", ())
    return [path.parent / each.removeprefix("file:") for each in listed if str(each).startswith("file:")]


def _drop_absent_secrets(file: dict[str, Any], reader: Reader) -> None:
    def is_there(secret: object) -> bool:
        with suppress(ConfigError):
            return bool(reader.value(Secret, secret, ""))
        return False

    for _, _, table in _named_tables(file, "sources"):
        if isinstance(table.get("secrets"), list):
            table["secrets"] = list(filter(is_there, table["secrets"]))


def _read(path: Path, file: dict[str, Any], providers: Mapping[str, type[S]]) -> Config[S]:
    for key in file:
        require(key in TABLES, key, unknown(key, TABLES))
    reader = Reader(path.absolute().parent)

    def read(cls: type[T], key: str, **defaults: str) -> T:
        """These defaults are read as the file's values are, so they are relative to it."""
        return reader.table(cls, defaults | as_table(file.get(key, {}), key), key)

    return Config(
        path=path,
        server=read(Server, "server"),
        admin=read(Admin, "admin"),
        database=read(Database, "database", url="sqlite:///gateway.db"),
        audit=read(Audit, "audit", key_file="audit.key"),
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


def _require_secrets(config: Config[Source]) -> None:
    for name, source in config.sources.items():
        static = source.signature.scheme == "token"
        cure = "add the secret that the provider " + ("sends, or client_ca" if static else "signs with")
        require(source.secrets or source.by_certificate_alone, f"sources.{name}.secrets", cure)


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
