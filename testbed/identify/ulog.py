"""What a PX4 log holds of a flight, under whichever names its version of PX4 used."""

import gzip
import io
import lzma
import struct
import zlib
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyulog import ULog

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.identify.signals import Signal, attitude_signal, body_rates

MAX_BYTES = 2_000_000_000
BEGINS_WITHIN_US = 60_000_000
MAGIC, HEADER_BYTES = b"ULog\x01\x12\x35", 16
OPENERS: dict[bytes, Any] = {b"\xfd7": lzma.open, b"\x1f\x8b": gzip.open}  # by a file's first two bytes
MULTICOPTERS = (2, 13, 14)  # of MAV_TYPE
OTHER_VEHICLES = {1: "an aeroplane", 3: "a helicopter", 4: "a helicopter", 10: "a rover", 11: "a boat"}
OTHER_VEHICLES |= {15: "a tricopter", 29: "a dodecarotor"} | dict.fromkeys(range(19, 26), "a VTOL aircraft")


def _indexed(name: str, count: int = 3) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(count))


# For each signal, the topics and fields that may hold it. The first that the log has is taken.
SOURCES: dict[str, list[tuple[str, tuple[str, ...]]]] = {
    "attitude": [("vehicle_attitude", _indexed("q", 4))],
    "velocity": [("vehicle_local_position", ("vx", "vy", "vz"))],
    "down": [("vehicle_local_position", ("z",))],
    "rates": [
        ("vehicle_angular_velocity", _indexed("xyz")),
        ("vehicle_attitude", ("rollspeed", "pitchspeed", "yawspeed")),
        ("sensor_combined", _indexed("gyro_rad")),
    ],
    "thrust": [
        ("vehicle_thrust_setpoint", ("xyz[2]",)),
        ("vehicle_rates_setpoint", ("thrust_body[2]",)),
        ("actuator_controls_0", ("control[3]",)),
        ("vehicle_attitude_setpoint", ("thrust_body[2]",)),
    ],
    "wanted_rates": [("vehicle_rates_setpoint", ("roll", "pitch", "yaw"))],
    "wanted_velocity": [("vehicle_local_position_setpoint", ("vx", "vy", "vz"))],
    "fed_forward": [("trajectory_setpoint", _indexed("acceleration"))],  # before PX4 1.11 nothing was
    "landed": [("vehicle_land_detected", ("landed",))],
}
NEEDED = ("attitude", "velocity", "down", "thrust")
MOTORS = "actuator_motors"
UNAIDED = {"v_xy_valid": 0, "v_z_valid": 0, "dead_reckoning": 1}  # in vehicle_local_position, where it has them


@dataclass(frozen=True)
class Log:
    """Times are in seconds from its start. Ground truth, which only a simulator's log has, is not read."""

    version: str
    duration_s: float
    cut: bool  # the file ends within a message
    damaged: bool  # parts of it could not be read
    parameters: dict[str, float]  # at its start
    changes: list[tuple[float, str, float]]  # to those: when, which, and to what
    attitude: Signal
    velocity: Signal
    down: Signal
    thrust: Signal  # as asked for, from 0 to 1
    motors: Signal | None  # the mean of their commands, which is less where they saturate
    rates: Signal
    wanted_rates: Signal | None
    wanted_velocity: Signal | None
    fed_forward: Signal | None
    landed: Signal | None
    unaided: Signal | None  # 1 where the velocity is only reckoned, as without GPS

    def flying(self, t_s: Array) -> NDArray[np.bool_]:
        if not self.landed:
            return np.asarray(self.down.at(t_s)[:, 0] < self.down.values.max() - 1)
        latest = (np.searchsorted(self.landed.t_s, t_s, "right") - 1).clip(0)
        return np.asarray(self.landed.values[latest, 0] == 0)


