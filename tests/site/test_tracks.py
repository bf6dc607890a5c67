import numpy as np
import pytest
from scipy.spatial import cKDTree

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.scenario.loading import dump_scenario, load_scenario
from testbed.world.timed import timed_journey

T_S = np.arange(41.0)
BEND = np.c_[120 * np.sin(T_S / 20), 120 * (1 - np.cos(T_S / 20))]  # at 6 m/s
ORIGINS = [(60.17, 24.94), (-33.45, -70.66), (-16.8, 179.9995), (0.0003, -0.0004), (78.2, 15.6)]


def flown(scenario, t_s=T_S):
    """North and east at those times."""
    path, along_m = timed_journey(
        np.array(scenario.target.route)[:, :2], np.array(scenario.target.times_s), int(20 * t_s[-1]) + 2
    )
    return path.journey(along_m)[np.rint(20 * t_s).astype(int), :2]


def miss_m(files, path, spots=BEND, **settings):
    """The worst, before it brakes for the end."""
    scenario = files.scenario(site={}, target__route=path, duration_s=40, target__kind="cyclist", **settings)
    return np.hypot(*(flown(scenario) - spots).T)[:-2].max(), " ".join(scenario.target.route_notes)


@pytest.mark.parametrize("origin", ORIGINS)
def test_metres_and_degrees_agree_with_proj(files, origin):
    spots = np.random.default_rng(0).uniform(-6000, 6000, (50, 2))
    degrees = files.at(origin).degrees(spots)
    assert Place(*origin).to_metres(degrees) == pytest.approx(spots, abs=0.01)
    assert Place(*origin).to_degrees(spots) == pytest.approx(degrees, abs=3e-7)


@pytest.mark.parametrize("origin", ORIGINS)
def test_a_track_is_flown_on_time_anywhere(files, origin):
    files = files.at(origin)
    assert miss_m(files, files.track(BEND, T_S))[0] < 0.3


def test_a_stored_scenario_needs_no_file(files):
    scenario = files.scenario(target__route=files.track(np.c_[BEND, 400 + T_S / 4], T_S))
    (files.folder / "a.gpx").unlink()
    assert scenario.world.site.origin_deg == pytest.approx(files.origin)
    assert load_scenario(files.write("stored.yaml", dump_scenario(scenario))) == scenario


def test_wild_fixes_and_times_are_mended_and_named(files):
    spots, t_s = BEND.copy(), T_S.copy()
    spots[[0, 9, 20, 21, 22]] += (900, 300), (0, 45), (200, -80), (200, -80), (200, -80)
    t_s[5], t_s[14], t_s[27], t_s[30:33] = 4, 9000, 3, np.nan
    scenario = files.scenario(site={}, target__route=files.track(spots, t_s), duration_s=40)
    assert np.hypot(*(flown(scenario)[:-3] - BEND[1:-2]).T).max() < 1
    assert "5 fixes that jumped" in (notes := " ".join(scenario.target.route_notes)) and "6 times missing" in notes


def test_noise_and_the_drift_of_a_stop_are_smoothed(files):
    t_s, rng = np.arange(200.0), np.random.default_rng(1)
    true = np.c_[1.4 * (t_s - (t_s - 60).clip(0, 70)), np.zeros(200)]
    path = files.track(true + rng.normal(0, 2, true.shape), t_s)
    spots = flown(files.scenario(site={}, target__route=path, target__kind="person", duration_s=199), t_s)
    steps_m = np.hypot(*np.diff(spots, axis=0).T)
    assert np.hypot(*(spots - true).T).max() < 4 and steps_m.max() < 2.6
    assert steps_m.sum() == pytest.approx(true[-1, 0], rel=0.04) and steps_m[72:118].sum() < 1


def test_what_its_kind_cannot_do_is_slowed_and_said(files):
    scenario = files.scenario(target__route=files.track(BEND * 3, T_S), target__kind="person")
    assert np.hypot(*np.diff(flown(scenario), axis=0).T).max() == pytest.approx(9, abs=0.2)
    assert "A person cannot keep its times" in " ".join(scenario.target.route_notes)


def test_a_receiver_that_jumps_ahead_is_not_made_up_for_by_a_sprint(files):
    spots = np.c_[8 * T_S + 120 * (T_S > 10), 0 * T_S]
    scenario = files.scenario(target__route=files.track(spots, T_S), target__kind="cyclist", duration_s=40)
    assert 9 < np.hypot(*np.diff(flown(scenario), axis=0).T).max() < 11


