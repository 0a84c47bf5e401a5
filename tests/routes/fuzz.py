"""Starts a server on the data folder `server`, and sends it what Schemathesis makes up.

Usage: fuzz.py MILLRACE DATABASE_URL. `paths.json` gives a real path for each route.

Both run with no agent, in a network that has only its own loopback, so that no made-up value can be
run or called. The database is reached through a Unix socket.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

SEED = os.environ.get("MILLRACE_FUZZ_SEED", "1")
EXAMPLES = os.environ.get("MILLRACE_FUZZ_EXAMPLES", "8")
URL = "http://127.0.0.1:8080"
# Offered beside made-up values, so that bodies get past the first check.
REAL_FIELDS = {
    "cron": "0 0 1 1 *",
    "end": "2025-01-02",
    "flow": "nightly",
    "pool": "main",
    "project": "shop",
    "start": "2025-01-01",
    "timezone": "Asia/Shanghai",
}
BYTES = {"type": "string", "format": "binary"}
# This server has no identity provider.
ALWAYS_UNKNOWN = {"POST /api/v1/oidc/begin", "POST /api/v1/oidc/finish"}


def offer_real_fields(schema: Any) -> None:
    if isinstance(schema, list):
        for part in schema:
            offer_real_fields(part)
    elif isinstance(schema, dict):
        offer_real_fields(list(schema.values()))
        fields = schema.get("properties", {})
        for name in REAL_FIELDS.keys() & fields.keys():
            fields[name] = {"anyOf": [{"const": REAL_FIELDS[name]}, fields[name]]}


def aim_at_real_things(document: Any, paths: dict[str, str]) -> None:
    offer_real_fields(document["components"]["schemas"])
    for path, item in document["paths"].items():
        values = dict(zip(path.split("/"), paths[path].split("/"), strict=True))
        for parameter in item["parameters"]:
            value, schema = values["{" + parameter["name"] + "}"], parameter["schema"]
            schema["enum"] = [int(value) if schema["type"] == "integer" else value]
        for method in item.keys() - {"parameters"}:
            # It would only spend the time.
            query = [it for it in item[method].get("parameters", []) if it["name"] != "wait"]
            for parameter in query:
                if parameter["name"] == "path":
                    parameter["schema"] = {"anyOf": [{"const": "out"}, parameter["schema"]]}
            item[method]["parameters"] = query
            body = item[method].get("requestBody")
            if body and "application/json" not in body["content"]:
                body["content"] = {"application/octet-stream": {"schema": BYTES}}


def fuzz(*selection: str) -> None:
    token = Path("server/admin-token").read_text().strip()
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", *selection]
    command += ["--url", URL, "--header", f"Authorization: Bearer {token}"]
    command += ["--checks", "not_a_server_error", "--phases", "coverage,fuzzing", "--no-shrink"]
    command += ["--seed", SEED, "--max-examples", EXAMPLES, "--generation-database", "none"]
    command += ["--suppress-health-check", "all", "--warnings", "off", "--request-timeout", "100"]
    subprocess.run([*command, "--report-har-path", "requests.har"], check=True)


def check_reach(document: Any) -> None:
    """A route that only ever answered 404 was not tested."""
    entries = json.loads(Path("requests.har").read_text())["log"]["entries"]
    found = [
        f"{entry['request']['method']} {entry['request']['url'].removeprefix(URL).split('?')[0]}"
        for entry in entries
        if entry["response"]["status"] != 404
    ]
    routes = {
        f"{method.upper()} {path}"
        for path, item in document["paths"].items()
        for method in item.keys() - {"parameters", "delete"}
    }
    missed = [
        route
        for route in sorted(routes - ALWAYS_UNKNOWN)
        if not any(map(re.compile(re.sub(r"\{\w+\}", "[^/]+", route)).fullmatch, found))
    ]
    if missed:
        sys.exit(f"no request got past 404 on {missed}")


def in_isolation(millrace: str, database: str) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    command = [millrace, "server", "--data", "server", "--listen", URL.removeprefix("http://")]
    command += ["--database", f"{database}?host={Path.cwd()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not (server.stdout and server.stdout.readline().startswith(b"Listening on ")):
                sys.exit("the server did not start")
            document = json.load(urllib.request.urlopen(f"{URL}/api/v1/openapi.json"))
            aim_at_real_things(document, json.loads(Path("paths.json").read_text()))
            Path("openapi.json").write_text(json.dumps(document))
            fuzz("--exclude-method", "DELETE")
            check_reach(document)
            fuzz("--include-method", "DELETE")
        finally:
            server.terminate()


async def pour(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while chunk := await source.read(1 << 16):
        sink.write(chunk)
    sink.close()


async def isolate(millrace: str, database: str) -> int:
    address = urlsplit(database)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection(address.hostname, address.port or 5432)
        await asyncio.gather(pour(reader, requests), pour(answers, writer), return_exceptions=True)

    await asyncio.start_unix_server(relay, f".s.PGSQL.{address.port or 5432}")
    again = [sys.executable, __file__, "--isolated", millrace, database]
    return await (await asyncio.create_subprocess_exec("unshare", "--net", *again)).wait()


if __name__ == "__main__":
    if sys.argv[1] == "--isolated":
        in_isolation(*sys.argv[2:])
    else:
        sys.exit(asyncio.run(isolate(*sys.argv[1:])))
