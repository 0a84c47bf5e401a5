"""The context that Airflow gives a task, made from what the job knows."""

from __future__ import annotations

import contextlib
import datetime as dt
import importlib
import json
import logging
import socket
from types import SimpleNamespace
from typing import Any

from . import versions
from .settings import Unavailable
from .xcom import RETURN, XComs

# A parameter that holds a JSON object, for values of `conf` that are not text.
CONF = "airflow_conf"


class StandIn(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"under Millrace, {type(self).__name__} has no `{name}`")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dag_id} {self.run_id}>"


class DagRun(StandIn):
    pass


class TaskInstance(StandIn):
    xcoms: XComs

    def get_dagrun(self, *_: Any, **__: Any) -> Any:
        return self.dag_run

    def get_template_context(self, *_: Any, **__: Any) -> Any:
        return self.context

    def render_templates(self, context: Any = None, jinja_env: Any = None) -> None:
        self.task.render_template_fields(context or self.context, jinja_env)

    def xcom_push(self, key: str, value: Any, **_: Any) -> None:
        self.xcoms.push(key, value)

    def xcom_pull(
        self,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str | None = RETURN,
        include_prior_dates: bool = False,
        *,
        map_indexes: Any = None,
        default: Any = None,
        run_id: str | None = None,
        session: Any = None,
    ) -> Any:
        is_elsewhere = dag_id not in (None, self.dag_id) or run_id not in (None, self.run_id)
        if is_elsewhere or include_prior_dates or key is None:
            raise Unavailable("`xcom_pull` needs a key, and reads only the run that it is in")
        if task_ids is None:
            senders = [self.task_id] if versions.is_3() else self.xcoms.senders()
            task_ids = next((it for it in senders if self.xcoms.pull(it, key)), self.task_id)
        is_single = isinstance(task_ids, str)
        values: list[Any] = []
        for task_id in [task_ids] if is_single else task_ids:
            found = self.xcoms.pull(task_id, key)
            wanted = [map_indexes] if isinstance(map_indexes, int) else map_indexes or found
            own = [found[index] for index in wanted if index in found]
            values.extend(own or ([default] if versions.is_3() else []))
        if not is_single or not isinstance(map_indexes, (int, type(None))):
            return values
        # Airflow 3 gives a list of one value as that value.
        is_list = len(values) > 1 or (not versions.is_3() and self.xcoms.is_mapped(task_ids))
        return values if values and is_list and map_indexes is None else next(iter(values), default)


def build(task: Any, properties: dict[str, str], xcoms: XComs) -> Any:
    pendulum = importlib.import_module("pendulum")
    dates = {
        key: pendulum.parse(properties[key]).in_timezone("UTC")
        for key in ("logical_date", "data_interval_start", "data_interval_end")
    }
    date, now, run_id = dates["logical_date"], pendulum.now("UTC"), properties["run_id"]
    run_type = versions.find("utils.types:DagRunType")(run_id.partition("__")[0])
    shared = {"dag_id": task.dag_id, "run_id": run_id, "start_date": now, "end_date": None}
    shared.update(state="running", logical_date=date)
    if not versions.is_3():
        shared["execution_date"] = date
    dag_run = DagRun(
        **{**shared, **dates},
        conf=_conf(task.dag, properties),
        run_type=run_type,
        run_after=dates["data_interval_end"],
        external_trigger=run_type.value == "manual",
        partition_key=None,
    )
    attempt, tries = int(properties["attempt"]), (task.retries or 0) + 1
    ti = TaskInstance(
        **shared,
        task=task,
        task_id=task.task_id,
        map_index=int(properties.get("map_index", -1)),
        try_number=attempt,
        # A rerun has all its retries again.
        max_tries=-(-attempt // tries) * tries - 1,
        hostname=socket.gethostname(),
        log=logging.getLogger("airflow.task"),
        log_url="",
        dag_run=dag_run,
        xcoms=xcoms,
    )
    accessors = "sdk.execution_time.context" if versions.is_3() else "utils.context"
    variable = versions.find(f"{accessors}:VariableAccessor")
    context = {
        **dates,
        **_day("ds", date),
        "ts": date.isoformat(),
        "ts_nodash": date.strftime("%Y%m%dT%H%M%S"),
        "ts_nodash_with_tz": date.strftime("%Y%m%dT%H%M%S+0000"),
        "dag": task.dag,
        "dag_run": dag_run,
        "run_id": run_id,
        "task": task,
        "ti": ti,
        "task_instance": ti,
        "task_instance_key_str": f"{task.dag_id}__{task.task_id}__{date:%Y%m%d}",
        "params": _params(task, dag_run),
        "var": {"value": variable(deserialize_json=False), "json": variable(deserialize_json=True)},
        "conn": versions.find(f"{accessors}:ConnectionAccessor")(),
        "inlets": task.inlets,
        "outlets": task.outlets,
        "map_index_template": None,
        "expanded_ti_count": None,
    }
    events = versions.find(f"{accessors}:OutletEventAccessors")
    if events is not None:
        context["outlet_events"] = events()
    versions.find(
        "sdk.plugins_manager:integrate_macros_plugins", "plugins_manager:integrate_macros_plugins"
    )()
    if versions.is_3():
        context.update(macros=versions.find(f"{accessors}:MacrosAccessor")())
        context.update(partition_key=None, task_reschedule_count=0)
        ti.context = context
    else:
        context.update(_only_in_2(date, properties, pendulum))
        ti.context = versions.find("utils.context:Context")(context)
    return ti.context


def _day(name: str, date: Any) -> dict[str, Any]:
    return {name: date and f"{date:%Y-%m-%d}", f"{name}_nodash": date and f"{date:%Y%m%d}"}


def _only_in_2(date: Any, properties: dict[str, str], pendulum: Any) -> dict[str, Any]:
    context = {
        "conf": versions.find("configuration:conf"),
        "macros": importlib.import_module("airflow.macros"),
        "test_mode": False,
        "execution_date": date,
        **_day("yesterday_ds", date - dt.timedelta(days=1)),
        **_day("tomorrow_ds", date + dt.timedelta(days=1)),
    }
    for side in ("next", "prev"):
        text = properties.get(f"{side}_execution_date")
        other = text and pendulum.parse(text).in_timezone("UTC")
        context.update({f"{side}_execution_date": other, **_day(f"{side}_ds", other)})
    return context


def _conf(dag: Any, properties: dict[str, str]) -> dict[str, Any]:
    params, names = json.loads(properties["params"]), json.loads(properties["given"])
    given = {name: value for name, value in params.items() if name in names}
    conf, typed = {}, json.loads(given.pop(CONF, "{}"))
    given.pop("airflow_run_kind", None)
    for name, value in given.items():
        param = dag.params.get_param(name) if name in dag.params else None
        if param is not None and isinstance(value, str) and not _takes_text(param):
            with contextlib.suppress(ValueError):
                value = json.loads(value)
        conf[name] = value
    return {**conf, **typed}


def _takes_text(param: Any) -> bool:
    kinds = param.schema.get("type")
    return "string" in kinds if kinds else not isinstance(param.value, (int, float, list, dict))


def _params(task: Any, dag_run: DagRun) -> Any:
    process = versions.find("sdk.definitions.param:process_params", "models.param:process_params")
    given = dag_run.conf if versions.is_3() else dag_run
    return process(task.dag, task, given, suppress_exception=False)
