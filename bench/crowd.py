"""Many schedules, many agents, and as much work as one writer takes."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from installation import Installation, Json, Lab, until
from load import after, agents, finish_runs, start_delays, start_runs, succeed
from report import Table, figure, judged, percentile, seconds, spread
from shapes import PROCESS, SANDBOXED, flow, layers

# Longer than an agent's heartbeat, so that every one of them calls meanwhile.
PROBED_SECONDS = 12
JOBS_A_RUN = 10


def side_by_side(
    name: str, lab: Lab, measure: Callable[[Lab, Installation], dict[str, str]]
) -> Iterator[Table]:
    columns = {}
    for database in lab.databases:
        with lab.installation(database, agent=False) as site:
            columns[database.title] = measure(lab, site)
    yield Table.of_columns(name, "", columns)


def schedules(lab: Lab) -> Iterator[Table]:
    return side_by_side("schedules", lab, one_second)


def fleet(lab: Lab) -> Iterator[Table]:
    return side_by_side("fleet", lab, full_house)


def ceiling(lab: Lab) -> Iterator[Table]:
    return side_by_side("ceiling", lab, flat_out)


def one_second(lab: Lab, site: Installation) -> dict[str, str]:
    count, due = lab.size(5000, 200), int(time.time()) + 6
    cron = datetime.fromtimestamp(due, UTC).strftime("%S %M %H * * ?")
    nightly = flow(layers([1]), schedule={"cron": cron})
    site.deploy("nightly", {f"f{index}": nightly for index in range(count)})

    def newest(query: str) -> int:
        return max((run["id"] for run in site.rest(f"runs?limit=1{query}")["items"]), default=0)

    with agents(site, site.join_token, 8, 64, succeed):
        # This fails if the deploy took so long that the tick has passed.
        time.sleep(due - time.time())
        until("the runs", lambda: newest("") == count, every=0.02)
        made = time.time() - due
        until("their end", lambda: not newest("&state=running"), every=0.02)
        ended = time.time() - due
    if job_states(site) != {"succeeded": count}:
        raise RuntimeError("not every schedule's job succeeded")
    return {
        f"Seconds until {count:,} schedules have their runs (2)": judged(figure(made), made <= 2),
        "Until the job of each has run": figure(ended),
    }


def job_states(site: Installation) -> Counter[str]:
    counts: Counter[str] = Counter()
    cursor = ""
    while cursor is not None:
        page = site.rest(f"runs?limit=1000&cursor={cursor}")
        for run in page["items"]:
            counts.update(run["counts"])
        cursor = page["next"]
    return counts


def hold_or_sleep(assignment: Json) -> Json:
    asleep = {"kind": "asleep", "for_ms": 3_600_000, "state": "", "reason": "waits for a file"}
    return asleep if assignment["plugin"]["name"] == "echo" else None


def full_house(lab: Lab, site: Installation) -> dict[str, str]:
    """Each agent is full, with five times as many jobs queued and as many again waiting."""
    count, free_pool = lab.size(1000, 20), site.pool("free")
    flows = {
        "working": flow(layers([JOBS_A_RUN], PROCESS)),
        "waiting": flow(layers([JOBS_A_RUN], SANDBOXED)),
        "probe": flow(layers([1]), "free"),
    }
    site.deploy("load", flows)

    def is_full() -> bool:
        pool = site.rest("pools/main")
        return bool(pool["slots"] == count * JOBS_A_RUN <= pool["busy"])

    with agents(site, site.join_token, count, JOBS_A_RUN, hold_or_sleep):
        asyncio.run(start_runs(site, "load", "waiting", count * 5, 16))
        # The extra runs make up for the jobs that end meanwhile.
        asyncio.run(start_runs(site, "load", "working", count * 13 // 2, 16))
        until("every slot to fill", is_full, every=0.2)
        delays = asyncio.run(start_delays(site, free_pool, after(lab.size(PROBED_SECONDS, 1))))
        states, memory = job_states(site), site.peak_mib("server")

        site.processes["server"].kill()
        site.processes["server"].wait()
        ready = seconds(site.start_server)
        back = ready + seconds(lambda: until("the agents' return", is_full, every=0.2))
        later, memory = job_states(site), max(memory, site.peak_mib("server"))
    if later["lost"] or later["failed"] or later["waiting"] != states["waiting"]:
        raise RuntimeError(f"the restart turned {states} into {later}")
    is_prompt = percentile(delays, 99) < 0.05
    held = ", ".join(f"{states[state]:,}" for state in ["running", "queued", "waiting"])
    return {
        f"Jobs running on {count:,} agents, queued, and waiting": held,
        "Request to start in a free pool, ms: median, p99 (50)": judged(spread(delays), is_prompt),
        "The server's peak memory, MiB (1,024)": judged(figure(memory), memory < 1024),
        "Seconds from `kill -9` until it is ready (10)": judged(figure(ready), ready <= 10),
        "Until every agent is back": figure(back),
    }


def flat_out(lab: Lab, site: Installation) -> dict[str, str]:
    cases = [("Jobs a second, in runs of 100", 100, 600), ("Runs of one job a second", 1, 15_000)]
    site.deploy("load", {f"of{jobs}": flow(layers([jobs])) for _, jobs, _ in cases})
    found = {}
    with agents(site, site.join_token, 16, 64, succeed):
        for title, jobs, full in cases:
            runs, before = lab.size(full, full // 20), site.cpu_seconds("server")
            took = asyncio.run(finish_runs(site, f"of{jobs}", runs, 64, jobs))
            each = (site.cpu_seconds("server") - before) / (runs * jobs)
            found[title] = f"{runs * jobs / took:,.0f}, at {each * 1e6:.0f} µs of the server's CPU"
    return found
