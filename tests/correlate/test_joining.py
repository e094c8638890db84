"""Each kernel finds its own operation, or none, and never another."""

import os
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from tests.cli.made_up import MS, SECOND, US, Job, read_csv
from tests.cli.program import nccltap, refusal, strict_json
from tests.correlate.profiles import (
    END_GAP_NS,
    NCCL_NAME,
    OVERLAP_NS,
    START_GAP_NS,
    Kernel,
    Profile,
    profile_of,
)

JOB = Job(straggler=2, skew_ns=7 * MS)
STEPS = range(10, 20)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return JOB.write(tmp_path_factory.mktemp("run"))


def correlate(*words):
    return strict_json(nccltap("correlate", "--json", *words).stdout)


def check_joined(result, profile):
    assert (result["matched"], result["unmatched"]) == (len(profile.of_nccl), 0)
    for line, kernel in zip(result["operations"], profile.of_nccl, strict=True):
        row = kernel.row
        is_large = row["seq"] % 2 == 0
        assert (line["rank"], line["id"], line["op"]) == (profile.rank, row["id"], "AllReduce")
        assert line["gpu_dur_ns"] == row["gpu_dur_ns"]
        assert line["kernel_dur_ns"] == row["gpu_dur_ns"] - START_GAP_NS - END_GAP_NS
        assert line["hidden_ns"] == (OVERLAP_NS if is_large else 0)
        assert line["exposed_ns"] == line["kernel_dur_ns"] - line["hidden_ns"]
        assert line["last_rank"] == JOB.straggler or not is_large


@pytest.mark.parametrize("ranges", ["json", "marks"])
@pytest.mark.parametrize("offset_ns", [0, -461 * MS])
def test_by_payload(run, tmp_path, ranges, offset_ns):
    profile = profile_of(JOB, 3, STEPS, offset_ns)
    result = correlate(run, "--with", profile.write_nsight(tmp_path / "a.sqlite", ranges))
    check_joined(result, profile)
    assert result["matched_by"]["payload"] == 20
    assert result["profiles"][0]["profile_offset_ns"] == -offset_ns


def test_a_profile_of_rccl(run, tmp_path):
    profile = profile_of(JOB, 3, STEPS, 0)
    path = profile.write_kineto(tmp_path / "rank3.json")
    text = path.read_text().replace(NCCL_NAME, "void rcclGenericKernel<1, false>(Storage)")
    text = text.replace("cuLaunchKernelEx", "hipExtLaunchKernel").replace(
        "cuda_driver", "cuda_runtime"
    )
    path.write_text('{"hip_runtime_version": 60443483,' + text[1:])
    check_joined(correlate(run, "--with", path), profile)


@pytest.mark.parametrize("offset_ns", [0, 461 * MS, -3600 * SECOND])
@pytest.mark.parametrize("tool", ["nsight", "kineto"])
def test_by_time_whatever_the_profilers_clock_says(run, tmp_path, tool, offset_ns):
    profile = profile_of(JOB, 1, STEPS, offset_ns)
    if tool == "nsight":
        file = profile.write_nsight(tmp_path / "a.sqlite", ranges=None)
    else:
        file = profile.write_kineto(tmp_path / "a.json")
    result = correlate(run, "--with", file)
    check_joined(result, profile)
    assert result["matched_by"]["time"] == 20
    assert result["profiles"][0]["profile_offset_ns"] == pytest.approx(-offset_ns, abs=5 * US)


