"""A suite's means and intervals as tables for a paper, in Markdown and in LaTeX that needs no package."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from testbed.reports.aggregates import Summary
from testbed.reports.intervals import LEVEL, Estimate, estimate
from testbed.reports.suite_record import SUITE_MEASURES, Result
from testbed.reports.tables import MOST_ROWS, Block, markdown

GROUPS = {
    "Following": {"passed": "Pass rate", "follow.following": "Following", "follow.range_rmse_m": "Range RMSE (m)"},
    "Tracking": {"tracking.auc": "AUC", "latency_aware.auc": "AUC, delayed", "compensated.auc": "AUC, compensated"},
}
COLUMNS = 3  # of scores, which with their intervals fill a page's width
IN_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "³": r"\textsuperscript{3}",
}


def markdown_tables(summary: Summary) -> str:
    return markdown(summary.record.name, _method(summary), _tables(summary))


def latex_tables(summary: Summary) -> str:
    lines = []
    for table in _tables(summary):
        # The braces keep a row that starts with [ or * from being read as part of the line break before it.
        heading, *rows = (
            f"  {{{_escaped(first)}}} & {' & '.join(map(_escaped, rest))} \\\\"
            for first, *rest in (table.headings, *table.rows)
        )
        caption = _escaped(f"{table.title} in {summary.record.name}. {_method(summary)}")
        lines += [r"\begin{table}[htbp]", r"\footnotesize", f"\\caption{{{caption}}}"]
        lines += [r"\makebox[\linewidth]{%"]  # centred even if it is wider than the text
        lines += [f"\\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}", r"  \hline", heading, r"  \hline"]
        lines += [*rows, r"  \hline", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def _method(summary: Summary) -> str:
    record = summary.record
    broken = sum(run.broken for run in record.runs)
    return (
        f"Mean and {LEVEL:.0%} interval over n seeds: Clopper-Pearson for rates of outcomes, and Student's otherwise."
        + f" {broken} of {len(record.runs)} runs gave no result, and count as not passed." * bool(broken)
    )


def _tables(summary: Summary) -> Iterator[Block]:
    """A row for each case, and then for each system over all of its cases."""
    record, runs = summary.record, summary.record.by_case()
    rows, by_system = {case.name: runs[case.name] for case in record.cases}, defaultdict[str, list[Result]](list)
    for case in record.cases:
        by_system[case.system] += runs[case.name]
    if len(by_system) < len(rows):
        rows |= {f"All cases, {system}": each for system, each in by_system.items()}
    seeds = {row: len({run.seed for run in each}) for row, each in rows.items()}
    usual = {name for group in GROUPS.values() for name in group}
    checked = {name: _title(name) for bound in record.bounds if (name := bound.measure) not in usual}
    for title, group in (GROUPS | {"Checked scores": checked}).items():
        found = {name: {row: estimate(each, name) for row, each in rows.items()} for name in group}
        names, labels = [name for name in group if any(found[name].values())], list(rows)
        for left, top in product(range(0, len(names), COLUMNS), range(0, len(labels), MOST_ROWS)):
            shown = names[left : left + COLUMNS]
            cells = [
                [row, str(seeds[row]), *(_cell(found[n][row], n, seeds[row]) for n in shown)]
                for row in labels[top : top + MOST_ROWS]
            ]
            yield Block(title + ", continued" * bool(left or top), ("Case", "n", *map(group.__getitem__, shown)), cells)


def _title(name: str) -> str:
    scale = SUITE_MEASURES[name]
    return scale.title + f" ({scale.unit})" * bool(scale.unit)


def _cell(found: Estimate | None, name: str, seeds: int) -> str:
    if not found or math.isinf(found.mean):
        return "never" if found else "n/a"
    places = 2 if name == "passed" else SUITE_MEASURES[name].decimals or 2
    interval = "" if found.low is None else f" ({found.low:.{places}f}, {found.high:.{places}f})"
    return f"{found.mean:.{places}f}{interval}" + f", n = {found.seeds}" * (found.seeds < seeds)


def _escaped(text: str) -> str:
    return re.sub(r"(?<=-)(?=-)", "{}", " ".join(text.split()).translate(str.maketrans(IN_LATEX)))
