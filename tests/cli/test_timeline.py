"""The page's timeline of a step, and its drawing of a hang."""

import subprocess

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from tests.analysis.sketched_job import EPOCH, SketchedJob
from tests.cli.made_up import MS, SECOND, Job
from tests.cli.program import blame, report_json
from tests.support import tools
from tests.support.tracing import wait_until

pytestmark = pytest.mark.browser

# Within a row: its compute, the line of the critical path, and its overlapped communication.
COMPUTE, PATH, OVERLAP = 0.55, 0.09, 0.82


def colours(page, milliseconds, row, lane=COMPUTE):
    return [page.colour_at("timeline", ms * MS, row + lane) for ms in milliseconds]


def window(page):
    return [page.of_chart("timeline", f"scales.x.{end}") / MS for end in ("min", "max")]


def ranks_shown(page):
    return page.of_chart("timeline", "scales.y.ticks.map((tick) => tick.label)")


def test_a_stragglers_step(open_report, tmp_path):
    # All work for 30 ms, rank 2 for 20 more, and then data moves for 3.
    page = open_report(Job(straggler=2).write(tmp_path))
    assert ranks_shown(page) == [0, 1, 2, 3]
    assert colours(page, (15, 45, 51.5), 0) == ["work", "wait", "transfer"]
    assert colours(page, (15, 45, 51.5), 2) == ["work", "work", "transfer"]
    on_path = [colours(page, (15, 45), row, PATH) == ["path"] * 2 for row in range(4)]
    assert on_path == [False, False, True, False]

    lines = page.tooltip_at("timeline", 45 * MS, 1 + COMPUTE).splitlines()
    assert lines[0].startswith("AllReduce #")
    assert lines[0].endswith(", 64 MiB, on world")
    assert lines[1:3] == ["rank 1 waited 20 ms for rank 2, the last", "transfer: 3 ms"]
    work = page.tooltip_at("timeline", 45 * MS, 2 + COMPUTE)
    assert work == "rank 2 on node1: 50.1 ms of its own work\non the critical path"


def test_the_critical_path_moves_to_each_last_rank(open_report, tmp_path):
    job = SketchedJob(tmp_path, 3)
    for step in range(20):
        for slowest in (2, 0, 1):
            for rank in job.world:
                job.work(rank, (20 if rank == slowest else 10) * MS)
            job.meet(job.world, cells_of=lambda _, step=step: {"step": step})
    job.report()
    page = open_report(tmp_path)
    for milliseconds, slowest in [(10, 2), (30, 0), (50, 1)]:
        lines = [colours(page, [milliseconds], row, PATH) for row in range(3)]
        assert [line == ["path"] for line in lines] == [row == slowest for row in range(3)]


def test_zoom_and_pan(open_report, tmp_path):
    page = open_report(Job(straggler=2).write(tmp_path))
    whole = window(page)
    assert whole == pytest.approx([0, 53.1], abs=0.1)
    page.pointer_at("timeline", 40 * MS, 1.5).double_click().perform()
    assert window(page) == pytest.approx([30, 43.3], abs=0.2)

    tenth = page.of_chart("timeline", "chartArea.width") / 10
    page.pointer_at("timeline", 40 * MS, 1.5).click_and_hold().move_by_offset(
        -tenth, 0
    ).release().perform()
    assert window(page) == pytest.approx([31.3, 44.6], abs=0.2)

    page.one("#timeline .zoom:last-child").click()
    assert window(page) == whole
    # The wheel scrolls the page, until the timeline has been clicked.
    origin = ScrollOrigin.from_element(page.one("#timeline canvas"))
    ActionChains(page.driver).scroll_from_origin(origin, 0, -1).perform()
    assert window(page) == whole
    page.pointer_at("timeline", 40 * MS, 1.5).click().perform()
    assert "for rank 2, the last" in page.one(".picked").text
    ActionChains(page.driver).scroll_from_origin(origin, 0, -350).perform()
    wait_until(lambda: window(page) != whole, "the zoom")
    start, end = window(page)
    assert end - start == pytest.approx(whole[1] / 2, rel=0.05)


def test_clicking_a_finding_goes_to_its_step(open_report, tmp_path):
    job = SketchedJob(tmp_path, 4)
    for rank, pause in [(1, 300 * MS), (3, 200 * MS)]:
        job.train(30)
        job.work(rank, pause)
    job.train(30)
    assert blame(job.report()) == [("incident", [1]), ("incident", [3])]
    page = open_report(tmp_path)
    for finding, rank, length in [(1, 3, 230), (0, 1, 330)]:
        page.all(".finding p")[finding].click()
        assert page.is_in_view("#timeline")
        assert window(page)[1] == pytest.approx(length, abs=1)
        rows = [colours(page, [length - 20], row) for row in range(4)]
        assert rows == [["work" if row == rank else "wait"] for row in range(4)]
    page.one("#timeline button").click()
    assert window(page)[1] == pytest.approx(30, abs=1)


