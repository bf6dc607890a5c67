"""A comparison in words, and as files."""

from dataclasses import asdict
from pathlib import Path

from testbed.reports.changes import PASSING, Change, gain
from testbed.reports.comparison import Comparison
from testbed.reports.files import sole_use, write_json, write_text
from testbed.reports.intervals import LEVEL
from testbed.reports.junit import Outcome, junit
from testbed.reports.suite_record import FORMAT, SUITE_MEASURES
from testbed.reports.tables import Block, listed, markdown


def word(comparison: Comparison, verdict: str) -> str:
    return verdict.replace("seeds", comparison.unit)


def conclusion(comparison: Comparison) -> str:
    count = len(comparison.judged)
    sentences = [*_findings(comparison), "1 score was judged." if count == 1 else f"{count} scores were judged."]
    if comparison.unjudged:
        sentences.append(f"No pair of runs has {', '.join(comparison.unjudged)}.")
    if any(each.of_test for each in comparison.differences):
        sentences.append("The two sides took different tests.")
    return " ".join(sentences)


def _findings(comparison: Comparison) -> list[str]:
    def named(verdict: str) -> str:
        return ", ".join(dict.fromkeys(change.measure for change in comparison.changes if change.verdict == verdict))

    verdict, pairs = comparison.verdict, comparison.pairs
    lost = [f"Runs that no longer pass: {len(comparison.newly_failing)}."] * bool(comparison.newly_failing)
    if verdict == "failed":
        return [comparison.failures[0], *[f"And {len(comparison.failures) - 1} more."] * (len(comparison.failures) > 1)]
    if verdict == "regressed":
        return [f"Worse by more than the margin: {named(verdict)}.", *lost]
    if verdict == "too few seeds":
        needs = [change.seeds_needed or 0 for change in comparison.changes if change.verdict == verdict]
        count = f"about {max(needs)}" if all(needs) else "more"
        return [
            f"A regression is neither shown nor ruled out for {named(verdict)}. It takes {count} {comparison.unit}."
        ]
    if comparison.identical:
        return [f"The scores are identical in all {pairs} pairs of runs."]
    leads = {"improved": "Better by more than the margin", "worse": "Worse, within the margin", "better": "Better"}
    sentences = [f"{lead}: {named(kind)}." for kind, lead in leads.items() if named(kind)]
    far = {
        pair.title
        for change in comparison.changes
        for pair in change.outliers
        if gain(change.measure, pair.now - pair.was) < 0
    }
    sentences += [f"Far worse, in too few runs to tell from chance: {'; '.join(sorted(far)):.300}."] * bool(far)
    return [
        *sentences,
        *lost,
        f"No score is worse by its margin. A failure too rare to show in {pairs} runs is not ruled out.",
    ]


def blocks(comparison: Comparison) -> list[Block]:
    headings = ("measure", "baseline", "candidate", "change", f"{LEVEL:.0%} interval", "margin", "verdict")
    differences = [(each.name, each.baseline, each.candidate, str(each.cases)) for each in comparison.differences]
    overall = [change for change in comparison.changes if not change.case]
    outliers = [
        (pair.title, change.measure, *(_shown(change.measure, value) for value in (pair.was, pair.now)))
        for change in overall
        for pair in change.outliers
    ]
    return [
        Block("The two sides ran under different conditions", ("what", "baseline", "candidate", "cases"), differences),
        Block(f"{comparison.pairs} pairs of runs", headings, [_cells(comparison, each) for each in overall]),
        Block("Cases that got worse", headings, [_cells(comparison, each) for each in comparison.changes if each.case]),
        Block("Outliers, which count only in part in an interval", ("run", *headings[:3]), outliers),
        listed("Runs that no longer pass their own checks", comparison.newly_failing),
        listed("Failures", comparison.failures),
    ]


def _shown(measure: str, value: float) -> str:
    return SUITE_MEASURES[measure].show(value)


def _cells(comparison: Comparison, change: Change) -> list[str]:
    measure = SUITE_MEASURES[change.measure]
    difference, low, high = (
        "n/a" if value is None else f"{value:+.{max(measure.decimals, 2)}f}"
        for value in (change.difference, change.low, change.high)
    )
    return [
        f"{change.measure} in {change.case}" if change.case else change.measure,
        measure.show(change.baseline),
        measure.show(change.candidate),
        difference,
        "n/a" if change.low is None else f"{low} to {high}",
        f"{change.margin:g}",
        word(comparison, change.verdict),
    ]


def write_comparison(folder: Path, comparison: Comparison) -> None:
    outcomes = []
    for change in comparison.changes:
        name, *cells = _cells(comparison, change)
        outcomes.append(Outcome("scores", name, "failure" * (change.verdict not in PASSING), ", ".join(cells)))
    outcomes.append(Outcome("runs", "every run", "failure" * bool(comparison.failures), "\n".join(comparison.failures)))
    head = {"format": FORMAT, "verdict": comparison.verdict, "passed": comparison.passed}
    heading = f"Comparison: {word(comparison, comparison.verdict)}"
    with sole_use(folder):
        write_json(folder / "comparison.json", head | asdict(comparison))
        write_text(folder / "comparison.xml", junit("comparison", outcomes))
        write_text(folder / "comparison.md", markdown(heading, conclusion(comparison), blocks(comparison)))
