import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from testbed.core.errors import BadInputError
from testbed.export.flown import export_flown
from testbed.export.folder import open_split
from testbed.export.randomised import random_scenario
from testbed.scenario.loading import load_scenario


def test_day_and_night_exports_share_their_boxes(tmp_path, quick):
    for name in ("day_chase", "night_chase"):
        export_flown(tmp_path, load_scenario(name, tracker="truth", settings=quick | {"duration_s": 1}))
    day, night = (tmp_path / name for name in (tmp_path / "list.txt").read_text().split())
    assert (day / "groundtruth.txt").read_text() == (night / "groundtruth.txt").read_text()
    assert len(list(day.glob("*.jpg"))) == len(np.loadtxt(day / "cover.label")) == 30
    assert cv2.imread(day / "00000030.jpg").mean() > 2 * cv2.imread(night / "00000030.jpg").mean()
    with pytest.raises(BadInputError, match="exists already"):
        export_flown(tmp_path, load_scenario("day_chase", tracker="truth", settings=quick))


def test_random_sequences_vary_and_start_in_full_view(tmp_path):
    assert len({random_scenario(seed, 100).target.kind for seed in range(200)}) == 7
    command = [sys.executable, "-m", "testbed", "export", "--random=2", "--frames=3", "--jobs=2", f"--out={tmp_path}"]
    subprocess.run(command, check=True, timeout=280)
    assert sorted((tmp_path / "list.txt").read_text().split()) == ["random-0", "random-1"]
    assert np.loadtxt(tmp_path / "random-1" / "visible.txt")[0] > 0.9


def test_a_killed_export_leaves_no_worker_behind(tmp_path):
    command = [sys.executable, "-m", "testbed", "export", "--random=50", "--frames=2", f"--out={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        while export.poll() is None and not (tmp_path / "random-0").exists():
            time.sleep(0.05)
        export.kill()
        export.communicate(timeout=60)  # the pipe ends once every process that holds it has
    assert (tmp_path / "random-0").exists() and not (tmp_path / "random-49").exists()


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "list.txt").write_text("mine")
    with pytest.raises(BadInputError, match="something other"):
        open_split(tmp_path)
