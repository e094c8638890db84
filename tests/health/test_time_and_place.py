"""Which evidence joins a hang, on made-up CSV files whose times are exact."""

import pytest

from tests.cli.made_up import COMPUTE_NS, MS, SECOND, Job, write_csv
from tests.cli.program import nccltap, report_json
from tests.health.cluster import orders

# The job works for 100 s. Then all 16 ranks, on 8 hosts, wait in an AllReduce.
JOB = Job(ranks=16, steps=100, transfer_ns=SECOND, absent=-1)


def write(folder, readings, job=JOB):
    """Each reading is a rank, the seconds since the hang began, and the rest of the fact."""
    all_rows = job.rows()
    began = max(row.get("gpu_start_ns", 0) for row in all_rows[0])
    for rank, seconds, text in readings:
        skew = rank // job.ranks_per_host * job.skew_ns
        fact = {"op": "health", "info": f"{began + skew + round(seconds * SECOND)} {text}"}
        if text.startswith("CUDA"):
            fact = {"op": "driver_error", "info": text}
        all_rows[rank].append(all_rows[rank][-1] | fact | {"id": len(all_rows[rank])})
    for rank, rows in enumerate(all_rows):
        write_csv(job.file_of(folder, rank), rows)
    return folder


def hang_with(folder, readings, job=JOB):
    (hang,) = report_json(write(folder, readings, job))["findings"]
    return hang


DOWN, UP = "port_down 1 mlx5_3", "port_up 1 mlx5_3"
RESTART, INVESTIGATE, FIX = ("restart", []), ("investigate", []), ("fix_code", [])
NODE3 = ("exclude_hosts", ["node3"])

CASES = {
    "nothing": ([], RESTART),
    "just before": ([(6, -0.4, DOWN)], NODE3),
    "seen late": ([(6, 5, DOWN)], NODE3),
    "a flap just before": ([(6, -0.4, DOWN), (6, 3, UP)], NODE3),
    "a flap that the job outlived": ([(6, -20, DOWN), (6, -15, UP)], RESTART),
    "down again": ([(6, -20, DOWN), (6, -15, UP), (6, -1, "port_down 2 mlx5_3")], NODE3),
    "a port that the job did without": ([(6, -90, DOWN)], RESTART),
    "long after": ([(6, 90, DOWN)], RESTART),
    "two machines": ([(2, 0, DOWN), (6, 0, "xid 1 48")], ("exclude_hosts", ["node1", "node3"])),
    "a switch": ([(rank, 0, DOWN) for rank in (0, 2, 4)], INVESTIGATE),
    "the peers of a lost GPU": (
        [(6, 0, "gpu_lost 1"), *[(rank, 0, "xid 1 149") for rank in (0, 2, 4, 8)]],
        NODE3,
    ),
    "time-outs are the sender's": ([(6, 9, "port_timeouts 9000 mlx5_3")], RESTART),
    "a few retransmissions": ([(6, 1, "port_retransmissions 20 mlx5_3")], RESTART),
    "the end that many share": (
        [(rank, 1, f"port_retransmissions {9000 if rank == 6 else 300} p") for rank in (0, 2, 6)],
        NODE3,
    ),
    "both ends of a link": ([(rank, 1, "port_retransmissions 9000 p") for rank in (2, 6)], RESTART),
    "a few PCIe replays": ([(6, 0, "pcie_replays 2")], RESTART),
    "heat hangs nothing": ([(6, 0, "slowed_clock 900"), (6, 0, "thermal_slowdown 90000")], RESTART),
    "the program's Xid": ([(6, 0, "xid 130 13"), (6, 0, "xid 1 43")], FIX),
    "an unknown Xid": ([(6, 0, "xid 1 999")], RESTART),
    "an assertion beside a flap": ([(2, 0, "CUDA_ERROR_ASSERT"), (6, 0, DOWN)], FIX),
    "a page fault from a broken peer": ([(2, 0, "xid 1 31"), (6, 0, "xid 1 74")], NODE3),
    "CUDA's word for broken memory": ([(6, 0, "CUDA_ERROR_ECC_UNCORRECTABLE")], NODE3),
}


@pytest.mark.parametrize(("readings", "expected"), CASES.values(), ids=CASES)
def test_what_a_hang_of_all_ranks_excludes(tmp_path, readings, expected):
    assert orders(hang_with(tmp_path, readings)) == expected


def test_times_are_on_one_clock_and_a_hosts_processes_speak_once(tmp_path):
    job = Job(ranks=16, steps=100, transfer_ns=SECOND, absent=-1, skew_ns=40 * SECOND)
    hang = hang_with(tmp_path, [(6, -0.4, DOWN), (7, -0.2, DOWN)], job)
    assert hang["summary"].endswith("does not end. Port mlx5_3 on node3 went down 400 ms earlier.")
    (seen,) = hang["health"]
    assert hang["time_ns"] - seen["time_ns"] == pytest.approx(400 * MS, abs=COMPUTE_NS / 10)


def test_a_job_on_one_host_does_not_use_its_ports(tmp_path):
    job = Job(ranks=4, ranks_per_host=4, absent=-1)
    assert orders(hang_with(tmp_path, [(2, 0, DOWN)], job)) == RESTART


@pytest.mark.parametrize(("rank", "expected"), [(6, NODE3), (2, RESTART)])
def test_only_its_own_gpu_explains_a_rank_that_never_called(tmp_path, rank, expected):
    job = Job(ranks=16, absent=6)
    assert orders(hang_with(tmp_path, [(rank, 0, "xid 1 119")], job)) == expected


def test_evidence_alone_is_no_finding(tmp_path):
    report = report_json(write(tmp_path, [(2, -1, "xid 1 79"), (0, -1, DOWN)], Job()))
    assert report["findings"] == []
    assert [seen["host"] for seen in report["health"]] == ["node1", "node0"]
    assert report["notes"][0]["text"] == (
        "Rank 2's GPU on node1 reported Xid 79 (fallen off the bus). "
        "That and 1 other fault explain no finding."
    )


@pytest.mark.parametrize(
    "text", ["", "xid", "xid -1 79", "xid many 79", "a_later_sign 1", f"xid {10**30} 79"]
)
def test_a_reading_that_cannot_be_parsed_is_passed_over(tmp_path, text):
    assert hang_with(tmp_path, [(2, 0, text)], Job(absent=-1))["health"] == []


def test_a_ports_name_stays_text(tmp_path):
    write(tmp_path, [(2, 0, "port_down 1 <b>\x1b[2J")], Job(absent=-1))
    page = nccltap("report", tmp_path, "--html", "-").stdout
    assert "Port &#60;b&#62;" in page
    assert "Port <b>" not in page
    assert "\x1b" not in page + nccltap("report", tmp_path, "--tables").stdout
