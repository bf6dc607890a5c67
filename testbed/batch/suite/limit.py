"""`testbed limit`: the most delay, speed or darkness at which a scenario still passes, by bisection over suites."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batch.suite.plan import Changes, Plan, make_plan
from testbed.batch.suite.store import claim
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import nearest
from testbed.reports.aggregates import Summary
from testbed.reports.files import write_json
from testbed.reports.intervals import estimate
from testbed.reports.record import load_run
from testbed.reports.rows import FORMAT
from testbed.scenario.loading import COMMAND_LINE
from testbed.scenario.schema import Scenario

MAX_RUNGS = 10_000
# The setting, and its easiest value, hardest value and step.
DIALS = {"delay": ("camera.latency_ms", (0.0, 1500.0, 25.0)), "speed": ("target.speed_mps", (2.0, 40.0, 1.0))}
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
    runs_passed: int
    runs: int
    met: str  # what the runs really met, since a target that brakes for corners may never reach its speed


@dataclass(frozen=True)
class Limit:
    varied: str
    passes: Trial | None  # the hardest rung that passed
    fails: Trial | None  # the next one
    trials: list[Trial]  # from easy to hard

    def sentence(self) -> str:
        if not self.passes:
            return f"It fails already at {self.trials[0].rung}, where the search starts."
        found = f"It passes at {self.passes.rung} ({self.passes.met})"
        return f"{found}, and fails at {self.fails.rung}." if self.fails else f"{found}, where the search ends."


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
    fly: Callable[[Plan, Path], Summary],
) -> Limit:
    """A rung passes when `share` of its runs do and none collides. Each is a suite in `out`, so the search resumes."""

    def plan_of(settings: dict[str, Any]) -> Plan:
        data = {"scenarios": [scenario], "checks": {"passed": {"min": share}}}
        given = [*changes.settings, *(f"{key}={value}" for key, value in settings.items())]
        return make_plan(Path("limit"), data, {("scenarios",): COMMAND_LINE}, replace(changes, settings=given))

    plain, *others = plan_of({}).scenarios.values()
    if others:
        raise BadInputError("A search takes one tracker and one controller.")
    # These say that the scene is as it was designed, and the search changes it on purpose.
    lifted = {f"checks.{name}": "null" for name in plain.checks if name.startswith("scene.")}
    if len(lifted) == len(plain.checks):
        raise BadInputError(f"{scenario} has no check on the flight, so it could never fail.")
    rungs, trials = ladder(vary, span, plain), dict[int, Trial]()
    for end in (rungs[0], rungs[-1]):
        plan_of(end.settings)  # a value out of range is refused before anything is flown

    def passes(index: int) -> bool:
        rung = rungs[index]
        folder = out / re.sub(r"[^\w.=-]+", "_", rung.label)
        summary = fly(plan_of(lifted | rung.settings), folder)
        if broken := [run for run in summary.record.runs if run.broken]:
            kind = BadInputError if summary.exit_status == 2 else CouldNotFinishError
            raise kind(f"At {rung.label}, {summary.reason} {' '.join(summary.record.notes) or broken[0].cause}")
        runs = summary.record.runs
        passed, met = sum(run.passed for run in runs), _met(vary, summary, folder)
        trials[index] = Trial(rung.label, folder.name, summary.verdict == "PASS", passed, len(runs), met)
        return trials[index].passed

    with claim(out, f"limit of {vary}"):
        (out / "limit.json").unlink(missing_ok=True)
        easy, hard = (0, len(rungs)) if passes(0) else (-1, 0)
        while hard - easy > 1:
            middle = (easy + hard) // 2
            easy, hard = (middle, hard) if passes(middle) else (easy, middle)
        limit = Limit(vary, trials.get(easy), trials.get(hard), [trials[index] for index in sorted(trials)])
        ends = {"passes": limit.passes and rungs[easy].settings, "fails": limit.fails and rungs[hard].settings}
        stored = {"format": FORMAT, "scenario": scenario, "varied": vary, "summary": limit.sentence()} | ends
        write_json(out / "limit.json", stored | {"trials": [vars(trial) for trial in limit.trials]})
    return limit


def _met(vary: str, summary: Summary, folder: Path) -> str:
    runs = summary.record.runs
    if vary in ("speed", DIALS["speed"][0]):
        flights = [load_run(folder / run.folder).flight for run in runs]
        peaks = [np.hypot(each["target_north_mps"], each["target_east_mps"]).max() for each in flights]
        return f"the target reached {min(peaks):.1f} to {max(peaks):.1f} m/s"
    measure, words = {
        "delay": ("timing.end_to_end_ms_median", "{:.0f} ms from exposure to controller"),
        "darkness": ("scene.mean_brightness", "mean brightness {:.1f} of 255"),
    }.get(vary, ("follow.following", "following {:.3f}"))
    found = estimate(runs, measure)
    return words.format(found.mean) if found else f"no {measure}"
