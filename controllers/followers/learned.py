"""A trained policy as a controller: an ONNX file that maps the `track` observation to an action."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from testbed.controllers import spaces
from testbed.controllers.envelope import GAINS, HEIGHT_GAIN, YAW_LAG_S
from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.spaces import TRACK, Interface, make_rig
from testbed.controllers.types import Mission, Setpoint, Sighting, Situation, Vector, VehicleState
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Intrinsics, from_euler, into_body, multiply, wrap
from testbed.tracker.types import Box

METADATA_KEY, FORMAT = "uav-testbed", 1
MAX_BYTES = 100_000_000
SHIPPED_PATH = Path(__file__).parents[1] / "policies" / "ppo.onnx"


class Translator:
    """From situations to observations, and from actions to setpoints. `Chase-v0` and `Policy` both use one."""

    def __init__(self, mission: Mission, interface: Interface) -> None:
        self._mission, self._rig, self._poses = mission, make_rig(mission, interface), PoseHistory(mission)
        self._memory = [0.0] * spaces.MEMORY_SIZE
        self._sighting: Sighting | None = None
        spaces.forget(self._rig, self._memory)

    def hear(self, now: Situation) -> None:
        """On each tick between two observations, so that a late box finds the camera's pose."""
        self._poses.add(now.vehicle)

    def observe(self, now: Situation) -> NDArray[np.float32]:
        self.hear(now)
        rig, memory, vehicle, sighting = self._rig, self._memory, now.vehicle, now.sighting
        if sighting is not self._sighting:
            self._sighting = sighting
            if sighting.box:
                pose = self._poses.at(sighting.t_s)
                at, camera = pose.position.tolist(), multiply(pose.attitude, now.mount_turn)
                spaces.sight(rig, memory, sighting.t_s, self._plain(sighting.box), sighting.confidence, at, camera)
            else:
                spaces.miss(memory, sighting.t_s)
        track, camera = [0.0] * len(TRACK), multiply(vehicle.camera(self._mission).attitude, now.mount_turn)
        position, velocity = vehicle.position.tolist(), vehicle.velocity.tolist()
        spaces.observe(rig, memory, now.t_s, vehicle.t_s, position, velocity, vehicle.attitude, camera, track)
        return np.array(track, np.float32)

    def _plain(self, box: Box) -> Box:
        """As the plain lens that the observation is defined for would show it."""
        lens = self._mission.camera
        if lens.is_plain:
            return box
        plain = Intrinsics(lens.width, lens.height, lens.focal_px, lens.k1)
        x, y = plain.project(lens.ray(np.array(box.center))).tolist()
        return Box.around(x, y, box.width, box.height / lens.aspect)

    def blind(self, now_s: float) -> bool:
        """Whether the observation has given up predicting a target that is not seen."""
        return now_s - self._memory[spaces.FIX] > spaces.COAST_S

    def setpoint(self, action: Sequence[float]) -> Setpoint:
        """For an action within -1 to 1."""
        x, y, z, w, pitch, yaw = spaces.command(self._rig, self._memory, action)
        gimbal = (pitch, yaw) if self._mission.gimbal else None
        if self._rig.action == spaces.RATES:
            return Setpoint(frame="rates", rates=(x, y, z), thrust=w, gimbal=gimbal)
        return Setpoint((x, y, z), yaw_rate=w, gimbal=gimbal)


def in_body_axes(setpoint: Setpoint, vehicle: VehicleState) -> tuple[Vector, Vector, float]:
    """The velocity that is asked for, the vehicle's own, and the yaw rate.

    To the autopilot, an acceleration that is fed forward and a height to hold are as good as more velocity.
    """
    heading = from_euler(0, 0, vehicle.yaw)
    own = into_body(heading, vehicle.velocity.tolist())
    if setpoint.frame == "body":
        return setpoint.velocity, own, setpoint.yaw_rate
    asked = setpoint.velocity + setpoint.acceleration / GAINS
    asked[2] += 0 if setpoint.down_m is None else HEIGHT_GAIN * (setpoint.down_m - vehicle.position[2])
    return into_body(heading, asked.tolist()), own, wrap(setpoint.yaw - vehicle.yaw) / YAW_LAG_S


