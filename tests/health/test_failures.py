"""Which host a failure excludes, under the real library on the simulated GPU."""

import pytest

from tests.analysis.small_jobs import of_kind
from tests.cli.program import nccltap, report_json, report_words
from tests.health.cluster import STUCK, WORK, Cluster, go_on, on_rank, orders

pytestmark = pytest.mark.slow


def failures_in(report):
    """A busy test machine really does hold ranks up, and the report may say so."""
    return [it for it in report["findings"] if it["kind"] in ("hang", "mismatch", "error")]


def has_hang(cause, signs=()):
    def holds(report):
        return any(
            hang["cause"] == cause and set(signs) <= {seen["sign"] for seen in hang["health"]}
            for hang in of_kind(report, "hang")
        )

    return holds


def test_a_link_that_goes_down_names_its_host(tmp_path):
    job = Cluster(tmp_path, on_rank(0, STUCK), hosts="node0,node1,node17,node17")
    with job.running() as processes:
        job.await_sensors()
        job.ports["node17"].go_down("mlx5_3")
        # Those that send to it count the time-outs.
        for host in ("node0", "node1"):
            job.ports[host].count("mlx5_3", "hw_counters/local_ack_timeout_err", 8)
        job.await_report(lambda report: len(report["health"]) == 3)
        go_on(processes)
        report = job.await_report(has_hang("all_entered"))
    (hang,) = failures_in(report)
    assert orders(hang) == ("exclude_hosts", ["node17"])
    assert hang["ranks"] == []
    down = hang["health"][0]
    assert (down["sign"], down["part"], down["count"]) == ("port_down", "mlx5_3", 1)
    assert "does not end. Port mlx5_3 on node17 went down " in hang["summary"]
    assert report["verdict"].endswith(f" has called it. {down['text']}")
    assert "without node17" in hang["advice"]

    words = report_words(job.out, "--stall", "1")
    assert "Action: exclude_hosts node17" in words
    assert "node17 mlx5_3 Went down 1 " in words
    page = nccltap("report", job.out, "--stall", "1", "--html", "-").stdout
    assert '<section id="health"' in page
    assert "Port mlx5_3 on node17 went down" in page

    nccltap("export", job.out, "--format", "csv", "-o", tmp_path / "all.csv")
    (again,), (at_end,) = (
        failures_in(report_json(path, "--stall", "1")) for path in (tmp_path / "all.csv", job.out)
    )
    assert (orders(again), again["health"]) == (orders(hang), at_end["health"])


@pytest.mark.parametrize(
    ("fault", "sign", "words"),
    [
        ("XID value=code=79", "xid", "reported Xid 79 (fallen off the bus)"),
        ("GPU_LOST value=on", "gpu_lost", "fell off the bus"),
        ("NVML_FIELD value=code=4,factor=2", "ecc_errors", "counted 2 uncorrected ECC errors"),
        ("NVML_FIELD value=code=230,factor=1", "needs_reset", "asked for a reset"),
        ("NVML_FIELD value=code=163,factor=5000", "nvlink_errors", "counted 5,000 NVLink errors"),
    ],
)
def test_a_gpu_that_fails_inside_a_collective_names_its_host(tmp_path, fault, sign, words):
    job = Cluster(tmp_path, on_rank(2, f"set name={fault}", STUCK))
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        report = job.await_report(has_hang("all_entered", [sign]))
    (hang,) = failures_in(report)
    assert orders(hang) == ("exclude_hosts", ["node1"])
    assert f"Rank 2's GPU on node1 {words}" in hang["summary"]
    (seen,), gpu = hang["health"], report["ranks"][2]
    assert (seen["gpu_uuid"], seen["gpu_bus_id"]) == (gpu["gpu_uuid"], "0000:12:00.0")
    assert len({rank["gpu_uuid"] for rank in report["ranks"]}) == 4


def test_a_gpu_that_only_drains_for_a_peer_is_not_broken(tmp_path):
    lines = ["set name=NVML_FIELD value=code=230,factor=3", "set name=XID value=code=154", STUCK]
    job = Cluster(tmp_path, on_rank(2, *lines))
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        # By then the fields have been read again.
        hang = job.await_hang(lambda hang: hang["measures"]["waited_ns"] > 4e9)
    assert [seen["part"] for seen in hang["health"]] == ["154"]
    assert orders(hang) == ("restart", [])


