"""Measures the gateway on loopback, part by part, and prints each part's tables as Markdown."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.bench import providers, rates, reads, scale

PARTS = {
    part.__name__: part
    for part in (
        *(rates.peers, rates.sealing, rates.latency, rates.slow, rates.shapes, rates.idle),
        *(providers.providers, scale.build, scale.large, scale.backlog, reads.feed, reads.pages),
        scale.audit,
    )
}


def parts(text):
    if unknown := set(names := text.split(",")) - PARTS.keys():
        raise argparse.ArgumentTypeError(f"there is no {', '.join(sorted(unknown))}")
    return names


def parse_options():
    listed = "\n".join(f"  {name:10} {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"parts:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--parts", type=parts, default=list(PARTS), help="with commas between; default: all")
    add("--rounds", type=int, default=3, help="of peers, sealing and latency; default: %(default)s")
    add(
        "--payments",
        type=int,
        default=20_000,
        help="in a burst; slower runs get a share; default: %(default)s",
    )
    add("--seconds", type=float, default=5, help="of steady load, and of idling; default: %(default)s")
    add("--receipts", type=int, default=1_000_000, help="in a large store; default: %(default)s")
    add("--store", type=Path, help="a folder in which the large stores are kept for the next run")
    add("--verbose", action="store_true", help="list every page, and not only the slow ones")
    return parser.parse_args()


def main():
    options, failed = parse_options(), []
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder:
        options.store = (options.store or Path(folder)).resolve()
        options.store.mkdir(parents=True, exist_ok=True)
        for name in options.parts:
            print(f"### {PARTS[name].__doc__}\n", flush=True)
            began = time.monotonic()
            try:
                PARTS[name](options)
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print(f"({name} took {time.monotonic() - began:.0f} s)\n", file=sys.stderr)
    return f"failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
