"""Arrays with their times, streamed into one file that opens as far as it was written.

The file is gzip. Inside it, each time and then its array follow as `numpy.save` writes them.
"""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ArrayLog:
    """There is no file until there is an array. Its methods raise OSError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: io.BufferedWriter | None = None

    def write(self, t_s: float, array: NDArray[Any]) -> None:
        saved = io.BytesIO()
        np.save(saved, np.float64(t_s))
        np.save(saved, array)
        self._file = self._file or self._path.open("xb")
        self._file.write(gzip.compress(saved.getvalue(), 1, mtime=0))
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()


def read_arrays(path: Path) -> Iterator[tuple[float, NDArray[Any]]]:
    """Until the file ends or is damaged. One that is missing holds none."""
    with suppress(OSError, EOFError, ValueError, TypeError, MemoryError, zlib.error), gzip.open(path) as file:
        while True:
            yield float(np.lib.format.read_array(file)), np.lib.format.read_array(file)
