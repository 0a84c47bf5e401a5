"""In Airflow, the command depends on the day on which its task runs."""

from datetime import date

from operators import DAG, Bash, Empty

with DAG("clock", schedule=None):
    mode = "changes" if date.today().year > 2000 else "full"
    Empty(task_id="start") >> Bash(task_id="load", bash_command=f"load {mode}")
