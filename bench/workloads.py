"""The six standard graphs on a real agent, beside the figures that peers.csv has recorded."""

from __future__ import annotations

import asyncio
import csv
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import chart
from databases import Database
from installation import Json, Lab
from load import finish_runs
from report import MANUAL, Table, figure, judged
from shapes import PROCESS, SANDBOXED, flow, layers

IDLE_SECONDS = 5
RESTATE = ["Restate 1.7, queued", "Restate 1.7, inline"]


@dataclass
class Workload:
    title: str
    jobs: Json
    # How many times as fast as Restate's queued and inline steps it should be.
    goals: tuple[float, float]
    runs: int = 1
    repeat: int = 5


WORKLOADS = {
    "single": Workload("One job, request to result", layers([1], PROCESS), (3.5, 3), repeat=21),
    "chain": Workload("Chain of 100 processes", layers([1] * 100, PROCESS), (5, 1.5)),
    "fanout": Workload("1,000 processes wide", layers([1, 1000, 1], PROCESS), (2, 1.25)),
    "many-runs": Workload("200 runs of 5 processes", layers([1, 3, 1], PROCESS), (2, 1.25), 200),
    "noop-chain": Workload("Chain of 100 sandboxed jobs", layers([1] * 100, SANDBOXED), (5, 2)),
    "noop-fanout": Workload("1,000 sandboxed jobs wide", layers([1, 1000, 1], SANDBOXED), (6, 2)),
}


def figures(lab: Lab, database: Database) -> dict[str, float]:
    """By the columns of peers.csv."""
    with lab.installation(database) as site:
        site.deploy("load", {name: flow(it.jobs) for name, it in WORKLOADS.items()})
        site.run("load", "single")
        found = {"start": time.perf_counter() - site.launched_at}
        time.sleep(IDLE_SECONDS)
        found["idle"], before = site.pss_mib(), site.cpu_seconds("server", "agent")
        time.sleep(IDLE_SECONDS)
        found["cpu"] = max(0, site.cpu_seconds("server", "agent") - before) / IDLE_SECONDS * 100
        for _ in range(20):
            site.run("load", "single")
        for name, it in WORKLOADS.items():
            samples = [
                asyncio.run(finish_runs(site, name, it.runs, it.runs, len(it.jobs)))
                for _ in range(lab.size(it.repeat, 1))
            ]
            found[name] = statistics.median(samples) * 1000 / (it.runs * len(it.jobs))
    return found


def measure(lab: Lab) -> Iterator[Table]:
    ours = {f"Millrace, {it.title}": figures(lab, it) for it in lab.databases}
    with Path(__file__).with_name("peers.csv").open() as file:
        rows = {row.pop("system"): row for row in csv.DictReader(file)}
    peers = {name: {key: float(it) for key, it in row.items() if it} for name, row in rows.items()}
    everyone = ours | peers
    titles = {name: it.title for name, it in WORKLOADS.items()}
    columns = titles | {"idle": "Idle, MiB", "start": "Start to first run, s"}
    cells = {
        title: {name: figure(its[key]) if key in its else "" for name, its in everyone.items()}
        for key, title in columns.items()
    }
    yield Table.of_columns("workloads", "ms a job", cells)
    if len(ours) == 2:
        sqlite, postgres = ours.values()
        yield goals(sqlite, postgres, peers)
    if lab.write:
        drawn = {name: everyone[name] for name in [*ours, *RESTATE]}
        MANUAL.with_suffix(".svg").write_text(chart.bars(titles, drawn))


def goals(
    sqlite: dict[str, float], postgres: dict[str, float], peers: dict[str, dict[str, float]]
) -> Table:
    def lead(peer: str, key: str, goal: float) -> str:
        times = peers[peer][key] / sqlite[key]
        return judged(f"{times:.1f} ({goal})", times >= goal)

    rows = []
    for key, it in WORKLOADS.items():
        leads = [lead(peer, key, goal) for peer, goal in zip(RESTATE, it.goals, strict=True)]
        slower = postgres[key] / sqlite[key]
        rows.append([it.title, *leads, judged(f"{slower:.1f} (2)", slower <= 2)])
    rows.append(["Start to first run", lead(RESTATE[0], "start", 6), "", ""])
    idle = judged(f"{sqlite['idle']:.0f} MiB (40)", sqlite["idle"] <= 40)
    rows.append(["Idle", f"{idle}, and {sqlite['cpu']:.2f}% of a core", "", ""])
    head = ["(goal)", "Times as fast as Restate, queued", "Inline", "PostgreSQL's time to SQLite's"]
    return Table("goals", head, rows)
