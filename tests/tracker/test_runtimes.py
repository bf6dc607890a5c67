import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.boxes import compare
from testbed.tracker.branches import Branches
from testbed.tracker.registry import make_tracker
from testbed.tracker.runtimes import CARD, INT8_MODEL, SHIPPED, TORCH_WEIGHTS
from testbed.tracker.settings import Settings

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def outcomes(runtime, stage):
    tracker, boxes = make_tracker("ossl", {"runtime": runtime}), [stage.box(200 + 7 * step, 180) for step in range(12)]
    tracker.init(stage.draw(boxes[0]), boxes[0])
    return np.array([(*(track := tracker.track(stage.draw(box))).box, track.confidence) for box in boxes[1:]])


@pytest.mark.parametrize("runtime", ["torch", pytest.param("torch-cuda", marks=GPU)])
def test_float_runtimes_give_the_same_track(stage, runtime):
    assert outcomes(runtime, stage) == pytest.approx(outcomes("onnx", stage), abs=1e-3)


def test_int8_stays_close_to_float(stage):
    coarse, fine = outcomes("onnx-int8", stage), outcomes("onnx", stage)
    assert compare(fine[:, :4], coarse[:, :4]).iou.min() > 0.9
    assert coarse[:, 4] == pytest.approx(fine[:, 4], abs=0.02)


def test_int8_sees_a_lit_car_at_night_as_float_does(stage):
    box = stage.box(300, 180)
    image = stage.draw(box)
    image = np.where((image != stage.draw()).any(2, keepdims=True), image.max(2, keepdims=True) // 2, image // 10)
    coarse, fine = (Branches(Settings(runtime=runtime)).start(image, box) for runtime in ("onnx-int8", "onnx"))
    assert np.std(coarse - fine) < 0.2 * np.std(fine)


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(CouldNotFinishError, match="no CUDA device"):
        make_tracker("ossl", {"runtime": "torch-cuda"})


@pytest.mark.parametrize(("runtime", "name"), [("onnx-int8", INT8_MODEL), ("torch", TORCH_WEIGHTS)])
def test_damaged_weights_are_bad_input(tmp_path, runtime, name):
    shutil.copy(SHIPPED / CARD, tmp_path)
    (tmp_path / name).write_bytes((SHIPPED / name).read_bytes()[:5000])
    with pytest.raises(BadInputError, match=name):
        make_tracker("ossl", {"runtime": runtime, "weights": str(tmp_path)})


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5_000_000


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
from testbed.tracker.registry import make_tracker
assert not {"cv2", "onnxruntime", "torch"} & set(sys.modules)
make_tracker("ossl")
assert "onnxruntime" in sys.modules and "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
