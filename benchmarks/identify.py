"""`testbed identify` on flights of PX4 SITL with known airframes, and its time for ten minutes of log.

PX4_BIN=... python benchmarks/identify.py FOLDER
"""

import resource
import struct
import subprocess
import sys
from pathlib import Path

from testbed.identify.fitting import identify
from testbed.identify.ulog import HEADER_BYTES, read_log
from testbed.loop.run import run_scenario
from testbed.scenario.loading import load_scenario

HEXA = {"rotors": "hexa_x", "arm_m": 0.4, "mass_kg": 4, "inertia_kgm2": [0.11, 0.13, 0.2]}
OCTO = {"rotors": "octo_coaxial", "arm_m": 0.3, "mass_kg": 3, "inertia_kgm2": [0.09, 0.09, 0.15]}
FLIGHTS = {
    "hexa": {
        "seed": 1001,
        "airframe": HEXA | {"thrust_to_weight": 1.8, "motor_lag_ms": 70, "drag_per_s": 0.4},
        "world.wind": {"speed_mps": 6, "from_deg": 80, "gust_mps": 1.5},
        "autopilot.parameters": {"MC_ROLLRATE_K": 1.2, "MC_PITCH_P": 5},
    },
    "octo": {
        "seed": 1002,
        "airframe": OCTO | {"thrust_to_weight": 3.2, "motor_lag_ms": 20, "drag_per_s": 0.1},
        "world.wind": {"speed_mps": 2, "from_deg": 300, "gust_mps": 0.5},
    },
}
SCENARIOS = {"hexa": "day_chase", "octo": "person"}
SHARED = {"duration_s": 40, "autopilot.backend": "px4", "world.traffic": 0, "world.kind": "field"}


def lengthened(log: Path, seconds: float) -> bytes:
    """The same flight again and again, with later time stamps."""
    data, at, messages, period_s = log.read_bytes(), HEADER_BYTES, [], read_log(log).duration_s + 1
    while at + 3 <= len(data) and (end := at + 3 + struct.unpack_from("<H", data, at)[0]) <= len(data):
        messages += [data[at:end]] * (data[at + 2 : at + 3] == b"D")
        at = end
    parts = [data[:at]]
    for number in range(1, int(seconds / period_s) + 1):
        later_us = round(number * period_s * 1e6)
        parts += [m[:5] + struct.pack("<Q", struct.unpack_from("<Q", m, 5)[0] + later_us) + m[13:] for m in messages]
    return b"".join(parts)


def main(folder: Path) -> None:
    for name, settings in FLIGHTS.items():
        if not (log := folder / name / "px4.ulg").exists():
            scenario = load_scenario(SCENARIOS[name], tracker="truth", settings=SHARED | settings)
            run_scenario(scenario, log.parent, video=False, pictures=False)
        fit = identify(read_log(log), settings["airframe"]["mass_kg"])
        print(name, fit.velocity.errors, fit.air, fit.response)
        for key in ("thrust_to_weight", "drag_per_s", "motor_lag_ms", "inertia_kgm2"):
            print(f"  {key}: {fit.airframe.get(key)}, and truly {settings['airframe'][key]}")
    (long := folder / "long.ulg").write_bytes(lengthened(folder / "hexa" / "px4.ulg", 600))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "testbed", "identify", long, "--out", long.with_suffix(".yaml"), "--overwrite"]
    print(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[0])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{long.stat().st_size / 1e6:.0f} MB: {sum(after[:2]) - sum(before[:2]):.1f} s of CPU")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
