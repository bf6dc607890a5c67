"""Draws a world: the picture, and the target's silhouette for the truth."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array, Intrinsics, to_matrix
from testbed.render import sprites
from testbed.render.blur import blur, step_size_px, tap_offsets
from testbed.render.coarse import COARSE_BEYOND_M, CoarsePicture, suits
from testbed.render.context import set_uniforms
from testbed.render.culling import LAYER_KEY, frustum
from testbed.render.device import FLOOR_MAP_UNIT, LIGHT_MAP_UNIT, borrow_device
from testbed.render.lighting import LAMP_IRRADIANCE, SENSITIVITY_PER_S, Lighting
from testbed.render.lightmaps import PoolMap, ShadowMap, SpritePainter
from testbed.render.shots import Shot, Silhouette, Window
from testbed.render.stage import Stage, as_uniform, clip_matrix, seen
from testbed.render.view import View
from testbed.tracker.types import Image
from testbed.world import textures
from testbed.world.actors import Actor
from testbed.world.ground import Ground
from testbed.world.scenery import HILLS_VIEW_M, VIEW_M, Layer, Scenery

TRUTH_SAMPLES = 64  # a side, across the target alone
SHADOW_LEAST_PX = 14  # an actor that is smaller in the picture casts none
UNDER_TREES_M, AMONG_TREES_M = 6.0, 85.0  # from below this height in a forest, nothing shows beyond that distance
_STRIDES = 1.2 * np.array(((1, 0), (0, 1), (-1, 0), (0, -1)))


class EmbeddedRenderer:
    _MOVING = True  # whether pixels work out their motion, for the blur

    def __init__(self, scenery: Scenery, light: Lighting, camera: Intrinsics, samples: int = 1) -> None:
        self._light, self._camera, self._ground = light, camera, scenery.ground
        self._hilly = hilly = not scenery.ground.flat
        self._wooded = scenery.wooded
        self.view_m = HILLS_VIEW_M if hilly else VIEW_M
        self._lamps = scenery.lamps if light.street_lamps else scenery.lamps[:0]
        self._drops = np.random.default_rng(0).uniform(0, sprites.RAIN_BOX_M, (sprites.RAIN_DROPS, 3))
        self._size, self._multisampled = (camera.width, camera.height), samples > 1
        self._sharp, self._blurred = np.empty((2, camera.height, camera.width), np.uint32)
        self._device = device = borrow_device()
        self._context, self._closed = device.context, False
        with self._context:
            self._stage, self._painter = Stage(device, scenery), SpritePainter(device)
            self._view = View(device, light, camera)
            shared = {"DARK": light.dark, "MOVING": self._MOVING, "VIEW_M": self.view_m, "HILLS": hilly}

            def lit(layer: Layer, coarse: bool = False) -> moderngl.Program:
                variant = {"FOLIAGE": layer == Layer.FOLIAGE, "LEVEL": layer >= Layer.ROAD, "COARSE": coarse}
                cover = {"COVER": hilly and layer == Layer.GROUND, "HILLSIDE": textures.Texture.HILLSIDE}
                return device.program("view", "scene", **variant, **cover, **shared)

            self._scene, self._coarse = list(map(lit, Layer)), None
            if scenery.wooded and samples == 1 and suits(camera):
                self._coarse = CoarsePicture(device, camera)
                self._scene += [lit(Layer.SOLID, True), lit(Layer.FOLIAGE, True)]
            self._flat = [device.program("flat", FOLIAGE=cut) for cut in (0, 1)]
            self._shadow = device.program("view", "shadow", DARK=light.dark, HILLS=hilly)
            sky = device.program("view", "sky", CLOUDS=textures.Texture.CLOUDS, HILLS=hilly)
            self._sky = device.own(self._context.vertex_array(sky, []))
            for shader in (*self._scene, self._shadow):
                set_uniforms(shader, light_map=LIGHT_MAP_UNIT, floor_map=FLOOR_MAP_UNIT)
            self._drawn = device.framebuffer(self._size, samples * self._multisampled)
            self._resolved = device.framebuffer(self._size) if self._multisampled else self._drawn
            self._truth = device.framebuffer((TRUTH_SAMPLES, TRUTH_SAMPLES))

    @cached_property
    def _map(self) -> PoolMap | ShadowMap:
        """The truth alone needs none."""
        if self._light.dark:
            return PoolMap(self._device, self._painter, self._lamps, self._ground)
        return ShadowMap(self._device, self._stage, self._flat, self._light.to_sun, self._camera.focal_px, self._ground)

    def describe(self) -> dict[str, str]:
        with self._context:
            return {"name": "embedded", "device": self._context.info["GL_RENDERER"]}

    def close(self) -> None:
        if not self._closed:  # a second time, the device might be another renderer's
            self._closed = True
            self._device.give_back()

    def picture(self, shot: Shot) -> Image:
        return self.begin_picture(shot)()

    def begin_picture(self, shot: Shot) -> Callable[[], Image]:
        """Leaving the context sets the driver to work, on a GPU or on its own threads if it has any."""
        camera = self._camera
        # Half a pixel over, which the blur's 2 by 2 filter takes back.
        window = (-0.5, -0.5, camera.width - 0.5, camera.height - 0.5)
        to_clip, to_later = (clip_matrix(pose, camera, window, self.view_m * 1.5) for pose in (shot.pose, shot.later))
        step_px = step_size_px(
            shot, camera.focal_px, float(self._ground.down_m(shot.pose.position)) if self._hilly else 0
        )
        planes, axes = frustum(to_clip), to_matrix(shot.pose.attitude)
        to_ray = axes * (1, camera.width / 2 / camera.focal_px, camera.height / 2 / camera.focal_px)
        with self._context:
            self._map.update(shot, planes)
            self._view.write((to_clip, to_later), to_ray, shot.pose.position, step_px, self._map.frame, _exposure(shot))
            self._drawn.use()
            self._drawn.clear()
            self._draw_world(shot, planes, to_clip, to_ray)
            if self._light.dark or self._light.raining:
                self._draw_glows(shot, planes, to_clip, axes.T.copy())
            if self._resolved is not self._drawn:
                self._context.copy_framebuffer(self._resolved, self._drawn)
        return partial(self._read, step_px)

    def _read(self, step_px: float) -> Image:
        camera = self._camera
        with self._context:
            self._resolved.read_into(self._sharp, components=4)
        blur(self._sharp, tap_offsets(step_px), self._blurred)
        rgba = self._blurred.view(np.uint8).reshape(camera.height, camera.width, 4)
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))

    def _draw_world(self, shot: Shot, planes: Array, to_clip: Array, to_ray: Array) -> None:
        """Near to far, since a hidden pixel costs next to nothing."""
        context, stage, (solid, cut_out, road, ground) = self._context, self._stage, self._scene[: len(Layer)]
        eye, light = shot.pose.position, self._light
        farthest_m = min(self.view_m, 4 * light.sight_m)
        if self._wooded and self._ground.down_m(eye) - eye[2] < UNDER_TREES_M:
            past_target_m = math.dist(shot.actors[0].position, eye) + 5 if shot.actors else 0
            farthest_m = min(farthest_m, max(AMONG_TREES_M, past_target_m))
        ranges_m = [(each, math.dist(each.position.tolist(), eye.tolist())) for each in seen(shot.actors, planes, 4)]
        actors = [(actor, range_m) for actor, range_m in ranges_m if range_m < min(farthest_m, VIEW_M)]
        context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        chosen, keys = stage.find(to_clip, eye, farthest_m)
        if self._coarse:
            far = (keys < Layer.ROAD * LAYER_KEY) & (keys % LAYER_KEY > COARSE_BEYOND_M)
            self._draw_coarsely(self._coarse, chosen[far], to_clip)
            chosen = chosen[~far]
        stage.take(chosen, to_clip, self._size, multisampled=self._multisampled)
        stage.draw(solid, Layer.SOLID)
        for actor in seen([actor for actor, _ in actors], planes):
            stage.draw_actor(solid, actor, shot.exposure_s)
        stage.draw(cut_out, Layer.FOLIAGE)
        stage.draw(road, Layer.ROAD)
        stage.draw(ground, Layer.GROUND)
        if self._hilly or _sees_beyond(to_ray, -eye[2], farthest_m):
            context.disable(moderngl.CULL_FACE)
            self._sky.render(vertices=3)
        context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE | moderngl.BLEND)
        context.blend_func = moderngl.ZERO, moderngl.SRC_COLOR, moderngl.ZERO, moderngl.ONE  # type: ignore[assignment]
        for actor, range_m in actors:
            size_px = max(actor.model.size_m.tolist()) * self._camera.focal_px / range_m
            if size_px > SHADOW_LEAST_PX * (1 + 2 * light.dark) and not (light.dark and actor.model.body == "drone"):
                if self._hilly:
                    set_uniforms(self._shadow, floor_plane=_floor_plane(self._ground, actor, light.to_sun))
                stage.draw_actor(self._shadow, actor)

    def _draw_coarsely(self, coarse: CoarsePicture, chosen: NDArray[np.int64], to_clip: Array) -> None:
        coarse.framebuffer.use()
        coarse.framebuffer.clear()
        self._stage.take(chosen, to_clip, coarse.size)
        for shader, layer in zip(self._scene[len(Layer) :], (Layer.SOLID, Layer.FOLIAGE), strict=True):
            self._stage.draw(shader, layer)
        coarse.lay_under(self._drawn)

    def _draw_glows(self, shot: Shot, planes: Array, to_clip: Array, axes: Array) -> None:
        light, exposure, eye = self._light, _exposure(shot), shot.pose.position
        self._context.enable_only(moderngl.DEPTH_TEST | moderngl.BLEND)
        self._context.blend_func = moderngl.ONE, moderngl.ONE
        self._drawn.depth_mask = False
        if light.dark:
            vehicles, strength = sprites.vehicle_rows(shot.actors), math.sqrt(LAMP_IRRADIANCE * exposure)
            self._painter.paint(
                sprites.glare(self._lamps, vehicles, planes, eye, axes, strength, light.sight_m), to_clip
            )
        if light.raining:
            fall = np.array(sprites.RAIN_FALL_MPS)
            drops, streak = self._drops + fall * shot.t_s, (fall - shot.velocity) * max(shot.exposure_s, 0.012)
            width, shade = 1.6 / self._camera.focal_px, 0.3 * math.sqrt(light.on_ground * exposure)
            self._painter.paint(sprites.rain(drops, planes, eye, axes[0], streak, width, shade), to_clip)
        self._drawn.depth_mask = True

    def outline(self, shot: Shot) -> Array:
        target = shot.actors[0]
        return target.to_world(target.model.points[target.model.pose_at(target.travelled_m)])

    def _select_covers(self, shot: Shot, window: Window) -> tuple[Array, bool, list[Actor]]:
        """The window's clip matrix, whether any scenery may hide the target, and the actors that may."""
        target, eye = shot.actors[0], shot.pose.position
        far_m = math.dist(target.position.tolist(), eye.tolist()) + target.model.radius_m + 1
        to_clip = clip_matrix(shot.pose, self._camera, window, far_m)
        scenery = self._stage.select(
            to_clip, (TRUTH_SAMPLES, TRUTH_SAMPLES), eye, layers=len(Layer) if self._hilly else Layer.ROAD
        )
        planes = frustum(to_clip)
        return to_clip, scenery, [each for each in seen(shot.actors[1:], planes) if _reaches_into(planes, each)]

    def in_the_open(self, shot: Shot, window: Window) -> bool:
        """True only if `silhouette` would find nothing in front of the target. It draws nothing."""
        return not any(self._select_covers(shot, window)[1:])

    def silhouette(self, shot: Shot, window: Window) -> Silhouette:
        """The target alone marks red. Whatever else passes the depth test then marks green."""
        target, stage, (solid, cut_out) = shot.actors[0], self._stage, self._flat
        to_clip, _, others = self._select_covers(shot, window)
        marks = np.empty((TRUTH_SAMPLES, TRUTH_SAMPLES, 4), np.uint8)
        context = self._context
        with context:
            self._truth.use()
            self._truth.clear()
            context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE | moderngl.BLEND)
            context.blend_func = moderngl.ONE, moderngl.ONE
            set_uniforms(solid, to_clip=as_uniform(to_clip), red=(1, 0), green=0)
            stage.draw_actor(solid, target)
            for shader in self._flat:
                set_uniforms(shader, to_clip=as_uniform(to_clip), red=(0, 0), green=1)
            stage.draw(solid, Layer.SOLID)
            for actor in others:
                stage.draw_actor(solid, actor)
            stage.draw(cut_out, Layer.FOLIAGE)
            stage.draw(solid, Layer.GROUND)
            self._truth.read_into(marks, components=4)
        return Silhouette(marks[..., 0] > 0, marks[..., 0] > marks[..., 1])


