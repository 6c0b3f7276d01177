"""Starts `edgeinspect setup`, and does a user's gestures on its page."""

import re
import subprocess
import sys
from contextlib import contextmanager

from tests.web.browsing import expect


@contextmanager
def started(folder, *command):
    """Yields the page's address, and checks that the command then stops cleanly."""
    log = folder.parent / f"{folder.name}.log"
    folder.mkdir(exist_ok=True)
    with log.open("w") as output:
        arguments = [sys.executable, "-m", "edgeinspect", *(command or ["setup"]), "--port", "0"]
        process = subprocess.Popen(arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        while not (address := re.search(r"http://\S+?:\d+/", log.read_text())):
            try:
                process.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
            raise AssertionError(log.read_text())
        yield address[0]
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in log.read_text()


def step(page, name):
    page.locator(f'[data-step="{name}"]').click()
    expect(page.locator("#teach-step")).to_have_class(f"step-{name}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, name):
    button(page.locator("main"), name).click()
    page.locator("#question-yes").click()


def fill(page, name, value):
    with page.expect_response(re.compile("teach/settings")):
        page.locator(f'input[name="{name}"]').fill(str(value))
        page.keyboard.press("Tab")


def tally(page, kind):
    return page.locator(f".shelf.{kind} .tally b")


def press(page, kind):
    """Answers the picture on the screen with OK for `good`, or NG for `bad`."""
    before = int(tally(page, kind).inner_text())
    expect(page.locator("#teach-step .shot:not(.answered) img")).to_be_visible()
    button(page.locator("main"), "OK" if kind == "good" else "NG").click()
    expect(tally(page, kind)).to_have_text(str(before + 1))


def upload(page, kind, files, added=None):
    before = int(tally(page, kind).inner_text())
    page.locator(f".shelf.{kind} input").set_input_files(files)
    expect(tally(page, kind)).to_have_text(str(before + (len(files) if added is None else added)))


def drag(page, target, *points):
    """Drags a finger through points, which are in fractions of the target."""
    expect(target).to_be_visible()
    page.wait_for_function("() => [...document.querySelectorAll('.frame img')].every((each) => each.complete)")
    box, screen = target.bounding_box(), page.context.new_cdp_session(page)
    for index, (x, y) in enumerate(points):
        touch = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
        screen.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if index else "touchStart", "touchPoints": [touch]}
        )
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
