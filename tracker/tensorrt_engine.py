"""Build a TensorRT engine from ONNX, and keep it. An engine fits one model, one TensorRT version and one GPU."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

from testbed.core.caches import cache_folder
from testbed.core.errors import CouldNotFinishError

WORKSPACE_BYTES = 1 << 28


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


def build_engine(trt: Any, model: Path) -> bytes:
    """`trt` is TensorRT's module. The network is strongly typed, so the file decides the precision."""
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(model.read_bytes()):
        problems = "; ".join(str(parser.get_error(number)) for number in range(parser.num_errors))
        raise CouldNotFinishError(f"TensorRT {trt.__version__} cannot parse {model}: {problems}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise CouldNotFinishError(f"TensorRT {trt.__version__} cannot build {model}. Its own messages say why.")
    return bytes(plan)


def cache_path(model: Path, version: str, gpu: str) -> Path | None:
    """None if there is nowhere to keep an engine."""
    digest = hashlib.sha256(model.read_bytes() + f"\0{version}\0{gpu}".encode()).hexdigest()[:24]
    folder = cache_folder("engines")
    return folder / f"{model.stem}-{digest}.engine" if folder else None


def store_engine(path: Path, plan: bytes) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(plan)
        partial.replace(path)
    except OSError as error:
        raise CouldNotFinishError(f"Cannot keep the engine at {path}: {error.strerror}. Set XDG_CACHE_HOME.") from error
