"""The HTML report, open in headless Chromium with no network."""

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from tests.cli.program import nccltap
from tests.support import browser

# Where a chart has the point (x, y) of its axes, on its canvas and in the window.
LOCATE = """
const [canvas, x, y] = arguments;
const { scales } = Chart.getChart(canvas);
const [left, top] = [scales.x.getPixelForValue(x), scales.y.getPixelForValue(y)];
canvas.scrollIntoView();
scrollBy(0, canvas.getBoundingClientRect().top + top - innerHeight / 2);
const box = canvas.getBoundingClientRect();
return [left, top, box.left + left, box.top + top].map(Math.round);
"""
# Read from a copy, since Chromium warns of reading a canvas that is being drawn on.
PIXEL = """
const [canvas, left, top] = arguments;
const pen = new OffscreenCanvas(1, 1).getContext("2d");
pen.drawImage(canvas, -left, -top);
return [...pen.getImageData(0, 0, 1, 1).data];
"""


class Page:
    def __init__(self, driver, file):
        self.driver = driver
        self.file = file
        driver.get(file.as_uri())

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def count(self, selector):
        return len(self.all(selector))

    def charts(self):
        return [section.get_attribute("id") for section in self.all(".chart:not([hidden])")]

    def column(self, table, number):
        script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.innerText)"
        return self.driver.execute_script(script, f"#{table} td:nth-child({number})")

    def is_in_view(self, selector):
        top = self.driver.execute_script(
            "return arguments[0].getBoundingClientRect().top / innerHeight", self.one(selector)
        )
        return -0.01 < top < 0.5

    def tooltip(self, selector):
        shape = self.one(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", shape)
        ActionChains(self.driver, duration=0).move_to_element(shape).perform()
        return self.one("#tooltip").text

    def of_chart(self, chart, expression):
        script = f"return Chart.getChart(arguments[0]).{expression}"
        return self.driver.execute_script(script, self.one(f"#{chart} canvas"))

    def pointer_at(self, chart, x, y):
        """Actions that begin with a move to that point of the chart's axes."""
        *_, left, top = self.driver.execute_script(LOCATE, self.one(f"#{chart} canvas"), x, y)
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(left, top)
        actions.w3c_actions.key_action.pause()
        return actions

    def tooltip_at(self, chart, x, y):
        self.pointer_at(chart, x, y).perform()
        return self.one("#tooltip").text

    def pixel_at(self, chart, x, y):
        """Red, green, blue and opacity."""
        canvas = self.one(f"#{chart} canvas")
        left, top, *_ = self.driver.execute_script(LOCATE, canvas, x, y)
        return self.driver.execute_script(PIXEL, canvas, left, top)

    def colour_at(self, chart, x, y):
        """By its name in the style sheet."""
        *colour, opacity = self.pixel_at(chart, x, y)
        names = ["work", "wait", "transfer", "overlap", "unsplit", "path", "bad"]
        values = self.driver.execute_script("return arguments[0].map(themeColour)", names)
        known = dict(zip(values, names, strict=True))
        return known.get(f"#{bytes(colour).hex()}") if opacity else None

    def set_scheme(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="module")
def driver():
    with browser.chromium() as chromium:
        yield chromium


@pytest.fixture
def open_report(driver, tmp_path):
    """Afterwards the page must have logged nothing, and asked for nothing."""

    def open_page(run):
        nccltap("report", run, "--html", tmp_path / "report.html")
        return Page(driver, tmp_path / "report.html")

    yield open_page
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource').length") == 0
