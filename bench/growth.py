"""What ten times the jobs in one flow costs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import shapes
from databases import Database
from installation import Json, Lab
from report import Table, figure, judged, seconds

SHAPES = {
    "Chain": shapes.chain,
    "Wide": shapes.wide,
    "Random": shapes.tangled,
    "Mapped": shapes.mapped,
}
MOST_TIMES = 12


def costs(lab: Lab, database: Database, jobs: Json, repeat: int) -> dict[str, float]:
    with lab.installation(database) as site:
        site.deploy("warm", {"main": shapes.flow(shapes.chain(20))})
        site.run("warm")
        project = site.write("graph", {"main.flow.yaml": shapes.flow(jobs)})
        found = {
            "`check`, ms": seconds(partial(site.cli, "check", project), 3) * 1000,
            "`check`, MiB": site.peak_of_command("check", project),
            "`deploy`, ms": seconds(partial(site.cli, "deploy", project)) * 1000,
            "Run, s": seconds(partial(site.run, "graph"), repeat),
        }
        site.open_ui()
        page = partial(site.request, "GET", "/ui/teams/bench/runs/2")
        found["The run's page, ms"] = seconds(page, 3) * 1000
        return found | {"Server, MiB": site.peak_mib("server")}


def measure(lab: Lab) -> Iterator[Table]:
    size = lab.size(50_000, 1000)
    for database in lab.databases:
        columns = {}
        for title, shape in SHAPES.items():
            few = costs(lab, database, shape(size // 10), 3)
            many = costs(lab, database, shape(size), 1)
            times = {key: many[key] / few[key] for key in many}
            columns[title] = {
                key: judged(f"{figure(many[key])} ({it:.1f}x)", it <= MOST_TIMES)
                for key, it in times.items()
            }
        corner = f"{database.title}: {size:,} jobs (times that of {size // 10:,})"
        yield Table.of_columns(f"growth on {database.name}", corner, columns)
