"""Flight Recorder dumps, written here as PyTorch 2.10 (`nccl`) and 2.16 (`nccl2`) write them."""

import os
import pickle

import pytest

from tests.cli.program import blame, nccltap, refusal, report_json, report_words

START_NS = 1_758_581_237_000_000_000
MS = 1_000_000
TORCH = "/venv/lib/python3.11/site-packages/torch/"

either_backend = pytest.mark.parametrize("backend", ["nccl", "nccl2"])


def frames(*places):
    return [{"name": name, "filename": file, "line": line} for name, file, line in places]


class Dumps:
    """One group of all ranks. A call is made each millisecond."""

    def __init__(self, backend, ranks=3, timeout_ms=600_000):
        self.backend, self.timeout_ms = backend, timeout_ms
        self.entries = {rank: [] for rank in range(ranks)}
        self.size = ranks
        self.now_ns = START_NS

    def call(self, name="all_reduce", *, on=None, done=True, sizes=([8], [8]), **more):
        self.now_ns += MS
        is_transfer = name.startswith(("send", "recv"))
        for rank in self.entries if on is None else on:
            entries = self.entries[rank]
            last = entries[-1] if entries else {"collective_seq_id": 0, "p2p_seq_id": 0}
            end_ns = self.now_ns + MS // 2 if done else None
            entries.append(
                {
                    "record_id": len(entries),
                    "pg_id": 0,
                    "process_group": ("0", "default_pg"),
                    "collective_seq_id": last["collective_seq_id"] + (not is_transfer),
                    "p2p_seq_id": last["p2p_seq_id"] + is_transfer,
                    "op_id": len(entries) + (self.backend == "nccl"),
                    "profiling_name": f"{self.backend}:{name}",
                    "time_created_ns": self.now_ns,
                    "input_sizes": [[count] for count in sizes[0]],
                    "input_dtypes": ["Float" for _ in sizes[0]],
                    "output_sizes": [[count] for count in sizes[1]],
                    "output_dtypes": ["Float" for _ in sizes[1]],
                    "state": "completed" if done else "scheduled",
                    "time_discovered_started_ns": end_ns if self.backend == "nccl2" else None,
                    "time_discovered_completed_ns": end_ns,
                    "retired": done,
                    "timeout_ms": self.timeout_ms,
                    "is_p2p": is_transfer,
                }
                | more
            )
        return self

    def steps(self, count=5, **options):
        for _ in range(count):
            self.call(**options)
        return self

    def send(self, rank, peer, count=8, **options):
        sizes = [count], [count] if self.backend == "nccl" else []
        return self.call(f"send {rank}->{peer}", on=[rank], sizes=sizes, **options)

    def recv(self, rank, peer, count=8, **options):
        sizes = [count] if self.backend == "nccl" else [], [count]
        return self.call(f"recv {rank}<-{peer}", on=[rank], sizes=sizes, **options)

    def status_of(self, entries):
        def number(entry):
            if self.backend == "nccl2":
                return entry["op_id"]
            return entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"]

        completed = [-1, *(number(it) for it in entries if it["state"] == "completed")]
        return {
            "last_enqueued_collective": number(entries[-1]),
            "last_completed_collective": completed[-1],
        }

    def write(self, folder, *, without=(), keep=2000, only_active=False):
        for rank, entries in self.entries.items():
            kept = [it for it in entries[-keep:] if not only_active or it["state"] != "completed"]
            dump = {
                "version": "2.10",
                "pg_config": {"0": {"desc": "default_pg", "ranks": str(list(range(self.size)))}},
                "pg_status": {"0": self.status_of(entries)},
                "entries": kept,
            }
            if rank not in without:
                (folder / f"trace_rank_{rank}").write_bytes(pickle.dumps(dump, 2))
        return folder


def report_of_any_copy(folder):
    """The files' times are a second after the job's start, and then a day."""
    reports = []
    for seconds in (1, 86_400):
        for file in folder.iterdir():
            os.utime(file, ns=(START_NS + seconds * 1000 * MS,) * 2)
        reports.append(report_json(folder))
    assert reports[0] == reports[1]
    return reports[0]


def all_in_flight(dumps):
    dumps.steps(3, done=False)


def hosts_ahead_by_different_amounts(dumps):
    dumps.call(done=False).call(on=[0, 2], done=False).call(on=[0], done=False)


