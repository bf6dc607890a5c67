"""Frames a second that the stock clients get from `testbed airsim serve`, at 640x480. Run .ci/setup-airsim.sh first.

Usage: python benchmarks/airsim_speed.py [SCENARIO]
Before each picture the client moves the camera to the next place of a chase, and that call is part of the time.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

from airsim_parity import served

from testbed.airsim.renderer import chase_view
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world

FRAMES = 300
CLIENT = """
import importlib, json, sys, time
airsim = importlib.import_module(sys.argv[1])
client = airsim.VehicleClient("127.0.0.1", int(sys.argv[2]))
poses = [airsim.Pose(airsim.Vector3r(*row[:3]), airsim.Quaternionr(*row[4:], row[3])) for row in json.load(sys.stdin)]
began = time.perf_counter()
for pose in poses:
    client.simSetVehiclePose(pose, True)
    (image,) = client.simGetImages([airsim.ImageRequest("0", airsim.ImageType.Scene, False, False)])
    assert len(image.image_data_uint8) == 640 * 480 * 3
print(len(poses) / (time.perf_counter() - began))
"""


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else "night_chase"
    scenario = load_scenario(name)
    world = build_world(scenario)
    views = [chase_view(scenario, world, math.fmod(frame / 15, scenario.duration_s)) for frame in range(FRAMES)]
    poses = json.dumps([[*(each.position - (*world.home, 0)), *each.attitude] for each in views])
    for package, dialect in (("airsim", "airsim"), ("cosysairsim", "cosys")):
        python = Path(__file__).parents[1] / ".venv" / package / "bin" / "python"
        with served(name, dialect, []) as (port, pid):
            before_s = cpu_s(pid)
            rate = float(subprocess.check_output([python, "-c", CLIENT, package, str(port)], input=poses.encode()))
            each_ms = (cpu_s(pid) - before_s) / FRAMES * 1000
        load = f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
        print(f"{package}: {rate:.0f} frames a second, {each_ms:.1f} ms of the server's CPU each, {load}")


if __name__ == "__main__":
    main()
