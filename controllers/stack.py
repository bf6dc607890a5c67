"""The onboard software: tracker, estimator, controller and envelope.

A simulation, a board and `testbed fly` all drive this one object. It reads no clock and does no I/O, so whoever drives
it supplies the time.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.controllers.envelope import Envelope
from testbed.controllers.estimation.beneath import Beneath
from testbed.controllers.estimation.carried import Carried
from testbed.controllers.estimation.corners import CornerFollower
from testbed.controllers.estimation.estimator import Estimator
from testbed.controllers.estimation.gimbal import GimbalPredictor
from testbed.controllers.looking import NOT_FOUND, NOT_SEEN, LookAbout, expecting
from testbed.controllers.registry import reads_depth
from testbed.controllers.types import (
    Controller,
    Cue,
    DepthFrame,
    Flow,
    Mission,
    RangeReading,
    Setpoint,
    Sighting,
    Situation,
    VehicleState,
)
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.types import Box, Image, Track, Tracker, Wanted, as_seeker

STEADIED_S = 1.5
# A gimbal's prediction may be late by this share of the time between its reports, which passes for a stamp error.
MISTIMED = 0.05
MOST_PATH_POINTS = 50  # of a longer one, this many are kept, evenly
RESET_M, MOST_MPS2 = 3.0, 5.0  # a step in the position that no flying explains is a reset of the autopilot's estimate


class OnboardStack:
    """For each frame: `cue`, `track` and `add_sighting`. For each control period: `add_state`, `situation`
    and `steer`. The two that take long, `track` and `steer`, leave the estimator alone and may run beside the others.
    """

    def __init__(
        self,
        mission: Mission,
        period_s: float,
        tracker: Tracker | None,
        controller: Controller | None,
        controller_name: str,
        compensate: bool = True,
    ) -> None:
        self.mission, self.tracker, self.estimator = mission, tracker, Estimator(mission, compensate)
        self._corners, self._gimbal = CornerFollower(mission.camera), GimbalPredictor(mission.gimbal_axes)
        self._period_s, self._name, self._compensate = period_s, controller_name, compensate
        self._state: VehicleState | None = None
        self._sighting: Sighting | None = None
        self._situation: Situation | None = None  # kept until there is news
        self._first: Box | None = None
        self._looking: LookAbout | None = None
        self._cued_s: float | None = None
        self._steered_s: float | None = None
        self._heard_s, self._beneath, self.carried = math.inf, Beneath(), Carried(mission)
        # A target on the ground is ranged by depth.
        prevents = bool(mission.depth) and mission.prevents_collisions
        self.reads_depth = reads_depth(controller) or prevents or not mission.target_flies
        self.hand_to(controller)

    def hand_to(self, controller: Controller | None) -> None:
        """Nothing of what was asked for until now is remembered."""
        self._controller, self._envelope = controller, Envelope(self.mission)

    def designate(self, box: Box) -> None:
        """The target in the next frame that is cued."""
        self._first = box

    def look_for(self, wanted: Wanted) -> None:
        """In place of `designate`. Until a box is believed the target is NOT_FOUND, and the controller is not asked."""
        self._looking, self._sighting = LookAbout(self.mission), NOT_SEEN
        if self.tracker:
            as_seeker(self.tracker).look_for(expecting(wanted, self.mission))

    def add_state(self, state: VehicleState) -> None:
        """A wobble in the drone's position would pass for a manoeuvre of the target, so the velocity steadies it."""
        if last := self._state:
            dt_s = state.t_s - last.t_s
            reckoned = last.position + (last.velocity + state.velocity) / 2 * dt_s
            if math.dist(reckoned, state.position) > RESET_M + MOST_MPS2 * dt_s * dt_s:
                self.estimator.shift(state.position - reckoned)
            else:
                steadied = state.position + (reckoned - state.position) * math.exp(-dt_s / STEADIED_S)
                state = replace(state, position=steadied)
        if (gimbal := self._gimbal.predict(state)) is not state.gimbal:
            state = replace(state, gimbal=gimbal)
        self._state, self._situation = state, None
        self.estimator.add_state(state)

    def add_depth(self, frame: DepthFrame) -> None:
        """The controller gets it for several steps, so it cannot be written to."""
        metres = frame.metres.view()
        metres.flags.writeable = False
        self.estimator.add_depth(DepthFrame(frame.t_s, metres))
        self._situation = None

    def add_range(self, reading: RangeReading) -> None:
        """Ground that rose with the drone would drive it up without end, so nothing is told of what it carries."""
        ranging, carried = self.estimator.ranging, self.carried
        if carried.explains(reading.metres):
            return
        ranging.range_finder, self._situation = reading, None
        if not (self._state and math.isfinite(reading.metres)):
            return
        if carried.add(reading.metres, float(self._state.position[2])):
            ranging.range_finder = None
            self._beneath.forget_short()
            self._envelope.stand_on(0.0)  # home's level, unless it has seen the real ground
        elif (point := ranging.beneath()) is not None:
            self._beneath.add(reading.t_s, float(point[2]), reading.metres < carried.short_m)

    def cue(self, stamp_s: float) -> Cue:
        dt_s = None if self._cued_s is None else max(stamp_s - self._cued_s, 0.0)
        first, self._first, self._cued_s = self._first, None, stamp_s
        if first:
            return Cue(stamp_s, first)
        view = self.estimator.view(t_s := self.estimator.exposed_s(stamp_s))
        return Cue(stamp_s, None, self.estimator.expect(t_s, view), dt_s, view if self._compensate else None)

    def track(self, image: Image, cue: Cue) -> tuple[Track, Flow | None]:
        assert self.tracker
        track = cue.give(self.tracker, image)
        return track, self.follow_corners(image, cue, track)

    def follow_corners(self, image: Image, cue: Cue, track: Track) -> Flow | None:
        if not cue.view:
            return None
        return self._corners.follow(image, cue.stamp_s, cue.view, track.box if track.visible else None)

    def add_sighting(self, sighting: Sighting, now_s: float) -> None:
        if not self._compensate:
            sighting = replace(sighting, t_s=now_s)
        self.estimator.add_sighting(sighting, now_s)
        box = None if self.estimator.deceived else sighting.box  # so that no controller chases it
        self._sighting = Sighting(self.estimator.exposed_s(sighting.t_s), box, sighting.confidence)
        self._heard_s, self._situation = now_s, None

    def add_command(self, setpoint: Setpoint, now_s: float) -> None:
        """One that has really gone to the vehicle."""
        if setpoint.gimbal:
            self._gimbal.note(now_s, setpoint.gimbal)

    def situation(self, now_s: float) -> Situation:
        """What the controller is told, if it is asked then."""
        if not (self._situation and self._situation.t_s == now_s):
            target = self.estimator.target(now_s) or (NOT_FOUND if self._looking else None)
            if target is None or self._sighting is None or self._state is None:
                raise CouldNotFinishError("The first box does not place the target in front of the camera.")
            dt_s = self._period_s if self._steered_s is None else max(round(now_s - self._steered_s, 6), 1e-3)
            self._situation = Situation(
                t_s=now_s,
                dt_s=dt_s,
                vehicle=self._state,
                sighting=self._sighting,
                target=target,
                rate_hz=1 / self._period_s,
                depth=self.estimator.ranging.depth,
                range_finder=self.estimator.ranging.range_finder,
                mount_turn=self.estimator.calibration.mount_turn,
                space=self.estimator.space,
                prevented=self._envelope.prevented,
            )
        return self._situation

    def steer(self, now: Situation) -> Setpoint:
        assert self._controller
        self._steered_s = now.t_s
        if (ground_m := self._beneath.down_m(now.t_s)) is not None:
            self._envelope.stand_on(ground_m)
        if self._looking and now.target is NOT_FOUND:
            return self._envelope.apply(self._looking.step(now), now, now.t_s - self._heard_s)
        wanted = ask(self._controller, self._name, now)
        flown = self._envelope.apply(wanted, now, now.t_s - self._heard_s)
        return replace(flown, path=wanted.path) if wanted and wanted.path and not flown.path else flown

    def findings(self) -> dict[str, tuple[float, float]]:
        """The rig's errors, each with its standard deviation."""
        return self.estimator.calibration.findings(MISTIMED * self._gimbal.period_s)

    def breach(self) -> str:
        """Why the vehicle is not to be taken over as it is, if it is not."""
        assert self._state
        height_m = -float(self._state.position[2])
        if (metres := self.carried.suspected_m(height_m)) is not None:
            return (
                f"{height_m:.1f} m above home, and its range finder reads {metres:.1f} m. If that is the ground, climb "
                f"until it reads {self.carried.short_m:g} m. If not, clear its view or give --no-range-finder"
            )
        return self._envelope.breach(self._state)


