"""CPU time for a frame, beside MuJoCo on the same geometry and PyFlyt's camera over a bare plane.

    python benchmarks/render_speed.py --peers PYTHON_WITH_MUJOCO_AND_PYFLYT
    python benchmarks/render_speed.py --ours-only

Wall-clock time is given too, since that is what counts on a GPU.
"""

import argparse
import math
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from testbed.core.geometry import Pose, from_euler, to_matrix
from testbed.loop.cameras import open_camera
from testbed.render.shots import Shot
from testbed.scenario.loading import load_scenario
from testbed.world import scenery, textures
from testbed.world.build import build_world

SIZES = ((128, 128), (640, 480), (1280, 720))
FRAMES = 60


def scenario_at(size, **settings):
    return load_scenario(
        "night_chase", seed=7, settings={"camera.width": size[0], "camera.height": size[1], **settings}
    )


def shots_in(world):
    for t_s in np.linspace(3, 57, FRAMES):
        actors, yaw = world.cast.at(t_s), world.cast.at(t_s - 1)[0].yaw
        position = actors[0].position - (15 * math.cos(yaw), 15 * math.sin(yaw), 12)
        yield Shot(t_s, Pose(position, from_euler(0, -0.64, yaw)), actors[0].velocity, np.zeros(3), actors, 0.016, 32)


def draw_ms(scenario):
    """Drawing, reading back and motion blur: (CPU, wall)."""
    world = build_world(scenario)
    shots = list(shots_in(world))
    with closing(open_camera(scenario, world)) as camera:
        for shot in shots[:5]:
            camera.renderer.picture(shot)
        began = np.array((time.process_time(), time.perf_counter()))
        for shot in shots:
            camera.renderer.picture(shot)
        spent = (time.process_time(), time.perf_counter()) - began
        return *(spent * 1000 / FRAMES), camera.renderer.describe()["device"]


def loop_ms(size):
    """Picture, sensor, OSSL, MAVSDK, physics and record, from the second second to the twentieth."""
    from testbed.loop.run import run_scenario

    scenario, clocks = scenario_at(size, duration_s=20), []
    with tempfile.TemporaryDirectory() as folder:
        run_scenario(scenario, Path(folder), video=False, watch=lambda _: clocks.append(time.process_time()))
    ticks = len(clocks) - 51
    return (clocks[-1] - clocks[50]) * 1000 / (ticks * scenario.camera.fps / scenario.controller.rate_hz)


def save_scene(path):
    """For each view, the very pieces that our renderer chose, so that the peer is not charged for our culling."""
    from testbed.render import culling
    from testbed.render.stage import clip_matrix

    world, views = build_world(scenario_at(SIZES[1])), {}
    pieces = world.scenery.pieces
    index = culling.indexed(pieces)

    def quads_of(rows):
        return np.concatenate([world.scenery.mesh[first : first + count] for first, count in rows[:, 4:6].astype(int)])

    with closing(open_camera(scenario_at(SIZES[1]), world)) as camera:
        for number, shot in enumerate(list(shots_in(world))[::6]):
            planes = culling.frustum(clip_matrix(shot.pose, camera.lens.ideal, (0, 0, 640, 480), 630))
            chosen, _ = culling.choose(pieces, index, planes, shot.pose.position, scenery.VIEW_M, 4)
            views[f"chosen{number}"] = quads_of(pieces[chosen])
    whole = quads_of(pieces[pieces[:, scenery.NEAR] == 0])
    poses = [(*shot.pose.position, *to_matrix(shot.pose.attitude).ravel()) for shot in shots_in(world)][::6]
    np.savez(path, whole=whole, poses=poses, textures=textures.paint_all(), lamps=world.scenery.lamps, **views)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers")
    parser.add_argument("--ours-only", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder) / "scene.npz"
        if arguments.peers:
            save_scene(scene)
        for size in SIZES:
            cpu_ms, wall_ms, device = draw_ms(scenario_at(size))
            print(f"{size[0]}x{size[1]} on {device}\n  drawing: {cpu_ms:.1f} ms of CPU, {wall_ms:.1f} ms of wall time")
            for peer in ("mujoco", "mujoco-culled", "pyflyt") if arguments.peers else ():
                command = [arguments.peers, Path(__file__).with_name("render_peers.py"), peer, scene, *map(str, size)]
                theirs = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])
                what, ours = ("whole loop", loop_ms(size)) if peer == "pyflyt" else ("drawing", cpu_ms)
                print(f"  {what}: {ours:.1f} ms against {peer}'s {theirs:.1f} ms, {theirs / ours:.2f} times as fast")
    if not arguments.ours_only:
        small, large = (  # each size of town has a different route, so several seeds are averaged
            np.mean([draw_ms(scenario_at(SIZES[1], seed=seed, **{"world.size_m": side_m}))[0] for seed in range(4)])
            for side_m in (480, 480 * math.sqrt(10))
        )
        print(f"Ten times the area: {large:.1f} ms against {small:.1f} ms, {large / small:.2f} times the cost")


if __name__ == "__main__":
    main()
