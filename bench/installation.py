"""A server with default settings, its team `bench`, and an agent in the pool `main`."""

from __future__ import annotations

import http.client
import io
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from databases import Database, free_port

TEAM = "/api/v1/teams/bench"
SLOTS = "8"
MIB = 1 << 20
Json = Any


@dataclass
class Lab:
    """What the command line has chosen."""

    binary: Path
    scratch: Path
    kept: Path
    databases: list[Database]
    quick: bool
    every_row: bool
    write: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @contextmanager
    def installation(self, database: Database, agent: bool = True) -> Iterator[Installation]:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        database.create(folder)
        with Installation(self.binary, database, folder).running(agent) as site:
            yield site
        database.drop(folder)
        shutil.rmtree(folder)


def until(what: str, holds: Callable[[], object], every: float = 0.005) -> None:
    give_up = time.monotonic() + 120
    while time.monotonic() < give_up:
        with suppress(OSError, Refusal):
            if holds():
                return
        time.sleep(every)
    raise TimeoutError(f"gave up waiting for {what}")


def peak_mib(pid: int) -> float:
    return _kib(pid, "status", "VmHWM") / 1024


def _kib(pid: int, file: str, field: str) -> int:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text()
        return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))
    return 0


class Refusal(Exception):
    pass


class Installation:
    def __init__(self, binary: Path, database: Database, folder: Path) -> None:
        self.binary, self.database, self.folder = binary, database, folder
        self.port = free_port()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        # By the token of whose browser has them.
        self.cookies: dict[str, dict[str, str]] = defaultdict(dict)
        self.token = self.operator_token = ""
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "MILLRACE_SERVER": f"http://127.0.0.1:{self.port}",
        }

    @contextmanager
    def running(self, agent: bool = True) -> Iterator[Installation]:
        """On what the folder has, if it was used before."""
        try:
            self.launched_at = time.perf_counter()
            self.start_server()
            self.operator_token = (self.folder / "server/admin-token").read_text().strip()
            saved = self.folder / "tokens.json"
            if not saved.exists():
                self.token = self.operator_token
                self.token = self.rest("/api/v1/teams", {"name": "bench"})["token"]
                saved.write_text(json.dumps([self.token, self.pool("main")]))
            self.token, self.join_token = json.loads(saved.read_text())
            if agent:
                arguments = ["--server", self.env["MILLRACE_SERVER"], "--slots", SLOTS]
                self._spawn("agent", arguments, {"MILLRACE_JOIN_TOKEN": self.join_token})
            yield self
        except Exception as error:
            for log in self.folder.glob("*.log"):
                error.add_note(f"{log.name} ends:\n{log.read_text()[-1000:]}")
            raise
        finally:
            for process in reversed(self.processes.values()):
                process.terminate()
                process.wait()
            self.connection.close()

    def _spawn(self, service: str, arguments: list[str], env: Mapping[str, str]) -> None:
        command = [str(self.binary), service, "--data", str(self.folder / service), *arguments]
        with (self.folder / f"{service}.log").open("ab") as log:
            process = subprocess.Popen(command, env={**self.env, **env}, stdout=log, stderr=log)
        self.processes[service] = process

    def start_server(self) -> None:
        arguments = ["--listen", f"127.0.0.1:{self.port}", *self.database.options(self.folder)]
        self._spawn("server", arguments, {})

        def is_ready() -> bool:
            if self.processes["server"].poll() is not None:
                raise RuntimeError("the server has exited")
            self.connection.close()
            self.request("GET", "/readyz")
            return (self.folder / "server/admin-token").stat().st_size > 0

        until("the server", is_ready)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Json = None,
        as_operator: bool = False,
    ) -> bytes:
        """A path that does not start with `/` is below the team."""
        path = path if path.startswith("/") else f"{TEAM}/{path}"
        token = self.operator_token if as_operator else self.token
        if path.startswith(("/api/", "/oozie/", "/metrics")):
            proof = {"authorization": f"Bearer {token}"}
        else:
            proof = {"cookie": "; ".join(map("=".join, self.cookies[token].items()))}
        try:
            self.connection.request(method, path, body, proof | (headers or {}))
            response = self.connection.getresponse()
        except (BrokenPipeError, http.client.RemoteDisconnected):
            # The server hangs up on a connection that has been idle.
            self.connection.close()
            self.connection.request(method, path, body, proof | (headers or {}))
            response = self.connection.getresponse()
        answer = response.read()
        for cookie in response.headers.get_all("set-cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[token][name] = value
        # The UI refuses by leading to its sign-in page, and Azkaban with `error` in a 200.
        is_sent_away = "/ui/login" in response.headers.get("location", "")
        if response.status >= 400 or is_sent_away or b'"error" :' in answer[:500]:
            why = response.headers.get("oozie-error-message") or answer[:300]
            raise Refusal(f"{method} {path} got {response.status}: {why!r}")
        return answer

    def rest(self, path: str, body: Json = None, method: str = "POST") -> Json:
        if body is None:
            return json.loads(self.request("GET", path))
        return json.loads(self.request(method, path, json.dumps(body).encode()) or "null")

    def open_ui(self) -> None:
        self.request("GET", f"/ui/login?token={self.token}")
        self.request("GET", f"/ui/login?token={self.operator_token}", as_operator=True)

    def pool(self, name: str) -> str:
        return str(self.rest("pools", {"name": name})["join_token"])

    def deploy(self, project: str, flows: Mapping[str, Json]) -> None:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as bundle:
            for name, flow in flows.items():
                bundle.writestr(f"{name}.flow.yaml", json.dumps(flow))
        self.request("PUT", f"projects/{project}", archive.getvalue())

    def write(self, project: str, files: Mapping[str, Json]) -> Path:
        """A folder of files. What is not text is written as JSON, which is YAML too."""
        folder = self.folder / project
        folder.mkdir(parents=True, exist_ok=True)
        for name, it in files.items():
            (folder / name).write_text(it if isinstance(it, str) else json.dumps(it, indent=0))
        return folder

    def start(self, project: str, flow: str = "main", query: str = "") -> Json:
        return self.rest(f"projects/{project}/flows/{flow}/runs{query}", {})

    def run(self, project: str, flow: str = "main", ending: str = "succeeded") -> Json:
        run = self.start(project, flow, "?wait=10m")
        if run["state"] != ending:
            raise RuntimeError(f"the run has not {ending}: {run}")
        return run

    def cli(self, *arguments: object, as_operator: bool = False) -> bytes:
        """A command that asks for a password or a secret is given one."""
        env = self.env | {"MILLRACE_TOKEN": self.operator_token if as_operator else self.token}
        command = [str(self.binary), *map(str, arguments)]
        done = subprocess.run(
            command, env=env, cwd=self.folder, input=b"correct horse battery", capture_output=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed: {(done.stderr or done.stdout)[-1000:]!r}")
        return done.stdout

    def peak_of_command(self, *arguments: object) -> float:
        """Sampled, because the kernel's figure for a child starts from that of this process."""
        env, peak = self.env | {"MILLRACE_TOKEN": self.token}, 0.0
        command, nowhere = [str(self.binary), *map(str, arguments)], subprocess.DEVNULL
        with subprocess.Popen(command, env=env, stdout=nowhere, stderr=nowhere) as process:
            while process.poll() is None:
                peak = max(peak, peak_mib(process.pid))
                time.sleep(0.002)
        if process.returncode:
            raise RuntimeError(f"{command} failed")
        return peak

    def family(self, *services: str) -> list[int]:
        """Their processes, with every descendant."""
        pids = [self.processes[service].pid for service in services]
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    pids += map(int, children.read_text().split())
        return pids

    def peak_mib(self, service: str) -> float:
        """Of its largest process."""
        return max(map(peak_mib, self.family(service)))

    def pss_mib(self) -> float:
        return sum(_kib(pid, "smaps_rollup", "Pss") for pid in self.family(*self.processes)) / 1024

    def cpu_seconds(self, *services: str) -> float:
        """Of the threads that are alive."""
        nanoseconds = 0
        for pid in self.family(*services):
            for thread in Path(f"/proc/{pid}/task").glob("*/schedstat"):
                with suppress(OSError):
                    nanoseconds += int(thread.read_text().split()[0])
        return nanoseconds / 1e9
