import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from testbed.core.space_log import SpaceLog
from testbed.reports.metrics import score
from testbed.reports.publish import publish
from testbed.reports.rows import Collision
from testbed.reports.run_page import run_page
from testbed.reports.video import VideoWriter

TEXT = "<script>document.title='ran'</script><!--\"'&"
# The video spells each frame's number in eight stripes, so its pixels tell which frame the browser shows.
SHOWN_FRAME = """() => {
    const pen = document.createElement("canvas").getContext("2d"), video = document.querySelector("video");
    pen.drawImage(video, 0, 0);
    const bits = [0, 1, 2, 3, 4, 5, 6, 7].map((bit) => (pen.getImageData(8 * bit + 4, 5, 1, 1).data[1] > 128) << bit);
    return video.seeking || !document.querySelector("#sketch").hidden ? null : bits.reduce((a, b) => a + b);
}"""
MAP = {
    "roads": [[[0, 0], [60, 0]]],
    "buildings": [[[0, 5], [9, 5], [9, 9]]],
    "covers": [[[20, 5], [29, 5], [29, 9]]],
    "trees": [[[20, 1]], [[12, -6]], [[900, 900]]],
}


def published(run, video_frames=0, killed=False):
    if video_frames:
        video = VideoWriter(run.folder / "chase.mp4", run.info.fps, 64, 48)
        for frame in range(video_frames):
            stripes = np.repeat([255 * (frame >> bit & 1) for bit in range(8)], 8).astype(np.uint8)
            video.add(np.broadcast_to(stripes[:, None], (48, 64, 3)), None, None, None)
        unfinished = (run.folder / "chase.mp4").read_bytes()
        video.close()
        if killed:
            (run.folder / "chase.mp4").write_bytes(unfinished)
    publish(run.folder)
    return (run.folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def chase(make_run):
    """The tracker is off the target from 5 to 7 s. The target drives 6 m east of the drone's path."""
    return make_run(
        [(range(45, 50), {"visible_share": 0.0}), (range(50, 70), {"box_top": 10.0})],
        [(range(200), {"target_east_m": 6.0})],
        map=MAP,
        events=[{"t_s": 5.0, "text": "The autopilot went into failsafe and now holds its position"}],
        parts={"renderer": {"name": "opengl", "device": "llvmpipe"}, "controller": {"name": "follow"}},
    )


@pytest.fixture(scope="module")
def chase_url(chase):
    return published(chase, 100)


@pytest.fixture(scope="module")
def crash_url(make_run):
    run = make_run(
        flight=[(range(200), {"down_m": -8.25})],
        end_s=4,
        status="collision",
        collision=Collision(t_s=4.0, what="a tree", north_m=20.0, east_m=1.0, down_m=-8.25),
        map=MAP,
    )
    return published(run)


def frame_of(page):
    return int(page.inner_text("#clock").split()[-1])


def wait_for_picture(page, frame):
    page.wait_for_function(f"({SHOWN_FRAME})() === {frame}")
    assert frame_of(page) == frame


def cells(page, name):
    return page.locator(f"section:not(#verdict) tr[title='{name}'] td.n").all_inner_texts()


def test_publishing_twice_gives_the_same_files_and_all_text_stays_text(make_run, page):
    run = make_run(
        flight=[(range(200), {"phase": TEXT})],
        name=TEXT,
        description=TEXT,
        cause=TEXT,
        status="collision",
        collision=Collision(t_s=10, what=TEXT, north_m=0, east_m=0, down_m=0),
        command=["testbed", "run", TEXT],
        parts={"tracker": {"name": TEXT, TEXT: TEXT}},
        events=[{"t_s": 5.0, "text": TEXT}],
        stage_wall_s={TEXT: 1.0},
        checks={TEXT: {"min": 0}},
    )
    metrics = publish(run.folder)
    written = (run.folder / "report.html").read_bytes()
    assert json.loads((run.folder / "metrics.json").read_text()) == metrics == publish(run.folder)
    assert written == (run.folder / "report.html").read_bytes()
    assert b"<script>document" not in written and b"<!--" not in written
    page.goto((run.folder / "report.html").as_uri())
    assert (page.inner_text("h1"), page.title()) == (TEXT, f"FAIL: {TEXT}")
    assert TEXT in page.inner_text("#timeline")


@pytest.fixture
def served(chase, chase_url):
    """As `python -m http.server` does, which knows no byte ranges."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=chase.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/report.html"
        server.shutdown()


@pytest.mark.parametrize("url", ["chase_url", "served"])
def test_a_loss_and_the_timeline_seek_from_a_file_and_from_a_server(page, request, url):
    page.goto(request.getfixturevalue(url))
    page.click(".loss")
    wait_for_picture(page, 52)
    assert "box off the target: occlusion" in page.inner_text("#timeline")
    page.click("#timeline", position={"x": page.locator("#timeline").bounding_box()["width"] * 0.855, "y": 40})
    wait_for_picture(page, 85)
    assert page.get_attribute("#map-drone", "cy") == "-42.5"
    page.evaluate("document.querySelector('video').currentTime = 2.35")
    page.wait_for_function("document.querySelector('#clock').textContent === '2.30 s · frame 23'")


def test_the_keys_work_after_any_click_and_a_pause_leaves_one_frame(page, chase_url, expect):
    page.goto(chase_url)
    assert all(key in page.inner_text("#keys") for key in ("Space", "Shift", "→"))
    page.keyboard.press("ArrowRight")
    wait_for_picture(page, 1)
    page.click(".loss")
    for key, frame in (("ArrowRight", 53), ("Shift+ArrowLeft", 43), ("Home", 0)):
        page.keyboard.press(key)
        wait_for_picture(page, frame)
    for control in ("[data-step='1']", ".loss"):
        page.click(control)
        began, scrolled = frame_of(page), page.evaluate("scrollY")
        page.keyboard.press("Space")
        expect(page.locator("#clock")).not_to_have_text(f"{began / 10:.2f} s · frame {began}")
        page.keyboard.press("Space")
        assert page.inner_text("#play") == "Play" and page.evaluate("scrollY") == scrolled
        paused = frame_of(page)
        wait_for_picture(page, paused)
        assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx((paused + 0.5) / 10)


def test_the_menu_tells_the_speed_after_leaving_and_coming_back(page, chase_url, crash_url):
    page.goto(chase_url)
    wait_for_picture(page, 0)
    page.select_option("#speed", "4")
    assert page.evaluate("document.querySelector('video').playbackRate") == 4
    page.goto(crash_url)
    page.go_back()
    wait_for_picture(page, 0)
    page.click("#play")
    assert page.evaluate("document.querySelector('video').playbackRate") == float(page.input_value("#speed"))


def test_a_click_on_either_path_gives_the_time_that_it_was_there(page, chase_url):
    page.goto(chase_url)
    page.locator("#map").scroll_into_view_if_needed()
    on_screen = "([x, y]) => new DOMPoint(x, y).matrixTransform(document.querySelector('#map').getScreenCTM()).toJSON()"
    for east_m, north_m, frame in ((0, 30, 60), (6, 30, 40), (-30, 5, 40)):  # the last is far from both
        point = page.evaluate(on_screen, [east_m, -north_m])
        page.mouse.click(point["x"], point["y"])
        assert frame_of(page) == frame


@pytest.mark.parametrize("video_frames", [0, 25])
def test_it_plays_on_with_boxes_alone_where_the_video_ends(page, make_run, video_frames, expect):
    page.goto(published(make_run(end_s=3, status="interrupted"), video_frames, killed=True))
    if video_frames:
        page.keyboard.press("Shift+ArrowRight")
        page.keyboard.press("ArrowRight")
        wait_for_picture(page, 11)
    page.select_option("#speed", "4")
    page.click("#play")
    expect(page.locator("#clock")).to_contain_text("frame 29")
    assert page.is_visible("#sketch") and "boxes only" in page.inner_text("#no-video")


def test_a_collision_is_on_the_map_the_timeline_and_a_card(page, crash_url):
    page.goto(crash_url)
    assert "Collision with a tree" in page.inner_text("#collision")
    assert page.get_attribute("#map-collision", "transform").startswith("translate(1.0 -20.0)")
    assert page.get_attribute("#map-trees", "d") == "M1.0,-20.0h0M-6.0,-12.0h0"
    assert page.locator("#map .cover").count() == 1
    page.click("#collision")
    assert frame_of(page) == 39 and "Collision with a tree" in page.inner_text("#timeline")
    red, green, _, _ = page.evaluate("""() => {
        const canvas = document.querySelector("#timeline canvas");
        return [...canvas.getContext("2d").getImageData(Math.round(0.4 * canvas.width) + 1, 30, 1, 1).data];
    }""")
    assert red > 150 > green


def test_the_tables_keep_what_was_flown_apart_from_what_was_not(page, crash_url):
    page.goto(crash_url)
    assert cells(page, "follow.height_rmse_m") == ["0.25 m", ""]
    assert cells(page, "follow.following") == ["1.000", "0.400"]
    assert cells(page, "occlusion.unreported") == ["0.000", ""]
    assert cells(page, "occlusion.not_flown") == ["", "0.600"]
    assert "1.000 as flown" in page.inner_text("#verdict")
    assert cells(page, "follow.first_loss_s") == ["None", "4.0 s"]


@pytest.mark.parametrize(("version", "shown"), [(2, ["23.80 m"]), (1, ["23.80 m", "10.00 m"])])
def test_a_large_error_is_given_as_flown_also_where_the_stored_score_was_capped(page, make_run, version, shown):
    far = [(range(200), lambda row: {"target_north_m": row.north_m + 33.8})]
    page.goto(published(make_run(flight=far, format=version)))
    assert cells(page, "follow.range_rmse_m") == shown
    assert page.inner_text(".tiles [title='follow.range_rmse_m'] b") == "23.80 m"


def test_a_drone_that_never_stopped_following_has_no_first_loss(page, chase_url):
    page.goto(chase_url)
    assert page.inner_text("tr[title='follow.first_loss_s']").split("\t") == [
        "Time until following first stopped",
        "None",
    ]
    assert "the drone never stopped following" in page.inner_text("#losses")


def test_a_limit_that_acted_for_one_tick_between_frames_is_on_the_timeline(page, make_run):
    run = make_run(duration_s=1)
    run.flight["envelope"] = ["geofence" if tick == 3 else "" for tick in range(20)]
    page.set_content(run_page(run, score(run)))
    assert "Safety envelope not acting" in page.inner_text("#timeline")
    page.click("[data-step='1']")
    assert "Safety envelope geofence" in page.inner_text("#timeline")


def test_a_phone_shows_every_word_whole(phone, chase_url, crash_url, make_run, spoilt_text):
    for url in (published(make_run(end_s=0, status="failed")), crash_url, chase_url):
        phone.goto(url)
        for card in reversed(phone.locator(".loss").all()):  # so that it ends on the first loss
            card.tap()
        assert spoilt_text(phone) == []
    assert "now holds its position" in phone.inner_text("#timeline")


def test_a_finger_scrolls_over_the_timeline_and_seeks_only_by_a_tap_or_sideways(phone, chase_url):
    phone.goto(chase_url)
    touch = phone.context.new_cdp_session(phone)

    def swipe(right_px, down_px):
        phone.evaluate("document.querySelector('#timeline').scrollIntoView({block: 'center'})")
        box = phone.locator("#timeline").bounding_box()
        x, y = box["x"] + 0.305 * box["width"], box["y"] + 100
        for step in range(6 if right_px or down_px else 1):
            point = {"x": x + right_px * step / 5, "y": y + down_px * step / 5}
            touch.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return frame_of(phone)

    assert swipe(0, 0) == 30
    assert swipe(0.4 * phone.locator("#timeline").bounding_box()["width"], 5) == 70
    assert swipe(10, -120) == 70


def test_hills_add_contours_and_a_height_profile(make_run, page, chase_url):
    def climbing(row):
        return {"ground_down_m": -row.t_s, "target_down_m": -row.t_s - 1, "down_m": -row.t_s - 9}

    rims = [[[n, e, -up_m] for n, e in ((5 * up_m, -30), (70, -30), (70, 30), (5 * up_m, 30))] for up_m in (2, 4, 6)]
    page.goto(published(make_run(flight=[(range(200), climbing)], map={"contours": rims, "trees": [[[20, 1, -4]]]})))
    assert page.locator("#map-relief path").count() == 3
    assert page.get_attribute("#map-trees", "d") == "M1.0,-20.0h0"
    assert "in steps of 2 m" in page.inner_text("#player")
    assert "9.0 m, 1.0 m, 0.0 m" in page.inner_text("#timeline")
    page.goto(chase_url)
    assert "Height above home" not in page.inner_text("#timeline")


def test_the_plan_what_was_seen_the_stops_and_the_nearest_miss(page, make_run, expect, spoilt_text):
    near = {"clearance_m": 0.4, "nearest": "a tree", "envelope": "obstacle", "phase": "blocked"}
    run = make_run(flight=[(range(121, 122), near)], events=[{"t_s": 6.05, "text": "controller: blocked"}])
    log = SpaceLog(run.folder)
    for t_s in range(10):  # a trunk beside the drone, and the ground below it
        log.add(t_s, [(5 * t_s, 0, -8), (5 * t_s + 9, 1, -8)], [(5 * t_s, 2, -8.5), (5 * t_s, 0, 0)])
    log.close()
    page.goto(published(run))
    expect(page.locator("#miss")).to_contain_text("0.40 m from a tree")
    page.select_option("#map-zoom", "whole")
    page.click("#miss")
    expect(page.locator("#map-plan")).to_have_attribute("points", "0 -30 1 -39")
    expect(page.locator("#map-seen")).to_have_attribute("d", "M2 -30h0")
    assert page.get_attribute("#map-ever-seen", "d").count("M") == 10
    left, top, width, height = map(float, page.get_attribute("#map", "viewBox").split())
    assert (left + width / 2, top + height / 2) == pytest.approx((0, -30)) and width < 65
    for words in ("too near to an obstacle", "because it sees no safe way on", "Nearest miss: 0.40 m from a tree"):
        expect(page.locator("#timeline")).to_contain_text(words)
    assert "controller: blocked" not in page.inner_text("body") and spoilt_text(page) == []
