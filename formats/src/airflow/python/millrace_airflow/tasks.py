"""One task of the export, read from the live operator."""

from __future__ import annotations

import datetime as dt
import inspect
import re
from typing import Any

from . import versions
from .sources import Sources
from .timetables import asset_name
from .values import Opaque, instant, plain, seconds, without_defaults, word
from .versions import is_airflows

# Only these have their arguments exported. Any other is run from its source.
NATIVE = re.compile(
    "(Bash|Empty|Dummy|SparkSubmit|Hive|(Simple)?Http|Email|TriggerDagRun|SubDag)Operator"
    "|(File|Http|Sql|ExternalTask|DateTime|Time|TimeDelta)Sensor(Async)?|ExternalTaskMarker"
)
# Their defaults matter too.
ALWAYS = re.compile(r"\w*conn_id|poke_interval|timeout|method|skip_on_exit_code")
# What only Airflow's database or API server could answer.
STATEFUL = re.compile(
    r"\b(prev_\w+_success|(?:task|asset)_state_store|inlet_events|triggering_\w+_events"
    r"|include_prior_dates|get_previous_\w+|get_task_instances?|request_input|Variable\.set"
    r"|(?:provide|create)_session)\b"
)
# Where a value that others choose becomes code.
CODE = ("bash_command", "command", "hql", "sql")
CHOSEN = re.compile(r"\{[{%][^}]*\b(params|dag_run\.conf|var\.|xcom_pull)")
FEATURES = (
    "wait_for_downstream",
    "retry_policy",
    "executor_config",
    "on_execute_callback",
    "on_success_callback",
    "on_skipped_callback",
    "on_failure_callback",
    "on_retry_callback",
)


def describe(task: Any, file: str, sources: Sources, may_pull: bool) -> dict[str, Any]:
    kind, dag = versions.operator_class(task), task.dag
    code = source_of(task)
    function = _function(task)
    home = getattr(getattr(function, "__code__", None), "co_filename", "")
    is_foreign = not (home.startswith(str(sources.folder)) if function else is_airflows(kind))
    mail = task.email if setting(task, "email_on_failure", True) else None
    backoff = setting(task, "retry_exponential_backoff")
    described = {
        "id": task.task_id,
        "line": sources.loading.line_of(task, file),
        "class": kind.__name__,
        "bases": [base.__name__ for base in kind.__mro__[1:] if _is_operator(base)],
        "upstream": sorted(task.upstream_task_ids),
        "trigger_rule": word(task.trigger_rule),
        "groups": [group.group_id for group in _groups(task) if group.group_id],
        "retries": task.retries or None,
        "retry_delay": seconds(task.retry_delay) if task.retries else None,
        "retry_backoff": 2.0 if backoff is True else backoff or None,
        "max_retry_delay": seconds(setting(task, "max_retry_delay")),
        "timeout": time_limit(task),
        "sla": None if versions.is_3() else seconds(setting(task, "sla")),
        "pool": None if task.pool == "default_pool" else task.pool,
        "priority": _priority(task),
        "max_active": setting(task, "max_active_tis_per_dag"),
        "max_active_in_run": setting(task, "max_active_tis_per_dagrun"),
        "depends_on_past": task.depends_on_past,
        "run_as_user": setting(task, "run_as_user"),
        "mail": re.split(r"\s*[,;]\s*", mail) if isinstance(mail, str) and mail else mail,
        "start": instant(task.start_date),
        "end": instant(task.end_date) if task.end_date != dag.end_date else None,
        "is_setup": setting(task, "is_setup"),
        "is_teardown": setting(task, "is_teardown"),
        "teardown_fails_run": setting(task, "on_failure_fail_dagrun"),
        "setups": _setups(task),
        "skips": skips(task),
        "mapped": _mapped(task),
        "pushes": setting(task, "do_xcom_push", True),
        "pulls": sorted({it.task_id for it in _references(task)}),
        "may_pull": may_pull or is_foreign or "xcom_pull" in code,
        "outlets": [name for name in map(asset_name, task.outlets or []) if name],
        "needs_airflow": sorted(set(STATEFUL.findall(code))),
        "features": _features(task),
        "params": params(task.params, sources, unlike=dag.params),
    }
    if is_airflows(kind) and NATIVE.fullmatch(kind.__name__) and not versions.is_mapped(task):
        described.update(_arguments(task, sources))
    return without_defaults(described)


