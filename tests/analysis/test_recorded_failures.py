"""Files of jobs that failed on the simulated GPU, most under real PyTorch.

They hold no exit status, and only one heartbeat a second, as older journals do.
"""

from pathlib import Path

import pytest

from tests.cli.program import blame, nccltap, report_json

RECORDED = Path(__file__).with_name("recorded")


def verdicts(report):
    return [(found["kind"], found["cause"], found["ranks"]) for found in report["findings"]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # Rank 1 raised an exception, and torchrun ended the others within a second.
        ("crash", [("hang", "exited", [1])]),
        # Both ranks send first, and the watchdog ended the job after 10 s.
        ("short-timeout", [("hang", "deadlock", [0, 1])]),
        # Rank 0 evaluates through the DDP wrapper, while rank 1 is rightly in a barrier.
        ("two-ranks", [("mismatch", "op", []), ("hang", "op", [])]),
        ("one-call-too-many", [("hang", "extra_call", [0])]),
        # After a restart, ranks 1 and 2 read the first attempt's id.
        ("stale-id", [("hang", "different_ids", [1, 2])]),
    ],
)
def test_a_failure_is_found_with_no_option(name, expected):
    report = report_json(RECORDED / name, "--check", status=1)
    failures = [found for found in verdicts(report) if found[0] in ("hang", "mismatch", "error")]
    assert failures == expected
    assert "py-spy" not in str(report["findings"])


def test_the_verdict_tells_of_the_attempt_before():
    verdict = report_json(RECORDED / "stale-id")["verdict"]
    assert "The attempt before failed because of rank 1." in verdict
    earlier = verdict.removesuffix(".").split("--run ")[1]
    assert ("hang", "exited", [1]) in verdicts(report_json(RECORDED / "stale-id", "--run", earlier))


def test_without_the_attempt_before_nothing_shows_which_id_is_stale():
    second = sorted((RECORDED / "stale-id").glob("*.pid506*"))
    assert verdicts(report_json(*second)) == [("hang", "different_ids", [])]


@pytest.mark.parametrize("stall", [2, 30])
def test_holes_in_seq_are_missing_rows(stall):
    report = report_json(RECORDED / "filtered-csv", "--stall", stall)
    assert blame(report) == [("hang", [])]
    assert "Rows are missing from the record of ranks 0-3" in report["verdict"]
    assert "has rows missing" in report["findings"][0]["summary"]


def test_a_warm_up_is_not_taken_for_the_run():
    report = report_json(RECORDED / "graph-hang")
    assert report["verdict"].startswith("Most of the run was not seen")
    assert blame(report) == []


@pytest.mark.parametrize("name", ["batch-script", "no-world"])
def test_workers_that_took_one_rank_get_one_each(name, tmp_path):
    report = report_json(RECORDED / name)
    assert [(rank["rank"], rank["device"]) for rank in report["ranks"]] == [
        (gpu, gpu) for gpu in range(4)
    ]
    assert report["coverage"]["ranks_expected"] == 4
    assert blame(report) == [("straggler", [3])]

    # A merged file has the new numbers, and beside the originals it counts once.
    nccltap("export", RECORDED / name, "--format", "csv", "-o", tmp_path / "all.csv")
    assert report_json(tmp_path)["ranks"] == report["ranks"]
    assert report_json(tmp_path, RECORDED / name)["ranks"] == report["ranks"]
