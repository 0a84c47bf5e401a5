"""Written by `millrace export airflow`. It exports DAGs, and runs their Python tasks."""

from __future__ import annotations

import sys


def main(arguments: list[str]) -> int:
    # Our own bytecode would end up in the user's project.
    was, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from millrace_airflow import export, runner

    sys.dont_write_bytecode = was
    return export.main(arguments[1:]) if arguments[0] == "export" else runner.main(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