def setting(task: Any, name: str, default: Any = None) -> Any:
    if versions.is_mapped(task) and name in task.partial_kwargs:
        return task.partial_kwargs[name]
    return getattr(task, name, default)


def time_limit(task: Any) -> float | None:
    """In the mode `reschedule` it limits each look, and not the wait."""
    is_rescheduled = setting(task, "mode") == "reschedule"
    return None if is_rescheduled else seconds(setting(task, "execution_timeout"))


def source_of(task: Any) -> str:
    """Its templates, and the code that is its own."""
    texts = [str(setting(task, name, "")) for name in task.template_fields if name != "subdag"]
    kind = versions.operator_class(task)
    for code in (_function(task), None if is_airflows(kind) else kind.execute):
        try:
            texts.append(inspect.getsource(code))  # type: ignore[arg-type]
        except (OSError, TypeError):
            continue
    return "\n".join(texts)


def connections(task: Any) -> set[str]:
    given = task.partial_kwargs if versions.is_mapped(task) else vars(task)
    return {it for name, it in given.items() if name.endswith("conn_id") and isinstance(it, str)}


def params(given: Any, sources: Sources, unlike: Any = None) -> dict[str, Any]:
    """Each with its `default`, unless it has none, or `opaque` if only Python can use it."""
    found: dict[str, Any] = {}
    for name in given or {}:
        param = given.get_param(name)
        if unlike is not None and name in unlike and unlike.get_param(name).value == param.value:
            continue
        is_set = type(param.value).__name__ != "ArgNotSet"
        kinds = param.schema.get("type")
        rules = set(param.schema) & {"pattern", "minimum", "maximum", "minLength", "maxLength"}
        try:
            entry = {"default": plain(param.value, sources.folder)} if is_set else {}
            entry.update(
                without_defaults(
                    {
                        "type": kinds if isinstance(kinds, str) else None,
                        "enum": plain(param.schema.get("enum"), sources.folder),
                        "description": param.description,
                        "has_rules": bool(rules),
                    }
                )
            )
        except Opaque:
            entry = {"opaque": True}
        found[name] = {"opaque": True} if sources.must_stay(entry.get("default"), name) else entry
    return found


def _is_operator(kind: type) -> bool:
    return is_airflows(kind) and "BaseOperator" in versions.class_names(kind)[1:]


def _function(task: Any) -> Any:
    return setting(task, "python_callable")


def _groups(task: Any) -> list[Any]:
    found, group = [], task.task_group
    while group is not None:
        found.append(group)
        group = group.parent_group
    return found


def _weight_rule(task: Any) -> str | None:
    rule = task.weight_rule
    name = word(rule) if isinstance(rule, str) else type(rule).__name__
    found = re.fullmatch("_?(downstream|upstream|absolute)(PriorityWeightStrategy)?", name, re.I)
    return found[1].lower() if found else None


def _priority(task: Any) -> int:
    rule = _weight_rule(task)
    counts_others = rule in ("downstream", "upstream")
    others = task.get_flat_relatives(upstream=rule == "upstream") if counts_others else []
    return sum(int(it.priority_weight) for it in [task, *others])


def _setups(task: Any) -> list[str]:
    """Those further up that must succeed too."""
    if not hasattr(task, "get_upstreams_only_setups") or setting(task, "is_teardown"):
        return []
    return sorted({it.task_id for it in task.get_upstreams_only_setups()} - task.upstream_task_ids)


