"""Tasks that all become native jobs."""

from datetime import time, timedelta
from pathlib import Path

import pendulum
from airflow.providers.apache.hive.operators.hive import HiveOperator
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.smtp.operators.smtp import EmailOperator
from operators import DAG, IS_2, Bash, standard

START = pendulum.datetime(2026, 1, 1, tz="Asia/Shanghai")
TimeSensor = standard("sensors.time_sensor" if IS_2 else "sensors.time", "TimeSensor")

with DAG("ingest", schedule="0 2 * * *", start_date=START, catchup=False):
    Bash(task_id="orders", bash_command="true")
    Bash(task_id="users", bash_command="true")

with DAG(
    "nightly",
    schedule="30 2 * * *",
    start_date=START,
    catchup=True,
    max_active_runs=1,
    params={"region": "eu"},
    default_args={"owner": "dw", "retries": 2, "email": ["dw@example.com"]},
):
    ingested = standard("sensors.external_task", "ExternalTaskSensor")(
        task_id="ingested",
        external_dag_id="ingest",
        external_task_ids=["orders", "users"],
        execution_delta=timedelta(minutes=30),
        mode="reschedule",
        timeout=6 * 3600,
        execution_timeout=timedelta(minutes=1),
    )
    landed = standard("sensors.filesystem", "FileSensor")(
        task_id="landed", filepath="/landing/{{ ds }}/_SUCCESS", timeout=3600, soft_fail=True
    )
    morning = TimeSensor(
        task_id="morning", target_time=time(7), soft_fail=True, execution_timeout=timedelta(hours=3)
    )
    transform = SparkSubmitOperator(
        task_id="transform",
        application=str(Path(__file__).parent / "etl.jar"),
        java_class="dw.Etl",
        conn_id="cluster",
        executor_memory="8g",
        num_executors=4,
        conf={"spark.sql.shuffle.partitions": 64},
        application_args=["--day", "{{ ds_nodash }}", "{{ params.region }}"],
        pool="spark",
        priority_weight=10,
        depends_on_past=True,
        execution_timeout=timedelta(hours=2),
    )
    load = HiveOperator(task_id="load", hql="sql/load.hql", schema="dw", params={"table": "facts"})
    mail = EmailOperator(
        task_id="mail", to="a@example.com; b@example.com", subject="{{ ds }}", html_content="Done."
    )
    [ingested, landed, morning] >> transform >> load >> mail

with DAG("announce", schedule=None):
    ready = HttpSensor(task_id="ready", endpoint="ready", request_params={"day": "{{ ds }}"})
    post = HttpOperator(
        task_id="post",
        endpoint="loads/{{ ds }}",
        data='{"by": "{{ var.value.team }}"}',
        headers={"X-Key": "{{ var.value.api_token }}"},
    )
    last_line = Bash(
        task_id="last_line",
        bash_command="false; echo first; echo \"got {{ ti.xcom_pull(task_ids='post') }}  \"",
    )
    hand_over = standard("operators.trigger_dagrun", "TriggerDagRunOperator")(
        task_id="hand_over",
        trigger_dag_id="record",
        conf={"said": "{{ ti.xcom_pull(task_ids='last_line') }}", "rows": 3},
        wait_for_completion=True,
    )
    ready >> post >> last_line >> hand_over

with DAG("record", schedule=None):
    Bash(
        task_id="write",
        bash_command="echo {{ dag_run.conf['said'] }} {{ dag_run.conf.get('rows') }} > $SITE/said",
    )

if IS_2:
    with DAG("outer", schedule="@daily", start_date=START):
        with DAG("outer.inner", schedule="@daily", start_date=START) as inner:
            Bash(task_id="work", bash_command="echo {{ dag.dag_id }} {{ ds }} > $SITE/inner")
        standard("operators.subdag", "SubDagOperator")(task_id="inner", subdag=inner)
