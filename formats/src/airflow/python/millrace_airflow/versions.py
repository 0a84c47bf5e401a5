"""Finds Airflow's parts, which move between its versions. Nothing else imports Airflow."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import warnings
from pathlib import Path
from typing import Any


def is_3() -> bool:
    return not version().startswith("2.")


def version() -> str:
    return str(importlib.import_module("airflow").__version__)


def find(*places: str) -> Any:
    """The first of these `module:name`s under `airflow.` that exists, or None."""
    for place in places:
        module, name = place.split(":")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return getattr(importlib.import_module(f"airflow.{module}"), name)
        except (ImportError, AttributeError):
            continue
    return None


def class_names(kind: type) -> list[str]:
    return [base.__name__ for base in kind.__mro__]


def is_airflows(thing: Any) -> bool:
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("airflow.") and ".example_dags." not in module


def is_mapped(task: Any) -> bool:
    return "MappedOperator" in class_names(type(task))


def operator_class(task: Any) -> Any:
    return task.operator_class if is_mapped(task) else type(task)


def load(folder: Path, path: Path) -> Any:
    """The DagBag of `path`, which is `folder` or a file in it."""
    bag = find("dag_processing.dagbag:DagBag", "models.dagbag:DagBag")
    options = {"include_examples": False, "load_op_links": False}
    taken = inspect.signature(bag.__init__).parameters
    if not is_3():
        # These two would ask the database, for nothing that matters here.
        find("operators.subdag:SubDagOperator")._validate_pool = lambda *_, **__: None
        datasets: Any = importlib.import_module("airflow.datasets")
        datasets.expand_alias_to_datasets = lambda *_: []
    # As in Airflow it comes last, so that a DAG's file does not hide a library of its name.
    configured = os.path.realpath(find("settings:DAGS_FOLDER"))
    sys.path[:] = [*(it for it in sys.path if os.path.realpath(it) != configured), str(folder)]
    was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return bag(str(path), **{name: it for name, it in options.items() if name in taken})
    finally:
        sys.dont_write_bytecode = was
