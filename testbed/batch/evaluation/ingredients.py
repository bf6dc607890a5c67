"""The files that a tracker's answers depend on, so that a stored result is reused only while none has changed."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import testbed.tracker

Stamps = dict[str, list[int]]  # a file's size and times of change, by path; empty for a missing file

# Compiled libraries open these without Python seeing it.
MODEL_SUFFIXES = {".onnx", ".engine", ".plan", ".trt", ".pt", ".pth", ".pb", ".tflite", ".caffemodel", ".bin", ".xml"}


def stamps(paths: Iterable[str | Path]) -> Stamps:
    found: Stamps = {}
    for path in map(Path, paths):
        try:
            status = path.stat()
            found[str(path)] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        except OSError:
            found[str(path)] = []
    return found


class Ingredients:
    """Make one for a worker process, before it loads the tracker. It cannot be removed again."""

    def __init__(self) -> None:
        self._since_ns = time.time_ns()
        self._read: set[str] = set()
        self._watching = False
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._watching and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_RDWR):
                self._read.add(os.path.abspath(path))  # noqa: PTH100 - resolving would open more files

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._watching = True
        try:
            yield
        finally:
            self._watching = False

    def stamps(self, spec: str, options: Mapping[str, Any]) -> Stamps | None:
        """None when a file changed after the process began: it may have been loaded as it was before."""
        modules = [
            file
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] not in sys.stdlib_module_names
            and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        ]
        read = [p for p in self._read if not p.startswith(("/proc/", "/sys/", "/dev/")) and "__pycache__" not in p]
        found = stamps({*modules, *read, *map(str, _models(spec, options))})
        return None if any(stamp and stamp[2] > self._since_ns for stamp in found.values()) else found


def _models(spec: str, options: Mapping[str, Any]) -> Iterator[Path]:
    named = [Path(value).expanduser() for value in options.values() if isinstance(value, str) and value]
    yield from (path.absolute() for path in named if os.path.isfile(path))  # noqa: PTH113 - any text may come here
    folders = [Path(testbed.tracker.__file__).parent, *named]
    if models := os.environ.get("TESTBED_MODELS"):
        folders.append(Path(models))
    if ":" in spec:
        source = spec.rpartition(":")[0]
        folders.append(Path(getattr(sys.modules.get(source), "__file__", None) or source).parent)
    for folder in filter(os.path.isdir, folders):
        nearby = (path for pattern in ("*", "*/*") for path in folder.absolute().glob(pattern))
        yield from (path for path in nearby if path.suffix in MODEL_SUFFIXES)
