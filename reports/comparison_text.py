"""A comparison in words, and as files."""

from dataclasses import asdict
from pathlib import Path

from testbed.reports.comparison import MOST_SEEDS_ADVISED, Change, Comparison
from testbed.reports.files import make_folder, write_json, write_text
from testbed.reports.intervals import LEVEL
from testbed.reports.junit import Outcome, junit
from testbed.reports.measures import MEASURES
from testbed.reports.rows import FORMAT
from testbed.reports.tables import Block, listed, markdown


def conclusion(comparison: Comparison) -> str:
    verdict, pairs = comparison.verdict, comparison.pairs
    named = ", ".join(dict.fromkeys(change.measure for change in comparison.changes if change.verdict == verdict))
    if verdict == "failed":
        return f"{comparison.failures[0]}{f' And {more} more.' if (more := len(comparison.failures) - 1) else ''}"
    if verdict == "regressed":
        return f"Worse by more than the margin: {named}."
    if verdict == "too few seeds":
        needs = [change.seeds_needed for change in comparison.changes if change.verdict == verdict]
        count = f"over {MOST_SEEDS_ADVISED:,}" if None in needs else f"about {max(need or 0 for need in needs)}"
        return f"A regression is neither shown nor ruled out for {named}. Fly both sides with {count} seeds."
    if comparison.identical:
        return f"The scores are identical in all {pairs} pairs of runs."
    better = f"Better: {named}. " * (verdict == "improved")
    return f"{better}No score is worse by its margin. A new failure too rare to show in {pairs} runs is not ruled out."


def blocks(comparison: Comparison) -> list[Block]:
    headings = ("measure", "baseline", "candidate", "change", f"{LEVEL:.0%} interval", "margin", "verdict")
    differences = [(each.name, each.baseline, each.candidate, str(each.cases)) for each in comparison.differences]
    rows = {alone: [_cells(each) for each in comparison.changes if bool(each.case) == alone] for alone in (False, True)}
    return [
        Block("The two sides ran under different conditions", ("what", "baseline", "candidate", "cases"), differences),
        Block(f"{comparison.pairs} pairs of runs", headings, rows[False] if comparison.pairs else []),
        Block("Cases that got worse", headings, rows[True]),
        listed("Runs that no longer pass their own checks", comparison.newly_failing),
        listed("Failures", comparison.failures),
    ]


def _cells(change: Change) -> list[str]:
    measure = MEASURES[change.measure]
    difference, low, high = (
        "n/a" if value is None else f"{value:+.{max(measure.decimals, 1)}f}"
        for value in (change.difference, change.low, change.high)
    )
    return [
        f"{change.measure} in {change.case}" if change.case else change.measure,
        measure.show(change.baseline),
        measure.show(change.candidate),
        difference,
        "n/a" if change.low is None else f"{low} to {high}",
        f"{change.margin:g}",
        change.verdict,
    ]


def write_comparison(folder: Path, comparison: Comparison) -> None:
    outcomes = [
        Outcome("scores", cells[0], "failure" * (cells[-1] not in ("unchanged", "improved")), ", ".join(cells[1:]))
        for cells in map(_cells, comparison.changes)
    ]
    outcomes.append(Outcome("runs", "every run", "failure" * bool(comparison.failures), "\n".join(comparison.failures)))
    head = {"format": FORMAT, "verdict": comparison.verdict, "passed": comparison.passed}
    make_folder(folder)
    write_json(folder / "comparison.json", head | asdict(comparison))
    write_text(folder / "comparison.xml", junit("comparison", outcomes))
    heading = f"Comparison: {comparison.verdict}"
    write_text(folder / "comparison.md", markdown(heading, conclusion(comparison), blocks(comparison)))
