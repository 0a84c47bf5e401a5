"""Large logs, uploads and plans. These hardly touch the database, so they use the first."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import partial

from installation import MIB, Installation, Lab
from report import Table, figure, judged, ms, seconds, spread
from shapes import PROCESS, flow, layers, nested, printing, tangled

Row = tuple[str, str]


def log(lab: Lab, site: Installation) -> Row:
    mib = lab.size(200, 8)
    site.deploy("chatty", {"main": flow(printing(mib))})
    path = f"runs/{site.run('chatty')['id']}/jobs/print/log"
    if len(site.request("GET", path)) != mib * MIB:
        raise RuntimeError("the log is not whole")
    written = mib * MIB / 1e6 / seconds(partial(site.run, "chatty"), 3)
    read = mib * MIB / 1e6 / seconds(partial(site.request, "GET", path), 3)
    stored = judged(f"{written:,.0f} MB/s to storage", written >= 100)
    return f"A job prints {mib} MiB, masked (100 MB/s)", f"{stored}, {read:,.0f} MB/s to a reader"


def flood(lab: Lab, site: Installation) -> Row:
    mib = lab.size(4096, 300)
    site.deploy("flood", {"main": flow(printing(mib)), "quiet": flow(layers([1], PROCESS))})
    site.run("flood", "quiet")
    run, quiet = f"runs/{site.start('flood')['id']}", []
    while site.rest(run)["state"] == "running":
        quiet.append(seconds(partial(site.run, "flood", "quiet")))
        time.sleep(0.02)
    job = site.rest(f"{run}/jobs/print")
    if job["state"] != "succeeded" or job.get("timeline"):
        raise RuntimeError(f"the flood did not pass without incident: {job}")
    result = (
        f"{job['log_bytes'] // MIB} MiB is kept; the quiet job's median, p99: {spread(quiet)} ms"
    )
    return f"A job prints {mib:,} MiB beside a quiet one", result


def long_line(lab: Lab, site: Installation) -> Row:
    site.deploy("line", {"main": flow(printing(4, is_one_line=True))})
    page = partial(site.request, "GET", f"/ui/teams/bench/runs/{site.run('line')['id']}/jobs/print")
    size = len(page()) // 1024
    return "The page of a 4 MiB log that is one line", f"{ms(seconds(page, 5))} ms for {size} KiB"


def groups(lab: Lab, site: Installation) -> Row:
    size = lab.size(5000, 200)
    site.deploy("nested", {"main": flow(nested(size))})
    run = site.run("nested", ending="failed")["id"]
    page = partial(site.request, "GET", f"/ui/teams/bench/runs/{run}")
    if b'broken">Open log' not in page():
        raise RuntimeError("the failed job is not one click away")
    took = seconds(page, 5)
    title = f"The page of a failed run of {size:,} jobs in nested groups (2 s)"
    return title, judged(f"{ms(took)} ms", took < 2)


def upload(lab: Lab, site: Installation) -> Row:
    mib = lab.size(1024, 16)
    jobs = {"look": {"run": ["test", "-s", "data.bin"]}}
    project = site.write("heavy", {"main.flow.yaml": flow(jobs)})
    with (project / "data.bin").open("wb") as data:
        data.writelines(os.urandom(MIB) for _ in range(mib))
    began = time.perf_counter()
    client = site.peak_of_command("deploy", project)
    took = time.perf_counter() - began
    (project / "data.bin").unlink()
    return f"`deploy` of {mib:,} MiB", f"{figure(took)} s, with {client:.0f} MiB in the client"


def backfill(lab: Lab, site: Installation) -> Row:
    years = lab.size(10, 1)
    site.deploy("past", {"main": flow(tangled(5))})
    dates = ["--start", f"{2026 - years}-01-01", "--end", "2025-12-31"]
    took = seconds(partial(site.cli, "backfill", "start", "past/main", *dates, "--wait"))
    return f"A backfill of {years * 12} months, 5 jobs a day", f"{figure(took)} s"


def measure(lab: Lab) -> Iterator[Table]:
    rows = []
    for case in [log, flood, long_line, groups, upload, backfill]:
        with lab.installation(lab.databases[0]) as site:
            site.cli("secret", "set", "word")
            site.open_ui()
            row = case(lab, site)
            rows.append([*row, f"{site.peak_mib('server'):.0f}, {site.peak_mib('agent'):.0f}"])
    yield Table("volume", ["(goal)", "", "Peak MiB: server, agent"], rows)
