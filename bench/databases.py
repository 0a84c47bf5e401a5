"""The two databases, each with its default durability."""

from __future__ import annotations

import os
import pwd
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any, Self


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Sqlite:
    title = "SQLite"
    name = "sqlite"
    # The text of an instant, from milliseconds.
    instant = "strftime('%Y-%m-%dT%H:%M:%SZ', ({}) / 1000, 'unixepoch')"

    def create(self, folder: Path) -> None:
        pass

    def drop(self, folder: Path) -> None:
        pass

    def options(self, folder: Path) -> list[str]:
        return []

    def value(self, folder: Path, query: str) -> str:
        with closing(sqlite3.connect(folder / "server/millrace.db")) as database:
            return str(database.execute(query).fetchone()[0])

    def load(self, folder: Path, script: str) -> None:
        with closing(sqlite3.connect(folder / "server/millrace.db")) as database:
            hurry = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000;"
            database.executescript(f"{hurry} {script}; PRAGMA journal_mode = WAL")


class Postgres:
    """A private cluster, from `$PG_BIN` or the newest of Debian's, with a database a folder."""

    title = "PostgreSQL"
    name = "postgres"
    instant = (
        "to_char(to_timestamp(({}) / 1000) AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"')"
    )

    def __init__(self, data: Path) -> None:
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda it: float(it.parts[4]))
        if not (found or "PG_BIN" in os.environ):
            raise SystemExit("install PostgreSQL, set $PG_BIN, or pass --database sqlite")
        self.tools = Path(os.environ.get("PG_BIN") or found[-1])
        self.data, self.port = data, free_port()

    def _as_owner(self, tool: str, *arguments: str) -> None:
        user: dict[str, Any] = {}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.data, nobody.pw_uid, nobody.pw_gid)
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [str(self.tools / tool), "-D", str(self.data), *arguments]
        subprocess.run(command, cwd="/", stdout=subprocess.DEVNULL, check=True, **user)

    def __enter__(self) -> Self:
        if not self.data.exists():
            self.data.mkdir()
            self._as_owner(
                "initdb", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"
            )
        settings = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._as_owner("pg_ctl", "start", "-w", "-l", str(self.data / "log"), "-o", settings)
        return self

    def __exit__(self, *_: object) -> None:
        self._as_owner("pg_ctl", "stop", "-m", "fast")

    def _url(self, database: str) -> str:
        return f"postgres://bench@127.0.0.1:{self.port}/{database}"

    def _psql(self, database: str, script: str) -> str:
        command = [str(self.tools / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self._url(database)]
        script = f"SET client_min_messages = warning; {script}"
        return subprocess.check_output(command, input=script, text=True).strip()

    def create(self, folder: Path) -> None:
        self.drop(folder)
        self._psql("postgres", f'CREATE DATABASE "{folder.name}"')

    def drop(self, folder: Path) -> None:
        self._psql("postgres", f'DROP DATABASE IF EXISTS "{folder.name}" WITH (FORCE)')

    def options(self, folder: Path) -> list[str]:
        return ["--database", self._url(folder.name)]

    def value(self, folder: Path, query: str) -> str:
        return self._psql(folder.name, query)

    def load(self, folder: Path, script: str) -> None:
        """Autovacuum would have followed rows that came one by one."""
        self._psql(folder.name, f"{script}; VACUUM ANALYZE; CHECKPOINT")


Database = Sqlite | Postgres
