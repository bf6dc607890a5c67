"""A run as an MCAP file, which Foxglove and Lichtblick open. Poses are east-north-up and forward-left-up there."""

import math
from collections.abc import Iterator
from heapq import merge
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from testbed.core.earth import Place
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.files import cannot_write, make_folder, plain
from testbed.reports.record import VIDEO_NAME, Run
from testbed.tracker.footage import Footage

try:
    import foxglove
    from foxglove import channels
    from foxglove import messages as fox
except ImportError as error:
    raise CouldNotFinishError("Writing MCAP needs the viewer extra: pip install 'uav-testbed[viewer]'.") from error

Entry = tuple[float, str, Any]  # time, topic, message
Quaternion = tuple[float, float, float, float]  # w, x, y, z

_JSON_TYPES = {"b": "boolean", "i": "number", "f": "number"}
_MAP_POINTS = 3000
_FIXES_HZ, _PREFIXES = 10, {"drone": "", "target": "target_"}
_TREE_MARK_M = 3.0  # the record has only where each tree stands


def export_mcap(run: Run, metrics: dict[str, Any], path: Path) -> None:
    if path.exists():
        raise BadInputError(f"{path} exists. Choose another name.")
    make_folder(path.parent)
    context = foxglove.Context()
    topics: dict[str, Any] = {
        "/frames": foxglove.Channel("/frames", schema=_schema("FrameRow", run.frames), context=context),
        "/flight": foxglove.Channel("/flight", schema=_schema("FlightRow", run.flight), context=context),
        "/tf": channels.FrameTransformChannel("/tf", context=context),
        "/map": channels.SceneUpdateChannel("/map", context=context),
        "/camera": channels.CompressedImageChannel("/camera", context=context),
        "/events": channels.LogChannel("/events", context=context),
    }
    if place := _place(run):
        topics |= {f"/gps/{who}": channels.LocationFixChannel(f"/gps/{who}", context=context) for who in _PREFIXES}
    streams = (_map(run), _fixes(run, place), _flight(run), _frames(run), _pictures(run), _events(run, metrics))
    try:
        with path.open("xb") as file, foxglove.open_mcap(file, context=context):
            for t_s, topic, message in merge(*streams, key=lambda entry: entry[0]):
                topics[topic].log(message, log_time=round(t_s * 1e9))
    except OSError as error:
        raise cannot_write(path, error) from error


def _schema(title: str, table: pd.DataFrame) -> dict[str, Any]:
    kinds = {name: {"type": _JSON_TYPES.get(dtype.kind, "string")} for name, dtype in table.dtypes.items()}
    return {"title": title, "type": "object", "properties": kinds}


def _rows(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    return (dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False, name=None))


