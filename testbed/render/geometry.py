"""The embedded renderer with more kinds of picture: depth, labels and normals. Only a server pays for them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Intrinsics
from testbed.render.context import set_uniforms
from testbed.render.culling import frustum
from testbed.render.embedded import EmbeddedRenderer
from testbed.render.lighting import Lighting
from testbed.render.shots import Shot
from testbed.render.stage import as_uniform, clip_matrix, seen
from testbed.tracker.types import Image
from testbed.world.scenery import Layer, Scenery

LABELS, DEPTH, NORMALS = range(3)
Colour = tuple[int, int, int]


class GeometryRenderer(EmbeddedRenderer):
    _MOVING = False  # its pictures are sharp

    def __init__(self, scenery: Scenery, light: Lighting, camera: Intrinsics, samples: int = 1) -> None:
        super().__init__(scenery, light, camera, samples)
        with self._context:
            self._colours = self._device.framebuffer(self._size)
            self._floats = self._device.framebuffer(self._size, components=1, dtype="f4")

    def zoom(self, focal_px: float) -> None:
        self._camera = replace(self._camera, focal_px=focal_px)

    def depth(self, shot: Shot) -> NDArray[np.float32]:
        """Metres along the camera's axis, and 0 for the sky."""
        depth = np.empty((self._camera.height, self._camera.width), np.float32)
        with self._context:
            self._draw_geometry(shot, DEPTH, self._floats, (0, 0, 0))
            self._floats.read_into(depth, components=1, dtype="f4")
        return depth

    def labels(self, shot: Shot, sky: Colour, colours: Sequence[Colour]) -> Image:
        """`colours` has one for each layer of the scenery, and then for each of the shot's actors."""
        return self._in_colour(shot, LABELS, sky, colours)

    def normals(self, shot: Shot) -> Image:
        """North, east and up as red, green and blue, with 0 at mid grey."""
        return self._in_colour(shot, NORMALS, (0, 0, 0), ())

    def _in_colour(self, shot: Shot, show: int, sky: Colour, labels: Sequence[Colour]) -> Image:
        rgba = np.empty((self._camera.height, self._camera.width, 4), np.uint8)
        with self._context:
            self._draw_geometry(shot, show, self._colours, sky, labels)
            self._colours.read_into(rgba, components=4)
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))

    def _draw_geometry(
        self, shot: Shot, show: int, onto: moderngl.Framebuffer, sky: Colour, labels: Sequence[Colour] = ()
    ) -> None:
        camera, stage = self._camera, self._stage
        solid, cut_out = (self._device.program("geometry", SHOW=show, FOLIAGE=cut) for cut in (0, 1))
        to_clip = clip_matrix(shot.pose, camera, (0, 0, camera.width, camera.height), self.view_m * 1.5)
        planes = frustum(to_clip)

        def labelled(shader: moderngl.Program, index: int) -> moderngl.Program:
            if labels:
                shader["label"] = [channel / 255 for channel in labels[index]]
            return shader

        onto.use()
        onto.clear(sky[0] / 255, sky[1] / 255, sky[2] / 255)
        self._context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        for shader in (solid, cut_out):
            set_uniforms(shader, to_clip=as_uniform(to_clip))
        for index, actor in enumerate(shot.actors, len(Layer)):
            if seen([actor], planes):
                stage.draw_actor(labelled(solid, index), actor)
        stage.select(to_clip, self._size, shot.pose.position, self.view_m)
        for layer in Layer:
            stage.draw(labelled(cut_out if layer == Layer.FOLIAGE else solid, layer), layer)
