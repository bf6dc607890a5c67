"""What a player does to a decoded frame before it shows it, done by FFmpeg's filters."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.video.stream import VideoStream

Filter = tuple[str, str]  # FFmpeg's name and arguments

HDR_TRANSFERS = (16, 18)  # FFmpeg's numbers for PQ and HLG
TURNS: dict[int, list[Filter]] = {  # by degrees clockwise
    0: [],
    90: [("transpose", "clock")],
    180: [("hflip", ""), ("vflip", "")],
    270: [("transpose", "cclock")],
}


def packets(stream: VideoStream) -> Iterator[Any]:
    return cast(InputContainer, stream.container).demux(stream)


def as_shown(stream: VideoStream) -> Iterator[av.VideoFrame]:
    """One frame for each that is stored, with its own time stamp."""
    frames = (frame for packet in packets(stream) for frame in stream.decode(packet))
    if (first := next(frames, None)) is None:
        return
    if not (filters := _filters(first, float(stream.sample_aspect_ratio or 1))):
        yield from chain([first], frames)
        return
    graph = Graph()
    source = (
        f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base={stream.time_base}"
        f":colorspace={first.colorspace}:range={first.color_range}"
    )
    graph.link_nodes(*(graph.add(*each) for each in [("buffer", source), *filters]), graph.add("buffersink"))
    graph.configure()
    for frame in chain([first], frames, [None]):
        if frame is not None and (frame.width, frame.height) != (first.width, first.height):
            yield frame  # for the caller to refuse
        graph.vpush(frame)
        try:
            while True:
                yield graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            continue


def _filters(frame: av.VideoFrame, pixel_shape: float) -> list[Filter]:
    filters: list[Filter] = []
    if frame.interlaced_frame:
        filters.append(("bwdif", "mode=send_frame:deint=interlaced"))
    if frame.color_trc in HDR_TRANSFERS:
        filters += [("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual"), ("format", "rgb24")]
    if (width := round(frame.width * pixel_shape)) != frame.width:
        filters.append(("scale", f"{width}:{frame.height}"))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # A stored point (x, y) is shown at (a x + c y, b x + d y), with y down.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if a * d < b * c:
            filters.append(("hflip", ""))
            a, b = -a, -b
        degrees = round(math.degrees(math.atan2(b, a))) % 360
        filters += TURNS.get(degrees, [("rotate", f"{degrees}*PI/180")])
    return filters
