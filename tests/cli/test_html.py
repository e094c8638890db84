"""The HTML report, in headless Chromium with no network."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Chrome
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement

from tests.cli import made_up, ranged_job
from tests.cli.made_up import Job
from tests.cli.program import nccltap, report_json
from tests.support import browser, tools

pytestmark = pytest.mark.browser

# The darkness of each row of a heat map, read back from its image.
ROW_DARKNESS = """
const picture = new Image();
picture.src = arguments[0].getAttribute("href");
await picture.decode();
const canvas = new OffscreenCanvas(picture.width, picture.height);
const pen = canvas.getContext("2d", {willReadFrequently: true});
pen.drawImage(picture, 0, 0);
return Array.from({length: picture.height}, (_, row) =>
  pen.getImageData(0, row, picture.width, 1).data.reduce((sum, value) => sum + 255 - value, 0));
"""


class Page:
    def __init__(self, driver: Chrome, file: Path) -> None:
        self.driver = driver
        self.file = file
        driver.get(file.as_uri())

    def one(self, selector: str) -> WebElement:
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def count(self, selector: str) -> int:
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def column(self, table: str, number: int) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.innerText)"
        return self.driver.execute_script(script, f"#{table} td:nth-child({number})")

    def tooltip(self, selector: str, across: float = 0.5, down: float = 0.5) -> str:
        shape = self.one(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", shape)
        x = round((across - 0.5) * shape.rect["width"])
        y = round((down - 0.5) * shape.rect["height"])
        ActionChains(self.driver, duration=0).move_to_element_with_offset(shape, x, y).perform()
        return self.one("#tooltip").text

    def darkest_row(self) -> int:
        darkness = self.driver.execute_script(ROW_DARKNESS, self.one("#lateness-chart image"))
        return darkness.index(max(darkness))


OpenReport = Callable[[Path], Page]


@pytest.fixture(scope="module")
def driver() -> Iterator[Chrome]:
    with browser.chromium() as chromium:
        yield chromium


@pytest.fixture
def open_report(driver: Chrome, tmp_path: Path) -> Iterator[OpenReport]:
    """Afterwards the page must have logged nothing, and asked for nothing."""

    def open_page(run: Path) -> Page:
        nccltap("report", run, "--html", tmp_path / "report.html")
        return Page(driver, tmp_path / "report.html")

    yield open_page
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_verdict_and_the_charts_show_a_straggler(
    open_report: OpenReport, tmp_path: Path
) -> None:
    page = open_report(Job(straggler=2, pairs=True).write(tmp_path))
    report = report_json(tmp_path)
    assert made_up.GPU in page.one("h1").text
    assert page.one(".verdict").text == report["verdict"]
    assert page.one(".finding.straggler p").text == report["findings"][0]["summary"]

    assert page.darkest_row() == 2
    assert page.one("#lateness-chart .blamed").text.startswith("2")
    assert page.tooltip("#lateness-chart image", down=0.6).startswith("rank 2, at ")
    assert page.tooltip("#matrix-chart image", 0.9, 0.6) == "rank 2 to rank 3\n40 MiB"
    assert page.count("#steps-chart .step") == len(report["steps"]["series"])
    assert "53.3 ms" in page.tooltip("#steps-chart .step:nth-of-type(9)")

    # 64 MiB in 3 ms, or in 18 ms with the mean wait, times AllReduce's factor of 1.5.
    assert "64 MiB\n33.6 GB/s" in page.tooltip("#bandwidth-chart .dot")
    page.one("#bandwidth-chart label:last-child").click()
    assert "64 MiB\n5.59 GB/s" in page.tooltip("#bandwidth-chart .dot")


def test_tables_sort_by_value(open_report: OpenReport, tmp_path: Path) -> None:
    page = open_report(Job(ranks=2, pairs=True).write(tmp_path))
    size = page.one("#operations th:nth-child(3) button")
    size.click()
    assert page.column("operations", 3) == ["64 MiB", "1 MiB", "1 MiB", "4 KiB"]
    size.click()
    assert page.column("operations", 3) == ["4 KiB", "1 MiB", "1 MiB", "64 MiB"]
    page.one("#operations th:nth-child(2) button").click()
    assert page.column("operations", 2) == ["AllReduce", "AllReduce", "Recv", "Send"]


def test_a_large_job(open_report: OpenReport, tmp_path: Path) -> None:
    job = Job(ranks=512, steps=16, ranks_per_host=8, straggler=333, pairs=True)
    page = open_report(job.write(tmp_path))
    assert page.file.stat().st_size < 2_000_000
    assert page.darkest_row() == 333 // 2
    assert page.column("ranks", 1)[0] == "333"

    assert page.count("#ranks tbody tr") == 16
    page.one("#ranks .controls button").click()
    assert page.count("#ranks tbody tr") == 64
    page.one("#ranks input").send_keys("node63")
    assert sorted(page.column("ranks", 1)) == [str(rank) for rank in range(504, 512)]


def test_names_stay_text(open_report: OpenReport, tmp_path: Path) -> None:
    name = '</script><!--<i id="x">"&amp;{{data}}'
    facts = dict.fromkeys(["gpu", "program", "NCCL_ALGO"], name)
    job = Job(straggler=1, host_prefix=name, comm_name=name, facts=facts)
    for rank, rows in enumerate(job.rows()):
        renamed = [row | {"op": name} if row.get("bytes") == 4096 else row for row in rows]
        made_up.write_csv(job.file_of(tmp_path, rank), renamed)

    page = open_report(tmp_path)
    assert page.count("#x") == 0
    assert name in page.driver.title
    for place in ["h1", ".finding", "#ranks", "#operations", "#settings", "#communicators"]:
        assert name in page.one(place).text


def test_the_flame_graph_zooms(open_report: OpenReport, tmp_path: Path) -> None:
    name = '<i id="x">&amp;'
    ranged_job.sketch(tmp_path / "in", forward=name).report()
    page = open_report(tmp_path / "in")

    def widths(kind: str) -> dict[str, float]:
        whole = page.one(".flame .all").rect["width"]
        boxes = page.driver.find_elements(By.CSS_SELECTOR, f".flame .{kind}")
        return {box.text: round(box.rect["width"] / whole, 2) for box in boxes}

    assert page.count("#x") == 0
    assert widths("range") == {"train": 0.8, "backward": 0.6, name: 0.2}
    assert page.tooltip(".flame .range") == "train\nrange: 160 ms on the GPU, 80%"
    page.driver.find_element(By.XPATH, "//*[@class='flame']//button[.='backward']").click()
    assert widths("range") == {"train": 1, "backward": 1}
    assert widths("frame") == {"app+0x10": 1, "app+0x20": 1}
    page.one("#flame-chart input").click()
    assert page.count(".flame .frame") == 0
    assert len(widths("range")) == 3
    assert name in page.one("#ranges").text


def test_a_chart_without_data_says_why(open_report: OpenReport) -> None:
    page = open_report(tools.shared_data() / "flight-recorder/lock_gil_1st")
    assert page.count(".finding.hang") > 0
    assert "none can be compared" in page.one("#lateness-chart").text