@pytest.mark.parametrize("timed", [False, True])
def test_the_corners_of_a_sparse_track_are_not_taken_for_noise(files, timed):
    corners = np.c_[15 * T_S, 25 * (T_S % 2)]
    path = files.track(corners, 15 * T_S if timed else None)
    route = files.scenario(target__route=path, target__kind="person", duration_s=600).target.route
    assert cKDTree(route).query(corners)[0].max() < 3


def test_heights_that_drift_or_read_0_give_ground_that_can_be_climbed(files):
    up_m = np.where(T_S < 8, 0, 500 + 80 * (T_S > 24))
    route = np.array(files.scenario(target__route=files.track(np.c_[BEND, up_m], T_S), duration_s=40).target.route)
    steps = np.diff(route, axis=0)
    assert route[:, 2].min() > 490 and (np.abs(steps[:, 2]) < 0.31 * np.hypot(*steps.T[:2]) + 0.01).all()


def test_a_corner_is_taken_as_a_car_can(files):
    corner = np.c_[(15 * T_S).clip(max=150), (15 * T_S - 150).clip(0)]
    spots = flown(files.scenario(target__route=files.track(corner, T_S)), np.arange(0, 20.1, 0.25))
    assert np.hypot(*np.diff(spots, 2, axis=0).T).max() * 16 < 11
    assert np.hypot(*(spots - (150, 0)).T).min() < 3


def test_segments_and_tracks_are_joined_in_order_until_one_is_elsewhere(files):
    first, second, third = (
        f"<trkseg>{files.points(BEND[rows], T_S[rows])}</trkseg>" for rows in np.split(np.arange(41), (10, 25))
    )
    elsewhere = f"<trk><trkseg>{files.points(BEND + 3000, T_S + 500)}</trkseg></trk>"
    path = files.gpx(f"<trk>{second}<trkseg/>{first}</trk><trk>{third}</trk>{elsewhere}")
    worst_m, notes = miss_m(files, path)
    assert worst_m < 0.3 and "2 of 3 tracks" in notes
    assert miss_m(files, path, BEND + 3000, target__track={"number": 3})[0] < 0.3


@pytest.mark.parametrize(("tag", "around"), [("rtept", "<rte>{}</rte>"), ("wpt", "{}")])
def test_a_route_or_waypoints_stand_in_for_a_track(files, tag, around):
    corners = [(0, 0), (80, 0), (80, 120), (20, 150)]
    target = files.scenario(target__route=files.gpx(around.format(files.points(corners, tag=tag)))).target
    assert target.times_s is None and "has no track" in target.route_notes[0]
    assert cKDTree(target.route).query(corners)[0].max() < 1.5


@pytest.mark.parametrize("stretch", [{"from_s": 10.5, "to_s": 20}, {"from_m": 63, "to_m": 120}])
def test_a_stretch_is_picked(files, stretch):
    route = files.scenario(site={}, target__route=files.track(BEND, T_S), target__track=stretch).target.route
    assert [*route[0], *route[-1]] == pytest.approx([*BEND[10:12].mean(0), *BEND[20]], abs=0.3)


def test_a_long_wait_at_the_start_is_skipped(files):
    path = files.track(np.r_[np.zeros((100, 2)), BEND], np.arange(141.0))
    assert flown(files.scenario(target__route=path))[15, 0] > 50
    assert not flown(files.scenario(target__route=path, duration_s=120, target__track={"from_s": 0})).round().any()


