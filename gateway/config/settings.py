"""The tables of the configuration file, with their defaults."""

import re
import ssl
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

import httpx

from gateway.config import values as v
from gateway.errors import ConfigError

Role = Literal["auditor", "operator"]
HEADER_NAME = re.compile(r"[A-Za-z0-9_-]*")
OWN_HEADERS = re.compile(
    r"webhook-.*|content-(type|length|encoding)|transfer-encoding|connection", re.IGNORECASE
)


def require(condition: object, key: str, cure: str) -> None:
    if not condition:
        raise ConfigError(f"{key}: {cure}")


def _load_pair(context: ssl.SSLContext, certificate: Path, key: Path | None, name: str) -> None:
    try:
        # With no password given, OpenSSL would prompt for one.
        context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise ConfigError(f"{name}_cert: it must be PEM, with its unencrypted key in {name}_key") from None


@dataclass(frozen=True, kw_only=True)
class Server:
    listen: v.Listen = v.Address("0.0.0.0", 8080)
    trusted_proxies: tuple[v.Proxy, ...] = ()
    max_body: v.Size = 2**20
    request_timeout: v.Duration = 10.0
    tls_cert: v.File | None = None
    tls_key: v.File | None = None

    def __post_init__(self) -> None:
        require(self.tls_cert or not self.tls_key, "tls_cert", "missing; tls_key needs it")
        self.tls()

    def tls(self, client_authorities: Sequence[bytes] = ()) -> ssl.SSLContext | None:
        """Clients are asked for a certificate if there are authorities, in DER, to check it by."""
        if not self.tls_cert:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        _load_pair(context, self.tls_cert, self.tls_key, "tls")
        if client_authorities:
            context.load_verify_locations(cadata=b"".join(client_authorities))
            context.verify_mode = ssl.CERT_OPTIONAL
            # A bank may publish only the authority that issues its certificate, and no root.
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


@dataclass(frozen=True, kw_only=True)
class AdminToken:
    role: Role
    token: v.Token


@dataclass(frozen=True, kw_only=True)
class Admin:
    listen: v.Listen = v.Address("127.0.0.1", 8081)
    tokens: Mapping[str, AdminToken] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Database:
    url: v.DatabaseUrl


@dataclass(frozen=True, kw_only=True)
class Audit:
    key_file: v.Place
    retention: v.Interval = None


@dataclass(frozen=True, kw_only=True)
class Signature:
    """How a webhook proves its origin. Each provider is a preset, and a source can replace any part."""

    scheme: Literal["hmac", "token", "basic", "standard_webhooks"] = "hmac"
    header: str = ""
    prefix: str = ""
    # Where a token is, if no header is named.
    query: tuple[str, ...] = ("token", "hmac")
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    signed: str = "{timestamp}.{body}"
    # Between the entries of a header that holds several signatures, or the timestamp too.
    separator: str = ""
    timestamp_prefix: str = ""
    timestamp_header: str = ""
    event_id_header: str = ""

    def __post_init__(self) -> None:
        for key in ("header", "timestamp_header", "event_id_header"):
            require(HEADER_NAME.fullmatch(getattr(self, key)), key, "use letters, digits and hyphens")
        for name in self.query:
            require(name and HEADER_NAME.fullmatch(name), "query", "use letters, digits and hyphens")
        if self.scheme == "token":
            require(self.header or self.query, "header", "name the header that holds the token")
        if self.scheme != "hmac":
            return
        require(self.header, "header", "name the header that holds the signature")
        require(self.signed.count("{body}") == 1, "signed", "it must hold {body} once")
        require(
            self.separator or not self.timestamp_prefix, "separator", "missing; timestamp_prefix needs it"
        )
        require(
            self.timestamp_header or self.timestamp_prefix or "{timestamp}" not in self.signed,
            "timestamp_header",
            'name the header, or give timestamp_prefix, or say signed = "{body}"',
        )


@dataclass(frozen=True, kw_only=True)
class Peer:
    """How to call a provider's API or a consumer."""

    rate_limit: float
    concurrency: int
    timeout: v.Duration = 10.0
    client_cert: v.File | None = None
    client_key: v.File | None = None
    ca_file: v.File | None = None
    headers: Mapping[str, v.HeaderValue] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(1 <= self.concurrency <= 1000, "concurrency", "use 1 to 1000")
        require(self.client_cert or not self.client_key, "client_cert", "missing; client_key needs it")
        for name in self.headers:
            require(
                name and HEADER_NAME.fullmatch(name), "headers", "name each with letters, digits and hyphens"
            )
            require(
                not OWN_HEADERS.fullmatch(name), f"headers.{name}", "the gateway sets this one; remove it"
            )
        self.tls()

    def tls(self) -> ssl.SSLContext | None:
        """None for the usual: public authorities, and no certificate of our own."""
        if not (self.client_cert or self.ca_file):
            return None
        try:
            context = (
                ssl.create_default_context(cafile=self.ca_file)
                if self.ca_file
                else httpx.create_ssl_context()
            )
        except OSError:
            raise ConfigError("ca_file: it must be a readable file of PEM certificates") from None
        if self.client_cert:
            _load_pair(context, self.client_cert, self.client_key, "client")
        return context


