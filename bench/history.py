"""A million runs and ten million jobs of history, against a thousand runs."""

from __future__ import annotations

import asyncio
import json
import re
import shutil
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from databases import Database
from installation import Installation, Json, Lab
from interfaces import SMALL, Timings, in_turns, label, medians, reading, stock
from load import after, start_delays
from report import Table, figure, judged, ms, seconds, spread
from shapes import flow, layers

MOST_TIMES = 1.5
ROWS_SHOWN = 6
# What is meant to hold all of history.
WHOLE = "/export"
# The run of `nightly/f0` that `stock` makes, and the first id after all of its runs.
MODEL, FIRST = 4, 20
# Run i is of ten minutes after the one before, from 2001. The oldest are of a project that has
# since been retired; then every second one is of `f0`, one in seven fails, and `f19` has not
# succeeded since early on.
COLUMNS = {
    "project": "CASE WHEN i < 200 THEN 'retired' ELSE 'nightly' END",
    "flow": "CASE WHEN i < 200 THEN 'old' WHEN i % 2 = 0 THEN 'f0' ELSE 'f' || (1 + i % 19) END",
    "state": (
        "CASE WHEN i % 7 = 0 OR (i > 300 AND i % 38 = 37) THEN 'failed' ELSE 'succeeded' END"
    ),
    "ms": "978307200000 + i * 600000",
}


def as_sql(record: Json) -> str:
    """An expression for the JSON, in which `"#name"` is a column as a number, `"@name"` as text."""
    text = json.dumps(record, separators=(",", ":")).replace("'", "''")
    text = re.sub(r'"#(\w+)"', r"' || \1 || '", text)
    return "'" + re.sub(r"@(\w+)", r"' || \1 || '", text) + "'"


def copies(database: Database, folder: Path, last: int) -> str:
    """A script that copies the model run. Its jobs keep only their state, to save on disk."""

    def record(table: str, key: str) -> Json:
        return json.loads(
            database.value(folder, f"SELECT record FROM {table} WHERE {key} = {MODEL}")
        )

    run, progress = record("runs", "id"), record("run_progress", "run_id")
    run["facts"] |= {"id": "#i", "project": "@project", "flow": "@flow"}
    run["facts"] |= {"logical_date": "@moment", "due_at": "@moment"}
    run["created_at"] = "@moment"
    progress["progress"] |= {"state": "@state", "started_at": "@moment", "ended_at": "@moment"}
    job = {"job": {"state": "succeeded"}, "revision": 1}
    entry = {
        "id": "#i",
        "at": "@moment",
        "actor": "admin",
        "action": "run.start",
        "target": "run @i",
    }
    actor = database.value(folder, "SELECT actor FROM audit WHERE kind = 'run' LIMIT 1")
    columns = ", ".join(f"{value} AS {name}" for name, value in COLUMNS.items())
    moment = database.instant.format(COLUMNS["ms"])
    return f"""
        CREATE TEMP TABLE made AS
        WITH RECURSIVE n(i) AS (
            SELECT CAST({FIRST} AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {last})
        SELECT i, {columns}, {moment} AS moment FROM n;
        INSERT INTO runs (id, team, project, flow, state, logical_date, record)
        SELECT i, 'bench', project, flow, state, ms, {as_sql(run)} FROM made;
        INSERT INTO run_progress SELECT i, {as_sql(progress)} FROM made;
        INSERT INTO jobs (run_id, position, record) SELECT i, position, {as_sql(job)}
        FROM made CROSS JOIN (SELECT position FROM jobs WHERE run_id = {MODEL}) AS model;
        DELETE FROM audit WHERE team = 'bench' AND id >= {FIRST};
        INSERT INTO audit SELECT 'bench', i, 'run', {actor}, 0, {as_sql(entry)} FROM made;
        INSERT INTO idempotency_keys
        SELECT 'bench', CAST(i * 2654435761 % 4294967296 AS TEXT), '', i FROM made ORDER BY 2"""


