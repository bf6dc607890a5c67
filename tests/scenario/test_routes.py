import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.scenario.loading import load_scenario


@pytest.fixture(scope="module")
def route(tmp_path_factory):
    path = tmp_path_factory.mktemp("routes") / "route.csv"

    def route(given):
        if isinstance(given, str):
            path.write_text(given)
        value = str(path) if isinstance(given, str) else given
        return load_scenario("day_chase", settings={"target.route": value}).target.route

    return route


@pytest.mark.parametrize(
    "text",
    [
        ",north_m,east_m\n0,0,0\n1,10.5,-20",
        "#,east_m,north_m\n1,0,0\n\n5,-20,10.5\n,,\n",
        "# north_m east_m\n0.0e+00 0.0e+00\n1.05e+01 -2.0e+01",
        'name,north_m,east_m,notes\nA,0,0,"wait, then\ngo"\n# a remark\ngate # 2,10.5,-20',
        'name,north_m,east_m\n"two\nlines",0,0\nB,10.5,-20',
        "north_m,east_m,up_m\n0,0,\n10.5,-20,",
        "north_m,east_m,action,heading_deg\n0,0,go,90\n10.5,-20,stop,0",
        "north_m,east_m\n0,0 # home, again\n10.5,-20",
    ],
)
def test_numberings_and_notes_are_passed_over(route, text):
    assert route(text) == [(0, 0), (10.5, -20)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("north_m,east_m\n47.3977,8.5456\n47.3990,8.5456\n47.3990,8.5480", "looks like degrees"),
        ([[-33.86, 151.2], [-33.9, 151.25]], "looks like degrees"),
        ([[47.3977, 8.5456], [48.1351, 11.582]], "looks like degrees"),
        ([[47.37, 8.54], [46.95, 7.45]], "looks like degrees"),
        ([[151.21, -33.87], [149.13, -35.28]], "looks like degrees"),
        ([[-16.8012, 179.9871], [-16.8034, -179.9912]], "looks like degrees"),
        ("north_m,east_m,t_s\n40.7128,-74.006,0\n42.3601,-71.0589,9", "looks like degrees"),
        ([[0, 0], [1600, 0]], "over 1500 m from the origin"),
        ("north_m,east_m,wait_s\n0,0,0\n9,9,5", "'wait_s'.*give the waypoint twice"),
        ("north_m,east_m,alt\n0,0,0\n9,9,-1", "'alt'.*head it up_m"),
        ("north_m,east_m,down_m,up_m\n0,0,0,0\n9,9,-1,1", "Keep one column of heights"),
        ("north_m,east_m,up_m\n0,0,3\n9,9,\n20,9,4", "line 3"),
        ("north_m,east_m,up_m\n0,0,3\n9,9,NaN", "line 3: up_m should be a number"),
        ([[0, 0, 1], [9, 9]], "a height at every waypoint"),
        ([[0, 0, 1], [9, 9, "high"]], "route should be a plain number"),
        ("north_m,east_m,Speed\n0,0,4\n9,9,4", "'Speed'.*head it speed_mps"),
        ("north_m,east_m,\n0,0,\n9,9,5", "'3' would not be flown"),
        ("name,north_m,east_m\nA,1,1\nB,9,9\nTotal,10,10", "line 4: a row marked 'Total'"),
        ("name,north_m,east_m\nA,1,1\n#B,9,9\nC,7,7", "line 3: a row marked '#B'"),
        ("north_m,east_m\n1,1\n9,9\n0,0\n0,0\n0,0", "the last rows are all 0"),
        ("north_m,east_m\n1,1\n9,9\n\n10,10", "line 5: this row is the sum"),
        ("id,north_m,east_m\n1,1,1\n2,9,9\n,5,5", "line 4: this row breaks the rising order"),
        ("id,north_m,east_m\n1,1,1\n2,9,9\n1,5,5", "line 4: this row breaks the rising order"),
        ("id,north_m,east_m\nWP2,1,1\nWP1,9,9\nhome,5,5", "line 3: this row breaks the rising order"),
        ("id,north_m,east_m\n2.0,1,1\n1.0,9,9", "line 3: this row breaks the rising order"),
        ("north_m,east_m\n0,0\n9,0\n9,9\n0,20\n18,29", "line 6: this row is the sum"),
        ("north_m,east_m\n0,0\nNaN,NaN\n9,9", "line 3: north_m should be a number"),
        ("north_m,east_m\n5250000,465000\n5250100,465000", "line 2: north_m should be a number of metres from"),
        ('north_m,east_m,note\n0,0,\n9,9,"a\n20,20,', "line 3: a quote"),
        ([[-1000, -1000], [1000, 1000]] * 5000, "28,281 km long, and the limit is 200 km"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_would_be_flown_wrongly_is_refused(route, given, message):
    with pytest.raises(BadInputError, match=message):
        route(given)


@pytest.mark.parametrize(
    "text", ["up_m,north_m,east_m\n488,0,0\n490.5,30,0", "north_m,east_m,Down (m)\n0,0,-488\n30,0,-490.5"]
)
def test_heights_are_read_as_up(route, text):
    assert route(text) == [(0, 0, 488), (30, 0, 490.5)]


@pytest.mark.parametrize(
    "points", [[(0, 0), (1.5, 0)], [(0, 0), (0.5, 0)], [(47, 8), (48.5, 8)], [(40.123, 7), (60, 9)]]
)
def test_a_short_route_in_metres_is_legal(route, points):
    assert route(points) == points


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text('019,;.-e \t\n"#nai', max_size=24))
def test_any_rows_give_a_route_or_a_message(route, rows):
    try:
        assert len(route(f"north_m,east_m\n0,0\n{rows}")) > 1
    except BadInputError as error:
        assert "route" in str(error)
