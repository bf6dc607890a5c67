import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.tracker.labels import format_box, parse_box, read_boxes, read_numbers
from testbed.tracker.types import Box

seeded = settings(max_examples=200, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "étiquettes 1.txt"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_boxes(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1000,4\nnan,nan,nan,nan\n",
        "\ufeff1.5,-2,1000,4\r\nNaN,NaN,NaN,NaN",
        "1.5,-2,1000,4\rNAN,1,1,1\r",
        "1.5\t-2\t1e3\t4\nnan nan  nan nan \n",
        "1.5;-2;1000;4;\n\n\nnan;nan;nan;nan\n;;;\n",
        "1,5;-2;1000;4\nnan;nan;nan;nan",
        '"1.5", "-2", "1000", "+4"\n[nan, nan, nan, nan]',
        "sep=;\nframe;h;w;y;x\n1;4;1000;-2;1.5\n2;nan;nan;nan;nan",
        "X,Y,W,H\n1.5,-2,1000,4\nnan,nan,nan,nan",
        "# by me\n\nleft,top,width,height\n1.5,-2,1000,4 # first\nnan,nan,nan,nan",
        "1.5,0,1001.5,-2,1000,2,3,1\nnan,nan,nan,nan,nan,nan,nan,nan",
    ],
)
def test_spellings(read, text):
    np.testing.assert_array_equal(read(text), [[1.5, -2, 1000, 4], [np.nan] * 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3: 3 numbers"),
        ("1,2,3,4\n1,2,x,4\n", "line 2: 'x' is not a number"),
        ("x1,y1,x2,y2\n1,2,3,4\n", "line 1: 'x1'"),
        ("x,y,w,h\n1,2,3,4,5\n", "names 4 columns"),
        ("1,2,3,4\n#DIV/0!,2,3,4\n", "line 2: '#DIV/0!'"),
        ("1,2,3,4\n1,,2,3,4\n", "line 2: a value is missing"),
        ("1,2,3,4\n1,2,inf,4\n", "line 2: inf is beyond"),
        ("1,5\t2,5\t3,5\t4,5\n", "line 1: both commas and blanks"),
        ('"1,5","2,5","3,5","4,5"\n', "line 1: a comma stands inside"),
        ("1,234;2;3;4\n", "decimals or thousands"),
        ("1,5;2;3;4\n1.200;2;3;4\n", "line 2: the point may mark thousands"),
        ("1,2,3,4,0.9\n", "5 numbers"),
        (" \n", "no numbers"),
        ("1,2,3,4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, content, message):
    with pytest.raises(BadInputError, match=f"étiquettes 1.txt.*{message}"):
        read(content)


@seeded
@given(st.text('0123456789,;.-e \t\r\n"#nainf\x00\xa0\x0c\u2028٣_', max_size=30))
def test_any_text_gives_boxes_or_a_message(read, text):
    try:
        boxes = read(text)
    except BadInputError as error:
        assert "étiquettes" in str(error)
    else:
        assert boxes.shape[1] == 4 and len(boxes) and not np.isinf(boxes).any()


@seeded
@given(st.builds(Box, st.floats(-1e4, 1e4), st.floats(-1e4, 1e4), st.floats(0.01, 1e4), st.floats(0.01, 1e4)))
def test_what_is_written_reads_back(box):
    assert parse_box(format_box(box), "--box") == pytest.approx(box, abs=1e-4)


@pytest.mark.parametrize("text", ["1,2,3", "1,2,0,4", "nan,2,3,4", "", "a,b,c,d"])
def test_a_bad_option_is_named(text):
    with pytest.raises(BadInputError, match="--box"):
        parse_box(text, "--box")


def test_real_label_files(shared_data):
    folder = shared_data / "labels"
    for path in folder.glob("*.txt"):
        rows = read_numbers(path) if "att" in path.name else read_boxes(path)
        assert len(rows) == len(path.read_text().splitlines()), path.name
    assert np.isnan(read_boxes(folder / "uav123_bird1_1.txt")).any()
    assert read_boxes(folder / "uavdt_S0304_gt.txt")[0].tolist() == [254, 0, 52, 100]
    assert read_boxes(folder / "vot_bag_groundtruth.txt")[0] == pytest.approx([292.23, 128.36, 145.96, 132.47])