@contextmanager
def with_history(lab: Lab, database: Database, runs: int, parent: Path) -> Iterator[Installation]:
    """It is built once, and again if the binary has another schema."""
    with lab.installation(database, agent=False) as fresh:
        schema = database.value(fresh.folder, "SELECT checksum FROM _sqlx_migrations")
    folder = parent / f"history-{runs}-{database.name}"
    mark = folder / "built-for"
    if not mark.exists() or mark.read_text() != schema:
        print(f"building a history of {runs:,} runs on {database.title}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        database.create(folder)
        with Installation(lab.binary, database, folder).running() as site:
            stock(site, SMALL)
            site.deploy("retired", {"old": flow(layers([10]))})
        database.load(folder, copies(database, folder, runs))
        mark.write_text(schema)
    with Installation(lab.binary, database, folder).running() as site:
        yield site


def prepare(lab: Lab) -> None:
    for database in lab.databases:
        with with_history(lab, database, lab.size(1_000_000, 5000), lab.kept):
            pass


def dispatch(site: Installation) -> None:
    key = {"idempotency-key": uuid.uuid4().hex}
    run = json.loads(site.request("POST", "projects/nightly/flows/f0/runs?wait=1m", b"{}", key))
    if run["state"] != "succeeded":
        raise RuntimeError(f"the run did not succeed: {run}")


def measure(lab: Lab) -> Iterator[Table]:
    runs = lab.size(1_000_000, 5000)
    for database in lab.databases:
        timings: list[Timings] = [defaultdict(list), defaultdict(list)]
        with ExitStack() as stack:
            sizes = [(1000, lab.scratch), (runs, lab.kept)]
            sites = [stack.enter_context(with_history(lab, database, *it)) for it in sizes]
            # First, so that the newest runs are real ones in both.
            for _ in range(lab.size(100, 3)):
                in_turns(sites, {"dispatch": dispatch}, timings)
            calls = reading(sites, WHOLE)
            for _ in range(lab.size(11, 1)):
                in_turns(sites, calls, timings)
        found = medians(timings)

        def row(title: str, short: float, long: float) -> list[str]:
            times = long / short
            return [title, ms(short), ms(long), judged(f"{times:.2f}", times <= MOST_TIMES)]

        rows = [row("A run of ten jobs in a chain", *found.pop("dispatch"))]
        worst = sorted(found, key=lambda name: found[name][0] / found[name][1])
        shown = worst if lab.every_row else worst[:ROWS_SHOWN]
        rows += [row(label(name), *found[name]) for name in shown]
        if rest := [found[name] for name in worst[len(shown) :]]:
            sums = map(sum, zip(*rest, strict=True))
            rows.append(row(f"The other {len(rest)} lists and pages, together", *sums))
        firsts = [ms(max(own[name][0] for name in found)) for own in timings]
        rows.append(["The slowest first request after a start", *firsts, ""])
        head = [f"{database.title}, ms", "1,000 runs", f"{runs:,} runs", f"Times ({MOST_TIMES})"]
        yield Table(f"history on {database.name}", head, rows)


def retention(lab: Lab) -> Iterator[Table]:
    """Of a year of runs, one every ten minutes."""
    runs, columns = lab.size(52_560, 2000), {}
    for database in lab.databases:
        with with_history(lab, database, runs, lab.scratch) as site, ThreadPoolExecutor() as aside:
            site.deploy("load", {"probe": flow(layers([1]), "free")})
            free_pool = site.pool("free")
            before = asyncio.run(start_delays(site, free_pool, after(3)))
            site.cli("retention", "set", "runs=30d")
            sweep = aside.submit(seconds, partial(site.cli, "retention", "sweep"))
            during = asyncio.run(start_delays(site, free_pool, sweep.done))
            # A few runs of each flow always stay.
            if len(site.rest("runs?end=2020-01-01&state=succeeded&flow=f0")["items"]) > 3:
                raise RuntimeError("the sweep has left old runs")
        columns[database.title] = {
            f"Seconds to remove {runs:,} runs of ten jobs": figure(sweep.result()),
            "Request to start before, ms: median, p99": spread(before),
            "Meanwhile": spread(during),
        }
    yield Table.of_columns("retention", "", columns)
