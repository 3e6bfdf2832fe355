"""Structured logs on standard error: readable on a terminal, JSON lines otherwise."""

import logging
import sys
import time
import traceback
from contextlib import suppress
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict

from gateway.model.times import format_time


def configure(level: str) -> None:
    renderer: Any = structlog.processors.JSONRenderer(lambda fields, default: _encode(fields).decode())
    if sys.stderr.isatty():
        # Values go through repr, which escapes control characters.
        renderer = structlog.dev.ConsoleRenderer(
            repr_native_str=True, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        processors=[_describe, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *names: _Lossy(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Below this, libraries log URLs, and a line for each malformed request.
    logging.basicConfig(level=logging.ERROR, handlers=[_Libraries()], force=True)


_encode = msgspec.json.Encoder(enc_hook=repr).encode


def _describe(logger: object, method: str, fields: EventDict) -> EventDict:
    error = fields.pop("exc_info", None)
    error = sys.exception() if error is True else error
    if isinstance(error, BaseException):
        # An exception's message may quote a payer's details. Its type and place never do.
        fields["exception"] = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    return {"timestamp": format_time(time.time()), "level": method.replace("exception", "error"), **fields}


class _Lossy(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        # A full disk or a closed pipe must not stop payments.
        with suppress(OSError):
            super().msg(message)

    info = warning = error = exception = msg


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        message = record.getMessage().partition("\n")[0]
        structlog.get_logger().error(message, logger=record.name, exc_info=error)
