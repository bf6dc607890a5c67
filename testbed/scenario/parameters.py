"""The PX4 parameters that the embedded autopilot obeys. Defaults are those of PX4 main, March 2026."""

from typing import NamedTuple

from testbed.core.plugins import nearest


class Parameter(NamedTuple):
    default: float
    low: float
    high: float


PARAMETERS = {
    "MPC_XY_P": Parameter(0.95, 0, 2),
    "MPC_Z_P": Parameter(1.0, 0.1, 1.5),
    "MPC_XY_VEL_P_ACC": Parameter(1.8, 0.1, 5),
    "MPC_XY_VEL_I_ACC": Parameter(0.4, 0, 60),
    "MPC_XY_VEL_D_ACC": Parameter(0.2, 0, 2),
    "MPC_Z_VEL_P_ACC": Parameter(4.0, 2, 15),
    "MPC_Z_VEL_I_ACC": Parameter(2.0, 0, 3),
    "MPC_Z_VEL_D_ACC": Parameter(0.0, 0, 2),
    "MPC_XY_VEL_MAX": Parameter(12.0, 0.5, 50),
    "MPC_Z_VEL_MAX_UP": Parameter(3.0, 0.5, 8),
    "MPC_Z_VEL_MAX_DN": Parameter(1.5, 0.5, 4),
    "MPC_TILTMAX_AIR": Parameter(45.0, 20, 89),
    "MPC_THR_HOVER": Parameter(0.5, 0.1, 0.8),
    "MPC_THR_MIN": Parameter(0.12, 0.05, 0.5),
    "MPC_THR_MAX": Parameter(1.0, 0.5, 1),
    "MPC_THR_XY_MARG": Parameter(0.3, 0, 0.5),
    "MC_ROLL_P": Parameter(4.0, 0, 12),
    "MC_PITCH_P": Parameter(4.0, 0, 12),
    "MC_YAW_P": Parameter(2.8, 0, 5),
    "MC_YAW_WEIGHT": Parameter(0.4, 0.01, 1),
    "MC_ROLLRATE_MAX": Parameter(220.0, 0, 1800),
    "MC_PITCHRATE_MAX": Parameter(220.0, 0, 1800),
    "MC_YAWRATE_MAX": Parameter(200.0, 0, 1800),
    "MC_ROLLRATE_P": Parameter(0.15, 0.01, 0.5),
    "MC_PITCHRATE_P": Parameter(0.15, 0.01, 0.6),
    "MC_YAWRATE_P": Parameter(0.2, 0, 0.6),
    "MC_ROLLRATE_I": Parameter(0.2, 0, 2),
    "MC_PITCHRATE_I": Parameter(0.2, 0, 2),
    "MC_YAWRATE_I": Parameter(0.1, 0, 2),
    "MC_ROLLRATE_D": Parameter(0.003, 0, 0.01),
    "MC_PITCHRATE_D": Parameter(0.003, 0, 0.01),
    "MC_YAWRATE_D": Parameter(0.0, 0, 0.01),
    "MPC_ACC_HOR": Parameter(3.0, 2, 15),
    "MPC_XY_CRUISE": Parameter(5.0, 3, 20),
    "MPC_TKO_SPEED": Parameter(1.5, 1, 5),
    "MPC_LAND_SPEED": Parameter(0.7, 0.6, 3),
    "MIS_TAKEOFF_ALT": Parameter(2.5, 0, 500),
    "RTL_RETURN_ALT": Parameter(30.0, 0, 150),
    "COM_OF_LOSS_T": Parameter(1.0, 0.1, 60),
    "COM_OBL_RC_ACT": Parameter(5, 0, 7),  # PX4's own default, 0, ends in a climb and a return when there is no RC
}
DEFAULTS = {name: float(parameter.default) for name, parameter in PARAMETERS.items()}


def check_parameter(name: str, value: float) -> str | None:
    """What is wrong with setting this, if anything."""
    if name not in PARAMETERS:
        return f"is not a parameter of the embedded autopilot. {nearest(name, PARAMETERS)}"
    _, low, high = PARAMETERS[name]
    if not low <= value <= high:
        return f"should be from {low:g} to {high:g}"
    if name == "COM_OBL_RC_ACT" and value != int(value):
        return "should be a whole number"
    return None
