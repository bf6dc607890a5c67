"""The scenario's camera, with the renderer that it names."""

from collections.abc import Callable

from testbed.core.geometry import Intrinsics, Pose
from testbed.render.embedded import EmbeddedRenderer
from testbed.render.lighting import Lighting
from testbed.render.shots import Renderer
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Camera
from testbed.world.build import World


def open_camera(scenario: Scenario, world: World, pictures: bool = True) -> Camera:
    """Its `world` is the one to fly in, since the user's AirSim level brings its own ground."""

    def open_renderer(light: Lighting, lens: Intrinsics) -> tuple[Renderer, World]:
        if scenario.renderer.backend == "airsim":
            from testbed.airsim.renderer import AirSimRenderer

            return (airsim := AirSimRenderer(scenario, world, light, lens)), airsim.world
        return EmbeddedRenderer(world.scenery, light, lens, scenario.renderer.samples), world

    return Camera(scenario, world, open_renderer, pictures)


def level_gap(camera: Camera) -> Callable[[Pose], float] | None:
    """How far an airframe is from the scenery of the user's own level, if it flies in one."""
    if not camera.world.own_level:
        return None
    from testbed.airsim.renderer import AirSimRenderer

    assert isinstance(camera.renderer, AirSimRenderer)
    return camera.renderer.surroundings.gap_m
