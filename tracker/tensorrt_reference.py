"""Stored inputs and outputs of a float ONNX network, against which an engine is checked before it is trusted."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError

Tensors = Mapping[str, np.ndarray]
# The RMS error of an output, over that output's standard deviation. A GPU may use TF32 in a 32-bit engine.
TOLERANCE = 0.05


def half_path(model: Path) -> Path:
    return model.with_suffix(".fp16.onnx")


def reference_path(model: Path) -> Path:
    return model.with_suffix(".reference.npz")


def _fingerprint(model: Path) -> str:
    return hashlib.sha256(model.read_bytes() + half_path(model).read_bytes()).hexdigest()


@dataclass(frozen=True)
class Reference:
    cases: list[tuple[Tensors, Tensors]]  # inputs, and the outputs that the float network gives on a CPU

    def check(self, run: Callable[[Tensors], Tensors], what: str) -> float:
        """The worst error of any output. Raises if that is over the tolerance."""
        worst = 0.0
        for inputs, expected in self.cases:
            outputs = run(inputs)
            for name, wanted in expected.items():
                error = float(np.sqrt(np.mean((outputs[name] - wanted) ** 2)) / (wanted.std() + 1e-6))
                if not error <= TOLERANCE:
                    raise CouldNotFinishError(
                        f"{what} gives wrong results: its output '{name}' is off by {error:.1%} of its spread, "
                        f"and the limit is {TOLERANCE:.0%}."
                    )
                worst = max(worst, error)
        return worst


def write_reference(model: Path, reference: Reference) -> None:
    """Half precision is fine enough, and the inputs are chosen to be exact in it."""
    arrays = {
        f"{side}/{name}": np.stack([case[place][name] for case in reference.cases]).astype(np.float16)
        for place, side in enumerate(("in", "out"))
        for name in reference.cases[0][place]
    }
    np.savez_compressed(reference_path(model), allow_pickle=False, fingerprint=_fingerprint(model), **arrays)


def read_reference(model: Path) -> Reference:
    remedy = f"On a workstation, run `testbed hil export {model.parent}`."
    try:
        with np.load(reference_path(model)) as stored:
            fresh = str(stored["fingerprint"]) == _fingerprint(model)
            inputs, outputs = (
                {key.removeprefix(side): stored[key].astype(np.float32) for key in stored if key.startswith(side)}
                for side in ("in/", "out/")
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise BadInputError(f"Cannot read TensorRT's files for {model}: {error}. {remedy}") from error
    if not fresh or not outputs:
        raise BadInputError(f"The reference outputs beside {model} are for other weights. {remedy}")
    count = len(next(iter(outputs.values())))
    return Reference(
        [({k: v[n] for k, v in inputs.items()}, {k: v[n] for k, v in outputs.items()}) for n in range(count)]
    )
