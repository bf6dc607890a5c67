"""Finds the sequences of a benchmark in the folders that its authors ship."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from testbed.batch.evaluation.sequences import Sequence, frame_ranges
from testbed.core.errors import BadInputError
from testbed.reports.boxes import Protocol
from testbed.tracker.footage import list_images
from testbed.tracker.image_order import natural_order
from testbed.tracker.labels import read_text

LABEL_FOLDERS = ("anno", "annotations")
VIDEO_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mts", ".ts", ".mpg", ".wmv"}
_OWN_LABELS = re.compile(r"groundtruth(?:_rect)?(?:\.(\d+))?\.txt", re.IGNORECASE)

# Flag files carry no names. These are the orders in the benchmarks' own toolkits.
UAV123_FLAGS = (
    "scale variation", "aspect ratio change", "low resolution", "fast motion", "full occlusion", "partial occlusion",
    "out of view", "background clutter", "illumination variation", "viewpoint change", "camera motion",
    "similar object",
)  # fmt: skip
UAVDT_FLAGS = (
    "background clutter", "camera motion", "object motion", "small object", "illumination variation", "object blur",
    "scale variation", "long-term tracking", "large occlusion",
)  # fmt: skip
VISDRONE_FLAGS = (
    "aspect ratio change", "background clutter", "camera motion", "fast motion", "full occlusion",
    "illumination variation", "low resolution", "out of view", "partial occlusion", "similar object",
    "scale variation", "viewpoint change",
)  # fmt: skip


@dataclass(frozen=True)
class Benchmark:
    name: str
    sequences: list[Sequence]
    protocol: Protocol  # the one that it declares, or the default
    fps: float  # of sequences that state none


def open_benchmark(dataset: Path) -> Benchmark:
    """`dataset` is a benchmark's top folder, its folder of labels, or one sequence's folder."""
    if not dataset.is_dir():
        raise BadInputError(f"There is no folder at {dataset}.")
    root = dataset.resolve()
    name, sequences = root.name, _in_own_folders(root)
    if not sequences:
        labels = _label_folder(root)
        root = next((p.parent for p in (labels, labels.parent) if p.name in LABEL_FOLDERS), labels)
        name = root.name if labels.name in LABEL_FOLDERS else labels.name
        sequences = _in_label_folder(root, labels, name)
    if not sequences:
        raise BadInputError(
            f"{dataset} is not a benchmark folder: it has neither anno/SEQ.txt, annotations/SEQ.txt "
            "nor SEQ/groundtruth[_rect].txt."
        )
    names = [sequence.name for sequence in sequences]
    if len(set(names)) < len(names):
        raise BadInputError(f"{dataset} has two label files for sequence {max(names, key=names.count)}. Keep one.")
    sequences.sort(key=lambda sequence: natural_order(sequence.name))
    top = root.parent if _own_labels(root) else root
    return Benchmark(name, sequences, _declared_protocol(top), 10.0 if "10fps" in name.lower() else 30.0)


def _declared_protocol(root: Path) -> Protocol:
    path = root / "protocol.txt"
    declared = read_text(path).strip().lower() if path.is_file() else "otb"
    if declared not in get_args(Protocol):
        raise BadInputError(f"{path} must hold one of: {', '.join(get_args(Protocol))}.")
    return cast(Protocol, declared)


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))


def text_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == ".txt" and not p.name.startswith("."))


def _own_labels(folder: Path) -> dict[Path, str]:
    """Label files and their sequences' names. OTB numbers them where a folder has two targets."""
    matches = {path: _OWN_LABELS.fullmatch(path.name) for path in text_files(folder)}
    return {
        path: f"{folder.name}-{match[1]}" if match[1] else folder.name
        for path, match in matches.items()
        if match and (not match[1] or read_text(path).strip())  # OTB ships Human4's first one empty
    }


