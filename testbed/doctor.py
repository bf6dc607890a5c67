"""Each part that a run may need, tried for real."""

from collections.abc import Callable
from importlib.metadata import distributions, version


def _opengl() -> str:
    from testbed.render.context import open_context

    context = open_context()
    try:
        return str(context.info["GL_RENDERER"])
    finally:
        context.release()


def _flight() -> str:
    from contextlib import closing

    import numpy as np

    from testbed.autopilot.seam import make_autopilot
    from testbed.flight.drone import Drone
    from testbed.scenario.schema import Scenario

    drone = Drone(Scenario(), np.zeros(2), 0.0)
    with closing(drone.body), closing(make_autopilot(Scenario(), drone)) as autopilot:
        autopilot.launch(2.0)
    return f"took off in pybullet {version('pybullet')} through mavsdk {version('mavsdk')}"


def _tracker(name: str) -> str:
    import numpy as np

    from testbed.tracker.registry import make_tracker
    from testbed.tracker.types import Box

    tracker, image = make_tracker(name), np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)
    tracker.init(image, Box(60, 40, 30, 30))
    tracker.track(image)
    return ", ".join(tracker.describe().values())


def _opencv() -> str:
    wheels = sorted({each.name for each in distributions() if each.name.startswith("opencv")})
    if len(wheels) > 1:
        raise RuntimeError(f"{' and '.join(wheels)} overwrite each other")
    return _tracker("csrt")


def _video() -> str:
    import av

    return f"{av.Codec('libx264', 'w').name} in av {av.__version__}"


def _torch() -> str:
    import torch

    return f"{torch.__version__}, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU only'}"


def _px4() -> str:
    from testbed.autopilot.px4_process import find_px4

    return str(find_px4()[0])


# Name, whether `testbed run` needs it, the trial, and the fix where the error does not give one.
CHECKS: tuple[tuple[str, bool, Callable[[], str], str], ...] = (
    ("OpenGL", True, _opengl, ""),
    ("physics and MAVSDK", True, _flight, "pip install --force-reinstall pybullet mavsdk"),
    ("OpenCV", True, _opencv, "uninstall every opencv wheel, then pip install opencv-contrib-python-headless"),
    ("OSSL", True, lambda: _tracker("ossl"), "pip install --force-reinstall onnxruntime"),
    ("video", True, _video, "pip install --force-reinstall av"),
    ("NanoTrack", False, lambda: _tracker("nanotrack"), "see docs/trackers.md"),
    ("torch, for training", False, _torch, "pip install 'uav-testbed[train]'"),
    ("PX4", False, _px4, ""),
)
