"""`renderer.backend: airsim`. The testbed keeps time and moves everything; AirSim takes poses and returns pictures."""

import math
from collections.abc import Callable

import numpy as np

from testbed.airsim.calls import ImageType
from testbed.airsim.daylight import reference_level_s
from testbed.airsim.exposure import Exposer
from testbed.airsim.frames import looking, shifted
from testbed.airsim.level import PARKED, Level
from testbed.airsim.masks import TargetFinder, TargetPixels
from testbed.airsim.ranging import depth_through
from testbed.airsim.settings import OUR_KEY, check_exposure, fov_deg, level_name, world_key
from testbed.airsim.sky import set_sky
from testbed.airsim.staging import Staging
from testbed.airsim.surroundings import Surroundings
from testbed.airsim.survey import DEPTH, SEGMENTATION
from testbed.airsim.terrain import survey_ground
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Array, Intrinsics, Pose
from testbed.render.depth import Depth
from testbed.render.lighting import Lighting
from testbed.render.shots import Shot, Silhouette, Window
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Image
from testbed.world.actors import Actor
from testbed.world.build import World, build_world

SCENE = ImageType.SCENE
Report = Callable[[str, str], None]  # a step of the preparation, and what it found


def chase_view(scenario: Scenario, world: World, t_s: float) -> Pose:
    """From where a perfect follower would be."""
    target, follow = world.cast.at(t_s, 1)[0], scenario.follow
    behind = follow.distance_m * math.cos(target.yaw), follow.distance_m * math.sin(target.yaw), follow.height_m
    return looking(target.position - behind, target.centre)