def test_an_export_of_a_time_window_has_no_name_for_our_domain(run, tmp_path):
    profile = profile_of(JOB, 1, STEPS)
    file = profile.write_nsight(tmp_path / "a.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("delete from NVTX_EVENTS where eventType = 75")
    assert correlate(run, "--with", file)["matched_by"]["payload"] == 20


def test_a_launch_on_nccls_own_thread_belongs_to_the_call_before_it(run, tmp_path):
    profile = profile_of(JOB, JOB.straggler, STEPS)
    profile.launching_thread = 4242
    for kernel, following in pairwise(profile.of_nccl):
        kernel.launch_ns = kernel.row["launch_return_ns"] + US
        if kernel.row["seq"] % 2 == 0:
            kernel.launch_ns = following.row["host_start_ns"] - 5 * US
    check_joined(correlate(run, "--with", profile.write_nsight(tmp_path / "a.sqlite")), profile)


def test_a_description_without_a_value(run, tmp_path):
    profile = profile_of(JOB, 1, STEPS)
    file = profile.write_kineto(tmp_path / "a.json")
    file.write_text(file.read_text().replace('"device"', '"Process Group Description": , "device"'))
    check_joined(correlate(run, "--with", file), profile)


def test_an_export_stands_for_its_report_only_if_it_is_as_new(tmp_path):
    folder = tmp_path / "profiles"
    export = profile_of(JOB, 0, STEPS).write_nsight(folder / "a.sqlite")
    newer = profile_of(JOB, 0, range(3)).write_nsight(tmp_path / "newer.sqlite")
    report = folder / "a.nsys-rep"
    report.write_text("NVIDIA Tegra Profiler Report 2026@1")
    nsys = tmp_path / "nsys"
    nsys.write_text(f'#!/bin/bash\n/bin/cp {newer} "${{@: -2:1}}"\n')
    nsys.chmod(0o755)

    for older, kernels in ((report, 20), (export, 6)):
        os.utime(older, (kernels, kernels))
        done = nccltap("correlate", "--json", "--with", folder, env={"PATH": str(tmp_path)})
        assert strict_json(done.stdout)["nccl_kernels"] == kernels


def test_kernels_that_were_launched_before_the_profile_began(run, tmp_path):
    profile = profile_of(JOB, 0, STEPS)
    for kernel in profile.of_nccl[:3]:
        kernel.launch_ns = None
    check_joined(correlate(run, "--with", profile.write_nsight(tmp_path / "a.sqlite")), profile)


def test_a_lost_kernel_does_not_shift_the_others(run, tmp_path):
    profile = profile_of(JOB, 0, STEPS)
    lost = profile.of_nccl[5]
    profile.kernels.remove(lost)
    result = correlate(run, "--with", profile.write_kineto(tmp_path / "a.json"))
    assert result["launches_without_kernel"] == 1
    assert result["operations"].pop()["id"] == lost.row["id"]
    check_joined(result, profile)


def test_a_kernel_of_no_call_stays_unmatched(run, tmp_path):
    profile = profile_of(JOB, 0, STEPS)
    start_ns = profile.of_nccl[3].end_ns + 5 * MS
    profile.kernels.append(Kernel(start_ns, start_ns + MS, NCCL_NAME, stream=31))
    file = profile.write_nsight(tmp_path / "a.sqlite")
    text = nccltap("correlate", run, "--with", file).stdout
    assert text.startswith("21 NCCL kernels: 20 matched (20 by payload), 1 unmatched.")


@pytest.mark.parametrize("ranges", ["json", None])
def test_a_profile_of_another_job_is_not_joined(run, tmp_path, ranges):
    other = profile_of(Job(number=2, transfer_ns=5 * MS), 0, STEPS)
    result = correlate(run, "--with", other.write_nsight(tmp_path / "a.sqlite", ranges))
    assert (result["matched"], result["unmatched"]) == (0, 20)
    assert "No process of the run fits" in result["notes"][0]


def test_the_run_that_fits_is_taken_and_not_the_newest(tmp_path):
    JOB.write(tmp_path / "out")
    Job(number=2).write(tmp_path / "out")
    profile = profile_of(JOB, 1, STEPS)
    file = profile.write_nsight(tmp_path / "a.sqlite")
    check_joined(correlate(tmp_path / "out", "--with", file), profile)


def test_steps_and_the_csv_add_up_to_the_totals(run, tmp_path):
    folder = tmp_path / "profiles"
    profile_of(JOB, 0, STEPS).write_nsight(folder / "a.sqlite")
    profile_of(JOB, 2, STEPS).write_kineto(folder / "b.json")
    result = correlate(run, "--with", folder, "-o", tmp_path / "out.csv")
    assert result["hidden_ns"] == 20 * OVERLAP_NS
    assert sum(step["exposed_ns"] for step in result["steps"]) == result["exposed_ns"]
    # The straggler waits for nobody.
    assert [(step["processes"], step["most_exposed_rank"]) for step in result["steps"]] == (
        [(2, 0)] * len(STEPS)
    )
    lines = read_csv(tmp_path / "out.csv")
    assert sum(int(line["exposed_share_ns"]) for line in lines) == result["exposed_ns"]
    assert sum(int(line["kernel_share_ns"]) for line in lines) == result["nccl_kernel_ns"]

    step = result["steps"][4]
    alone = correlate(run, "--with", folder, "--step", step["step"])
    assert (alone["nccl_kernels"], alone["exposed_ns"]) == (4, step["exposed_ns"])


def test_overlapping_kernels_count_once_in_the_totals(tmp_path):
    start = JOB.start_ns
    kernels = [
        Kernel(start, start + 10 * MS, NCCL_NAME, stream=20),
        Kernel(start + 6 * MS, start + 14 * MS, NCCL_NAME, stream=21),
        Kernel(start + 5 * MS, start + 7 * MS),
        Kernel(start + 6 * MS, start + 8 * MS, stream=8),
    ]
    file = Profile(0, 1000, kernels=kernels).write_nsight(tmp_path / "a.sqlite")
    result = correlate("--with", file)
    assert [line["exposed_ns"] for line in result["operations"]] == [7 * MS, 6 * MS]
    assert (result["nccl_kernel_ns"], result["exposed_ns"]) == (18 * MS, 11 * MS)


@pytest.mark.browser
def test_perfetto_shows_the_kernels_inside_all_ranks_collectives(run, tmp_path, perfetto):
    profile = profile_of(JOB, 3, STEPS, offset_ns=461 * MS)
    file = profile.write_nsight(tmp_path / "a.sqlite")
    trace = tmp_path / "merged.json"
    nccltap("correlate", run, "--with", file, "-o", trace)
    perfetto.open(trace)
    assert perfetto.problems() == {}
    written = [it for it in strict_json(trace.read_text())["traceEvents"] if it["ph"] in "Xb"]
    assert perfetto.value("select count(*) from slice") == len(written)
    assert perfetto.value("select count(*) from slice where name = 'gemm'") == len(STEPS)
    assert perfetto.value("select count(*) from thread where name = 'Steps'") == JOB.ranks
    assert perfetto.value("select count(*) from thread where name glob 'world*'") == JOB.ranks

    # The hosts' clocks and the profiler's are all apart, yet a collective ends at one moment.
    ending_together = f"""
        select count(*) from slice kernel join slice ours on ours.name = 'AllReduce'
          and ours.dur > 15000 and abs(ours.ts + ours.dur - kernel.ts - kernel.dur) < 5000
        where kernel.name = '{NCCL_NAME}'"""
    assert perfetto.value(ending_together) == JOB.ranks * len(profile.of_nccl)


def test_unusable_input_is_refused_with_the_cause(run, tmp_path):
    good = profile_of(JOB, 0, STEPS).write_nsight(tmp_path / "good.sqlite")
    cut = tmp_path / "cut.sqlite"
    cut.write_bytes(good.read_bytes()[:10_000])
    report = tmp_path / "a.nsys-rep"
    report.write_text("NVIDIA Tegra Profiler Report 2026@1")
    compute = Profile(0, 1000, kernels=[Kernel(JOB.start_ns, JOB.start_ns + MS)])

    assert "--with is needed" in refusal("correlate", run)
    assert "go before --with" in refusal("correlate", "--with", JOB.file_of(run, 0))
    assert "malformed" in refusal("correlate", "--with", cut)
    assert "nsys export" in refusal("correlate", "--with", report, env={"PATH": str(tmp_path)})
    assert "no NCCL kernel" in refusal("correlate", "--with", compute.write_nsight(tmp_path / "c"))
    assert "those steps" in refusal("correlate", run, "--with", good, "--step", 35)
    assert "part of the input" in refusal("correlate", "--with", good, "-o", good, "--format=csv")

    beside = correlate(run, "--with", tmp_path, "--rows", "all")
    assert beside["matched"] == 20
    assert len(beside["unusable_files"]) == 3