def test_overlapped_communication_is_below_the_work(open_report, tmp_path):
    job = SketchedJob(tmp_path, 2)
    for step in range(20):
        # It runs from 10 to 30 ms, and compute gets to waiting for it at 25.
        start, end = (SECOND + (30 * step + ms) * MS for ms in (10, 30))
        waits = {"fork_ns": EPOCH + start, "join_ns": EPOCH + end - 5 * MS, "exposed_ns": 5 * MS}
        waits |= {"fork_call_ns": EPOCH + start - MS, "join_call_ns": EPOCH + start + MS}
        for rank in job.world:
            job.call(job.world, rank, start, end, joined_by="stream", **waits)
    job.now = [end] * 2
    job.report()
    page = open_report(tmp_path)
    assert colours(page, (5, 20, 28), 1) == ["work", "work", "transfer"]
    assert colours(page, (7, 21, 28), 1, OVERLAP) == [None, "overlap", None]
    assert "compute stood still for 5 ms" in page.tooltip_at("timeline", 20 * MS, 1 + OVERLAP)


def test_a_large_job_shows_the_ranks_that_matter(open_report, tmp_path):
    write = [tools.build_dir() / "bin/write-job", tmp_path / "in", "tensor", "512", "1024"]
    slow = int(subprocess.run(write, check=True, capture_output=True, text=True).stdout)
    page = open_report(tmp_path / "in")
    ranks = [rank for rank in ranks_shown(page) if rank != "others"]
    assert len(ranks) == 64
    assert set(range(slow - slow % 8, slow - slow % 8 + 8)) < set(ranks)
    assert {rank // 128 for rank in ranks} == {0, 1, 2, 3}
    assert "64 of 512 ranks" in page.one(".scope").text


def chain_of(page):
    """Each box's ranks, from the top row down."""
    return [
        [box.find_element("tag name", "strong").text for box in row.find_elements("xpath", "*")]
        for row in page.all(".chain > div")
    ]


def test_a_hang_is_drawn_from_its_origin_down(open_report, tmp_path):
    pair, rest = [0, 1], [1, 2, 3]
    job = SketchedJob(tmp_path, 4, pair, rest)
    due = job.train(20, rest)
    job.call(pair, 1, due, status="running")
    job.wait_in_next(due, absent=[0, 1], comm=rest)
    assert blame(job.report(due + 60 * SECOND)) == [("hang", [0])]
    page = open_report(tmp_path)
    page.one(".finding a").click()
    assert page.is_in_view("#hang")
    assert chain_of(page) == [["Rank 0 on node0"], ["Rank 1 on node0"], ["Ranks 2 and 3"]]
    assert page.count(".chain .arrow") == 2
    assert page.one(".group.blamed").text.startswith("Rank 0 on node0\nnever made the call")
    assert "waited 60 s in AllReduce #20" in page.all(".group")[2].text


def test_a_deadlock_is_drawn_as_a_cycle(open_report, tmp_path):
    job = SketchedJob(tmp_path, 2)
    due = job.train(20)
    for rank in job.world:
        job.call(job.world, rank, due, status="running", op="Recv", peer=1 - rank)
    job.report(due + 60 * SECOND)
    page = open_report(tmp_path)
    assert chain_of(page) == [["Rank 0 on node0"], ["Rank 1 on node0"]]
    assert page.count(".chain .arrow") == 2


def test_a_wide_hang_is_drawn_in_few_boxes(open_report, tmp_path):
    across = [list(range(first, first + 8)) for first in range(0, 128, 8)]
    down = [list(range(first, 128, 8)) for first in range(8)]
    job = SketchedJob(tmp_path, 128, *across, *down)
    for comm in (across + down) * 5:
        job.meet(comm)
    due = max(job.now) + MS
    for rank in set(job.world) - {21}:
        job.call(across[2] if rank in across[2] else down[rank % 8], rank, due, status="running")
    job.report(due + 60 * SECOND)
    assert blame(report_json(tmp_path)) == [("hang", [21])]
    page = open_report(tmp_path)
    expected = [["Rank 21 on node2"], ["Ranks 16-20, 22 and 23", "15 ranks"], ["105 ranks"]]
    assert [sorted(row) for row in chain_of(page)] == [sorted(row) for row in expected]
    assert "7 operations" in page.all(".group")[-1].text
