"""Draws a world: the picture, and the target's silhouette for the truth."""

import math

import cv2
import moderngl
import numpy as np

from testbed.controllers.geometry import Array, Intrinsics, to_matrix
from testbed.render import sprites
from testbed.render.blur import blur, step_size_px, tap_offsets
from testbed.render.context import open_context, program, set_uniforms
from testbed.render.culling import frustum
from testbed.render.lighting import LAMP_IRRADIANCE, SENSITIVITY_PER_S, Lighting
from testbed.render.lightmaps import PoolMap, ShadowMap, SpritePainter
from testbed.render.shots import Shot, Silhouette, Window
from testbed.render.stage import Stage, as_uniform, clip_matrix, seen
from testbed.tracker.types import Image
from testbed.world import textures
from testbed.world.actors import Actor
from testbed.world.scenery import VIEW_M, Layer, Scenery

TRUTH_SAMPLES = 64  # a side, across the target alone
SHADOW_LEAST_PX = 14  # an actor that is smaller in the picture casts none


class EmbeddedRenderer:
    _MOVING = True  # whether pixels work out their motion, for the blur

    def __init__(self, scenery: Scenery, light: Lighting, camera: Intrinsics, samples: int = 1) -> None:
        self._light, self._camera = light, camera
        self._lamps = scenery.lamps if light.street_lamps else scenery.lamps[:0]
        self._drops = np.random.default_rng(0).uniform(0, sprites.RAIN_BOX_M, (sprites.RAIN_DROPS, 3))
        self._context = context = open_context()
        context.front_face = "cw"  # the picture is drawn upside down
        self._stage, self._painter = Stage(context, scenery), SpritePainter(context)
        self._scene = [
            program(
                context,
                "scene",
                DARK=light.dark,
                FOLIAGE=variant == 1,
                LEVEL=variant == 2,
                MOVING=self._MOVING,
                VIEW_M=VIEW_M,
            )
            for variant in range(3)
        ]
        self._flat = [program(context, "flat", FOLIAGE=cut) for cut in (0, 1)]
        self._shadow = program(context, "shadow", DARK=light.dark)
        self._sky = context.vertex_array(program(context, "sky", CLOUDS=textures.Texture.CLOUDS), [])
        self._map = (
            PoolMap(context, self._painter, self._lamps)
            if light.dark
            else ShadowMap(context, self._stage, self._flat, light.to_sun)
        )

        layers = textures.paint_all()
        surfaces = context.texture_array((textures.SIZE, textures.SIZE, len(layers)), 4, layers)
        surfaces.build_mipmaps()
        surfaces.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        surfaces.use(0)
        self._map.texture.use(1)
        context.default_texture_unit = 2

        size = camera.width, camera.height
        self._drawn = self._resolved = self._framebuffer(size, samples if samples > 1 else 0)
        if samples > 1:
            self._resolved = self._framebuffer(size)
        self._truth = self._framebuffer((TRUTH_SAMPLES, TRUTH_SAMPLES))
        self._sharp, self._blurred = np.empty((2, camera.height, camera.width), np.uint32)
        self._set_constants()

    def _framebuffer(self, size: tuple[int, int], samples: int = 0) -> moderngl.Framebuffer:
        context = self._context
        return context.framebuffer(
            context.renderbuffer(size, samples=samples), context.depth_renderbuffer(size, samples=samples)
        )

    def _set_constants(self) -> None:
        light, camera = self._light, self._camera
        in_shade = np.sqrt(light.sky / (light.sky - light.sun * light.to_sun[2]))
        for shader in (*self._scene, self._shadow, self._sky.program):
            set_uniforms(
                shader,
                light_map=1,
                to_sun=tuple(light.to_sun),
                zenith=tuple(light.zenith),
                sight=light.sight_m,
                wet=float(light.raining),
                half_size=(camera.width / 2, camera.height / 2),
                darkening=(0.55,) * 3 if light.dark else tuple(np.maximum(1 - in_shade, 0.25)),
            )

    def describe(self) -> dict[str, str]:
        with self._context:
            return {"name": "embedded", "device": self._context.info["GL_RENDERER"]}

    def close(self) -> None:
        self._context.release()

    def picture(self, shot: Shot) -> Image:
        camera = self._camera
        # Half a pixel over, which the blur's 2 by 2 filter takes back.
        window = (-0.5, -0.5, camera.width - 0.5, camera.height - 0.5)
        to_clip, to_later = (clip_matrix(pose, camera, window, VIEW_M * 1.5) for pose in (shot.pose, shot.later))
        step_px = step_size_px(shot, camera.focal_px)
        planes = frustum(to_clip)
        with self._context:
            self._map.update(shot, planes)
            self._set_frame(shot, to_clip, to_later, step_px)
            self._drawn.use()
            self._drawn.clear()
            self._draw_world(shot, planes, to_later)
            self._draw_glows(shot, planes, to_clip)
            if self._resolved is not self._drawn:
                self._context.copy_framebuffer(self._resolved, self._drawn)
            self._resolved.read_into(self._sharp, components=4)
        blur(self._sharp, tap_offsets(step_px), self._blurred)
        rgba = self._blurred.view(np.uint8).reshape(camera.height, camera.width, 4)
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))

    def _set_frame(self, shot: Shot, to_clip: Array, to_later: Array, step_px: float) -> None:
        light, camera, exposure = self._light, self._camera, _exposure(shot)
        half_view = (1, camera.width / 2 / camera.focal_px, camera.height / 2 / camera.focal_px)
        lamp, sunlit = (
            math.sqrt(LAMP_IRRADIANCE * exposure),
            np.sqrt((light.sky - light.sun * light.to_sun[2]) * exposure),
        )
        shade = sunlit if light.dark else np.sqrt(light.sky * exposure)
        values = {
            "level_shade": shade.tolist(),
            "level_lit": (lamp,) * 3 if light.dark else (sunlit - shade).tolist(),
            "to_clip": as_uniform(to_clip),
            "to_later": as_uniform(to_later),
            "to_ray": as_uniform(to_matrix(shot.pose.attitude) * half_view),
            "eye": shot.pose.position.tolist(),
            "sun": (light.sun * exposure).tolist(),
            "sky": (light.sky * exposure).tolist(),
            "haze": np.sqrt(light.horizon * exposure).tolist(),
            "lamp": (lamp,) * 3,
            "map_frame": self._map.frame,
            "per_step": 1 / step_px,
        }
        for shader in (*self._scene, self._shadow, self._sky.program):
            set_uniforms(shader, **values)

    def _draw_world(self, shot: Shot, planes: Array, to_later: Array) -> None:
        """Near to far, since a hidden pixel costs next to nothing."""
        context, stage, (solid, cut_out, level) = self._context, self._stage, self._scene
        eye, light = shot.pose.position, self._light
        farthest_m = min(VIEW_M, 4 * light.sight_m)
        actors = [each for each in seen(shot.actors, planes, 4) if math.dist(each.position, eye) < farthest_m]
        stage.select(planes, eye, farthest_m)
        context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        stage.draw(solid, Layer.SOLID)
        for actor in seen(actors, planes):
            if self._MOVING:
                solid["to_later"] = as_uniform(to_later @ _moved(actor, shot.exposure_s))
            stage.draw_actor(solid, actor)
        stage.draw(cut_out, Layer.FOLIAGE)
        stage.draw(level, Layer.ROAD)
        stage.draw(level, Layer.GROUND)
        if self._sees_beyond(shot, farthest_m):
            context.disable(moderngl.CULL_FACE)
            self._sky.render(vertices=3)
        context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE | moderngl.BLEND)
        context.blend_func = moderngl.ZERO, moderngl.SRC_COLOR, moderngl.ZERO, moderngl.ONE  # type: ignore[assignment]
        for actor in actors:
            size_px = actor.model.size_m.max() * self._camera.focal_px / math.dist(actor.position, eye)
            if size_px > SHADOW_LEAST_PX * (1 + 2 * light.dark) and not (light.dark and actor.position[2] < 0):
                stage.draw_actor(self._shadow, actor)

    def _sees_beyond(self, shot: Shot, farthest_m: float) -> bool:
        """Whether any corner of the picture may miss the ground that was drawn."""
        forward, right, down = to_matrix(shot.pose.attitude)[2].tolist()
        x, y = self._camera.width / 2 / self._camera.focal_px, self._camera.height / 2 / self._camera.focal_px
        shallowest = (forward - abs(right) * x - abs(down) * y) / math.hypot(1, x, y)
        return not 0 < -shot.pose.position[2] < shallowest * farthest_m

    def _draw_glows(self, shot: Shot, planes: Array, to_clip: Array) -> None:
        light, exposure, eye = self._light, _exposure(shot), shot.pose.position
        axes = to_matrix(shot.pose.attitude).T.copy()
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

    def silhouette(self, shot: Shot, window: Window) -> Silhouette:
        """The target alone marks red. Whatever else passes the depth test then marks green."""
        target, stage, eye = shot.actors[0], self._stage, shot.pose.position
        far_m = math.dist(target.position, eye) + target.model.radius_m + 1
        to_clip = clip_matrix(shot.pose, self._camera, window, far_m)
        planes, (solid, cut_out) = frustum(to_clip), self._flat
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
            stage.select(planes, eye, layers=Layer.ROAD)
            stage.draw(solid, Layer.SOLID)
            for actor in seen(shot.actors[1:], planes):
                stage.draw_actor(solid, actor)
            stage.draw(cut_out, Layer.FOLIAGE)
            self._truth.read_into(marks, components=4)
        return Silhouette(marks[..., 0] > 0, marks[..., 0] > marks[..., 1])


def _exposure(shot: Shot) -> float:
    return SENSITIVITY_PER_S * shot.exposure_s * shot.gain


def _moved(actor: Actor, seconds: float) -> Array:
    """Takes the actor's world points to where they will be."""
    cos, sin = math.cos(actor.yaw_rate * seconds), math.sin(actor.yaw_rate * seconds)
    matrix = np.array(((cos, -sin, 0, 0), (sin, cos, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)))
    matrix[:3, 3] = actor.position + actor.velocity * seconds - matrix[:3, :3] @ actor.position
    return matrix
