"""What a DAG folder's files say."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import zipfile
from pathlib import Path
from typing import Any

from .hidden import SENSITIVE
from .loading import Loading
from .values import FOLDER

EXPORT_FILE = "airflow-export.json"
ENDINGS = (".py", ".sh", ".bash", ".sql", ".hql", ".html")
QUOTED = r"""['"]([\w.-]+)['"]"""
VARIABLES = re.compile(
    rf"Variable\.get\(\s*(?:key\s*=\s*)?{QUOTED}|\bvar\.(?:value|json)"
    rf"(?:\.get\(\s*{QUOTED}|\[{QUOTED}|\.(\w+))"
)
CONNECTIONS = re.compile(
    rf"(?i:conn_id)['\"]?\s*[=:]\s*{QUOTED}|(?:get_connection|Connection\.get|Hook)\(\s*{QUOTED}"
    rf"|\{{\{{[^}}]*?\bconn(?:\.get\(\s*{QUOTED}|\[{QUOTED}|\.(\w+))"
)
ENVIRONMENT = re.compile(
    rf"(?:environ\.get|getenv)\(\s*{QUOTED}|environ\[{QUOTED}\](?!\s*=[^=])",
)
# Airflow loads a file anew for each task, so these reach every one.
EFFECTS = {
    "reads the clock or a random number": re.compile(
        r"\b(?:(?:utc)?now|today|yesterday|tomorrow|localtime|gmtime|uuid[14]"
        r"|time\.(?:time|strftime)|random\.\w+)\("
    ),
    "sets environment variables": re.compile(
        r"environ\[[^]]*\]\s*\+?=[^=]|(?:environ\.(?:update|setdefault)|putenv|load_dotenv)\("
    ),
}
NO_EFFECT = re.compile(r".*start_date.*|(?:^|\s)#.*|\bdef \w+|\bmacros\.[\w.]+")
WORDS = re.compile(r"\d+(?:[-:/]\d+)*|[^\W\d_]+")
# Shorter values turn up in other text by chance, and shorter numbers come from loops.
SHORTEST_SECRET = 4


def names_in(pattern: re.Pattern[str], text: str) -> set[str]:
    return {name for match in pattern.findall(text) for name in match if name}


def _is_visible(name: str) -> bool:
    return not any(
        it.startswith(".") or it in ("__MACOSX", "__pycache__") for it in name.split("/")
    )


def _programs(folder: Path) -> set[str]:
    found = set()
    for parent, folders, files in os.walk(folder):
        folders[:] = filter(_is_visible, folders)
        paths = (Path(parent, name) for name in files if name.endswith(ENDINGS))
        found.update([path.relative_to(folder).as_posix() for path in paths])
    return found


def _text(path: Path, content: bytes) -> str:
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = b"\n".join(
                archive.read(it) for it in archive.namelist() if it.endswith(ENDINGS)
            )
    return content.decode(errors="replace")


class Sources:
    def __init__(self, loading: Loading, dag_files: set[str]) -> None:
        self.loading, self.folder = loading, loading.folder
        self.digests: dict[str, str] = {}
        self.texts: dict[str, str] = {}
        for name in sorted(_programs(self.folder) | dag_files | loading.opened):
            path = self.folder / name
            if _is_visible(name) and name != EXPORT_FILE and path.is_file():
                # As it is whatever its line ends.
                content = re.sub(b"^\xef\xbb\xbf", b"", path.read_bytes()).replace(b"\r\n", b"\n")
                self.digests[name] = hashlib.sha256(content).hexdigest()
                self.texts[name] = _text(path, content)
        self._secrets = {it for it in loading.secrets if len(it) >= SHORTEST_SECRET}
        variables = [it for read in loading.variables.values() for it in read.items()]
        shown = [self.masked(str(it)) for name, it in variables if not SENSITIVE.search(name)]
        known = [FOLDER, str(self.folder), *self.texts, *self.texts.values(), *shown]
        self._known = "\n".join(known).lower()
        self._words = set(WORDS.findall(self._known))
        self._by_stem: dict[str, list[str]] = {}
        self._dag_files = dag_files
        for name in self.texts:
            path = Path(name)
            stem = path.parent.name if path.stem == "__init__" else path.stem
            self._by_stem.setdefault(re.split(r"\W", stem)[-1], []).append(name)
        self._around: dict[str, list[str]] = {}

    def around(self, file: str) -> list[str]:
        """A DAG's file, and those that it may import or include since it names them."""
        if file not in self._around:
            found = self._around[file] = [file]
            for name in found:
                text = self.texts.get(name, "")
                # Another DAG's file is often named as that DAG is, with no import.
                named = self._named(text) - self._dag_files
                named |= self._named("\n".join(re.findall(r".*\bimport\b.*", text)))
                found.extend(sorted(named.difference(found)))
        return self._around[file]

    def _named(self, text: str) -> set[str]:
        return {it for word in set(re.findall(r"\w+", text)) for it in self._by_stem.get(word, [])}

    def ran(self, file: str) -> str:
        """The lines around a DAG's file that ran as the folder loaded."""
        each = (self.loading.lines[it] for it in self.around(file))
        return "".join(lines[number] for lines in each for number in sorted(lines))

    def effect(self, file: str) -> str | None:
        ran = NO_EFFECT.sub("", self.ran(file))
        return next((effect for effect, sign in EFFECTS.items() if sign.search(ran)), None)

    def must_stay(self, value: Any, key: str = "") -> bool:
        """Whether it is a secret, or has words from outside the folder and so may be one."""
        if isinstance(value, dict):
            return any(self.must_stay(it, str(name)) for name, it in value.items())
        if isinstance(value, list):
            return any(self.must_stay(it, key) for it in value)
        if not isinstance(value, str) or not value:
            return False
        if (SENSITIVE.search(key) and "{{" not in value) or self.masked(value) != value:
            return True
        return not all(map(self._is_known, WORDS.findall(value.lower())))

    def _is_known(self, word: str) -> bool:
        if word[0].isdigit():
            return word in self._words or len(word) < SHORTEST_SECRET
        return word in self._words or word in self._known

    def masked(self, text: str) -> str:
        longest_first = sorted(self._secrets, key=len, reverse=True)
        return functools.reduce(lambda rest, it: rest.replace(it, "***"), longest_first, text)
