"""The real MAVSDK over UDP against a vehicle on wall time: a test for each way in which MAVSDK misleads."""

import itertools
import math
import signal
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mav

from testbed.controllers.types import Setpoint
from testbed.controllers.vehicle import link as link_module
from testbed.controllers.vehicle.clock import patience
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import to_euler

ARM, SET_MODE = mav.MAV_CMD_COMPONENT_ARM_DISARM, mav.MAV_CMD_DO_SET_MODE
FORWARD = Setpoint((2.0, 0.0, 0.0))


@pytest.fixture
def connect():
    with ExitStack() as parts:

        def made(to, **options):
            link = parts.enter_context(closing(MavsdkLink(to.address, **options)))
            link.find_vehicle()
            link.wait_until(lambda: link.modes, "a mode")
            return link

        yield made


def test_a_bad_address_is_bad_input_though_mavsdk_raises_nothing():
    with pytest.raises(BadInputError, match="cannot use the address 'nonsense'"):
        MavsdkLink("nonsense")


@pytest.mark.parametrize("hold_is_denied", [True, False])
def test_it_never_arms_from_return_mode_which_can_crash_mavsdk(vehicle, connect, hold_is_denied):
    it = vehicle()
    it.commander.set_mode("return")
    link = connect(it)
    if hold_is_denied:
        it.port.denied.add(SET_MODE)
        with pytest.raises(CouldNotFinishError, match="refused to hold"):
            link.launch(2)
        assert not it.commanded(ARM)
    else:
        link.launch(2)
        assert [m.command for m in it.commanded(SET_MODE, ARM)][:2] == [SET_MODE, ARM]
        assert it.commander.armed


def test_healthy_is_not_armable(vehicle, connect, monkeypatch):
    it = vehicle()
    it.port.armable = False
    link = connect(it)
    link.wait_until(link._telemetry.health_all_ok, "health")
    monkeypatch.setattr(link_module, "PATIENCE_S", 0.3)
    with pytest.raises(CouldNotFinishError, match="armable"):
        link.launch(2)
    assert not it.commanded(ARM)


def test_commands_and_telemetry_go_on_together_and_no_mode_is_missed(vehicle, connect, eventually):
    it = vehicle(flying=3)
    link = connect(it)
    for mode in ("land", "hold", "return"):
        it.commander.set_mode(mode)
        it.port.send_status()
    eventually(lambda: link.mode == "return_to_launch")
    link.hold()
    assert link.modes == ["hold", "land", "hold", "return_to_launch", "hold"]
    wanted_s = it.drone.t_us / 1e6 + 0.2
    assert link.state(wanted_s).t_s > wanted_s - 1e-3


@pytest.mark.parametrize("watchdog_s", [0.5, None])
def test_only_the_watchdog_stops_a_vehicle_whose_controller_is_silent(vehicle, connect, eventually, watchdog_s):
    it = vehicle(flying=3)
    it.commander.set_parameter("COM_OF_LOSS_T", 60)
    link = connect(it, watchdog_s=watchdog_s)
    link.start_offboard()
    link.send(FORWARD)
    eventually(lambda: FORWARD in it.setpoints)
    sent = len(it.setpoints)
    eventually(lambda: len(it.setpoints) > sent + 25)
    assert it.setpoints[-1] == (Setpoint() if watchdog_s else FORWARD)
    assert it.commander.mode == "offboard"


def test_closing_commands_nothing_and_leaves_the_failsafe_to_act(vehicle, connect, eventually):
    it = vehicle(flying=3)
    link = connect(it)
    link.start_offboard()
    commanded = len(it.commanded(SET_MODE))
    link.close()
    eventually(lambda: it.commander.mode == "hold")
    assert len(it.commanded(SET_MODE)) == commanded


def test_offboard_is_judged_by_the_mode_and_starts_after_mavsdk_forgot_its_setpoint(vehicle, connect, eventually):
    it = vehicle(flying=3)
    link = connect(it, watchdog_s=None)
    link.send(FORWARD)
    assert link._offboard.is_active()
    assert link.mode == "hold"
    eventually(lambda: not link._offboard.is_active())
    link.start_offboard()
    assert it.commander.mode == link.mode == "offboard"


@pytest.mark.parametrize("setpoint", [Setpoint((math.nan, 0, 0)), Setpoint(frame="ned", down_m=math.inf)])
def test_a_setpoint_that_is_not_finite_is_not_sent(vehicle, connect, setpoint):
    with pytest.raises(CouldNotFinishError, match="not finite"):
        connect(vehicle()).send(setpoint)


def test_a_velocity_of_zero_before_any_position_is_not_believed(vehicle, connect):
    it = vehicle()
    it.sends = {"status"}
    link = connect(it)
    it.port._send(mav.MAVLink_attitude_quaternion_message(100, 1, 0, 0, 0, 0, 0, 0))
    with pytest.raises(CouldNotFinishError, match="not its local position"):
        link.state()


def test_landed_is_not_believed_before_the_vehicle_says_so(vehicle, connect, eventually):
    it = vehicle(flying=3)
    it.port.withheld.add("EXTENDED_SYS_STATE")
    link = connect(it)
    assert link.in_air is None
    it.port.withheld.clear()
    eventually(lambda: link.in_air)