def skips(task: Any) -> str | None:
    bases = versions.class_names(versions.operator_class(task))
    if "SkipMixin" not in bases or "BaseSensorOperator" in bases:
        return None
    is_branch = any("Branch" in name for name in bases)
    is_near = is_branch or not setting(task, "ignore_downstream_trigger_rules", True)
    return "children" if is_near else "descendants"


def _mapped(task: Any) -> dict[str, Any] | None:
    if not versions.is_mapped(task):
        return None
    given = task._get_specified_expand_input().value
    count = len(given) if isinstance(given, list) else None
    if isinstance(given, dict) and all(isinstance(it, (list, dict)) for it in given.values()):
        count = 1
        for values in given.values():
            count *= len(values)
    return {"count": count}


def _references(task: Any) -> list[Any]:
    """The tasks whose results are its arguments."""
    argument = versions.find("sdk.definitions.xcom_arg:XComArg", "models.xcom_arg:XComArg")
    values = [setting(task, name) for name in task.template_fields]
    if versions.is_mapped(task):
        values.append(task._get_specified_expand_input().value)
    return [operator for operator, _ in argument.iter_xcom_references(values)]


def _features(task: Any) -> list[str]:
    """The names of settings that have no key of their own."""
    groups = [name for group in _groups(task) for name in versions.class_names(group.__class__)]
    hooks = ("_pre_execute_hook", "_post_execute_hook", "pre_execute", "post_execute")
    own = task.partial_kwargs if versions.is_mapped(task) else vars(task)
    holds = {name: setting(task, name) for name in FEATURES}
    holds.update(
        hooks=any(own.get(name) for name in hooks),
        mapped_group="MappedTaskGroup" in groups,
        loop="LoopTaskGroup" in groups,
        splices=any(CHOSEN.search(str(own.get(name, ""))) for name in CODE),
        alias=any("Alias" in type(it).__name__ for it in task.outlets or []),
        pool_slots=task.pool_slots > 1,
        queue=task.queue != "default",
        weight_rule=_weight_rule(task) is None,
        frees_slot=setting(task, "mode") == "reschedule" or setting(task, "deferrable"),
        native_templates=setting(task, "render_template_as_native_obj"),
    )
    return [name for name, is_there in holds.items() if is_there]


def _arguments(task: Any, sources: Sources) -> dict[str, Any]:
    """All that its operator was given, so that the reader can tell what it does not know."""
    given = getattr(task, "_BaseOperator__init_kwargs", {})
    templated = [name.lstrip("_") for name in task.template_fields]
    kinds: list[Any] = [kind for kind in type(task).__mro__ if _is_operator(kind)]
    declared = [
        parameter
        for kind in reversed(kinds)
        if "__init__" in vars(kind)
        for parameter in inspect.signature(kind.__init__).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD and parameter.name != "self"
    ]
    base: Any = next(kind for kind in type(task).__mro__ if kind.__name__ == "BaseOperator")
    common = inspect.signature(base.__init__).parameters
    args, opaque = {}, []
    for name, default in {it.name: it.default for it in declared if it.name not in common}.items():
        value: Any = getattr(task, name, getattr(task, f"_{name}", given.get(name)))
        if name == "subdag":
            value = value.dag_id
        elif name == "delta" and isinstance(value, int):
            value = dt.timedelta(minutes=value)
        is_unset = value is None or type(value).__name__ == "ArgNotSet"
        is_given = name in given and given[name] is not default and given[name] != default
        if is_unset or not (is_given or ALWAYS.fullmatch(name) or (name in templated and value)):
            continue
        try:
            is_text = not isinstance(value, (dt.date, dt.time)) and name != "subdag"
            is_text = is_text and not isinstance(given.get(name), dt.date)
            value = plain(value, sources.folder)
            is_unread = name in templated and str(value).endswith(tuple(task.template_ext))
            if is_unread or (is_text and value != default and sources.must_stay(value, name)):
                raise Opaque
            args[name] = value
        except Opaque:
            opaque.append(name)
    templated = [name for name in templated if name in args]
    return {"is_readable": True, "args": args, "opaque": opaque, "templated": templated}
