"""Which link of the chain broke first: the box, the estimate, the command, or the vehicle's response.

It works backwards from the record alone. A link is blamed only if its error accounts for the one that was flown, so a
box that slipped and did no harm is passed over.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.reports.boxes import Floats, Mask
from testbed.reports.following import Station
from testbed.reports.record import Run
from testbed.reports.sight import OCCLUDED_BELOW, Sight, spans
from testbed.tracker.labels import has_box

Link = Literal["box", "estimate", "command", "response", "unclear"]
RESPONDS_S = 0.6  # a sound vehicle is flying a command after this long, and a follower has to allow for that
LOOKS_BACK_S = 10.0
BEGAN_AT = 0.2  # an error began when it passed this share of its size
SHORTEST_MISS_S = 0.3
BEFORE_HIT_S, ASTRAY_MPS = 1.5, 1.0


@dataclass(frozen=True)
class Break:
    link: Link
    t_s: float  # when that link began to go wrong
    evidence: str


class Chain:
    """Of a run with at least one frame and one tick. Every array has a row for each tick that was flown."""

    def __init__(self, run: Run, sight: Sight, station: Station) -> None:
        flight, self._run, self._station, self._hz = run.flight, run, station, run.info.control_hz

        def columns(pattern: str, axes: tuple[str, ...] = ("north", "east")) -> Floats:
            return flight[[pattern.format(axis) for axis in axes]].to_numpy()

        # A follower steers by the way from the drone to the target, so an error of the GPS that both share is none.
        true, believed = columns("{}_m"), columns("believed_{}_m")
        self._away = columns("target_{}_m") - true
        self._believed = columns("estimate_{}_m") - np.where(np.isnan(believed), true, believed)
        self._off_m = np.linalg.norm(self._believed - self._away, axis=1)
        asked, flown = (columns(pattern, ("north", "east", "down")) for pattern in ("command_{}_mps", "{}_mps"))
        ticks, lags = np.arange(len(flight)), np.linspace(0, RESPONDS_S * self._hz, 7).round().astype(int)
        unmet_mps = asked[np.maximum(ticks - lags[:, None], 0)] - flown
        self._unmet_mps = unmet_mps[np.linalg.norm(unmet_mps, axis=2).argmin(axis=0), ticks]
        frames = np.minimum(ticks * run.info.fps / self._hz + 1e-6, len(run.frames) - 1).astype(int)
        self._in_picture, self._answered = has_box(sight.truth)[frames], sight.answered[frames]
        self._covered = sight.visible_share[frames] < OCCLUDED_BELOW
        self._missed = self._in_picture & ~sight.on_target[frames] & bool(sight.counted.any())
        # A gimbal keeps the target where it was in the picture, so the box of an old picture goes on looking right.
        self._stale = flight["envelope"].str.contains(r"\btracker\b").to_numpy(copy=True)
        for each in run.info.events:
            if each["text"] == "fault: camera_frozen" and isinstance(lasts_s := each.get("lasts_s"), int | float):
                self._stale |= (each["t_s"] <= ticks / self._hz) & (ticks / self._hz < each["t_s"] + lasts_s)
        self._missed |= self._stale
        faults = (each["t_s"] for each in run.info.events if str(each["text"]).startswith("fault: gps"))
        self._misplaced_s = min(faults, default=math.inf) if np.isnan(believed).all() else math.inf

    def of_tracking(self, t_s: float) -> Break:
        """No box can be on a target that the camera is not looking at."""
        tick = self._tick(t_s)
        onward = slice(tick, tick + 1 + round(SHORTEST_MISS_S * self._hz))
        return self._box(tick, onward.stop) if self._in_picture[onward].mean() >= 0.5 else self.of_following(t_s)

    def of_following(self, t_s: float) -> Break:
        tick, info, station = self._tick(t_s), self._run.info, self._station
        out_of_range = abs(station.range_error_m[tick]) / info.distance_m
        out_of_height = abs(station.height_error_m[tick] / (info.height_m or 1))
        if max(out_of_range, out_of_height) <= 0.5:
            return self._of_pointing(tick)
        return self.of_range(t_s) if out_of_range >= out_of_height else self.of_height(t_s)

    def of_range(self, t_s: float) -> Break:
        tick, errors_m = self._tick(t_s), self._station.range_error_m
        range_m, believed_m = np.linalg.norm(self._away, axis=1), np.linalg.norm(self._believed, axis=1)
        unmet_mps = (self._unmet_mps[:, :2] * self._away).sum(axis=1) / np.maximum(range_m, 1e-6)
        misled = (range_m - believed_m) * errors_m[tick] >= errors_m[tick] ** 2 / 2
        misled |= self._off_m > self._run.info.distance_m / 2
        return self._of_place(tick, errors_m, unmet_mps, misled, ("too close", "too far"), "")

    def of_height(self, t_s: float) -> Break:
        tick, doubt = self._tick(t_s), " The record has no estimate of heights, so the fault may lie there."
        misled = self._off_m > self._run.info.distance_m / 4
        errors_m, words = self._station.height_error_m, ("too low", "too high")
        return self._of_place(tick, errors_m, self._unmet_mps[:, 2], misled, words, doubt)

    def of_collision(self) -> Break:
        return self._of_approach(len(self._away) - 1, "that led into the collision")

    def of_near_miss(self, gaps_m: Floats) -> Break:
        tick = int(np.nanargmin(gaps_m))
        return self._of_approach(tick, f"at {tick / self._hz:.1f} s that left a gap of {gaps_m[tick]:.1f} m")

    def _of_approach(self, tick: int, outcome: str) -> Break:
        since = max(tick - round(BEFORE_HIT_S * self._hz), 0)
        if found := self._taken_over(since, tick):
            return found
        if (unmet_mps := np.linalg.norm(self._unmet_mps[since : tick + 1].mean(axis=0))) > ASTRAY_MPS:
            return self._break("response", since, f"The vehicle flew {unmet_mps:.1f} m/s off what it was asked to.")
        if self._off_m[tick] > self._run.info.distance_m / 4:
            return self._estimate(tick)
        return self._command(since, tick, tick, f"The vehicle flew as it was asked to, and {outcome}.")

    def _of_place(
        self, tick: int, errors_m: Floats, unmet_mps: Floats, misled: Mask, words: tuple[str, str], doubt: str
    ) -> Break:
        """`unmet_mps` is the speed at which the error would have shrunk further, had the vehicle done as asked.
        `misled` marks where the estimate was wrong enough to account for it.
        """
        way, error_m = np.sign(errors_m[tick]), abs(errors_m[tick])
        since, halfway = (self._since(way * errors_m >= share * error_m, tick) for share in (BEGAN_AT, 0.5))
        if found := self._taken_over(since, tick):
            return found
        if (marked := since + np.flatnonzero(misled[since : tick + 1])).size:
            return self._estimate(int(marked[self._off_m[marked].argmax()]))
        unmet_m, how = way * np.nansum(unmet_mps[since:tick]) / self._hz, f"{error_m:.1f} m {words[bool(way > 0)]}"
        # The envelope keeps a command close to the vehicle's speed, which hides how much more was wanted.
        astray = np.linalg.norm(self._unmet_mps[since : tick + 1], axis=1).mean() > ASTRAY_MPS
        if unmet_m >= error_m / (8 if astray else 2):
            return self._break(
                "response", since, f"It was {how}, and had fallen {unmet_m:.1f} m short of its commands."
            )
        asked = f"The vehicle flew as it was asked to, and at {tick / self._hz:.1f} s it was {how}."
        return self._command(since, halfway, tick, f"{asked}{doubt}")

    def _of_pointing(self, tick: int) -> Break:
        row = self._run.flight.iloc[tick]
        slant_m = math.hypot(*self._away[tick], row["target_down_m"] - row["down_m"])
        if math.degrees(math.atan2(self._off_m[tick], slant_m)) >= row["centring_error_deg"] / 2:
            return self._estimate(tick)
        since = max(tick - round(self._hz), 0)
        words = (
            f"The camera pointed {row['centring_error_deg']:.0f} degrees from the target. The record does not say "
            "whether it was told to, or could not do otherwise."
        )
        return self._box_before(since, tick) or self._break("unclear", tick, words)

    def _taken_over(self, since: int, tick: int) -> Break | None:
        modes = self._run.flight["mode"].to_numpy()[since : tick + 1]
        if (away := modes != "offboard").mean() < 0.25:
            return None
        first = since + int(away.argmax())
        words = f"The autopilot was in {modes[away][0]} mode, in which it takes no commands."
        info = self._run.info
        silent = "stack" in info.parts and not any(str(each["text"]).startswith("fault:") for each in info.events)
        words += " It does that when a stack stops sending setpoints." * silent
        return self._box_before(first, first) or self._break("command" if silent else "response", first, words)

    def _estimate(self, tick: int) -> Break:
        off_m = self._off_m[tick]
        since, halfway = (self._since(self._off_m >= share * off_m, tick) for share in (BEGAN_AT, 0.5))
        if found := self._box_before(since, halfway):
            return Break("box", found.t_s, f"{found.evidence} The estimate was then {off_m:.1f} m wrong.")
        if self._misplaced_s <= tick / self._hz:
            words = "After the fault of the GPS, the record cannot tell the estimate's error from the drone's own."
            return Break("unclear", self._misplaced_s, words)
        seen = self._in_picture[since : tick + 1].mean() > 0.5
        given = "The box was on the target, but" if seen else "The target was out of the picture, and"
        return self._break("estimate", since, f"{given} the estimate was {off_m:.1f} m wrong.")

    def _command(self, since: int, halfway: int, tick: int, words: str) -> Break:
        if found := self._box_before(since, halfway):
            return found
        flight = self._run.flight.iloc[since : tick + 1]
        if np.isnan(flight["command_north_mps"]).all():
            return self._break("unclear", since, "The commands were not velocities, so the record cannot judge them.")
        if flight["limited"].mean() > 0.5:
            words += " The command was at a limit of speed or acceleration."
        elif (acted := flight["envelope"] != "").mean() > 0.5:
            words += f" The envelope was holding the command back ({flight['envelope'][acted].mode()[0]})."
        if np.isnan(self._off_m[tick]):
            words += " The stack tells no estimate, so the fault may lie anywhere before its command."
        return self._break("command", since, words)

    def _box_before(self, since: int, halfway: int) -> Break | None:
        """A miss that came before half of the harm was done, and not long before any of it."""
        for start, stop in spans(self._missed[: halfway + 1 + round(SHORTEST_MISS_S * self._hz)]):
            if stop - start >= SHORTEST_MISS_S * self._hz and stop >= since - RESPONDS_S * self._hz:
                return self._box(start, stop)
        return None

    def _box(self, start: int, stop: int) -> Break:
        what = "The box was off the target" if self._answered[start:stop].mean() > 0.5 else "The target had no box"
        what = "There was no box from a new picture" if self._stale[start:stop].mean() > 0.5 else what
        why = ", while something hid it" if (self._covered & self._in_picture)[start:stop].mean() > 0.5 else ""
        return self._break("box", start, f"{what} from {start / self._hz:.1f} s{why}.")

    def _since(self, wrong: Mask, tick: int) -> int:
        right = np.flatnonzero(~wrong[:tick])
        return max(int(right.max(initial=-1)) + 1, tick - round(LOOKS_BACK_S * self._hz))

    def _tick(self, t_s: float) -> int:
        return min(round(t_s * self._hz), len(self._away) - 1)

    def _break(self, link: Link, tick: int, evidence: str) -> Break:
        return Break(link, tick / self._hz, evidence)
