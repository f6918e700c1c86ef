import functools

import cv2
import numpy as np
import pytest

from harness.cameras import encode_clip
from harness.web import PATIENCE_S, chromium

DEVICES = {
    "desktop": {"viewport": {"width": 1100, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 780}, "is_mobile": True, "has_touch": True},
}


@pytest.fixture(scope="session")
def clip():
    """A block that crosses a textured ground from left to right, every four seconds."""
    grain = np.random.default_rng(1).integers(70, 130, (36, 64, 3), np.uint8)
    ground = cv2.resize(grain, (640, 360), interpolation=cv2.INTER_NEAREST)
    images = [
        cv2.rectangle(ground.copy(), (left, 150), (left + 50, 250), (235, 235, 235), -1)
        for left in range(-200, 800, 25)
    ]
    return encode_clip(images)


@pytest.fixture(scope="module")
def tab_of():
    """One tab for each device, since opening one costs more than most tests do."""
    with chromium() as browser:

        @functools.cache
        def tab_of(device):
            tab = browser.new_page(reduced_motion="reduce", **DEVICES[device])
            tab.set_default_timeout(PATIENCE_S * 1000)
            return tab

        yield tab_of


@pytest.fixture
def open_page(tab_of):
    """Loads the page afresh. A script error, or whatever the security policy blocks, fails."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_S * 1000)
    tabs, errors = [], []

    def open_page(url, device="desktop"):
        tabs.append(tab := tab_of(device))
        tab.context.clear_cookies()
        tab.on("pageerror", errors.append)
        tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        tab.goto(url)
        return tab

    yield open_page
    for tab in tabs:
        tab.goto("about:blank")
    assert errors == []
