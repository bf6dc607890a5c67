"""Nothing leaves the machine."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import TCPServer
from types import SimpleNamespace

import pytest

import testbed
from testbed.core.errors import BadInputError
from testbed.core.offline import OPT_OUTS, turn_telemetry_off
from testbed.tracker.footage import open_footage
from testbed.world.models import built_in, from_file

NO_NETWORK = ["unshare", "--map-root-user", "--net"]
TRACK = """
import multiprocessing, numpy as np
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box

make_tracker("ossl").init(np.zeros((64, 64, 3), np.uint8), Box(20, 20, 20, 20))
worker = multiprocessing.get_context("spawn").Process(target=exec, args=["import onnxruntime"])
worker.start()
worker.join()
raise SystemExit(worker.exitcode)
"""


def test_onnxruntime_stores_no_identifier_and_no_events_in_a_program_or_its_workers(tmp_path):
    if subprocess.run(["env", *NO_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("this is tried only where nothing could be sent")
    bare = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONPATH": str(Path(testbed.__file__).parents[1])}
    subprocess.run([*NO_NETWORK, sys.executable, "-c", TRACK], env=bare, check=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_onnxruntime_that_came_first_is_quietened_with_a_warning(monkeypatch):
    calls = []
    monkeypatch.setitem(sys.modules, "onnxruntime", SimpleNamespace(disable_telemetry_events=lambda: calls.append(1)))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "")
    with pytest.warns(UserWarning, match="imported before testbed"):
        turn_telemetry_off()
    assert calls == [1] and os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_other_libraries_read_our_variables_as_off():
    script = """
import testbed, huggingface_hub.constants, ray._common.usage.usage_lib as ray
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY and not ray.usage_stats_enabled()
"""
    unset = {name: value for name, value in os.environ.items() if name not in OPT_OUTS}
    subprocess.run([sys.executable, "-c", script], env=unset, check=True)


@pytest.fixture
def url():
    """Of a server that nothing may call."""
    callers = []
    with TCPServer(("127.0.0.1", 0), lambda _, caller, __: callers.append(caller)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
    assert not callers


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clip.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}/a.ts\n#EXT-X-ENDLIST\n"),
        ("clip.m3u8", "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{}/a.m3u8\n"),
        ("clip.mp4", "ffconcat version 1.0\nfile {}/a.mp4\n"),
    ],
)
def test_footage_does_not_fetch_what_a_playlist_names(tmp_path, url, name, text):
    (tmp_path / name).write_text(text.format(url))
    with pytest.raises(BadInputError):
        open_footage(tmp_path / name)


def test_a_model_does_not_fetch_what_it_names(tmp_path, url):
    gltf = {"asset": {"version": "2.0"}, "buffers": [{"uri": f"{url}/a.bin", "byteLength": 4}]}
    (tmp_path / "van.gltf").write_text(json.dumps(gltf | {"images": [{"uri": f"{url}/a.png"}]}))
    (tmp_path / "van.obj").write_text(f"mtllib {url}/a.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 1\nf 1 2 3\n")
    for path in tmp_path.iterdir():
        with suppress(BadInputError):
            from_file(path, built_in("van", "white", 0))
