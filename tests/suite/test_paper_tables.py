import re
from pathlib import Path

from testbed.reports.aggregates import summarise
from testbed.reports.paper_tables import latex_tables, markdown_tables
from testbed.scenario.documents import read_document


def test_both_kinds_give_the_suites_own_intervals(made_up):
    summary = summarise(made_up(noise=1, bounds=[{"measure": "follow.jerk_rms_mps3", "max": 9}]))
    found = summary.scores["night"]["follow.range_rmse_m"]
    for text in (markdown_tables(summary), latex_tables(summary)):
        row = next(line for line in text.splitlines() if "night" in line)
        assert f"{found.mean:.2f} ({found.low:.2f}, {found.high:.2f})" in row
        assert "1.00 (0.63, 1.00)" in row
        assert "All cases, ossl" in text and "Jerk" in text


def test_no_case_is_left_out_and_no_name_is_markup(made_up):
    record = made_up(seeds=2, cases=[r"[a_b] & 5% \input{x}", *map(str, range(40))])
    record.runs[0].status, record.runs[0].passed = "crashed", False
    text = latex_tables(summarise(record))
    assert r"{[a\_b] \& 5\% \textbackslash{}input\{x\}} & 2 & 0.50 (0.01, 0.99) & n/a" in text
    assert len(re.findall(r"^  \{39\} &", text, re.M)) == 2
    assert "1 of 82 runs gave no result" in text


def test_the_citation_is_of_this_version():
    root = Path(__file__).parents[2]
    version = read_document(root / "CITATION.cff")[0]["version"]
    assert f'\nversion = "{version}"' in (root / "pyproject.toml").read_text()
    assert f"\n## {version}\n" in (root / "CHANGELOG.md").read_text(encoding="utf-8")
