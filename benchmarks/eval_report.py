"""Times scoring and reporting on a stored run, and on the same run repeated to fill ten minutes.

    python benchmarks/eval_report.py RUN_DIR [LONG_DIR]

RUN_DIR is a completed run. Give LONG_DIR to keep the long one and open its page. Times are CPU seconds after imports.
"""

import math
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import av

from testbed.reports.publish import publish
from testbed.reports.record import VIDEO_NAME, Run, RunWriter, load_run
from testbed.reports.rows import FlightRow, FrameRow

LONG_S = 600


def repeat(run: Run, folder: Path, times: int) -> float:
    """Returns the microseconds that writing took for each value."""
    frames = [FrameRow(*row) for row in run.frames.itertuples(index=False)]
    flight = [FlightRow(*row) for row in run.flight.itertuples(index=False)]
    writer, writing_s = RunWriter(folder, replace(run.info, duration_s=times * run.info.duration_s)), 0.0
    for _ in range(times):
        began = time.process_time()
        for frame in frames:
            writer.frame(frame)
        for tick in flight:
            writer.flight(tick)
        writing_s += time.process_time() - began
        for row in [*frames, *flight]:
            row.t_s += run.info.duration_s
        for frame in frames:
            frame.frame += len(frames)
            frame.started_s += run.info.duration_s
            frame.available_s += run.info.duration_s
    writer.close()
    return 1e6 * writing_s / times / (run.frames.size + run.flight.size)


def repeat_video(source: Path, target: Path, times: int) -> None:
    with av.open(str(target), "w") as out:
        for lap in range(times):
            with av.open(str(source)) as video:
                stream = out.streams.video[0] if lap else out.add_stream_from_template(video.streams.video[0])
                for packet in (packet for packet in video.demux(video=0) if packet.size):
                    packet.pts = packet.dts = packet.pts + lap * video.streams.video[0].duration
                    packet.stream = stream
                    out.mux(packet)


def measure(folder: Path) -> None:
    tracemalloc.start()
    losses = len(publish(folder)["losses"])
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    began = time.process_time()
    publish(folder)
    cpu_s, page_mb = time.process_time() - began, (folder / "report.html").stat().st_size / 1e6
    print(
        f"{load_run(folder).flown_s:g} s, {losses} losses: {cpu_s:.2f} s, {peak_mb:.0f} MB held, page {page_mb:.1f} MB"
    )


def main(source: Path, long: Path) -> None:
    run = load_run(source)
    times = math.ceil(LONG_S / run.info.duration_s)
    long.mkdir()
    print(f"writing the tables: {repeat(run, long, times):.2f} microseconds a value")
    if (source / VIDEO_NAME).exists():
        repeat_video(source / VIDEO_NAME, long / VIDEO_NAME, times)
    measure(source)
    measure(long)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else Path(scratch) / "long")
