"""Write a trained network as safetensors for torch, and as float and int8 ONNX files for the other runtimes."""

import json
import logging
import warnings
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from onnx.helper import make_node
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from safetensors.torch import save

from testbed.tracker.crops import CROP_PX, sample_grid, size_code
from testbed.tracker.network import Network
from testbed.tracker.runtimes import CARD, FLOAT_MODEL, INPUTS, INT8_MODEL, OUTPUTS, TORCH_WEIGHTS
from testbed.tracker.training.clips import Clips
from testbed.tracker.training.conditioning import conditioned

QUANTISED = ["Conv", "Relu", "Add", "Resize"]
UNCLIPPED = 0.92  # the share of the examples
PIXEL_SPAN = -2.2, 8.0  # after the network's gain, which lifts a lamp at night far above anything by day


class _Examples(CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def export(network: Network, examples: Clips, card: dict[str, object], folder: Path) -> None:
    """`network` and `examples` are on the CPU. The examples set the ranges of the int8 model's activations."""
    halved = {name: value.contiguous() for name, value in network.half().state_dict().items()}
    (folder / TORCH_WEIGHTS).write_bytes(save(halved))
    network.float()  # rounded as in that file, so that every runtime holds the same numbers
    feeds = list(_feeds(network, examples))
    _write_onnx(network, feeds[0], folder / FLOAT_MODEL)
    write_int8(network, feeds, folder / INT8_MODEL)
    (folder / CARD).write_text(json.dumps(card, indent=2) + "\n")


@torch.no_grad()
def _feeds(network: Network, clips: Clips) -> Iterator[dict[str, np.ndarray]]:
    for images, boxes in zip(clips.images * 255, clips.boxes, strict=True):
        templates = sample_grid(network.encode(images[:2])[0], boxes[:2], xp=torch)
        inputs = images[2:3], templates[None], size_code(boxes[2:3], torch)
        yield {name: value.contiguous().numpy() for name, value in zip(INPUTS, inputs, strict=True)}


def _write_onnx(network: Network, feed: dict[str, np.ndarray], path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but needs no further package
        torch.onnx.export(
            network, _tensors(feed), path, input_names=INPUTS, output_names=OUTPUTS, opset_version=17, dynamo=False
        )


def _tensors(feed: dict[str, np.ndarray]) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, feed.values()))


def write_int8(network: Network, feeds: list[dict[str, np.ndarray]], target: Path) -> None:
    _write_onnx(conditioned(network, list(map(_tensors, feeds))), feeds[0], target)
    model = onnx.load(target)
    _pad_first_convolution(model.graph)
    ranges = _ranges(model, feeds)
    logging.disable(logging.WARNING)  # advice to fold constants first, which the exporter has done
    try:
        quantize_static(
            model,
            target,
            _Examples(feeds[:1]),  # it wants some, though the ranges are given
            op_types_to_quantize=QUANTISED,
            nodes_to_exclude=[node.name for node in model.graph.node if _stays_float(node)],
            per_channel=True,
            reduce_range=True,  # the grid that `conditioned` rounds to
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": ranges},
        )
    finally:
        logging.disable(logging.NOTSET)
    onnx.save(free_the_crop_size(onnx.load(target)), target)


def _ranges(model: onnx.ModelProto, feeds: list[dict[str, np.ndarray]]) -> dict[str, list[dict[str, np.float32]]]:
    """The span of each tensor's 256 levels. Its extremes are mostly the target, so few examples may be clipped."""
    nodes = [node for node in model.graph.node if node.op_type in QUANTISED and not _stays_float(node)]
    names = {name for node in nodes for name in (node.input[0], *node.output)}
    names -= {tensor.name for tensor in model.graph.initializer}
    probed = deepcopy(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names - set(OUTPUTS)))
    session = onnxruntime.InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    extremes = [[(-values.min(), values.max()) for values in session.run(sorted(names), feed)] for feed in feeds]
    spans = dict(zip(sorted(names), np.quantile(extremes, UNCLIPPED, axis=0) * (-1, 1), strict=True))
    spans |= {node.input[0]: spans[node.output[0]] for node in nodes if node.op_type == "Relu"}
    spans["rgb0"] = PIXEL_SPAN
    return {name: [{"rmin": np.float32(low), "rmax": np.float32(high)}] for name, (low, high) in spans.items()}


def free_the_crop_size(model: onnx.ModelProto) -> onnx.ModelProto:
    """Lets the int8 model take a crop of any multiple of 16 pixels. Its layers always could; the export fixed them."""
    graph = model.graph
    matches = next(node for node in graph.node if node.op_type == "Reshape" and node.input[0] == "/MatMul_output_0")
    graph.node.remove(next(node for node in graph.node if node.output[0] == matches.input[1]))
    matches.input[1] = "matches_shape"
    graph.initializer.remove(next(tensor for tensor in graph.initializer if tensor.name == "zeros"))
    for name, leading, source in (("matches", (1, -1), "features"), ("zeros", (1, 1), "crop")):
        graph.initializer.append(numpy_helper.from_array(np.array(leading, np.int64), f"{name}_leading"))
        nodes = [
            make_node("Shape", [source], [f"{name}_sides"], start=2),
            make_node("Concat", [f"{name}_leading", f"{name}_sides"], [f"{name}_shape"], axis=0),
        ]
        if name == "zeros":
            nodes.append(make_node("ConstantOfShape", ["zeros_shape"], ["zeros"]))
        first_use = next(index for index, node in enumerate(graph.node) if nodes[-1].output[0] in node.input)
        for node in reversed(nodes):
            graph.node.insert(first_use, node)
    del graph.value_info[:]
    for value in (graph.input[0], *graph.output):
        for side in value.type.tensor_type.shape.dim[2:]:
            side.dim_param = "pixels" if value.name == "crop" else "cells"
    return model


def _pad_first_convolution(graph: onnx.GraphProto) -> None:
    """onnxruntime's fast int8 kernel takes channels in fours, so RGB gains a channel of zeros."""
    index, conv = next((index, node) for index, node in enumerate(graph.node) if node.op_type == "Conv")
    weights = next(tensor for tensor in graph.initializer if tensor.name == conv.input[1])
    padded = np.pad(numpy_helper.to_array(weights), ((0, 0), (0, 1), (0, 0), (0, 0)))
    weights.CopyFrom(numpy_helper.from_array(padded, weights.name))
    graph.initializer.append(numpy_helper.from_array(np.zeros((1, 1, CROP_PX, CROP_PX), np.float32), "zeros"))
    graph.node.insert(index, make_node("Concat", [conv.input[0], "zeros"], ["rgb0"], "rgb0", axis=1))
    conv.input[0] = "rgb0"


def _stays_float(node: onnx.NodeProto) -> bool:
    """Sums outside the layers, and the last convolutions, which set the box to a fraction of a pixel."""
    return (node.name.count("/") == 1 and node.op_type == "Add") or node.name.startswith(("/scores/", "/sides/"))
