"""Which parameters a real vehicle is refused for. tests/autopilot/test_fly_logic.py has the checks in a flight."""

import math

import pytest

from testbed.controllers.vehicle.preflight import failsafe_problems, pilot_problems

FIT = {"COM_RC_OVERRIDE": 3, "COM_RC_IN_MODE": 3, "COM_RCL_EXCEPT": 0, "COM_OBL_RC_ACT": 5, "COM_OF_LOSS_T": 1}
NEWER = {"COM_RC_OVERRIDE": None, "MAN_OVERRIDE_SPD": 1.0}


def problems(changes, takes_off=False):
    read = (FIT | changes).get
    return [*failsafe_problems(read("COM_OBL_RC_ACT"), read), *pilot_problems(read, True, takes_off)]


@pytest.mark.parametrize(
    "changes", [{}, NEWER, {"COM_RC_OVERRIDE": 2}, {"COM_OBL_RC_ACT": 3}, {"COM_OBL_RC_ACT": 4}, {"COM_RCL_EXCEPT": 3}]
)
def test_what_is_safe_passes(changes):
    assert problems(changes) == []


@pytest.mark.parametrize(
    ("name", "values", "fix"),
    [
        ("COM_RC_OVERRIDE", (0, 1, None), "Set it to 3."),
        ("COM_OBL_RC_ACT", (0, 1, 2, 6, 7, 99), "Set it to 5"),
        ("COM_OF_LOSS_T", (2.5, 60, math.nan, None), "Set it to 1"),
        ("COM_RC_IN_MODE", (4,), "Set it to 3."),
        ("COM_RCL_EXCEPT", (5,), "Set it to 1."),
    ],
)
def test_what_is_not_is_named_with_its_fix(name, values, fix):
    for value in values:
        (problem,) = problems({name: value})
        assert problem.startswith(name) and fix in problem


def test_a_take_off_needs_the_override_in_the_automatic_modes_too():
    assert "Set it to 3" in problems({"COM_RC_OVERRIDE": 2}, takes_off=True)[0]


def test_a_newer_px4_is_told_the_name_that_it_has():
    assert problems(NEWER | {"MAN_OVERRIDE_SPD": -1.0})[0].startswith("MAN_OVERRIDE_SPD is -1")
