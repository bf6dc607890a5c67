from pathlib import Path

import numpy as np
import osmium
import pytest
import rasterio
import shapely

from testbed.autopilot.faults import GpsError
from testbed.core.errors import BadInputError
from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.render.depth import DepthRenderer
from testbed.world.build import build_world
from testbed.world.routes import DOWN, TRAVELLED
from testbed.world.sites import osm
from testbed.world.sites.tags import length_m

EASTWARD = [[-2, -60], [-2, 80]]
LENS = Intrinsics(3, 3, 500.0)


@pytest.fixture
def town(files):
    """A ring of streets round two blocks, driven clockwise on its western side."""
    files.way([(0, -100), (0, 0), (0, 100), (100, 100), (100, 0), (100, -100)], highway="residential")
    files.way([(100, -100), (0, -100)], highway="residential", oneway="-1")
    files.way([(0, 0), (100, 0)], highway="primary", tunnel="yes")
    files.way([(0, 100), (0, 140), None, (0, 400), (0, 420)], highway="service")
    halves = files.way([(20, 20), (80, 20), (80, 80)]), files.way([(20, 20), (20, 80), (80, 80)])
    files.multipolygon([*halves, files.ring(40, 40, 60, 60), 999], building="yes", height="40'", roof__shape="flat")
    files.ring(20, -80, 50, -50, building="yes", height="21,5 m", roof__shape="flat")
    files.way([(60, -40), (80, -40), None, (80, -20), (60, -20), (60, -40)], building="yes", building__levels=3)
    files.ring(-90, -90, -30, -20, natural="water")
    files.ring(-90, 10, -30, 90, natural="wood")
    files.node((10, -20), natural="tree", height=16)
    files.node((-6, 10), highway="street_lamp")
    return files


def top_m(world, north, east):
    """Of what the depth camera sees from above, which must be what is hit."""
    pose = Pose(np.array((north, east, -60.0)), from_euler(0, -np.pi / 2, 0))
    up_m = 60 - float(DepthRenderer(world.scenery).depth(0, pose, [], LENS, 100)[1, 1])
    assert up_m < 0.1 or world.scenery.solids.ranges_m(np.array((north, east, -up_m)), 5) < 0.15
    return up_m


@pytest.mark.parametrize(
    ("text", "metres"),
    [("12", 12), ("12 m", 12), ("12,5m", 12.5), ("40'", 12.192), ("7'4\"", 2.2352), ("30 ft", 9.144), ("9;12", 9)],
)
def test_lengths_as_mappers_write_them(text, metres):
    assert length_m(text) == pytest.approx(metres)
    assert length_m(f"about {text}") is None


def test_a_map_is_drawn_sensed_and_hit_as_it_is_mapped(town):
    world = build_world(town.scenario(site={"map": town.osm()}, target__route=EASTWARD))
    tops_m = [top_m(world, *spot) for spot in ((30, 30), (50, 50), (19.7, 50), (20.3, 50), (30, -60), (70, -30))]
    assert tops_m[:5] == pytest.approx([12.192, 0, 0, 12.192, 21.5], abs=0.07) and 10 < tops_m[5] < 13.1
    assert 12 < max(top_m(world, 10 + north, -20) for north in (-1, 0, 1)) < 17
    assert np.hypot(*(world.scenery.lamps[:, :2] - (-4.1, 10)).T).min() < 0.1
    shapes = world.outlines()
    assert shapely.Polygon(*shapes["courtyards"]).equals(shapely.box(40, 40, 60, 60))
    assert shapely.Polygon(*shapes["water"]).equals(shapely.box(-90, -90, -30, -20))
    trees, roads = np.array(shapes["trees"])[:, 0], shapely.MultiLineString(shapes["roads"])
    assert shapely.contains_xy(shapely.box(-90, 10, -30, 90), trees).sum() > 60
    assert not shapely.contains_xy(shapely.box(-90, -90, -30, -20), trees).any()
    assert min(roads.distance(shapely.points(each)) for each in ((50, 0), (0, 270))) > 45  # the tunnel, and the cut


