"""The HTML report, in headless Chromium."""

import re
import shutil
from pathlib import Path

import pytest

from harnesscheck._reporting.as_html import as_html
from harnesscheck._reporting.saved import save_scenarios
from tests.adoption.support import NAIVE, hostile_report, report_of

pytestmark = pytest.mark.slow
RACE = "[id='dispatch.key-collapses']"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    report_of(NAIVE), hostile_report()  # cached now, as Playwright keeps an event loop running
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=next(found, None) or pytest.skip("needs Chromium on PATH")
        )


@pytest.fixture
def show(browser):
    """Opens a report. It may log no error, and ask for nothing but itself."""
    troubles = []

    def open_page(report, **options):
        file = Path("report.html").resolve()
        files = save_scenarios(report, Path("out"), ["adapter.py:target"])
        file.write_text(as_html(report, files, strict=False), "utf-8")
        page = browser.new_page(**options)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda r: r.url == file.as_uri() or troubles.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    assert troubles == []


def visible(page):
    return page.locator("main > details:visible > summary code").all_inner_texts()


def test_a_violation_has_a_lane_for_each_call_and_points_at_its_moment(show):
    race = show(report_of(NAIVE)).locator(RACE)
    assert race.locator(".lane").all_inner_texts() == ["call #1", "call #2", "call #3"]
    assert set(race.locator(".bar").all_inner_texts()) == {"queued", "attempt"}
    assert "starts" in race.locator("li.offending").inner_text()
    pointer, dot = (race.locator(s).bounding_box() for s in (".pointer", ".chart .dot.offending"))
    assert pointer["x"] < dot["x"] < pointer["x"] + pointer["width"]
    assert pointer["y"] < dot["y"] < pointer["y"] + pointer["height"]
    assert "Reserve the key" in race.inner_text()
    assert "harnesscheck replay out/dispatch.key-collapses.json" in race.inner_text()


def test_the_filter_goes_by_word_and_by_verdict(show):
    page = show(report_of(NAIVE))
    page.fill("input[type=search]", "KEY-collapses must")
    assert visible(page) == ["dispatch.key-collapses", "dispatch.success-is-final"]  # it names it
    page.uncheck("input[value=inconclusive]")
    assert visible(page) == ["dispatch.key-collapses"]
    page.uncheck("input[value=violated]")
    assert visible(page) == [] and page.is_visible("#none")
    page.click(".squares a[href='#dispatch.backs-off']")
    assert visible(page) == ["dispatch.backs-off"]


def test_a_targets_markup_is_shown_and_not_run(show):
    page = show(hostile_report())
    assert page.locator("img").count() == 0 and page.title().startswith("harnesscheck: <img")
    assert "<img src=x" in page.locator("li.offending").first.inner_text()


def test_it_fits_a_phone(show):
    page = show(report_of(NAIVE), viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def luminance(colour):
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


COLOURS = """elements => elements.map(element => {
    let back = element;
    while (getComputedStyle(back).backgroundColor === "rgba(0, 0, 0, 0)") back = back.parentElement;
    return [getComputedStyle(element).color, getComputedStyle(back).backgroundColor];
})"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, scheme):
    page = show(report_of(NAIVE), color_scheme=scheme)
    pairs = page.eval_on_selector_all("body, body :not(input, script, :empty)", COLOURS)
    assert (luminance(pairs[0][1]) < 0.5) == (scheme == "dark")
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
