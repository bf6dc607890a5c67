"""How many runs does `testbed hunt` need to find a planted weak spot, and how many does random sampling?

    python benchmarks/hunt_planted.py [--stacks weak_stacks:Stale ...] [--tries 10] [--first-seed 1000]

A weak spot is found by a flight that fails, and that the same follower passes without its flaw. The tries of one side
fly in step until the median is settled, which is when over half of them have found it.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import weak_stacks
from in_process import flights_here

from testbed.batch.flights import Order
from testbed.batch.hunt.ranges import Space, make_space
from testbed.batch.hunt.steering import Steering
from testbed.core.seeds import stream
from testbed.scenario.changing import changed
from testbed.scenario.loading import load_scenario

HERE = Path(__file__).parent


def space_of(stack: str) -> Space:
    own = [f"controller.name={stack}", "controller.compute_ms=0"]
    return make_space(
        lambda more: load_scenario(HERE / "weak_chase.yaml", settings=[*own, *more]),
        HERE / "weak_spots.yaml",
        own,
        None,
    )


def search(space: Space, steered: bool, seed: int, out: Path) -> Iterator[bool]:
    """Whether each run found it. A hunt begins with the scenario as it is, and that run is counted."""
    steering, rng, point = Steering(space, seed), stream(seed, "random sampling"), space.plain
    while True:
        point = point if steered else space.draw(rng)
        flights = flights_here(out)
        flight = flights.fly([Order("search", space.scenario(point))])[0]
        sound = Order("sound", changed(flight.scenario, {"controller.options.sound": True}))
        found = flight.outcome == "fail" and flights.fly([sound])[0].outcome == "pass"
        shutil.rmtree(out / "runs")
        yield found
        if steered:
            steering.tell(point, flight.strain if flight.outcome == "pass" else None)
            (point,) = steering.ask(1)


def counts(space: Space, steered: bool, seeds: range, most: int, out: Path) -> list[int]:
    tries, found = [search(space, steered, seed, out) for seed in seeds], list[int]()
    for runs in range(1, most + 1):
        tries = [each for each in tries if not next(each)]
        found += [runs] * (len(seeds) - len(tries) - len(found))
        if 2 * len(found) > len(seeds):
            break
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stacks", nargs="+", default=[f"weak_stacks:{each.__name__}" for each in weak_stacks.WEAK])
    parser.add_argument("--sides", nargs="+", default=["hunt", "random"], choices=["hunt", "random"])
    parser.add_argument("--tries", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--most", type=int, default=300, help="runs of one try")
    asked = parser.parse_args()
    seeds = range(asked.first_seed, asked.first_seed + asked.tries)
    for stack in asked.stacks:
        for side in asked.sides:
            with TemporaryDirectory() as scratch:
                found = counts(space_of(stack), side == "hunt", seeds, asked.most, Path(scratch))
            settled = 2 * len(found) > len(seeds)
            middle = (
                f"{median([*found, *[asked.most] * len(seeds)][: len(seeds)]):g}" if settled else f"over {asked.most}"
            )
            print(f"{stack}, {side}: median {middle}. Found after {found}", flush=True)


if __name__ == "__main__":
    main()
