"""Result files: a folder for each tracker with `SEQ.txt` in it, as pysot-toolkit and got10k keep them."""

import re
from pathlib import Path

from testbed.batch.evaluation.layouts import subfolders, text_files
from testbed.core.errors import BadInputError
from testbed.reports.boxes import Mask
from testbed.reports.files import write_text
from testbed.tracker.labels import Boxes, check_start, format_box, has_box, read_boxes, read_numbers
from testbed.tracker.types import Box

SEEN = ".seen"  # beside `SEQ.txt`: 1 for each frame whose box the tracker gave and did not doubt, else 0


def write_boxes(path: Path, boxes: Boxes) -> None:
    rows = (Box(*row) if present else None for row, present in zip(boxes.tolist(), has_box(boxes), strict=True))
    write_text(path, "".join(format_box(box) + "\n" for box in rows))


def write_result(path: Path, boxes: Boxes, seen: Mask) -> None:
    write_boxes(path, boxes)
    write_text(path.with_suffix(SEEN), "".join(f"{each:d}\n" for each in seen.tolist()))


def tracker_folders(results: Path, sequences: list[str]) -> list[Path]:
    """`results` is one tracker's folder, or a folder of those."""
    if not results.is_dir():
        raise BadInputError(f"There is no folder at {results}.")
    for folders in ([results.resolve()], subfolders(results)):
        if found := [folder for folder in folders if _result_files(folder, sequences)]:
            return found
    raise BadInputError(f"{results} holds no results for this benchmark: expected files like {sequences[0]}.txt.")


def read_results(folder: Path, labels: dict[str, Boxes]) -> dict[str, tuple[Boxes, Mask]]:
    """Every sequence must be there, whole."""
    files, results = _result_files(folder, list(labels)), {}
    for name, truth in labels.items():
        if name not in files:
            missing = len(labels) - len(files)
            raise BadInputError(f"Sequence {name} has no result in {folder} ({missing} of {len(labels)} are missing).")
        boxes, beside = read_boxes(files[name], truth.__len__, start_is_checked=True), files[name].with_suffix(SEEN)
        seen = read_numbers(beside)[:, 0] > 0 if beside.is_file() else has_box(boxes)
        for rows, path in ((boxes, files[name]), (seen, beside)):
            if len(rows) != len(truth):
                raise BadInputError(
                    f"Sequence {name} has {len(truth)} labels but {len(rows)} results in {path}. "
                    "Each frame needs a row, with nan where there is no box."
                )
        check_start(truth, boxes, files[name])
        results[name] = boxes, seen
    return results


def _result_files(folder: Path, sequences: list[str]) -> dict[str, Path]:
    paths = text_files(folder)
    exact, loose = {path.stem: path for path in paths}, {_loosely(path.stem): path for path in paths}
    taken = set(sequences)
    found = {}
    for name in sequences:
        alike = loose.get(_loosely(name))
        if path := exact.get(name) or (alike if alike and alike.stem not in taken else None):
            found[name] = path
        elif (nested := folder / name / f"{name}_001.txt").is_file():  # GOT-10k's
            found[name] = nested
    return found


def _loosely(name: str) -> str:
    """Toolkits write Jogging-1, Jogging.1 and jogging_1."""
    return re.sub("[._]", "-", name.lower())