def _copied(now: Situation) -> Situation:
    """The arrays are the estimator's own and go into the record, and a controller may write into what it is given."""
    vehicle, target = now.vehicle, now.target
    vehicle = replace(vehicle, position=vehicle.position.copy(), velocity=vehicle.velocity.copy())
    motion = {name: getattr(target, name).copy() for name in ("position", "velocity", "acceleration")}
    return replace(now, vehicle=vehicle, target=replace(target, **motion))


def ask(controller: Controller, name: str, now: Situation) -> Setpoint | None:
    return checked_step(lambda: controller.step(_copied(now)), f"controller '{name}'")


def checked_step(step: Callable[[], Any], who: str) -> Setpoint | None:
    """One step of a user's code, which is named if it misbehaves. PX4 itself would accept a NaN without a word."""
    try:
        setpoint = step()
    except BadInputError:  # it has found that it does not suit this flight, and says so itself
        raise
    except (Exception, SystemExit) as error:  # exit() would look like success
        raise CouldNotFinishError(f"The {who} raised {type(error).__name__}: {error}") from error
    if setpoint is None:
        return None
    with suppress(Exception):  # each kind of array has errors of its own
        if isinstance(setpoint, Setpoint) and (plain := _plain(setpoint)).is_finite():
            return plain
    raise CouldNotFinishError(f"The {who} returned {setpoint!r}, which is not a finite Setpoint.")


def _plain(given: Setpoint) -> Setpoint:
    """In floats of our own, since a controller may write into its arrays after the envelope has judged them."""
    return Setpoint(
        velocity=_floats(given.velocity),
        frame=given.frame,
        yaw_rate=float(given.yaw_rate),
        yaw=float(given.yaw),
        acceleration=_floats(given.acceleration),
        down_m=None if given.down_m is None else float(given.down_m),
        gimbal=None if given.gimbal is None else _floats(given.gimbal) or None,
        phase=str(given.phase),
        limited=bool(given.limited),
        rates=_floats(given.rates),
        thrust=float(given.thrust),
        path=_path(given.path) if len(given.path) else (),
    )


def _path(given: Any) -> Any:
    """In whole centimetres, which keep a real flight's journal short."""
    places = np.asarray(given, float)
    if places.shape[1:] != (3,) or not np.isfinite(places).all():
        raise ValueError
    if len(places) > MOST_PATH_POINTS:
        places = places[np.linspace(0, len(places) - 1, MOST_PATH_POINTS).astype(int)]
    return tuple(map(tuple, places.round(2).tolist()))


def _floats(values: Iterable[float]) -> Any:
    return tuple(map(float, values))
