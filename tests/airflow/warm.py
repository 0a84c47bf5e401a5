"""Stands in for an agent's Python, with Airflow already imported: each job is a fork of one server.

`warm.py SOCKET` is the server, and `warm.py SOCKET ARGUMENT...` runs a job in it.
"""

import json
import os
import socket
import sys


def call(address, arguments):
    # The job's private files are named by this process's descriptors.
    own = {"/dev/fd/": f"/proc/{os.getpid()}/fd/", "/proc/self/": f"/proc/{os.getpid()}/"}
    environment = dict(os.environ)
    for name in ("JOB_PROP_FILE", "MILLRACE_OUTPUT"):
        for start, whole in own.items():
            environment[name] = environment[name].replace(start, whole)
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [1, 2])
        server.sendall(json.dumps([arguments, os.getcwd(), environment]).encode() + b"\n")
        return next(iter(server.recv(1)), 1)


def serve(address):
    import gc
    import importlib
    import random
    import signal

    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = "sqlite:////dev/null/airflow.db"
    is_2 = importlib.import_module("airflow").__version__.startswith("2.")
    old = ["models.dagbag", "operators.python", "operators.bash", "macros", "secrets.metastore"]
    new = ["dag_processing.dagbag", "sdk.execution_time.task_runner", "sdk.serde"]
    new += ["sdk.execution_time.supervisor", "providers.standard.decorators.python"]
    for module in old if is_2 else new:
        importlib.import_module(f"airflow.{module}")
    assert importlib.import_module("airflow.decorators" if is_2 else "airflow.sdk").task.bash
    # Some examples branch by chance.
    random.choice = lambda options: options[0]
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    while True:
        client, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            client.send(bytes([run(client)]))
            os._exit(0)
        client.close()


def run(client):
    import runpy
    import traceback

    _, streams, *_ = socket.recv_fds(client, 1, 2)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
    sys.argv, folder, environment = json.loads(client.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    try:
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
    except SystemExit as end:
        return end.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
    return 1


if __name__ == "__main__":
    sys.exit(call(sys.argv[1], sys.argv[2:]) if sys.argv[2:] else serve(sys.argv[1]))
