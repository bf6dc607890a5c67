"""The scenario's camera, with the renderer that it names."""

from testbed.core.geometry import Intrinsics
from testbed.render.embedded import EmbeddedRenderer
from testbed.render.lighting import Lighting
from testbed.render.shots import Renderer
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Camera
from testbed.world.build import World


def open_camera(scenario: Scenario, world: World, pictures: bool = True) -> Camera:
    def open_renderer(light: Lighting, lens: Intrinsics) -> Renderer:
        if scenario.renderer.backend == "airsim":
            from testbed.airsim.renderer import AirSimRenderer

            return AirSimRenderer(scenario, world, light, lens)
        return EmbeddedRenderer(world.scenery, light, lens, scenario.renderer.samples)

    return Camera(scenario, world, open_renderer, pictures)
