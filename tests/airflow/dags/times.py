"""Timetables, each with a task that prints its dates."""

from datetime import timedelta

import pendulum
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from operators import DAG, Bash

PARIS, SHANGHAI = "Europe/Paris", "Asia/Shanghai"
SCHEDULES = {
    "across_a_clock_change": ("30 1 * * *", PARIS),
    "weekdays": ("0 6 * * MON-FRI", "UTC"),
    "monthly": ("@monthly", SHANGHAI),
    "uneven": (CronDataIntervalTimetable("0 1,13,15 * * *", PARIS), PARIS),
    "stepped": (timedelta(minutes=1230), PARIS),
    "looking_back": (
        CronTriggerTimetable("0 5 * * *", timezone="UTC", interval=timedelta(2)),
        "UTC",
    ),
    "once": ("@once", SHANGHAI),
}
DAGS = []

for name, (schedule, zone) in SCHEDULES.items():
    start = pendulum.datetime(2026, 3, 26, 7, tz=zone)
    end = start.add(months=3) if name == "monthly" else start.add(days=5)
    DAGS.append(
        DAG(f"times_{name}", schedule=schedule, start_date=start, end_date=end, catchup=True)
    )
    with DAGS[-1]:
        Bash(
            task_id="dates",
            bash_command="{{ ds }} {{ data_interval_start | ts }} {{ data_interval_end | ts }}",
        )
