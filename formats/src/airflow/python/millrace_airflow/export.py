"""Loads a DAG folder as Airflow does, and writes what its DAGs are as JSON."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from . import tasks, timetables, versions
from .hidden import SENSITIVE
from .loading import Loading
from .sources import CONNECTIONS, ENVIRONMENT, VARIABLES, Sources, names_in
from .values import instant, without_defaults

VERSION = 1
FEATURES = (
    "dagrun_timeout",
    "deadline",
    "on_success_callback",
    "on_failure_callback",
    "sla_miss_callback",
    "is_paused_upon_creation",
    "max_consecutive_failed_dag_runs",
    "allowed_run_types",
)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--variable", action="append", default=[])
    parser.add_argument("--connection", action="append", default=[])
    options = parser.parse_args(arguments)
    # Otherwise Airflow 3 takes each variable's default, without a look in its database.
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"
    try:
        version = versions.version()
    except ImportError as error:
        print(f"{sys.executable} cannot import Airflow: {error}", file=sys.stderr)
        return 1
    loading = Loading(options.folder.resolve())
    bag = loading.bag
    dags = sorted(bag.dags.values(), key=lambda dag: str(dag.dag_id))
    files = {*(_file(dag, loading) for dag in dags), *map(loading.relative, bag.import_errors)}
    sources = Sources(loading, files)
    broken = [_broken(path, str(error), sources) for path, error in bag.import_errors.items()]
    export = {
        "version": VERSION,
        "airflow": version,
        # Pendulum 2 prints a `T` between date and time, and Pendulum 3 a space.
        "separator": str(importlib.import_module("pendulum").now())[10],
        "left_out": [],
        "broken": sorted(broken, key=lambda it: str(it["file"])),
        "dags": [_dag(dag, sources, options) for dag in dags],
        "files": sources.digests,
    }
    options.output.write_text(json.dumps(export), encoding="utf-8")
    return 0


def _file(dag: Any, loading: Loading) -> str:
    parent = None if versions.is_3() else dag.parent_dag
    return loading.relative(dag.fileloc) if parent is None else _file(parent, loading)


def _broken(path: str, error: str, sources: Sources) -> dict[str, Any]:
    file = sources.loading.relative(path)
    lines = re.findall(re.escape(file) + r'", line (\d+)', error)
    causes = re.findall(r"^[\w.]+: .*", error, re.MULTILINE) or error.strip().splitlines()
    message = causes[-1].replace(f"{sources.folder}/", "")
    return {
        "file": file,
        "line": int(lines[-1]) if lines else 1,
        "message": sources.masked(message),
    }


def _dag(dag: Any, sources: Sources, options: argparse.Namespace) -> dict[str, Any]:
    loading = sources.loading
    file = _file(dag, loading)
    around = sources.around(file)
    text = "\n".join(sources.texts.get(it, "") for it in around)
    may_pull = "xcom_pull" in text
    text = "\n".join([text, *map(tasks.source_of, dag.tasks)])
    read = {name for it in around for name in loading.variables[it]}
    environment = names_in(ENVIRONMENT, sources.ran(file))
    variables = read | names_in(VARIABLES, text) | set(options.variable)
    connections = names_in(CONNECTIONS, text).union(
        options.connection,
        *(loading.connections[it] for it in around),
        *map(tasks.connections, dag.tasks),
    )
    starts = [it.start_date for it in dag.tasks if it.start_date] or [dag.start_date]
    has_own_jinja = dag.jinja_environment_kwargs or dag.render_template_as_native_obj
    described = {
        "id": dag.dag_id,
        "file": file,
        "line": loading.line_of(dag, file),
        "description": dag.description,
        "owner": ", ".join(sorted({it.owner for it in dag.tasks} - {"airflow", None})),
        "is_subdag": not versions.is_3() and dag.parent_dag is not None,
        "timetable": timetables.describe(dag.timetable),
        "timezone": timetables.zone_name(dag.timezone),
        "start": instant(min(starts)),
        "end": instant(dag.end_date),
        "catchup": bool(dag.catchup),
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
        "fail_fast": getattr(dag, "fail_fast" if versions.is_3() else "fail_stop", False),
        "params": tasks.params(dag.params, sources),
        "has_own_jinja": bool(has_own_jinja),
        "macros": sorted({*(dag.user_defined_macros or {}), *(dag.user_defined_filters or {})}),
        "variables": sorted(variables),
        "secret_variables": sorted(filter(SENSITIVE.search, variables)),
        "read_on_load": sorted(read),
        "defaulted": sorted(read & loading.defaulted),
        "environment": {name: name in loading.environment for name in sorted(environment)},
        "effect_of_load": sources.effect(file),
        "connections": sorted(connections),
        "features": [name for name in FEATURES if getattr(dag, name, None)],
        "tasks": [tasks.describe(task, file, sources, may_pull) for task in dag.tasks],
    }
    return without_defaults(described)
