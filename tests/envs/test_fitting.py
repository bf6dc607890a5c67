import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from testbed.cli.fit import fit
from testbed.core.errors import BadInputError
from testbed.envs.surrogate.tracker_model import load_tracker_model
from testbed.loop.run import run_scenario
from testbed.scenario.loading import load_scenario


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    settings = {"duration_s": 0.5, "world.size_m": 250, "world.traffic": 0, "autopilot.link": "direct"}
    scenario = load_scenario("day_chase", tracker="truth", settings=settings)
    return run_scenario(scenario, tmp_path_factory.mktemp("run"), video=False, pictures=False)


def test_a_fit_finds_the_errors_that_were_put_in(stored, tmp_path):
    """Five minutes, with a dropout of 1 s and a loss of 2 s in every 30 s."""
    count, rng, folder = 9000, np.random.default_rng(0), shutil.copytree(stored, tmp_path / "runs" / "one")
    frames = pd.read_csv(folder / "frames.csv").iloc[[1] * count].reset_index(drop=True)
    frames["frame"], frames["t_s"], kept = frames.index, frames.index / 30, np.exp(-1 / 30)
    drift = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(0, 0.04, count))
    frames["box_left"] += np.sqrt(frames.truth_width * frames.truth_height) * (drift + rng.normal(0.1, 0.02, count))
    frames.loc[frames.index % 900 // 30 == 5, ["box_left", "box_top", "box_width", "box_height"]] = np.nan
    frames.loc[frames.index % 900 // 60 == 9, "box_left"] += 200
    frames.to_csv(folder / "frames.csv", index=False, na_rep="nan")
    fit([tmp_path / "runs"], tmp_path / "model.json")
    model = load_tracker_model(tmp_path / "model.json")
    assert (model.bias[0], model.jitter[0], model.drift[0]) == pytest.approx((0.1, 0.02, 0.04), rel=0.15)
    assert (model.drift_s, model.jitter[1], model.latency_ms) == pytest.approx((1, 0, 30), abs=0.3)
    assert (model.dropouts.per_s, model.losses.per_s) == pytest.approx((1 / 27, 1 / 27), rel=0.01)
    assert (model.dropouts.lasts_s[10], model.losses.lasts_s[10]) == (1, 2)
    with pytest.raises(BadInputError, match="never overwrites"):
        fit([folder], tmp_path / "model.json")


def test_runs_that_say_too_little_or_are_of_two_trackers_are_refused(stored, tmp_path):
    record = shutil.copytree(stored, tmp_path / "other") / "run.json"
    record.write_text(record.read_text().replace('"truth"', '"kcf"'))
    for runs, said in (
        ([stored], "needs 100"),
        ([stored, record.parent], "kcf, truth"),
        ([tmp_path / "x"], "not a run"),
    ):
        with pytest.raises(BadInputError, match=said):
            fit(runs, tmp_path / "model.json")


def test_a_stored_model_of_format_1_opens():
    model = load_tracker_model(Path(__file__).with_name("format_1") / "tracker_model.json")
    assert (model.frames, model.drift_s, model.dropouts.per_s) == (14392, 3.98969, 0.02854)


def test_other_json_does_not_pass_for_a_perfect_tracker(tmp_path):
    (tmp_path / "empty.json").write_text("{}")
    with pytest.raises(BadInputError, match="lacks"):
        load_tracker_model(tmp_path / "empty.json")
