import gymnasium
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from testbed.controllers.followers.learned import metadata_for
from testbed.controllers.spaces import TRACK, Interface

SMALL = {"camera.width": 128, "camera.height": 96, "world.size_m": 250, "world.traffic": 2, "duration_s": 10}


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine more only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def chase():
    def make(settings=None, **arguments):
        return gymnasium.make("testbed/Chase-v0", settings=SMALL | (settings or {}), **arguments).unwrapped

    return make


@pytest.fixture
def follow():
    def make(count=3, settings=None, courses=3, **arguments):
        settings = SMALL | (settings or {})
        return gymnasium.make_vec("testbed/Follow-v0", count, settings=settings, courses=courses, **arguments)

    return make


@pytest.fixture(scope="session")
def gains():
    """Of a linear policy that follows, with the action `velocity_change`."""
    matrix = np.zeros((len(TRACK), 4), np.float32)
    for name, action, gain in (
        *(("relative_forward", 0, 0.8), ("range_error", 0, 0.5), ("relative_right", 1, 0.4)),
        *(("height_error", 2, 1.0), ("bearing", 3, 0.5)),
    ):
        matrix[TRACK.index(name), action] = gain
    return matrix


@pytest.fixture
def write_policy(tmp_path, gains):
    def write(matrix=gains, control_hz=10, action="velocity_change", gimbal="auto", metadata=None):
        ends = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, size))
            for name, size in zip(("track", "action"), matrix.shape, strict=True)
        ]
        node, weights = (
            helper.make_node("MatMul", ["track", "gains"], ["action"]),
            numpy_helper.from_array(matrix, "gains"),
        )
        graph = helper.make_graph([node], "linear", ends[:1], ends[1:], [weights])
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, metadata_for(Interface(action, gimbal, control_hz, 12.0)) | (metadata or {}))
        onnx.save(model, path := tmp_path / "policy.onnx")
        return path

    return write
