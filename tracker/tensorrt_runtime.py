"""OSSL's network on native TensorRT 10 or 11. There is no other path here: without TensorRT and a GPU, it raises.

Memory goes through CUDA's driver API. The runtime API in the Arm wheels is built for servers, and not for a Jetson.
"""

import ctypes
import importlib
import math
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.errors import CouldNotFinishError
from testbed.tracker.runtimes import FLOAT_MODEL, INPUTS, OUTPUTS, Maps
from testbed.tracker.tensorrt_engine import build_engine, cache_path, logger, store_engine
from testbed.tracker.tensorrt_reference import Tensors, half_path, read_reference

OLDEST_MAJOR = 10


def _checked(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """CUDA's bindings return a status, and then the result if there is one."""
    status, *results = function(*arguments)
    if int(status):
        raise CouldNotFinishError(f"CUDA failed in {function.__name__}: {status.name}.")
    return results[0] if results else None


class Gpu:
    """The first device, in its primary context, which TensorRT uses too."""

    def __init__(self, cuda: Any) -> None:
        try:
            _checked(cuda.cuInit, 0)
            device = _checked(cuda.cuDeviceGet, 0)
        except Exception as error:  # with no driver, the bindings raise errors of several kinds of their own
            raise CouldNotFinishError(f"TensorRT needs a CUDA device, and finds none: {error}") from error
        name = _checked(cuda.cuDeviceGetName, 256, device).split(b"\0")[0].decode()
        major, minor, units = (
            _checked(cuda.cuDeviceGetAttribute, getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{fact}"), device)
            for fact in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
        self.name = f"{name} (sm_{major}{minor}, {units} SMs)"  # every Orin is called Orin
        self._cuda, self._context = cuda, _checked(cuda.cuDevicePrimaryCtxRetain, device)
        self.enter()

    def enter(self) -> None:
        """A context is current for one thread only."""
        _checked(self._cuda.cuCtxSetCurrent, self._context)


class Executor:
    """One engine with its stream and buffers. The host's are pinned, so that the copies join the stream."""

    def __init__(self, trt: Any, cuda: Any, gpu: Gpu, engine: Any) -> None:
        self._gpu = gpu
        self._cuda, self._engine, self._context = cuda, engine, engine.create_execution_context()
        if self._context is None:
            raise CouldNotFinishError("TensorRT cannot make an execution context. The GPU may be out of memory.")
        release = ExitStack()
        weakref.finalize(self, release.close)
        self._stream = _checked(cuda.cuStreamCreate, 0)
        release.callback(cuda.cuStreamDestroy, self._stream)
        self._inputs: dict[str, tuple[np.ndarray, int]] = {}  # the pinned array, and the address on the device
        self._outputs: dict[str, tuple[np.ndarray, int]] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape = tuple(engine.get_tensor_shape(name))
            if engine.get_tensor_dtype(name) != trt.float32 or min(shape) < 1:
                raise CouldNotFinishError(f"The network's tensor '{name}' should be float32 with a fixed shape.")
            kind = ctypes.c_float * math.prod(shape)
            pinned = _checked(cuda.cuMemAllocHost, ctypes.sizeof(kind))
            release.callback(cuda.cuMemFreeHost, pinned)
            device = _checked(cuda.cuMemAlloc, ctypes.sizeof(kind))
            release.callback(cuda.cuMemFree, device)
            self._context.set_tensor_address(name, int(device))
            side = self._inputs if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT else self._outputs
            side[name] = np.ctypeslib.as_array(kind.from_address(int(pinned))).reshape(shape), int(device)

    def __call__(self, inputs: Tensors) -> Tensors:
        """Returns after the synchronise, so whoever times this call times the GPU's work too."""
        cuda, stream = self._cuda, self._stream
        self._gpu.enter()
        for name, (host, device) in self._inputs.items():
            host[...] = inputs[name]
            _checked(cuda.cuMemcpyHtoDAsync, device, host.ctypes.data, host.nbytes, stream)
        if not self._context.execute_async_v3(int(stream)):
            raise CouldNotFinishError("TensorRT could not run the engine.")
        for host, device in self._outputs.values():
            _checked(cuda.cuMemcpyDtoHAsync, host.ctypes.data, device, host.nbytes, stream)
        _checked(cuda.cuStreamSynchronize, stream)
        return {name: host.copy() for name, (host, _) in self._outputs.items()}


def _libraries() -> tuple[Any, Any]:
    try:
        trt, cuda = map(importlib.import_module, ("tensorrt", "cuda.bindings.driver"))
    except ImportError as error:
        raise CouldNotFinishError(
            f"The TensorRT runtime cannot start: {error}. On a Jetson, make the environment with "
            "--system-site-packages, which brings JetPack's TensorRT, and install hil/requirements.txt."
        ) from error
    if int(trt.__version__.split(".")[0]) < OLDEST_MAJOR:
        raise CouldNotFinishError(
            f"TensorRT {trt.__version__} is too old. It takes {OLDEST_MAJOR} or later, which comes with JetPack 6.1; "
            "JetPack 6.0 has 8.6. Upgrade JetPack, or leave out the runtime option to run OSSL on the CPU."
        )
    return trt, cuda


class TensorRtRuntime:
    """`model` is the float ONNX file. Every load checks the engine against the reference, which also warms it up."""

    any_size = False

    def __init__(self, model: Path, half: bool) -> None:
        trt, cuda = _libraries()
        gpu, reference, source = Gpu(cuda), read_reference(model), half_path(model) if half else model
        self._loader = trt.Runtime(logger(trt))  # must outlive the engine
        kept = cache_path(source, trt.__version__, gpu.name)
        engine = self._loader.deserialize_cuda_engine(kept.read_bytes()) if kept and kept.exists() else None
        plan = None
        if engine is None:
            engine = self._loader.deserialize_cuda_engine(plan := build_engine(trt, source))
        if engine is None:
            raise CouldNotFinishError(f"TensorRT cannot load the engine that it built from {source}.")
        self._run = Executor(trt, cuda, gpu, engine)
        what = f"TensorRT {trt.__version__}, {gpu.name}, {'FP16' if half else 'FP32'}, {source.name}"
        error = reference.check(self._run, what if plan else f"The engine {kept}")
        if plan and kept:
            store_engine(kept, plan)
        self.description = f"{what}, within {error:.1%} of the reference"

    def __call__(self, crop: np.ndarray, templates: np.ndarray, size: np.ndarray) -> Maps:
        outputs = self._run(dict(zip(INPUTS, (crop, templates, size), strict=True)))
        return Maps(*(outputs[name] for name in OUTPUTS))


def load(folder: Path, half: bool) -> TensorRtRuntime:
    return TensorRtRuntime(folder / FLOAT_MODEL, half)
