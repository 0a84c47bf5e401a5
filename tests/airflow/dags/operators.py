"""The operators of the other files, which Airflow 2 and 3 keep in different places."""

import importlib

import airflow

IS_2 = airflow.__version__.startswith("2.")


def standard(module, name):
    package = "airflow" if IS_2 else "airflow.providers.standard"
    return getattr(importlib.import_module(f"{package}.{module}"), name)


def core(module_in_2, name):
    return getattr(importlib.import_module(module_in_2 if IS_2 else "airflow.sdk"), name)


DAG = core("airflow", "DAG")
Variable = core("airflow.models", "Variable")
task = core("airflow.decorators", "task")
Bash = standard("operators.bash", "BashOperator")
Empty = standard("operators.empty", "EmptyOperator")
