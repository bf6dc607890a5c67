"""A suite's folder. A run appears in it whole or not at all, and is reused only while nothing that made it changed."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from testbed.batch.evaluation.ingredients import Stamps
from testbed.core.errors import BadInputError
from testbed.reports.files import make_folder, write_text
from testbed.reports.suite_record import RESULT_NAME, Result, read_result

MARKER, PARTIAL, INGREDIENTS = ".suite", ".partial", ".ingredients"


@contextmanager
def claim(out: Path, name: str) -> Iterator[None]:
    """Only an earlier sitting of the same suite is written over, and never one that is still going."""
    if not (out / MARKER).is_file() and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} exists and is not an earlier suite's folder. Choose another --out.")
    make_folder(out)
    with (out / MARKER).open("a+", encoding="utf-8") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BadInputError(f"Another suite is running in {out}.") from error
        marker.seek(0)
        if (earlier := marker.read()) not in ("", name):
            raise BadInputError(f"{out} holds the suite '{earlier}', not '{name}'. Choose another --out.")
        marker.write("" if earlier else name)
        marker.flush()
        try:
            yield
        finally:
            shutil.rmtree(out / PARTIAL, ignore_errors=True)


class Store:
    def __init__(self, out: Path, unchanged: Callable[[Stamps], bool]) -> None:
        self._out, self._unchanged = out.absolute(), unchanged
        self._verified: dict[str, bool] = {}
        self._lock = Lock()
        for name in (PARTIAL, INGREDIENTS):
            make_folder(out / name)

    def stored(self, planned: Result) -> Result | None:
        found = read_result(self._out / planned.folder)
        return found if found and (found.case, found.seed) == (planned.case, planned.seed) else None

    def still_holds(self, result: Result) -> bool:
        """Whether the files that it depends on are as they were."""
        if (name := result.ingredients) not in self._verified:
            try:
                self._verified[name] = self._unchanged(json.loads((self._out / INGREDIENTS / name).read_bytes()))
            except (OSError, ValueError):
                self._verified[name] = False
        return self._verified[name]

    def forget(self) -> None:
        self._verified.clear()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A place for a run's folder, which does not exist yet."""
        with tempfile.TemporaryDirectory(dir=self._out / PARTIAL, ignore_cleanup_errors=True) as folder:
            yield Path(folder) / "run"

    def keep(self, result: Result, files: Stamps | None, folder: Path) -> None:
        """Thousands of files go into a run, and most runs share the list."""
        if files is not None:
            text = json.dumps(files, sort_keys=True)
            result.ingredients = hashlib.sha256(text.encode()).hexdigest()[:16]
            with self._lock:
                if not (path := self._out / INGREDIENTS / result.ingredients).exists():
                    write_text(path, text)
        make_folder(folder)
        write_text(folder / RESULT_NAME, result.model_dump_json() + "\n")
        place = self._out / result.folder
        make_folder(place.parent)
        if os.path.lexists(place):
            place.rename(folder.with_name("replaced"))
        folder.rename(place)
