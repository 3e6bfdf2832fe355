"""Every stand-in, by its provider's name: each module here that has a STAND_IN."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from gateway.sandbox.standin import StandIn

# The server imports this module.
_NAMES = [each.name for each in iter_modules([str(Path(__file__).parent)]) if each.name != "server"]
STAND_INS: dict[str, type[StandIn]] = {
    name: module.STAND_IN
    for name in _NAMES
    if hasattr(module := import_module(f"{__package__}.{name}"), "STAND_IN")
}
