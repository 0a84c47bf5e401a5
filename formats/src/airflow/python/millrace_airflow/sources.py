"""What a DAG folder's files say and do as they load, which the DAG objects do not keep."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from . import versions

ENDINGS = (".py", ".sh", ".bash", ".sql", ".hql")
OWN_FOLDER = ".millrace-airflow"
SENSITIVE = re.compile(
    "access_token|api_?key|authorization|passphrase|passwd|password|private_key|secret|token"
    "|keyfile_dict|service_account",
    re.IGNORECASE,
)
QUOTED = r"""['"]([\w.-]+)['"]"""
VARIABLES = re.compile(
    rf"Variable\.get\(\s*(?:key\s*=\s*)?{QUOTED}|\bvar\.(?:value|json)"
    rf"(?:\.get\(\s*{QUOTED}|\[{QUOTED}|\.(\w+))"
)
CONNECTIONS = re.compile(
    rf"(?i:conn_id)['\"]?\s*[=:]\s*{QUOTED}|(?:get_connection|Connection\.get|Hook)\(\s*{QUOTED}"
    rf"|\{{\{{[^}}]*?\bconn(?:\.get\(\s*{QUOTED}|\[{QUOTED}|\.(\w+))"
)
# Shorter values turn up in other text by chance.
SHORTEST_SECRET = 4


def names_in(pattern: re.Pattern[str], text: str) -> set[str]:
    return {name for match in pattern.findall(text) for name in match if name}


def contents(folder: Path) -> dict[str, bytes]:
    """The files that a DAG may be made from, as they are whatever their line ends."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(it for it in folders if not it.startswith(".") and it != "__MACOSX")
        for path in (Path(parent, name) for name in sorted(files)):
            if path.suffix in ENDINGS and not path.name.startswith(".") and path.is_file():
                text = re.sub(b"^\xef\xbb\xbf", b"", path.read_bytes()).replace(b"\r\n", b"\n")
                found[path.relative_to(folder).as_posix()] = text
    return found


class Sources:
    """Make it before the folder is loaded."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files = contents(folder)
        self.digests = {name: hashlib.sha256(it).hexdigest() for name, it in files.items()}
        self.texts = {name: it.decode(errors="replace") for name, it in files.items()}
        self.dag_files: set[str] = set()
        # By file, what it read as it loaded.
        self.variables: dict[str, set[str]] = defaultdict(set)
        self.connections: dict[str, set[str]] = defaultdict(set)
        self._secrets: set[str] = set()
        self._stacks: dict[int, tuple[Any, list[tuple[str, int]]]] = {}
        self._note_secrets(dict(os.environ))
        self._watch_airflow()

    def relative(self, path: str) -> str:
        """A file inside a zip is named by the zip."""
        whole = self.folder / path
        whole = next((it for it in whole.parents if it.is_file()), whole)
        return Path(os.path.relpath(whole, self.folder)).as_posix()

    def line_of(self, thing: Any, file: str) -> int:
        _, stack = self._stacks.get(id(thing), (None, []))
        return next((line for name, line in stack if name == file), 1)

    def around(self, file: str) -> list[str]:
        """A DAG's file, and those that it may import or include."""
        return [file, *(name for name in self.texts if name not in self.dag_files)]

    def holds_secret(self, value: Any, key: str = "") -> bool:
        if isinstance(value, dict):
            return any(self.holds_secret(it, str(name)) for name, it in value.items())
        if isinstance(value, list):
            return any(self.holds_secret(it, key) for it in value)
        if not isinstance(value, str) or not value:
            return False
        is_spelt_out = bool(SENSITIVE.search(key)) and "{{" not in value
        return is_spelt_out or any(secret in value for secret in self._secrets)

    def masked(self, text: str) -> str:
        return functools.reduce(lambda rest, it: rest.replace(it, "***"), self._secrets, text)

    def _note_secrets(self, value: Any, is_secret: bool = False) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                self._note_secrets(inner, is_secret or bool(SENSITIVE.search(str(key))))
        elif isinstance(value, list):
            for inner in value:
                self._note_secrets(inner, is_secret)
        elif isinstance(value, str):
            if is_secret and len(value) >= SHORTEST_SECRET:
                self._secrets.add(value)
            self._secrets.update(re.findall(r"://[^/\s:@]*:([^/\s@]{4,})@", value))
            try:
                inner = json.loads(value) if value.startswith("{") else None
            except ValueError:
                return
            self._note_secrets(inner, is_secret)

    def _stack(self) -> list[tuple[str, int]]:
        """The callers that are in the folder, innermost first."""
        frame: FrameType | None = sys._getframe()
        found, start = [], f"{self.folder}{os.sep}"
        while frame is not None:
            name = frame.f_code.co_filename
            if name.startswith(start) and OWN_FOLDER not in name:
                found.append((name[len(start) :], frame.f_lineno))
            frame = frame.f_back
        return found

    def _watch_airflow(self) -> None:
        def placed(thing: Any) -> None:
            self._stacks.setdefault(id(thing), (thing, self._stack()))

        def read_variable(name: str, value: Any) -> None:
            for file, _ in self._stack():
                self.variables[file].add(name)
            self._note_secrets({name: value})

        def read_connection(name: str, value: Any) -> None:
            for file, _ in self._stack():
                self.connections[file].add(name)
            self._note_secrets({"password": value.password, "extra": value.extra})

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
                _after(owner, method, functools.partial(_note_read, note))


def _note_read(note: Callable[[str, Any], None], given: list[Any], value: Any) -> None:
    note(next(it for it in given if isinstance(it, str)), value)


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
