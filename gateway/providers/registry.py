"""Every provider, by the name that the configuration uses: that of the module which sets PROVIDER."""

from importlib import import_module
from pkgutil import iter_modules

from gateway import providers
from gateway.providers.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {
    found.name: provider
    for found in iter_modules(providers.__path__)
    if (provider := getattr(import_module(f"{providers.__name__}.{found.name}"), "PROVIDER", None))
}
