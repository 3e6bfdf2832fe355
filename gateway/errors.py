"""Errors whose message is meant for a person."""


class GatewayError(Exception):
    """An action failed."""


class ConfigError(GatewayError):
    """The configuration is wrong. The message names the key and the cure, never a value."""


class BadRequest(GatewayError):
    """An argument or a filter is wrong."""


class NotFound(GatewayError):
    """Nothing has that name."""


class Gone(GatewayError):
    """What was asked for existed, and no longer does."""


class StoreUnavailable(GatewayError):
    """The database can't be used right now."""
