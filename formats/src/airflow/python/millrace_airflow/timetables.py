"""When a DAG runs. It goes by the timetable's class, since cron text means two things."""

from __future__ import annotations

import datetime as dt
from typing import Any

from . import versions
from .values import Opaque, instant, without_defaults


def describe(timetable: Any) -> dict[str, Any]:
    name = type(timetable).__name__
    try:
        described = _known(timetable, name) if versions.is_airflows(type(timetable)) else None
    except Opaque:
        described = None
    return without_defaults({"class": name, **(described or {"kind": "unknown"})})


def _known(timetable: Any, name: str) -> dict[str, Any] | None:
    def field(key: str) -> Any:
        return _field(timetable, key)

    if name in ("NullTimetable", "OnceTimetable"):
        return {"kind": "none" if name == "NullTimetable" else "once"}
    if name == "EventsTimetable":
        return {"kind": "events", "dates": sorted(map(str, map(instant, timetable.event_dates)))}
    if name in ("DatasetTriggeredTimetable", "AssetTriggeredTimetable"):
        return {"kind": "none", "assets": _any_of(timetable)}
    if name in ("DatasetOrTimeSchedule", "AssetOrTimeSchedule"):
        return {**describe(timetable.timetable), "assets": _any_of(timetable)}
    if name == "CronDataIntervalTimetable":
        return {"kind": "interval", **_crons([timetable])}
    if name == "DeltaDataIntervalTimetable":
        return {"kind": "interval", **_step(field("delta"))}
    if name == "DeltaTriggerTimetable":
        return {"kind": "trigger", **_step(field("delta")), **_interval(timetable)}
    if name in ("CronTriggerTimetable", "MultipleCronTriggerTimetable"):
        parts = field("timetables") or [timetable]
        return {"kind": "trigger", **_crons(parts), **_interval(parts[0])}
    return None


def _field(owner: Any, key: str) -> Any:
    return getattr(owner, f"_{key}", None) or getattr(owner, key, None)


def zone_name(zone: Any) -> str:
    return str(getattr(zone, "name", None) or getattr(zone, "key", None) or zone)


def _crons(parts: list[Any]) -> dict[str, Any]:
    crons = [_field(part, "expression") for part in parts]
    return {"crons": crons, "timezone": zone_name(_field(parts[0], "timezone"))}


def _interval(timetable: Any) -> dict[str, Any]:
    interval = _field(timetable, "interval")
    return {"interval": _whole_seconds(interval)} if interval else {}


def _whole_seconds(delta: Any) -> int:
    if not isinstance(delta, dt.timedelta) or delta.total_seconds() % 1:
        raise Opaque
    return int(delta.total_seconds())


def _step(delta: Any) -> dict[str, Any]:
    if isinstance(delta, dt.timedelta):
        return {"seconds": _whole_seconds(delta)}
    months = delta.years * 12 + delta.months
    if months and delta == type(delta)(months=months):
        return {"months": months}
    parts = {key: getattr(delta, key) for key in ("days", "hours", "minutes", "seconds")}
    if delta != type(delta)(**parts):
        raise Opaque
    return {"seconds": _whole_seconds(dt.timedelta(**parts))}


def asset_name(asset: Any) -> str | None:
    is_plain = type(asset).__name__ in ("Asset", "Dataset") and not getattr(asset, "watchers", None)
    return str(asset.uri) if is_plain else None


def _any_of(timetable: Any) -> list[str]:
    """The assets of a condition that any one of them meets."""

    def within(condition: Any) -> list[str]:
        name, parts = asset_name(condition), getattr(condition, "objects", None)
        if name is not None:
            return [name]
        if parts and (len(parts) == 1 or type(condition).__name__.endswith("Any")):
            return [asset for part in parts for asset in within(part)]
        raise Opaque

    return within(_field(timetable, "dataset_condition") or timetable.asset_condition)
