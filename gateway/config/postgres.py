"""A PostgreSQL URL as hosting providers hand it out, made fit for the driver."""

import re
import ssl
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode

FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile")
SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
OTHERS = ("sslmode", "sslpassword", "host", "port", "target_session_attrs", "application_name", "options")
# Advice to other drivers, about what the gateway sees to by itself.
NEEDLESS = ("pgbouncer", "connect_timeout")

_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.%-]*)(:[0-9]{1,5})?"
_AFTER_SCHEME = re.compile(rf"(([^@/?#\[\]]*@)?{_HOST}(,{_HOST})*(/[^@/?#]*)?)(\?(?P<query>[^#]*))?")


def postgres_url(after_scheme: str, folder: Path) -> str:
    match = _AFTER_SCHEME.fullmatch(after_scheme)
    if not match:
        raise ValueError(
            'write "postgresql://user:password@host:port/database", and percent-encode'
            " any of @ / ? # [ ] in the password"
        )
    options = {"application_name": "gateway", **dict(parse_qsl(match["query"]))}
    options = {name: value for name, value in options.items() if name not in NEEDLESS}
    # The driver can't bind to the channel. Checking the certificate shuts out the same impostor.
    if options.pop("channel_binding", None) == "require":
        options = {"sslrootcert": "system", **options, "sslmode": "verify-full"}
    if options.get("sslrootcert") == "system":
        system = ssl.get_default_verify_paths().cafile
        options = {"sslmode": "verify-full", **options, "sslrootcert": system or "system"}
    for name, value in options.items():
        if name in FILES:
            options[name] = str(folder / value)
            if not (folder / value).is_file():
                raise ValueError(f"{name} names no file; correct the path")
        elif name not in OTHERS:
            raise ValueError(f"after the ?, use only: {', '.join(OTHERS + FILES)}")
    if options.get("sslmode", "prefer") not in SSL_MODES:
        raise ValueError(f"as sslmode, use one of: {', '.join(SSL_MODES)}")
    return f"postgresql://{match[1]}?{urlencode(options, quote_via=quote)}"
