"""Write a trained network as safetensors for torch, and as float and int8 ONNX files for the other runtimes."""

import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from safetensors.torch import save_file

from testbed.tracker.crops import sample_grid
from testbed.tracker.network import Network
from testbed.tracker.runtimes import CARD, FLOAT_MODEL, INPUTS, INT8_MODEL, OUTPUTS, TORCH_WEIGHTS
from testbed.tracker.training.clips import Clips


class _Examples(CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def export(network: Network, examples: Clips, card: dict[str, object], folder: Path) -> None:
    """`network` and `examples` are on the CPU. The examples set the ranges of the int8 model's activations."""
    save_file({name: value.contiguous() for name, value in network.state_dict().items()}, folder / TORCH_WEIGHTS)
    feeds = list(_feeds(network, examples))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but needs no further package
        torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, feeds[0].values())),
            folder / FLOAT_MODEL,
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=17,
            dynamo=False,
        )
    _quantise(folder / FLOAT_MODEL, folder / INT8_MODEL, feeds)
    (folder / CARD).write_text(json.dumps(card, indent=2) + "\n")


@torch.no_grad()
def _feeds(network: Network, clips: Clips) -> Iterator[dict[str, np.ndarray]]:
    for images, boxes in zip(clips.images * 255, clips.boxes, strict=True):
        templates = sample_grid(network.encode(images[:2])[0], boxes[:2], xp=torch)
        yield dict(zip(INPUTS, (images[2:3].contiguous().numpy(), templates[None].numpy()), strict=True))


def _quantise(source: Path, target: Path, feeds: list[dict[str, np.ndarray]]) -> None:
    # The first convolution is faster in float, and the last ones set the box to a fraction of a pixel.
    in_float = ("/backbone/fine/fine.0/", "/score/", "/sides/")
    logging.disable(logging.WARNING)  # advice to fold constants first, which the exporter has done
    try:
        quantize_static(
            source,
            target,
            _Examples(feeds),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
            nodes_to_exclude=[node.name for node in onnx.load(source).graph.node if _stays_float(node, in_float)],
            per_channel=True,
            reduce_range=True,  # without VNNI, 8-bit weights overflow the CPU's 16-bit sums
            activation_type=QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},
        )
    finally:
        logging.disable(logging.NOTSET)


def _stays_float(node: onnx.NodeProto, prefixes: tuple[str, ...]) -> bool:
    outside_layers = node.name.count("/") == 1 and node.op_type == "Add"
    return outside_layers or node.name.startswith(prefixes)
