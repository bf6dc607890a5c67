import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from testbed.tracker.crops import (
    CELLS,
    CROP_PX,
    KERNEL_CELLS,
    Window,
    cell_boxes,
    cell_centres,
    cell_labels,
    correlate,
    head_boxes,
    sample_grid,
)
from testbed.tracker.types import Box


@pytest.mark.parametrize("window", [Window(20, 30, 64), Window(5, 5, 280), Window(-20, -35, 150), Window(-90, 0, 400)])
def test_a_spot_lands_in_the_crop_where_its_box_does(window):
    y, x = np.mgrid[:300, :300] + 0.5
    image = np.dstack([255 * np.exp(-((x - 55) ** 2 + (y - 62) ** 2) / 50)] * 3).round().astype(np.uint8)
    crop = window.cut(image)[..., 0].astype(float)
    crop[crop < 20] = 0
    found = [np.average(np.arange(CROP_PX) + 0.5, weights=crop.sum(axis)) for axis in (0, 1)]
    assert found == pytest.approx(window.to_crop(Box.around(55, 62, 10, 10))[:2], abs=0.1)


@given(st.builds(Box, *[st.floats(1, 900)] * 4), st.builds(Window, *[st.integers(8, 900)] * 3))
def test_boxes_survive_the_trip_through_a_crop(box, window):
    assert window.to_image(window.to_crop(box)) == pytest.approx(box, abs=1e-3)


@given(st.tuples(*[st.floats(1, 120)] * 4))
def test_some_cell_is_always_fully_the_target(box):
    middle, clear = cell_labels(np.array(box))
    assert middle.max() == 1 and not (clear & (middle > 0)).any()


def test_a_template_is_sampled_over_its_box():
    ramps = np.stack(np.meshgrid(*[cell_centres(np.zeros(1))] * 2))
    samples = sample_grid(ramps, np.array([50.0, 70, 24, 48]))
    assert samples[[0, 1, -1]] == pytest.approx(np.array([[36, 42], [40, 42], [64, 98]]))


def test_sides_become_boxes():
    sides = np.broadcast_to(np.array([1.0, 2, 5, 10])[:, None, None], (4, CELLS, CELLS))
    assert cell_boxes(sides)[2 * CELLS + 3].tolist() == [26.5, 20.5, 6, 12]


def test_correlation_is_a_convolution():
    first, searched = np.random.default_rng(0).normal(size=(2, 6, CELLS, CELLS))
    kernel = torch.tensor(first[None, :, 3:8, 6:11])
    expected = torch.nn.functional.conv2d(torch.tensor(searched), kernel, padding=KERNEL_CELLS // 2).flatten()
    assert np.corrcoef(correlate(first, np.array([64.5, 40.5, 9, 9]), searched), expected)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("cells", [12, CELLS])
def test_the_quick_boxes_are_those_of_training(cells):
    sides = np.random.default_rng(0).uniform(-5, 40, (1, 4, CELLS, CELLS)).astype(np.float32)
    wanted = cell_boxes(sides[0]).reshape(CELLS, CELLS, 4)[:cells, :cells].reshape(-1, 4)
    assert head_boxes(sides[..., :cells, :cells]) == pytest.approx(wanted, abs=1e-4)
