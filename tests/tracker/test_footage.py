import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.cli.track import track
from testbed.core.errors import BadInputError
from testbed.tracker.footage import open_footage
from testbed.tracker.image_order import in_order

PICTURE = np.full((32, 64, 3), 40, np.uint8)
PICTURE[:16, :16], PICTURE[:16, 48:] = (200, 40, 20), (20, 200, 40)


def write_video(path, image, codec="libx264", pixel_format="yuv420p", times_ms=(0, 40, 80), **context):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"crf": "8"} if codec == "libx264" else {})
        stream.height, stream.width, stream.pix_fmt = *image.shape[:2], pixel_format
        for name, value in {"time_base": Fraction(1, 25 if path.suffix == ".avi" else 1000), **context}.items():
            setattr(stream.codec_context, name, value)
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24" if image.ndim == 3 else "gray16le")
            colours = {"dst_colorspace": "ITU709", "dst_color_range": "JPEG"} if "color_range" in context else {}
            frame = frame.reformat(format=pixel_format, **colours)
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def set_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(data)


def assert_shows(path, picture, frames=3):
    footage = open_footage(path)
    images = list(footage)
    assert len(images) == footage.count() == frames and images[0].shape == picture.shape
    for image in images:
        assert np.abs(image.astype(int) - picture)[4::8, 4::8].max() < 12


def test_images_come_by_number_as_rgb(tmp_path):
    for number in (10, 2, 1):
        PIL.Image.new("RGB", (7, 5), (number, 0, 200)).save(tmp_path / f"bïld {number}.PNG")
    PIL.Image.new("L", (7, 5), 77).save(tmp_path / "bïld 11.png")
    (tmp_path / "._bïld 1.png").write_text("a Mac's")
    (tmp_path / "notes.txt").write_text("not a frame")
    assert [i[0, 0].tolist() for i in open_footage(tmp_path)] == [[1, 0, 200], [2, 0, 200], [10, 0, 200], [77] * 3]


def test_a_grey_odd_sized_video(tmp_path):
    write_video(tmp_path / "a: b.mkv", np.full((33, 47, 3), 120, np.uint8), "ffv1", "gray")
    footage = open_footage(tmp_path / "a: b.mkv")
    assert (footage.count(), footage.fps) == (3, 25)
    for image in footage:
        assert image.shape == (33, 47, 3) and image.flags.c_contiguous and abs(int(image[5, 5, 2]) - 120) <= 1


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
def test_every_turn_and_mirror_is_undone(tmp_path, swapped, across, down):
    stored = PICTURE[::down, ::across]
    path = write_video(tmp_path / "a.mp4", stored.transpose(1, 0, 2) if swapped else stored)
    set_matrix(path, *((0, down, across, 0) if swapped else (across, 0, 0, down)))
    assert_shows(path, PICTURE)


def test_wide_pixels_are_made_square_before_the_turn(tmp_path):
    path = write_video(tmp_path / "a.mp4", PICTURE[:, ::2], sample_aspect_ratio=Fraction(2))
    assert_shows(path, PICTURE)
    set_matrix(path, 0, 1, -1, 0)
    assert_shows(path, np.rot90(PICTURE, -1))


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le"])
def test_full_range_colours_survive_a_turn(tmp_path, pixel_format):
    path = write_video(tmp_path / "a.mp4", np.rot90(PICTURE), pixel_format=pixel_format, color_range=2, colorspace=1)
    set_matrix(path, 0, 1, -1, 0)
    assert_shows(path, PICTURE)


def test_interlaced_video_has_no_combs(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"x264-params": "tff=1", "crf": "5"})
        stream.width, stream.height = 128, 64
        for step in range(6):
            image = np.zeros((64, 128, 3), np.uint8)
            image[0::2, 16 * step : 16 * step + 16] = image[1::2, 16 * step + 8 : 16 * step + 24] = 200
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))
    frames = list(open_footage(tmp_path / "a.mp4").timed())
    assert [frame.t_s for frame in frames] == pytest.approx(np.arange(6) / 25)
    assert np.abs(np.diff(frames[3].image[8:56].astype(int), axis=0)).mean() < 3


def test_frames_that_an_edit_list_cuts_are_not_shown(tmp_path):
    path = write_video(tmp_path / "a.mp4", PICTURE, times_ms=range(-80, 120, 40))
    assert_shows(path, PICTURE, frames=3)


@pytest.mark.parametrize("name", ["a.avi", "a.h264", "a.ts", "a.mkv"])
def test_steady_times_in_any_container(tmp_path, name):
    footage = open_footage(write_video(tmp_path / name, PICTURE, times_ms=range(0, 400, 40), framerate=25))
    assert [frame.t_s for frame in footage.timed()] == pytest.approx(np.arange(10) / 25) and footage.is_steady()


def test_an_avi_keeps_the_time_of_its_dropped_frames(tmp_path):
    path = write_video(tmp_path / "a.avi", PICTURE, "mjpeg", "yuvj420p", times_ms=(0, 40, 200, 240))
    assert [frame.t_s for frame in open_footage(path).timed()] == pytest.approx([0, 0.04, 0.2, 0.24])


def test_a_variable_rate_is_kept_in_the_video_that_track_writes(tmp_path):
    times_ms = [0, 17, 33, 50, 67, 167, 267, 367]
    path = write_video(tmp_path / "a.mp4", PICTURE, times_ms=times_ms)
    track(path, "0,0,20,20", tmp_path / "boxes.txt", "kcf", video=tmp_path / "b.mp4")
    assert [1000 * frame.t_s for frame in open_footage(tmp_path / "b.mp4").timed()] == pytest.approx(times_ms, abs=0.1)
    assert not open_footage(path).is_steady()


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_photographs_are_turned_upright(tmp_path, suffix):
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(np.rot90(PICTURE)).save(tmp_path / f"1.{suffix}", exif=exif, quality=98, subsampling=0)
    assert_shows(tmp_path, PICTURE, frames=1)


