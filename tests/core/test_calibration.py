import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.core.calibration import calibrated, read_calibration
from testbed.core.errors import BadInputError
from testbed.scenario.loading import dump_scenario, load_scenario

MATRIX = np.array([[900.0, 0, 652.5], [0, 910, 349], [0, 0, 1]])
DISTORTION = [-0.28, 0.09, 0.001, -0.002, -0.01]
ROS = f"""image_width: 1280
image_height: 720
camera_name: front
camera_matrix: {{rows: 3, cols: 3, data: {MATRIX.ravel().tolist()}}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: {DISTORTION}}}
"""
ECHOED = f"height: 720\nwidth: 1280\ndistortion_model: plumb_bob\nd: {DISTORTION}\nk: {MATRIX.ravel().tolist()}\n---\n"
INTERACTIVE = f"cameraResolution: [1280, 720]\ncameraMatrix: {MATRIX.tolist()}\ndist_coeffs: {DISTORTION}\n"
LENS = calibrated(1280, 720, (900, 910), (652.5, 349), DISTORTION)


@pytest.mark.parametrize("text", [ROS, ECHOED, INTERACTIVE, "\ufeff" + ROS.replace("\n", "\r\n")])
def test_ross_files(tmp_path, text):
    (path := tmp_path / "camera.yaml").write_bytes(text.encode())
    assert read_calibration(path) == LENS


@pytest.mark.parametrize("name", ["camera.yml", "camera.xml", "camera.json"])
def test_opencvs_files(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    for key, value in (("image_width", 1280), ("image_height", 720), ("camera_matrix", MATRIX)):
        storage.write(key, value)
    storage.write("distortion_coefficients", np.array(DISTORTION)[:, None])
    storage.release()
    assert read_calibration(tmp_path / name) == LENS


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("plumb_bob", "equidistant", "fisheye"),
        ("image_width: 1280\n", "", "no width"),
        ("image_width: 1280", "image_width: 640", "size may be wrong"),
        ("-0.28, 0.09", "-0.9, 0.0", "folds over"),
        ("900.0", "0.0", "focal lengths"),
        ("-0.28, 0.09, ", "", "4, 5 or 8"),
        ("camera_name: front", "camera_name: [", "calibration"),
        (ROS[ROS.index("distortion_model") :], "D: [-0.04, 0.006, -0.003, 0.0004]", "may be a fisheye's"),
        ("camera_name: front", "binning_x: 2", "binning"),
        ("camera_name: front", "roi: {x_offset: 320, width: 640, height: 360}", "region of interest"),
    ],
)
def test_an_unfit_file_is_refused_by_its_cause(tmp_path, old, new, problem):
    (path := tmp_path / "camera.yaml").write_text(ROS.replace(old, new))
    with pytest.raises(BadInputError, match=problem):
        read_calibration(path)


@given(st.floats(0, 1280), st.floats(0, 720))
def test_the_lens_is_opencvs(x, y):
    forward, right, down = ray = LENS.ray(np.array((x, y)))
    theirs, _ = cv2.projectPoints(
        np.array([[right, down, forward]]), np.zeros(3), np.zeros(3), MATRIX, np.array(DISTORTION)
    )
    assert theirs.ravel() + 0.5 == pytest.approx((x, y), abs=0.01)
    assert LENS.project(ray) == pytest.approx((x, y), abs=0.01)


def test_nothing_far_outside_the_view_comes_back_into_the_picture():
    aside = np.c_[np.ones(200), np.linspace(1.2, 30, 200), np.zeros(200)]
    assert not LENS.contains(LENS.project(aside)).any()


def test_a_scenario_takes_the_size_and_keeps_the_numbers(tmp_path):
    (tmp_path / "camera.yaml").write_text(ROS)
    (path := tmp_path / "mine.yaml").write_text("extends: day_chase\ncamera: {calibration: camera.yaml}")
    assert load_scenario(path).camera.lens() == LENS
    half = ["camera.width=640", "camera.height=360", f"camera.calibration={tmp_path / 'camera.yaml'}"]
    path.write_text(dump_scenario(load_scenario("day_chase", settings=half)))
    (tmp_path / "camera.yaml").unlink()
    assert load_scenario(path).camera.lens().centre_px == (326.5, 174.75)
    with pytest.raises(BadInputError, match="another shape"):
        load_scenario(path, settings=["camera.height=480"])
