"""What a log's parameters say of the vehicle: its rotors, and its gains in today's terms."""

import math
import re
from typing import Any

from pydantic import ValidationError

from testbed.core.errors import BadInputError
from testbed.flight.rotors import GRAVITY
from testbed.scenario.airframe import USUAL_ARM_M, AirframeSettings, Rotor, arm_of, with_arm
from testbed.scenario.parameters import PARAMETERS

# By the thousands of SYS_AUTOSTART, which chose the mixer before PX4 had CA_ROTOR parameters.
LAYOUTS = {4: "quad_x", 5: "quad_plus", 6: "hexa_x", 7: "hexa_plus", 8: "octo_x", 9: "octo_plus", 10: "iris"}
LAYOUTS |= {11: "hexa_coaxial", 12: "octo_coaxial"}
BY_MAV_TYPE = {13: "hexa_x", 14: "octo_x"}
GENERIC_ARM_M = 0.99  # PX4's generic quadrotors have arms of 1 or more, as it needs only their proportions
# A scenario chooses its own take-off, and has the failsafe that `testbed fly` asks for.
NOT_TAKEN = ("MIS_TAKEOFF_ALT", "COM_OBL_RC_ACT", "COM_OF_LOSS_T")
# PX4's defaults of what changes the response, and cannot be set in the embedded autopilot.
UNMODELLED = {
    **dict.fromkeys(("MC_AIRMODE", "MC_ROLLRATE_FF", "MC_PITCHRATE_FF", "MC_YAWRATE_FF"), 0.0),
    **dict.fromkeys(("MC_TPA_RATE_P", "MC_TPA_RATE_I", "MC_TPA_RATE_D", "MC_BAT_SCALE_EN", "THR_MDL_FAC"), 0.0),
    **dict.fromkeys(("MPC_VEL_LP", "MPC_VEL_NF_FRQ", "IMU_GYRO_NF0_FRQ", "IMU_GYRO_NF1_FRQ", "IMU_GYRO_DNF_EN"), 0.0),
    **{f"CA_R{number}_SLEW": 0.0 for number in range(8)},
    **dict.fromkeys(("MC_RR_INT_LIM", "MC_PR_INT_LIM", "MC_YR_INT_LIM"), 0.3),
    **{"MC_YAW_TQ_CUTOFF": 2.0, "MPC_VELD_LP": 5.0, "MPC_ACC_DECOUPLE": 1.0},
}
_GAIN = re.compile(r"MC_\w+RATE_[PIDK]|MC_(ROLL|PITCH|YAW)_P|MPC_(XY|Z)_VEL_[PID](_ACC)?|THR_MDL_FAC|CA_ROTOR\w+")


def changes_the_flight(name: str) -> bool:
    return bool(_GAIN.fullmatch(name))


def filter_delay_ms(logged: dict[str, float]) -> float:
    """Of PX4's second-order filter on the gyroscope, which a rate loop cannot tell from the motors' lag."""
    cutoff_hz = logged.get("IMU_GYRO_CUTOFF", 0.0)
    return 1000 * math.sqrt(2) / (math.tau * cutoff_hz) if cutoff_hz > 0 else 0.0


def rotors_of(logged: dict[str, float], arm_m: float | None) -> tuple[dict[str, Any], list[str]]:
    """Settings of the airframe, and remarks."""
    count = int(logged.get("CA_ROTOR_COUNT", 0)) if logged.get("SYS_CTRL_ALLOC", 1) else 0
    if not count:
        by_type = BY_MAV_TYPE.get(int(logged.get("MAV_TYPE", 0)), "quad_x")
        named = LAYOUTS.get(int(logged.get("SYS_AUTOSTART", 0)) // 1000, by_type)
        layout = named if named[:4] == by_type[:4] or named == "iris" or by_type == "quad_x" else by_type
        return {"rotors": layout} | ({"arm_m": arm_m} if arm_m else {}), [
            f"The log has no rotor places, so the layout {layout} is taken from its kind of airframe."
        ]
    if not 4 <= count <= 8:
        raise BadInputError(f"The vehicle has {count} rotors, and an airframe has from 4 to 8.")
    forward, right, torque, lean_x, lean_y = (
        [logged.get(f"CA_ROTOR{number}_{name}", 0.0) for number in range(count)]
        for name in ("PX", "PY", "KM", "AX", "AY")
    )
    places: tuple[Rotor, ...] = tuple(
        (round(ahead, 4) + 0.0, round(aside, 4) + 0.0, "ccw" if moment > 0 else "cw")
        for ahead, aside, moment in zip(forward, right, torque, strict=True)
    )
    if arm_of(places) > (0 if arm_m else GENERIC_ARM_M):
        places = with_arm(places, arm_m or USUAL_ARM_M)
    settings = {"rotors": places, "yaw_torque_m": round(min(max(sum(map(abs, torque)) / count, 0.005), 0.2), 4)}
    try:
        AirframeSettings.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ").partition(". ")[0]
        raise BadInputError(f"The rotors of the log's CA_ROTOR parameters cannot be flown: {problem}.") from error
    leaning = max(map(math.hypot, lean_x, lean_y)) > 0.01
    return settings, ["The vehicle's rotors lean, and the model's push straight up."] * leaning


def parameters_of(logged: dict[str, float], hover: float) -> tuple[dict[str, float], list[str]]:
    """Those that the embedded autopilot obeys, and remarks. `hover` is the throttle that really holds it up."""
    values, remarks = {name: logged[name] for name in PARAMETERS if name in logged and name not in NOT_TAKEN}, []
    for name in [name for name in values if re.fullmatch(r"MC_\w+RATE_[PID]", name)]:
        values[name] *= logged.get(f"{name[:-1]}K", 1.0)
    in_throttle = [name for name in PARAMETERS if name.endswith("_ACC") and name not in logged and name[:-4] in logged]
    values |= {name: logged[name[:-4]] * GRAVITY / hover for name in in_throttle}
    if in_throttle:
        remarks.append("This PX4 had its velocity gains in throttle. They are converted to today's MPC_*_ACC.")
    values["MPC_THR_HOVER"] = hover  # PX4 estimates it in flight, and the embedded autopilot does not
    for name, value in values.items():
        values[name] = float(f"{min(max(value, PARAMETERS[name].low), PARAMETERS[name].high):.4g}")
        if not math.isclose(values[name], value, rel_tol=1e-3):
            remarks.append(f"{name} was {value:.4g}, and is held to the model's limit of {values[name]:g}.")
    if lacking := [name for name, usual in UNMODELLED.items() if abs(logged.get(name, usual) - usual) > 1e-4]:
        remarks.append(f"The vehicle has its own {', '.join(lacking)}, which the embedded autopilot does not obey.")
    return values, remarks
