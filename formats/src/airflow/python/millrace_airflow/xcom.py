"""XCom, carried in the outputs of jobs."""

from __future__ import annotations

import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

from . import versions
from .settings import Unavailable

RETURN = "return_value"
# Outputs may have 64 KiB in all, once they are escaped as JSON.
MOST_BYTES = 16 << 10
FILES = Path(".millrace-xcom")


def _serde(name: str) -> Any:
    return versions.find(f"sdk.serde:{name}", f"serialization.serde:{name}")


def write_outputs(outputs: dict[str, str]) -> None:
    with open(os.environ["MILLRACE_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{key}={value}\n" for key, value in outputs.items())


class XComs:
    def __init__(self, task: Any, sent: dict[str, str], secrets: list[str]) -> None:
        self._dag, self._own_id = task.dag, task.task_id
        self._sent, self._secrets = sent, secrets
        self._files = FILES.resolve()
        self._pushed: dict[str, Any] = {}

    def push(self, key: str, value: Any) -> None:
        self._pushed[key] = json.loads(json.dumps(_serde("serialize")(value)))

    def senders(self) -> list[str]:
        """Those that came later are first."""
        order = [task.task_id for task in self._dag.topological_sort()]
        return [self._own_id, *(it for it in reversed(order) if it in self._sent)]

    def is_mapped(self, task_id: str) -> bool:
        return task_id != self._own_id and versions.is_mapped(self._dag.task_dict.get(task_id))

    def pull(self, task_id: str, key: str) -> dict[int, Any]:
        """By map index, which is -1 for a task that is not mapped."""
        deserialize = _serde("deserialize")
        stores = self._stores(task_id).items()
        return {index: deserialize(store[key]) for index, store in stores if key in store}

    def _stores(self, task_id: str) -> dict[int, dict[str, Any]]:
        if task_id == self._own_id:
            return {-1: self._pushed}
        if task_id not in self._dag.task_dict:
            return {}
        if task_id not in self._sent:
            raise Unavailable(
                f"the XCom of `{task_id}` was not sent to this task; make it come after "
                f"`{task_id}`, and call `xcom_pull` in the DAG folder's own code"
            )
        sent = json.loads(self._sent[task_id])
        each = enumerate(sent) if isinstance(sent, list) else [(-1, sent)]
        return {index: self._read(it) for index, it in each if it is not None}

    def _read(self, store: Any) -> Any:
        if isinstance(store, dict):
            return store
        return json.loads((self._files / store[1:]).read_text() if store[0] == "@" else store)

    def outputs(self) -> dict[str, str]:
        """All as JSON for other tasks of the runner, and what fits as text for templates."""
        whole = json.dumps(self._pushed, separators=(",", ":"))
        # An output would have its secrets masked.
        hides = any(json.dumps(it)[1:-1] in whole for it in self._secrets if it)
        if hides or len(whole) > MOST_BYTES:
            self._files.mkdir(exist_ok=True)
            name = f"{uuid.uuid4()}.json"
            (self._files / name).write_text(whole)
            whole = f"@{name}"
        outputs, room = {"airflow.xcom": whole}, MOST_BYTES
        for key, stored in {RETURN: None, **self._pushed}.items():
            text = str(_serde("deserialize")(stored))
            size = len(json.dumps([key, text]))
            is_line = re.fullmatch(r"[\w-]+", key) and not re.search("[\n\r\0]", text)
            if is_line and size <= room and not any(it in text for it in self._secrets if it):
                outputs[key], room = text, room - size
        return outputs
