import pytest

from testbed.core.errors import BadInputError
from testbed.envs.randomising import USUAL, checked_ranges, draw
from testbed.scenario.loading import load_scenario
from testbed.scenario.rig import rigged

SCENARIOS = [load_scenario("day_chase"), load_scenario("fast_motion")]


def test_a_seed_fixes_a_draw_within_the_ranges():
    ranges = checked_ranges(USUAL | {"world.traffic": (1, 3), "autopilot.parameters.MPC_XY_P": (0, 1)}, SCENARIOS)
    drawn = [draw(SCENARIOS, ranges, seed) for seed in range(30)]
    assert [each.name for each in drawn[:3]] == ["day_chase", "fast_motion", "day_chase"]
    assert {each.world.traffic for each in drawn} == {1, 2, 3}
    assert {each.world.light for each in drawn} == set(USUAL["world.light"])
    assert len({each.camera.latency_ms for each in drawn if 20 <= each.camera.latency_ms <= 200}) == 30
    assert 0 < drawn[0].autopilot.parameters["MPC_XY_P"] < 1
    assert drawn[7] == draw(SCENARIOS, ranges, 7)
    assert drawn[7].airframe == draw(SCENARIOS, USUAL, 7).airframe


def test_the_rig_still_draws_what_is_not_randomised():
    ideal = [load_scenario("day_chase", settings={"rig": "ideal"})]
    for scenarios, ranges in ((SCENARIOS[:1], USUAL), (ideal, {"rig": ["typical"]})):
        errors, usual = (rigged(each).telemetry for each in (draw(scenarios, ranges, 7), draw(SCENARIOS[:1], {}, 7)))
        assert errors.model_copy(update={"latency_ms": usual.latency_ms}).model_dump() == usual.model_dump()


@pytest.mark.parametrize(
    ("ranges", "said"),
    [
        ({"camera.latency": (0, 1)}, "latency_ms"),
        ({"camera.fps.top": (0, 1)}, "no setting"),
        ({"airframe.mass_kg": (1, 99)}, "mass_kg"),
        ({"airframe.mass_kg": (2, 1)}, "lowest, highest"),
        ({"world.light": "night"}, "list"),
        ({"world.light": []}, "list"),
        ({"camera.width": [64]}, "cannot change"),
        ({"tracker": [{"name": "a:B"}]}, "cannot change"),
        ("all", "mapping"),
    ],
)
def test_bad_ranges_are_refused_at_once(ranges, said):
    with pytest.raises(BadInputError, match=said):
        checked_ranges(ranges, SCENARIOS)
