import os
import shutil

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",  # lets a test read the video's pixels
]
# Text that sticks out of the page, is cut by a box around it, or has a word split over two lines.
SPOILT_TEXT = """() => {
    const spoilt = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
    for (let text; (text = texts.nextNode()); ) {
        const owner = text.parentElement;
        if (!owner.checkVisibility() || owner.closest("pre, code")) continue;
        let right = document.documentElement.clientWidth;
        for (let box = owner; box; box = box.parentElement) {
            const cuts = getComputedStyle(box).overflowX !== "visible";
            if (cuts) right = Math.min(right, box.getBoundingClientRect().right);
        }
        for (const word of text.data.matchAll(/[\\w.]+/g)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const parts = [...range.getClientRects()];
            if (new Set(parts.map((part) => part.top)).size > 1 || parts[0]?.right > right + 1) spoilt.push(word[0]);
        }
    }
    return document.documentElement.scrollWidth > screen.width ? ["the page", ...spoilt] : spoilt;
}"""


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, no other test could start an asyncio loop."""
    if not shutil.which("chromium"):
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=FLAGS,
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )


def watched(browser, **device):
    """A page that fails its test if a script raises or anything is asked of another machine."""
    page, problems = browser.new_page(**device), []
    here = ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(here) or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def page(browser):
    yield from watched(browser, viewport={"width": 1280, "height": 800})


@pytest.fixture
def phone(browser):
    yield from watched(browser, viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True)


@pytest.fixture
def spoilt_text():
    return lambda page: page.evaluate(SPOILT_TEXT)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect
