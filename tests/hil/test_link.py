"""The agent and its client, with no simulator."""

import os
import signal
import socket
import subprocess
import sys

import msgpack
import numpy as np
import pytest
import zmq

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.client import RemoteTracker
from testbed.hil.keys import write_key
from testbed.hil.messages import Hello, Look, Seen, Steer, Steered
from testbed.hil.wire import MAX_HEADER_BYTES, encode, open_envelope
from testbed.tracker.types import Box, Hint

IMAGE = np.random.default_rng(1).integers(0, 256, (48, 64, 3), np.uint8) // np.array((1, 2, 4), np.uint8)
BOX = Box(10, 10, 20, 15)


def works(remote):
    remote.init(IMAGE, BOX)
    return remote.track(IMAGE).box == (*IMAGE.mean((0, 1)), IMAGE.sum())


def test_pictures_and_hints_arrive_unchanged(agent):
    with RemoteTracker(agent, "echo") as remote:
        assert works(remote)
        assert remote.track(IMAGE[::-1, ::2]).box.height == IMAGE[:, ::2].sum()
        assert remote.track(IMAGE, Hint(Box(0.1, 0.2, 1 / 3, 4), np.float64(2))).box == (0.1, 0.2, 1 / 3, 4)
        assert remote.describe()["frames"] == "lossless"


def test_jpeg_keeps_the_colours_and_is_named(agent):
    with RemoteTracker(agent, "echo", jpeg_quality=80) as remote:
        assert not works(remote)
        np.testing.assert_allclose(remote.track(IMAGE).box[:3], IMAGE.mean((0, 1)), atol=5)
        assert "JPEG" in remote.describe()["frames"]


def test_a_second_host_and_garbage_are_refused_without_harm(agent):
    host, port = agent.split(":")
    rng = np.random.default_rng(2)
    with RemoteTracker(agent, "echo") as remote, zmq.Context() as context, context.socket(zmq.DEALER) as stranger:
        remote.init(IMAGE, BOX)
        with pytest.raises(CouldNotFinishError, match="busy"):
            RemoteTracker(agent, "echo")
        for junk in (b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 64, b"\0" * 64, *(rng.bytes(3000) for _ in range(20))):
            with socket.create_connection((host, port)) as plain:
                plain.sendall(junk)
        stranger.linger, stranger.rcvtimeo = 0, 30_000
        stranger.connect(f"tcp://{agent}")
        for header, complaint in (
            (b"", "not a message"),
            (rng.bytes(100), "not a message"),
            (bytes(MAX_HEADER_BYTES + 1), "over the limit"),
            (msgpack.packb([99, "something new"]), "protocol 99"),
            (encode(1, Look(2, 2, "rgb")), "no session"),
        ):
            stranger.send(header)
            assert complaint in open_envelope(stranger.recv())[2]["text"]
        assert remote.track(IMAGE).visible


def test_its_own_hosts_bad_requests_are_refused(agent):
    with RemoteTracker(agent, "echo") as remote:
        channel = remote.channel
        for request, kind, complaint in (
            (Look(64, 47, "rgb", BOX), Seen, "not 64x47"),
            (Look(64, 48, "jpeg", BOX), Seen, "not 64x48 jpeg"),
            (Look(5000, 48, "rgb", BOX), Seen, "malformed at 'width'"),
            (Look(64, 48, "rgb"), Seen, "before track"),
            (Steer(0.0, []), Steered, "out of place"),
        ):
            with pytest.raises(BadInputError, match=complaint):
                channel.wait(channel.send(request, kind, IMAGE))
        assert works(remote)


def test_a_host_cannot_name_code(agent, tmp_path):
    code = tmp_path / "code.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(BadInputError, match="offers no tracker"):
        RemoteTracker(agent, f"{code}:Tracker")
    assert not (tmp_path / "ran").exists()


def test_the_agent_is_free_once_its_host_has_gone(agent):
    with zmq.Context() as context, context.socket(zmq.DEALER) as vanishing:
        vanishing.rcvtimeo = 30_000
        vanishing.connect(f"tcp://{agent}")
        vanishing.send(encode(1, Hello(None)))
        vanishing.recv()
    with RemoteTracker(agent, "echo") as remote:
        assert works(remote)


@pytest.mark.parametrize(
    ("trouble", "told"), [("raise", "out of cheese"), ("crash", "signal 9"), ("pause", "no answer")]
)
def test_a_broken_tracker_is_reported(agent, monkeypatch, trouble, told):
    if trouble == "pause":
        monkeypatch.setattr("testbed.hil.client.SILENCE_S", 0.3)
    with RemoteTracker(agent, "troubled", {"trouble": trouble, "at": 1}) as remote:
        remote.init(IMAGE, BOX)
        with pytest.raises(CouldNotFinishError, match=told):
            remote.track(IMAGE)
    with RemoteTracker(agent, None) as remote:
        assert "Jetson" in remote.board["name"]


def test_only_the_right_key_gets_in(start_agent, agent, tmp_path):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    write_key(right)
    write_key(wrong)
    assert right.stat().st_mode & 0o077 == 0
    locked = start_agent("--key", right).address
    for address, key in ((locked, wrong), (locked, None), (agent, right)):
        with pytest.raises(BadInputError, match="refused the handshake"):
            RemoteTracker(address, "echo", key=key)
    with RemoteTracker(locked, "echo", key=right) as remote:
        assert works(remote)
    with pytest.raises(BadInputError, match="exists"):
        write_key(right)


def test_the_agents_public_key_alone_is_not_enough(start_agent, tmp_path, monkeypatch):
    from testbed.hil.keys import KeyPair, read_key

    write_key(key := tmp_path / "key")
    address, other = start_agent("--key", key).address, KeyPair(*zmq.curve_keypair())
    monkeypatch.setattr(
        "testbed.hil.channel.read_key", lambda path, end: other if end == "host" else read_key(path, end)
    )
    with pytest.raises(BadInputError, match="refused the handshake"):
        RemoteTracker(address, "echo", key=key)


def test_off_loopback_needs_a_key():
    from testbed.hil.sockets import locate

    assert locate("localhost", None) == "127.0.0.1"
    assert locate("[::1]", None) == "[::1]"
    for host in ("0.0.0.0", "192.0.2.1", "::"):
        with pytest.raises(BadInputError, match="needs a key"):
            locate(host, None)


@pytest.mark.parametrize("address", ["", "a:b", "127.0.0.1:0", "127.0.0.1:70000", "tcp://127.0.0.1:1"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(BadInputError, match="HOST:PORT"):
        RemoteTracker(address)


def test_nobody_there():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(CouldNotFinishError, match="No agent answers"):
            RemoteTracker(f"127.0.0.1:{unused.getsockname()[1]}")


def test_a_stalled_agent_times_out_and_then_serves_again(start_agent, monkeypatch):
    process = start_agent()
    with RemoteTracker(process.address, "echo") as remote:
        remote.init(IMAGE, BOX)
        os.kill(process.pid, signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch, pytest.raises(CouldNotFinishError, match="no answer"):
                patch.setattr("testbed.hil.client.SILENCE_S", 0.3)
                remote.track(IMAGE)
        finally:
            os.kill(process.pid, signal.SIGCONT)
    with RemoteTracker(process.address, "echo") as remote:
        assert works(remote)


def test_a_port_in_use_is_a_message(agent):
    command = [sys.executable, "-m", "testbed", "hil", "serve", "--port", agent.split(":")[1]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 3
    assert "already in use" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_agent_that_cannot_start_a_session_says_so_and_lives(start_agent, tmp_path):
    (deep := tmp_path / ("long" * 30)).mkdir()  # too long for a socket's name
    process = start_agent(env={"TMPDIR": str(deep)})
    with pytest.raises(CouldNotFinishError, match="cannot start a process"):
        RemoteTracker(process.address, "echo")
    assert process.poll() is None
