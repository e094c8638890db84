"""With no option and no change to the job, the report leads to the line of Python."""

import re
import shutil
from pathlib import Path

import pytest

from tests.cli.program import page_data
from tests.support import tools
from tests.support.tracing import MS, Job, on_private_network

pytestmark = [pytest.mark.torch, pytest.mark.slow, pytest.mark.timeout(1200)]

SCRIPT = Path(__file__).with_name("jobs") / "lines.py"
# Otherwise the watchdog pauses for a minute before it aborts.
ENV = {"OMP_NUM_THREADS": 1, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 100}
ENV["PYTHONPATH"] = tools.ROOT / "python"


def line(comment):
    lines = SCRIPT.read_text().splitlines()
    (number,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"# {comment}"))
    return f"lines.py:{number}"


def run(folder, fault, status, torch="pinned", **settings):
    torchrun = [tools.torch_venv(torch) / "bin/torchrun", "--nproc-per-node", 3, SCRIPT, fault]
    job = Job(folder, env=ENV, settings=settings)
    return job.run(*on_private_network(torchrun), status=status, timeout=540)


def finding_of(job, kind, ranks):
    (found,) = (it for it in job.report()["findings"] if (it["kind"], it["ranks"]) == (kind, ranks))
    return found


def places(finding):
    return {
        (place["moment"], *place["ranks"]): place["site"]
        for party in finding["parties"]
        for place in party["whereabouts"]
    }


def check_watchdogs_number(job, finding):
    (printed,) = set(re.findall(r"SeqNum=(\d+)", job.result.stderr))
    assert finding["watchdog_seq"] == int(printed)
    assert f"#{finding['seq']} is SeqNum={printed}." in finding["summary"]


@pytest.mark.parametrize("torch", ["pinned", "newest"])
def test_a_stuck_loader(tmp_path, torch):
    job = run(tmp_path, "stuck_loader", 1, torch)
    hang = finding_of(job, "hang", [1])
    assert places(hang)["call", 0, 2] == f"{line('backward')} in main"
    assert places(hang)["end", 1] == f"{line('next batch')} in load_batch"
    assert f"on communicator world (ranks 0-2), called at {line('backward')}" in hang["summary"]
    assert f"Rank 1 stalled at {line('next batch')} in load_batch." in hang["summary"]
    assert "py-spy" not in hang["advice"]

    # The CSV files have it too.
    assert job.cli("export", job.out, "--format", "ranks", "-o", tmp_path / "csv").returncode == 0
    shutil.rmtree(job.out)
    (tmp_path / "csv").rename(job.out)
    assert finding_of(job, "hang", [1])["parties"] == hang["parties"]


def test_a_lock_and_the_thread_that_holds_it(tmp_path):
    job = run(tmp_path, "lock", 1)
    hang = finding_of(job, "hang", [1])
    assert places(hang)["call", 0, 2] == f"{line('mean loss')} in log"
    assert places(hang)["end", 0, 2] == f"{line('item')} in log"
    assert places(hang)["end", 1] == f"{line('wants the lock')} in log"
    text = job.cli("report", job.out).stdout
    assert f"- Another thread: {line('holds the lock')} in upload_metrics, on rank 1" in text
    check_watchdogs_number(job, hang)


def test_an_extra_collective_that_looks_like_the_next(tmp_path):
    job = run(tmp_path, "extra_collective", 1)
    mismatch = finding_of(job, "mismatch", [0])
    assert places(mismatch) == {
        ("odd_call", 0): f"{line('extra collective')} in log",
        ("odd_call", 1): f"{line('mean loss')} in log",
        ("call", 0): f"{line('mean loss')} in log",
        ("call", 1, 2): f"{line('backward')} in main",
    }
    assert f"and rank 0 at {line('extra collective')} in log." in mismatch["summary"]
    drawn = {(box["is_blamed"], box["place"]) for box in page_data(job.out)["wait_chain"]}
    assert (True, f"called at {line('mean loss')} in log") in drawn
    assert (False, f"called at {line('backward')} in main") in drawn


