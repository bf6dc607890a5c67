import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from testbed.scenario.loading import load_scenario

PARTS = Path(__file__).with_name("slow_parts.py")
OFFERED = [f"--allow=echo={PARTS}:Echo", f"--allow=troubled={PARTS}:Troubled"]
OFFERED += [f"--allow-controller=ponderous={PARTS}:Ponderous", f"--allow-controller=ranging={PARTS}:Ranging"]
OFFERED += [f"--host-option=troubled.{key}" for key in ("extra_ms", "trouble", "at", "pause_s")]
SMALL = {"duration_s": 1.5, "camera.width": 160, "camera.height": 120, "camera.fov_deg": 50, "camera.fps": 20}
SMALL |= {"world.kind": "field", "world.traffic": 0, "world.size_m": 250, "target.accel_mps2": 6}

JETSON = {
    "sys/firmware/devicetree/base/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64",
    "var/lib/nvpmodel/status": "pmode:0001 fmode:quiet",
    "etc/nvpmodel.conf": "# < POWER_MODEL ID=1 NAME=no >\n< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "960000",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_min_freq": "960000",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_max_freq": "960000",
    "sys/class/devfreq/17000000.gpu/cur_freq": "306000000",
    "sys/class/devfreq/17000000.gpu/min_freq": "306000000",
    "sys/class/devfreq/17000000.gpu/max_freq": "408000000",
    "sys/class/devfreq/17000000.gpu/device/load": "372",
    "sys/class/devfreq/15480000.nvdec/cur_freq": "998400000",
    "sys/class/thermal/thermal_zone0/temp": "99500",
    "sys/class/thermal/thermal_zone1/temp": "-256000",
    "sys/class/thermal/cooling_device0/type": "cpufreq-cpu0",
    "sys/class/thermal/cooling_device0/cur_state": "3",
    "sys/class/thermal/cooling_device1/type": "pwm-fan",
    "sys/class/thermal/cooling_device1/cur_state": "2",
    "sys/class/hwmon/hwmon1/in1_label": "VDD_IN",
    "sys/class/hwmon/hwmon1/in1_input": "5000",
    "sys/class/hwmon/hwmon1/curr1_input": "1300",
    "sys/class/hwmon/hwmon3/oc3_event_cnt": "12",
}


def _stand_in_jetson(root):
    for name, text in JETSON.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.fixture
def jetson(tmp_path):
    """A stand-in for a hot Jetson's /sys and /etc."""
    return _stand_in_jetson(tmp_path / "jetson")


@contextmanager
def _serving(*arguments, python=(sys.executable,), env=None):
    command = [*python, "-m", "testbed", "hil", "serve", "--port=0", *OFFERED, *map(str, arguments)]
    clean = {name: value for name, value in os.environ.items() if name != "TESTBED_HIL_KEY"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean | (env or {})) as process:
        try:
            process.address = process.stdout.readline().split()[2]
            yield process
        finally:
            process.terminate()


@pytest.fixture
def start_agent():
    """Starts `testbed hil serve`, and gives its process, which has an `address`."""
    with ExitStack() as stack:
        yield lambda *arguments, **how: stack.enter_context(_serving(*arguments, **how))


@pytest.fixture(scope="session")
def agent(tmp_path_factory):
    """The address of one that the tests share. Each test that follows a failure shows that it still serves."""
    with _serving("--root", _stand_in_jetson(tmp_path_factory.mktemp("jetson"))) as process:
        yield process.address


@pytest.fixture(scope="session")
def forest():
    """The depth camera goes black, and then the camera for long enough to start the guesses at the target's place."""
    faults = [{"kind": "depth_black", "at_s": 0.5, "lasts_s": 0.7}, {"kind": "camera_black", "at_s": 0.6, "lasts_s": 2}]
    settings = {"duration_s": 2, "camera.width": 160, "camera.height": 120, "camera.fps": 10, "faults": faults}
    settings |= {"depth.width": 64, "depth.height": 48, "world.size_m": 250, "controller.rate_hz": 25}
    return load_scenario("forest_trail", settings=settings)


@pytest.fixture(scope="session")
def small():
    """A chase that is quick to fly, with changes by dotted key."""
    return lambda changes=None: load_scenario("day_chase", settings=SMALL | (changes or {}))
