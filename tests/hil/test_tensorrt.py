"""Real TensorRT parses and builds here. Running needs a GPU, so the run path meets a stand-in for TensorRT and CUDA."""

import contextlib
import ctypes
import gc
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.check import try_tracker
from testbed.tracker.registry import make_tracker
from testbed.tracker.runtimes import FLOAT_MODEL, SHIPPED
from testbed.tracker.tensorrt_engine import build_engine, cache_path
from testbed.tracker.tensorrt_export import export_for_tensorrt
from testbed.tracker.tensorrt_reference import half_path, read_reference

MODEL = SHIPPED / FLOAT_MODEL
NETWORKS = [path for path in sorted(SHIPPED.glob("*.onnx")) if ".int8" not in path.name]


class StandInCuda:
    """The device's memory is the host's. As on a GPU, nothing in a stream happens before the synchronise.

    Each call is first made on the real bindings where they are installed, which check its arguments' types.
    """

    def __init__(self, real):
        self.blocks, self.queue, self._real = {}, [], real
        self.CUdevice_attribute = real.CUdevice_attribute
        self._calls = {
            "cuDeviceGet": lambda _: 0,
            "cuDeviceGetName": lambda *_: b"Stand-in\0   ",
            "cuDeviceGetAttribute": lambda *_: 8,
            "cuDevicePrimaryCtxRetain": lambda _: real.CUcontext(1),
            "cuStreamCreate": lambda _: real.CUstream(7),
            "cuMemAlloc": lambda size: real.CUdeviceptr(self._allocate(size)),
            "cuMemAllocHost": self._allocate,
            "cuMemFree": lambda address: self.blocks.pop(int(address)),
            "cuMemFreeHost": self.blocks.pop,
            "cuMemcpyHtoDAsync": self._copy,
            "cuMemcpyDtoHAsync": self._copy,
            "cuStreamSynchronize": lambda _: [self.queue.pop(0)() for _ in self.queue[:]],
        }

    def _allocate(self, size):
        block = ctypes.create_string_buffer(size)
        self.blocks[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def _copy(self, target, source, size, stream):
        assert size == len(self.blocks[target]) == len(self.blocks[source])
        self.queue.append(lambda: ctypes.memmove(target, source, size))

    def __getattr__(self, name):
        def call(*arguments):
            with contextlib.suppress(RuntimeError):  # no driver, which they find out after reading the arguments
                getattr(self._real, name)(*arguments)
            return 0, self._calls.get(name, lambda *_: None)(*arguments)

        return call


class StandInEngine:
    """Its plan is the ONNX file, which onnxruntime runs. It is its own execution context."""

    def __init__(self, plan, cuda, real, error):
        self._session, self._cuda, self._error = onnxruntime.InferenceSession(plan), cuda, error
        self._shapes = {each.name: each.shape for each in self._session.get_inputs() + self._session.get_outputs()}
        self._inputs, self._addresses = [each.name for each in self._session.get_inputs()], {}
        self.num_io_tensors, self.get_tensor_name = len(self._shapes), list(self._shapes).__getitem__
        self.get_tensor_shape, self.get_tensor_dtype = self._shapes.get, lambda _: real.float32
        self.get_tensor_mode = lambda name: getattr(real.TensorIOMode, "INPUT" if name in self._inputs else "OUTPUT")
        self.set_tensor_address, self.create_execution_context = self._addresses.__setitem__, lambda: self

    def _view(self, name):
        return np.frombuffer(self._cuda.blocks[self._addresses[name]], np.float32).reshape(self._shapes[name])

    def _run(self):
        names = [name for name in self._shapes if name not in self._inputs]
        for name, value in zip(names, self._session.run(names, {n: self._view(n) for n in self._inputs}), strict=True):
            self._view(name)[...] = value + self._error

    def execute_async_v3(self, stream):
        self._cuda.queue.append(self._run)
        return True


@pytest.fixture
def real():
    return pytest.importorskip("tensorrt_rtx", reason="run .ci/setup-hil.sh")


@pytest.fixture
def gpu(real, monkeypatch, tmp_path):
    driver = pytest.importorskip("cuda.bindings.driver", reason="run .ci/setup-hil.sh")
    with contextlib.suppress(RuntimeError):
        if not driver.cuInit(0)[0]:
            pytest.skip("the stand-in's addresses must not reach a real driver")
    state = SimpleNamespace(cuda=StandInCuda(driver), built=[], error=0.0)

    def deserialise(plan):
        return None if plan == b"damaged" else StandInEngine(plan, state.cuda, real, state.error)

    class StandInTensorRt:
        __version__ = "10.3.0"
        Logger, TensorIOMode, float32 = real.Logger, real.TensorIOMode, real.float32
        Runtime = staticmethod(lambda _: SimpleNamespace(deserialize_cuda_engine=deserialise))

    state.trt = StandInTensorRt
    monkeypatch.setitem(sys.modules, "tensorrt", StandInTensorRt)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", state.cuda)
    monkeypatch.setattr(
        "testbed.tracker.tensorrt_runtime.build_engine",
        lambda _, model: state.built.append(model) or model.read_bytes(),
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return state


def ossl(runtime="tensorrt"):
    return make_tracker("ossl", {"runtime": runtime})


def test_the_shipped_reference_is_for_the_shipped_network():
    """If this fails after new weights, run `testbed hil export`."""
    session = onnxruntime.InferenceSession(MODEL)
    names = [each.name for each in session.get_outputs()]
    assert read_reference(MODEL).check(lambda feed: dict(zip(names, session.run(names, feed), strict=True)), "") < 0.01
    assert {MODEL, half_path(MODEL)} <= set(NETWORKS)


def test_the_export_is_half_precision_and_goes_stale_loudly(tmp_path):
    model = shutil.copy(MODEL, tmp_path / MODEL.name)
    with pytest.raises(BadInputError, match="testbed hil export"):
        read_reference(model)
    assert 0 < export_for_tensorrt(model) < 0.02
    graph = onnx.load(half_path(model)).graph
    types = {each.name: each.data_type for each in graph.initializer}
    assert {types[node.input[1]] for node in graph.node if node.op_type == "Conv"} == {onnx.TensorProto.FLOAT16}
    read_reference(model)
    model.write_bytes(model.read_bytes() + b"\0")
    with pytest.raises(BadInputError, match="other weights"):
        read_reference(model)


@pytest.mark.parametrize("network", NETWORKS, ids=lambda path: path.name)
def test_real_tensorrt_builds(real, network):
    assert len(build_engine(real, network)) > network.stat().st_size / 2


def test_real_tensorrt_names_a_file_that_it_cannot_parse(real, tmp_path):
    (broken := tmp_path / "broken.onnx").write_bytes(b"not a network")
    with pytest.raises(CouldNotFinishError, match=r"cannot parse .*broken\.onnx"):
        build_engine(real, broken)


def test_the_stand_in_has_only_what_real_tensorrt_has(real):
    engine = StandInEngine(MODEL.read_bytes(), None, real, 0)
    assert {name for name in dir(engine) if name[0] != "_"} <= {*dir(real.ICudaEngine), *dir(real.IExecutionContext)}


def test_the_run_path_tracks_as_onnxruntime_does(gpu, monkeypatch):
    monkeypatch.setattr("testbed.hil.check.FPS", 1e6)
    tracker = ossl("tensorrt-fp32")
    assert try_tracker(tracker, 15).mean_iou == pytest.approx(try_tracker(ossl("onnx"), 15).mean_iou, abs=1e-4)
    assert "TensorRT 10.3.0, Stand-in (sm_88, 8 SMs), FP32" in tracker.describe()["runtime"]
    del tracker
    gc.collect()
    assert not gpu.cuda.blocks


def test_an_engine_is_built_once_for_a_model_a_version_and_a_gpu(gpu, tmp_path):
    assert "FP16" in ossl().describe()["runtime"]
    ossl()
    assert gpu.built == [half_path(MODEL)]
    next(tmp_path.rglob("*.engine")).write_bytes(b"damaged")
    ossl()
    gpu.trt.__version__ = "11.4.1"
    ossl()
    assert len(gpu.built) == 3
    assert len({cache_path(model, "10", name) for model in (MODEL, half_path(MODEL)) for name in "ab"}) == 4


@pytest.mark.parametrize("error", [3.0, np.nan])
def test_a_wrong_engine_is_refused_and_not_kept(gpu, tmp_path, error):
    gpu.error = error
    with pytest.raises(CouldNotFinishError, match="wrong results"):
        ossl()
    assert not list(tmp_path.rglob("*.engine"))


def test_asked_for_and_unusable_is_an_error(gpu, monkeypatch):
    gpu.cuda.cuInit = lambda _: (gpu.cuda._real.CUresult.CUDA_ERROR_NO_DEVICE,)
    with pytest.raises(CouldNotFinishError, match="CUDA_ERROR_NO_DEVICE"):
        ossl()
    gpu.trt.__version__ = "8.6.2"
    with pytest.raises(CouldNotFinishError, match=r"too old.*JetPack 6\.1"):
        ossl()
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(CouldNotFinishError, match="system-site-packages"):
        ossl()
