"""Against exchanges recorded with the RPC servers of AirSim, Colosseum and Cosys-AirSim."""

import json
import socket
import threading
from contextlib import closing

import msgpack
import pytest

from testbed.airsim.calls import CALLS, request
from testbed.airsim.client import Client
from testbed.airsim.wire import DIALECTS, pack, unpack

UNSUPPORTED = {"moveByAngleRatesThrottle", "simRunConsoleCommand"}
pytestmark = pytest.mark.parametrize("dialect", DIALECTS)


@pytest.fixture
def exchanges(shared_data, dialect):
    (path,) = (shared_data / "airsim").glob(f"{dialect}-*.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(rows) == 90
    for row in rows:
        row["request"], row["reply"] = (msgpack.unpackb(bytes.fromhex(row[f"{k}_hex"])) for k in ("request", "reply"))
    return rows


def _usual(exchanges):
    """Those from the fork's own client that succeeded."""
    found = [row for row in exchanges[:77] if row["reply"][2] is None and row["request"][2] not in UNSUPPORTED]
    assert len(found) == 74
    return found


def test_our_requests_are_the_recorded_ones(exchanges, dialect):
    for row in _usual(exchanges):
        _, number, method, arguments = row["request"]
        own = [unpack(raw, kind, dialect) for raw, kind in zip(arguments, CALLS[method].own, strict=False)]
        assert msgpack.unpackb(request(number, method, own, dialect)) == row["request"], row["case"]


def test_recorded_replies_decode_and_pack_again_to_the_same_bytes(exchanges, dialect):
    for row in _usual(exchanges):
        kind = CALLS[row["request"][2]].result
        packed = b"".join(pack(unpack(row["reply"][3], kind, dialect), kind, dialect, reply=True))
        assert bytes.fromhex(row["reply_hex"]).endswith(b"\xc0" + packed), row["case"]


def test_the_client_detects_the_dialect_and_reads_the_recorded_values(exchanges, dialect):
    recorded = {}
    for row in _usual(exchanges):
        recorded.setdefault(row["request"][2], row["reply"][3])

    def replay(listener):
        with listener.accept()[0] as peer:
            for _, number, method, _ in msgpack.Unpacker(peer.makefile("rb", buffering=0)):
                peer.sendall(msgpack.packb([1, number, None, recorded[method]]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=replay, args=(listener,), daemon=True).start()
        with closing(Client("127.0.0.1", listener.getsockname()[1], 60)) as client:
            assert client.dialect == dialect
            (image,) = client.call("simGetImages", [{"camera_name": "0"}])
            pose = client.call("simGetObjectPose", "Target")
    assert (image["width"], image["height"], len(image["image_data_uint8"])) == (4, 2, 24)
    assert pose.position.tolist() == image["camera_position"].tolist() == [1.5, 2.5, -3.5]
    assert pose.attitude == pytest.approx((0.8, 0, 0, 0.6))


def _shape(value):
    """A list's runs of like items count as one, since pictures and lists of names differ in length."""
    if isinstance(value, dict):
        return [(key, _shape(each)) for key, each in value.items()]
    if not isinstance(value, list):
        return type(value).__name__
    shapes = [_shape(each) for each in value]
    long = len(shapes) > 4 and shapes[0] == "float"
    return shapes[:1] if shapes and (long or shapes[0] == "str") and shapes.count(shapes[0]) == len(shapes) else shapes


def test_our_server_answers_in_the_recorded_shapes_and_words(exchanges, dialect, serve):
    served = serve(dialect=dialect)
    served.client().call("simLoadLevel", "empty:1:2")
    # The recordings' stand-in world has an asset, a camera and a detection that ours has not.
    served.wrap("simSpawnObject", lambda real, name, _, *rest: real(name, "1M_Cube", *rest))

    def detections(real, *given):
        served.handlers["simSetCameraPose"](
            "0", unpack([[-9, 0, 0], [1, 0, 0, 0]], CALLS["simSetVehiclePose"].own[0], "colosseum")
        )
        served.handlers["simSetVehiclePose"](served.handlers["simGetObjectPose"]("Target"), True)
        return real(*given)

    served.wrap("simGetDetections", detections)
    with socket.create_connection(("127.0.0.1", served.port), 120) as peer:
        replies = msgpack.Unpacker(peer.makefile("rb", buffering=0))
        for row in exchanges:
            peer.sendall(bytes.fromhex(row["request_hex"]))
            (kind, number, error, result), method = next(replies), row["request"][2]
            assert [kind, number] == row["reply"][:2]
            if method in UNSUPPORTED:
                assert f"could not find function '{method}'" in error
            elif '"empty"' in row["case"]:
                assert "There is no camera 'empty'" in error
            else:
                assert error == row["reply"][2], row["case"]
                assert _shape(result) == _shape(row["reply"][3]), row["case"]