@pytest.mark.parametrize("later_s", [1, 4000])
def test_where_the_receiver_was_last_switched_on_is_skipped(files, later_s):
    stale = np.full((8, 2), 2500.0)
    assert miss_m(files, files.track(np.r_[stale, BEND], np.r_[T_S[:8], 7 + later_s + T_S]))[0] < 0.3


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("time,lat,lon,elevation,accuracy,speed", "2024-05-01T10:00:{s:02}.000Z,{lat},{lon},{up},4.0,6.0"),
        ('"Time (s)","Latitude (°)","Longitude (°)","Height (m)"', "{s:.6E},{lat:.9E},{lon:.9E},{up}"),
        ("time,seconds_elapsed,altitude,longitude,latitude", "17145576{s:02}000000000,{s},{up},{lon},{lat}"),
        ("time(millisecond),latitude,longitude,altitude(feet)", "{s}000,{lat},{lon},{feet}"),
        ("Date;Time;Latitude;Longitude;Altitude", "01.05.2024;10:00:{s:02};{lat};{lon};{up}"),
        ("Timestamp,Lat,Lng,Alt", "5/1/2024 12:59:{s:02} PM,{south}° S,{west}° W,{up}"),
        ("TIME,LATITUDE,N/S,LONGITUDE,E/W,HEIGHT,SPEED", "10:00:{s:02}.000,{south},S,{west},W,{up} m,21.6 km/h"),
        ("DATE,TIME,LATITUDE N/S,LONGITUDE E/W,HEIGHT", "240501,{hhmmss},{south}S,0{west}W,{up}\0\0"),
        ("TimeUS,LatitudeDegrees,LongitudeDegrees,AltitudeFeet", "{s}000000,{lat},{lon},{feet}"),
        ("date time\tlat\tlong\tele", "{days:.9f}\t{lat}\t{lon}\t{up}"),
        ("lat,lon,up_m,Speed (km/h)", "{lat},{lon},{up},21.6"),
        ("t_s,north_m,east_m,down_m", "{s},{north},{east},-{up}"),
    ],
)
def test_tables_as_apps_and_spreadsheets_save_them(files, heading, row):
    files, rows = files.at((-33.45, -70.66)), []
    for s, ((lat, lon), (north, east)) in enumerate(zip(files.degrees(BEND), BEND, strict=True)):
        values = {"lat": lat, "lon": lon, "south": -lat, "west": -lon, "north": north, "east": east, "up": 500 + s / 2}
        values["hhmmss"] = f"{s - 20:06}" if s >= 20 else 235940 + s
        rows.append(row.format(s=s, feet=values["up"] / 0.3048, days=45413.4 + s / 86400, **values))
    text = "\n".join([heading, *rows])
    path = files.write("a.csv", text.replace(".", ",") if ";" in text else text)
    assert miss_m(files, path)[0] < 0.3
    route = files.scenario(target__route=path, duration_s=40).target.route
    assert (route[0][2], route[-1][2]) == pytest.approx((500, 520), abs=0.2)


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("a.gpx", "<gpx><trk>", {}, "not a whole GPX"),
        ("a.gpx", "<gpx/>", {}, "no track, route or waypoints"),
        ("a.fit", "", {}, "GPX or CSV"),
        ("a.gpx.gz", "", {}, "Unpack it"),
        ("a.csv", "lat,lon\n473977000,85456000\n473987000,85456000", {}, "line 2: lat should be a number of degrees"),
        ("a.csv", "lat,lon\n47.1,8.1\n47.1,8.1", {}, "two different places"),
        ("a.csv", "lat,lon,time\n47.1,8.1,10:00\n47.101,8.1,10:01", {}, "not a clear time"),
        ("a.csv", "lat,lon,time\n47.1,8.1,0\n47.1001,8.1,2000", {}, "as in time_ms"),
        ("a.csv", "lat,lon\n47.1,8.1\n48.9,8.1", {"duration_s": 3000}, "limits are 15 and 6 km"),
        ("a.csv", "lat,lon\n47.1,8.1\n47.11,8.1", {"target__track": {"from_s": 3}}, "has no times"),
        ("a.csv", "lat,lon\n47.1,8.1\n47.11,8.1", {"target__track": {"from_m": 3000}}, "ends at 1112 m"),
        ("a.csv", "lat,lon\n47.1,8.1\n47.11,8.1", {"site": {}}, "68 km from world.site.origin_deg"),
        ("a.csv", "t_s,lat,lon\n0,47.1,8.1\n99,47.11,8.1", {"target__behaviour": "evade"}, "track.times to false"),
    ],
)
def test_what_cannot_be_flown_is_refused(files, name, text, settings, message):
    with pytest.raises(BadInputError, match=message):
        files.scenario(target__route=files.write(name, text), **settings)


def test_a_degree_route_of_any_span_gives_its_first_stretch(files):
    route = files.scenario(target__route=files.write("a.csv", "lat,lon\n47.1,8.1\n48.9,8.1")).target.route
    assert route[0] == (0, 0) and route[-1][0] > 20 * 12 and abs(route[-1][1]) < 0.01
