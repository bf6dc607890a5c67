import numpy as np
import pytest

from testbed.render.lighting import SENSITIVITY_PER_S
from testbed.scenario.camera import CameraSettings
from testbed.sensors.sensor import WANTED_BRIGHTNESS, Sensor

SETTINGS = CameraSettings(width=64, height=64)


def expose(sensor, irradiance):
    level = min(1, 0.17 * irradiance * SENSITIVITY_PER_S * sensor.exposure_s * sensor.gain)
    image = np.full((64, 64, 3), round(255 * level**0.5), np.uint8)
    return image, sensor.read(image)


def test_exposure_catches_up_with_a_lag():
    sensor = Sensor(SETTINGS, 1.0, np.random.default_rng(0))
    brightness = [expose(sensor, 0.05)[1] for _ in range(90)]
    assert brightness[3] < 0.5 * WANTED_BRIGHTNESS
    assert brightness[-1] == pytest.approx(WANTED_BRIGHTNESS, abs=2)


def test_the_dark_takes_the_longest_exposure_and_then_gain_and_noise():
    day, dusk, night = (Sensor(SETTINGS, light, np.random.default_rng(0)) for light in (1, 2e-3, 1e-6))
    assert (day.gain, night.gain, night.exposure_s) == (1, SETTINGS.max_gain, 0.016)
    ratio = (dusk.gain / day.gain) ** 0.5
    assert expose(dusk, 2e-3)[0].std() / expose(day, 1)[0].std() == pytest.approx(ratio, rel=0.15)
    assert not np.array_equal(expose(night, 1e-4)[0], expose(night, 1e-4)[0])
