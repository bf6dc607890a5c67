"""Write a trained network as a policy file, which `--controller` takes."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from testbed.controllers.followers.learned import metadata_for
from testbed.controllers.spaces import TRACK, Interface
from testbed.core.errors import BadInputError


def save_policy(network: torch.nn.Module, interface: Interface, path: str | Path) -> None:
    """`network` maps a batch of `track` observations to actions. `interface` is `env.unwrapped.interface`."""
    if Path(path).suffix != ".onnx":
        raise BadInputError(f"A policy's file name ends in .onnx, and this is {path}.")
    example, buffer = torch.zeros(1, len(TRACK), device=next(network.parameters()).device), io.BytesIO()
    try:
        shape = tuple(network(example).shape)
    except Exception as error:
        raise BadInputError(f"A controller gets only the `track` observation, which this refuses: {error}") from error
    if shape != (1, interface.action_size):
        raise BadInputError(f"The interface has {interface.action_size} actions, and the network's shape is {shape}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the older exporter, which needs no further package
        torch.onnx.export(network, (example,), buffer, input_names=["track"], output_names=["action"], dynamo=False)  # type: ignore[arg-type]
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, metadata_for(interface))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
