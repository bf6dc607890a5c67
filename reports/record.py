"""The run folder: streamed while the drone flies, and loaded again for scoring."""

from __future__ import annotations

import csv
import io
import json
import math
from dataclasses import MISSING, asdict, dataclass, fields, replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.files import as_cell, cannot_write, write_json
from testbed.reports.measures import absent_from_outside
from testbed.reports.rows import RUN_FORMAT, FlightRow, FrameRow, RunInfo
from testbed.tracker.labels import read_text

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 5_000_000
VIDEO_NAME = "chase.mp4"
PORTRAIT_NAME = "target.png"

# Ten digits hold a microsecond through a run of two hours.
_SPELLINGS: dict[Any, Any] = {float: "%.10g".__mod__, int: "%d".__mod__, bool: "%d".__mod__, str: as_cell}


def planned_rows(duration_s: float, rate_hz: float) -> int:
    """The ceiling of the product, which must not be lifted by rounding: 0.1 s at 30 Hz is 3 rows."""
    return max(1, math.ceil(duration_s * rate_hz - 1e-9))


class _TableWriter:
    def __init__(self, path: Path, row_type: type) -> None:
        names = [column.name for column in fields(row_type)]
        self._path = path
        self._values = attrgetter(*names)
        self._spellings = [_SPELLINGS[column.type] for column in fields(row_type)]
        try:
            self._file = path.open("x", buffering=1, encoding="utf-8", errors="replace", newline="")
            self._csv = csv.writer(self._file, lineterminator="\n")
            self._csv.writerow(names)
        except OSError as error:
            raise cannot_write(path, error) from error

    def write(self, row: object) -> None:
        try:
            self._csv.writerow([spell(value) for spell, value in zip(self._spellings, self._values(row), strict=True)])
        except OSError as error:
            raise cannot_write(self._path, error) from error

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            raise cannot_write(self._path, error) from error


class RunWriter:
    """Writes into an existing folder. Every method raises `CouldNotFinishError` when the disk refuses."""

    def __init__(self, folder: Path, info: RunInfo) -> None:
        self._folder, self._info = folder, info
        self._frames = _TableWriter(folder / "frames.csv", FrameRow)
        self._flight = _TableWriter(folder / "flight.csv", FlightRow)
        write_json(folder / "run.json", asdict(info))

    def frame(self, row: FrameRow) -> None:
        self._frames.write(row)

    def flight(self, row: FlightRow) -> None:
        self._flight.write(row)

    def close(self) -> None:
        """Stores `info` as it is now, after the tables: `run.json` never claims rows that were not written."""
        try:
            try:
                self._frames.close()
            finally:
                self._flight.close()
        except CouldNotFinishError as error:
            self._info.status, self._info.cause = "failed", str(error)
            raise
        finally:
            write_json(self._folder / "run.json", asdict(self._info))


@dataclass(frozen=True)
class Run:
    """A stored run. The tables' columns are the fields of `FrameRow` and `FlightRow`."""

    folder: Path
    info: RunInfo
    frames: pd.DataFrame
    flight: pd.DataFrame

    @property
    def planned_frames(self) -> int:
        return max(len(self.frames), planned_rows(self.info.duration_s, self.info.fps))

    @property
    def planned_ticks(self) -> int:
        return max(len(self.flight), planned_rows(self.info.duration_s, self.info.control_hz))

    @property
    def flown_s(self) -> float:
        return min(len(self.flight) / self.info.control_hz, self.info.duration_s)

    @property
    def has_boxes(self) -> bool:
        """A user's own stack need not report any."""
        return self.info.parts.get("stack", {}).get("boxes") != "none" or bool(self.frames["tracked"].any())

    @property
    def absent(self) -> list[str]:
        """The scores that its stack cannot give."""
        return absent_from_outside(self.has_boxes) if "stack" in self.info.parts else []

    def as_flown(self) -> Run:
        """As if it had been planned to end where it did."""
        flown_s = min(self.flown_s, len(self.frames) / self.info.fps)
        return replace(self, info=replace(self.info, duration_s=flown_s))

    @property
    def status(self) -> str:
        """The stored status, or `incomplete` when the run never said how it ended or its tables are cut short."""
        short = len(self.frames) < self.planned_frames or len(self.flight) < self.planned_ticks
        if self.info.status == "running" or (self.info.status == "completed" and short):
            return "incomplete"
        return self.info.status

    @property
    def cause(self) -> str:
        if self.status != "incomplete":
            return self.info.cause
        why = (
            "The run was killed, ran out of disk, or is still going"
            if self.info.status == "running"
            else "The tables are cut short"
        )
        return (
            f"{why}: {len(self.frames)} of {self.planned_frames} frames "
            f"and {len(self.flight)} of {self.planned_ticks} control ticks are stored."
        )