def _known(row: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, and a viewer draws a gap for a field that is absent."""
    return plain({name: value for name, value in row.items() if not isinstance(value, float) or math.isfinite(value)})


def _stamp(t_s: float) -> fox.Timestamp:
    return fox.Timestamp(*divmod(round(t_s * 1e9), 10**9))


def _from_euler(roll_deg: float, pitch_deg: float, yaw_deg: float) -> Quaternion:
    halves = np.radians([roll_deg, pitch_deg, yaw_deg]) / 2
    (cr, cp, cy), (sr, sp, sy) = np.cos(halves).tolist(), np.sin(halves).tolist()
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def _transform(row: dict[str, Any], name: str, prefix: str, turn: Quaternion) -> Entry:
    """`turn` takes forward-right-down axes to north-east-down."""
    w, x, y, z = (part * math.sqrt(0.5) for part in turn)
    message = fox.FrameTransform(
        timestamp=_stamp(row["t_s"]),
        parent_frame_id="world",
        child_frame_id=name,
        translation=fox.Vector3(x=row[f"{prefix}east_m"], y=row[f"{prefix}north_m"], z=-row[f"{prefix}down_m"]),
        rotation=fox.Quaternion(w=w + z, x=x + y, y=x - y, z=w - z),
    )
    return row["t_s"], "/tf", message


def _flight(run: Run) -> Iterator[Entry]:
    for row in _rows(run.flight):
        course_deg = math.degrees(math.atan2(row["target_east_mps"], row["target_north_mps"]))
        yield row["t_s"], "/flight", _known(row)
        yield _transform(row, "drone", "", _from_euler(row["roll_deg"], row["pitch_deg"], row["yaw_deg"]))
        yield _transform(row, "target", "target_", _from_euler(0, 0, course_deg))


def _place(run: Run) -> Place | None:
    try:
        return Place(*(float(run.info.parts["site"][name]) for name in Place._fields))
    except (KeyError, ValueError):
        return None


def _fixes(run: Run, place: Place | None) -> Iterator[Entry]:
    """The true places, for a map panel."""
    for row in _rows(run.flight.iloc[:: max(1, round(run.info.control_hz / _FIXES_HZ))]) if place else ():
        for who, prefix in _PREFIXES.items():
            assert place
            latitude, longitude = place.to_degrees((row[f"{prefix}north_m"], row[f"{prefix}east_m"])).tolist()
            where = {
                "latitude": latitude,
                "longitude": longitude,
                "altitude": place.altitude_m - row[f"{prefix}down_m"],
            }
            yield row["t_s"], f"/gps/{who}", fox.LocationFix(timestamp=_stamp(row["t_s"]), frame_id=who, **where)


def _frames(run: Run) -> Iterator[Entry]:
    for row in _rows(run.frames):
        yield row["t_s"], "/frames", _known(row)
        yield _transform(row, "camera", "camera_", tuple(row[f"camera_q{axis}"] for axis in "wxyz"))


def _pictures(run: Run) -> Iterator[Entry]:
    try:
        for frame, image in enumerate(Footage(run.folder / VIDEO_NAME)):
            t_s = frame / run.info.fps
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 75])
            data = jpeg.tobytes()
            yield (
                t_s,
                "/camera",
                fox.CompressedImage(timestamp=_stamp(t_s), frame_id="camera", data=data, format="jpeg"),
            )
    except BadInputError:
        return  # there is no video, or a kill cut it here


def _events(run: Run, metrics: dict[str, Any]) -> Iterator[Entry]:
    notes = [(max(event["t_s"], 0), fox.LogLevel.Info, str(event["text"])) for event in run.info.events]
    if credit := run.info.parts.get("site", {}).get("credit"):
        notes.append((0, fox.LogLevel.Info, f"Map data {credit}"))
    notes += [(x["start_s"], fox.LogLevel.Warning, f"{x['symptom']}: {x['cause']}") for x in metrics["losses"]]
    if run.status == "collision":
        notes.append((run.flown_s, fox.LogLevel.Error, run.cause))
    for t_s, level, text in sorted(notes, key=lambda note: note[0]):
        yield t_s, "/events", fox.Log(timestamp=_stamp(t_s), level=level, message=text)


def _map(run: Run) -> Iterator[Entry]:
    def line(ned: Any, red: float, green: float, blue: float, closed: bool = False) -> fox.LinePrimitive:
        return fox.LinePrimitive(
            type=fox.LinePrimitiveLineType.LineLoop if closed else fox.LinePrimitiveLineType.LineStrip,
            pose=fox.Pose(position=fox.Vector3(), orientation=fox.Quaternion(w=1)),
            thickness=2,
            scale_invariant=True,
            points=[fox.Point3(x=east, y=north, z=-down) for north, east, down in ned],
            color=fox.Color(r=red, g=green, b=blue, a=1),
        )

    flight = run.flight.iloc[:: 1 + len(run.flight) // _MAP_POINTS]
    lines = [
        line(flight[["north_m", "east_m", "down_m"]].to_numpy(), 0.2, 0.5, 0.9),
        line(flight[["target_north_m", "target_east_m", "target_down_m"]].to_numpy(), 0.1, 0.7, 0.5),
    ]
    for kind, shapes in run.info.map.items():
        placed = [[(*point, 0)[:3] for point in shape] for shape in shapes]
        if kind == "trees":
            lines += [
                line([foot, (*foot[:2], foot[2] - _TREE_MARK_M)], 0.5, 0.6, 0.3) for shape in placed for foot in shape
            ]
        else:
            lines += [line(shape, 0.5, 0.5, 0.5, kind not in ("roads", "paths")) for shape in placed]
    entity = fox.SceneEntity(timestamp=_stamp(0), frame_id="world", id="map", lines=lines)
    yield 0.0, "/map", fox.SceneUpdate(entities=[entity])
