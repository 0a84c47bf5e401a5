"""The load generator: simulated agents that speak the real protocol and run nothing.

It shares the machine with the server, so it uses bare sockets and as little else as it can.
"""

from __future__ import annotations

import asyncio
import json
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from installation import TEAM, Installation, Json, Refusal

SUCCEEDED = {"kind": "succeeded"}


class Connection:
    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def post(self, path: str, body: Json) -> Json:
        streams, self.streams = self.streams, None
        reader, writer = streams or await asyncio.open_connection("127.0.0.1", self.port)
        data = json.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {self.token}\r\n"
        try:
            writer.write(f"{head}content-length: {len(data)}\r\n\r\n{data}".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            length = headers.partition(b"content-length:")[2].partition(b"\r")[0]
            answer = await reader.readexactly(int(length))
        except BaseException:
            writer.close()
            raise
        self.streams = reader, writer
        if not headers.startswith(b"HTTP/1.1 2"):
            raise Refusal(f"{path} got {answer!r}")
        return json.loads(answer)

    async def start(self, project: str, flow: str, query: str = "") -> Json:
        return await self.post(f"{TEAM}/projects/{project}/flows/{flow}/runs{query}", {})

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()


# How an assignment ends at once, or `None` to hold it.
Conduct = Callable[[Json], Json]


def succeed(_: Json) -> Json:
    return SUCCEEDED


async def agent(port: int, join_token: str, name: str, slots: int, conduct: Conduct) -> None:
    """At each heartbeat it finishes the oldest job that it holds, so that work keeps moving."""
    server = Connection(port, join_token)
    joined = await server.post("/agent/v1/join", {"name": name, "nonce": name})
    server.token = joined["credential"]
    held: dict[str, None] = {}
    session = {"number": 1, "boot": "first", "folder": name}
    call: Json = {"session": session, "sequence": 0, "slots": slots, "results": []}
    try:
        while True:
            call |= {"sequence": call["sequence"] + 1, "held": list(held)}
            asked_at = time.monotonic()
            try:
                reply = await server.post("/agent/v1/sync", call)
            except (OSError, asyncio.IncompleteReadError, Refusal):
                call["after_failure"] = True
                await asyncio.sleep(random.uniform(0.5, 1.5))
                continue
            call |= {"after_failure": False, "results": []}
            for assignment in reply.get("start", ()):
                if ending := conduct(assignment):
                    call["results"].append({"id": assignment["id"], "ending": ending})
                else:
                    held[assignment["id"]] = None
            if held and not reply and time.monotonic() - asked_at > 1:
                oldest = next(iter(held))
                del held[oldest]
                call["results"].append({"id": oldest, "ending": SUCCEEDED})
    finally:
        server.close()


@contextmanager
def agents(
    site: Installation, join_token: str, count: int, slots: int, conduct: Conduct
) -> Iterator[None]:
    """In a process of their own, so that their work is not counted as another's wait."""

    async def serve() -> None:
        names = (f"simulated-{index}" for index in range(count))
        await asyncio.gather(*(agent(site.port, join_token, it, slots, conduct) for it in names))

    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve()))
    process.start()
    try:
        yield
        if not process.is_alive():
            raise RuntimeError("the simulated agents have stopped")
    finally:
        process.kill()
        process.join()


async def start_runs(
    site: Installation, project: str, flow: str, runs: int, clients: int, query: str = ""
) -> list[Json]:
    left = iter(range(runs))

    async def client() -> list[Json]:
        server = Connection(site.port, site.token)
        try:
            return [await server.start(project, flow, query) for _ in left]
        finally:
            server.close()

    started = await asyncio.gather(*(client() for _ in range(clients)))
    return [run for own in started for run in own]


async def finish_runs(site: Installation, flow: str, runs: int, clients: int, jobs: int) -> float:
    """How long it takes to start runs of the project `load`, and to see all their jobs succeed."""
    began = time.perf_counter()
    ended = await start_runs(site, "load", flow, runs, clients, "?wait=10m")
    took = time.perf_counter() - began
    if any(run["counts"] != {"succeeded": jobs} for run in ended):
        raise RuntimeError(f"not every job of {flow} succeeded")
    return took


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


async def start_delays(
    site: Installation, join_token: str, is_over: Callable[[], bool]
) -> list[float]:
    """From asking for a run of `load/probe` until a free agent has its job, 50 times a second.

    The requests keep their pace whatever the answers do, so a stall counts for all that it delays.
    """
    received: dict[int, float] = {}

    def note(assignment: Json) -> Json:
        received[int(assignment["id"].partition("-")[0])] = time.perf_counter()
        return SUCCEEDED

    async def probe() -> float:
        server, began = Connection(site.port, site.token), time.perf_counter()
        run = await server.start("load", "probe", "?wait=1m")
        server.close()
        return received[run["id"]] - began

    async with asyncio.TaskGroup() as tasks:
        name = f"free-{time.monotonic_ns()}"
        free = tasks.create_task(agent(site.port, join_token, name, 64, note))
        await probe()
        probes: list[asyncio.Task[float]] = []
        while len(probes) < 2 or not is_over():
            probes.append(tasks.create_task(probe()))
            await asyncio.sleep(0.02)
        delays = await asyncio.gather(*probes)
        free.cancel()
    return delays
