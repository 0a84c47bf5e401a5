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
# The outputs that no XCom's key can be: all XCom, the keys with no output, and the tasks to skip.
ALL, WITHHELD, SKIPPED = "xcom.all", "xcom.withheld", "branch.skips"


def _serde(name: str) -> Any:
    return versions.find(f"sdk.serde:{name}", f"serialization.serde:{name}")


def _stored(value: Any) -> str:
    if versions.is_3():
        return json.dumps(_serde("serialize")(value))
    # Airflow 2's encoder makes a list of a tuple that is inside another value.
    return json.dumps(value, cls=versions.find("utils.json:XComEncoder"))


def write_outputs(outputs: dict[str, str]) -> None:
    with open(os.environ["MILLRACE_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{key}={value}\n" for key, value in outputs.items())


class XComs:
    def __init__(self, task: Any, sent: dict[str, str], secrets: set[str]) -> None:
        if any(len(it) == 1 or it in f"{ALL} {WITHHELD} {SKIPPED}" for it in secrets):
            raise Unavailable(
                "a secret or password that this task is sent is so short that masking it would "
                "damage the task's results; change it, or make it a variable"
            )
        self._dag, self._own_id = task.dag, task.task_id
        self._sent, self._secrets = sent, secrets
        self._files = FILES.resolve()
        self._pushed: dict[str, Any] = {}

    def push(self, key: str, value: Any) -> None:
        self._pushed[key] = json.loads(_stored(value))

    def senders(self) -> list[str]:
        """Those that came later are first."""
        order = [task.task_id for task in self._dag.topological_sort()]
        return [self._own_id, *(it for it in reversed(order) if it in self._sent)]

    def is_mapped(self, task_id: str) -> bool:
        return task_id != self._own_id and versions.is_mapped(self._dag.task_dict.get(task_id))

    def pull(self, task_id: str, key: str) -> dict[int, Any]:
        """By map index, which is -1 for a task that is not mapped."""
        sender = type(self._dag.task_dict.get(task_id)).__name__
        if sender == "TriggerDagRunOperator" and key.startswith("trigger_"):
            raise Unavailable(f"under Millrace, `{task_id}` pushes no `{key}`")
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
        if isinstance(sent, dict):
            return {-1: {RETURN: self._result(task_id, sent)}}
        each = enumerate(sent) if isinstance(sent, list) else [(-1, sent)]
        return {index: self._read(it) for index, it in each if it is not None}

    def _result(self, task_id: str, outputs: dict[str, Any]) -> Any:
        """Of a native job."""
        if outputs.get("truncated"):
            raise Unavailable(
                f"the answer to `{task_id}` is larger than an output; give that task a "
                "`response_filter`, and it is run by Python"
            )
        if "return_file" in outputs:
            content = (self._files / outputs["return_file"]).read_bytes()
            return content.decode(errors="backslashreplace")
        return outputs.get(RETURN, outputs.get("body"))

    def _read(self, store: str) -> Any:
        return json.loads((self._files / store[1:]).read_text() if store[0] == "@" else store)

    def _is_masked(self, text: str) -> bool:
        return any(it in text or json.dumps(it)[1:-1] in text for it in self._secrets)

    def _listed(self, names: set[str]) -> str:
        """Its reader drops spaces, which keep a name that resembles a secret from being masked."""
        text = f",{','.join(sorted(names))},"
        return " ".join(text) if self._is_masked(text) else text

    def outputs(self, skipped: set[str]) -> dict[str, str]:
        """All as JSON for other tasks of the runner, and what fits as text for templates."""
        whole = json.dumps(self._pushed, separators=(",", ":"))
        if self._is_masked(whole) or len(whole) > MOST_BYTES:
            self._files.mkdir(exist_ok=True)
            name = uuid.uuid4().hex
            (self._files / name).write_text(whole)
            whole = f"@{name}"
        outputs, room = {ALL: whole}, MOST_BYTES
        withheld = set()
        for key, stored in {RETURN: None, **self._pushed}.items():
            text = str(_serde("deserialize")(stored))
            size = len(json.dumps([key, text]))
            if not re.fullmatch(r"[\w-]+", key, re.ASCII):
                continue
            if size > room or re.search("[\n\r\0]", text) or self._is_masked(f"{key} {text}"):
                withheld.add(key)
            else:
                outputs[key], room = text, room - size
        for key, names in ((WITHHELD, withheld), (SKIPPED, skipped)):
            outputs.update({key: self._listed(names)} if names else {})
        return outputs