def test_the_target_and_the_traffic_keep_to_the_streets_and_their_way(town):
    world = build_world(town.scenario(site={"map": town.osm()}, duration_s=90, world__traffic=4))
    streets = shapely.box(0, -100, 100, 100).exterior | shapely.LineString([(0, 100), (0, 140)])
    spots = world.cast.journeys[::10, :, :2].reshape(-1, 2)
    assert shapely.distance(streets, shapely.points(spots[~np.isnan(spots[:, 0])])).max() < 3.5
    target = world.cast.journeys[:, 0]
    west = (target[1:, 1] < -96) & (np.abs(target[1:, 0] - 50) < 30)
    assert target[-1, TRAVELLED] > 600 and west.any() and (np.diff(target[:, 0])[west] > 0).all()
    assert world.scenery.solids.ranges_m(target[::5, :3] - (0, 0, 0.8), 3).min() > 0.9


def test_every_form_of_the_file_gives_the_same_map(town):
    def buildings(path):
        return build_world(town.scenario(site={"map": str(path)}, duration_s=2)).outlines()["buildings"]

    first = buildings(town.osm())
    with osmium.SimpleWriter(town.folder / "a.osm.pbf") as writer:
        for each in osmium.FileProcessor(town.osm()):
            writer.add(each)
    assert len(first) == 3
    assert buildings(town.folder / "a.osm.pbf") == buildings(town.osm(-1)) == buildings(town.osm(1, True)) == first


def test_only_the_part_that_is_needed_is_kept_and_a_changed_file_is_read_again(town, monkeypatch):
    town.ring(3000, 3000, 3020, 3020, building="yes")
    scenario, read_map, read = town.scenario(site={"map": town.osm()}, duration_s=2), osm.read_map, []
    monkeypatch.setattr("testbed.world.sites.mapped.read_map", lambda *given: read.append(read_map(*given)) or read[-1])
    first, again = build_world(scenario), build_world(scenario)
    assert len(read) == 1 and sum("building" in tags for tags, _ in read[0].areas) == 3
    assert np.array_equal(first.scenery.mesh, again.scenery.mesh)
    town.ring(110, 0, 130, 20, building="yes")
    town.osm()
    assert len(build_world(scenario).outlines()["buildings"]) == 4


def test_a_route_through_a_building_gets_a_passage(town):
    world = build_world(town.scenario(site={"map": town.osm()}, target__route=[[30, 0], [30, 95]]))
    assert world.scenery.solids.ranges_m(world.cast.journeys[:, 0, :3] - (0, 0, 1), 3).min() > 1
    assert top_m(world, 30, 50) == pytest.approx(12.192, abs=0.01) and "a passage is cut in 1" in " ".join(world.notes)


def test_a_corridor_that_lowers_real_buildings_is_said(town):
    world = build_world(town.scenario(site={"map": town.osm()}, target__route=EASTWARD, world__corridor_width_m=30))
    assert top_m(world, 30, 30) == pytest.approx(9, abs=0.01) and "lowers 2 of" in " ".join(world.notes)


def test_a_yard_with_no_roads_has_its_silos_and_its_wires_are_named(files):
    files.ring(10, 0, 16, 6, man_made="silo", roof__shape="flat")
    files.ring(10, 20, 20, 30, man_made="storage_tank", height=8, roof__shape="flat")
    files.way([(-90, 40), (90, 40)], power="minor_line")
    world = build_world(files.scenario(site={"map": files.osm()}, target__route=EASTWARD))
    assert [top_m(world, 13, 3), top_m(world, 15, 25)] == pytest.approx([15, 8], abs=0.01)
    assert "overhead wires" in " ".join(world.notes)


def test_a_bridge_is_raised_over_a_road_unless_the_route_takes_it(files):
    files.way([(0, -100), (0, 100)], highway="primary")
    for ends, tags in (((-90, -12), {}), ((-12, 12), {"bridge": "yes"}), ((12, 90), {})):
        files.way([(north, 0) for north in ends], highway="secondary", **tags)
    under, over = (
        build_world(files.scenario(site={"map": files.osm()}, target__route=route))
        for route in (EASTWARD, [[-60, 2], [60, 2]])
    )
    assert [top_m(under, north, 0) for north in (0, 34.5, 70)] == pytest.approx([5.4, 2.7, 0], abs=0.1)
    assert under.scenery.solids.ranges_m(np.array((0, 0, -1.0)), 9) == pytest.approx(3.6, abs=0.01)
    assert top_m(over, 0, 0) < 0.1


