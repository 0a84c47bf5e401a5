"""Runs DAGs with `millrace run` and with `airflow dags test`, and compares every task's state.

Airflow's verdicts are kept beside its virtual environment, by the digest of the DAG's file.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A Tuesday, as some examples sleep through weekends.
DATE = "2026-06-02T00:00:00+00:00"
SAMPLE = ["example_branch_labels", "example_nested_branch_dag", "example_setup_teardown"]
SAMPLE += ["example_xcom", "latest_only", "example_dynamic_task_mapping"]
CALL_OTHER_HOSTS = ["example_dag_decorator", "example_retry_policy", "tutorial_objectstorage"]
PLUGINS = ["decreasing_priority_weight_strategy", "workday"]
UNFINISHED = {"running": "never ends in Airflow's test", None: "does not start in Airflow's test"}
STATES = {"succeeded": "success"}
SETTINGS = {
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
    "SCARF_ANALYTICS": "false",
}
# What Airflow has in its environment, Millrace has as a variable and a secret.
# The password is also a task's id and part of an XCom, which masking must not change.
SHOP = "postgres://etl:right@shop.invalid/orders"
IN_AIRFLOW = {"AIRFLOW_VAR_REGION": "eu", "AIRFLOW_CONN_SHOP": SHOP}
IN_AIRFLOW |= {"AIRFLOW_VAR_API_TOKEN": "t0ken", "AIRFLOW_CONN_FS_DEFAULT": "fs://"}
IN_MILLRACE = ["--var", "region=eu", "--secret", f"airflow_conn_shop={SHOP}"]
IN_MILLRACE += ["--secret", "api_token=t0ken", "--secret", "airflow_conn_fs_default=fs://"]


def gather(venv, folder, everything):
    package = next(venv.glob("lib/*/site-packages/airflow"))
    folder.mkdir()
    for examples in (package / "example_dags", package / "providers/standard/example_dags"):
        if everything and examples.exists():
            litter = shutil.ignore_patterns("__pycache__")
            shutil.copytree(examples, folder, ignore=litter, dirs_exist_ok=True)
        for path in (examples / f"{name}.py" for name in SAMPLE):
            if path.exists():
                shutil.copy(path, folder)
    if everything:
        (folder.parent / "plugins").mkdir()
        imports = (f"from airflow.example_dags.plugins.{it} import *\n" for it in PLUGINS)
        (folder.parent / "plugins/examples.py").write_text("".join(imports))
    for name in ("compared.py", "operators.py"):
        shutil.copy(HERE / "dags" / name, folder)


def reason_not_to_try(dag, left_out):
    if Path(dag["file"]).stem in CALL_OTHER_HOSTS or "kubernetes" in dag["file"]:
        return "calls other hosts"
    if any("Virtualenv" in task["class"] for task in dag.get("tasks", [])):
        return "installs packages"
    return "refused" if dag["id"] in left_out else None


def run_in_millrace(options, dag, scratch, environment):
    said = scratch / f"{dag['id']}.said-here"
    said.mkdir()
    words = [options.millrace, "run", scratch / "dags", "--flow", dag["id"], "--date", DATE]
    words += ["--json", "--var", f"airflow_python={scratch / 'python'}", *IN_MILLRACE]
    ran = subprocess.run(words, env={**environment, "SAID": said}, capture_output=True, text=True)
    run = json.loads(ran.stdout)
    jobs = {job["name"]: STATES.get(job["state"], job["state"]) for job in run.get("jobs", [])}
    # Airflow has nothing like our helper jobs, nor one that stands for all of a task's instances.
    expanded = {name.partition("[")[0] for name in jobs if "[" in name}
    tasks = {name: it for name, it in jobs.items() if " " not in name and name not in expanded}
    files = {path.name: path.read_text() for path in said.iterdir()}
    state = STATES.get(run.get("state"), run.get("state"))
    failed = [f"{it['name']}: {it['why']}" for it in run.get("jobs", []) if it["state"] == "failed"]
    return {"run": state, "tasks": tasks, "said": files}, failed if jobs else [ran.stdout]


def differences(theirs, ours):
    def flat(verdict):
        return {"the run": verdict["run"], **verdict["tasks"]} | {
            f"$SAID/{name}": text for name, text in verdict["said"].items()
        }

    theirs, ours = flat(theirs), flat(ours)
    differing = (name for name in sorted({*theirs, *ours}) if theirs.get(name) != ours.get(name))
    return [f"{it}: Airflow {theirs.get(it)!r}, Millrace {ours.get(it)!r}" for it in differing]


def ask_airflow(options, dags, export, scratch, environment):
    cache = options.venv.parent / f"airflow-verdicts-{export['airflow']}"
    cache.mkdir(exist_ok=True)
    files = {}
    for dag in dags:
        inputs = json.dumps([export["files"][dag["file"]], DATE, IN_AIRFLOW]).encode()
        files[dag["id"]] = cache / f"{dag['id']}-{hashlib.sha256(inputs).hexdigest()[:16]}.json"
    missing = [f"{dag}={file}" for dag, file in files.items() if not file.exists()]
    if missing:
        words = [options.venv / "bin/python", HERE / "oracle.py", "test", DATE, *missing]
        with open(scratch / "oracle.log", "w") as log:
            subprocess.run(words, env=environment | IN_AIRFLOW, stdout=log, stderr=log)
        if not all(file.exists() for file in files.values()):
            sys.exit((scratch / "oracle.log").read_text()[-5000:] + "\nAirflow gave no verdict.")
    return {dag: json.loads(file.read_text()) for dag, file in files.items()}


def compare(options, scratch):
    python, folder = options.venv / "bin/python", scratch / "dags"
    environment = {
        name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ
    }
    environment |= SETTINGS | {"AIRFLOW_HOME": str(scratch)}
    gather(options.venv, folder, options.all)
    words = [options.millrace, "export", "airflow", folder, "--python", python, "--skip-refused"]
    exported = subprocess.run(words, env=environment, capture_output=True, text=True)
    if exported.returncode:
        sys.exit(exported.stdout + exported.stderr)
    export = json.loads((folder / "airflow-export.json").read_text())
    chosen = [it for it in export["dags"] if re.search(options.only, it["id"])]
    results = {it["id"]: reason_not_to_try(it, export["left_out"]) for it in chosen}
    dags = [it for it in chosen if results[it["id"]] is None]
    verdicts = ask_airflow(options, dags, export, scratch, environment)
    results |= {dag: UNFINISHED.get(verdict["run"]) for dag, verdict in verdicts.items()}
    dags = [it for it in dags if results[it["id"]] is None]

    warm = [HERE / "warm.py", scratch / "socket"]
    (scratch / "python").write_text(f'#!/bin/sh\nexec "{python}" -S "{warm[0]}" "{warm[1]}" "$@"\n')
    (scratch / "python").chmod(0o755)
    server = subprocess.Popen([python, *warm], env=environment)
    try:
        while not warm[1].exists() and server.poll() is None:
            time.sleep(0.1)
        with ThreadPoolExecutor(4) as pool:
            runs = pool.map(lambda dag: run_in_millrace(options, dag, scratch, environment), dags)
            for dag, (ours, reasons) in zip(dags, runs, strict=True):
                found = differences(verdicts[dag["id"]], ours)
                results[dag["id"]] = "differs" if found else "matches"
                if found:
                    print(f"{dag['id']} differs:", *found, *reasons, sep="\n  ")
    finally:
        server.kill()
        server.wait()

    for whose, is_ours in (("Airflow's examples", False), ("Our DAGs", True)):
        ids = [it["id"] for it in chosen if (it["file"] == "compared.py") == is_ours]
        print(f"{whose}, on Airflow {export['airflow']}: {len(ids)}")
        for result in sorted({results[it] for it in ids}):
            alike = [it for it in ids if results[it] == result]
            print(f"  {result}: {len(alike)} ({', '.join(alike)})")
    both_fail = [it["id"] for it in dags if verdicts[it["id"]]["run"] == "failed"]
    print("Runs that fail in Airflow:", both_fail)
    print("Files that Airflow cannot load:", [it["file"] for it in export["broken"]])
    must_match = [results[it["id"]] for it in chosen if it["file"] == "compared.py"]
    must_match += [results[it] for it in SAMPLE if it in results]
    is_sound = "matches" in results.values() and all(it == "matches" for it in must_match)
    return 0 if is_sound and "differs" not in results.values() else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millrace", type=Path, help="the binary")
    parser.add_argument("venv", type=Path, help="a virtual environment with Airflow")
    parser.add_argument("--all", action="store_true", help="every example, and not a sample")
    parser.add_argument("--only", default="", help="a regular expression for DAG ids")
    with tempfile.TemporaryDirectory() as made:
        sys.exit(compare(parser.parse_args(), Path(made).resolve()))
