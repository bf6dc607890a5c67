"""Taking one frame: its picture, its pose and its truth, all of one instant."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from testbed.core.geometry import Array, Intrinsics, Pose, from_rotation_vector, multiply
from testbed.core.seeds import stream
from testbed.render.lighting import Lighting, make_lighting
from testbed.render.shots import DrawsAhead, Renderer, Shot
from testbed.scenario.schema import Scenario
from testbed.sensors.attributes import Attributes
from testbed.sensors.lens import Lens
from testbed.sensors.sensor import Sensor
from testbed.sensors.truth import OUTSIDE, TrueBox, boxes_of, find_truth
from testbed.tracker.types import Box, Image
from testbed.world.build import World

VIBRATION_HZ = (7.0, 45.0)  # from the frame's flexing up to the rotors


@dataclass(frozen=True)
class Frame:
    shot: Shot
    image: Image | None  # None when the camera was asked for truth alone
    truth: TrueBox
    attributes: dict[str, bool]
    brightness: float
    blur_px: float
    dropped: bool
    lens: Lens
    shown: TrueBox  # where the target is in `image`, which is `truth` unless the camera has a fault

    @property
    def others(self) -> list[Box]:
        """The other actors in the picture."""
        return boxes_of(self.shot.actors[1:], self.shot.pose, self.lens)


@dataclass
class Exposed:
    """A frame whose picture may still be being drawn."""

    dropped: bool
    shown: TrueBox
    _develop: Callable[[], Frame]

    @cached_property
    def frame(self) -> Frame:
        return self._develop()


class Camera:
    def __init__(
        self,
        scenario: Scenario,
        world: World,
        open_renderer: Callable[[Lighting, Intrinsics], tuple[Renderer, World]],
        pictures: bool = True,
    ) -> None:
        self._settings, self._pictures = scenario.camera, pictures
        self._suffers = scenario.suffers
        self._last: Exposed | None = None
        light = make_lighting(scenario.world, world.sun_azimuth)
        self.lens = Lens(scenario.camera)
        self._sensor = Sensor(scenario.camera, light.on_ground, stream(scenario.seed, "sensor"))
        self._attributes = Attributes(scenario.camera.fps, self.lens)
        self._drops = stream(scenario.seed, "drops")
        shake = stream(scenario.seed, "vibration")
        slowest, fastest = np.log(VIBRATION_HZ)
        self._shake_rate = math.tau * np.exp(shake.uniform(slowest, fastest, (3, 4)))
        self._shake_phase = shake.uniform(0, math.tau, (3, 4))
        weight = 1 / self._shake_rate
        self._shake_rad = (
            math.radians(scenario.camera.vibration_deg) * weight / np.sqrt((weight**2).sum(1)[:, None] / 2)
        )
        self.renderer, self.world = open_renderer(light, self.lens.ideal)
        self._ahead = self.renderer if isinstance(self.renderer, DrawsAhead) else None

    def capture(self, t_s: float, mount: Pose, velocity: Array, turn_rate: Array) -> Frame:
        return self.expose(t_s, mount, velocity, turn_rate).frame

    def expose(self, t_s: float, mount: Pose, velocity: Array, turn_rate: Array) -> Exposed:
        """`mount` is the camera's pose before vibration, and `turn_rate` is about its own axes."""
        last = self._last and self._last.frame  # its brightness sets this exposure
        angle = self._shake_rate * t_s + self._shake_phase
        shake = from_rotation_vector(*(self._shake_rad * np.sin(angle)).sum(1).tolist())
        shot = Shot(
            t_s,
            Pose(mount.position, multiply(mount.attitude, shake)),
            velocity,
            turn_rate + (self._shake_rad * self._shake_rate * np.cos(angle)).sum(1),
            self.world.cast.at(t_s),
            self._sensor.exposure_s,
            self._sensor.gain,
        )
        truth = find_truth(shot, self.lens, self.renderer)
        picture = None
        if self._pictures:
            picture = self._ahead.begin_picture(shot) if self._ahead else partial(self.renderer.picture, shot)
        dropped = bool(self._drops.random() < self._settings.drop_share and t_s > 0)
        # A fault spares the first frame, in which the operator marks the target.
        black = bool(last) and self._suffers("camera_black", t_s)
        frozen = last if not black and self._suffers("camera_frozen", t_s) else None
        shown = OUTSIDE if black else frozen.shown if frozen else truth

        def develop() -> Frame:
            image, brightness = None, math.nan
            if picture:
                image = self.lens.warp(picture(), shot.turn_rate)
                brightness = self._sensor.read(image)
            attributes, speed_px = self._attributes.of(shot, truth, image, brightness)
            if black:
                image, brightness = None if image is None else np.zeros_like(image), 0 * brightness
            elif frozen:
                image, brightness = None if frozen.image is None else frozen.image.copy(), frozen.brightness
            blur_px = speed_px * shot.exposure_s
            return Frame(shot, image, truth, attributes, brightness, blur_px, dropped, self.lens, shown)

        self._last = Exposed(dropped, shown, develop)
        return self._last

    def close(self) -> None:
        self._last = None  # it refers back to us, which would keep the world alive
        self.renderer.close()
