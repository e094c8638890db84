"""The HTML report's opening, charts and tables."""

from pathlib import Path

import pytest
from selenium.webdriver.common.by import By

from tests.analysis.sketched_job import SketchedJob
from tests.cli import made_up, ranged_job
from tests.cli.made_up import MS, SECOND, Job
from tests.cli.program import report_json
from tests.support import tools
from tests.support.tracing import wait_until

pytestmark = pytest.mark.browser

RECORDED = Path(__file__).parents[1] / "analysis/recorded"


def test_it_opens_with_the_verdict_and_the_budget(open_report, tmp_path: Path) -> None:
    page = open_report(Job(straggler=2).write(tmp_path))
    report = report_json(tmp_path)
    assert made_up.GPU in page.one("h1").text
    assert page.one(".verdict").text == report["verdict"]
    assert page.one(".finding.straggler p").text == report["findings"][0]["summary"]
    assert page.is_in_view(".bar")
    widths = [part.rect["width"] / page.one(".bar").rect["width"] for part in page.all(".bar div")]
    assert widths == pytest.approx([35 / 53, 15 / 53, 3 / 53], abs=0.01)


def test_the_charts_show_a_straggler(open_report, tmp_path: Path) -> None:
    page = open_report(Job(straggler=2, pairs=True).write(tmp_path))
    opacities = [page.pixel_at("lateness-chart", SECOND, rank + 0.5)[3] for rank in range(4)]
    assert [opacity > 10 for opacity in opacities] == [False, False, True, False]
    assert page.tooltip_at("lateness-chart", SECOND, 2.5).endswith("\n10 ms late on average")
    assert page.tooltip_at("matrix-chart", 3.5, 2.5) == "rank 2 to rank 3\n40 MiB"

    stack = [page.colour_at("steps-chart", 8, ms * MS) for ms in (15, 42, 52)]
    assert stack == ["work", "wait", "transfer"]
    lines = page.tooltip_at("steps-chart", 8, 15 * MS).splitlines()
    assert (lines[0].split(": ")[1], lines[2]) == ("53.3 ms", "waiting for ranks: 15 ms")

    # 64 MiB in 3 ms, or in 18 ms with the mean wait, times AllReduce's factor of 1.5.
    assert "64 MiB\n33.6 GB/s" in page.tooltip_at("bandwidth-chart", 26, 33.6)
    page.one("#bandwidth-chart label:last-child").click()
    assert "64 MiB\n5.59 GB/s" in page.tooltip_at("bandwidth-chart", 26, 5.59)


def test_a_pause_keeps_its_proportions_in_the_chart(open_report, tmp_path: Path) -> None:
    job = SketchedJob(tmp_path, 4)
    job.train(20)
    job.work(1, SECOND)
    job.train(20)
    series = job.report()["budget"]["series"]
    bar = max(range(len(series)), key=lambda index: series[index]["step_ns"])
    page = open_report(tmp_path)
    # Three of four ranks wait, and the bar ends at five usual steps.
    assert [page.colour_at("steps-chart", bar, ms * MS) for ms in (30, 50)] == ["work", "wait"]


def test_no_chart_is_empty(open_report, tmp_path: Path) -> None:
    assert open_report(Job().write(tmp_path / "in")).charts() == ["timeline", "steps-chart"]
    dumps = tools.shared_data() / "flight-recorder/lock_gil_1st"
    assert open_report(dumps).charts() == ["hang", "matrix-chart"]


def test_lateness_without_a_culprit_is_not_red(open_report) -> None:
    page = open_report(RECORDED / "ddp-uneven")
    times = [tenth * SECOND / 10 for tenth in range(20, 100, 7)]
    cells = [page.pixel_at("lateness-chart", ns, rank + 0.5) for ns in times for rank in range(4)]
    shaded = [(red, blue, opacity) for red, _, blue, opacity in cells if opacity > 20]
    assert shaded
    assert all(red < blue and opacity < 200 for red, blue, opacity in shaded)


def test_light_and_dark(open_report, tmp_path: Path) -> None:
    page = open_report(Job().write(tmp_path))

    def brightness() -> tuple[int, int]:
        background = page.one("body").value_of_css_property("background-color")
        return int(background.split(",")[1]), page.pixel_at("steps-chart", 8, 15 * MS)[1]

    assert min(brightness()) > 200
    page.set_scheme("dark")
    wait_until(lambda: max(brightness()) < 100, "the dark scheme")


def test_tables_sort_by_value(open_report, tmp_path: Path) -> None:
    page = open_report(Job(ranks=2, pairs=True).write(tmp_path))
    size = page.one("#operations th:nth-child(3) button")
    size.click()
    assert page.column("operations", 3) == ["64 MiB", "1 MiB", "1 MiB", "4 KiB"]
    size.click()
    assert page.column("operations", 3) == ["4 KiB", "1 MiB", "1 MiB", "64 MiB"]
    page.one("#operations th:nth-child(2) button").click()
    assert page.column("operations", 2) == ["AllReduce", "AllReduce", "Recv", "Send"]


def test_a_large_job(open_report, tmp_path: Path) -> None:
    job = Job(ranks=512, steps=16, ranks_per_host=8, straggler=333, pairs=True)
    page = open_report(job.write(tmp_path))
    assert page.file.stat().st_size < 2_000_000
    assert page.tooltip_at("lateness-chart", SECOND / 2, 333).startswith("ranks 332-333")
    assert page.pixel_at("lateness-chart", SECOND / 2, 333)[3] > 100
    assert page.column("ranks", 1)[0] == "333"

    assert page.count("#ranks tbody tr") == 16
    page.one("#ranks .controls button").click()
    assert page.count("#ranks tbody tr") == 64
    page.one("#ranks input").send_keys("node63")
    assert sorted(page.column("ranks", 1)) == [str(rank) for rank in range(504, 512)]


def test_names_stay_text(open_report, tmp_path: Path) -> None:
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
    assert name in page.tooltip_at("timeline", 40 * MS, 0.4)


def test_the_flame_graph_zooms(open_report, tmp_path: Path) -> None:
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
