import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.tracker.labels import check_start, format_box, parse_box, read_boxes, read_numbers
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
    "text",
    [
        "1,1,20,30,24,18,1,1\n3,1,24,30,24,18,1,1",
        "3,-1,24,30,24,18,0.7,-1,-1,-1\n1,-1,20,30,24,18,0.9,-1,-1,-1",
        "1,1,20,30,24,18,1,3,1.0\n2,1,22,30,24,18,0,3,1.0\n3,1,24,30,24,18,1,3,0.5",
        "0 1 20 30 24 18\n2 1 24 30 24 18",
        "# x1,y1,x2,y2\n20,30,44,48\nnan,nan,nan,nan\n24,30,48,48",
        "# x1,y1,x2,y2\n2.0e+01 3.0e+01 4.4e+01 4.8e+01\nnan nan nan nan\n24 30 48 48",
        "% columns: x0 y0 x1 y1\n20,30,44,48\nNaN,NaN,NaN,NaN\n24,30,48,48",
        "# boxes as x y w h in pixels\n20,30,24,18\nnan,nan,nan,nan\n24,30,24,18",
        "x,y,w,h\n20,30,24,18\n,,,\n24,30,24,18",
        "20,30,24,18\n,,,\n24,30,24,18",
        "20\t30\t24\t18\n\t\t\t\n24\t30\t24\t18",
        "[20, 30, 24, 18]\n[None, None, None, None]\n[24, 30, 24, 18]",
        ",x,y,w,h\n0,20,30,24,18\n2,24,30,24,18",
        '"","x","y","w","h"\n"1",20,30,24,18\n"2",NA,NA,NA,NA\n"3",24,30,24,18',
        "My labels\n\nFrame;Center X (px);Center Y (px);Width;Height\n1;32,0;39;24;18\n2;;;;\n3;36;39;24;18\n;;;;",
        "frame,xtl,ytl,xbr,ybr,outside\n0,20,30,44,48,0\n1,20,30,44,48,1\n2,24,30,48,48,0",
        "ymin,xmin,ymax,xmax,visible\n30,20,48,44,True\n30,20,48,44,False\n30,24,48,48,True",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nf3.jpg,160,120,car,24,30,48,48\nf1.jpg,160,120,car,20,30,44,48",
        "frame,width,height,bb_left,bb_top,bb_width,bb_height\n1,160,120,20,30,24,18\n3,160,120,24,30,24,18",
        "frame_name,W,H,bbox_x,bbox_y,bbox_width,bbox_height\n3.jpg,160,120,24,30,24,18\n1.jpg,160,120,20,30,24,18",
        " ,X,Y,BX,BY,Width,Height\n1,32,39,20,30,24,18\n3,36,39,24,30,24,18",
        "0,1,2,3\n20,30,24,18\n,,,\n24,30,24,18",
        "# Center car park, zoom x2\n20,30,24,18\nnan,nan,nan,nan\n24,30,24,18",
        "t,x,y,w,h\n0,20,30,24,18\n0.1,,,,\n0.2,24,30,24,18",
        "x1,x2,x3,x4,y1,y2,y3,y4\n20,44,44,20,30,30,48,48\n,,,,,,,\n24,48,48,24,30,30,48,48",
    ],
)
def test_exports_of_other_tools(read, text):
    np.testing.assert_array_equal(read(text), [[20, 30, 24, 18], [np.nan] * 4, [24, 30, 24, 18]])


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_the_count_of_frames_settles_what_empty_rows_at_the_end_are(tmp_path, frames):
    (tmp_path / "a.csv").write_text("x,y,w,h\n1,2,3,4\n,,,\n,,,\n")
    boxes = read_boxes(tmp_path / "a.csv", lambda: frames)
    np.testing.assert_array_equal(boxes, [[1, 2, 3, 4]] + [[np.nan] * 4] * (frames - 1))


def test_a_result_that_stands_still_is_left_to_the_check_of_its_start(tmp_path):
    (tmp_path / "a.txt").write_text("20,30,44,48\n" * 3)
    assert read_boxes(tmp_path / "a.txt", start_is_checked=True).tolist() == [[20, 30, 44, 48]] * 3


def test_a_polygon_that_moves_a_pixel_a_frame_is_not_taken_for_mot(read):
    text = "".join(f"{x},1,{x + 24},1,{x + 24},19,{x},19\n" for x in (0, 1))
    assert read(text).tolist() == [[0, 1, 24, 18], [1, 1, 24, 18]]


