"""What a site of 2 by 2 km costs to build, and what its frames cost beside those of the seeded town.

    python benchmarks/site_cost.py MAP.osm.pbf

The map is repeated side by side until it covers the site, and again until its file is ten times as large. The route
sweeps the whole square, so all of it is built. Each build has a process of its own, with the compiled code in its
cache. Its time is CPU time, with that of importing the libraries for sites, and its memory includes drawing a frame.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

SIDE_M = 2000
SWEEP = [[-900, -900], [900, -900], [900, -300], [-900, -300], [-900, 300], [900, 300], [900, 900], [-900, 900]]


def repeated(source, path, times):
    """`times` as many copies as the site needs. Returns the middle of those that it needs."""
    import osmium

    box = osmium.FileProcessor(source).header.box()
    low, high = (np.array((each.lat, each.lon)) for each in (box.bottom_left, box.top_right))
    counts = np.ceil(SIDE_M / ((high - low) * 111_200 * (1, math.cos(math.radians(low[0]))))).astype(int)
    shifts = list(enumerate(np.array(list(product(range(counts[0] * times), range(counts[1])))) * (high - low)))
    with osmium.SimpleWriter(path) as writer:
        for kind, (copy, (north, east)) in product((osmium.osm.NODE, osmium.osm.WAY, osmium.osm.RELATION), shifts):
            more = copy * 10**11
            for each in osmium.FileProcessor(source, kind):
                if each.is_node():
                    writer.add_node(each.replace(id=each.id + more, location=(each.lon + east, each.lat + north)))
                elif each.is_way():
                    writer.add_way(each.replace(id=each.id + more, nodes=[node.ref + more for node in each.nodes]))
                else:
                    members = [(member.type, member.ref + more, member.role) for member in each.members]
                    writer.add_relation(each.replace(id=each.id + more, members=members))
    return (low + counts * (high - low) / 2).round(6).tolist()


def hills(path, middle, steep):
    """6 km square at 2 m. Slopes reach 6%, or 30% with knolls 150 m across."""
    import pyproj
    import rasterio

    crs = pyproj.CRS(proj="tmerc", lat_0=middle[0], lon_0=middle[1], ellps="WGS84")
    axis = np.arange(-3000, 3000, 2.0, dtype=np.float32)
    with rasterio.open(
        path, "w", "GTiff", 3000, 3000, 1, crs, rasterio.Affine(2, 0, -3000, 0, -2, 3000), "float32"
    ) as file:
        heights_m = 30 + 12 * np.sin(axis / 310)[:, None] + 8 * np.sin(axis / 170)
        file.write(3 * heights_m + 3 * np.outer(*[np.sin(axis / 24)] * 2) if steep else heights_m, 1)


def build(settings):
    from testbed.core.geometry import Pose, from_euler
    from testbed.loop.cameras import open_camera
    from testbed.scenario.loading import load_scenario
    from testbed.world.build import build_world

    scenario, began = load_scenario("day_chase", settings=settings), time.process_time()
    world = build_world(scenario)
    seconds = time.process_time() - began
    open_camera(scenario, world).capture(0, Pose(np.r_[world.home, -12], from_euler(0, -0.5, 0)), *np.zeros((2, 3)))
    memory_mb, buildings = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, len(world.scenery.outlines)
    print(f"{seconds:.1f} s, {memory_mb:.0f} MB, {buildings:,} buildings, {len(world.scenery.mesh):,} quads")


def builds(title, settings):
    from testbed.core.caches import cache_folder

    with TemporaryDirectory() as cache:
        (Path(cache) / "testbed").mkdir()
        for kept in cache_folder("").iterdir():
            if kept.name != "sites":
                (Path(cache) / "testbed" / kept.name).symlink_to(kept)
        for state in ("first", "cached"):
            print(f"{title}, {state}: ", end="", flush=True)
            subprocess.run(
                [sys.executable, __file__, "--build", *settings], env=os.environ | {"XDG_CACHE_HOME": cache}, check=True
            )


def main():
    if sys.argv[1:2] == ["--build"]:
        return build(sys.argv[2:])
    from world_cost import HERE, compare

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("map", type=Path, help="with a bounding box in its header")
    parser.add_argument("--seeds", type=int, default=3, help="for the frames")
    parser.add_argument("--only", choices=("builds", "frames"))
    parser.add_argument("--folder", type=Path, help="keeps the files that are made, for another time")
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = asked.folder or Path(scratch)
        site, large, origin = (folder / name for name in ("1.osm.pbf", "10.osm.pbf", "origin"))
        if not origin.exists():
            repeated(asked.map, large, 10)
            origin.write_text(json.dumps(repeated(asked.map, site, 1)))
        middle, grounds = json.loads(origin.read_text()), {"flat": []}
        for name in ("gentle", "steep"):
            hills(folder / f"{name}.tif", middle, name == "steep")
            grounds[name] = [f"world.site.elevation={folder / name}.tif"]
        swept = [f"world.site.origin_deg={middle}", f"target.route={SWEEP}", "target.speed_mps=15", "duration_s=640"]
        for path, ground in [*product([site], grounds), (large, "flat")] if asked.only != "frames" else ():
            builds(
                f"{path.stat().st_size / 1e6:.1f} MB, {ground}", [f"world.site.map={path}", *swept, *grounds[ground]]
            )
        mapped = f"world.site.map={asked.map.resolve()}", "world.size_m=900"
        for name, ground in (
            [("night_chase", "flat"), *product(["day_chase"], grounds)] if asked.only != "builds" else ()
        ):
            title = f"{name} on the map, {ground}, over the seeded town"
            compare(title, (HERE, name), (HERE, name, *mapped, *grounds[ground]), range(1, asked.seeds + 1))
    return None


if __name__ == "__main__":
    main()
