"""What a DAG folder's files do as they load, which the DAG objects do not keep."""

from __future__ import annotations

import functools
import linecache
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from . import versions
from .hidden import secrets_in

OWN_FOLDER = ".millrace-airflow"


class Loading:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = dict(os.environ)
        self.secrets = secrets_in(self.environment)
        # By file, what it read and the lines that it ran.
        self.variables: dict[str, dict[str, Any]] = defaultdict(dict)
        self.connections: dict[str, set[str]] = defaultdict(set)
        self.lines: dict[str, dict[int, str]] = defaultdict(dict)
        # The variables that Airflow had no value for.
        self.defaulted: set[str] = set()
        self.opened: set[str] = set()
        self._stacks: dict[int, tuple[Any, list[tuple[str, int]]]] = {}
        self._start = f"{folder}{os.sep}"
        self._names: dict[str, str] = {}
        self._watch_airflow()
        sys.addaudithook(self._note_opened)
        sys.settrace(self._trace)
        try:
            self.bag = versions.load(folder, folder)
        finally:
            sys.settrace(None)

    def relative(self, path: str) -> str:
        """A file inside a zip is named by the zip."""
        if path not in self._names:
            whole = self.folder / path
            whole = next((it for it in whole.parents if it.is_file()), whole)
            self._names[path] = Path(os.path.relpath(whole, self.folder)).as_posix()
        return self._names[path]

    def line_of(self, thing: Any, file: str) -> int:
        _, stack = self._stacks.get(id(thing), (None, []))
        return next((line for name, line in stack if name == file), 1)

    def _is_users(self, path: str) -> bool:
        return path.startswith(self._start) and OWN_FOLDER not in path

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        path, number = frame.f_code.co_filename, frame.f_lineno
        if not self._is_users(path):
            return None
        lines = self.lines[self.relative(path)]
        if event == "line" and number not in lines:
            lines[number] = linecache.getline(path, number, frame.f_globals)
        return self._trace

    def _note_opened(self, event: str, given: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(given[0], (str, Path)):
            path, only_reads = os.path.abspath(given[0]), not given[2] & os.O_ACCMODE
            if only_reads and self._is_users(path) and self._stack():
                self.opened.add(self.relative(path))

    def _stack(self) -> list[tuple[str, int]]:
        """The callers that are in the folder, innermost first."""
        frame: FrameType | None = sys._getframe()
        found = []
        while frame is not None:
            if self._is_users(frame.f_code.co_filename):
                found.append((self.relative(frame.f_code.co_filename), frame.f_lineno))
            frame = frame.f_back
        return found

    def _watch_airflow(self) -> None:
        def placed(thing: Any) -> None:
            self._stacks.setdefault(id(thing), (thing, self._stack()))

        def read_variable(given: list[Any], value: Any) -> None:
            name = _name(given)
            for file, _ in self._stack():
                self.variables[file][name] = value
            if value is None or any(it is value for it in given):
                self.defaulted.add(name)
            self.secrets |= secrets_in({name: value})

        def read_connection(given: list[Any], value: Any) -> None:
            for file, _ in self._stack():
                self.connections[file].add(_name(given))
            self.secrets |= secrets_in({"password": value.password, "extra": value.extra})

        dag = versions.find("sdk:DAG" if versions.is_3() else "models.dag:DAG")
        _after(dag, "__init__", lambda given, _: placed(given[0]))
        _after(dag, "add_task", lambda given, _: placed(given[1]))
        for place, method, note in [
            ("models.variable:Variable", "get", read_variable),
            ("sdk:Variable", "get", read_variable),
            ("models.connection:Connection", "get_connection_from_secrets", read_connection),
            ("sdk:Connection", "get", read_connection),
        ]:
            owner = versions.find(place)
            if owner is not None:
                _after(owner, method, note)


def _name(given: list[Any]) -> str:
    return next(it for it in given if isinstance(it, str))


def _after(owner: Any, name: str, note: Callable[[list[Any], Any], None]) -> None:
    """Has `note` told of each call's arguments and result."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        note([*args, *kwargs.values()], result)
        return result

    is_bound = hasattr(original, "__self__")
    setattr(owner, name, staticmethod(watched) if is_bound else watched)
