"""Every command, route, page and call, on a small installation and on a large one."""

from __future__ import annotations

import json
import re
import shlex
import statistics
import sys
import time
import urllib.parse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import shapes
from installation import TEAM, Installation, Lab
from report import Table, ms
from shapes import flow

PASSWORD = "correct horse battery"
ROWS_SHOWN = 12
# What `stock` makes, by the names of the API's path parameters.
PLACES = {
    "team": "bench",
    "project": "graph",
    "flow": "main",
    "version": "1",
    "run": "2",
    "job": "j1",
    "backfill": "1",
    "schedule": "1",
    "pool": "main",
    "name": "sample",
}
Timings = dict[str, list[float]]


@dataclass
class Size:
    jobs: int
    flows: int
    log_mib: int
    backfilled_days: int


SMALL = Size(jobs=50, flows=20, log_mib=1, backfilled_days=3)
LARGE = Size(jobs=5000, flows=1000, log_mib=64, backfilled_days=3650)


def sign_in_to_azkaban(site: Installation) -> None:
    if not site.rest("users")["items"]:
        site.rest("users", {"name": "ada", "password": PASSWORD, "role": "admin"})
    body = urllib.parse.urlencode({"action": "login", "username": "ada", "password": PASSWORD})
    site.request("POST", "/", body.encode(), {"content-type": "application/x-www-form-urlencoded"})


def submit_to_oozie(site: Installation, path: str, kind: str = "wf") -> bytes:
    folder = site.folder / "apps" / ("flow" if kind == "wf" else "daily")
    headers = {"content-type": "application/xml"}
    return site.request("POST", path, shapes.oozie_submission(kind, folder), headers)


