"""The parts that begin with a large store. Each adds a little to it."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

from gateway.model.times import format_time
from tests.bench.rates import at_rest
from tests.bench.receivers import CONSUMER_SECRET, DELIVERED, MEMORY, Gateway, acknowledgements, python
from tests.bench.report import require, require_equal, show
from tests.bench.stores import PERIOD, large_store
from tests.support.processes import peak_megabytes

LATE = {"consumers.late": {"url": "{world}/events/late", "secrets": [CONSUMER_SECRET]}}
# An export takes the last part of the store.
EXPORTED = 0.1


def new_payments(gateway, count):
    first = gateway.count_stored()
    return gateway.payments(range(first, first + count))


@contextmanager
def with_late_consumer(file, settings=None):
    """A gateway with a second consumer, which is away, and for which every stored event waits."""
    gateway = Gateway(file, LATE | (settings or {}))
    try:
        with gateway:
            gateway.set_world(away=["/events/late"])
            gateway.query(
                "INSERT INTO deliveries (id, consumer, position, subject_id, state, created_at, priority,"
                " due_at, failures, not_before) SELECT id + 1024, 'late', position, subject_id, 'pending',"
                " created_at, 0, created_at, 0, 0 FROM deliveries WHERE consumer = 'orders'"
            )
            yield gateway
    finally:
        gateway.query("DELETE FROM deliveries WHERE consumer = 'late'")
        gateway.query("DELETE FROM consumers WHERE name = 'late'")


def build(options):
    """Building the large stores"""
    rows = {}
    for state in ("delivered", "waiting"):
        began = time.perf_counter()
        size = large_store(options, state).stat().st_size
        rows[f"{options.receipts:,} {state}"] = {"Seconds": time.perf_counter() - began, "MB": size / 1e6}
    show(rows)


def large(options):
    """Rates and memory with a large store"""
    count, many, rows = options.payments, f"{options.receipts:,}", {}
    with Gateway() as gateway:
        rows["Empty"] = gateway.burst(new_payments(gateway, count))
    with Gateway(large_store(options, "delivered")) as gateway:
        resting = at_rest(gateway, options.seconds)
        rows[f"{many} delivered"] = gateway.burst(new_payments(gateway, count))
    with Gateway(large_store(options, "waiting")) as gateway:
        # These go to the end of the line, so what is delivered is the backlog.
        figures = acknowledgements(gateway.send(new_payments(gateway, count)))
        rows[f"{many} waiting for the API"] = figures | _draining(gateway, count, "events")
    show(rows, "Store")
    show({f"{many} delivered": resting}, "Store")


def backlog(options):
    """A consumer that is away, with a large backlog"""
    with with_late_consumer(large_store(options, "delivered")) as gateway:
        others = gateway.burst(new_payments(gateway, options.payments))
        gateway.set_world(away=[])
        catching_up = _draining(gateway, options.payments, "events/late")
    show(
        {f"Another consumer, while {options.receipts:,} wait": others, "The one that comes back": catching_up}
    )


def _draining(gateway, count, path):
    earlier = gateway.count_arrivals(path)
    arrivals = gateway.arrivals(earlier + count, path)[earlier:]
    return {DELIVERED: len(arrivals) / (arrivals[-1][1] - arrivals[0][1]), MEMORY: gateway.megabytes()}


def audit(options):
    """`gateway audit verify` of a large store, and `export` of a tenth of it"""
    with Gateway(large_store(options, "delivered")) as gateway:
        verdict, seconds, megabytes = _command(gateway, "audit", "verify")
        require(verdict["problem"] is None, verdict["problem"])
        require_equal(stored=gateway.count_stored(), verified=verdict["records"]["receipt"])
        rows = {"verify": _per_second(sum(verdict["records"].values()), seconds, megabytes)}
        [(first,)] = gateway.query("SELECT min(created_at) FROM events")
        since, until = (format_time(first + PERIOD * part) for part in (1 - EXPORTED, 1))
        bundle = gateway.folder / "evidence.zip"
        counts, *cost = _command(gateway, "audit", "export", "--since", since, "--until", until, "-o", bundle)
        require(abs(counts["receipts"] - options.receipts * EXPORTED) <= 1, f"it exported {counts}")
        rows["export"] = _per_second(sum(counts[kind] for kind in ("receipts", "readings", "events")), *cost)
    show(rows)


def _per_second(records, seconds, megabytes):
    return {"Records": records, "Records a second": records / seconds, "Memory, MB": megabytes}


def _command(gateway, *arguments):
    """What it printed, how many seconds it took, and its peak memory."""
    began = time.perf_counter()
    command = python("gateway", *arguments, "--json", "--config", gateway.config)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            # It may end between the two looks.
            with suppress(OSError, IndexError, ValueError):
                megabytes = peak_megabytes(process.pid)
            time.sleep(0.05)
        printed, errors = process.communicate()
    require(printed, errors.decode()[-2000:])
    return json.loads(printed), time.perf_counter() - began, megabytes
