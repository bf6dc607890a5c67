"""The peers' half of render_speed.py, run in their own environment. Prints CPU milliseconds for a frame."""

import os
import sys
import time

import numpy as np

os.environ |= {"MUJOCO_GL": "egl", "LP_NUM_THREADS": "0"}
FLIP = np.array((1, -1, -1))  # NED to MuJoCo's north, west, up


def mujoco_model(mujoco, quads, scene, width, height):
    """One textured mesh for each texture in each 60 m square. No shadows, reflections or multisampling."""
    spec = mujoco.MjSpec()
    spec.visual.global_.offwidth, spec.visual.global_.offheight = width, height
    spec.visual.quality.offsamples = spec.visual.quality.shadowsize = 0
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1, 0.4, 630
    for layer, pixels in enumerate(scene["textures"]):
        texture = spec.add_texture(name=str(layer), type=mujoco.mjtTexture.mjTEXTURE_2D, width=512, height=512)
        texture.nchannel, texture.data = 3, pixels[..., :3].tobytes()
        spec.add_material(name=str(layer)).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = str(layer)
    keys = np.c_[quads[:, 0, 8], quads[:, 0, :2] // 60]
    for key in np.unique(keys, axis=0):
        part = quads[(keys == key).all(1)]
        faces = (4 * np.arange(len(part))[:, None] + (0, 1, 2, 0, 2, 3)).ravel()
        mesh = spec.add_mesh(name=str(key), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
        mesh.uservert, mesh.userface = (part[..., :3] * FLIP).ravel(), faces
        mesh.usertexcoord, mesh.userfacetexcoord = part[..., 6:8].ravel(), faces
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(key), material=str(int(key[0])), contype=0, conaffinity=0
        )
    for _ in range(7):  # with its headlight, all the lights that it has
        spec.worldbody.add_light(castshadow=False, diffuse=(0.3, 0.2, 0.1), cutoff=70, attenuation=(1, 0, 0.01))
    spec.worldbody.add_camera(fovy=np.degrees(2 * np.arctan(np.tan(np.radians(35)) * height / width)))
    return spec.compile()


def time_mujoco(scene, width, height, culled):
    import mujoco

    spent_s, model = [], None
    for number, pose in enumerate(scene["poses"]):
        if culled or model is None:
            model = mujoco_model(mujoco, scene[f"chosen{number}" if culled else "whole"], scene, width, height)
            data, renderer = mujoco.MjData(model), mujoco.Renderer(model, height, width)
        forward, right, down = pose[3:].reshape(3, 3).T * FLIP
        lamps = scene["lamps"][:, :3]
        model.cam_pos[0] = pose[:3] * FLIP
        model.light_pos[:] = lamps[np.linalg.norm(lamps - pose[:3], axis=1).argsort()[:7]] * FLIP
        mujoco.mju_mat2Quat(model.cam_quat[0], np.c_[right, -down, -forward].ravel())
        mujoco.mj_forward(model, data)
        for repeat in range(4):
            began = time.process_time()
            renderer.update_scene(data, 0)
            picture = renderer.render()
            spent_s += [time.process_time() - began] * (repeat > 0)
        assert picture.std() > 2, "MuJoCo drew nothing"
        if culled:
            renderer.close()
    renderer.close()
    return np.mean(spent_s)


def time_pyflyt(width, height):
    """Yields the time a frame, a batch at a time."""
    from PyFlyt.core import Aviary

    options = {"use_camera": True, "camera_resolution": (height, width), "camera_fps": 30}
    world = Aviary(np.array([[0, 0, 1.0]]), np.zeros((1, 3)), "quadx", drone_options=options)
    world.set_mode(7)
    for _ in range(4):  # compiles its physics
        world.step()
    drone, batch = world.drones[0], max(10, 1_000_000 // (width * height))
    while True:
        frames, began = 0, time.process_time()
        while frames < batch:
            before = drone.rgbaImg
            world.step()
            frames += drone.rgbaImg is not before
        yield (time.process_time() - began) / frames


if __name__ == "__main__":
    peer, size = sys.argv[1], (int(sys.argv[3]), int(sys.argv[4]))
    if peer == "pyflyt-in-turns":  # a batch for each line of input
        for _, seconds in zip(sys.stdin, time_pyflyt(*size), strict=False):
            print(f"\nms {seconds * 1000:.3f}", flush=True)
    elif peer == "pyflyt":
        print(f"\n{next(time_pyflyt(*size)) * 1000:.2f}")
    else:
        print(f"\n{time_mujoco(dict(np.load(sys.argv[2])), *size, 'culled' in peer) * 1000:.2f}")
