"""What a job tells the runner, and the variables and connections that Airflow then finds."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from . import versions
from .hidden import secrets_in, url_passwords

SHORTEST_MASKED_PART, SHORTEST_MASKED_LINE = 4, 8
ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


class Unavailable(BaseException):
    """Something that Millrace cannot give a task. No `except Exception` may hide it."""


def read_properties() -> dict[str, str]:
    """The job's `properties`, which are escaped as Java does."""

    def character(escape: re.Match[str]) -> str:
        text = escape[1]
        return chr(int(text[1:], 16)) if len(text) > 1 else ESCAPES.get(text, text)

    def unescaped(text: str) -> str:
        units = re.sub(r"\\(u[0-9A-F]{4}|.)", character, text)
        return units.encode("utf-16", "surrogatepass").decode("utf-16")

    lines = Path(os.environ["JOB_PROP_FILE"]).read_text().splitlines()
    pairs = (re.split(r"(?<!\\)=", line, maxsplit=1) for line in lines)
    return {unescaped(key): unescaped(value) for key, value in pairs}


def under(prefix: str, properties: dict[str, str]) -> dict[str, str]:
    return {key[len(prefix) :]: it for key, it in properties.items() if key.startswith(prefix)}


def check_environment(properties: dict[str, str]) -> None:
    for name in properties.get("environment", "").split():
        if name not in os.environ:
            raise Unavailable(
                f"this DAG's file reads ${name}, which was set at the export and is not set here; "
                "give it to the agent, and list it in the agent's `pass_env`"
            )


def masked(properties: dict[str, str]) -> set[str]:
    """The texts that the agent would replace in this job's outputs."""
    found = {it for text in properties.values() for it in url_passwords(text)}
    for text in [
        *under("variable.", properties).values(),
        *under("connection.", properties).values(),
    ]:
        origin, _, value = text.partition(":")
        found |= {it for it in secrets_in(value) if len(it) >= SHORTEST_MASKED_PART}
        if origin == "secret":
            found.add(value.strip())
    lines = {line.strip() for it in found for line in it.splitlines()}
    return (found | {it for it in lines if len(it) >= SHORTEST_MASKED_LINE}) - {""}


def bridge(properties: dict[str, str]) -> None:
    """Hands them to Airflow's environment backend."""
    variables = under("variable.", properties)
    for prefix, given in (("VAR", variables), ("CONN", under("connection.", properties))):
        for name, text in given.items():
            origin, _, value = text.partition(":")
            if origin:
                os.environ[f"AIRFLOW_{prefix}_{name.upper()}"] = value

    backend = versions.find("secrets.environment_variables:EnvironmentVariablesBackend")
    original = backend.get_variable

    def get_variable(self: Any, key: str, *args: Any, **kwargs: Any) -> Any:
        value = original(self, key, *args, **kwargs)
        if value is None and key not in variables:
            # Its default would be taken although the team may have set it.
            raise Unavailable(
                f"the export did not see that this DAG reads the variable `{key}`; "
                f"export again with --variable {key}"
            )
        return value

    backend.get_variable = get_variable
    if not versions.is_3():
        database = versions.find("secrets.metastore:MetastoreBackend")
        database.get_variable = database.get_connection = lambda *_, **__: None