def _own_frames(folder: Path) -> Path:
    videos = [p for p in folder.iterdir() if p.suffix.lower() in VIDEO_SUFFIXES and not p.name.startswith(".")]
    named = [folder / name for name in ("img", "color", "video.mp4") if (folder / name).exists()]
    return named[0] if named else videos[0] if len(videos) == 1 else folder


def _in_own_folders(root: Path) -> list[Sequence]:
    """DTB70, OTB, VOT, GOT-10k and our exports."""
    if any((root / name).is_dir() for name in LABEL_FOLDERS) and not any(map(_own_labels, subfolders(root))):
        return []
    listed = root / "list.txt"
    if _own_labels(root):
        folders = [root]
    elif listed.is_file():
        folders = [root / name for name in map(str.strip, read_text(listed).splitlines()) if name]
    elif (root / "sequences").is_dir():
        return _in_own_folders(root / "sequences")
    else:
        folders = [f for f in subfolders(root) if _own_labels(f) or _own_frames(f) != f or list_images(f)]
        if not any(map(_own_labels, folders)):
            return []
    sequences = []
    for folder in folders:
        # Leaving it out would quietly change the mean.
        if not folder.is_dir() or not (labels := _own_labels(folder)):
            raise BadInputError(f"Sequence {folder.name} has no groundtruth.txt or groundtruth_rect.txt in {folder}.")
        sequences += [Sequence(name, path, _own_frames(folder), own_folder=True) for path, name in labels.items()]
    return sequences


def _label_folder(root: Path) -> Path:
    labels = next((root / name for name in LABEL_FOLDERS if (root / name).is_dir()), root)
    if labels.name not in LABEL_FOLDERS or text_files(labels):
        return labels
    # UAV123's download holds two benchmarks over the same frames.
    choices = [folder for folder in subfolders(labels) if folder.name != "att" and text_files(folder)]
    chosen = [folder for folder in choices if folder.name.lower() == labels.parent.name.lower()] or choices
    if len(chosen) > 1:
        raise BadInputError(f"{root} holds several benchmarks. Name one: {' or '.join(map(str, chosen))}.")
    return chosen[0] if chosen else labels


def _in_label_folder(root: Path, labels: Path, benchmark: str) -> list[Sequence]:
    """UAV123 and its kin, UAVDT, VisDrone, UAVTrack112, UAVDark135, DarkTrack2021 and NAT2021."""
    shared = "UAV123" if benchmark.upper() == "UAV20L" else benchmark
    places = [root / "data_seq" / shared, root / "data_seq/UAV123_10fps", root / "sequences"]
    frames = next((place for place in places if place.is_dir()), root / "data_seq")
    sequences = []
    for path in text_files(labels):
        if path.name.lower() in ("list.txt", "protocol.txt", "readme.txt", "flags.txt"):
            continue
        name = path.stem.removesuffix("_gt")
        folder = frames / name
        if name in frame_ranges() and not folder.is_dir():
            folder = frames / frame_ranges()[name][0]
        flags = [
            place / f"{name}{ending}.txt"
            for place, ending in ((labels / "att", ""), (labels / "att", "_att"), (root / "att", ""))
        ] + [root / "attributes" / f"{name}_attr.txt"]
        found = next((each for each in flags if each.is_file()), None)
        sequences.append(Sequence(name, path, folder, found, _flag_names(root, benchmark, found)))
    return sequences


def _flag_names(root: Path, benchmark: str, flags: Path | None) -> tuple[str, ...]:
    """Other benchmarks have 12 flags too, in orders of their own, so a count alone never gives names."""
    if (root / "flags.txt").is_file():
        return tuple(name for name in map(str.strip, read_text(root / "flags.txt").splitlines()) if name)
    if flags is not None and flags.stem.endswith("_att"):
        return UAVDT_FLAGS
    if flags is not None and flags.stem.endswith("_attr"):
        return VISDRONE_FLAGS
    return UAV123_FLAGS if benchmark.upper().startswith(("UAV123", "UAV20L")) else ()