def test_states_and_heights_are_measured_from_home(vehicle, connect, eventually):
    it = vehicle(flying=3)
    link = connect(it)
    link.measure_from_home()
    assert np.allclose(link.state().position, (0, 0, -3), atol=0.2)
    link.send(Setpoint(frame="ned", down_m=-7.0))
    eventually(lambda: it.setpoints)
    assert it.setpoints[0].down_m == pytest.approx(-7 - it.LOCAL_ORIGIN[2], abs=0.1)


def test_the_origin_follows_home_as_px4_resets_and_corrects_it(vehicle, connect, eventually):
    it = vehicle()
    (link := connect(it)).measure_from_home()
    resting = link.state().position

    def reads(expected):
        eventually(lambda: np.allclose(link.state().position, expected, atol=0.05))

    it.commander.error[0, :3] = drift = 6, -2, 1.5
    reads(resting + drift)
    it.commander.arm(True)
    reads((0, 0, 0))


def test_in_flight_only_a_correction_of_home_moves_the_origin(vehicle, connect, eventually):
    it = vehicle(flying=3)
    (link := connect(it)).measure_from_home()
    origin = link.origin
    for moved, expected in (((0, 0, 1.2), (0, 0, -1.2)), ((80, 0, -9), (0, 0, -1.2)), ((0, 0, 1), (0, 0, -2.2))):
        home, it.commander.home = link._home, it.commander.home + moved
        eventually(lambda: link.state() and link._home.absolute_altitude_m != home.absolute_altitude_m)  # noqa: B023
        assert link.origin - origin == pytest.approx(expected, abs=0.02)


def test_the_pilots_link_and_a_failsafe_are_seen_though_mavsdk_tells_neither(vehicle, connect, eventually):
    it = vehicle(flying=3)
    (link := connect(it)).request_rates(50)
    link.start_monitor(50)
    eventually(lambda: link.monitor.has_pilot)
    assert not link.monitor.failsafe
    it.commander.has_pilot = False
    it.commander.breach_geofence()
    eventually(lambda: link.monitor.failsafe and not link.monitor.has_pilot)
    assert link.modes == ["hold"] and link._telemetry.rc_status().is_available


def test_the_gimbal_itself_is_asked_for_its_rate_and_its_yaw_is_turned_to_north(vehicle, eventually):
    it = vehicle(flying=3, gimbal=True)
    it.commander.set_parameter("COM_OF_LOSS_T", 60)
    it.commander.set_offboard(Setpoint(frame="ned", yaw=1.0, gimbal=(-0.5, 1.4)))
    it.commander.set_mode("offboard")
    with closing(MavsdkLink(it.address)) as link:
        link.find_vehicle(gimbal=True)
        link.request_rates(50)
        link.start_monitor(50)
        eventually(lambda: it.port.device.rate_hz == 50 and link.monitor.counts["gimbal"] > 5)
        eventually(lambda: abs(link.state().yaw - 1) < 0.02)
        eventually(lambda: np.allclose(to_euler(link.state().gimbal), (0, -0.5, 1.4), atol=0.02))


def test_a_gimbal_that_is_not_forwarded_is_named_with_the_fix(vehicle, monkeypatch):
    it = vehicle(gimbal=True)
    it.port.forwards = False
    with closing(MavsdkLink(it.address)) as link:
        link.find_vehicle()
        monkeypatch.setattr(link_module, "PATIENCE_S", 1.0)
        with pytest.raises(CouldNotFinishError, match="MAV_n_FORWARD 1"):
            link.find_vehicle(gimbal=True)


def test_the_mode_is_asked_for_since_px4_tells_it_only_once_a_second(vehicle, connect, eventually):
    it = vehicle()
    connect(it).request_rates(50)
    eventually(lambda: sum(m.param1 == 0 for m in it.commanded(mav.MAV_CMD_REQUEST_MESSAGE)) > 3)
    assert (it.port.commands[-1].target_system, it.port.commands[-1].target_component) == (1, 1)
    assert {(31, 20_000), (32, 20_000)} < {(m.param1, m.param2) for m in it.commanded(mav.MAV_CMD_SET_MESSAGE_INTERVAL)}


def test_parameters_keep_their_type(vehicle, connect):
    it = vehicle()
    link = connect(it)
    link.set_parameters({"COM_OBL_RC_ACT": 4.0, "MPC_XY_P": 0.5})
    assert (it.commander.parameters["COM_OBL_RC_ACT"], it.commander.parameters["MPC_XY_P"]) == (4, 0.5)
    assert (link.parameter("COM_OBL_RC_ACT"), link.parameter("MPC_XY_P")) == (4, 0.5)
    with pytest.raises(BadInputError, match="whole number"):
        link.set_parameters({"COM_OBL_RC_ACT": 4.5})


def test_ctrl_c_is_seen_while_no_vehicle_answers():
    looks = []
    with closing(MavsdkLink("raw://")) as link:
        look = link.sdk.first_autopilot
        link.sdk.first_autopilot = lambda wait_s: looks.append(wait_s) or look(wait_s)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            link.find_vehicle()
    assert max(looks) <= 0.1


def test_patience_does_not_count_time_spent_suspended():
    assert len(list(patience(5, itertools.count(step=3600).__next__))) == 10
