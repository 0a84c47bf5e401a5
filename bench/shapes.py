"""Flows and projects of any size."""

from __future__ import annotations

import random
from collections.abc import Iterable
from pathlib import Path

from installation import MIB, Json

SANDBOXED: Json = {"type": "echo", "with": {"n": 1}}
PROCESS: Json = {"run": ["/bin/true"]}


def flow(jobs: Json, pool: str = "main", **more: Json) -> Json:
    return {"pool": pool, "jobs": jobs, **more}


def layers(widths: Iterable[int], job: Json = SANDBOXED) -> Json:
    """Each job needs the whole layer before its own."""
    jobs: Json = {}
    previous: list[str] = []
    for width in widths:
        layer = [f"j{len(jobs) + index}" for index in range(width)]
        jobs |= {name: {**job, "needs": previous} for name in layer}
        previous = layer
    return jobs


def chain(size: int) -> Json:
    return layers([1] * size)


def wide(size: int) -> Json:
    return layers([1, size - 2, 1])


def tangled(size: int) -> Json:
    """Each job needs up to three earlier ones, and uses an output of the first."""
    chance = random.Random(size)
    jobs = {}
    for index in range(size):
        needs = [f"j{need}" for need in chance.sample(range(index), min(index, 3))]
        value = f"{{{{ jobs.{needs[0]}.outputs.value }}}}" if needs else "{{ ds }}"
        jobs[f"j{index}"] = {"type": "echo", "needs": needs, "with": {"value": value}}
    return jobs


def mapped(size: int) -> Json:
    """Five jobs, as one may have at most 10,000 items."""
    job = {"type": "echo", "for_each": list(range(size // 5)), "with": {"value": "{{ item }}"}}
    return layers([1] * 5, job)


def nested(size: int) -> Json:
    """Groups of ten groups of ten jobs. The last job fails."""
    inner = {f"g{index}": {"jobs": chain(10)} for index in range(10)}
    failing = {"jobs": {"broken": {"type": "assert", "with": {"that": False}}}}
    jobs = {f"g{index}": {"jobs": inner} for index in range(size // 100)}
    return jobs | {"last": {"jobs": {"inner": failing}}}


def printing(mib: int, is_one_line: bool = False) -> Json:
    """The team's secret `word` is among what is masked."""
    source = "tr -c x x </dev/zero" if is_one_line else "yes 'INFO stage 12 of 40 took 0.35 s'"
    script = f"{source} | head -c {mib * MIB}"
    return {"print": {"run": ["sh", "-c", script], "env": {"WORD": "{{ secrets.word }}"}}}


def azkaban(size: int) -> dict[str, str]:
    needs = {name: ",".join(job["needs"]) for name, job in wide(size).items()}
    needs["main"] = needs.pop(f"j{size - 1}")
    job = "type=command\ncommand=echo ${{azkaban.flow.execid}}\ndependencies={}\n"
    files = {f"{name}.job": job.format(names) for name, names in needs.items()}
    return files | {"useExecutor.properties": "useExecutor=idle\n"}


def oozie(size: int) -> dict[str, str]:
    action = (
        '<action name="j{}"><shell xmlns="uri:oozie:shell-action:0.3"><exec>true</exec></shell>'
        '<ok to="j{}"/><error to="fail"/></action>\n'
    )
    workflow = (
        '<workflow-app xmlns="uri:oozie:workflow:0.5" name="main"><start to="j0"/>\n'
        + "".join(action.format(index, index + 1) for index in range(size))
        + f'<kill name="fail"><message>failed</message></kill><end name="j{size}"/></workflow-app>'
    )
    return {"workflow.xml": workflow, "job.properties": "millrace.pool=idle\n"}


def oozie_coordinator(workflow: Path) -> dict[str, str]:
    coordinator = (
        '<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="daily" timezone="UTC" '
        'frequency="${coord:days(1)}" start="2099-01-01T02:00Z" end="2099-12-31T02:00Z"><action>'
        f"<workflow><app-path>{workflow}</app-path></workflow></action></coordinator-app>"
    )
    return {"coordinator.xml": coordinator}


def oozie_submission(kind: str, folder: Path) -> bytes:
    given = {"user.name": "ada", "millrace.pool": "idle", f"oozie.{kind}.application.path": folder}
    each = (f"<property><name>{k}</name><value>{v}</value></property>" for k, v in given.items())
    return f"<configuration>{''.join(each)}</configuration>".encode()


def airflow(size: int) -> Json:
    """The export of one DAG of Bash tasks."""
    bash = {"class": "BashOperator", "trigger_rule": "all_success", "is_readable": True}
    bash |= {"args": {"bash_command": "echo {{ ds }}"}, "templated": ["bash_command"]}
    tasks = [{"id": name, "upstream": job["needs"], **bash} for name, job in wide(size).items()]
    dag = {"id": "main", "file": "dag.py", "timezone": "UTC", "timetable": {"kind": "none"}}
    export = {"version": 1, "airflow": "3.0.0", "separator": " ", "left_out": [], "broken": []}
    return {"airflow-export.json": export | {"files": {}, "dags": [dag | {"tasks": tasks}]}}


def crontab(size: int) -> dict[str, str]:
    lines = (f"{index % 60} {index % 24} * * * /opt/etl/step{index}.sh\n" for index in range(size))
    return {"crontab": "".join(lines)}
