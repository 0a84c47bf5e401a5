"""A portal's calls, made with pyoozie. Arguments: STEP URL NAME_NODE FOLDER SPARK_MASTER."""

import collections
import os
import sys
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

# pyoozie is older than Python 3.10, which took this name away.
collections.Iterable = Iterable

from pyoozie import OozieClient  # noqa: E402

step, url, name_node, folder, master = sys.argv[1:]
client = OozieClient(url, user="portal")
PATH = "${nameNode}" + folder
MODEL = {
    "nameNode": name_node,
    "appPath": PATH,
    "master": master,
    "mode": "cluster",
    "sparkJobOpts": "--executor-cores 1 --conf spark.sql.shuffle.partitions=1",
    "site": os.getcwd(),
    "gate": "never",
}
# A frequency, an end, and the days that it gives from 2024-01-31.
CALENDARS = [
    ("${coord:days(1)}", "2024-02-03", "2024-01-31 2024-02-01 2024-02-02"),
    ("${coord:days(7)}", "2024-02-15", "2024-01-31 2024-02-07 2024-02-14"),
    ("${coord:months(1)}", "2024-04-01", "2024-01-31 2024-02-29 2024-03-31"),
    ("${coord:months(12)}", "2025-02-01", "2024-01-31 2025-01-31"),
    ("0 2 ? * 2", "2024-02-13", "2024-02-05 2024-02-12"),
]


def until(holds: Callable[[], bool]) -> None:
    while not holds():
        time.sleep(0.1)


def schedule(frequency: str, end: str, more: dict[str, str]) -> str:
    times = {"frequency": frequency, "start": "2024-01-31T02:00+0800", "end": f"{end}T02:00+0800"}
    return str(client.jobs_submit_coordinator(PATH, MODEL | times | more).coordJobId)


def actions(job: str) -> list[Any]:
    return list(client.job_coordinator_info(job).actions.values())


def kill(job: str) -> None:
    assert client.job_coordinator_kill(job)
    until(lambda: all(str(action.status) == "KILLED" for action in actions(job)))
    assert str(client.job_coordinator_info(job).status) == "KILLED"


def check_calendar(frequency: str, end: str, days: str) -> None:
    job = schedule(frequency, end, {"id": "idle", "millrace.pool": "idle"})
    until(lambda: client.job_coordinator_info(job).nextMaterializedTime is None)
    local = [str(action.nominalTime + timedelta(hours=8)) for action in actions(job)]
    assert local == [f"{day} 02:00:00" for day in days.split()], local
    kill(job)


if step == "calendars":
    for calendar in CALENDARS:
        check_calendar(*calendar)
elif step == "once":
    once = MODEL | {"day": "today", "gate": "gate", "master": "local[1]", "mode": "client"}
    run = client.jobs_submit_workflow(PATH, once).id
    assert client.job_workflow_start(run)
    until(lambda: not client.job_workflow_info(run).status.is_active())
    assert str(client.job_workflow_info(run).action("a").status) == "OK"
elif step == "schedule":
    schedule("${coord:months(12)}", "2999-01-01", {"id": "7"})
else:
    (live,) = client.jobs_all_active_coordinators(user="portal")
    assert live.coordJobName == "model-7"
    kill(live.coordJobId)
