"""The slow parts of a start, done once in the process that the tests' gateways are forked from."""
# ruff: noqa: F401

import gc

import alembic.command
import litestar.plugins.attrs
import litestar.plugins.pydantic
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite

import gateway.cli.main
import gateway.node.serve
import gateway.providers.registry
import gateway.sandbox.server
import gateway.store.dialects.postgres
import tests.support.commands
from gateway.outbound import Client

# The first client reads the trusted certificates.
Client(timeout=1, max_answer=1)
# Or each fork's first collection would copy every page.
gc.freeze()
