"""The first half of the sensor model, for a picture that AirSim drew sharp and at a fixed exposure."""

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.airsim.masks import TargetPixels
from testbed.core.geometry import Array, Intrinsics, to_matrix
from testbed.render.blur import blur, step_size_px, tap_offsets
from testbed.render.shots import Shot
from testbed.tracker.types import Image
from testbed.world.ground import Ground

GRID_PX = 8
FARTHEST_M = 1000.0


class Exposer:
    def __init__(self, camera: Intrinsics) -> None:
        self._camera = camera
        x, y = (np.arange(GRID_PX / 2, side + GRID_PX / 2, GRID_PX) for side in (camera.width, camera.height))
        self._rays = camera.ray(np.stack(np.meshgrid(x, y), axis=2))

    def expose(self, sharp: Image, shot: Shot, target: TargetPixels, brighter: float, ground: Ground) -> Image:
        """`brighter` multiplies the pixel values."""
        step_px = step_size_px(shot, self._camera.focal_px)
        rgba = cv2.cvtColor(sharp, cv2.COLOR_RGB2RGBA)
        rgba[..., 3] = self._motion(shot, target, step_px, ground)
        blurred = np.empty(sharp.shape[:2], np.uint32)
        blur(rgba.view(np.uint32)[..., 0], tap_offsets(step_px, False), blurred)
        image = cv2.cvtColor(blurred.view(np.uint8).reshape(rgba.shape), cv2.COLOR_RGBA2RGB)
        return np.asarray(cv2.convertScaleAbs(image, alpha=brighter))

    def _motion(self, shot: Shot, target: TargetPixels, step_px: float, ground: Ground) -> NDArray[np.uint8]:
        """Scenery moves as the ground behind it does, since a depth picture a frame would halve AirSim's rate."""
        camera, eye, later = self._camera, shot.pose, shot.later

        def codes(now: Array, then: Array) -> NDArray[np.uint8]:
            motion = np.nan_to_num(camera.project(later.to_local(then)) - camera.project(eye.to_local(now))) / step_px
            steps = np.clip(np.floor(np.where(motion[..., 1:] < 0, -motion, motion) + np.array((8.5, 0.5))), 0, 15)
            return np.asarray(steps[..., 0] + 16 * steps[..., 1], np.uint8)

        rays = self._rays @ to_matrix(eye.attitude).T
        behind = eye.position + rays * np.clip(ground.cast(eye.position, rays, FARTHEST_M), 0.1, FARTHEST_M)[..., None]
        motion = cv2.resize(codes(behind, behind), (camera.width, camera.height), interpolation=cv2.INTER_NEAREST)
        centres = np.array([actor.centre for actor in shot.actors])
        own = codes(centres, centres + np.array([actor.velocity for actor in shot.actors]) * shot.exposure_s).tolist()
        for index in np.flatnonzero(camera.contains(camera.project(eye.to_local(centres[1:])))) + 1:
            actor = shot.actors[index]  # or a lookalike would be smeared beside a sharp target
            corners = camera.project(eye.to_local(actor.to_world(actor.model.corners)))
            if np.abs(corners).max() < 1e4:
                cv2.fillConvexPoly(motion, cv2.convexHull(corners.astype(np.int32)), own[index])
        rows, columns = target.seen.shape
        motion[target.top : target.top + rows, target.left : target.left + columns][target.seen] = own[0]
        return np.asarray(motion, np.uint8)
