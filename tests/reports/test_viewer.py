import json
from collections import Counter

import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.reports.metrics import score
from testbed.reports.video import VideoWriter

pytest.importorskip("foxglove")
make_reader = pytest.importorskip("mcap.reader").make_reader
DecoderFactory = pytest.importorskip("mcap_protobuf.decoder").DecoderFactory


def test_an_independent_reader_finds_the_run_in_east_north_up(make_run, tmp_path):
    from testbed.reports.viewer import export_mcap

    run = make_run(
        flight=[(range(20), {"yaw_deg": 90.0, "pitch_deg": 30.0})],
        duration_s=1,
        events=[{"t_s": 0.5, "text": "failsafe: hold"}],
        map={"roads": [[[0, 0], [50, 0]]], "trees": [[[7, 2]]]},
        status="collision",
    )
    video = VideoWriter(run.folder / "chase.mp4", 10, 64, 48)
    for _ in range(10):
        video.add(np.zeros((48, 64, 3), np.uint8), None, None, None)
    video.close()
    path = tmp_path / "run.mcap"
    export_mcap(run, score(run), path)

    with path.open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        counts = Counter(channel.topic for _, channel, _ in reader.iter_messages())
        *_, (_, _, last) = reader.iter_messages(topics=["/flight"])
        *_, drone = (m for *_, m in reader.iter_decoded_messages(topics=["/tf"]) if m.child_frame_id == "drone")
        ((*_, scene),) = reader.iter_decoded_messages(topics=["/map"])
    assert [(point.x, point.y, point.z) for point in scene.entities[0].lines[-1].points] == [(2, 7, 0), (2, 7, 3)]
    assert counts == {"/flight": 20, "/frames": 10, "/tf": 50, "/camera": 10, "/events": 2, "/map": 1}
    assert (json.loads(last.data)["north_m"], last.log_time) == (4.75, 950_000_000)
    assert b"NaN" not in last.data
    assert (drone.translation.x, drone.translation.y, drone.translation.z) == (0, 4.75, 8)
    w, x, y, z = (getattr(drone.rotation, axis) for axis in "wxyz")
    nose = [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)]
    assert nose == pytest.approx([np.sqrt(0.75), 0, 0.5])  # east, and 30 degrees up

    with pytest.raises(BadInputError, match="exists"):
        export_mcap(run, score(run), path)