def test_counters_that_rise_everywhere_point_at_the_fabric(tmp_path):
    job = Cluster(tmp_path, on_rank(0, STUCK), hosts="node0,node1,node2,node3")
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        for number, ports in enumerate(job.ports.values()):
            ports.count("mlx5_0", "hw_counters/local_ack_timeout_err", 40 + number)
            ports.count("mlx5_0", "hw_counters/packet_seq_err", 4000 + number)
        report = job.await_report(lambda it: len(it["health"]) == 8 and failures_in(it))
    (hang,) = failures_in(report)
    assert orders(hang) == ("investigate", [])
    assert "on 4 hosts in all, which points at the fabric" in hang["summary"]


def test_a_stuck_loader_excludes_no_host_whatever_its_ports_do(tmp_path):
    job = Cluster(tmp_path, on_rank(2, "pause"))
    with job.running() as processes:
        job.await_sensors()
        job.ports["node1"].go_down("mlx5_0")
        go_on(processes)
        report = job.await_report(lambda it: has_hang("never_called")(it) and it["health"])
    (hang,) = failures_in(report)
    assert (hang["hosts"], hang["health"], *orders(hang)) == (["node1"], [], "restart", [])
    note = {"kind": "machine_faults", "text": report["health"][0]["text"]}
    assert note | {"text": note["text"] + " That explains no finding."} in report["notes"]


def test_an_exception_is_the_programs_fault(tmp_path):
    job = Cluster(tmp_path, on_rank(2, "exit status=1"))
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        (hang,) = failures_in(job.await_report(has_hang("exited")))
    assert (hang["ranks"], *orders(hang)) == ([2], "fix_code", [])


def test_a_mismatch_is_the_programs_fault_even_beside_a_fault_of_the_machine(tmp_path):
    job = Cluster(tmp_path, on_rank(2, "set name=XID value=code=79", "Broadcast count=8 root=0"))
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        report = job.await_report(lambda it: has_hang("op")(it) and it["health"])
    assert [orders(finding) for finding in failures_in(report)] == [("fix_code", [])] * 2


@pytest.mark.parametrize(
    ("code", "name", "xid"),
    [(710, "CUDA_ERROR_ASSERT", "43"), (700, "CUDA_ERROR_ILLEGAL_ADDRESS", "31")],
)
def test_a_kernels_fault_is_named_and_excludes_no_host(tmp_path, code, name, xid):
    """No launch is in flight, so only the job's own wait meets the error."""
    job = Cluster(tmp_path, on_rank(2, f"set name=STICKY_ERROR value=code={code}", "sync", "pause"))
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        (hang,) = failures_in(job.await_report(has_hang("never_called", ["xid", "cuda_error"])))
    assert (hang["ranks"], *orders(hang)) == ([2], "fix_code", [])
    assert {(seen["part"], seen["culprit"]) for seen in hang["health"]} == {
        (name, "program"),
        (xid, "program"),
    }
    assert f"Rank 2's GPU on node1 failed with {name}." in hang["summary"]


def test_a_crash_after_an_xid_is_found_without_nccltap_run(tmp_path):
    def ending(rank):
        fault = ["set name=XID value=code=79", "set name=STICKY_ERROR value=code=719"]
        return [*(fault if rank == 2 else ()), "sync", "pause"]

    job = Cluster(tmp_path, ending)
    with job.running() as processes:
        job.await_sensors()
        go_on(processes)
        job.await_report(lambda report: len(report["health"]) == 2)
    (error,) = failures_in(job.report())
    assert (error["ranks"], error["cause"]) == ([2], "died")
    assert orders(error) == ("exclude_hosts", ["node1"])


def test_the_rank_that_gets_the_networks_error_is_not_taken_for_its_cause(tmp_path):
    def ending(rank):
        fails = ["set name=NCCL_ERROR value=code=6", *WORK, "exit status=1"]
        return fails if rank == 0 else WORK

    job = Cluster(tmp_path, ending)
    with job.running() as processes:
        job.await_sensors()
        job.ports["node1"].remove("mlx5_3")
        job.await_report(lambda report: report["health"])
        go_on(processes)
        report = job.await_report(lambda it: of_kind(it, "hang") and of_kind(it, "error"))
    assert [orders(finding) for finding in failures_in(report)] == [
        ("exclude_hosts", ["node1"])
    ] * 2
