"""Tasks that are made from what the file reads as Airflow loads it."""

import base64
import json
import os
from datetime import timedelta
from pathlib import Path

import pendulum
from operators import DAG, IS_2, Bash, Variable, standard

with DAG("loaded", schedule=None, start_date=pendulum.today("UTC").replace(2026, 1, 1)):
    for table in json.loads((Path(__file__).parent / "tables.json").read_text()):
        Bash(task_id=table, bash_command=f"load {table} {Variable.get('bucket', 'scratch')}")
    encoded = base64.b64encode(Variable.get("db_password", "none").encode()).decode()
    Bash(task_id="encoded", bash_command=f"login {encoded}")
    Bash(task_id="from_environment", bash_command=f"post {os.getenv('PAGER_HOOK', 'nowhere')}")
    Bash(task_id="whole_environment", bash_command="true", env={**os.environ})
    Bash(task_id="spliced", bash_command="{% if params.day %}load {{ params.day }}{% endif %}")
    Bash(task_id="defaulted", bash_command=f"echo {Variable.get('never_set', 'default')}")
    standard("sensors.time_delta", "TimeDeltaSensor")(
        task_id="later", delta=timedelta(minutes=5) if IS_2 else 5
    )
