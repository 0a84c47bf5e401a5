"""Run by both Airflow and Millrace, which must agree on each state and on all in $SAID."""

import os
import sys
import time
from datetime import datetime, timedelta

import pendulum
from airflow.exceptions import AirflowFailException, AirflowSkipException
from operators import DAG, IS_2, Bash, Empty, Variable, core, standard, task

START = pendulum.datetime(2026, 1, 1, tz="Asia/Shanghai")
MACROS = """
{{ ds }} {{ ds_nodash }} {{ ts }} {{ ts_nodash }} {{ ts_nodash_with_tz }} {{ logical_date }}
{{ data_interval_start }} {{ data_interval_end | ds }} {{ task_instance_key_str }}
{{ macros.ds_add(ds, -40) }} {{ macros.ds_format(ds, '%Y-%m-%d', '%d %b %y') }} {{ ds[:7] }}
{{ (logical_date - macros.timedelta(hours=5, minutes=1)).strftime('%Y/%m/%d %H:%M') }}
{{ logical_date.subtract(months=1).start_of('month').isoformat() }} {{ logical_date.day }}
{{ ds.replace('-', '.') }} {{ dag.dag_id }} {{ params.text }} {{ params.flag }} {{ params.count }}
{{ dag_run.conf.get('absent') }} {{ var.value.region }} {{ var.value.get('absent', 7) }}
""" + ("{{ yesterday_ds_nodash }} {{ execution_date }}" if IS_2 else "")


def say(name, *values):
    with open(os.path.join(os.environ["SAID"], name), "a") as file:
        print(*values, file=file)


PARAMS = {"text": "two words", "flag": True, "count": 3}
with DAG("macros", schedule="30 2 * * *", start_date=START, params=PARAMS):
    Bash(task_id="native", bash_command=f"cat > $SAID/native <<'END'\n{MACROS}\nEND")
    Bash(task_id="jinja", bash_command=f"{{# Jinja only #}}echo '{MACROS}' > $SAID/jinja")
    Bash(task_id="split", bash_command="printf '[%s]' {{ params.text }} $(ls) > $SAID/split")

with DAG("rules", schedule=None):
    passes = Bash(task_id="passes", bash_command="false; false | true")
    fails = Bash(task_id="fails", bash_command="exit 3")
    skips = Bash(task_id="skips", bash_command="exit 99")
    for rule in ("all_done", "one_success", "one_failed", "none_failed", "none_skipped"):
        [passes, fails] >> Empty(task_id=f"{rule}_after_failure", trigger_rule=rule)
        [passes, skips] >> Empty(task_id=f"{rule}_after_skip", trigger_rule=rule)

with DAG("setups", schedule=None):
    for name, statuses in {"sound": [0], "failed": [1], "skipped": [99], "half": [0, 1]}.items():
        setups = [Bash(task_id=f"{name}_{it}", bash_command=f"exit {it}") for it in statuses]
        work = Bash(task_id=f"{name}_work", bash_command="false")
        anyway = Empty(task_id=f"{name}_anyway", trigger_rule="all_done")
        teardown = Bash(task_id=f"{name}_teardown", bash_command="true")
        setups >> work >> anyway >> teardown.as_teardown(setups=setups)

with DAG("failing_teardown", schedule=None):
    Empty(task_id="work") >> Bash(task_id="teardown", bash_command="false").as_teardown()

with DAG("branches", schedule=None):

    @task.branch
    def choose():
        return "left"

    @task.short_circuit
    def stop():
        return False

    chosen, left, right = choose(), Empty(task_id="left"), Empty(task_id="right")
    chosen >> [left, right] >> Empty(task_id="join", trigger_rule="none_failed_min_one_success")
    chosen >> Empty(task_id="whatever_its_rule", trigger_rule="all_done")
    [chosen, left] >> Empty(task_id="also_after_left")
    stop() >> Empty(task_id="near") >> Empty(task_id="far", trigger_rule="all_done")

with DAG("values", schedule=None):

    @task(multiple_outputs=True)
    def extract(ti=None):
        ti.xcom_push("when", datetime(2026, 1, 2, tzinfo=pendulum.UTC))
        ti.xcom_push("rows", [(1, "a")])
        return {"name": "表 = a\\b\nalright", "large": "x" * 100_000}

    @task
    def double(number, by):
        if number == 2:
            raise AirflowSkipException
        return number * by

    @task(trigger_rule="none_failed")
    def total(numbers, large, ti=None):
        when, line = ti.xcom_pull("extract", key="when"), ti.xcom_pull(task_ids="bash")
        say("total", list(numbers), len(large), when.year, line, ti.xcom_pull(task_ids="absent"))
        say("rows", ti.xcom_pull("extract", key="rows"))
        say("lines", len(ti.xcom_pull("long_line")), ti.xcom_pull("secret_line"))

    @task
    def settings():
        connection = core("airflow.hooks.base", "BaseHook").get_connection("shop")
        os.write(1, f"logging in with {connection.password}\n".encode())
        say("settings", Variable.get("region"), Variable.get("unset", "none"), connection.password)

    @task(retries=3, on_failure_callback=lambda context: say("failure", context["ti"].try_number))
    def hopeless():
        raise AirflowFailException

    extracted = extract()
    bash = Bash(
        task_id="bash",
        bash_command="echo first; echo \"{{ ti.xcom_pull(task_ids='extract', key='name') }}\"",
    )
    extracted >> bash
    Bash(task_id="long_line", bash_command="printf '%099999d \\n' 0") >> bash
    Bash(task_id="secret_line", bash_command="echo {{ var.value.api_token }}") >> bash
    settings()
    hopeless()

    @task.external_python(python=sys.executable)
    def numbers():
        return [1, 2, 3]

    doubled = double.expand(number=numbers(), by=[2, 10])
    bash >> total(doubled, extracted["large"])
    doubled >> Empty(task_id="after_a_skipped_instance")

with DAG("waits", schedule=None):
    Trigger = standard("triggers.temporal", "TimeDeltaTrigger")

    class Deferring(core("airflow.models", "BaseOperator")):
        def execute(self, context):
            self.defer(trigger=Trigger(timedelta(0)), method_name="resumed")

        def resumed(self, context, event):
            say("resumed", context["ds"])

    @task(
        execution_timeout=timedelta(seconds=1),
        on_failure_callback=lambda context: say("slow", type(context["exception"]).__name__),
    )
    def slow(ti=None):
        ti.xcom_push("folder", "bin")
        time.sleep(60)

    # A failed task keeps what it has pushed, and a key that it lacks gives `None`.
    folder, absent = (f"{{{{ ti.xcom_pull('slow', key='{it}') }}}}" for it in ("folder", "no"))
    slow() >> standard("sensors.filesystem", "FileSensor")(
        task_id="after_a_failure",
        filepath=f"/{folder}/s[h{absent}]",
        timeout=0,
        trigger_rule="all_done",
    )
    Deferring(task_id="defers")
    standard("sensors.python", "PythonSensor")(
        task_id="gives_up", python_callable=lambda: False, timeout=0, soft_fail=True
    )