class AirSimRenderer:
    def __init__(
        self, scenario: Scenario, world: World, light: Lighting, camera: Intrinsics, report: Report | None = None
    ) -> None:
        self._scenario, self.world, self._report = scenario, world, report
        self._reference_s, self._exposer = reference_level_s(light), Exposer(camera)
        self._found = {"name": "airsim"}
        self._shot: Shot | None = None
        self.level = Level(scenario.renderer.airsim, camera)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _note(self, step: str, finding: str) -> None:
        self._found[step] = finding
        if self._report:
            self._report(step, finding)

    def _prepare(self) -> None:
        level, scenario, world = self.level, self._scenario, self.world
        settings, camera = scenario.renderer.airsim, level.camera
        self._note("server", level.client.address)
        self._note("dialect", level.client.dialect)
        self._note("mode", level.check_mode())
        self._note("exposure", check_exposure(level.settings))
        self._note("level", self._load_level())
        level.take_camera()
        level.capture(chase_view(scenario, world, 0), [SCENE, DEPTH, SEGMENTATION])
        self._note("camera", f"{settings.camera}, {camera.width}x{camera.height}, {fov_deg(camera):.1f} degrees")
        self._stand_on_the_ground()
        world = self.world
        views = [chase_view(scenario, world, t_s) for t_s in np.linspace(0, scenario.duration_s, 4)]
        self._dim, done = set_sky(level, scenario, [shifted(each, self.origin) for each in views])
        self._note("light", done)
        self._staging = staging = Staging(level, scenario, world, self.origin)
        self.surroundings = Surroundings(level, self.origin, staging.clear, scenario.airframe.half_size_m)
        size = " x ".join(f"{side:.2f}" for side in np.ptp(staging.target_points, axis=0))
        self._note("target", f"{staging.target_label}, {size} m, with {staging.count - 1} other objects")
        if settings.truth == "segmentation" and staging.colour is None:
            raise CouldNotFinishError(
                "AirSim's segmentation does not show the target in a colour of its own, or leaves out spawned objects, "
                "as that of Cosys-AirSim does. Set renderer.airsim.truth: depth."
            )
        colour = None if settings.truth == "depth" else staging.colour
        self._finder = TargetFinder(camera, staging.target_points, staging.spacing_m, colour)
        self._wants_depth = not colour
        why = "" if colour or settings.truth == "depth" else ", since segmentation does not show the target"
        self._note("truth", ("segmentation" if colour else "depth") + why)

    def _load_level(self) -> str:
        level, scenario, own = self.level, self._scenario, self.world.own_level
        ours = level.settings.get(OUR_KEY)
        if not own:
            if not ours:
                raise BadInputError(
                    "This scenario drives the roads of a generated world, which only `testbed airsim serve` can draw. "
                    "For your own level, give waypoints in target.route, as airsim_night does."
                )
            for name, value in world_key(scenario).items():
                if ours["World"].get(name) != value:
                    raise BadInputError(
                        f"The server draws another world: its {name} is {ours['World'].get(name)}, and this "
                        f"scenario's is {value}. Start `testbed airsim serve` with the same scenario and --set."
                    )
        if ours:  # without its own cast, which moves on the server's clock
            wanted = ours["Level"].replace("chase", "empty") if own else level_name(scenario, peopled=False)
            level.change(("simLoadLevel", wanted), ("simLoadLevel", ours["Level"]))
            level.change(("testbedDrawMargin", True), ("testbedDrawMargin", False))
            level.read_settings()
        return "your own" if own else "this scenario's generated world"

    def _stand_on_the_ground(self) -> None:
        """The world is laid out again on the ground of the user's own level."""
        if not self.world.own_level:
            self.origin = np.array(self.level.settings[OUR_KEY]["WorldOrigin"])
        else:
            self._park_borrowed_actors()
            home_m, ground = survey_ground(self.level, self._scenario, self.world)
            self.origin = np.array((0, 0, home_m))
            self.world = self.world if ground.flat else build_world(self._scenario, ground)
        relief_m = np.ptp(self.world.ground.down_m(self.world.cast.journeys[:, 0]))
        self._note("ground", f"z = {self.origin[2]:.2f} m" + f", with {relief_m:.1f} m of relief" * bool(relief_m))

    def _park_borrowed_actors(self) -> None:
        """The user's car may well stand on its route. A wrong name is refused later, with the right ones."""
        if actors := self._scenario.renderer.airsim.actors:
            for actor in sorted(set(actors) & set(self.level.client.call("simListSceneObjects", ".*"))):
                self.level.borrow(actor, None)
                self.level.client.call("simSetObjectPose", actor, PARKED, True)

    def _capture(self, shot: Shot) -> TargetPixels:
        """One call brings the picture and its truth, whichever of them is asked for first."""
        if shot is not self._shot:
            had_depth = self._wants_depth
            self._take(shot)
            if self._wants_depth and not had_depth:
                self._take(shot)
        return self._target

    def _take(self, shot: Shot) -> None:
        """Depth is slow to send, so with segmentation it is asked for only while part of the target is missing."""
        colour, target = self._finder.colour, shot.actors[0]
        kinds = [SCENE, *[SEGMENTATION] * bool(colour), *[DEPTH] * self._wants_depth]
        pictures = self.level.capture(
            shifted(shot.pose, self.origin), kinds, self._staging.moves(shot.t_s, shot.actors)
        )
        where = Pose(target.position, target.attitude)
        self._target = self._finder.find(shot.pose, where, pictures.get(SEGMENTATION), pictures.get(DEPTH))
        self._shot, self._sharp, self._wants_depth = shot, pictures[SCENE], self._target.missing or not colour

    def outline(self, shot: Shot) -> Array:
        return self._capture(shot).outline

    def in_the_open(self, shot: Shot, window: Window) -> bool:
        return False  # only a picture of the level can tell

    def silhouette(self, shot: Shot, window: Window) -> Silhouette:
        return self._capture(shot).silhouette(window)

    def picture(self, shot: Shot) -> Image:
        target, brighter = self._capture(shot), math.sqrt(shot.exposure_s * shot.gain / self._reference_s)
        return self._exposer.expose(self._sharp, shot, target, brighter * self._dim, self.world.ground)

    def depth(self, t_s: float, pose: Pose, actors: list[Actor], lens: Intrinsics, far_m: float) -> Depth:
        return depth_through(self.level, shifted(pose, self.origin), lens, far_m, self._staging.moves(t_s, actors))

    def describe(self) -> dict[str, str]:
        return dict(self._found)

    def close(self) -> None:
        self.level.close()