@pytest.mark.parametrize(
    ("kind", "cold", "hot", "dead"), [("u2", 7480, 7620, 65535), ("i2", -300, 90, 0), ("f4", 21.5, 23.0, np.nan)]
)
def test_deep_images_use_one_real_range(tmp_path, kind, cold, hot, dead):
    for number, warmth in enumerate([(cold + hot) / 2, hot]):
        image = np.full((32, 32), cold, kind)
        image[8:16, 8:16], image[20, 20] = warmth, dead
        cv2.imwrite(str(tmp_path / f"{number}.tiff"), image)
    levels = [(image[0, 0, 0], image[10, 10, 0]) for image in open_footage(tmp_path)]
    np.testing.assert_allclose(levels, [(0, 128), (0, 255)], atol=1)


@pytest.mark.parametrize("deep", [PICTURE * np.uint16(257), PICTURE * np.uint16(16), PICTURE / np.float32(255)])
def test_a_well_filled_deep_image_looks_as_it_would_in_8_bits(tmp_path, deep):
    cv2.imwrite(str(tmp_path / "1.tiff"), deep[..., ::-1], (cv2.IMWRITE_TIFF_COMPRESSION, 1))
    assert_shows(tmp_path, PICTURE, frames=1)


@pytest.mark.parametrize("pixel_format", ["gray16le", "gbrp16le", "yuv444p16le"])
def test_a_thermal_video_uses_its_real_range(tmp_path, pixel_format):
    path = write_video(tmp_path / "a.mkv", 7000 + PICTURE[..., 0].astype(np.uint16), "ffv1", pixel_format)
    image = next(iter(open_footage(path)))
    assert (image[4, 4, 1], image[4, 60, 1]) == (255, 0)


def test_a_stack_of_pages_is_not_taken_for_one_image(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tiff"), [PICTURE] * 3)
    with pytest.raises(BadInputError, match="3 pages"):
        open_footage(tmp_path / "a.tiff")


@pytest.mark.parametrize(
    "names",
    [
        "f9|f10|f011",
        "0.0|0.05|0.1|0.125|0.25|0.5|1.0|10.5",
        "t_9.5|t_10|t_10.25",
        "1700000000.9|1700000000.95|1700000001.0",
        "cam1.9|cam1.10|cam1.11",
        "t_-2|t_-1|t_0|t_1",
        "clip-1|clip-2",
        "2023-12-31 23.59.59|2024-01-01 00.00.00",
        "31-12-2023_23-59-59|01-01-2024_00-00-00",
        "img_31122023_235959|img_01012024_000000",
        "30112023235959|01122023000000",
        "01011999|01012000|01012001",
        "12.31.2023 9|01.01.2024 1",
        "31Jan2024_2|01Feb2024_1",
        "Shot at 11.59.59 AM|Shot at 12.00.00 PM|Shot at 1.00.00 PM",
        "v2_mp4-9_jpg.rf.f3a|v2_mp4-10_jpg.rf.07c1",
        "a|b|C",
        "0.0|1e-05|0.0001",
        "IMG_9998|IMG_9999|IMG_0001",
        "23-59-58|23-59-59|00-00-00",
    ],
)
def test_images_sort_as_their_names_mean(tmp_path, names):
    images = tuple(tmp_path / f"{name}.png" for name in names.split("|"))
    assert in_order(images[::-1]) == images


@settings(max_examples=60, derandomize=True, database=None)
@given(st.lists(st.integers(0, 10**6), min_size=1, unique=True), st.sampled_from(["{}", "{:.3f}", "t{:09.3f}s"]))
def test_times_in_names_sort_by_value(tmp_path_factory, times_ms, form):
    images = {time: tmp_path_factory.getbasetemp() / f"{form.format(time / 1000)}.jpg" for time in times_ms}
    assert list(in_order(list(images.values()))) == [images[time] for time in sorted(images)]


@pytest.mark.parametrize(
    "names",
    [
        "1.jpg|1.png|2.jpg",
        "1.png|1_mask.png|2.png",
        "1.png|2.png|preview.png",
        "left1.png|left2.png|right1.png",
        "cam0_1.png|cam0_2.png|cam1_1.png|cam1_2.png",
        "1.png|1 (1).png|2.png",
        "01-02-2024.png|02-01-2024.png",
        "01022024.png|02012024.png",
    ],
)
def test_images_that_are_not_one_series_are_refused(tmp_path, names):
    with pytest.raises(BadInputError, match="rename the frames"):
        in_order([tmp_path / name for name in names.split("|")])


def test_bad_footage_is_named(tmp_path):
    with pytest.raises(BadInputError, match="no images"):
        open_footage(tmp_path)
    with pytest.raises(BadInputError, match="no video or image folder"):
        open_footage(tmp_path / "none.mp4")
    for name in ("a.mp4", "a.txt"):
        (tmp_path / name).write_text("1,2,3,4\n" * 500)
        with pytest.raises(BadInputError, match=name):
            open_footage(tmp_path / name)
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "1.png")
    PIL.Image.new("RGB", (9, 8)).save(tmp_path / "2.png")
    with pytest.raises(BadInputError, match="frame 2 is 9x8"):
        list(open_footage(tmp_path))
    (tmp_path / "2.png").write_bytes(b"")
    with pytest.raises(BadInputError, match=r"2\.png as an image"):
        list(open_footage(tmp_path))
