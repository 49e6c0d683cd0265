"""Figures as Markdown."""

import math
from collections.abc import Sequence


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so that a wait without end needs no special care."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def share(outcomes: Sequence[bool]) -> str:
    if not outcomes:
        return "-"
    return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / len(outcomes):.0%})"


def table(title: str, columns: dict[str, dict[str, str]]) -> str:
    labels = next(iter(columns.values()))
    rows = [[title, *columns], ["---"] * (len(columns) + 1)]
    rows += [[label, *(column[label] for column in columns.values())] for label in labels]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def rows(title: str, named: dict[str, dict[str, str]]) -> str:
    """A table with a row, and not a column, for each name."""
    labels = next(iter(named.values()))
    return table(title, {label: {n: row[label] for n, row in named.items()} for label in labels})
