#!/usr/bin/env python3
"""Times the web UI's pages and Azkaban's calls on small and large inputs, as a Markdown table.

Run it from the repository's root after `cargo build --release`, with nothing else running.
"""

from __future__ import annotations

import argparse
import sqlite3
import urllib.parse
import urllib.request
from contextlib import closing
from functools import partial
from pathlib import Path

from interfaces import MIB, Installation, installation, random_graph, seconds

PASSWORD = "only for a benchmark"
PAGES = "/ui/teams/bench"
# Run 1 is the graph's, and run 2 the log's. The copies follow them, a minute apart in date.
COPY_RUNS = """
WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
INSERT INTO runs
SELECT i, team, project, flow, state, logical_date - (?1 - i) * 60000, NULL, NULL,
       json_set(record, '$.facts.id', i)
FROM n, runs WHERE id = 2
"""
COPY_PROGRESS = """
INSERT INTO run_progress
SELECT id, (SELECT record FROM run_progress WHERE run_id = 2) FROM runs WHERE id > 2
"""
PATHS = {
    "Overview": PAGES,
    "Runs": f"{PAGES}/runs",
    "Runs that failed": f"{PAGES}/runs?state=failed",
    "Runs of one flow that failed": f"{PAGES}/runs?project=chatty&flow=main&state=failed",
    "The flow with the history": f"{PAGES}/flows/chatty/main",
    "The flow with the graph": f"{PAGES}/flows/graph/main",
    "Its run": f"{PAGES}/runs/1",
    "The job with the log": f"{PAGES}/runs/2/jobs/print",
    "Azkaban: `fetchflowgraph`": "/manager?ajax=fetchflowgraph&project=graph&flow=main",
    "Azkaban: `fetchexecflow`": "/executor?ajax=fetchexecflow&execid=1",
    "Azkaban: `fetchFlowExecutions`": (
        "/manager?ajax=fetchFlowExecutions&project=chatty&flow=main&start=0&length=20"
    ),
    "Azkaban: `fetchExecJobLogs`": (
        "/executor?ajax=fetchExecJobLogs&execid=2&jobId=print&offset=0&length=50000"
    ),
}


def fill(site: Installation, jobs: int, runs: int, log_mib: int) -> None:
    site.cli("deploy", site.project("graph", random_graph(jobs)))
    site.run("graph")
    one_line = f"head -c {log_mib * MIB} /dev/zero | tr -c x x"
    site.cli("deploy", site.project("chatty", {"print": {"run": one_line}}))
    site.run("chatty")
    site.rest("users", {"name": "reader", "password": PASSWORD, "role": "developer"})
    # The server starts no run after this, so the ids cannot collide with its own.
    with closing(sqlite3.connect(site.folder / "server/millrace.db")) as database, database:
        database.execute(COPY_RUNS, [runs])
        database.execute(COPY_PROGRESS)


def timings(site: Installation) -> list[float]:
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )

    def fetch(path: str, form: dict[str, str] | None = None) -> None:
        data = urllib.parse.urlencode(form).encode() if form else None
        url = site.env["MILLRACE_SERVER"] + path
        with browser.open(url, data) as response:
            body = response.read()
        # Both answer a refusal with 200: one on its sign-in page, the other with `error`.
        if "/ui/login" in response.url or b'"error" :' in body:
            raise RuntimeError(f"{path} was refused: {body[:200]!r}")

    fetch("/ui/login", {"name": "reader", "password": PASSWORD})
    fetch("/", {"action": "login", "username": "reader", "password": PASSWORD})
    return [seconds(partial(fetch, path), 5) for path in PATHS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/millrace"))
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()

    sizes = [(50, 1000, 1), (5000, options.runs, 200)]
    columns = []
    for size in sizes:
        with installation(options.binary.resolve(strict=True)) as site:
            fill(site, *size)
            columns.append(timings(site))
    heads = [f"{jobs:,} jobs, {runs:,} runs, a log of {mib} MiB" for jobs, runs, mib in sizes]
    print("| ms | " + " | ".join(heads) + " |\n|---|---|---|")
    for name, small, large in zip(PATHS, *columns, strict=True):
        print(f"| {name} | {small * 1000:,.1f} | {large * 1000:,.1f} |")


if __name__ == "__main__":
    main()
