"""`testbed limit`: the most delay, speed or darkness at which a scenario still passes, by bisection over suites."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batch.resuming import claim
from testbed.batch.suite.plan import Changes, SuitePlan, make_plan
from testbed.batch.suite.running import Options, settings_of
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import nearest
from testbed.reports.aggregates import Summary
from testbed.reports.files import write_json
from testbed.reports.intervals import estimate
from testbed.reports.record import load_run
from testbed.reports.suite_record import FORMAT, Result
from testbed.scenario.loading import COMMAND_LINE
from testbed.scenario.schema import Scenario

MAX_RUNGS = 10_000
SPEED = "target.speed_mps"
# The setting, and its easiest value, hardest value and step.
DIALS = {"delay": ("camera.latency_ms", (0.0, 1500.0, 25.0)), "speed": (SPEED, (2.0, 40.0, 1.0))}
LIGHTS = ("noon", "overcast", "dusk", "night", "unlit")
STOPS = 5  # below `unlit`, each of which halves the longest exposure

Span = tuple[float | None, float | None, float | None]


@dataclass(frozen=True)
class Rung:
    label: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Trial:
    rung: str
    folder: str
    passed: bool
    too_easy: bool  # standing still would have passed, so it shows nothing either way
    runs_passed: int
    runs: int
    met: str  # what the runs really met
    reached: dict[str, Any]  # its settings, with the speed that the target reached in every run that passed
    cause: str


@dataclass(frozen=True)
class Limit:
    varied: str
    passes: Trial | None  # the hardest rung that passed
    fails: Trial | None  # the first that failed
    trials: list[Trial]  # from easy to hard

    def sentence(self) -> str:
        if not self.passes:
            first = self.fails or self.trials[-1]
            return f"It passes at no step that was tried. At {first.rung}: {first.cause}"
        if SPEED in self.passes.reached:
            speed = f"{self.passes.reached[SPEED]:g} m/s"
            found = f"It passes at {speed}, which the target reached with {self.passes.rung}"
        else:
            found = f"It passes at {self.passes.rung} ({self.passes.met})"
        if self.fails:
            return f"{found}, and fails at {self.fails.rung} ({self.fails.met})."
        return f"{found}, where the search ends. Nothing harder was tried."


def ladder(vary: str, span: Span, scenario: Scenario) -> list[Rung]:
    """From easy to hard."""
    if vary == "darkness":
        if any(end is not None for end in span):
            raise BadInputError("Darkness has steps of its own, so it takes no --from, --to or --step.")
        rungs = [Rung(light, {"world.light": light}) for light in LIGHTS]
        longest_ms = min(scenario.camera.max_exposure_ms, 1000 / scenario.camera.fps)
        for exposure_ms in (ms for stop in range(1, STOPS + 1) if (ms := longest_ms / 2**stop) >= 0.5):
            settings = {"world.light": "unlit", "camera.max_exposure_ms": exposure_ms}
            rungs.append(Rung(f"unlit, exposed for {exposure_ms:g} ms", settings))
        return rungs
    key, usual = DIALS.get(vary, (vary, (None, None, None)))
    start, end, step = (each if each is not None else default for each, default in zip(span, usual, strict=True))
    if start is None or end is None:
        advice = "" if "." in vary else f" {nearest(vary, [*DIALS, 'darkness'])}"
        raise BadInputError(f"To vary the setting '{vary}', give --from, where it is easiest, and --to.{advice}")
    step = abs(end - start) / 32 if step is None else step
    if not (step > 0 and 0 < abs(end - start) / step <= MAX_RUNGS):
        raise BadInputError(f"--from and --to have to differ, by at most {MAX_RUNGS:,} steps, and --step be above 0.")
    values = [*np.arange(start, end - np.sign(end - start) * step / 1000, np.copysign(step, end - start)), end]
    return [Rung(f"{key}={value:.6g}", {key: float(f"{value:.6g}")}) for value in values]


def find_limit(
    scenario: str,
    vary: str,
    span: Span,
    share: float,
    changes: Changes,
    out: Path,
    options: Options,
    fly: Callable[[SuitePlan, Path, Options], Summary],
) -> Limit:
    """A rung passes when `share` of its runs do and none collides. Each is a suite in `out`."""

    def plan_of(settings: dict[str, Any]) -> SuitePlan:
        data = {"scenarios": [scenario], "checks": {"passed": {"min": share}}}
        given = [*changes.settings, *(f"{key}={value}" for key, value in settings.items())]
        return make_plan(Path("limit"), data, {("scenarios",): COMMAND_LINE}, replace(changes, settings=given))

    plain, *others = plan_of({}).scenarios.values()
    if others:
        raise BadInputError("A search takes one tracker and one controller.")
    # These say that the scene is as it was designed, and the search changes it on purpose.
    lifted = {f"checks.{name}": "null" for name in plain.all_checks() if name.startswith("scene.")}
    if len(lifted) == len(plain.all_checks()):
        raise BadInputError(f"{scenario} has no check on the flight, so it could never fail.")
    rungs, trials = ladder(vary, span, plain), dict[int, Trial]()
    for end in (rungs[0], rungs[-1]):
        plan_of(end.settings)  # a value out of range is refused before anything is flown

    def go_harder(index: int) -> bool:
        rung = rungs[index]
        folder = out / re.sub(r"[^\w.=-]+", "_", rung.label)
        trials[index] = _trial(vary, rung, share, fly(plan_of(lifted | rung.settings), folder, options), folder)
        return trials[index].passed or trials[index].too_easy

    steps = f"{len(rungs)} from {rungs[0].label} to {rungs[-1].label}"
    with claim(out, {"the list of steps": steps} | settings_of(plan_of({}), options), options.resume):
        easy, hard = (0, len(rungs)) if go_harder(0) else (-1, 0)
        while hard - easy > 1:
            middle = (easy + hard) // 2
            easy, hard = (middle, hard) if go_harder(middle) else (easy, middle)
        tried = [trials[index] for index in sorted(trials)]
        limit = Limit(vary, next((trial for trial in reversed(tried) if trial.passed), None), trials.get(hard), tried)
        ends = {"passes": limit.passes and limit.passes.reached, "fails": limit.fails and rungs[hard].settings}
        stored = {"format": FORMAT, "scenario": scenario, "varied": vary, "summary": limit.sentence()} | ends
        write_json(out / "limit.json", stored | {"trials": [vars(trial) for trial in limit.trials]})
    return limit


def _trial(vary: str, rung: Rung, share: float, summary: Summary, folder: Path) -> Trial:
    runs, reached = summary.record.runs, rung.settings
    if broken := [run for run in runs if run.broken]:
        kind = BadInputError if summary.exit_status == 2 else CouldNotFinishError
        raise kind(" ".join([f"At {rung.label}, {summary.reason}", broken[0].cause, *summary.record.notes]))
    passed, good = summary.verdict == "PASS", [run for run in runs if run.passed]
    if SPEED in rung.settings:  # a target that starts from rest and brakes for corners may never reach its speed
        peaks = [_peak_mps(folder, run) for run in (good if passed else runs)]
        met = f"the target reached {min(peaks):.1f} to {max(peaks):.1f} m/s"
        reached = {SPEED: min(rung.settings[SPEED], round(min(peaks), 1))}
    else:
        met = _met(vary, runs)
    harmless = sum(run.passed or run.too_easy for run in runs) / len(runs) >= share
    return Trial(
        rung=rung.label,
        folder=folder.name,
        passed=passed,
        too_easy=not passed and harmless and all(run.status == "completed" for run in runs),
        runs_passed=len(good),
        runs=len(runs),
        met=met,
        reached=reached,
        cause="" if passed else summary.worst_first()[0].cause,
    )


def _peak_mps(folder: Path, run: Result) -> float:
    flight = load_run(folder / run.folder).flight
    return float(np.hypot(flight["target_north_mps"], flight["target_east_mps"]).max())


def _met(vary: str, runs: list[Result]) -> str:
    measure, words = {
        "delay": ("timing.end_to_end_ms_median", "{:.0f} ms from exposure to controller"),
        "darkness": ("scene.mean_brightness", "mean brightness {:.1f} of 255"),
    }.get(vary, ("follow.following", "following {:.3f}"))
    found = estimate(runs, measure)
    return words.format(found.mean) if found else f"no {measure}"
