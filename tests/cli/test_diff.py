"""What changed between two runs."""

from pathlib import Path

import pytest

from tests.cli import made_up
from tests.cli.made_up import MS, Job
from tests.cli.program import nccltap, refusal, strict_json


def test_a_slower_network_and_the_setting_that_changed(tmp_path: Path) -> None:
    before = Job().write(tmp_path / "a")
    after = Job(number=2, transfer_ns=6 * MS, facts={"NCCL_ALGO": "Tree"}).write(tmp_path / "b")

    difference = strict_json(nccltap("diff", before, after, "--json").stdout)
    (change,) = [operation for operation in difference["operations"] if operation["notable"]]
    assert (change["op"], change["bytes"]) == ("AllReduce", made_up.LARGE_BYTES)
    assert change["ratio"] == pytest.approx(2, rel=0.01)
    assert change["after"]["transfer_mean_ns"] == pytest.approx(6 * MS, rel=0.01)
    assert difference["settings"] == [{"name": "NCCL_ALGO", "before": None, "after": "Tree"}]

    text = " ".join(nccltap("diff", before, after).stdout.split())
    assert made_up.GPU in text
    assert difference["summary"][0] in text
    assert "3 ms → 6 ms +100%" in text
    assert "NCCL_ALGO (not set) Tree" in text


def test_two_runs_of_one_folder(tmp_path: Path) -> None:
    Job(number=1).write(tmp_path)
    Job(number=2, straggler=2).write(tmp_path)

    done = nccltap("diff", tmp_path, tmp_path, "--run-a", 1, "--json")
    assert "Taking the newest" in done.stderr
    difference = strict_json(done.stdout)
    assert [finding["ranks"] for finding in difference["new_findings"]] == [[2]]
    assert difference["gone_findings"] == []
    backwards = nccltap("diff", tmp_path, tmp_path, "--run-a", 2, "--run-b", 1).stdout
    assert "Found only in A\n  - Straggler" in backwards


def test_a_side_without_calls_is_refused(tmp_path: Path) -> None:
    (tmp_path / "b").mkdir()
    assert "no NCCL call" in refusal("diff", Job(steps=2).write(tmp_path / "a"), tmp_path / "b")