@pytest.mark.parametrize("hill_m", [0, 30])
def test_a_tunnel_roofs_a_track_that_goes_through_it_and_not_one_above(files, hill_m):
    def ridge_m(north, east):
        return 10 + hill_m * (1 - (east / 55) ** 2).clip(0) ** 2

    for ends, tags in (((-150, -60), {}), ((-60, 0), {"tunnel": "yes"}), ((0, 60), {"tunnel": "yes"}), ((60, 150), {})):
        files.way([(0, east) for east in ends], highway="secondary", **tags)
    files.way([(-150, 0), (150, 0)], highway="primary")
    route, elevation = [[-2, -120], [-2, 120]], files.tif(ridge_m, "EPSG:32632", 5)

    def built():
        site = {"map": files.osm(), "elevation": elevation}
        return build_world(files.scenario(site=site, target__route=route, duration_s=40, world__traffic=4))

    world = built()
    journeys, solids = world.cast.journeys, world.scenery.solids
    assert np.abs(journeys[:, 0, DOWN]).max() < 2 and "120 m of tunnel" in " ".join(world.notes)
    assert [top_m(world, -2, east) > 4 for east in (-70, -50, 0, 50, 70)] == [False, True, True, True, False]
    assert solids.ranges_m(np.array((1.5, 0, -2.0)), 9) < 0.5  # a wall
    assert solids.ranges_m(journeys[~np.isnan(journeys[..., 0])][:, :3] - (0, 0, 1), 3).min() > 0.8
    files.way([(-4, -100), (-4, 100)], highway="residential")
    assert "tunnel" not in " ".join(built().notes)


def test_the_origin_moves_to_the_nearest_road_that_the_target_may_take(files):
    files.way([(-900, 0), (0, 0), (900, -600)], highway="path")
    files.way([(-900, 600), (900, 600)], highway="primary")
    assert files.degrees([(0, 600)])[0] == pytest.approx(osm.middle_of(Path(files.osm()), "motor")[:2], abs=1e-5)
    assert files.origin == pytest.approx(osm.middle_of(Path(files.osm()), None)[:2], abs=1e-5)


def test_the_sea_is_on_the_right_of_a_coastline(town):
    town.way([(-100, 150), (-100, -150)], natural="coastline")
    water = build_world(town.scenario(site={"map": town.osm()}, duration_s=2)).outlines()["water"]
    assert [any(shapely.contains_xy(shapely.Polygon(ring), north, 0) for ring in water) for north in (-95, -105)] == [
        True,
        False,
    ]


def hill_m(north, east):
    return 800 + 0.08 * east + 6 * np.sin(north / 90)


@pytest.mark.parametrize(
    ("origin", "crs", "cell", "unit", "each_m"),
    [
        ((46.5, 7.9), "EPSG:2056", 8, None, 1),
        ((-33.45, -70.66), "EPSG:32719", 8, "metre", 1),
        ((-16.8, 179.9998), "EPSG:4326", 1e-4, None, 1),
        ((37.8, -122.4), "EPSG:2227", 25, "ft", 0.3048),
        ((37.8, -122.4), "EPSG:2227+6360", 25, None, 0.3048),
        ((69.6, 179.9998), "EPSG:3857", 25, None, 1),
    ],
)
def test_track_map_and_elevation_line_up_in_any_projection(files, origin, crs, cell, unit, each_m):
    def holed(north, east):
        heights = hill_m(north, east) / each_m
        heights[np.hypot(north, east - 20) < 15], heights[np.hypot(north - 50, east) < 12] = -9999, np.nan
        heights[np.hypot(north + 2, east + 60) < 10] = 0
        return heights

    files = files.at(origin)
    files.way([(0, -200), (0, 200)], highway="residential")
    files.ring(20, -30, 40, 30, building="yes", height=10, roof__shape="flat")
    site = {"map": files.osm(), "elevation": files.tif(holed, crs, cell, unit=unit, nodata=-9999 if unit else None)}
    track = files.track([(-2, east, 5) for east in range(-60, 80, 7)], np.arange(20))
    world = build_world(files.scenario(target__route=track, world__site=site))
    spots = np.array(((0, 0), (-2, -60), (-2, 20), (50, 0), (-120, 150), (200, -200)))
    here = world.place.to_metres(files.degrees(spots))
    assert world.place.altitude_m - world.ground.down_m(here) == pytest.approx(hill_m(*spots.T), abs=0.6)
    assert world.place.altitude_m + top_m(world, *world.place.to_metres(files.degrees([(30, 0)]))[0]) == pytest.approx(
        hill_m(30, 0) + 10, abs=0.3
    )
    assert "in holes of the elevation model" in world.notes[0]