def _reaches_into(planes: Array, actor: Actor) -> bool:
    """False if its whole cuboid lies outside one of the planes."""
    return bool((actor.to_world(actor.model.corners) @ planes[:, :3].T + planes[:, 3] >= 0).any(0).all())


def _floor_plane(ground: Ground, actor: Actor, to_sun: Array) -> tuple[float, float, float]:
    """The ground where its shadow falls, in the form of `Ground.planes`."""
    spot = actor.position
    if actor.model.body == "drone":
        spot = spot - to_sun * min(float(ground.cast(spot, -to_sun)), VIEW_M)
    down_m = ground.down_m(spot[:2] + _STRIDES)
    north, east = (down_m @ _STRIDES / (_STRIDES**2).sum(0)).tolist()
    return north, east, float(down_m.mean() - north * spot[0] - east * spot[1])


def _exposure(shot: Shot) -> float:
    return SENSITIVITY_PER_S * shot.exposure_s * shot.gain


def _sees_beyond(to_ray: Array, height_m: float, farthest_m: float) -> bool:
    """Whether any corner of the picture may miss the ground that was drawn."""
    forward, right, down = to_ray[2].tolist()
    shallowest = (forward - abs(right) - abs(down)) / math.hypot(*to_ray.ravel().tolist())
    return not 0 < height_m < shallowest * farthest_m
