"""The page of `check --report`, for a made-up cluster. No browser runs here."""

import json
import subprocess
from html.parser import HTMLParser

from harness import BUILD

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;<!--{job}"


class Page(HTMLParser):
    def __init__(self, *arguments):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(subprocess.check_output([BUILD / "bin/check-made-up", *arguments], text=True))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def rails(self):
        return json.loads(next(text for text in self.texts if text.startswith('[{"name"')))


def test_a_name_stays_text_wherever_it_appears():
    plain, hostile = Page("20", "1", "html"), Page("20", "1", "html", HOSTILE)
    assert [tag for tag, _ in hostile.elements] == [tag for tag, _ in plain.elements]
    assert hostile.texts.count(HOSTILE) == plain.texts.count("n7") == 2
    titles = [attributes.get("title", "") for _, attributes in hostile.elements]
    assert sum(title.startswith(f"{HOSTILE} mlx5_") for title in titles) == 8
    assert f"{HOSTILE} mlx5_3:1" in hostile.rails()[3]["ports"]


def test_the_page_loads_nothing_and_maps_the_faulty_ports_pairs():
    page = Page("20", "1", "html")
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    rail = page.rails()[3]
    dead = rail["ports"].index("n7 mlx5_3:1")
    assert rail["faulty"][dead] and len(rail["reach"]) == 20 * 19 // 2
    assert all((value == -1) == (dead in (a, b)) for a, b, value in rail["reach"])