def one_dumped_a_call_earlier(dumps):
    dumps.call(on=[1], done=False).call(on=[0, 2]).call(on=[0, 2], done=False)


def one_dumped_long_before(dumps):
    dumps.steps(on=[0, 2]).call(on=[0, 2], done=False)


def a_chain_of_transfers_in_flight(dumps):
    dumps.recv(2, 1, done=False).recv(1, 0, done=False).send(0, 1, done=False)


def a_receive_whose_send_has_ended(dumps):
    dumps.send(0, 1).recv(1, 0).recv(1, 0, done=False).send(0, 1)


def a_receive_posted_early(dumps):
    dumps.recv(0, 1, done=False).call(done=False)


@either_backend
@pytest.mark.parametrize("keep", [2000, 4])
@pytest.mark.parametrize(
    "moment",
    [
        all_in_flight,
        hosts_ahead_by_different_amounts,
        one_dumped_a_call_earlier,
        one_dumped_long_before,
        a_chain_of_transfers_in_flight,
        a_receive_whose_send_has_ended,
        a_receive_posted_early,
    ],
)
def test_dumps_of_a_running_job_are_no_hang(tmp_path, backend, keep, moment):
    dumps = Dumps(backend, timeout_ms=5000).steps()
    moment(dumps)
    report = report_of_any_copy(dumps.write(tmp_path, keep=keep))
    assert blame(report) == []
    assert report["verdict"].startswith("These dumps cannot tell a hang from calls in flight")


def test_a_rank_is_only_late_if_the_dump_caught_an_operations_end(tmp_path):
    dumps = Dumps("nccl").steps().call(retired=False).call(on=[0, 2], done=False)
    assert blame(report_of_any_copy(dumps.write(tmp_path))) == []


def test_one_dump_of_many_ranks_shows_no_hang(tmp_path):
    dumps = Dumps("nccl2", ranks=8).steps().call(done=False)
    assert blame(report_of_any_copy(dumps.write(tmp_path, without=range(1, 8)))) == []


@either_backend
def test_a_hang_that_all_have_entered_is_shown_on_request(tmp_path, backend):
    folder = Dumps(backend).steps().call(done=False).write(tmp_path)
    (hang,) = report_json(folder, "--stall", 0)["findings"]
    assert (hang["cause"], hang["seq"], hang["ranks"]) == ("all_entered", 5, [])


def test_an_operation_that_the_watchdog_gave_up_on_is_a_hang(tmp_path):
    folder = Dumps("nccl").steps().call(done=False, retired=True).write(tmp_path)
    assert blame(report_of_any_copy(folder)) == [("hang", [])]


@either_backend
@pytest.mark.parametrize("timeout_ms", [5000, 600_000])
@pytest.mark.parametrize(
    "form", [{}, {"without": [1]}, {"only_active": True}, {"keep": 3}], ids=str
)
def test_a_rank_that_stayed_away_is_named(tmp_path, backend, timeout_ms, form):
    dumps = Dumps(backend, timeout_ms=timeout_ms).steps().call(on=[0, 2], done=False)
    report = report_of_any_copy(dumps.write(tmp_path, **form))
    assert blame(report) == [("hang", [1])]
    assert report["findings"][0]["seq"] == 5


@either_backend
def test_a_rank_that_finished_a_broadcast_is_not_absent_from_it(tmp_path, backend):
    dumps = Dumps(backend).steps().call("broadcast", on=[0]).call("broadcast", on=[2], done=False)
    assert blame(report_of_any_copy(dumps.write(tmp_path, only_active=True))) == [("hang", [1])]


@either_backend
def test_a_receive_without_a_send_after_the_buffer_wrapped(tmp_path, backend):
    dumps = Dumps(backend).steps()
    for _ in range(20):
        dumps.send(0, 1).recv(1, 0).send(1, 2).recv(2, 1)
    report = report_of_any_copy(dumps.recv(2, 1, done=False).write(tmp_path, keep=10))
    (hang,) = report["findings"]
    assert (hang["kind"], hang["op"], hang["ranks"]) == ("hang", "Recv", [1])


