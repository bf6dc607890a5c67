"""Writing result files so that a reader never meets half of one, and a spreadsheet never runs one."""

import contextlib
import fcntl
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: built-in types, None for NaN, and text that `float` reads for infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=1, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Replaces `path` whole, or leaves it as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise cannot_write(path, error) from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error


def refuse_used(out: Path | None, by: str) -> None:
    """`by` is what would write there, such as "a run"."""
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} is not an empty folder, and {by} never overwrites anything. Choose another --out.")


@contextlib.contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Makes `folder` and keeps every other command out of it. Look at what it holds only once inside."""
    if folder.exists() and not folder.is_dir():
        raise BadInputError(f"{folder} is not a folder. Choose another --out.")
    make_folder(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInputError(f"Another command is writing in {folder}. Wait, or choose another folder.") from error
        try:
            yield
        finally:
            fcntl.flock(handle, fcntl.LOCK_UN)  # closing would not do, if a forked child still holds a copy
    finally:
        os.close(handle)


def cannot_write(path: Path, error: OSError) -> CouldNotFinishError:
    return CouldNotFinishError(f"Cannot write {path}: {error.strerror or error}.")


def as_cell(text: str) -> str:
    """A user's text for a CSV cell: on one line, and never taken for a formula."""
    text = " ".join(text.split())
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
