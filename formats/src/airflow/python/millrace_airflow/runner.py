"""Runs one task from its DAG's source, with no scheduler, API server or database of Airflow's."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import context as contexts
from . import inputs, settings, tasks, versions
from .xcom import RETURN, XComs, write_outputs

# The job's `exit_codes` give the last two their meaning.
SUCCEEDED, FAILED, FATAL, SKIPPED = 0, 1, 98, 99
NEVER_RETRIED = {"AirflowFailException", "AirflowSensorTimeout", "Unavailable"}
SIGNS_OF_A_SERVER = ("SUPERVISOR_COMMS", "no such table", "unable to open database")


def main(arguments: list[str]) -> int:
    action, file, dag_id, task_id = arguments
    # A task must not change the database of an Airflow that still runs.
    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = "sqlite:////dev/null/airflow.db"
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        versions.version()
    except ImportError as error:
        print(
            f"{sys.executable} cannot import Airflow ({error}). Set the team variable "
            "`airflow_python` to the Python of an Airflow environment on this host."
        )
        return FATAL
    properties = settings.read_properties()
    if versions.is_3() != (properties["airflow"] == "3"):
        print(
            f"This DAG was exported from Airflow {properties['airflow']}, and {sys.executable} has "
            "the other. Change the team variable `airflow_python`, or export it again."
        )
        return FATAL
    settings.bridge(properties)
    try:
        settings.check_environment(properties)
        task = _load(file, dag_id, task_id)
        xcoms = XComs(task, settings.under("xcom.", properties), settings.masked(properties))
    except settings.Unavailable as error:
        print(error)
        return FATAL
    inputs.resolve_from(xcoms)
    context = contexts.build(task, properties, xcoms)
    if action == "expand":
        write_outputs({"indexes": json.dumps(list(range(len(inputs.instances(task, context)))))})
        return SUCCEEDED
    return _attempt(task, context, xcoms)


def _load(file: str, dag_id: str, task_id: str) -> Any:
    bag = versions.load(Path.cwd(), Path.cwd() / file)
    if dag_id not in bag.dags:
        raise RuntimeError("\n".join(bag.import_errors.values()) or f"{file} has no DAG {dag_id}")
    if task_id not in bag.dags[dag_id].task_dict:
        raise settings.Unavailable(f"`{dag_id}` no longer has a task `{task_id}`; export it again")
    return bag.dags[dag_id].task_dict[task_id]


def _attempt(task: Any, context: Any, xcoms: XComs) -> int:
    ti = context["ti"]
    skipped: set[str] = set()
    current = versions.find(
        "sdk.execution_time.context:set_current_context", "models.taskinstance:set_current_context"
    )
    status, occasion = SUCCEEDED, "success"
    try:
        with current(context), _time_limit(tasks.time_limit(task), ti):
            _push(ti, _execute(_prepared(task, context, skipped), context))
    except BaseException as error:
        kinds = set(versions.class_names(type(error)))
        if "DownstreamTasksSkipped" in kinds:
            skipped.update(it if isinstance(it, str) else it[0] for it in error.tasks)  # type: ignore[attr-defined]
        elif "AirflowSkipException" in kinds:
            print(f"Skipped: {error}")
            status, occasion = SKIPPED, "skipped"
        elif not isinstance(error, SystemExit) or error.code or versions.is_3():
            traceback.print_exc()
            if any(sign in str(error) for sign in SIGNS_OF_A_SERVER):
                print("This task asks Airflow's database or API server, and Millrace has neither.")
            context["exception"] = error
            status = FATAL if kinds & NEVER_RETRIED else FAILED
            occasion = "retry" if status == FAILED and ti.try_number <= ti.max_tries else "failure"
    if skipped and tasks.skips(task) is None:
        print(f"A `{type(ti.task).__name__}` cannot skip other tasks here; use a branch.")
        status, occasion = FATAL, "failure"
    ti.state = {"failure": "failed", "retry": "up_for_retry"}.get(occasion, occasion)
    _call_back(ti.task, occasion, context)
    # A mapped job tells its skipped items by their having no outputs.
    if status != SKIPPED or ti.map_index < 0:
        write_outputs(xcoms.outputs(skipped))
    return status


@contextlib.contextmanager
def _time_limit(seconds: float | None, ti: Any) -> Iterator[None]:
    """The job's own timeout would count Python's start, and leave no time for callbacks."""
    timeout = versions.find("sdk.exceptions:AirflowTaskTimeout", "exceptions:AirflowTaskTimeout")

    def expire(*_: Any) -> None:
        raise timeout(f"the task has run for its `execution_timeout` of {seconds:g} seconds")

    if seconds:
        signal.signal(signal.SIGALRM, expire)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except timeout:
        ti.task.on_kill()
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _prepared(task: Any, context: Any, skipped: set[str]) -> Any:
    """The operator to execute, unmapped and with its templates rendered."""
    ti = context["ti"]
    if versions.is_mapped(task):
        inputs.unmap(task, context)
    else:
        ti.task = context["task"] = task.prepare_for_execution()
    ti.render_templates()
    task = ti.task
    if getattr(task, "mode", None) == "reschedule":
        task.mode = "poke"
    if not versions.is_3():
        _note_skips(type(task), skipped)
        # `@task.bash` would write its command to the database, for Airflow's UI.
        type(task).refresh_bash_command = staticmethod(lambda _: None)
    elif "_BasePythonVirtualenvOperator" in versions.class_names(type(task)):
        _spare_children_a_supervisor()
    to_variables = versions.find(
        "sdk.execution_time.context:context_to_airflow_vars",
        "utils.operator_helpers:context_to_airflow_vars",
    )
    os.environ.update(to_variables(context, in_env_var_format=True))
    process = os.getpid()

    def stop(*_: Any) -> None:
        if os.getpid() == process:
            task.on_kill()
        os._exit(128 + signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    return task


def _note_skips(kind: Any, skipped: set[str]) -> None:
    """Airflow 2 would write them to its database. Airflow 3 raises them."""

    def skip(_: Any, dag_run: Any, execution_date: Any, tasks: Iterable[Any], **__: Any) -> None:
        skipped.update(task.task_id for task in tasks)

    def skip_all_except(_: Any, ti: Any, branch_task_ids: Any) -> None:
        chosen = [branch_task_ids] if isinstance(branch_task_ids, str) else branch_task_ids or []
        followed = set()
        for task in map(ti.task.dag.get_task, chosen):
            followed |= {task.task_id, *task.get_flat_relative_ids(upstream=False)}
        skipped.update(ti.task.downstream_task_ids - followed)

    kind.skip, kind.skip_all_except = skip, skip_all_except


def _spare_children_a_supervisor() -> None:
    """The script for another Python starts by calling Airflow 3's supervisor, and we have none."""
    operators: Any = sys.modules["airflow.providers.standard.operators.python"]
    original = operators.write_python_script

    def write(*args: Any, filename: str, **kwargs: Any) -> None:
        original(*args, filename=filename, **kwargs)
        script = Path(filename)
        script.write_text(script.read_text().replace(" reinit_supervisor_comms()", " pass"))

    operators.write_python_script = write


