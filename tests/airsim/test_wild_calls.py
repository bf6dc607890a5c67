"""Every call, with arguments of the right kind and any value."""

import math
import os
import random
import socket

import msgpack

from testbed.airsim.calls import CALLS, request
from testbed.airsim.wire import Struct

VALUES = {
    float: (0, 0.5, 1, 1, -1, 3, -3, 1e-30, 1e9, -1e300, math.inf, math.nan),
    int: (0, 0, 1, 2, 5, -1, 255, 2**31, 2**63 - 1),
    str: ("", "0", "0", "A", "1M_Cube", "Target", ".*", "(", "é\0", "2020-01-01 12:00:00", "x" * 5000),
    bool: (False, True),
}
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 4))


def wild(kind, rng):
    if isinstance(kind, Struct):
        return {name: wild(each, rng) for name, each in kind.fields.items()}
    return [wild(kind[0], rng) for _ in range(rng.randrange(3))] if isinstance(kind, list) else rng.choice(VALUES[kind])


def test_no_call_breaks_a_handler_or_the_world(serve, caplog):
    served, rng = serve(), random.Random(0)
    methods = [name for name, call in CALLS.items() if call.own] * ROUNDS
    rng.shuffle(methods)
    with socket.create_connection(("127.0.0.1", served.port), 120) as peer:
        replies = msgpack.Unpacker(peer.makefile("rb", buffering=0))
        for number, method in enumerate(methods):
            asked = request(2 * number, method, [wild(kind, rng) for kind in CALLS[method].own], "airsim")
            peer.sendall(asked + request(2 * number + 1, "simGetVehiclePose", [], "airsim"))
            pose = next(reply for reply in replies if reply[1] == 2 * number + 1)[3]  # a move answers much later
            assert all(map(math.isfinite, pose["position"].values())), method
    assert [record.getMessage() + repr(record.exc_info) for record in caplog.records] == []
