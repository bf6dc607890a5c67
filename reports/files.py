"""Writing result files so that a reader never meets half of one, and a spreadsheet never runs one."""

import contextlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from testbed.tracker.errors import CouldNotFinishError


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: built-in types, and None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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


def cannot_write(path: Path, error: OSError) -> CouldNotFinishError:
    return CouldNotFinishError(f"Cannot write {path}: {error.strerror or error}.")


def as_cell(text: str) -> str:
    """A user's text for a CSV cell: on one line, and never taken for a formula."""
    text = " ".join(text.split())
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
