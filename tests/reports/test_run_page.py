import json
import os
import shutil

import numpy as np
import pytest

from testbed.reports.publish import publish
from testbed.reports.video import VideoWriter

TEXT = "<script>document.title='ran'</script><!--\"'&"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The video's frame i is grey 2i, so its picture tells which frame the browser shows.
SHOWN_FRAME = """() => {
    const pen = document.createElement("canvas").getContext("2d");
    pen.drawImage(document.querySelector("video"), 0, 0);
    return pen.getImageData(5, 5, 1, 1).data[1] / 2;
}"""


@pytest.fixture
def troubled_run(make_run):
    return make_run(
        [(range(45, 50), {"visible_share": 0.0}), (range(50, 70), {"box_top": 10.0})],
        [(range(200), {"phase": TEXT})],
        name=TEXT,
        description=TEXT,
        cause=TEXT,
        command=["testbed", "run", TEXT],
        parts={"tracker": {"name": TEXT, TEXT: TEXT}},
        events=[{"t_s": 5.0, "text": TEXT}],
        stage_wall_s={TEXT: 1.0},
        checks={TEXT: {"min": 0}},
        map={"roads": [[[0, 0], [60, 0]]], "buildings": [[[0, 5], [9, 5], [9, 9]]]},
    )


def test_publishing_twice_gives_the_same_files_and_escapes_all_text(troubled_run):
    metrics = publish(troubled_run.folder)
    page = (troubled_run.folder / "report.html").read_bytes()
    assert json.loads((troubled_run.folder / "metrics.json").read_text()) == metrics == publish(troubled_run.folder)
    assert page == (troubled_run.folder / "report.html").read_bytes()
    assert b"<script>document" not in page and b"<!--" not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_the_page_works_in_a_browser(troubled_run, make_run):
    playwright = pytest.importorskip("playwright.sync_api")
    video = VideoWriter(troubled_run.folder / "chase.mp4", 10, 640, 480)
    for frame in range(100):
        video.add(np.full((480, 640, 3), 2 * frame, np.uint8), None, None, None)
    video.close()
    crashed, empty = make_run(end_s=4, status="collision"), make_run(end_s=0, status="failed")
    for run in (troubled_run, crashed, empty):
        publish(run.folder)

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*FLAGS, "--allow-file-access-from-files"],  # lets the test read the video's pixels
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
        page, problems = browser.new_page(offline=True), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        for run in (empty, crashed, troubled_run):
            page.goto((run.folder / "report.html").as_uri())
            for width in (360, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            if run is crashed:  # it plays without a video, and stops where the flight did
                page.select_option("#speed", "4")
                page.click("#play")
                playwright.expect(page.locator("#clock")).to_contain_text("frame 39")

        assert (page.inner_text("h1"), page.title()) == (TEXT, f"FAIL: {TEXT}")
        assert page.locator(".loss img").count() == 1 and "Occlusion" in page.inner_text(".loss")
        page.click(".loss")
        assert "box off the target: occlusion" in page.inner_text("#timeline")
        page.click("#timeline", position={"x": page.locator("#timeline").bounding_box()["width"] * 0.855, "y": 40})
        page.wait_for_function(f"Math.abs(({SHOWN_FRAME})() - 85) <= 1")
        assert page.inner_text("#clock") == "8.50 s · frame 85"
        assert page.get_attribute("#map-drone", "cy") == "-42.5"
        page.evaluate("document.querySelector('video').currentTime = 2.35")
        playwright.expect(page.locator("#clock")).to_contain_text("frame 23")
        browser.close()
    assert problems == []
