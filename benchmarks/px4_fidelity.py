"""The embedded autopilot against a recording of real PX4 on the same airframe.

python benchmarks/px4_fidelity.py px4_steps.csv
"""

import math
import sys

import numpy as np
import pandas as pd

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.geometry import to_euler
from testbed.controllers.types import Setpoint
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario

SPEED_STEPS = ("fwd", "right", "up", "down")


def replay(recording):
    """Send the recording's body-frame commands, and return for each row how far our flight is from PX4's."""
    rows = recording[~recording.segment.str.match("boot|takeoff|nedyaw|land")]
    drone = Drone(Scenario(), np.zeros(2), math.radians(rows.yaw_deg.iloc[0]), np.empty((0, 7)))
    autopilot, errors = EmbeddedAutopilot(Scenario(), drone), []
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
        errors.append(
            (
                row.segment,
                math.hypot(abs(ours - theirs), state.velocity[2] - row.vd_m_s),
                math.hypot(math.degrees(roll) - row.roll_deg, math.degrees(pitch) - row.pitch_deg),
                math.degrees(drone.body.state[0, 12]) - row.r_deg_s,
            )
        )
    drone.body.close()
    return pd.DataFrame(errors, columns=["segment", "velocity_mps", "tilt_deg", "yaw_rate_dps"]).set_index("segment")


def over_speed_steps(errors):
    return (errors[errors.index.str.startswith(SPEED_STEPS)] ** 2).mean() ** 0.5


if __name__ == "__main__":
    found = replay(pd.read_csv(sys.argv[1]))
    print(((found**2).groupby("segment", sort=False).mean() ** 0.5).round(3), "\n\nRMS over the speed steps")
    print(over_speed_steps(found).round(3).to_string())