def metadata_for(interface: Interface) -> dict[str, str]:
    """What a policy's file must carry among its `metadata_props`."""
    return {METADATA_KEY: json.dumps({"format": FORMAT, "observation": TRACK, **asdict(interface)})}


class Policy:
    """It acts at the rate that it was trained at, and its setpoint is repeated on the ticks between."""

    def __init__(self, mission: Mission, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise BadInputError(f"There is no policy file '{path}'.")
        if path.stat().st_size > MAX_BYTES:
            raise BadInputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for a policy.")
        data = path.read_bytes()
        self._sha256, self._session = hashlib.sha256(data).hexdigest(), _open(path, data)
        self.interface = _interface(path, self._session.get_modelmeta().custom_metadata_map)
        self._check_shapes()
        self._input = self._session.get_inputs()[0].name
        self._translator = Translator(mission, self.interface)
        self._due_s: float | None = None
        self._setpoint = Setpoint()

    def _check_shapes(self) -> None:
        for what, ends, size in (
            ("input", self._session.get_inputs(), len(TRACK)),
            ("output", self._session.get_outputs(), self.interface.action_size),
        ):
            found = [(end.type, end.shape) for end in ends]
            kind, shape = found[0] if len(found) == 1 else ("", [])
            if kind != "tensor(float)" or shape[1:] != [size] or (isinstance(shape[0], int) and shape[0] != 1):
                raise BadInputError(f"{self._path} should have one float {what} of shape [1, {size}], and has {found}.")

    def check_rate(self, rate_hz: float) -> None:
        if not self.interface.ticks_a_step(rate_hz):
            raise BadInputError(
                f"{self._path} was trained at {self.interface.control_hz:g} Hz, and this control loop runs at "
                f"{rate_hz:g} Hz. That must be the same or a multiple: in a scenario, set controller.rate_hz."
            )

    def step(self, now: Situation) -> Setpoint:
        if self._due_s is None:
            self.check_rate(now.rate_hz)
            self._due_s = now.t_s
        half_tick_s = 0.5 / now.rate_hz
        if now.t_s < self._due_s - half_tick_s:
            self._translator.hear(now)
            return self._setpoint
        self._due_s = max(self._due_s, now.t_s - half_tick_s) + 1 / self.interface.control_hz
        track = self._translator.observe(now)
        # Episodes end before it is blind for so long, so nothing says what the network would do.
        if self._translator.blind(now.t_s) or now.target.given_up:
            self._setpoint = Setpoint(phase="hold")
            return self._setpoint
        (action,) = self._session.run(None, {self._input: track[None]})
        if not np.isfinite(action).all():
            raise CouldNotFinishError(f"its action is {action[0].tolist()}")
        self._setpoint = self._translator.setpoint(action[0].clip(-1, 1).tolist())
        return self._setpoint

    def describe(self) -> dict[str, str]:
        interface = self.interface
        return {
            "policy": str(self._path.resolve()),
            "sha256": self._sha256,
            "policy rate": f"{interface.control_hz:g} Hz",
            "action": f"{interface.action}, gimbal {interface.gimbal}",
        }


class ShippedPolicy(Policy):
    """The one that `examples/train_ppo.py` trained."""

    def __init__(self, mission: Mission) -> None:
        super().__init__(mission, SHIPPED_PATH)


def _open(path: Path, data: bytes) -> Any:
    """From the bytes, so that what runs is what was hashed."""
    try:
        import onnxruntime
    except ImportError as error:
        raise CouldNotFinishError("A trained policy needs onnxruntime here: pip install onnxruntime") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path))  # no folder
    try:
        return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BadInputError(f"{path} is not a whole ONNX model in one file: {error}") from error


def _interface(path: Path, metadata: dict[str, str]) -> Interface:
    try:
        stored = dict(json.loads(metadata[METADATA_KEY]))
        version, observation = stored.pop("format"), stored.pop("observation")
        if version != FORMAT or observation != list(TRACK):
            raise BadInputError(f"It was trained on another observation than this release's `track` (format {FORMAT}).")
        return Interface(**stored)
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise BadInputError(
            f"{path} does not say what it was trained for. Write it with testbed.envs.export.save_policy."
        ) from error