@pytest.mark.parametrize(("caller", "causes"), [("send", ["deadlock"]), ("batch_isend_irecv", [])])
def test_sending_first_is_a_deadlock_unless_in_a_batch(tmp_path, caller, causes):
    dumps = Dumps("nccl2", ranks=2).steps()
    pending = {"done": False, "frames": frames((caller, TORCH + "distributed_c10d.py", 9))}
    for rank in (0, 1):
        dumps.send(rank, 1 - rank, **pending).recv(rank, 1 - rank, **pending)
    findings = report_of_any_copy(dumps.write(tmp_path))["findings"]
    assert [finding["cause"] for finding in findings] == causes


@either_backend
def test_a_receive_of_another_size_is_a_mismatch(tmp_path, backend):
    dumps = Dumps(backend).steps().send(1, 2, 1024).recv(2, 1, 512)
    (mismatch,) = report_json(dumps.write(tmp_path))["findings"]
    details = [party["detail"] for party in mismatch["parties"]]
    assert details == ["Send(count 1024, float32)", "Recv(count 512, float32)"]


@pytest.mark.parametrize(
    ("splits", "told"),
    [
        ([([5], [9]), ([7], [3])], None),
        ([([5], [9]), ([7], [8])], "together they send 12 elements and expect 17"),
        ([([1, 2], [1, 3]), ([3, 4], [2, 4])], None),
        ([([1, 2], [1, 2]), ([3, 4], [3, 4])], "the totals agree"),
    ],
)
def test_an_all_to_all_whose_splits_disagree_is_a_mismatch(tmp_path, splits, told):
    dumps = Dumps("nccl", ranks=2).steps()
    for rank, sizes in enumerate(splits):
        dumps.call("all_to_all", on=[rank], sizes=sizes, done=False)
    (folder := tmp_path / "dumps").mkdir()
    report = report_of_any_copy(dumps.write(folder))
    assert blame(report) == ([("mismatch", []), ("hang", [])] if told else [])
    if told:
        assert told in report["findings"][0]["summary"]
        assert "network" not in report_words(folder)
        nccltap("export", folder, "--format", "ranks", "-o", tmp_path / "csv")
        assert report_json(tmp_path / "csv")["findings"] == report["findings"]


@pytest.mark.parametrize(
    ("backend", "barrier", "sizes"),
    [("nccl", "all_reduce_barrier", ([1], [1])), ("nccl2", "barrier", ([], []))],
)
def test_a_finding_shows_the_jobs_own_lines_and_a_barrier(tmp_path, backend, barrier, sizes):
    layers = [("_call_impl", TORCH + "nn/modules/module.py", line) for line in range(1, 40)]
    native = ("c10d::ProcessGroupNCCL::collective", "ProcessGroupNCCL.cpp", 3000)
    evaluating = frames(native, *layers, ("<module>", "/my job/train.py", 14))
    waiting = frames(("barrier", TORCH + "c10d.py", 70), ("<module>", "/my job/train.py", 15))
    dumps = Dumps(backend).steps()
    dumps.call(on=[0], done=False, frames=evaluating)
    dumps.call(barrier, on=[1, 2], done=False, sizes=sizes, frames=waiting)
    (folder := tmp_path / "dumps").mkdir()
    report = report_json(dumps.write(folder))

    stacks = {
        (party["detail"], *place["ranks"]): [
            (it["function"], it["source"]) for it in place["stack"]
        ]
        for party in report["findings"][0]["parties"]
        for place in party["whereabouts"]
    }
    assert stacks == {
        key: [(it["name"], f"{it['filename']}:{it['line']}") for it in stack]
        for key, stack in [
            (("AllReduce(count 8, float32)", 0), evaluating[1:]),
            (("Barrier", 1, 2), waiting),
        ]
    }
    text = report_words(folder)
    assert "(38 frames in libraries) #2 <module> at /my job/train.py:14" in text
    assert "/my job/train.py:15" in text
    assert "shown as addresses" not in text
    nccltap("export", folder, "--format", "ranks", "-o", tmp_path / "csv")
    assert report_json(tmp_path / "csv")["findings"] == report["findings"]


def test_an_empty_dump_names_the_setting(tmp_path):
    empty = {"version": "2.10", "pg_config": {}, "pg_status": {}, "entries": []}
    (tmp_path / "trace").write_bytes(pickle.dumps(empty, 2))
    message = refusal("report", tmp_path)
    assert "TORCH_FR_BUFFER_SIZE" in message
    assert "LD_PRELOAD" not in message
