"""Flies a map by day and by night, and lays the report's map over the source's outlines.

    python benchmarks/site_map.py MAP.osm.pbf --out DIR [--seeds 1000-1002] [--set KEY=VALUE ...]

The source is read here, with osmium's own assembler of areas and with pyproj. Each run's folder gets `overlay.html`,
which is its report with those outlines in red. Distances are from points along the source's walls, to the walls on the
report's map and to the solids that the drone would hit.
"""

import argparse
import re
from itertools import product
from pathlib import Path

import numpy as np
import osmium
import pyproj
import shapely
from fairness import seed_range
from site_tracks import show

from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world

SETTINGS = ["world.size_m=900", "depth={}", "range_finder={}", "target.speed_mps=[5, 10]"]
RAISED = {"min_height", "building:min_level"}
NEAR_M = 300  # of the target's path


def source_outlines(path, site):
    """East and south, as on the report's map, with the tags. Those that the file's edge cuts are not assembled."""
    projection = pyproj.Proj(proj="aeqd", lat_0=site["latitude_deg"], lon_0=site["longitude_deg"], ellps="WGS84")
    for area in osmium.FileProcessor(path).with_areas():
        if area.is_area() and "building" in area.tags and area.num_rings()[0]:
            shape = shapely.from_wkb(osmium.geom.WKBFactory().create_multipolygon(area))
            yield shapely.transform(shape, lambda points: np.c_[projection(*points.T)] * (1, -1)), dict(area.tags)


def overlay(run, scenario, path):
    page, path_flown = (run.folder / "report.html").read_text(), run.flight[["target_east_m", "target_north_m"]]
    flown = shapely.linestrings(path_flown.to_numpy()[::50] * (1, -1))
    source = [
        each for each in source_outlines(path, run.info.parts["site"]) if flown.distance(each[0].centroid) < NEAR_M
    ]
    rings = re.search(r'id="map-buildings" d="M([^"]*)Z"', page)[1].split("ZM")
    drawn = shapely.STRtree(
        [shapely.linearrings(np.array(re.split("[ ,]", each), float).reshape(-1, 2)) for each in rings]
    )
    walls = [shapely.get_coordinates(shape.boundary.segmentize(2)) for shape, _ in source]
    away_m = drawn.query_nearest(shapely.points(np.concatenate(walls)), return_distance=True, all_matches=False)[1]
    standing = [
        each
        for each, (_, tags) in zip(walls, source, strict=True)
        if tags["building"] != "roof" and not tags.keys() & RAISED
    ]
    east, south = np.concatenate(standing).T
    solid_m = build_world(scenario).scenery.solids.ranges_m(np.c_[-south, east, np.full(len(east), -2.0)], 3)
    for title, each in (("report's map", away_m), ("solids at 2 m up", solid_m)):
        print(f"  {len(source)} to the {title}: median {np.median(each):.2f} m, {np.mean(each < 0.25):.1%} in 0.25")
    lines = (
        shapely.get_coordinates(ring) for shape, _ in source for ring in shapely.get_rings(shapely.get_parts(shape))
    )
    red = "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in line) for line in lines)
    mark = f'<path d="{red}" fill="none" stroke="red" stroke-width=".8" vector-effect="non-scaling-stroke"/>'
    (run.folder / "overlay.html").write_text(page.replace('<line id="map-sight"', f'{mark}<line id="map-sight"'))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("map", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=seed_range, default="1000-1002")
    parser.add_argument("--scenarios", nargs="+", default=("day_chase", "night_chase"))
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    for seed, name in product(asked.seeds, asked.scenarios):
        scenario = load_scenario(name, seed=seed, settings=[f"world.site.map={asked.map}", *SETTINGS, *asked.set])
        run = load_run(
            run_scenario(scenario, asked.out / f"{name}-{seed}", video=scenario.tracker.name != "truth", pictures=False)
        )
        print(f"{name}, seed {seed}")
        show(run, publish(run.folder))
        overlay(run, scenario, asked.map)


if __name__ == "__main__":
    main()
