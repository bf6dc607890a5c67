import numpy as np
import pytest

from testbed.render.lighting import make_lighting
from testbed.scenario.ranging import DepthSettings
from testbed.scenario.world import WorldSettings
from testbed.sensors.stereo import Stereo


def read(true, light="noon", **settings):
    stereo = Stereo(DepthSettings(**settings), make_lighting(WorldSettings(light=light), 0), np.random.default_rng(0))
    return stereo.read(true)


def wall(metres):
    return np.full((120, 160), metres, np.float32)


@pytest.mark.parametrize("metres", [2, 5, 10, 14])
def test_the_error_grows_with_the_square_of_the_range(metres):
    error = read(wall(metres))[:, 10:] - metres
    assert error.dtype == np.float32
    assert error.std() == pytest.approx(0.2 * (metres / 10) ** 2, rel=0.05)
    assert abs(error.mean()) < 0.1 * error.std()


def test_without_noise_and_holes_it_reads_the_truth_within_its_reach():
    true = np.random.default_rng(1).uniform(0, 25, (120, 160)).astype(np.float32)
    true[0] = np.inf
    expected = np.where((true >= 0.4) & (true <= 20), true, np.nan)
    np.testing.assert_allclose(read(true, noise_m=0, holes=False), expected, rtol=1e-6)


def test_holes_are_at_edges_and_on_thin_things():
    true = wall(12)
    true[:, 60:80], true[:, 120] = 2, 8
    lost = np.isnan(read(true)).mean(0)
    assert lost[57:60].min() == 1  # only one lens sees the wall there
    assert lost[79:81].min() > 0.1 and lost[79:81].max() < 0.5
    assert lost[120] > 0.7
    assert not lost[np.r_[2:55, 62:78, 82:118]].any()


def test_ground_that_is_seen_at_a_glance_has_no_holes():
    true = wall(0) + 1 / np.linspace(1 / 15, 1 / 2, 120, dtype=np.float32)[:, None]
    assert np.isfinite(read(true, noise_m=0)[:, 5:]).all()


def test_it_reaches_less_far_in_the_dark():
    ramp = wall(0) + np.linspace(1, 25, 120, dtype=np.float32)[:, None]
    noon, overcast, dusk, night, unlit = (
        np.nanmax(read(ramp, light)) for light in ("noon", "overcast", "dusk", "night", "unlit")
    )
    assert 20 >= min(noon, overcast) > 19 > dusk > night > 6 >= unlit > 5.5


def test_without_a_projector_it_reads_nothing_in_the_dark():
    stereo = Stereo(
        DepthSettings(dark_range_m=0), make_lighting(WorldSettings(light="unlit"), 0), np.random.default_rng(0)
    )
    assert stereo.reach_m > 0  # the renderer divides by it
    assert np.isnan(stereo.read(wall(1))).all()