def require_run(folder: Path) -> None:
    if not (folder / "run.json").is_file():
        raise BadInputError(f"{folder} is not a run folder: it has no run.json.")


def load_run(folder: Path | str) -> Run:
    """Opens any run folder, also one whose run was killed."""
    folder = Path(folder)
    require_run(folder)
    info = _load_info(folder / "run.json")
    frames = _load_table(folder / "frames.csv", FrameRow, info.fps, {})
    added = {each.name: each.default for each in fields(FlightRow) if info.format == 1 and each.default is not MISSING}
    added["ground_down_m"] = 0.0  # the ground was flat before it had a column
    added["nearest"] = ""
    added |= {"believed_north_m": math.nan, "believed_east_m": math.nan}
    return Run(folder, info, frames, _load_table(folder / "flight.csv", FlightRow, info.control_hz, added))


def mark_failed(folder: Path, cause: str) -> None:
    """For a run whose own process could not say how it ended."""
    write_json(folder / "run.json", asdict(replace(_load_info(folder / "run.json"), status="failed", cause=cause)))


def _load_info(path: Path) -> RunInfo:
    from pydantic import TypeAdapter, ValidationError

    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadInputError(f"{path} is not valid JSON: {error}.") from error
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise BadInputError(f"{path} is not a run record: it names no format.")
    if version > RUN_FORMAT:
        raise BadInputError(f"{path} has format {version}; this version reads up to {RUN_FORMAT}. Upgrade uav-testbed.")
    try:
        info = TypeAdapter(RunInfo).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    for name in ("duration_s", "fps", "control_hz", "width", "height", "distance_m"):
        if not 0 < getattr(info, name) < math.inf:
            raise BadInputError(f"{path}: {name} must be above 0.")
    if not all(isinstance(t := e.get("t_s"), int | float) and math.isfinite(t) and "text" in e for e in info.events):
        raise BadInputError(f"{path}: every event needs a time `t_s` and a `text`.")
    sizes = {len(point) for shapes in info.map.values() for shape in shapes for point in shape}
    if not sizes <= {3 if "contours" in info.map else 2}:
        raise BadInputError(
            f"{path}: every point of the map must be [north, east], with its down if there are contours."
        )
    if info.duration_s * max(info.fps, info.control_hz) > MAX_ROWS:
        raise BadInputError(f"{path} plans more than the limit of {MAX_ROWS:,} rows a table.")
    return info


def _load_table(path: Path, row_type: type, rate_hz: float, added: dict[str, Any]) -> pd.DataFrame:
    """`added` gives the columns that came after the file's format, with the value that stands for none."""
    import pandas as pd  # not at the top: a run's first step does not wait for it

    types: dict[Any, Any] = {column.name: column.type for column in fields(row_type)}
    try:
        data = path.read_bytes()
        whole_lines = data[: data.rfind(b"\n") + 1] or ",".join(types).encode()  # a kill can cut the last line
        table = pd.read_csv(
            io.BytesIO(whole_lines),
            dtype=types,
            keep_default_na=False,
            na_values={name: ["nan"] for name, kind in types.items() if kind is float},
        )
        table = table.assign(**{name: value for name, value in added.items() if name not in table})
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise BadInputError(f"{path} is damaged: {str(error).strip()}") from error
    for column in fields(row_type):
        if column.name not in table:
            raise BadInputError(f"{path} has no column '{column.name}'.")
    # Scores go by row number, so a lost or repeated row must not shift the rest unnoticed.
    astray = ~(np.abs(table["t_s"].to_numpy() * rate_hz - np.arange(len(table))) < 0.5)
    if astray.any():
        raise BadInputError(f"{path}, line {astray.argmax() + 2}: a row is missing, repeated or out of order.")
    return table
