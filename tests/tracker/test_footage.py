import struct

import av
import numpy as np
import PIL.Image
import pytest

from testbed.core.errors import BadInputError
from testbed.tracker.footage import open_footage


def write_video(path, image, codec, pixel_format, frames=3):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.height, stream.width, stream.pix_fmt = *image.shape[:2], pixel_format
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))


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


def test_a_phone_video_is_turned_upright(tmp_path):
    path, image = tmp_path / "phone.mp4", np.zeros((32, 64, 3), np.uint8)
    image[:16, :16] = 255
    write_video(path, image, "libx264", "yuv420p")
    data = bytearray(path.read_bytes())
    matrix = data.rindex(b"tkhd") + 44
    data[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)  # a quarter turn clockwise
    path.write_bytes(data)
    upright = next(iter(open_footage(path)))
    assert upright.shape == (64, 32, 3) and upright[4, 28, 0] > 200 > upright[4, 4, 0]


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
