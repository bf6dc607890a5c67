"""OSSL's options, and the named sets of them that give the paper's algorithm and its ablations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from testbed.tracker.options import apply_options

Variant = Literal["default", "siamfc", "subspace", "paper"]


@dataclass(frozen=True)
class Settings:
    """docs/trackers.md has the usual ones. The others each take one step back to the paper's algorithm."""

    variant: Variant = "default"
    runtime: str = "onnx-int8"
    weights: str = ""  # a folder that `testbed train` wrote; empty for the shipped weights
    similarity: Literal["head", "correlation"] = "head"  # or the paper's sliding template
    scale: Literal["head", "pyramid"] = "head"  # or the paper's three scales, at a fixed aspect
    semantic_weight: float = field(default=1.0, metadata={"range": (0, 100)})  # the paper's lambda
    update: Literal["newton", "paper"] = "newton"  # the paper adds its filter's response, and learns by gradient
    memory: int = field(default=10, metadata={"range": (1, 1000)})
    occlusion: Literal["off", "gate", "search"] = "search"  # the paper's gate only stores no weak sample
    recent_template: bool = True
    motion: bool = True  # False expects the target where it last was, unless there is a hint


_SIAMFC = Settings(
    similarity="correlation",
    scale="pyramid",
    semantic_weight=0.0,
    update="paper",
    occlusion="off",
    recent_template=False,
    motion=False,
)
VARIANTS = {
    "default": Settings(),
    "siamfc": _SIAMFC,
    "subspace": apply_options("ossl", _SIAMFC, {"semantic_weight": 1.0}),
    "paper": apply_options("ossl", _SIAMFC, {"semantic_weight": 1.0, "occlusion": "gate"}),
}


def read_settings(options: Mapping[str, Any]) -> Settings:
    """The other options apply on top of the variant."""
    return apply_options("ossl", VARIANTS[apply_options("ossl", Settings(), options).variant], options)
