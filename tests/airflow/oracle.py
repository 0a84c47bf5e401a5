"""Asks Airflow itself. Run it with Airflow's Python, in the environment that compare.py makes.

`oracle.py test DATE DAG=FILE...` writes what `airflow dags test` makes of each DAG to its file.
`oracle.py times FILE` writes the first runs that Airflow's scheduler would make of times.py.
It also stores the variable `bucket` in Airflow's database.
"""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import airflow
from airflow import settings

IS_2 = airflow.__version__.startswith("2.")
DAGS_A_FORK, GIVE_UP_AFTER = 15, 120


def command(*words):
    from airflow.cli.cli_parser import get_parser

    arguments = get_parser().parse_args(words)
    arguments.func(arguments)


def use(database):
    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{database}"
    settings.dispose_orm()
    settings.configure_vars()
    settings.configure_orm()


def write_verdict(dag, database, verdict):
    rows, index = sqlite3.connect(database).execute, "map_index" if IS_2 else "region_index"
    runs = rows("select run_id, state from dag_run where dag_id = ? order by id desc", [dag])
    run_id, run = runs.fetchone() or (None, None)
    query = f"select task_id, {index}, state from task_instance where dag_id = ? and run_id = ?"
    states = rows(query, [dag, run_id])
    tasks = {name if at < 0 else f"{name}[{at}]": state for name, at, state in states}
    files = {path.name: path.read_text() for path in Path(os.environ["SAID"]).iterdir()}
    verdict.write_text(json.dumps({"run": run, "tasks": tasks, "said": files}))


def test_each(wanted, date, home):
    """In a fork with a database of its own, which ends at a DAG that takes too long."""
    database = home / f"{os.getpid()}.db"
    shutil.copy(home / "airflow.db", database)
    use(database)

    def give_up(*verdict):
        try:
            write_verdict(*verdict)
        finally:
            os._exit(0)

    for dag, verdict in wanted:
        os.environ["SAID"] = tempfile.mkdtemp(dir=home)
        timer = threading.Timer(GIVE_UP_AFTER, give_up, [dag, database, verdict])
        timer.start()
        # It exits if the run has failed, and raises if it cannot make one.
        try:
            command("dags", "test", dag, date)
        except (SystemExit, Exception):
            traceback.print_exc()
        timer.cancel()
        write_verdict(dag, database, verdict)


def survive_timeouts():
    """Airflow 2's test goes on after a failed task only if that raised an `Exception`."""
    from airflow.exceptions import AirflowTaskTimeout
    from airflow.models import dag

    original = dag._run_task

    def run_task(*args, **kwargs):
        try:
            original(*args, **kwargs)
        except AirflowTaskTimeout as timeout:
            raise RuntimeError from timeout

    dag._run_task = run_task


def start_as_by_hand():
    """Airflow 2's test makes a manual run without `external_trigger`, which no real one lacks."""
    from airflow.models.dag import DAG

    original = DAG.create_dagrun
    DAG.create_dagrun = lambda *args, **given: original(*args, **given | {"external_trigger": True})


def test_all(date, pairs):
    home = Path(os.environ["AIRFLOW_HOME"])
    # Some examples branch by chance.
    random.choice = lambda options: options[0]
    command("db", "migrate")
    command("dags", "reserialize")
    if IS_2:
        survive_timeouts()
        start_as_by_hand()
    else:
        from airflow.dag_processing import dagbag

        # Each test would store the whole folder again.
        dagbag.sync_bag_to_db = lambda *_, **__: None
    settings.dispose_orm()
    with contextlib.closing(sqlite3.connect(home / "airflow.db")) as database:
        database.execute("pragma wal_checkpoint(truncate)")
    wanted = [(dag, Path(file)) for dag, file in (it.split("=", 1) for it in pairs)]
    while wanted:
        # Each fork starts an API server, which takes long, but the examples sleep a lot.
        forks = 1 + len(wanted) // DAGS_A_FORK
        for first in range(forks):
            if os.fork() == 0:
                try:
                    test_each(wanted[first::forks], date, home)
                except BaseException:
                    traceback.print_exc()
                os._exit(0)
        for _ in range(forks):
            os.wait()
        left = [it for it in wanted if not it[1].exists()]
        wanted = left if len(left) < len(wanted) else []


def times(file):
    import pendulum
    from airflow.models.variable import Variable
    from airflow.timetables.base import TimeRestriction

    Variable.__table__.create(settings.engine)
    with sqlite3.connect(settings.engine.url.database) as database:
        database.execute(
            "insert into variable (key, val, is_encrypted) values ('bucket', 'lake', 0)"
        )

    sys.path.insert(0, str(settings.DAGS_FOLDER))
    import times

    found = {}
    for dag in times.DAGS:
        timetable = dag.timetable
        if not IS_2:
            from airflow.serialization.encoders import coerce_to_core_timetable

            timetable = coerce_to_core_timetable(timetable)
        bounds, last, runs = TimeRestriction(dag.start_date, dag.end_date, True), None, []
        while run := timetable.next_dagrun_info(
            last_automated_data_interval=last, restriction=bounds
        ):
            last = run.data_interval
            due, date, start, end = (
                pendulum.instance(it).in_timezone("UTC").isoformat()
                for it in (run.run_after, run.logical_date, last.start, last.end)
            )
            runs.append(f"{due}: {date[:10]} {start} {end}")
        found[dag.dag_id] = runs
    Path(file).write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    test_all(sys.argv[2], sys.argv[3:]) if sys.argv[1] == "test" else times(sys.argv[2])
