#!/usr/bin/env python3
"""Measures Millrace, and prints the tables of docs/performance.md.

Run it on Linux after `cargo build --release`, with nothing else running.
"""

from __future__ import annotations

import argparse
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import crowd
import growth
import history
import interfaces
import volume
import workloads
from databases import Database, Postgres, Sqlite
from installation import Lab
from report import REPOSITORY, Table, put_in_manual

SECTIONS: dict[str, Callable[[Lab], Iterable[Table]]] = {
    "workloads": workloads.measure,
    "schedules": crowd.schedules,
    "fleet": crowd.fleet,
    "ceiling": crowd.ceiling,
    "history": history.measure,
    "retention": history.retention,
    "growth": growth.measure,
    "volume": volume.measure,
    "interfaces": interfaces.measure,
}
DATABASES = ["sqlite", "postgres"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add("--binary", type=Path, default=REPOSITORY / "target/release/millrace")
    add("--database", choices=DATABASES, help="only this one")
    add("--write", action="store_true", help="put the tables and the chart in the manual")
    add("--every-row", action="store_true", help="list every call, and not only the worst")
    add("--quick", action="store_true", help="use far smaller inputs, to try this tool")
    add("--keep", type=Path, metavar="DIR", help="keep the long histories here for the next run")
    add("--prepare", action="store_true", help="only build those histories")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    if options.write and options.quick:
        parser.error("the figures of --quick do not belong in the manual")
    if options.prepare and not options.keep:
        parser.error("--prepare needs --keep")
    if not options.binary.is_file():
        parser.error(f"{options.binary} is missing; run `cargo build --release`")
    return options


def main() -> None:
    options = arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="millrace-bench-")))
        scratch.chmod(0o711)
        kept = (options.keep or scratch).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        databases: list[Database] = [
            Sqlite() if name == "sqlite" else cleanup.enter_context(Postgres(kept / "postgres"))
            for name in ([options.database] if options.database else DATABASES)
        ]
        binary = options.binary.resolve()
        lab = Lab(binary, scratch, kept, databases, options.quick, options.every_row, options.write)
        if options.prepare:
            return history.prepare(lab)
        for name in options.sections or SECTIONS:
            began = time.monotonic()
            for table in SECTIONS[name](lab):
                print(f"<!-- {table.name} -->\n{table}\n", flush=True)
                if options.write:
                    put_in_manual(table)
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return None


if __name__ == "__main__":
    main()
