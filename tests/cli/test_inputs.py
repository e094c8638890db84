"""From paths to one run: what is read, what is passed over, and what is refused."""

import gzip
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.made_up import Job, with_fact, write_csv
from tests.cli.program import blame, nccltap, refusal, report_json, report_words
from tests.support import tools


def test_files_are_found_at_any_depth_by_their_content(tmp_path: Path) -> None:
    job = Job()
    folder = job.write(tmp_path / "deep/down")
    job.file_of(folder, 0).rename(tmp_path / "no-suffix")
    packed = job.file_of(folder, 1)
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    (folder / "loop").symlink_to(tmp_path)
    (folder / "broken").symlink_to("nowhere")

    coverage = report_json(tmp_path)["coverage"]
    assert (coverage["ranks_found"], coverage["ops"]) == (4, job.ops)


def test_our_traces_and_unrelated_files_are_passed_over(tmp_path: Path) -> None:
    Job().write(tmp_path)
    expected = report_json(tmp_path)
    nccltap("export", tmp_path, "--format", "chrome", "-o", tmp_path / "all.trace.json")
    nccltap("report", tmp_path, "--html", tmp_path / "report.html")
    (tmp_path / "loss.csv").write_text("step,loss\n1,0.5\n")
    (tmp_path / "config.json").write_text('{"lr": 0.1}')
    (tmp_path / "results.tap").write_text("1..1\nok 1\n")
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    assert report_json(tmp_path) == expected


def test_a_named_file_that_cannot_be_used_is_an_error(tmp_path: Path) -> None:
    folder = Job().write(tmp_path / "run")
    nccltap("export", folder, "--format", "chrome", "-o", tmp_path / "all.trace.json")
    (tmp_path / "notes.txt").write_text("hello\n")
    (tmp_path / "empty.csv").touch()
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [
        ("all.trace.json", "for Perfetto"),
        ("notes.txt", "not a journal"),
        ("empty.csv", "empty"),
        ("pipe", "cannot be read twice"),
        ("absent", "No such file"),
    ]:
        message = refusal("report", folder, tmp_path / name)
        assert name in message
        assert cause in message


def test_a_spoilt_file_in_a_folder_costs_only_its_rank(tmp_path: Path) -> None:
    job = Job()
    job.write(tmp_path)
    rounded = [row | {"host_start_ns": "1.8E+18"} for row in job.rows()[2]]
    spoilt = write_csv(job.file_of(tmp_path, 2), rounded)

    report = report_json(tmp_path)
    assert report["coverage"]["missing_ranks"] == [2]
    assert report["findings"] == []
    (problem,) = report["unusable_files"]
    assert spoilt.name in problem
    assert "1.8E+18" in problem
    text = report_words(tmp_path)
    assert "3 of 4 ranks" in text
    assert "1.8E+18" in text
    assert "1.8E+18" in refusal("report", tmp_path, spoilt)


def test_input_without_a_call_is_never_healthy(tmp_path: Path) -> None:
    (tmp_path / "empty").mkdir()
    only_facts = [row for row in Job().rows()[0] if row["kind"] == "meta"]
    write_csv(tmp_path / "facts/rank0.csv", only_facts)
    for name in ["empty", "facts", "facts/rank0.csv", "never-made"]:
        message = refusal("report", tmp_path / name, "--json", "--check")
        assert "no NCCL call" in message
        for reason in ["statically", "Gloo", "LD_PRELOAD", "setuid", "RTLD_DEEPBIND", "LEVEL"]:
            assert reason in message


def test_a_process_counts_once_and_by_its_fullest_file(tmp_path: Path) -> None:
    job = Job()
    job.write(tmp_path / "b")
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    rows = job.rows()[0]
    write_csv(tmp_path / "a/rank0.tail.csv", with_fact(rows[:1] + rows[11:], "dropped", 10))
    nccltap("export", tmp_path / "b", "--format", "csv", "--step", 3, "-o", tmp_path / "a/cut.csv")

    report = report_json(tmp_path, tmp_path / "b", job.file_of(tmp_path / "c", 1))
    assert len(report["runs"]) == 1
    assert (report["coverage"]["ops"], report["coverage"]["dropped"]) == (job.ops, 0)


@pytest.mark.parametrize("name_of_copy", ["a", "run.bak", "z"])
@pytest.mark.parametrize("dropped", [0, 1])
def test_an_earlier_copy_is_passed_over(tmp_path: Path, name_of_copy: str, dropped: int) -> None:
    Job(steps=20, facts={"exited": "0"}).write(tmp_path / name_of_copy)
    job = Job(absent=2)
    folder = job.write(tmp_path / "run")
    write_csv(job.file_of(folder, 1), with_fact(job.rows()[1], "dropped", dropped))
    assert blame(report_json(tmp_path)) == [("hang", [2])]


def test_the_newest_run_is_taken_and_the_others_are_listed(tmp_path: Path) -> None:
    # The restart has the same host names and pids, as in a container.
    Job(number=9, straggler=1, facts={"job": "first"}).write(tmp_path)
    Job(number=10, straggler=2, facts={"job": "second"}).write(tmp_path)

    newest = report_json(tmp_path)
    assert (newest["run"], blame(newest)) == (2, [("straggler", [2])])
    assert [run["job"] for run in newest["runs"]] == ["first", "second"]
    assert "holds 2 runs. This is run 2" in report_words(tmp_path)
    for choice in ["1", "first"]:
        assert blame(report_json(tmp_path, "--run", choice)) == [("straggler", [1])]

    message = refusal("report", tmp_path, "--run", "3")
    assert "no run 3" in message
    assert "second" in message
    assert "holds 2 runs" in nccltap("export", tmp_path, "--format", "csv", "-o", "-").stderr


def test_more_ranks_than_open_files(tmp_path: Path) -> None:
    job = Job(ranks=300, steps=3, ranks_per_host=8)
    folder = job.write(tmp_path / "run")

    def allow_few_files() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))

    assert report_json(folder, preexec_fn=allow_few_files)["coverage"]["ops"] == job.ops
    out = tmp_path / "ranks"
    nccltap("export", folder, "--format", "ranks", "-o", out, preexec_fn=allow_few_files)
    assert len(list(out.glob("*/*.csv"))) == job.ranks


def test_two_million_calls_under_a_login_nodes_memory_limit(tmp_path: Path) -> None:
    write_job = [tools.build_dir() / "bin/write-job", tmp_path, "tensor", "64", "32000"]
    culprit = int(subprocess.check_output(write_job))

    def allow_little_memory() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (80 << 20, 80 << 20))

    report = report_json(tmp_path, preexec_fn=allow_little_memory)
    assert blame(report) == [("straggler", [culprit])]


def test_a_folder_of_nsight_profiles_points_to_correlate(tmp_path: Path) -> None:
    (tmp_path / "rank0.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report")
    assert "nccltap correlate" in refusal("report", tmp_path)


def test_real_flight_recorder_dumps() -> None:
    folder = tools.shared_data() / "flight-recorder/lock_gil_1st"
    report = report_json(folder, "--check", status=1)
    assert {rank for _, ranks in blame(report) for rank in ranks} == {9, 14}


def test_a_real_profiler_trace_of_one_rank_of_two() -> None:
    report = report_json(tools.shared_data() / "kineto/rank0-of-2.json.gz")
    assert (report["coverage"]["ranks_found"], report["coverage"]["ranks_expected"]) == (1, 2)
    calls = [(row["op"], row["calls"]) for row in report["operations"]]
    assert sum(count for op, count in calls if op == "AllReduce") == 15
    assert sum(count for op, count in calls if op == "Broadcast") == 6
