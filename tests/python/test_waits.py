"""Wait and transfer have their true values, or none: in the report, the merged rows and the SQL."""

import pytest

import nccltap
from tests.analysis.sketched_job import TRANSFER, SketchedJob
from tests.cli.made_up import MS, US
from tests.python.test_sql import check_against, on_duckdb

STEPS = 20


def outcome(job, tmp_path):
    """Gives the report's operations by name, and the merged rows."""
    report = job.report()
    nccltap.to_parquet(job.folder, tmp_path / "calls")
    check_against(report, on_duckdb(tmp_path / "calls"), within_ns=1)
    rows = nccltap.load(job.folder, calls_only=True)
    columns = ["rank", "id", "wait_ns", "transfer_ns"]
    query = f"SELECT {', '.join(columns)} FROM waits ORDER BY rank, id"
    split = rows.dropna(subset="wait_ns").sort_values(["rank", "id"])
    assert on_duckdb(tmp_path / "calls", query) == split[columns].to_dict("records")
    return {operation["op"]: operation for operation in report["operations"]}, rows


def send(job, sent, received, **cells):
    job.call(job.world, 0, *sent, op="Send", peer=1, **cells)
    job.call(job.world, 1, *received, op="Recv", peer=0, **cells)
    job.now = [max(sent[1], received[1]) + 10 * MS] * 2


@pytest.mark.parametrize("lag", [20 * MS, 10 * US], ids=["data lay ready", "too close to tell"])
def test_the_mean_wait_is_of_all_calls(tmp_path, lag):
    job = SketchedJob(tmp_path / "run", 2)
    for step in range(STEPS):
        now = job.now[0]
        if step % 4 == 0:
            sent = (now + 40 * MS, now + 40 * MS + TRANSFER)
            received = (now, sent[1])
        else:
            sent, received = (now, now + TRANSFER), (now + lag, now + lag + TRANSFER)
        send(job, sent, received, uncertainty_ns=40 * US)
    receive = outcome(job, tmp_path)[0]["Recv"]
    assert receive["with_wait"] == (STEPS if lag > MS else STEPS // 4)
    assert receive["wait_mean_ns"] == pytest.approx(10 * MS, rel=0.01)
    assert receive["wait_mean_ns"] < receive["mean_ns"]
    assert receive["transfer_mean_ns"] == TRANSFER


@pytest.mark.parametrize("seen_after", [-900 * US, 15 * US, 900 * US])
def test_polling_resolves_a_long_wait_but_no_short_transfer(tmp_path, seen_after):
    """The send's start is seen a little before or after the end of its receive."""
    job = SketchedJob(tmp_path / "run", 2)
    polled = {"timing": "poll", "uncertainty_ns": MS}
    for _ in range(STEPS):
        end = job.now[0] + 30 * MS
        too_short = {"gpu_dur_ns": None, "gpu_share_ns": None}
        job.call(job.world, 0, end + seen_after, end, op="Send", peer=1, **polled, **too_short)
        job.call(job.world, 1, job.now[1], end, op="Recv", peer=0, **polled)
        job.now = [end + 10 * MS] * 2
    operations, rows = outcome(job, tmp_path)
    assert operations["Recv"]["wait_mean_ns"] == pytest.approx(30 * MS, abs=MS)
    assert operations["Recv"]["transfer_mean_ns"] is None
    assert operations["Recv"]["transfer_busbw_gbs"] is None
    assert rows.transfer_ns.isna().all()


def test_a_launch_of_sends_and_receives_waits_for_its_last_peer(tmp_path):
    """Rank 1 receives from rank 0, which comes 3 ms later, and sends to rank 2, which comes 8."""
    job = SketchedJob(tmp_path / "run", 3)
    for step in range(STEPS):
        now = job.now[0]
        end = now + 8 * MS + TRANSFER
        fused = {"launch": 1000 + step, "launch_ops": 2, "gpu_share_ns": (end - now) // 2}
        job.call(job.world, 1, now, end, op="Recv", peer=0, **fused)
        job.call(job.world, 1, now, end, op="Send", peer=2, **fused)
        job.call(job.world, 0, now + 3 * MS, now + 3 * MS + TRANSFER, op="Send", peer=1)
        job.call(job.world, 2, now + 8 * MS, end, op="Recv", peer=1)
        job.now = [end + 10 * MS] * 3
    _, rows = outcome(job, tmp_path)
    assert rows.groupby("rank").wait_ns.agg(set).tolist() == [{0}, {8 * MS}, {0}]
    assert set(rows.transfer_ns) == {TRANSFER}


def test_a_launch_behind_another_of_its_communicator_has_not_yet_arrived(tmp_path):
    """As under FSDP, a scatter is ready on its own stream while a gather still runs."""
    job = SketchedJob(tmp_path / "run", 2)
    for _ in range(STEPS):
        now = job.now[0]
        for rank in range(2):
            job.call(job.world, rank, now, now + 8 * MS, op="AllGather", stream="0x1")
            job.call(job.world, rank, now + MS, now + 11 * MS, op="ReduceScatter", stream="0x2")
        job.now = [now + 20 * MS] * 2
    operations = outcome(job, tmp_path)[0]
    assert operations["AllGather"]["transfer_mean_ns"] == 8 * MS
    assert operations["ReduceScatter"]["transfer_mean_ns"] == 3 * MS
    assert operations["ReduceScatter"]["wait_mean_ns"] == 0