def stock(site: Installation, size: Size) -> None:
    """Runs 1 and 2 are of `graph`, 3 has the log, 4 is of `nightly/f0`, and 5 and 6 stay live."""
    site.pool("idle")
    site.cli("secret", "set", "word")
    for index in range(size.flows):
        site.rest(f"vars/v{index}", {"value": "text"}, "PUT")
    nightly = {
        f"f{index}.flow.yaml": flow(
            shapes.chain(10),
            schedule={"cron": f"0 {index % 60} 2 * * ? 2099"},
            start_on=[{"flow": f"f{index // 2}", "state": "failed"}] if index else [],
        )
        for index in range(size.flows)
    }
    hourly = flow(shapes.chain(3), "idle", period="hour")
    projects = {
        "nightly": nightly,
        "graph": {"main.flow.yaml": flow(shapes.tangled(size.jobs))},
        "chatty": {"main.flow.yaml": flow(shapes.printing(size.log_mib))},
        "stuck": {
            "main.flow.yaml": flow(shapes.wide(size.jobs), "idle"),
            "hourly.flow.yaml": hourly,
        },
        "legacy": shapes.azkaban(size.jobs),
    }
    for name, files in projects.items():
        site.cli("deploy", site.write(name, files))
    app = site.write("apps/flow", shapes.oozie(size.jobs // 10))
    site.write("apps/daily", shapes.oozie_coordinator(app))
    site.write("dags", shapes.airflow(size.jobs))
    site.write("cron", shapes.crontab(size.flows))
    site.write("sample", {"sample.type.yaml": {"version": "1.0.0", "run": ["true"]}})
    teams = {f"t{index}": {"pools": {"own": None}} for index in range(size.flows // 20)}
    site.write("platform", {"teams.yaml": {"teams": teams}})
    site.cli("plugin", "publish", "sample")
    site.request("PUT", "artifacts/sample", bytes(size.log_mib << 20))
    for project, name in [("graph", "main")] * 2 + [("chatty", "main"), ("nightly", "f0")]:
        site.run(project, name)
    site.start("stuck")
    site.cli("storage-root", "set", "apps", app.parent, "--team", "bench", as_operator=True)
    submit_to_oozie(site, "/oozie/v2/jobs?action=start")
    start = time.strftime("%F", time.gmtime(1767225600 - size.backfilled_days * 86400))
    site.rest(
        "backfills", {"project": "stuck", "flow": "hourly", "start": start, "end": "2025-12-31"}
    )


def lines_of(name: str) -> list[str]:
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def reads(site: Installation) -> list[str]:
    """Those of reads.txt, and each `GET` of the OpenAPI document that needs no more than a path."""
    found = []
    for path, methods in site.rest("/api/v1/openapi.json")["paths"].items():
        asked = methods.get("get", {}).get("parameters", [])
        needs_more = any(it["in"] == "query" and it.get("required") for it in asked)
        if "get" in methods and not needs_more:
            path = path.format_map(PLACES)
            found.append(path.replace(TEAM, "T") if TEAM in path else f"operator {path}")
    return found + lines_of("reads.txt")


def read(site: Installation, line: str) -> None:
    path = re.sub(r"^T\b", TEAM, re.sub(r"^UI\b", "/ui/teams/bench", line.split()[-1]))
    site.request("GET", path, as_operator=line.startswith("operator "))


def command(site: Installation, line: str, known: Mapping[Installation, dict[str, object]]) -> None:
    names = known[site]
    words = shlex.split(line.format_map(names))
    kept = words.pop(0)[:-1] if words[0].endswith("=") else None
    as_operator = words[0] == "operator"
    if words[0] == "POST":
        answer = submit_to_oozie(site, *words[1:])
    elif words[0] in ["GET", "PUT"]:
        answer = site.request(words[0], words[1])
    else:
        answer = site.cli(*words[as_operator:], as_operator=as_operator)
    if kept:
        fields = json.loads(answer)
        names[kept] = next(fields[key] for key in ["id", "execid", "scheduleId"] if key in fields)


def in_turns(
    sites: Sequence[Installation],
    calls: Mapping[str, Callable[[Installation], object]],
    timings: Sequence[Timings],
) -> None:
    """Each call on one installation and then on the other, so that both meet the same noise."""
    for name, call in calls.items():
        for site, own in zip(sites, timings, strict=True):
            began = time.perf_counter()
            call(site)
            own[name].append(time.perf_counter() - began)


def reading(sites: Sequence[Installation], skipped: str = "$^") -> dict[str, Callable[..., None]]:
    for site in sites:
        site.open_ui()
        sign_in_to_azkaban(site)
    lines = [line for line in reads(sites[0]) if not re.search(skipped, line)]
    return {line: partial(read, line=line) for line in lines}


def medians(timings: Iterable[Timings]) -> dict[str, list[float]]:
    """For each call, one for each installation."""
    found = defaultdict(list)
    for own in timings:
        for name, samples in own.items():
            found[name].append(statistics.median(samples))
    return found


def untimed_commands(site: Installation, above: tuple[str, ...] = ()) -> Iterator[str]:
    listing = re.search(r"^Commands:\n(.*?)\n\n", site.cli(*above, "--help").decode(), re.M | re.S)
    if listing:
        for name in re.findall(r"^  ([a-z][\w-]*)", listing[1], re.M):
            if name != "help":
                yield from untimed_commands(site, (*above, name))
    elif not any(f" {' '.join(above)} " in f" {line} " for line in lines_of("commands.txt")):
        yield " ".join(above)


def measure(lab: Lab) -> Iterator[Table]:
    for database in lab.databases:
        with lab.installation(database) as small, lab.installation(database) as large:
            sites: list[Installation] = [small, large]
            timings: list[Timings] = [defaultdict(list), defaultdict(list)]
            stock(small, SMALL)
            stock(large, SMALL if lab.quick else LARGE)
            calls = reading(sites)
            for _ in range(lab.size(5, 1)):
                in_turns(sites, calls, timings)
            for turn in range(lab.size(3, 1)):
                names: dict[Installation, dict[str, object]] = {
                    it: {"n": turn, "folder": it.folder, "server": it.env["MILLRACE_SERVER"]}
                    for it in sites
                }
                for line in lines_of("commands.txt"):
                    in_turns(sites, {line: partial(command, line=line, known=names)}, timings)
            print("not timed:", ", ".join(untimed_commands(small)), file=sys.stderr)
        found = sorted(medians(timings).items(), key=lambda it: -it[1][1])
        shown = found if lab.every_row else found[:ROWS_SHOWN]
        rows = [[label(name), *map(ms, times)] for name, times in shown]
        if rest := [times for _, times in found[len(shown) :]]:
            middle = [ms(statistics.median(column)) for column in zip(*rest, strict=True)]
            rows.append([f"The median of the other {len(rest)}", *middle])
        yield Table(
            f"interfaces on {database.name}", [f"{database.title}, ms", "Small", "Large"], rows
        )


def label(line: str) -> str:
    return "`" + re.sub(r"^(\w+= |operator )+|-?\{n\}| --json", "", line) + "`"
