"""The hunt itself: fly, judge each failure, learn what it needs, and look elsewhere."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from testbed.batch.explain.running import USUAL_FLIGHTS, explain, store
from testbed.batch.flights import Flight, Flights, Order
from testbed.batch.hunt.findings import arguments, name_for, read_back, write_scenario
from testbed.batch.hunt.ranges import Point, Space
from testbed.batch.hunt.referee import witnesses
from testbed.batch.hunt.shrinking import Kind, narrow, shrink
from testbed.batch.hunt.steering import Region, Steering
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.seeds import stream
from testbed.reports.explanation import spelt
from testbed.reports.hunt_record import FOUND, Finding, HuntRecord, Probe
from testbed.reports.margins import empty_checks
from testbed.reports.suite_record import Result
from testbed.scenario.changing import changed, without_checks

OTHER_SEEDS = 2
TIMED_REPEATS = 3  # for a stack that is charged wall-clock time
TIMED = "Its stack is charged wall-clock time, so it may pass on a quicker machine."
ON_EDGE = "What it seems to need may be chance, and it may pass on another machine."
IDLE = "Standing still would keep its place here, so once it is mended, give the target further to go."


@dataclass(frozen=True)
class Known:
    kind: Kind
    needs: frozenset[str]
    finding: str


class Hunt:
    """It fills in `record` as it goes, and calls `save` whenever that has news."""

    def __init__(
        self,
        space: Space,
        steering: Steering,
        flights: Flights,
        record: HuntRecord,
        most_findings: int,
        save: Callable[[], None],
    ) -> None:
        self._space, self._steering, self._flights = space, steering, flights
        self._record, self._most_findings, self._save = record, most_findings, save
        self._known: list[Known] = []
        self._probes: dict[str, Probe] = {}

    def run(self) -> None:
        record, points = self._record, [self._space.plain]
        first = self._fly(points)[0]
        if first.result.broken:  # far likelier a mistake in the set-up than a finding
            kind = BadInputError if first.outcome == "refused" else CouldNotFinishError
            raise kind(f"The scenario does not fly as it is. {first.result.cause}")
        while points:
            flown = list(zip(points, self._fly(points), strict=True))
            witnesses([flight.scenario for _, flight in flown if flight.outcome == "fail"], self._flights)  # at once
            for point, flight in sorted(flown, key=lambda each: each[1].margin):
                if flight.outcome == "fail":
                    self._follow_up(point, flight)
            for point, flight in flown:
                self._steering.tell(point, flight.strain if flight.outcome == "pass" else None)
            self._save()
            left = record.runs - len(record.probes)
            asked = self._steering.ask(min(record.batch, left)) if left > 0 else []
            points = [each for each in asked if _key(each) not in self._probes]
            if left > 0 and not points:
                record.notes.append("It ended early: all that is left of the ranges was flown, or lies in a finding.")

    def _fly(self, points: list[Point], narrowing: bool = False) -> list[Flight]:
        """Each new point counts as a run, and goes on the map."""
        orders, flights = {}, {}
        for point in points:
            try:
                orders[_key(point)] = Order("narrowing" if narrowing else "search", self._space.scenario(point))
            except BadInputError as error:  # each value is allowed, but not with the others
                refusal = Result(case="search", seed=point["seed"], status="refused", cause=str(error))
                flights[_key(point)] = Flight(self._space.scenario(self._space.plain), refusal, {})
        try:
            self._flights.fly(list(orders.values()))
        finally:  # Ctrl-C keeps those of the batch that had landed
            flights |= {key: flight for key, order in orders.items() if (flight := self._flights.landed(order))}
            for point in points:
                if (key := _key(point)) in flights and key not in self._probes:
                    self._probes[key] = _probe(point, flights[key], key in orders, narrowing)
                    self._record.probes.append(self._probes[key])
        return [flights[_key(point)] for point in points]

    def _follow_up(self, point: Point, failure: Flight) -> None:
        probe, first = self._probes[_key(point)], len(self._record.probes)
        if not witnesses([failure.scenario], self._flights)[0]:
            probe.outcome = "unfair"
            return
        probe.outcome = "fail"
        if len(self._record.findings) < self._most_findings and (new := self._apart_from_known(point, failure, probe)):
            self._look_into(*new, probe)
        near = [each for each in self._record.probes[first:] if each.outcome == "unjudged"]  # flown to look into it
        flown = self._fly([each.point for each in near])
        for each, flight, fair in zip(near, flown, witnesses([f.scenario for f in flown], self._flights), strict=True):
            each.outcome = probe.outcome if fair else "unfair"
            each.finding = probe.finding * bool(fair and Kind.of(failure).shown_by(flight))

    def _apart_from_known(self, point: Point, failure: Flight, probe: Probe) -> tuple[Point, Flight] | None:
        """It is a known failure if it looks like one, and goes once what that one needs is taken away."""
        kind, plain = Kind.of(failure), self._space.plain
        for known in (each for each in self._known if each.kind == kind):
            without = point | {key: plain[key] for key in known.needs or plain.keys() - {"seed"}}
            flight = self._fly([without], narrowing=True)[0]
            if kind.shown_by(flight) == (not known.needs):  # one that needs nothing is the same if it stays
                probe.finding = known.finding
                self._steering.avoid(
                    Region({key: point[key] for key in known.needs if point[key] != plain[key]}, point["seed"])
                )
                return None
            if known.needs:
                point, failure = without, flight
        return point, failure

    def _look_into(self, point: Point, failure: Flight, probe: Probe) -> None:
        kind, space = Kind.of(failure), self._space
        if self._flights.timed(failure.scenario) and not self._repeats(failure, kind):
            probe.outcome = "fickle"
            return
        narrowed = narrow(point, failure, space, lambda each: self._fly(each, narrowing=True), self._record.batch)
        needs = {key: value for key, value in narrowed.items() if key != "seed" and value != space.plain[key]}
        rng = stream(point["seed"], "other seeds")
        seeds = sorted({space.seeds.draw(rng) for _ in range(OTHER_SEEDS)} - {point["seed"]})
        alike = sum(map(kind.shown_by, self._fly([narrowed | {"seed": seed} for seed in seeds], narrowing=True)))
        self._steering.avoid(Region(needs, None) if needs and (alike or not seeds) else Region(needs, point["seed"]))
        if finding := self._keep(self._fly([narrowed])[0], failure, probe, needs, (alike, len(seeds))):
            self._known.append(Known(kind, frozenset(needs), finding.name))
            probe.finding = finding.name
        else:
            probe.outcome = "fickle"

    def _repeats(self, failure: Flight, kind: Kind) -> bool:
        times = TIMED_REPEATS if self._flights.timed(failure.scenario) else 1
        orders = [Order("again", failure.scenario, again=2 + n) for n in range(times)]
        return all(map(kind.shown_by, self._flights.fly(orders)))

    def _keep(
        self, narrowed: Flight, failure: Flight, probe: Probe, needs: Point, other_seeds: tuple[int, int]
    ) -> Finding | None:
        """The most shrunk form of it that is fair, and that fails again from its file."""
        flights, kind = self._flights, Kind.of(failure)
        name = name_for(len(self._record.findings) + 1, kind.symptom)
        path = flights.out / FOUND / f"{name}.yaml"
        unproved = path.with_name(f".{name}.unproved")
        for flight in (shrink(narrowed, list(needs), flights), narrowed, failure):
            (witness,) = witnesses([flight.scenario], flights)
            if not witness or (witness.idle and flight is not failure):  # once mended, such a file would not pass
                continue
            scenario = without_checks(flight.scenario, empty_checks(flight.metrics))  # or no mending could pass it
            scenario = changed(scenario, {"description": f"The drone {kind.symptom}."})
            try:
                too_large = write_scenario(unproved, scenario, [])
                scenario = changed(read_back(unproved, scenario), {"name": name})
            finally:
                unproved.unlink(missing_ok=True)
            proof = flights.fly([Order(name, scenario, again=2)])[0]
            if not (kind.shown_by(proof) and (not flights.timed(scenario) or self._repeats(proof, kind))):
                continue
            finding = Finding(
                name=name,
                symptom=kind.symptom,
                cause=proof.result.cause,
                first_break=proof.first_break,
                needs=needs,
                seed=scenario.seed,
                other_seeds=other_seeds,
                found_at=next(n for n, each in enumerate(self._record.probes, 1) if each is probe),
                duration_s=scenario.duration_s,
                witness=witness.who,
                folder=proof.result.folder,
                command=["testbed", "run", f"{FOUND}/{name}.yaml", *arguments(scenario, flights.options.stack)],
                notes=[f"{each} was too large to copy, so the file names it by that path." for each in too_large],
            )
            finding.notes += [TIMED] * flights.timed(scenario) + [IDLE] * witness.idle
            self._record.findings.append(finding)
            self._write(finding, proof)
            self._explain(finding, proof)
            return finding
        return None

    def _write(self, finding: Finding, proof: Flight) -> None:
        broke, needs = finding.first_break, spelt(finding.needs)
        comments = [
            f"Found in {self._record.scenario}{f', with {needs}' * bool(needs)}. {finding.cause}",
            *([f"First broken link: {broke.link}. {broke.evidence}"] if broke else []),
            *filter(None, [finding.explanation, *finding.notes]),
            f"It is fair, since it was passed by {finding.witness}.",
            shlex.join(finding.command),
        ]
        write_scenario(self._flights.out / FOUND / f"{finding.name}.yaml", proof.scenario, comments)
        self._save()

    def _explain(self, finding: Finding, proof: Flight) -> None:
        folder = self._flights.out / finding.folder
        if not (folder / "metrics.json").is_file():  # it crashed before there was a record
            return
        metrics = json.loads((folder / "metrics.json").read_bytes())
        found, stop = explain(proof.scenario, metrics, self._flights, USUAL_FLIGHTS, "../../..", [])
        finding.explanation = found.summary
        finding.notes += [ON_EDGE] * (found.verdict == "luck")
        store(folder, found)
        self._write(finding, proof)
        if stop:
            raise stop


def _key(point: Point) -> str:
    return json.dumps(point, sort_keys=True, default=str)


def _probe(point: Point, flight: Flight, stored: bool, narrowing: bool) -> Probe:
    return Probe(
        point=point,
        outcome="unjudged" if flight.outcome == "fail" else flight.outcome,
        margin=None if flight.outcome == "refused" else round(flight.margin, 3),
        cause=flight.result.cause * (flight.outcome != "pass"),
        folder=flight.result.folder * (stored and flight.result.has_report),
        narrowing=narrowing,
    )
