"""The embedded autopilot as a user's own MAVLink program finds it, on the simulated clock."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.globe import to_degrees, to_metres
from testbed.autopilot.offered import OfferedEmbedded
from testbed.autopilot.port import codec
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario

NAN, START = math.nan, (100.0, -50.0)
EXACT = {"position_noise_m": 0, "velocity_noise_mps": 0, "attitude_noise_deg": 0}
POSITION, VELOCITY, WITH_YAW_RATE = 0b110111111000, 0b110111000111, 0b010111000111


class Program:
    """Its vehicle hovers 10 m above START, facing east."""

    def __init__(self, **sections):
        scenario = Scenario.model_validate({"telemetry": EXACT, "camera": {"mount": "gimbal"}} | sections)
        self.drone, self.codec, self.heard = Drone(scenario, np.array(START), math.pi / 2), codec(245, 190), {}
        self.autopilot = OfferedEmbedded(scenario, self.drone)
        self.port = self.autopilot.program
        self.port.transmit = lambda data: self.heard.update({m.get_type(): m for m in self.codec.parse_buffer(data)})
        self.autopilot.launch(10.0)

    def send(self, message):
        self.port.take(message.pack(self.codec))

    def command(self, command, *values):
        self.send(mav.MAVLink_command_long_message(1, 1, command, 0, *[*values, *[NAN] * 7][:7]))
        return self.heard["COMMAND_ACK"].result

    def fly(self, seconds, setpoint=None):
        if setpoint:
            self.send(setpoint)
            assert self.command(mav.MAV_CMD_DO_SET_MODE, 1, 6) == mav.MAV_RESULT_ACCEPTED
        for step in range(round(seconds * 250)):
            if step % 50 == 0:
                self.port.send_state(self.autopilot.telemetry())
                self.send(setpoint) if setpoint else None
            self.port.step()
            self.drone.step(self.autopilot.motors())
        return self.drone.history[-1]


@pytest.fixture
def program():
    made = Program()
    yield made
    made.drone.body.close()


def local(frame, mask, position=(0, 0, 0), velocity=(0, 0, 0), yaw_rate=0.0):
    return mav.MAVLink_set_position_target_local_ned_message(
        0, 1, 1, frame, mask, *position, *velocity, 0, 0, 0, 0, yaw_rate
    )


def test_a_position_is_measured_from_the_take_off(program):
    assert program.fly(8, local(1, POSITION, (0, 6, -13))).position == pytest.approx((100, -44, -13), abs=0.3)
    told, home = program.heard["LOCAL_POSITION_NED"], program.heard["HOME_POSITION"]
    assert (told.x, told.y, told.z, home.x, home.y) == pytest.approx((0, 6, -13, 0, 0), abs=0.3)


@pytest.mark.parametrize("frame", [mav.MAV_FRAME_GLOBAL_INT, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT])
def test_a_global_position_east_and_above(program, frame):
    program.fly(0.1)
    here = program.heard["GLOBAL_POSITION_INT"]
    altitude_m = (here.alt if frame == mav.MAV_FRAME_GLOBAL_INT else here.relative_alt) / 1000 + 3
    goal = mav.MAVLink_set_position_target_global_int_message(
        0, 1, 1, frame, POSITION, here.lat, here.lon + 800, altitude_m, *[0] * 8
    )
    assert program.fly(8, goal).position == pytest.approx((100, -44, -13), abs=0.3)
    assert to_metres(*to_degrees(-3000, 4000)) == pytest.approx((-3000, 4000), abs=1e-3)


def test_body_axes_and_a_yaw_rate(program):
    assert program.fly(3, local(8, VELOCITY, velocity=(2, 1, -1))).velocity == pytest.approx((-1, 2, -1), abs=0.2)
    odometry = program.heard["ODOMETRY"]
    assert (odometry.vx, odometry.vy, odometry.vz) == pytest.approx((2, 1, -1), abs=0.3)
    end = program.fly(2, local(1, WITH_YAW_RATE, yaw_rate=0.3))
    assert to_euler(end.attitude)[2] == pytest.approx(math.pi / 2 + 0.6, abs=0.1)
    assert program.heard["ATTITUDE"].yawspeed == pytest.approx(0.3, abs=0.05)
    assert to_euler(end.gimbal)[2] == pytest.approx(to_euler(end.attitude)[2], abs=0.05)  # it follows the nose


@pytest.mark.parametrize(
    ("setpoint", "named"),
    [
        (local(9, VELOCITY), "MAV_FRAME_BODY_OFFSET_NED"),
        (local(8, POSITION), "leaves an axis out"),
        (local(1, VELOCITY, velocity=(NAN, 0, 0)), "leaves an axis out or NaN"),
        (local(1, 3135), "an acceleration with no velocity"),
        (mav.MAVLink_set_attitude_target_message(0, 1, 1, 7, (1, 0, 0, 0), 0, 0, 0, 0.5), "attitude setpoints"),
    ],
)
def test_a_setpoint_that_it_cannot_fly_is_named(program, setpoint, named):
    with pytest.raises(CouldNotFinishError, match=named):
        program.send(setpoint)


def test_what_else_it_refuses_is_named(program):
    assert program.command(mav.MAV_CMD_DO_SET_MODE, 1, 6) == mav.MAV_RESULT_DENIED
    assert program.command(mav.MAV_CMD_DO_REPOSITION) == mav.MAV_RESULT_UNSUPPORTED
    assert (
        program.command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, mav.MAVLINK_MSG_ID_HIGHRES_IMU, 1e4) == mav.MAV_RESULT_DENIED
    )
    program.send(mav.MAVLink_mission_count_message(1, 1, 3))
    for named in ("before a setpoint", "MAV_CMD_DO_REPOSITION", "HIGHRES_IMU", "MISSION_COUNT"):
        assert named in program.autopilot.describe()["refused"]
    assert "MISSION_COUNT" in program.heard["STATUSTEXT"].text


@pytest.mark.parametrize(("asked_m", "height_m"), [(None, 10), (5, 10), (13, 13)])
def test_arming_and_taking_off_again_leave_the_hover_unless_they_ask_for_more(program, asked_m, height_m):
    if asked_m:
        program.send(mav.MAVLink_param_set_message(1, 1, b"MIS_TAKEOFF_ALT", asked_m, mav.MAV_PARAM_TYPE_REAL32))
    assert program.command(mav.MAV_CMD_COMPONENT_ARM_DISARM, 1) == program.command(mav.MAV_CMD_NAV_TAKEOFF) == 0
    assert program.fly(6).position == pytest.approx((*START, -height_m), abs=0.3) and program.port.mode == "hold"


@pytest.mark.parametrize(
    ("command", "values", "pointing_deg"),
    [
        (mav.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW, (-20, 30, NAN, NAN, mav.GIMBAL_MANAGER_FLAGS_YAW_LOCK), (-20, 30)),
        (mav.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW, (-20, NAN, NAN, 10, 0), (-20, 110)),
        (mav.MAV_CMD_DO_MOUNT_CONTROL, (-60, 0, -30), (-60, 60)),
    ],
)
def test_the_gimbal_is_pointed_from_north_or_from_the_nose(program, command, values, pointing_deg):
    assert program.command(command, *values) == mav.MAV_RESULT_ACCEPTED
    assert np.degrees(to_euler(program.fly(2).gimbal)[1:]) == pytest.approx(pointing_deg, abs=1.5)


def test_a_lost_link_carries_nothing_either_way():
    program = Program(faults=[{"kind": "link_lost", "at_s": 1}])
    program.fly(1.1, setpoint := local(1, VELOCITY, velocity=(1, 0, 0)))
    program.heard.clear()
    for _ in range(6):
        program.send(setpoint)
        program.fly(0.2)
    assert program.port.mode == "hold" and not program.heard
    program.drone.body.close()
