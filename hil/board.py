"""A Jetson's identity and sensors, read from its files. On another machine, what is not there is left out."""

import platform
import re
import threading
from importlib.metadata import version
from pathlib import Path

from testbed.hil.messages import Reading

JETPACKS = {"35": "5", "36": "6", "38": "7", "39": "7"}  # by L4T release
GPU_NAMES = r"\.(gpu|ga10b|gv11b)$|^gpu-gpc"
OFFLINE_C = -200.0  # some sensors read -256 while they are powered down
EVERY_S = 1.0


def _text(path: Path) -> str:
    try:
        held = path.read_bytes()  # None where the driver answers EAGAIN, as an offline thermal zone does
    except OSError:  # absent, root's alone, or asleep
        return ""
    return (held or b"").decode(errors="replace").strip("\0\n ")


def _number(path: Path) -> int | None:
    text = _text(path)
    return int(text) if re.fullmatch(r"-?\d+", text) else None


class Board:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._cpus = self._find("sys/devices/system/cpu/cpu[0-9]*/cpufreq")
        self._gpus = [path for path in self._find("sys/class/devfreq/*") if re.search(GPU_NAMES, path.name)]
        self._over_current = self._count_over_current()

    def _find(self, pattern: str) -> list[Path]:
        return sorted(self._root.glob(pattern))

    def identity(self) -> dict[str, str]:
        facts = {"name": _text(self._root / "sys/firmware/devicetree/base/model") or platform.platform()}
        if l4t := re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", _text(self._root / "etc/nv_tegra_release")):
            facts["JetPack"] = f"{JETPACKS.get(l4t[1], 'unknown')} (L4T {l4t[1]}.{l4t[2]})"
        else:
            facts["JetPack"] = "none, so not a Jetson"
        if mode := re.search(r"pmode:(\d+)", _text(self._root / "var/lib/nvpmodel/status")):
            number = int(mode[1])
            named = re.search(rf"(?m)^< *POWER_MODEL +ID={number} +NAME=(\S+)", _text(self._root / "etc/nvpmodel.conf"))
            facts["power mode"] = f"{named[1]} (mode {number})" if named else f"mode {number}"
        limits = [(_number(cpu / "scaling_min_freq"), _number(cpu / "scaling_max_freq")) for cpu in self._cpus]
        limits += [(_number(gpu / "min_freq"), _number(gpu / "max_freq")) for gpu in self._gpus]
        if known := [low == high for low, high in limits if low and high]:
            facts["clocks"] = "pinned" if all(known) else "scale with load"
        return facts | {"python": platform.python_version(), "testbed": version("uav-testbed")}

    def read(self) -> Reading:
        found = {
            "CPU clock MHz": [_scaled(cpu / "scaling_cur_freq", 1e3) for cpu in self._cpus],
            "GPU clock MHz": [_scaled(gpu / "cur_freq", 1e6) for gpu in self._gpus],
            "GPU load %": [_scaled(gpu / "device/load", 10) for gpu in self._gpus],
            "temperature °C": [_scaled(path, 1e3) for path in self._find("sys/class/thermal/thermal_zone*/temp")],
        }
        usable = {name: [v for v in values if v is not None and v > OFFLINE_C] for name, values in found.items()}
        gauges = {name: max(values) for name, values in usable.items() if values}
        return Reading(gauges | self._rails(), self._throttling())

    def _rails(self) -> dict[str, float]:
        """Each rail by itself: some include others, so their sum would mean nothing."""
        watts = {}
        for label in self._find("sys/class/hwmon/hwmon*/in[1-3]_label"):
            volts, amps = (_scaled(label.with_name(f"{kind}{label.name[2]}_input"), 1e3) for kind in ("in", "curr"))
            if volts is not None and amps is not None:
                watts[f"power {_text(label)} W"] = round(volts * amps, 3)
        return watts

    def _count_over_current(self) -> int:
        return sum(_number(path) or 0 for path in self._find("sys/class/hwmon/hwmon*/oc*_event_cnt"))

    def _throttling(self) -> list[str]:
        """The kernel's cooling devices that hold a clock down now, and hardware events since the last reading."""
        causes = [
            f"heat ({kind})"
            for device in self._find("sys/class/thermal/cooling_device*")
            if re.search("cpufreq|devfreq", kind := _text(device / "type")) and _number(device / "cur_state")
        ]
        before, self._over_current = self._over_current, self._count_over_current()
        return causes + ["over-current"] * (self._over_current > before)


def _scaled(path: Path, per_unit: float) -> float | None:
    number = _number(path)
    return None if number is None else number / per_unit


class Monitor:
    """Reads the board from a thread of its own, since a power sensor takes milliseconds to answer."""

    def __init__(self, board: Board) -> None:
        self._board, self._lock = board, threading.Lock()
        self._newest: Reading | None = board.read()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while not self._stopped.wait(EVERY_S):
            reading = self._board.read()
            with self._lock:
                untold = self._newest.throttled_by if self._newest else []
                self._newest = Reading(reading.gauges, sorted({*untold, *reading.throttled_by}))

    def take(self) -> Reading | None:
        """The newest reading, once."""
        with self._lock:
            reading, self._newest = self._newest, None
        return reading

    def close(self) -> None:
        self._stopped.set()
