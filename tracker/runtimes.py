"""The seam between OSSL and whatever runs its network. Each runtime imports its own library when it starts."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError

SHIPPED = Path(__file__).parent / "weights"
FLOAT_MODEL, INT8_MODEL, TORCH_WEIGHTS, CARD = "ossl.onnx", "ossl.int8.onnx", "ossl.safetensors", "ossl.json"
INPUTS = ("crop", "templates", "size")


class Maps(NamedTuple):
    """The network's outputs, each float32 1 x channel x cell x cell."""

    scores: np.ndarray
    sides: np.ndarray
    features: np.ndarray
    embedding: np.ndarray


OUTPUTS = Maps._fields


class Runtime(Protocol):
    description: str  # the library, device and precision that really run
    any_size: bool  # whether it takes a narrower crop too

    def __call__(self, crop: np.ndarray, templates: np.ndarray, size: np.ndarray) -> Maps:
        """All float32: `crop` is 1 x RGB x 128 x 128 from 0 to 255, `templates` 1 x 2 x 64 x 64, `size` 1 x 3."""
        ...


class OnnxRuntime:
    def __init__(self, model: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base class
            raise BadInputError(f"Cannot load OSSL's model {model}: {error}") from error
        self.description = f"onnxruntime {onnxruntime.__version__}, CPU, {model.name}"
        self.any_size = isinstance(self._session.get_inputs()[0].shape[-1], str)

    def __call__(self, crop: np.ndarray, templates: np.ndarray, size: np.ndarray) -> Maps:
        return Maps(*self._session.run(OUTPUTS, dict(zip(INPUTS, (crop, templates, size), strict=True))))


class TorchRuntime:
    any_size = False

    def __init__(self, weights: Path, device: str) -> None:
        try:
            import torch

            from testbed.tracker.network import load_network, torch_device
        except ImportError as error:
            raise CouldNotFinishError(f"The torch runtime needs {error.name}: install the extra 'train'.") from error
        self._torch, self._device = torch, torch_device(device)
        try:
            self._network = load_network(weights).to(self._device)
        except Exception as error:
            raise BadInputError(f"Cannot load OSSL's weights {weights}: {error}") from error
        where = torch.cuda.get_device_name() if device == "cuda" else "CPU"
        self.description = f"torch {torch.__version__}, {where}, {weights.name}"

    def __call__(self, crop: np.ndarray, templates: np.ndarray, size: np.ndarray) -> Maps:
        torch = self._torch
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
                inputs = (torch.from_numpy(array).to(self._device) for array in (crop, templates, size))
                return Maps(*(output.cpu().numpy() for output in self._network(*inputs)))
        finally:
            torch.set_num_threads(threads)


# Each takes the folder of the weights.
RUNTIMES: dict[str, Callable[[Path], Runtime]] = {
    "onnx-int8": lambda folder: OnnxRuntime(folder / INT8_MODEL),
    "onnx": lambda folder: OnnxRuntime(folder / FLOAT_MODEL),
    "torch": lambda folder: TorchRuntime(folder / TORCH_WEIGHTS, "cpu"),
    "torch-cuda": lambda folder: TorchRuntime(folder / TORCH_WEIGHTS, "cuda"),
    "tensorrt": lambda folder: import_module("testbed.tracker.tensorrt_runtime").load(folder, half=True),
    "tensorrt-fp32": lambda folder: import_module("testbed.tracker.tensorrt_runtime").load(folder, half=False),
}
