"""Which evidence joins a hang, on made-up CSV files whose times are exact."""

import pytest

from tests.analysis.small_jobs import of_kind
from tests.cli.made_up import COMPUTE_NS, LARGE_BYTES, MS, SECOND, Job, write_csv
from tests.cli.program import nccltap, report_json
from tests.health.cluster import orders

# The job works for 100 s. Then all 16 ranks, on 8 hosts, wait in an AllReduce.
JOB = Job(ranks=16, steps=100, transfer_ns=SECOND, absent=-1)


def add_fact(rows, **cells):
    rows.append(rows[-1] | cells | {"id": len(rows)})


def write_rows(folder, job, all_rows):
    for rank, rows in enumerate(all_rows):
        write_csv(job.file_of(folder, rank), rows)
    return folder


def write(folder, readings, job=JOB):
    """Each reading is a rank, the seconds since the hang began, and the rest of the fact."""
    all_rows = job.rows()
    began = max(row.get("gpu_start_ns", 0) for row in all_rows[0])
    for rank, seconds, text in readings:
        skew = rank // job.ranks_per_host * job.skew_ns
        fact = {"op": "health", "info": f"{began + skew + round(seconds * SECOND)} {text}"}
        if text.startswith("CUDA"):
            fact = {"op": "driver_error", "info": text}
        add_fact(all_rows[rank], **fact)
    return write_rows(folder, job, all_rows)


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
    "another process's Xid": ([(2, -1.5, "xid 1 13"), (6, 0, DOWN)], NODE3),
    "a rise that others match, but whose records lag": (
        [
            (2, -50, "port_retransmissions 10000 p"),
            (6, -50, "port_retransmissions 2000 p"),
            (6, 1, "port_retransmissions 5000 p"),
        ],
        RESTART,
    ),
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


ABSENT_CASES = {
    "its own GPU": ([(6, 0, "xid 1 119")], NODE3),
    "another's GPU": ([(2, 0, "xid 1 119")], RESTART),
    "every host's driver": ([(rank, 0, "xid 1 119") for rank in range(16)], INVESTIGATE),
    "errors of a link": ([(6, 0, "pcie_replays 9000")], RESTART),
    "its kernel read a lost GPU": (
        [(6, 0, "xid 1 31"), (2, 0, "gpu_lost 1")],
        ("exclude_hosts", ["node1"]),
    ),
}


@pytest.mark.parametrize(("readings", "expected"), ABSENT_CASES.values(), ids=ABSENT_CASES)
def test_what_explains_a_rank_that_never_called(tmp_path, readings, expected):
    assert orders(hang_with(tmp_path, readings, Job(ranks=16, absent=6))) == expected


def test_a_port_that_is_still_down_counts_however_long_the_hosts_worked_alone(tmp_path):
    job = Job(ranks=8, pairs=True, absent=-1)
    all_rows = job.rows()
    for rows in all_rows:
        last_in_pair = [row for row in rows if row["kind"] == "p2p"][-1]
        went_down = last_in_pair["gpu_start_ns"]
        for row in rows[last_in_pair["id"] :]:
            for name in ("host_start_ns", "launch_return_ns", "gpu_start_ns"):
                row.update({name: row[name] + 600 * SECOND} if name in row else {})
            if row["op"].endswith("heartbeat_ns"):
                row["info"] += 600 * SECOND
    add_fact(all_rows[6], op="health", info=f"{went_down} {DOWN}")
    (hang,) = of_kind(report_json(write_rows(tmp_path, job, all_rows)), "hang")
    assert orders(hang) == NODE3


def test_a_wait_that_the_watchdogs_abort_set_free_does_not_hide_the_hang(tmp_path):
    job = Job(ranks=4, pairs=True, absent=-1)
    all_rows = job.rows()
    for rows in all_rows[2:]:
        last_in_pair = [row for row in rows if row["kind"] == "p2p"][-1]
        last_in_pair["gpu_dur_ns"] = last_in_pair["gpu_share_ns"] = 59_900 * MS
    (hang,) = of_kind(report_json(write_rows(tmp_path, job, all_rows)), "hang")
    assert (hang["cause"], hang["seq"]) == ("all_entered", 80)


def test_a_clock_is_that_of_the_time_in_question(tmp_path):
    """The GPU was a little warm for an hour before the rank fell behind."""
    job = Job(ranks=4, steps=200, straggler=2)
    all_rows = job.rows()
    hour_before, end = job.start_ns - 3600 * SECOND, job.start_ns + 11 * SECOND
    for rank, rows in enumerate(all_rows):
        # The hosts call in time.
        for row in (row for row in rows if rank == 2 and row.get("bytes") == LARGE_BYTES):
            row["host_start_ns"] -= 20 * MS
            row["launch_return_ns"] -= 20 * MS
        next(row for row in rows if row["op"] == "start_ns")["info"] = hour_before
        readings = [(hour_before, "clock 1980")]
        if rank == 2:
            readings = [(hour_before, "slowed_clock 1960"), (job.start_ns, "slowed_clock 1100")]
            readings.append((end, "thermal_slowdown 3611000"))
        for time, text in readings:
            add_fact(rows, op="health", info=f"{time} {text}")
    (slow,) = report_json(write_rows(tmp_path, job, all_rows))["findings"]
    assert orders(slow) == ("exclude_hosts", ["node1"])
    assert (
        "at 1,100 MHz in thermal slowdown for 100% of the run; its peers at 1,980"
        in slow["summary"]
    )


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
