import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.hil.profile import LatencyProfile, read_profile
from testbed.scenario.loading import dump_scenario, load_scenario

PROFILE = {"format": 1, "tracker": "ossl", "init_ms": 200, "track_ms": [10, 11, 12, 50.5] * 5}


def test_replay_is_seeded_and_keeps_the_rhythm():
    profile = LatencyProfile(**PROFILE)
    runs = [tuple(islice(profile.replay(np.random.default_rng(seed)), 101)) for seed in (0, *range(8))]
    assert runs[0] == runs[1]
    assert len(set(runs)) > 1
    for calls in runs:
        assert calls[0] == 200
        assert set(np.diff(np.flatnonzero(np.array(calls) == 50.5))) == {4}


def test_a_stored_profile_of_format_1_opens():
    profile = read_profile(Path(__file__).with_name("format_1_profile.json"))
    assert (profile.tracker, profile.init_ms, len(profile.track_ms), max(profile.track_ms)) == ("ossl", 7.3, 29, 7.88)


def test_the_stored_scenario_outlives_the_file(tmp_path):
    (tmp_path / "orin.json").write_text(json.dumps(PROFILE), encoding="utf-8-sig")
    (tmp_path / "a.yaml").write_text("tracker: {latency_ms: orin.json}")
    scenario = load_scenario(tmp_path / "a.yaml")
    (tmp_path / "orin.json").unlink()
    (tmp_path / "stored.yaml").write_text(dump_scenario(scenario))
    assert load_scenario(tmp_path / "stored.yaml") == scenario
    assert list(scenario.tracker.latency_ms.track_ms) == PROFILE["track_ms"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "there is no file"),
        ("{", "Invalid JSON"),
        (" " * 1_000_001, "larger than the limit"),
        (json.dumps(PROFILE | {"format": 2}), "format"),
        (json.dumps(PROFILE | {"track_ms": []}), "track_ms"),
        (json.dumps(PROFILE | {"track_ms": [-1]}), "track_ms"),
        (json.dumps(PROFILE | {"track_ms": [float("nan")]}), "track_ms"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(tmp_path, text, complaint):
    if text:
        (tmp_path / "p.json").write_text(text)
    with pytest.raises(BadInputError, match=f"tracker.latency_ms needs a latency profile.*{complaint}"):
        load_scenario("day_chase", settings={"tracker.latency_ms": str(tmp_path / "p.json")})


@pytest.mark.parametrize("value", [-1, "soon", True, {"track_ms": [1]}, PROFILE | {"typo": 1}])
def test_any_other_bad_latency_is_a_message(value):
    with pytest.raises(BadInputError, match=r"tracker\.latency_ms"):
        load_scenario("day_chase", settings={"tracker.latency_ms": value})
