"""What flying as an outside stack changes, and what it costs. docs/own-stack.md has the figures.

    python benchmarks/own_stack.py class|node [--seeds 1000 1001] [--scenarios day_chase] [--set KEY=VALUE]
    python benchmarks/own_stack.py fly [--set autopilot.backend=px4]
    python benchmarks/own_stack.py transport|stream|endings

`node`, `transport` and `endings` need $TESTBED_ROS_PYTHON, a Python with rclpy that can import the testbed.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count, product
from pathlib import Path

import numpy as np

from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.reports.verdict import verdict
from testbed.scenario.loading import load_scenario
from testbed.stacks.outside.settings import StackSettings

HERE = Path(__file__).resolve()
PLACE = ["north_m", "east_m", "down_m"]
NUMBERS = count()


def flown(name, seed, options, own=None, *settings):
    scenario = load_scenario(name, seed=seed, settings=[*options.set, *settings])
    return load_run(run_scenario(scenario, options.out / f"{next(NUMBERS)}-{name}-{seed}", video=False, own=own))


def launching(kind, python, *words, **more):
    return StackSettings(kind, shlex.join([python, *map(str, words)]), **more)


def as_a_class(options):
    own = StackSettings(f"{HERE.parents[1] / 'examples/ours_as_a_class.py'}:Ours")
    for name, seed in product(options.scenarios, options.seeds):
        built_in, wrapped = flown(name, seed, options), flown(name, seed, options, own, "controller.compute_ms=0")
        apart_m = np.abs(built_in.flight[PLACE] - wrapped.flight[PLACE]).max().max()
        print(f"{name}, seed {seed}: the two flights are at most {apart_m:g} m apart in {len(wrapped.flight)} ticks")


def as_a_node(options):
    """The node steps once a frame, so give both `--set camera.fps=25 --set controller.rate_hz=25` for equal rates."""
    own = launching("ros2", os.environ["TESTBED_ROS_PYTHON"], HERE.with_name("ours_as_a_node.py"))
    rows = []
    for name, seed in product(options.scenarios, options.seeds):
        node = flown(name, seed, options, own, "controller.compute_ms=0")
        pair = [score(run)["follow"] for run in (flown(name, seed, options), node)]
        rows.append([each[key] for key in ("following", "range_rmse_m") for each in pair])
        print(f"{name}, seed {seed}:", "following {:.3f} and {:.3f}, range error {:.3f} and {:.3f} m".format(*rows[-1]))
        if seed == options.seeds[0]:
            again = flown(name, seed, options, own, "controller.compute_ms=0")
            print("  repeats exactly:", node.flight.equals(again.flight) and node.frames.equals(again.frames))
    following, node_following, range_m, node_range_m = np.mean(rows, axis=0)
    print(
        f"The node's means: following {node_following - following:+.4f}, range error {node_range_m / range_m - 1:+.1%}"
    )


def fly(options):
    own = launching("mavlink", sys.executable, HERE, "as-fly", max_lag_ms=options.max_lag_ms)
    for name, seed in product(options.scenarios, options.seeds):
        metrics = score(run := flown(name, seed, options, own))
        follow, stack = metrics["follow"], run.info.parts["stack"]
        print(f"{name}, seed {seed}, {run.info.parts['autopilot']['name']}: {'  '.join(verdict(metrics))}")
        print(f"  following {follow['following']:.3f}, range error {follow['range_rmse_m']} m")
        print("  worst lag", stack.get("worst lag"), "| stream's delay", stack["stream's delay"], flush=True)


def become_fly(_):
    """`testbed fly`, told what its operator would know of this mission."""
    told = json.loads((path := Path(os.environ["TESTBED_MISSION"])).read_text())
    words = ["fly", os.environ["TESTBED_VIDEO"], "--connect", os.environ["TESTBED_MAVLINK"], "--take-over"]
    words += ["--box", os.environ["TESTBED_BOX"]] if told["first_box"] else ["--picture", told["target_picture"]]
    words += ["--gimbal"] if told["gimbal"] else [f"--pitch-deg={told['mount_deg'][1]}"]
    words += [f"--fov-deg={told['camera']['fov_deg']}", f"--camera-latency-ms={told['camera_latency_s'] * 1000}"]
    for name in ("distance_m", "height_m", "max_speed_mps", "max_radius_m", "target_height_m", "target_size_m"):
        words.append(f"--{name.replace('_', '-')}={told[name]}")
    words += ["--no-pilot", "--no-video", "--out", str(path.with_name("fly"))]
    os.execv(sys.executable, [sys.executable, "-m", "testbed", *words])


def transport(options):
    """From the simulator's hands to a node that answers at once, and back: all that such a node is charged."""
    for qos in ("reliable", "best-effort"):
        own = launching("ros2", os.environ["TESTBED_ROS_PYTHON"], HERE, f"as-{qos}-node")
        run = flown("day_chase", 1, options, own, "duration_s=5")
        print(f"{run.info.width}x{run.info.height}, {qos}: {run.status}, {run.info.parts['stack'].get('compute')}")


