import numpy as np
import pytest

from testbed.batch.evaluation.layouts import open_benchmark
from testbed.core.errors import BadInputError


@pytest.mark.parametrize(
    ("frames", "labels", "opened", "name"),
    [
        ("data_seq/UAV123/s", "anno/UAV123/s.txt", ".", "s"),
        ("data_seq/UAV123/s", "anno/UAV20L/s.txt", "anno/UAV20L", "s"),
        ("data_seq/UAV123_10fps/s", "anno/UAV123_10fps/s.txt", ".", "s"),
        ("data_seq/s", "anno/s.txt", ".", "s"),  # UAVTrack112, UAVDark135, DarkTrack2021, NAT2021
        ("data_seq/s", "anno/s.txt", "anno", "s"),
        ("data_seq/S0101", "anno/S0101_gt.txt", ".", "S0101"),
        ("sequences/s", "annotations/s.txt", ".", "s"),
        ("s/img", "s/groundtruth_rect.txt", ".", "s"),
        ("s/img", "s/groundtruth_rect.txt", "s", "s"),
        ("s/img", "s/groundtruth_rect.2.txt", ".", "s-2"),
        ("s/color", "s/groundtruth.txt", ".", "s"),
        ("sequences/s/color", "sequences/s/groundtruth.txt", ".", "s"),
        ("s", "s/groundtruth.txt", ".", "s"),
    ],
)
def test_each_layout(tmp_path, make_sequence, frames, labels, opened, name):
    make_sequence(tmp_path / frames, tmp_path / labels, 2)
    benchmark = open_benchmark(tmp_path / opened)
    (sequence,) = benchmark.sequences
    assert (sequence.name, sequence.footage(2).path, benchmark.protocol) == (name, tmp_path / frames, "otb")
    assert benchmark.fps == (10 if "10fps" in labels else 30)


@pytest.mark.parametrize(
    ("folder", "labels", "images", "first", "last"),
    [
        ("data_seq/UAV123_10fps/car16", "anno/UAV123_10fps/car16_2.txt", 665, 139, 665),
        ("data_seq/UAV123/bird1", "anno/UAV123/bird1_2.txt", 1500, 775, 1477),
        ("David/img", "David/groundtruth_rect.txt", 770, 300, 770),
    ],
)
def test_a_sequence_that_is_a_range_in_a_folder(tmp_path, folder, labels, images, first, last):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / labels).parent.mkdir(parents=True, exist_ok=True)
    for number in range(1, images + 1):
        (tmp_path / folder / f"{number:06}.jpg").touch()
    (tmp_path / labels).write_text("1,1,1,1\n")
    (sequence,) = open_benchmark(tmp_path).sequences
    assert [int(image.stem) for image in sequence.footage(last - first + 1).images] == list(range(first, last + 1))
    (tmp_path / folder / f"{first + 5:06}.jpg").unlink()
    with pytest.raises(BadInputError, match=f"Sequence {sequence.name} has {images - 1} frames"):
        sequence.footage(last - first + 1)


def test_two_benchmarks_in_one_download_must_be_told_apart(tmp_path, make_sequence):
    for name in ("UAV123", "UAV20L"):
        make_sequence(tmp_path / "data_seq/UAV123/s", tmp_path / f"anno/{name}/s.txt", 1)
    with pytest.raises(BadInputError, match=r"Name one.*UAV20L"):
        open_benchmark(tmp_path)


def test_no_sequence_is_dropped_silently(tmp_path, make_sequence):
    make_sequence(tmp_path / "a/img", tmp_path / "a/groundtruth_rect.txt", 1)
    make_sequence(tmp_path / "b/img", tmp_path / "b/labels.txt", 1)
    with pytest.raises(BadInputError, match="Sequence b has no groundtruth"):
        open_benchmark(tmp_path)
    (tmp_path / "list.txt").write_text("a\nc\n")
    with pytest.raises(BadInputError, match="Sequence c has no groundtruth"):
        open_benchmark(tmp_path)


@pytest.mark.parametrize(
    ("labels", "flags", "count", "name"),
    [
        ("anno/UAV123/s.txt", "anno/UAV123/att/s.txt", 12, "aspect ratio change"),
        ("anno/s_gt.txt", "anno/att/s_att.txt", 9, "camera motion"),
        ("annotations/s.txt", "attributes/s_attr.txt", 12, "background clutter"),
        ("anno/s.txt", "att/s.txt", 12, "flag 2"),
    ],
)
def test_flags_get_names_only_where_their_order_is_known(tmp_path, make_sequence, labels, flags, count, name):
    make_sequence(tmp_path / "data_seq/s", tmp_path / labels, 2)
    (tmp_path / flags).parent.mkdir()
    (tmp_path / flags).write_text("0,1" + ",0" * (count - 2))
    attributes = open_benchmark(tmp_path).sequences[0].attributes(2)
    assert [key for key, marked in attributes.items() if marked.all()] == [name]


def test_an_export_declares_its_protocol_absences_and_attributes(tmp_path, make_sequence):
    make_sequence(tmp_path / "s", tmp_path / "s/groundtruth.txt", 3)
    files = {
        "protocol.txt": "visible\n",
        "s/absence.label": "0\n1\n0\n",
        "s/attributes.csv": "blur,low_light\n0,1\n0,1\n1,1\n",
        "s/camera_motion.tag": "0\n1\n",
        "s/meta_info.ini": "[METAINFO]\nanno_fps: 10Hz\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    benchmark = open_benchmark(tmp_path)
    (sequence,) = benchmark.sequences
    assert benchmark.protocol == open_benchmark(tmp_path / "s").protocol == "visible"
    assert (np.isnan(sequence.truth()[:, 0]).tolist(), sequence.stated_fps()) == ([False, True, False], 10)
    attributes = {name: marked.tolist() for name, marked in sequence.attributes(3).items()}
    assert attributes == {"blur": [0, 0, 1], "low_light": [1, 1, 1], "camera_motion": [0, 1, 0]}


def test_labels_made_on_a_larger_picture_are_refused(tmp_path, make_sequence):
    make_sequence(tmp_path / "car/img", tmp_path / "car/groundtruth.txt", frames=2)
    (tmp_path / "car/groundtruth.txt").write_text("400,80,160,160\n" * 2)
    with pytest.raises(BadInputError, match="outside its 96x32 frames"):
        open_benchmark(tmp_path).sequences[0].footage(2)
