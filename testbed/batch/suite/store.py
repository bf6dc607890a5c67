"""The runs in a suite's folder. Each appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.reports.files import make_folder, write_json
from testbed.reports.suite_record import RESULT_NAME, Result

PARTIAL = ".partial"


@contextmanager
def scratch(out: Path) -> Iterator[Path]:
    """A place for a run's folder, which does not exist yet."""
    make_folder(out / PARTIAL)
    with tempfile.TemporaryDirectory(dir=out.absolute() / PARTIAL, ignore_cleanup_errors=True) as folder:
        yield Path(folder) / "run"


def keep(out: Path, result: Result, folder: Path) -> None:
    make_folder(folder)
    write_json(folder / RESULT_NAME, result.model_dump(exclude_defaults=True))
    place = out / result.folder
    make_folder(place.parent)
    if os.path.lexists(place):  # it had no result
        place.rename(folder.with_name("replaced"))
    folder.rename(place)
