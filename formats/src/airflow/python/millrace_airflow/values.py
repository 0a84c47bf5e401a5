"""Python's values as the export's JSON."""

from __future__ import annotations

import datetime as dt
import enum
import math
from pathlib import Path, PurePath
from typing import Any

# Stands for the DAG folder, which is elsewhere on an agent.
FOLDER = "<<dag folder>>"


class Opaque(Exception):
    """A value that only Python can use."""


def instant(moment: dt.datetime | None) -> str | None:
    if moment is None:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=dt.timezone.utc)
    return dt.datetime.fromtimestamp(aware.timestamp(), dt.timezone.utc).isoformat()


def seconds(duration: Any) -> float | None:
    return duration.total_seconds() if isinstance(duration, dt.timedelta) else duration


def word(value: Any) -> str:
    return str(getattr(value, "value", value))


def plain(value: Any, folder: Path) -> Any:
    if isinstance(value, enum.Enum):
        return plain(value.value, folder)
    if isinstance(value, (str, PurePath)):
        return str(value).replace(str(folder), FOLDER)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, dt.timedelta):
        return seconds(value)
    if isinstance(value, dt.datetime):
        return instant(value)
    if isinstance(value, dt.time) and value.tzinfo is None:
        return value.isoformat("seconds")
    if isinstance(value, (list, tuple, range)):
        return [plain(it, folder) for it in value]
    if isinstance(value, (set, frozenset)):
        return sorted((plain(it, folder) for it in value), key=str)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: plain(it, folder) for key, it in value.items()}
    raise Opaque


def without_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what the reader assumes."""
    return {
        name: it
        for name, it in keys.items()
        if it is not None and it is not False and it not in ([], {}, "")
    }
