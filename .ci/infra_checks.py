"""The parts of .ci/infra that read YAML and JSON."""

import json
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kubernetes_validate
import yaml

KUBERNETES = "1.33"
DASHBOARD = Path("infra/grafana/millrace.json")
GIVE_UP_AFTER = 120


def objects(manifest: str) -> list[dict[str, Any]]:
    return [found for found in yaml.safe_load_all(Path(manifest).read_text()) if found]


def check_chart(binary: str, *manifests: str) -> None:
    for found in (found for manifest in manifests for found in objects(manifest)):
        match found["kind"]:
            case "ServiceMonitor":
                continue
            # KEDA's own schema is not here, but the part that is Kubernetes's is.
            case "ScaledJob":
                job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": found["metadata"]}
                found = job | {"spec": found["spec"]["jobTargetRef"]}
            case "ConfigMap":
                with tempfile.NamedTemporaryFile("w") as file:
                    print(found["data"]["millrace.toml"], file=file, flush=True)
                    command = [binary, "check-config", file.name]
                    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        kubernetes_validate.validate(found, KUBERNETES, strict=True)


def until(what: str, holds: Callable[..., object], *arguments: str) -> None:
    give_up = time.monotonic() + GIVE_UP_AFTER
    while not holds(*arguments):
        if time.monotonic() > give_up:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.2)


def check_queries(prometheus: str, manifest: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> Any:
        with opener.open(f"{prometheus}/api/v1/{path}") as answer:
            return json.load(answer)["data"]

    def series(query: str) -> Any:
        query = query.replace("$team", "sales").replace("$__rate_interval", "1m")
        return get(f"query?{urllib.parse.urlencode({'query': query})}")["result"]

    def rules_are_quiet() -> bool:
        rules = [rule for group in get("rules")["groups"] for rule in group["rules"]]
        return {(rule["health"], rule["state"]) for rule in rules} == {("ok", "inactive")}

    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    scalers = [found for found in objects(manifest) if found["kind"] == "ScaledJob"]
    queries.append(scalers[0]["spec"]["triggers"][0]["metadata"]["query"])
    for query in queries:
        until(f"an answer to {query}", series, query)
    until("every rule to be evaluated, and none to fire", rules_are_quiet)
    print(f"{len(queries)} queries have answers")


if __name__ == "__main__":
    checks: dict[str, Callable[..., None]] = {"chart": check_chart, "queries": check_queries}
    checks[sys.argv[1]](*sys.argv[2:])