def test_evaluation_on_rank_0_alone(tmp_path):
    job = run(tmp_path, "evaluation", 1)
    mismatch = finding_of(job, "mismatch", [0])
    assert f"(count 2, float32, sum) at {line('evaluation')} in evaluate" in mismatch["summary"]
    assert f"(count 68, float32, sum) at {line('backward')} in main" in mismatch["summary"]
    check_watchdogs_number(job, mismatch)


@pytest.mark.parametrize("torch", ["pinned", "newest"])
def test_uneven_inputs(tmp_path, torch):
    mismatch = finding_of(run(tmp_path, "uneven_inputs", 1, torch), "mismatch", [1])
    assert f"called Barrier at {line('last barrier')} in main" in mismatch["summary"]
    assert places(mismatch)["call", 0, 2] == f"{line('backward')} in main"


def test_a_slow_loader(tmp_path):
    job = run(tmp_path, "slow_loader", 0)
    straggler = finding_of(job, "straggler", [1])
    assert f"a step more in `load_batch` ({line('slow loader')})." in straggler["summary"]
    (place,) = straggler["parties"][0]["whereabouts"]
    assert f"Rank 1 is slow in `load_batch` ({line('slow loader')})" in job.report()["verdict"]
    assert job.cli("report", job.out).stdout.startswith("lines.py: 3 ranks")
    data = page_data(job.out)
    assert f"{line('backward')} in main" in {call["site"] for call in data["views"][1]["calls"]}
    assert place["spent_ns"] == pytest.approx(120 * MS, rel=0.3)
    assert place["stack"][0]["source"] == f"{SCRIPT.parent}/{line('slow loader')}"
    assert line("slow loader") not in str(job.report()["budget"]["idle"])

    sites = {row.site for row in job.calls if row.count == 68}
    assert f"{line('backward')} in main" in sites
    folded = job.cli("export", job.out, "--format", "folded", "-o", "-").stdout
    assert f";main ({line('backward')});backward (_tensor.py:" in folded


def test_marked_ranges_serve_without_stacks(tmp_path):
    straggler = finding_of(run(tmp_path, "marked_loader", 0, python=0), "straggler", [1])
    assert "a step more in range load/decode." in straggler["summary"]
    (place,) = straggler["parties"][0]["whereabouts"]
    assert place["spent_ns"] == pytest.approx(120 * MS, rel=0.3)


def test_periodic_logging(tmp_path):
    straggler = finding_of(run(tmp_path, "periodic_logging", 0), "straggler", [0])
    assert f"more each time in `log` ({line('periodic logging')})." in straggler["summary"]
    (place,) = straggler["parties"][0]["whereabouts"]
    assert place["spent_ns"] == pytest.approx(400 * MS, rel=0.3)


def test_a_loader_that_is_slow_on_all_ranks(tmp_path):
    longest = run(tmp_path, "all_load_slowly", 0).report()["budget"]["idle"][0]
    assert (longest["site"], longest["ranks"]) == (
        f"{line('slow loader')} in load_batch",
        [0, 1, 2],
    )
    assert longest["spent_ns"] == pytest.approx(120 * MS, rel=0.3)


def test_a_host_that_waits_in_a_copy_or_works_beside_its_gpu_does_not_leave_it_idle(tmp_path):
    assert run(tmp_path, "busy_gpus", 0).report()["budget"]["idle"] == []


def test_a_slow_gpu_is_not_put_down_to_the_line_that_waits_for_it(tmp_path):
    straggler = finding_of(run(tmp_path, "slow_gpu", 0), "straggler", [0])
    assert (straggler["cause"], places(straggler)) == ("gpu_busy", {})


def test_one_long_pause(tmp_path):
    incident = finding_of(run(tmp_path, "checkpoint", 0), "incident", [2])
    assert f"more in `log` ({line('checkpoint')}) than in a usual step." in incident["summary"]
