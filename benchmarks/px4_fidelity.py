"""An autopilot against recordings of real PX4 on the same airframe.

python benchmarks/px4_fidelity.py FOLDER [embedded|px4]      # FOLDER holds px4_steps.csv and px4_loss_hold.csv
"""

import math
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from testbed.autopilot.seam import make_autopilot
from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_euler
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario

SPEED_STEPS = ("fwd", "right", "up", "down")
CUT = "no_setpoints"
TICK_S = 0.02


def replay(recording, backend="embedded"):
    """Send the recording's body-frame commands, and return for each row how far our flight is from PX4's."""
    rows = recording[~recording.segment.str.match("boot|takeoff|nedyaw|land")].reset_index()
    cut = rows.index[rows.segment == CUT]
    faults = [{"kind": "link_lost", "at_s": cut[0] * TICK_S, "lasts_s": len(cut) * TICK_S}] if len(cut) else []
    scenario = Scenario(
        duration_s=3600,
        autopilot={"backend": backend, "link": "direct"},
        telemetry={"position_noise_m": 0},  # as recorded
        faults=faults,
    )
    drone, found = Drone(scenario, np.zeros(2), math.radians(rows.yaw_deg.iloc[0])), []
    with closing(drone.body), closing(make_autopilot(scenario, drone)) as autopilot:
        autopilot.launch(-rows.d_m.iloc[0])
        for row in rows.itertuples():
            autopilot.command(Setpoint((row.cmd_x, row.cmd_y, row.cmd_z), yaw_rate=math.radians(row.cmd_yaw)))
            for _ in range(5):
                drone.step(autopilot.motors())
            state = drone.history[-1]
            roll, pitch, yaw = to_euler(state.attitude)
            # Each in its own heading, since neither holds one while flying by yaw rate.
            ours = complex(*state.velocity[:2]) * np.exp(-1j * yaw)
            theirs = complex(row.vn_m_s, row.ve_m_s) * np.exp(-1j * math.radians(row.yaw_deg))
            found.append(
                {
                    "segment": row.segment,
                    "velocity_mps": math.hypot(abs(ours - theirs), state.velocity[2] - row.vd_m_s),
                    "tilt_deg": math.hypot(math.degrees(roll) - row.roll_deg, math.degrees(pitch) - row.pitch_deg),
                    "yaw_rate_dps": math.degrees(drone.body.state[0, 12]) - row.r_deg_s,
                    **dict(zip(("n_m", "e_m", "d_m"), state.position, strict=True)),
                    "mode": autopilot.mode.upper(),
                }
            )
    return pd.DataFrame(found)


def rms(flown, segments):
    return (
        flown[flown.segment.str.startswith(segments)][["velocity_mps", "tilt_deg", "yaw_rate_dps"]] ** 2
    ).mean() ** 0.5


def after_the_cut(flight):
    cut = flight[flight.segment == CUT]
    moved = cut[["n_m", "e_m", "d_m"]].iloc[-1] - cut[["n_m", "e_m", "d_m"]].iloc[0]
    return {
        "hold_after_s": (cut["mode"] != "HOLD").sum() * TICK_S,
        "runs_on_m": math.hypot(moved.n_m, moved.e_m),
        "climbs_m": -moved.d_m,
        "resumes": flight[flight.segment == "setpoints_back"]["mode"].iloc[-1] == "OFFBOARD",
    }


if __name__ == "__main__":
    folder, backend = Path(sys.argv[1]), [*sys.argv[2:], "embedded"][0]
    steps = replay(pd.read_csv(folder / "px4_steps.csv"), backend)
    print("RMS over the speed steps\n" + rms(steps, SPEED_STEPS).round(3).to_string())
    recorded = pd.read_csv(folder / "px4_loss_hold.csv")
    loss = replay(recorded, backend)
    print("\nRMS with the link cut at 3 m/s\n" + rms(loss, CUT).round(3).to_string())
    print(pd.DataFrame({"recorded": after_the_cut(recorded), backend: after_the_cut(loss)}).to_string())