def _execute(task: Any, context: Any) -> Any:
    _hook(task, "pre", context)
    _call_back(task, "execute", context)
    # Without this, an operator warns that it is not run by Airflow.
    guard = versions.find(
        "sdk.bases.operator:ExecutorSafeguard", "models.baseoperator:ExecutorSafeguard"
    )
    if guard is not None:
        guard.test_mode = True
    deferred = versions.find("sdk.exceptions:TaskDeferred", "exceptions:TaskDeferred")
    step = task.execute
    options: dict[str, Any] = {}
    while True:
        try:
            result = step(context=context, **options)
            break
        except deferred as deferral:
            step = task.resume_execution
            options = asyncio.run(_wait_for(deferral, context["ti"]))
    _hook(task, "post", context, result)
    return result


async def _wait_for(deferral: Any, ti: Any) -> dict[str, Any]:
    """Does a triggerer's work, and says how the task goes on."""
    deferral.trigger.task_instance = ti
    timeout = deferral.timeout and deferral.timeout.total_seconds()
    try:
        event = await asyncio.wait_for(deferral.trigger.run().__anext__(), timeout)
    except asyncio.TimeoutError:
        return {"next_method": "__fail__", "next_kwargs": {"error": "Trigger timeout"}}
    finally:
        await deferral.trigger.cleanup()
    given = {**(deferral.kwargs or {}), "event": event.payload}
    return {"next_method": deferral.method_name, "next_kwargs": given}


def _hook(task: Any, when: str, context: Any, *result: Any) -> None:
    # In Airflow 2 the method calls the hook that the operator was given.
    given = getattr(task, f"_{when}_execute_hook", None) if versions.is_3() else None
    for hook in filter(None, [given, getattr(task, f"{when}_execute")]):
        hook(context, *result)


def _push(ti: Any, result: Any) -> None:
    if result is None or not ti.task.do_xcom_push:
        return
    if getattr(ti.task, "multiple_outputs", False):
        for key, value in result.items():
            ti.xcom_push(key, value)
    ti.xcom_push(RETURN, result)


def _call_back(task: Any, occasion: str, context: Any) -> None:
    given = getattr(task, f"on_{occasion}_callback", None) or []
    for callback in given if isinstance(given, (list, tuple)) else [given]:
        try:
            callback(context)
        except Exception:
            # As in Airflow, this does not change how the task ends.
            traceback.print_exc()
