"""Flies whole GPX tracks, and measures how far the flown target is from their fixes.

    python benchmarks/site_tracks.py ride.gpx:cyclist car.gpx:car [--set KEY=VALUE ...]

The fixes are read and projected here, with gpxpy and pyproj, and none is left out. A fix is measured against the
target's path, and against where the target is at the fix's own time, if that time is not a repeat. The drone is the
usual one, with its speed limit raised to suit the track, and a range finder.
"""

import argparse
import math
from pathlib import Path
from tempfile import TemporaryDirectory

import gpxpy
import numpy as np
import pyproj
from scipy.spatial import cKDTree

from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

SETTINGS = ["world.kind=country", "range_finder={}", "autopilot.parameters.MPC_XY_VEL_MAX=30", "seed=1000"]
SCORES = ("follow.following", "follow.range_rmse_m", "tracking.on_target", "follow.least_clearance_m")


def show(run, metrics):
    missed = [each["name"] for each in metrics["checks"] if not each["passed"]]
    scores = (f"{name} {metrics[name.split('.')[0]][name.split('.')[1]]}"[: len(name) + 6] for name in SCORES)
    print(f"  {'PASS' if metrics['passed'] else 'FAIL'} {missed or ''} {run.cause}", f"{run.flown_s:.0f} s:", *scores)


def measure(path, kind, settings, out):
    points = [each.point for each in gpxpy.parse(path.read_text()).get_points_data()]
    t_s = np.array([(each.time - points[0].time).total_seconds() for each in points])
    given = [f"target.route={path}", f"target.kind={kind}", f"duration_s={math.ceil(t_s[-1]) + 2}"]
    scenario = load_scenario("day_chase", settings=[*given, *SETTINGS, *settings])
    run = load_run(run_scenario(scenario, out / path.stem, video=False, pictures=False))
    site = run.info.parts["site"]
    projection = pyproj.Proj(proj="aeqd", lat_0=site["latitude_deg"], lon_0=site["longitude_deg"], ellps="WGS84")
    fixes = np.array([projection(each.longitude, each.latitude) for each in points])[t_s <= run.flown_s]
    flown, t_s = run.flight[["target_east_m", "target_north_m"]].to_numpy(), t_s[t_s <= run.flown_s]
    then = np.stack([np.interp(t_s, run.flight["t_s"], axis) for axis in flown.T], axis=1)
    print(f"{path.name}: {len(fixes)} of {len(points)} fixes. {site['notes']}")
    show(run, publish(run.folder))
    for title, away_m in (
        ("its path", cKDTree(flown).query(fixes)[0]),
        ("it at the same time", np.hypot(*(then - fixes).T)[np.diff(t_s, prepend=-1) > 0]),
    ):
        print(
            f"  From {title}: median {np.median(away_m):.2f} m, worst {away_m.max():.2f}, {(away_m > 3).sum()} over 3"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tracks", nargs="+", metavar="FILE:KIND")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--out", type=Path, help="keeps the runs")
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for path, _, kind in (each.rpartition(":") for each in asked.tracks):
            measure(Path(path).resolve(), kind, asked.set, asked.out or Path(scratch))


if __name__ == "__main__":
    main()
