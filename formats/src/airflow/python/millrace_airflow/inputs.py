"""Arguments that come from other tasks, and the instances of a mapped task."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from . import versions
from .xcom import RETURN, XComs


def resolve_from(xcoms: XComs) -> None:
    """Has a task's `output` read our XCom. What maps or zips one builds on that."""

    def resolve(self: Any, *_: Any, **__: Any) -> Any:
        task_id = self.operator.task_id
        found = xcoms.pull(task_id, self.key)
        if xcoms.is_mapped(task_id):
            return list(found.values())
        if found or self.key == RETURN or getattr(self.operator, "multiple_outputs", False):
            return found.get(-1)
        raise LookupError(f"`{task_id}` has pushed no XCom with the key `{self.key}`")

    _argument("PlainXComArg").resolve = resolve


def _argument(name: str) -> Any:
    return versions.find(f"sdk.definitions.xcom_arg:{name}", f"models.xcom_arg:{name}")


def instances(task: Any, context: Any) -> list[tuple[Mapping[str, Any], set[int]]]:
    """For each map index: its arguments, and the ids of those that are not templates."""
    given = task._get_specified_expand_input().value
    results: set[int] = set()

    def resolved(value: Any) -> Any:
        return value.resolve(context) if isinstance(value, _argument("XComArg")) else value

    def items(value: Any) -> list[Any]:
        found = resolved(value)
        if isinstance(found, (str, bytes)) or not hasattr(found, "__getitem__"):
            raise TypeError(f"cannot map over a value of type {type(found).__name__}")
        is_map = isinstance(found, Mapping)
        listed = list(found.items()) if is_map else [found[at] for at in range(len(found))]
        if found is not value:
            results.update(map(id, listed))
        return listed

    if isinstance(given, dict):
        crossed = itertools.product(*map(items, given.values()))
        return [(dict(zip(given, values)), results) for values in crossed]
    each = [resolved(it) for it in items(given)]
    return [(it, set() if isinstance(given, list) else set(map(id, it.values()))) for it in each]


def unmap(task: Any, context: Any) -> None:
    """Has the task expand to this job's instance when its templates are rendered."""
    own = instances(task, context)[context["ti"].map_index]
    type(task._get_specified_expand_input()).resolve = lambda *_, **__: own
