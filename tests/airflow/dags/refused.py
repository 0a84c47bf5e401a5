"""What Millrace cannot honour, or must not write down."""

from datetime import timedelta

from operators import DAG, Bash, Empty, Variable, core, standard, task

with DAG("looks_back", schedule=None):

    @task
    def since(prev_start_date_success=None):
        return prev_start_date_success

    since()
    Empty(task_id="waits", wait_for_downstream=True)

with DAG("calls_a_refused_one", schedule=None):
    trigger = standard("operators.trigger_dagrun", "TriggerDagRunOperator")
    trigger(task_id="call", trigger_dag_id="looks_back")

with DAG("mapped_group", schedule=None):

    @core("airflow.decorators", "task_group")
    def each(table):
        Empty(task_id="load")

    each.expand(table=["a", "b"])

with DAG("secretive", schedule=None, dagrun_timeout=timedelta(hours=1)):
    Bash(task_id="read", bash_command=f"login {Variable.get('db_password', 'not set')}")
    Bash(task_id="spelt_out", bash_command="login", env={"API_TOKEN": "in-the-source"})
