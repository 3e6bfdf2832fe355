"""`gateway sandbox`, playing all of a test gateway's sources."""

from contextlib import closing, contextmanager, suppress

from gateway.errors import GatewayError
from gateway.sandbox.registry import STAND_INS
from gateway.sandbox.remote import Remote
from tests.support.commands import Started
from tests.support.gateway import PROVIDERS
from tests.support.processes import free_port
from tests.support.servers import eventually


@contextmanager
def sandbox_for(gateway, *providers, **settings):
    """Any `providers` replace its sources, each as its stand-in declares it and with these `settings`."""
    url = f"http://127.0.0.1:{free_port()}"
    if providers:
        gateway.set({"sources": None})
    for name in providers:
        gateway.set({f"sources.{name}": STAND_INS[name].settings(name, url)})
        gateway.set({f"sources.{name}": {"api.rate_limit": 0, **settings}})
    names = providers or PROVIDERS
    gateway.set({f"sources.{name}.api.base_url": f"{url}/{name}" for name in names})
    process = Started("sandbox", "--config", gateway.config)
    with closing(Remote(url)) as remote:

        def is_up():
            with suppress(GatewayError):
                return remote.counts(names[0])

        try:
            eventually(is_up, 40)
            yield remote
        finally:
            process.kill()
