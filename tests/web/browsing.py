"""Opens the page in real Chromium."""

import threading
from contextlib import contextmanager

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1">'


@contextmanager
def opened(browser, url, width=1280, height=800, **options):
    """Fails if a script breaks, the security policy is breached, or anything is fetched from elsewhere."""
    page, problems = browser.new_page(viewport={"width": width, "height": height}, **options), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
    page.goto(url)
    try:
        yield page
    finally:
        page.close()
    assert not problems


@contextmanager
def beating(station):
    stop = threading.Event()

    def beat():
        while not stop.wait(0.1):
            station.beat()

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
