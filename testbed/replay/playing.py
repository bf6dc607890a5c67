"""A stack is told again what the flight's was told, at the same times and in the same order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from testbed.controllers.registry import describe_controller, make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Controller, Flow, Sighting, Situation
from testbed.controllers.vehicle.depth import Millimetres, depth_frame
from testbed.controllers.vehicle.journal import (
    Asked,
    Event,
    HandedOver,
    Heard,
    Mapped,
    Part,
    Ranged,
    Seen,
    Steered,
    Taken,
)
from testbed.core.errors import BadInputError
from testbed.replay.record import Record
from testbed.tracker.labels import Boxes, has_box
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Image, Track

RECORDED, TRUTH = "recorded", "truth"  # in place of a tracker: the flight's own boxes, and the labels


@dataclass(frozen=True)
class Choice:
    """The stack to replay."""

    tracker: Part = field(default_factory=lambda: Part(RECORDED))
    controller: Part | None = None  # the flight's own


class Player(Protocol):
    """A stack, as a replay drives it. Each kind of stack has one, and `make_player` chooses."""

    parts: dict[str, Part]
    needs_pictures: bool

    def play(self, event: Event, image: Image | None, depth: Millimetres | None) -> Event | None:
        """Answers `Seen` and `Steered` with its own, or None, and repeats the others.

        `image` comes with `Taken`, and `depth` with `Mapped`.
        """


def make_player(record: Record, choice: Choice, labels: Boxes | None) -> Player:
    return OnboardPlayer(record, choice, labels)


def play(record: Record, player: Player) -> Record:
    """The record that this stack would have left. It ends where the depth does, or a video that it needs."""
    if player.needs_pictures and not record.video:
        raise BadInputError(f"{record.folder} has no video, so only its recorded boxes can be replayed.")
    pictures: Iterator[Image] = record.pictures() if player.needs_pictures else iter(())
    events, depths = [], record.depths()
    for event in record.events:
        image = depth = None
        filmed = player.needs_pictures and isinstance(event, Taken) and event.video_s is not None
        if filmed and (image := next(pictures, None)) is None:
            break
        if isinstance(event, Mapped) and (depth := next(depths, None)) is None:
            break
        if answer := player.play(event, image, depth):
            events.append(answer)
    return replace(record, events=events)


class OnboardPlayer:
    """Our stack. The vehicle still does what the flight's commands made it do, so its gimbal is predicted by those."""

    def __init__(self, record: Record, choice: Choice, labels: Boxes | None) -> None:
        header, name = record.header, choice.tracker.name
        if name == TRUTH and labels is None:
            raise BadInputError("--tracker truth takes its boxes from --labels.")
        if choice.tracker.options and name in (RECORDED, TRUTH):
            raise BadInputError("--option needs a --tracker that runs on the video.")
        if not choice.controller and ":" in header.controller.name:
            raise BadInputError(
                f"A record may not name code to run. If you trust it, pass --controller {header.controller.name}"
            )
        self._mission, self._controller = header.mission, choice.controller or header.controller
        self.needs_pictures = name not in (RECORDED, TRUTH)
        tracker = make_tracker(name, choice.tracker.options) if self.needs_pictures else None
        controller = self._new_controller()
        self.parts = {
            "tracker": replace(choice.tracker, facts=tracker.describe() if tracker else {}),
            "controller": replace(self._controller, facts=describe_controller(controller)),
        }
        self.stack = OnboardStack(header.mission, header.period_s, tracker, controller, self._controller.name)
        self._labels = iter(labels) if labels is not None and name == TRUTH else None
        self._stamp_s, self._skipped = 0.0, False
        self._answer: tuple[Track, Flow | None] | None = None
        self._now: Situation | None = None

    def _new_controller(self) -> Controller:
        return make_controller(self._controller.name, self._mission, self._controller.options)

    def play(self, event: Event, image: Image | None, depth: Millimetres | None) -> Event | None:
        stack = self.stack
        match event:
            case Heard():
                stack.add_state(event.state)
            case Ranged():
                stack.add_range(event.reading)
            case Mapped() if depth is not None:
                stack.add_depth(depth_frame(event.stamp_s, depth))
            case Taken():
                self._take(event, image)
            case Seen():
                return None if self._skipped else self._see(event)
            case Asked():
                self._now = stack.situation(event.now_s) if stack.estimator.target(event.now_s) else None
            case HandedOver():
                stack.hand_to(self._new_controller())
            case Steered():
                return self._steer(event)
        return event

    def _take(self, taken: Taken, image: Image | None) -> None:
        self._skipped = taken.video_s is None and (self.needs_pictures or self._labels is not None)
        if self._skipped:
            return
        if taken.first:
            self.stack.designate(taken.first)
        self._stamp_s, cue = taken.stamp_s, self.stack.cue(taken.stamp_s)
        if image is not None:
            self._answer = self.stack.track(image, cue)
        elif self._labels is not None:
            label = next(self._labels, None)
            box = Box(*label.tolist()) if label is not None and has_box(label[None])[0] else None
            self._answer = Track(box, math.nan, box is not None), None

    def _see(self, seen: Seen) -> Seen:
        track, flow = self._answer or (seen.track, seen.flow)
        if self._labels is not None:  # the scene's corners moved as they did, whichever box is right
            flow = seen.flow and replace(seen.flow, carried=None)
        self.stack.add_sighting(Sighting.of(track, self._stamp_s, flow), seen.now_s)
        return Seen(seen.now_s, track, flow)

    def _steer(self, steered: Steered) -> Steered | None:
        own = None
        if now := self._now:
            own = replace(steered, setpoint=self.stack.steer(now), target=tuple(now.target.position.tolist()))
        if steered.flown:
            self.stack.add_command(steered.setpoint, steered.now_s)
        return own
