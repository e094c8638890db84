"""Jobs that make and end communicators all the time, on the simulated GPU."""

import pytest

from tests.analysis.small_jobs import Ranks, findings_of, of_kind
from tests.cli.program import nccltap, report_json

ROUNDS = 300
SUM, MAX = 0, 2


def one_round(*calls, color=0, end="destroy"):
    used = [*calls, "sync", f"{end} comm=new"] if color >= 0 else []
    return [f"split comm=new color={color}", *used]


def rounds(times, *calls, **options):
    return [f"repeat times={times} {{", *one_round(*calls, **options), "}"]


@pytest.mark.parametrize("source", ["*.tap", "*.csv"])
@pytest.mark.parametrize("end", ["destroy", "abort"])
def test_the_tables_pool_them_and_lose_no_call(tmp_path, source, end):
    job = Ranks(tmp_path, 2, lambda _: rounds(ROUNDS, "AllReduce comm=new times=2", end=end))
    report = report_json(*job.finish().files(source))
    assert findings_of(job, report) == []
    assert "missing" not in report["verdict"]
    # The world, the first and last 64, and the pool.
    assert len(report["communicators"]) == 130
    (pool,) = [comm for comm in report["communicators"] if comm["name"] == "short-lived"]
    assert pool["ops"] == (ROUNDS - 128) * 2 * 2
    assert report["coverage"]["ops"] == ROUNDS * 2 * 2


def test_a_mismatch_in_one_of_them_has_its_own_id_and_number(tmp_path):
    def script(rank):
        sound = rounds(ROUNDS // 2, "AllReduce comm=new times=2")
        wrong = f"AllReduce comm=new redop={MAX if rank == 1 else SUM}"
        return [*sound, *one_round("AllReduce comm=new", wrong), *sound]

    job = Ranks(tmp_path, 3, script).finish()
    (mismatch,) = of_kind(job.report(), "mismatch")
    (call,) = [row for row in job.merged_calls() if row.redop == "max"]
    assert (mismatch["ranks"], mismatch["comm"], mismatch["seq"]) == ([1], call.comm, 1)
    assert "collective #1 " in mismatch["summary"]
    assert call.comm in mismatch["summary"]


def test_a_skipped_split_is_found_though_ranks_forget_different_numbers_of_them(tmp_path):
    def script(rank):
        # The watch forgets most of the others' splits, and none of rank 1's, which join nothing.
        color = -1 if rank == 1 else 0
        return [*rounds(ROUNDS, color=color), *["split comm=last color=0"] * (rank != 1), "pause"]

    job = Ranks(tmp_path, 3, script)
    with job.running():
        assert job.await_hang(lambda hang: hang["op"] == "CommSplit")["ranks"] == [1]
        said = nccltap("watch", job.out, "--once", "--check", "--stall", "1", status=1).stdout
    assert "Rank 1 " in " ".join(said.split())
