from contextlib import closing

from tests.chaos.run import parse, run_on
from tests.support.postgres import Postgres

SHORT = parse("--webhooks=1000", "--kills=3", "--rate=15")


def test_the_promises_hold_on_sqlite():
    assert run_on(SHORT, None) == {}


def test_the_promises_hold_on_postgres(needs):
    needs("initdb", "postgresql")
    with closing(Postgres()) as server:
        assert run_on(SHORT, server) == {}


def test_the_checker_notices_each_broken_promise():
    options = parse("--sabotage", "--webhooks=1000", "--kills=0", "--rate=100", "--patience=3")
    assert list(run_on(options, None)) == [1, 2, 3, 4, 5, 6, 7]
