from pathlib import Path

from testbed.scenario.reference import pages

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_reference_is_up_to_date():
    assert (DOCS / "scenario-reference.md").read_text(encoding="utf-8") == pages()["scenario-reference.md"]