def become_node(options):
    import rclpy
    from geometry_msgs.msg import TwistStamped
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import Image
    from std_msgs.msg import Header

    rclpy.init()
    node = rclpy.create_node("prompt")
    publisher = node.create_publisher(TwistStamped, "cmd_vel", 10)

    def answer(image):
        publisher.publish(TwistStamped(header=Header(stamp=image.header.stamp)))

    qos = 10 if "reliable" in options.what else qos_profile_sensor_data
    node.create_subscription(Image, "camera/image_raw", answer, qos)
    with suppress(KeyboardInterrupt):
        rclpy.spin(node)


def stream(options):
    """A program reports a box for each picture as soon as it has decoded it, so its record holds the whole way."""
    for reader in ("opencv", "pyav"):
        own = launching("mavlink", sys.executable, HERE, f"as-{reader}-reader")
        run = flown("day_chase", 1, options, own, "duration_s=10")
        taken_ms = run.frames.tracker_ms.dropna()
        print(
            f"{run.info.width}x{run.info.height}, {reader}: {run.status}, {len(taken_ms)} of {len(run.frames)} frames"
        )
        print("  to the socket:", run.info.parts["stack"]["stream's delay"])
        print(
            f"  decoded, and back: median {statistics.median(taken_ms):.1f} ms, 99th {taken_ms.quantile(0.99):.1f} ms"
        )


def become_reader(options):
    os.environ["MAVLINK20"] = "1"
    import av
    import cv2
    from pymavlink import mavutil

    link = mavutil.mavlink_connection(os.environ["TESTBED_PYMAVLINK"], dialect="common")
    link.wait_heartbeat()
    url, began = os.environ["TESTBED_VIDEO"], time.monotonic()
    if "opencv" in options.what:
        pictures = iter(cv2.VideoCapture(url).grab, False)
    else:
        pictures = (frame.to_ndarray(format="rgb24") for frame in av.open(url).decode(video=0))
    print(f"It opened in {time.monotonic() - began:.2f} s.")
    for number, _ in enumerate(pictures):
        link.mav.debug_float_array_send(number, b"box", 0, [0, 0, 1, 1] + [0] * 54)
        link.mav.set_position_target_local_ned_send(0, 1, 1, 8, 1479, *[0] * 11)
        if number == 60:
            link.set_mode("OFFBOARD")


def endings(options):
    """The whole command's time, with its own start, for a stack that goes wrong as soon as it can."""
    hanging = options.out / "hanging.py"
    hanging.write_text(
        "class Hangs:\n    def __init__(self, _): pass\n    def step(self, _): __import__('time').sleep(99)"
    )
    program = shlex.join([sys.executable, str(HERE.parents[1] / "tests/stacks/pymavlink_program.py"), "freeze"])
    cases = {
        "a class that hangs": [f"--stack={hanging}:Hangs"],
        "nodes that never connect": ["--stack=ros2", "--launch=sleep 99"],
        "a program that dies": ["--stack=mavlink", "--launch=exit 1"],
        "a program that hangs": ["--stack=mavlink", f"--launch={program}", "--max-lag-ms=9000"],
    }
    for title, words in cases.items():
        command = [sys.executable, "-m", "testbed", "run", "day_chase", *words, f"--out={options.out / title}"]
        began = time.monotonic()
        ended = subprocess.run([*command, *(f"--set={each}" for each in options.set)], capture_output=True, text=True)
        said = next(line for line in ended.stderr.splitlines() if line.startswith("Could not"))
        print(f"{title}: exit status {ended.returncode} after {time.monotonic() - began:.1f} s. {said}", flush=True)


if __name__ == "__main__":
    parts = {"class": as_a_class, "node": as_a_node, "fly": fly, "transport": transport, "stream": stream}
    parts["endings"] = endings
    parts |= {"as-fly": become_fly, "as-reliable-node": become_node, "as-best-effort-node": become_node}
    parts |= {"as-opencv-reader": become_reader, "as-pyav-reader": become_reader}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=parts)
    parser.add_argument("--scenarios", nargs="+", default=["day_chase", "fast_motion"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000])
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--max-lag-ms", type=float, default=StackSettings.max_lag_ms, help="Of `fly`.")
    parser.add_argument("--out", type=Path, help="Keep the runs here.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.out = arguments.out or Path(scratch)
        parts[arguments.what](arguments)