def read_log(path: Path) -> Log:
    data, unpacked_whole = _contents(path)
    if not data.startswith(MAGIC):
        ardupilot = " It looks like ArduPilot's." * data.startswith(b"\xa3\x95")
        raise BadInputError(f"{path} is {'not a PX4 log (ULog)' if data else 'empty'}.{ardupilot}")
    cut = not (unpacked_whole and _ends_whole(data))
    topics = [MOTORS, *{topic for sources in SOURCES.values() for topic, _ in sources}]
    try:
        with redirect_stdout(io.StringIO()):  # where it remarks on damage that it has passed over
            ulog = ULog(io.BytesIO(data), topics)
    except Exception as error:  # each kind of damage raises an error of its own
        raise BadInputError(f"{path} is {'cut short' if cut else 'damaged'}, and cannot be read.") from error
    parameters = {name: float(value) for name, value in ulog.initial_parameters.items() if _is_number(value)}
    if (kind := int(parameters.get("MAV_TYPE") or MULTICOPTERS[0])) not in MULTICOPTERS:
        what = OTHER_VEHICLES.get(kind, "another kind of vehicle")
        raise BadInputError(f"{path} is the log of {what} (MAV_TYPE {kind}), not of a multicopter with 4 to 8 rotors.")
    tables = {each.name: each.data for each in ulog.data_list if each.multi_id == 0}
    data_us = min((int(np.median(table["timestamp"][:5])) for table in tables.values()), default=0)
    start_us = max(ulog.start_timestamp, data_us - BEGINS_WITHIN_US)  # a topic's first message may be from long before
    found: dict[str, Any] = {name: _first(tables, sources, start_us) for name, sources in SOURCES.items()}
    if missing := [SOURCES[name][0][0] for name in NEEDED if not found[name]]:
        why = "is cut short before any flight: it" if cut else "cannot be fitted, as it"
        raise BadInputError(f"{path} {why} has no {' or '.join(dict.fromkeys(missing))}.")
    found["attitude"] = attitude_signal(*found["attitude"])
    found["rates"] = body_rates(found["attitude"], found["rates"])
    found["thrust"] = found["thrust"]._replace(values=np.abs(found["thrust"].values))
    topic = SOURCES["velocity"][0][0]
    names = tuple(name for name in UNAIDED if name in tables[topic])
    flags = _first(tables, [(topic, names)], start_us) if names else None
    found["unaided"] = flags and flags._replace(
        values=(flags.values == [*map(UNAIDED.get, names)]).any(1)[:, None] * 1.0
    )
    count = int(parameters.get("CA_ROTOR_COUNT", 0))
    motors = _first(tables, [(MOTORS, _indexed("control", count))], start_us) if count > 0 else None
    return Log(
        version=" ".join((ulog.get_version_info_str() or "of an unknown version").split()),
        duration_s=float(found["attitude"].t_s[-1]),
        cut=cut and not (ulog.file_corruption and unpacked_whole),
        damaged=ulog.file_corruption,
        parameters=parameters,
        changes=[((t_us - start_us) / 1e6, k, float(v)) for t_us, k, v in ulog.changed_parameters if _is_number(v)],
        motors=motors and motors._replace(values=motors.values.mean(axis=1, keepdims=True)),
        **found,
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 2**31


def _contents(path: Path) -> tuple[bytes, bool]:
    """Unpacked, and whether that went on to the end."""
    parts, size = [], 0
    try:
        with path.open("rb") as file:
            opener = OPENERS.get(file.peek(2)[:2])
            source = opener(file) if opener else file
            while part := source.read1(1 << 20):
                parts.append(part)
                if (size := size + len(part)) > MAX_BYTES:
                    raise BadInputError(f"{path} holds more than the limit of {MAX_BYTES // 10**9} GB.")
    except EOFError:
        return b"".join(parts), False
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise BadInputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    return b"".join(parts), True


def _ends_whole(data: bytes) -> bool:
    """Each message begins with the length of what follows its three bytes of header."""
    at, length_at = HEADER_BYTES, struct.Struct("<H").unpack_from
    while at + 3 <= len(data):
        at += 3 + length_at(data, at)[0]
    return at == len(data)


def _first(tables: dict[str, Any], sources: list[tuple[str, tuple[str, ...]]], start_us: int) -> Signal | None:
    for topic, names in sources:
        table = tables.get(topic, {})
        if all(name in table for name in names):
            t_s = (table["timestamp"].astype(float) - start_us) / 1e6
            with np.errstate(invalid="ignore"):  # a damaged float
                values = np.column_stack([table[name] for name in names]).astype(float)
            if topic == "trajectory_setpoint":  # where NaN means none
                values = np.nan_to_num(values)
            if topic == "vehicle_land_detected":  # early PX4 logs only its changes, the first from before the start
                return Signal(np.maximum.accumulate(np.where(t_s < 1e6, t_s, 0)), values)
            kept = (np.abs(values) < 1e5).all(axis=1) & _in_order(t_s)
            if topic == "vehicle_attitude" and len(names) == 4:
                kept &= np.abs(np.linalg.norm(np.where(kept[:, None], values, 0), axis=1) - 1) < 0.01
            if kept.sum() > 2:
                return Signal(t_s[kept], values[kept])
    return None


def _in_order(t_s: Array) -> NDArray[np.bool_]:
    """Leaves out a damaged time stamp, rather than all that come after it."""
    around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(t_s, 2, "reflect"), 5), axis=1)
    sane = np.where((np.abs(t_s - around) < 10) & (t_s >= 0), t_s, -np.inf)
    return np.asarray(sane > np.r_[-np.inf, np.maximum.accumulate(sane)[:-1]])
