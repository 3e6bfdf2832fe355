"""Checks, and Markdown tables."""

import statistics


class Wrong(Exception):
    """A result is not what it must be, so its figures mean nothing."""


def require(condition, problem):
    if not condition:
        raise Wrong(problem)


def require_equal(**counts):
    require(len(set(counts.values())) == 1, f"these differ: {counts}")


def medians(runs, rounds):
    """Takes what to run by name. Runs take turns, so that a slow minute is shared."""
    results = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {
        name: {figure: statistics.median(each[name][figure] for each in results) for figure in figures}
        for name, figures in results[0].items()
    }


def percentile(values, percent):
    return statistics.quantiles(values, n=100)[percent - 1]


def show(rows, corner=""):
    """Takes each row's figures by column."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(_line([corner, *columns]), "|---" * (1 + len(columns)) + "|", sep="\n")
    for name, row in rows.items():
        print(_line([name, *(_cell(row.get(column, "")) for column in columns)]))
    print(flush=True)


def _cell(value):
    if isinstance(value, float) and value < 10:
        return f"{value:.2f}" if value < 1 else f"{value:.1f}"
    return value if isinstance(value, str) else f"{value:,.0f}"


def _line(cells):
    return "| " + " | ".join(cells) + " |"
