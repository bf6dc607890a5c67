import json

import numpy as np
import pytest

from testbed.batch.suite.plan import Changes, load_plan
from testbed.reports.suite_record import MARGINS, Bound, Case, Result, SuiteRecord

TINY = {"duration_s": 0.6, "camera.width": 96, "camera.height": 72, "camera.fps": 10, "camera.fov_deg": 50}
TINY |= {"world.kind": "field", "world.traffic": 0, "world.size_m": 250, "autopilot.link": "direct"}
USUAL = {name: 0.7 if margin < 0.1 else 6.0 for name, margin in MARGINS.items() if name != "passed"}
USUAL |= {"follow.following": 0.97, "follow.range_rmse_m": 1.5}


@pytest.fixture
def suite_file(tmp_path):
    """Writes a suite of chases that take a fraction of a second each."""

    def write(**sections):
        path = tmp_path / "tiny.yaml"
        settings = TINY | sections.pop("settings", {})
        path.write_text(json.dumps({"scenarios": ["day_chase"], "seeds": 2, "settings": settings} | sections))
        return path

    return write


@pytest.fixture
def plan_of(tmp_path):
    def load(text, **changes):
        (tmp_path / "mine.yaml").write_bytes(text.encode())
        return load_plan(tmp_path / "mine.yaml", Changes(**changes))

    return load


@pytest.fixture
def made_up():
    """Invented scores. `noise` is in margins, and `shift` maps a measure, or a case and one, to a step."""

    def make(seeds=8, cases=("day", "night"), noise=0.0, shift=None, rng=None, bounds=()):
        shift, rng = shift or {}, rng or np.random.default_rng(0)
        record = SuiteRecord(
            format=2,
            name="made_up",
            seeds=list(range(seeds)),
            margins=MARGINS,
            bounds=[Bound(**bound) for bound in bounds],
            cases=[Case(name=name, scenario=name, system="ossl", command=["testbed", "run", name]) for name in cases],
        )
        for case in cases:
            for seed in record.seeds:
                steps = {name: shift.get((case, name), shift.get(name, 0)) for name in USUAL}
                scores = {n: USUAL[n] - 0.02 * (seed % 5) + steps[n] + noise * MARGINS[n] * rng.normal() for n in USUAL}
                scores["follow.success"] = 1.0
                attributes = {"low_light": (10 + seed, 0.5)}
                record.runs.append(
                    Result(case=case, seed=seed, status="completed", passed=True, scores=scores, attributes=attributes)
                )
        return record

    return make
