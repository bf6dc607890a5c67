"""Make what TensorRT needs beside a float ONNX network: a half-precision copy, and reference outputs.

TensorRT 11 has no FP16 flag, so the precision has to be in the file. Version 10 builds the same file in the same way.
"""

from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from testbed.core.errors import BadInputError
from testbed.tracker.tensorrt_reference import Reference, Tensors, half_path, write_reference

# The work is in these. The rest stays in 32 bits, where a sum over a whole picture cannot overflow.
IN_HALF = {"Conv", "Relu", "Clip", "Add", "Concat", "MaxPool"}
PEAK_LEVELS = (255, 40)  # a day picture and a night one


def export_for_tensorrt(model: Path) -> float:
    """Returns the half-precision network's worst error, from running it in half precision on the CPU."""
    try:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base class
        raise BadInputError(f"Cannot load the float model {model}: {error}") from error
    rng, names = np.random.default_rng(0), [output.name for output in session.get_outputs()]
    feeds = [{each.name: _example(each.shape, peak, rng) for each in session.get_inputs()} for peak in PEAK_LEVELS]
    reference = Reference([(feed, dict(zip(names, session.run(names, feed), strict=True))) for feed in feeds])
    half = _halved(onnx.load(model))
    evaluator = ReferenceEvaluator(half)  # onnxruntime would quietly compute in 32 bits

    def run(inputs: Tensors) -> Tensors:
        return dict(zip(names, evaluator.run(names, dict(inputs)), strict=True))

    worst = reference.check(run, f"{model.name} in half precision")
    onnx.save(half, half_path(model))
    write_reference(model, reference)
    return worst


def _example(shape: list[int], peak: int, rng: np.random.Generator) -> np.ndarray:
    """Blotches for an RGB picture, and noise for anything else."""
    if len(shape) != 4 or shape[1] != 3:
        return (rng.integers(-8, 9, shape) / 8).astype(np.float32)
    coarse = rng.integers(0, peak + 1, (12, 12, 3)).astype(np.uint8)
    return cv2.resize(coarse, (shape[3], shape[2])).transpose(2, 0, 1)[None].astype(np.float32, order="C")


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    blocked = sorted({node.op_type for node in model.graph.node} - IN_HALF)
    half = OnnxModel(convert_float_to_float16(model, keep_io_types=True, op_block_list=blocked))
    half.remove_cascaded_cast_nodes()  # the converter rounds to half between two 32-bit nodes
    half.remove_useless_cast_nodes()
    half.topological_sort(is_deterministic=True)
    return half.model
