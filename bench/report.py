"""Timing, and the tables that come of it."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
MANUAL = REPOSITORY / "docs/performance.md"


@dataclass
class Table:
    name: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]

    @staticmethod
    def of_columns(name: str, corner: str, columns: Mapping[str, Mapping[str, str]]) -> Table:
        labels = dict.fromkeys(label for column in columns.values() for label in column)
        rows = [[label, *(it.get(label, "") for it in columns.values())] for label in labels]
        return Table(name, [corner, *columns], rows)

    def __str__(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in [self.head, *self.rows]]
        return "\n".join([lines[0], "|---" * len(self.head) + "|", *lines[1:]])


def put_in_manual(table: Table) -> None:
    """Replaces the table that follows the comment with its name."""
    mark = f"<!-- {table.name} -->\n"
    old = re.escape(mark) + r"(\n(\|.*\n)+)?"
    text, found = re.subn(old, lambda _: f"{mark}\n{table}\n", MANUAL.read_text())
    if not found:
        raise RuntimeError(f"{MANUAL} has no {mark.strip()}")
    MANUAL.write_text(text)


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The median."""
    samples = []
    for _ in range(repeat):
        began = time.perf_counter()
        work()
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def percentile(samples: Sequence[float], percent: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1]


def figure(value: float) -> str:
    """To about three digits."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ms(duration: float) -> str:
    return figure(duration * 1000)


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}, missed**"


def spread(samples: Sequence[float]) -> str:
    return f"{ms(statistics.median(samples))}, {ms(percentile(samples, 99))}"
