"""Messages as bytes: msgpack, checked against their types on the way in. Nothing received is ever executed."""

from typing import Any, get_args

import cv2
import msgpack
import numpy as np
from pydantic import TypeAdapter, ValidationError

from testbed.controllers.types import DepthFrame
from testbed.core.encoding import encodable
from testbed.core.errors import BadInputError
from testbed.hil.messages import MAX_SIDE_PX, Depth, Look, Reply, Request, Seek
from testbed.tracker.types import Image

PROTOCOL = 5
MAX_HEADER_BYTES = 1 << 20
MAX_PICTURE_BYTES = MAX_SIDE_PX * MAX_SIDE_PX * 3

_READERS = {kind.__name__: TypeAdapter(kind) for kind in get_args(Request | Reply)}


def encode(number: int, message: Request | Reply) -> bytes:
    """A reply repeats its request's number. The version comes first in every version of the protocol."""
    return bytes(msgpack.packb((PROTOCOL, number, type(message).__name__, message), default=encodable))


def open_envelope(header: bytes) -> tuple[int, str, Any]:
    """The number, the kind and the unchecked body."""
    if len(header) > MAX_HEADER_BYTES:
        raise BadInputError(f"A message is over the limit of {MAX_HEADER_BYTES} bytes.")
    try:
        envelope = msgpack.unpackb(header)
    except (ValueError, TypeError):
        envelope = None
    match envelope:
        case [int(version), *_] if version != PROTOCOL:
            raise BadInputError(
                f"One end speaks protocol {version} and the other {PROTOCOL}. Install the same release on both."
            )
        case [int(), int(number), str(kind), body] if kind in _READERS:
            return number, kind, body
    raise BadInputError("That is not a message of the testbed's protocol.")


def read_body(kind: str, body: Any) -> Any:
    try:
        return _READERS[kind].validate_python(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise BadInputError(f"A {kind} message is malformed at '{place:.80}': {problem['msg']}.") from error


def pack_picture(image: Image, jpeg_quality: int | None) -> np.ndarray:
    if jpeg_quality is None:
        return np.ascontiguousarray(image)
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, jpeg_quality))[1]


def pack_depth(frame: DepthFrame) -> np.ndarray:
    return np.ascontiguousarray(frame.metres, "<f4")


def unpack_depth(depth: Depth, payload: memoryview) -> DepthFrame:
    if payload.nbytes != 4 * depth.width * depth.height:
        raise BadInputError(f"The depth frame is not {depth.width}x{depth.height} 32-bit floats.")
    metres = np.frombuffer(payload, "<f4").reshape(depth.height, depth.width)
    return DepthFrame(depth.stamp_s, metres.astype(np.float32))


def unpack_picture(look: Look | Seek, payload: memoryview) -> Image:
    data, shape = np.frombuffer(payload, np.uint8), (look.height or 1, look.width or 1, 3)
    if look.encoding == "rgb" and data.size == np.prod(shape):
        return data.reshape(shape)
    if look.encoding == "jpeg" and bytes(data[:2]) == b"\xff\xd8":  # or OpenCV would try each of its decoders
        decoded = cv2.imdecode(data, cv2.IMREAD_COLOR)
        if decoded is not None and decoded.shape == shape:
            return np.asarray(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB), np.uint8)
    raise BadInputError(f"The picture is not {look.width}x{look.height} {look.encoding}.")