def test_files_that_do_not_overlap_say_where_each_lies(town):
    texas = town.at((32.7, -97.3))
    track, elevation = texas.track([(0, 0), (100, 0)], (0, 10)), texas.tif(hill_m, "EPSG:4326", 1e-4)
    for settings in (
        {"target__route": track, "world__site": {"map": town.osm()}},
        {"world__site": {"map": town.osm(), "elevation": elevation}},
    ):
        with pytest.raises(BadInputError, match=r"(?=.*46\.\d+° N, 7\.\d+° E).*32\.\d+° N, 97\.\d+° W"):
            build_world(town.scenario(**settings))


def test_heights_in_feet_and_shaded_pictures_are_not_taken_for_metres(files):
    path = files.tif(lambda north, east: (300 + 0.02 * east) / 0.3048, "EPSG:4326", 1e-4)
    track = files.track([(0, east, 310 + 0.02 * east) for east in range(0, 140, 7)], np.arange(20))
    with pytest.raises(BadInputError, match="seems to be in feet"):
        build_world(files.scenario(target__route=track, world__site={"elevation": path}))
    told = files.scenario(target__route=track, world__site={"elevation": path, "elevation_unit": "ft"})
    assert build_world(told).place.altitude_m == pytest.approx(300, abs=1)
    with rasterio.open(path) as file:
        profile = file.profile | {"dtype": "uint8"}
    with rasterio.open(path, "w", **profile) as file:
        file.write(np.full(file.shape, 180, np.uint8), 1)
    with pytest.raises(BadInputError, match="shaded hills"):
        build_world(files.scenario(site={"elevation": path}))


