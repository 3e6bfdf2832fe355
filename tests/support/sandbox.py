"""`gateway sandbox`, playing all of a test gateway's sources."""

from contextlib import closing, contextmanager, suppress

from gateway.errors import GatewayError
from gateway.sandbox.remote import Remote
from tests.support.commands import Started
from tests.support.gateway import PROVIDERS
from tests.support.processes import free_port
from tests.support.servers import eventually


@contextmanager
def sandbox_for(gateway):
    url = f"http://127.0.0.1:{free_port()}"
    gateway.set({f"sources.{name}.api.base_url": f"{url}/{name}" for name in PROVIDERS})
    process = Started("sandbox", "--config", gateway.config)
    with closing(Remote(url)) as remote:

        def is_up():
            with suppress(GatewayError):
                return remote.counts("monkeypay")

        try:
            eventually(is_up, 40)
            yield remote
        finally:
            process.kill()
