"""Every text of the page has a translation in each language, with the same slots."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

import edgeinspect.web

STATIC = Path(edgeinspect.web.__file__).with_name("static")
SAME_EVERYWHERE = {"edgeinspect", "ms", "p99", "This page needs JavaScript."}


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_data(self, data):
        self.found += map(str.strip, data.splitlines())

    def handle_starttag(self, tag, attributes):
        self.found += [value for name, value in attributes if name in ("aria-label", "placeholder", "alt")]


def english_texts():
    scripts = "".join(path.read_text("utf-8") for path in STATIC.glob("js/*.js"))
    found = Texts((STATIC / "index.html").read_text("utf-8")).found + re.findall(r'\bt\("([^"]+)"', scripts)
    return {text for text in found if re.search("[A-Za-z]", text)} - SAME_EVERYWHERE


@pytest.mark.parametrize("language", ["de", "es", "tr", "zh"])
def test_a_language_has_every_text_and_no_other(language):
    texts = json.loads((STATIC / f"lang/{language}.json").read_text("utf-8"))
    assert texts.keys() == english_texts()
    for english, translated in texts.items():
        assert translated and set(re.findall(r"{\w+}", translated)) == set(re.findall(r"{\w+}", english)), english
