import json
import math

import cv2
import numpy as np
import pytest
import torch

from testbed.core.errors import BadInputError
from testbed.tracker.network import load_network
from testbed.tracker.registry import make_tracker
from testbed.tracker.runtimes import CARD, SHIPPED, TORCH_WEIGHTS
from testbed.tracker.training.loop import Schedule, Trainer, start_network
from testbed.tracker.training.objective import losses, respond
from testbed.tracker.training.pictures import gather_pictures
from testbed.tracker.training.pipeline import Data, load_sources, train, validate
from testbed.tracker.training.recorded import Recordings
from testbed.tracker.types import Box


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def data(tmp_path_factory, stage):
    root = tmp_path_factory.mktemp("data")
    for folder in ("photos", "cutouts", "sequences/car"):
        (root / folder).mkdir(parents=True)
    cv2.imwrite(str(root / "photos" / "ground.png"), stage.draw())
    cv2.imwrite(
        str(root / "cutouts" / "disc.png"), cv2.circle(np.zeros((64, 64, 4), np.uint8), (32, 32), 31, [255] * 4, -1)
    )
    boxes = [stage.box(200 + 9 * step, 180, 1 + step / 5) for step in range(6)]
    for number, box in enumerate(boxes):
        cv2.imwrite(str(root / "sequences" / "car" / f"{number}.png"), stage.draw(box)[..., ::-1])
    np.savetxt(root / "sequences" / "car" / "groundtruth.txt", boxes, delimiter=",")
    return Data(root, [root / "sequences"], things=4)


@pytest.fixture(scope="module")
def source(data):
    return load_sources(data, seed=0)[0]


def test_recorded_boxes_stay_on_the_target(data):
    torch.manual_seed(0)
    clips = Recordings([data.sequences[0] / "car"], 100).clips(6)
    for image, box in zip(clips.images.flatten(0, 1), clips.boxes.flatten(0, 1), strict=True):
        red = Box(*cv2.boundingRect((image[0] - image[1] > 0.3).byte().numpy()))
        if min(red.left, red.top) > 0 and max(red.left + red.width, red.top + red.height) < 128:
            assert red.iou(Box.around(*box.tolist())) > 0.8


def test_the_shipped_network_solves_fresh_clips(source):
    torch.manual_seed(0)
    assert validate(load_network(SHIPPED / TORCH_WEIGHTS), [source(12)])["iou"]["combined"] > 0.6


def test_training_lowers_the_loss(source, tmp_path):
    torch.manual_seed(0)
    clips, network = source(2), start_network("random")
    before = sum(losses(respond(network, clips), clips).values())
    Trainer(network, Schedule(12, 2, 0, peak_rate=0.1), tmp_path / "run.pt").run(lambda _: clips, math.inf, print)
    assert sum(losses(respond(network.train(), clips), clips).values()) < 0.8 * before


def test_a_resumed_run_ends_with_the_same_weights(source, tmp_path):
    def run(name, deadline_s):
        torch.manual_seed(0)
        trainer = Trainer(start_network("random"), Schedule(3, 2, seed=5), tmp_path / name)
        trainer.run(source, deadline_s, print)
        return trainer

    assert run("stopped.pt", deadline_s=0).step == 1
    resumed, whole = run("stopped.pt", math.inf).network, run("whole.pt", math.inf).network
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    with pytest.raises(BadInputError, match="belongs to a run with"):
        Trainer(whole, Schedule(4, 2, seed=5), tmp_path / "whole.pt")


def test_one_call_makes_weights_that_track(data, stage, tmp_path):
    assert train(data, Schedule(2, 4, 0), tmp_path, str(SHIPPED / TORCH_WEIGHTS), "cpu", math.inf, print)
    assert json.loads((tmp_path / CARD).read_text())["step"] == 2
    for runtime in ("onnx-int8", "onnx", "torch"):
        tracker = make_tracker("ossl", {"weights": str(tmp_path), "runtime": runtime, "occlusion": "off"})
        tracker.init(stage.draw(stage.box(200, 180)), stage.box(200, 180))
        assert tracker.track(stage.draw(stage.box(215, 180))).box.iou(stage.box(215, 180)) > 0.6


def test_missing_data_is_explained(tmp_path):
    for call, message in [
        (lambda: load_sources(Data(tmp_path), 0), "No pictures in"),
        (lambda: load_sources(Data(tmp_path, [tmp_path]), 0), "holds no sequence"),
        (lambda: gather_pictures(tmp_path, tmp_path / "out"), "Install it first"),
        (lambda: start_network("nothing.safetensors"), "Cannot start from"),
    ]:
        with pytest.raises(BadInputError, match=message):
            call()
