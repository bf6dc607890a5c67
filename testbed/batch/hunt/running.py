"""`testbed hunt`: its folder, its workers and its record."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.batch.flights import open_flights
from testbed.batch.hunt.findings import arguments, write_suite
from testbed.batch.hunt.ranges import Space
from testbed.batch.hunt.search import Hunt
from testbed.batch.hunt.steering import Steering
from testbed.batch.resuming import claim
from testbed.batch.suite.running import Options, Watcher
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.hunt_page import publish_hunt
from testbed.reports.hunt_record import HuntRecord, Range, load_hunt

MOST_AT_ONCE = 64  # beyond this the optimiser learns too little between batches
SAVES_APART_S = 10.0
TIMED = (
    "The stack is charged wall-clock time, so its flights take turns and do not repeat exactly. "
    "Where it allows, set tracker.latency_ms and controller.compute_ms to numbers."
)


@dataclass(frozen=True)
class Aim:
    runs: int
    findings: int = 5
    seed: int = 0
    within: str = ""


def new_record(space: Space, aim: Aim, options: Options, batch: int) -> HuntRecord:
    plain = space.scenario(space.plain)
    return HuntRecord(
        scenario=plain.name,
        stack=options.stack.name if options.stack else f"{plain.tracker.name} + {plain.controller.name}",
        within=aim.within,
        runs=aim.runs,
        batch=batch,
        ranges=[
            Range(key=dial.key, ends=list(dial.ends), choices=bool(dial.choices), plain=dial.plain)
            for dial in (*space.dials, space.seeds)
        ],
        fixed=dict(space.fixed),
        probes=[],
        findings=[],
        notes=[],
    )


def run_hunt(
    space: Space, aim: Aim, out: Path, options: Options, watcher: Watcher, news: Callable[[HuntRecord], None]
) -> HuntRecord:
    """Ctrl-C is in the record, and is not raised. To resume, the search is played again from the stored flights."""
    record, plain = new_record(space, aim, options, 1), space.scenario(space.plain)
    steering, words = Steering(space, aim.seed), arguments(plain, options.stack)
    settings = {"the scenario": plain.model_dump(mode="json"), "the stack": words, "--seed": aim.seed}
    settings |= {"--findings": aim.findings} | {f"the range of {each.key}": each.ends for each in record.ranges}
    with claim(out, settings, options.resume), open_flights(out, options, space.corners(), watcher) as flights:
        record.batch, earlier, saved = min(flights.width, MOST_AT_ONCE), 0, (-SAVES_APART_S, 0)
        with suppress(OSError):
            before = load_hunt(out)
            record.batch, earlier, record.runs = before.batch, len(before.probes), max(aim.runs, before.runs)

        def save(now: bool = False) -> None:
            nonlocal saved
            news(record)
            due = now or time.monotonic() > saved[0] + SAVES_APART_S or len(record.findings) > saved[1]
            if due and (len(record.probes) >= earlier or record.finished):  # a replay must not undo the record
                record.flights, saved = len(flights), (time.monotonic(), len(record.findings))
                write_suite(out, record.scenario, record.findings)
                publish_hunt(out, record)

        record.notes += [TIMED] * flights.timed(plain)
        watcher.begun(record.runs, 0)
        try:
            Hunt(space, steering, flights, record, aim.findings, save).run()
            record.finished = True
        except KeyboardInterrupt:
            record.notes.append("The hunt was stopped. The same command with --resume goes on from here.")
        except (BadInputError, CouldNotFinishError, OSError) as error:
            if len(record.probes) <= 1 and not (earlier or record.count("pass", "fail")):
                flights.forget()
                raise
            record.notes.append(f"The hunt could not go on. {error}")
        if len(record.findings) >= aim.findings and any(e.outcome == "fail" and not e.finding for e in record.probes):
            record.notes.append(f"Some failures were not looked into, since --findings is {aim.findings}.")
        save(now=True)
    return record