def test_files_that_cannot_be_used_are_refused(town, monkeypatch):
    def refused(message, **site):
        with pytest.raises(BadInputError, match=message):
            build_world(town.scenario(world__site=site))

    whole = Path(town.osm()).read_text()
    refused("not a whole .osm", map=town.write("cut.osm", whole[: len(whole) // 2]))
    refused("no such file", map="missing.osm")
    refused("not a whole GeoTIFF", elevation=town.osm())
    refused("elevation_unit", elevation=town.at((37.8, -122.4)).tif(hill_m, "EPSG:2227", 25))
    refused("no road for a car", map=town.osm(), origin_deg=town.degrees([(-230, 0)])[0].tolist())
    monkeypatch.setitem(osm.MOST_BYTES, "osm", 100)
    refused(r"^\S+ has 0 MB, and the limit is", map=town.osm())


@pytest.mark.parametrize("kind", ["town", "city", "forest"])
def test_a_world_grows_around_a_track(files, kind):
    t_s = np.arange(31.0)
    spots = np.c_[60 * np.sin(t_s / 10), 60 * (1 - np.cos(t_s / 10)), 300 + 0.9 * t_s]
    world = build_world(files.scenario(target__route=files.track(spots, t_s), world__kind=kind, world__traffic=2))
    journey = world.cast.journeys[:401:20, 0]
    assert journey[:, :2] == pytest.approx(spots[:21, :2], abs=0.3)
    assert world.place.altitude_m - journey[:, DOWN] == pytest.approx(spots[:21, 2], abs=0.3)
    road = shapely.MultiLineString([np.array(line)[:, :2] for line in world.outlines()["roads"]])
    assert shapely.distance(road, shapely.points(journey[:, :2])).max() < world.roads.style.half_width_m
    gaps_m = world.scenery.solids.ranges_m(journey[:, :3] - (0, 0, 0.8), 20)
    assert gaps_m.min() > 0.9 and np.median(gaps_m) < 10


def test_a_run_knows_its_place_and_opens_without_its_files(town):
    from mcap.reader import make_reader
    from mcap_protobuf.decoder import DecoderFactory

    from testbed.autopilot.sensors import Sensors
    from testbed.loop.run import run_scenario
    from testbed.reports.publish import publish
    from testbed.reports.record import load_run
    from testbed.reports.viewer import export_mcap

    site = {"map": town.osm(), "elevation": town.tif(hill_m, "EPSG:2056", 8)}
    scenario, heard = town.scenario(site=site, target__route=EASTWARD, duration_s=0.5, tracker__name="truth"), {}

    def listen(simulation):
        home = simulation.autopilot.link._telemetry.home()
        gps = Sensors(0, simulation.drone, lambda: GpsError(np.zeros(6), 0.0))._gps()
        heard.update(embedded=(home.latitude_deg, home.longitude_deg), px4=(gps.lat / 1e7, gps.lon / 1e7))

    folder = run_scenario(scenario, town.folder / "run", False, listen, pictures=False)
    home = town.degrees([(-2, -75)])[0]
    assert heard["embedded"] == pytest.approx(home, abs=1e-5) and heard["px4"] == pytest.approx(home, abs=1e-5)
    for path in site.values():
        Path(path).unlink()
    export_mcap(load_run(folder), publish(folder), folder / "run.mcap")
    page = (folder / "report.html").read_text()
    assert "OpenStreetMap contributors" in page and "46.50000° N, 7.90000° E" in page
    with (folder / "run.mcap").open("rb") as file:
        fix = next(make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages(["/gps/drone"]))[3]
    assert (fix.latitude, fix.longitude) == pytest.approx(home, abs=1e-5)
    assert fix.altitude == pytest.approx(hill_m(-2, -60) + 12, abs=1)


def test_a_suite_finds_its_files_beside_it_and_sends_them_to_a_cluster(town):
    from testbed.batch.suite.job import Job
    from testbed.batch.suite.plan import load_plan
    from testbed.batch.suite.user_files import moved, pack

    town.osm(), town.track([(-2, -60), (-2, 80)], (0, 20))
    suite = town.write("s.yaml", "scenarios: [day_chase]\nsettings: {world.site.map: a.osm, target.route: a.gpx}")
    before = load_plan(Path(suite))
    (scenario,) = before.scenarios.values()
    pack([scenario], [], town.folder / "sent")
    Path(scenario.world.site.map).unlink()
    there = moved(Job("case", 1, scenario, "", 1), town.folder / "sent", Path.home()).scenario
    assert len(build_world(there).outlines()["buildings"]) == 3
    town.ring(110, 0, 130, 20, building="yes"), town.osm()
    assert load_plan(Path(suite)).record.cases != before.record.cases


def test_laps_with_drifting_heights_get_one_ground(files):
    t_s, rng = np.arange(150.0), np.random.default_rng(2)
    spots = np.c_[40 * np.sin(t_s / 8), 25 * np.sin(t_s / 4), 100 + t_s / 12] + rng.normal(0, (1, 1, 3), (150, 3))
    world = build_world(files.scenario(target__route=files.track(spots, t_s), duration_s=140, world__kind="park"))
    assert np.ptp(world.cast.journeys[:, 0, DOWN]) < 5


def test_the_floor_and_the_fence_allow_for_a_long_descent(files):
    from testbed.loop.briefing import brief
    from testbed.loop.site_facts import describe_site, fall_m

    t_s = np.arange(0, 161.0, 4)
    track = files.track(np.c_[20 * t_s, 0 * t_s, 500 - t_s / 2], t_s)
    scenario = files.scenario(target__route=track, duration_s=200, world__kind="field")
    world = build_world(scenario)
    mission = brief(scenario, tuple(world.home), fall_m(scenario, world))
    assert mission.min_height_m == pytest.approx(2 - 80, abs=1) and mission.max_radius_m > 3200
    notes = describe_site(scenario, world, mission)["site"]["notes"]
    assert "reaches 20 m/s, and the drone's limit is 12" in notes and "stands from 161 s on" in notes


def test_the_shared_city_keeps_its_buildings(files, shared_data):
    path = shared_data / "site" / "helsinki.osm.pbf"
    world = build_world(files.scenario(world__site={"map": str(path), "origin_deg": [60.1704, 24.9522]}, duration_s=2))
    assert top_m(world, 4, 0) > 30 and len(world.scenery.outlines) > 100  # the cathedral's dome