@seeded
@given(st.permutations(["frame", "x", "y", "w", "h", "note"]), st.permutations([1, 2, 3, 5]), st.sampled_from(",;\t "))
def test_columns_and_numbered_rows_come_in_any_order(read, names, frames, separator):
    rows = [{"frame": frame, "x": frame, "y": 7, "w": 8, "h": 9, "note": "ok"} for frame in frames]
    text = "\n".join(separator.join(map(str, row)) for row in [names, *(map(row.get, names) for row in rows)])
    np.testing.assert_array_equal(read(text)[:, [0, 3]], [[1, 9], [2, 9], [3, 9], [np.nan] * 2, [5, 9]])


@pytest.mark.parametrize(("other", "form"), [([20, 30, 44, 48], "corners"), ([32, 39, 24, 18], "the centre")])
def test_the_first_rows_show_files_in_different_forms(tmp_path, other, form):
    box, other = np.array([[20.0, 30, 24, 18]]), np.array([other], float)
    check_start(box, box + 9, tmp_path)
    with pytest.raises(BadInputError, match=f"it gives {form}"):
        check_start(box, other, tmp_path)
    with pytest.raises(BadInputError, match=f"the labels give {form}"):
        check_start(other, box, tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3: 3 numbers"),
        ("1,2,3,4\n1,2,x,4\n", "line 2: 'x' is not a number"),
        ("a,b,c,d\n1,2,3,4\n", "line 1: 'a'.*A heading may name"),
        ("0.125,0.25,0.15,0.15\n0.1375,0.25,0.15,0.15", "fractions of the picture"),
        ("cls,x_center,y_center,w,h\n0,0.5,0.5,0.1,0.1", "fractions of the picture"),
        ("20,30,44,48\n22,30,46,48\n24,31,48,49", "look like corners"),
        ("200,300,244,348\n201,300,243,349\n200,301,245,348", "its size or its far corner"),
        ("1,200,30,24,18,2\n2,200,31,24,18,3", "6 numbers"),
        ("x,y,width,height,confidence,class\n32,39,24,18,0.9,car", "often the box's centre"),
        ("# the corners of each box\n20,30,44,48", "the comment '# the corners'"),
        ("# x and y are the box's centre\nx,y,w,h\n32,39,24,18", "another meaning"),
        ("# middle x, middle y, width, height\n32,39,24,18", "another meaning"),
        ("# r c h w\n30 20 18 24", "another meaning"),
        ("x (%),y (%),w (%),h (%)\n12.5,25,15,15", "per cent"),
        ("x,y,width,height,original_width,original_height\n12.5,25,15,15,160,120", "per cent"),
        ("x,y,w,h,gt_x,gt_y,gt_w,gt_h\n1,2,3,4,5,6,7,8", "two boxes a row"),
        ("gt_x,gt_y,gt_w,gt_h,pred_x,pred_y,pred_w,pred_h\n1,2,3,4,5,6,7,8", "two boxes a row"),
        ("200,300,24,18,202,301,25,18", "8 numbers"),
        ("20,30,24,18,160,120\n21,30,24,18,160,120", "6 numbers"),
        ("1,1,20,30,24,18,1,1\n1,2,70,30,24,18,1,1\n2,1,22,30,24,18,1,1\n2,2,70,30,24,18,1,1", "2 targets"),
        ("frame,id,x,y,w,h\n1,car,20,30,24,18\n2,car,20,30,24,18\n3,van,20,30,24,18", "2 targets"),
        ("frame,x,y,w,h\n1,20,30,24,18\n1,70,30,24,18", "2 rows for frame 1"),
        ("frame,x,y,w,h\n1,20,30,24,18\n11,20,30,24,18\n21,20,30,24,18", "only some frames"),
        ("frame,x,y,w,h\n7,20,30,24,18\n8,20,30,24,18\n10,20,30,24,18", "starts at frame 7"),
        ("frame,x,y,w,h\n1,20,30,24,18\nmean,20,30,24,18", "line 3: 'mean'"),
        ("time,x,y,w,h\n0.1,20,30,24,18\n0.0,20,30,24,18", "times do not rise"),
        ("cx,cy,w,h,angle\n20,30,24,18,45", "turned by an angle"),
        ("id x y w h score\n20 30 24 18 1", "line 2: 5 values"),
        ("x1,y1,x2,y2\n20,30,4,4", "second lies before"),
        ("# row,col,dy,dx\n30,20,18,24", "another meaning"),
        ("1,(2.5),3,4", "line 1: .2.5. may be a negative"),
        ("x,y,w,h\n1,(2.5),3,4", "line 2: '.2.5.' is not a number"),
        ("1,2,3,4\n,,,\n", "ends in 1 empty row"),
        ("x,y,w,h\n1,,3,4", "line 2: a value is missing"),
        ("1,20,30,24,18,0.9\n2,22,30,24,18,0.9", "6 numbers"),
        ("20,30,24,18,0.9,0,0,0\n22,30,24,18,0.9,0,0,0", "8 numbers"),
        ('<?xml version="1.0"?>\n<annotations/>', "XML or JSON"),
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