@dataclass(frozen=True, kw_only=True)
class Api(Peer):
    base_url: v.ApiUrl
    client_id: v.Token | None = None
    client_secret: v.Token | None = None
    token: v.Token | None = None
    rate_limit: float = 50.0
    concurrency: int = 64
    paths: Mapping[str, str] = field(default_factory=dict)
    # Where the provider gives tokens, if that is not below base_url.
    token_url: v.ApiUrl | None = None
    # Providers also use some of these for an id that they don't like.
    not_found: tuple[int, ...] = (400, 404, 410, 414, 422)

    # The keys that this provider signs in with.
    CREDENTIALS: ClassVar[tuple[str, ...]] = ("client_id", "client_secret")

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("client_id", "client_secret", "token"):
            cure = f"this provider takes {' and '.join(self.CREDENTIALS)} instead"
            require(key in self.CREDENTIALS or not getattr(self, key) or not self.CREDENTIALS, key, cure)
        for key in self.CREDENTIALS:
            require(getattr(self, key), key, "missing; add it")
        for status in self.not_found:
            usable = 400 <= status < 500 and status not in (401, 429)
            require(usable, "not_found", "use HTTP statuses from 400 to 499, but not 401 or 429")


@dataclass(frozen=True, kw_only=True)
class TokenApi(Api):
    """An API with a single key."""

    CREDENTIALS: ClassVar[tuple[str, ...]] = ("token",)


@dataclass(frozen=True, kw_only=True)
class Source:
    """Each provider extends this with its presets and its own keys."""

    name: str
    provider: str
    secrets: tuple[v.Secret, ...] = ()
    retired_secrets: tuple[v.Secret, ...] = ()
    signature: Signature
    # Who issues the provider's client certificate, and the names that it may bear.
    client_ca: v.Certificates = ()
    client_names: tuple[str, ...] = ()
    tolerance: v.Duration = 300.0
    confirm: bool = True
    confirm_within: v.Duration = 600.0
    start_at: v.Moment | None = None
    poll_open_after: v.Interval = 30.0
    poll_settled: tuple[v.Duration, ...] = ()
    sweep_every: v.Interval = 900.0
    api: Api | None = None
    fields: Mapping[str, v.Pointer] = field(default_factory=dict)
    statuses: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(
            self.api or not self.confirm, "api", "missing; add it, or trust webhooks with confirm = false"
        )
        require(self.client_ca or not self.client_names, "client_ca", "missing; client_names needs it")
        cure = "missing; list the names on the provider's certificate, as its authority signs others too"
        require(all(self.client_names or [not self.client_ca]), "client_names", cure)
        for key in ("secrets", "retired_secrets"):
            for at, secret in enumerate(getattr(self, key)):
                if self.signature.scheme == "basic":
                    require(":" in secret, f"{key}[{at}]", 'write it as "user:password"')
                elif self.signature.scheme == "standard_webhooks":
                    require(v.decode_key(secret), f"{key}[{at}]", "write whsec_ and then base64")

    @property
    def by_certificate_alone(self) -> bool:
        """A certificate can take a token's place, but never a signature's."""
        return bool(self.client_ca) and not self.secrets and self.signature.scheme == "token"

    @property
    def scope(self) -> str:
        """Sources with one scope share their subjects."""
        return self.provider

    def warnings(self) -> Iterator[tuple[str, str]]:
        """Keys that are valid, but probably don't do what their author expects."""
        if not self.confirm:
            yield "confirm", "webhooks are believed without asking the provider, and lost ones stay lost"


@dataclass(frozen=True, kw_only=True)
class Consumer(Peer):
    name: str
    url: v.Url | None = None
    secrets: tuple[v.SigningKey, ...] = field(default=(), repr=False)
    events: tuple[str, ...] | None = None
    sources: tuple[str, ...] | None = None
    retry: tuple[v.Duration, ...] = (1.0, 5.0, 30.0, 300.0)
    rate_limit: float = 0.0
    concurrency: int = 32
    format: Literal["json", "cloudevents", "slack"] = "json"
    token: v.Token | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.url or self.token, "url", "missing; add where its events go, or a token for the feed")
        require(self.url or self.format == "json", "format", "the feed has only one; remove it, or add a url")
        unsigned = not self.url or self.format == "slack"
        require(self.secrets or unsigned, "secrets", "add a whsec_ secret to sign its events with")
        require(self.retry, "retry", 'give at least one wait, such as ["5s"]')
        for key in ("events", "sources"):
            require(getattr(self, key) != (), key, "an empty list would match nothing; fill it or remove it")


S = TypeVar("S", bound=Source, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Config(Generic[S]):
    path: Path
    server: Server
    admin: Admin
    database: Database
    audit: Audit
    sources: Mapping[str, S]
    consumers: Mapping[str, Consumer]
