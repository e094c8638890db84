"""A communicator has one id on all of its ranks, and a process knows its global rank."""

import pytest

from tests.analysis.small_jobs import Ranks
from tests.support.puppet import Puppet
from tests.support.tracing import MS, read_rows, wait_until

pytestmark = pytest.mark.sanitize


def real_ranks(folder, **options):
    return Puppet(folder, phantom_peers=0, **options)


def test_ids_agree_across_processes(tmp_path):
    job = real_ranks(tmp_path).play("""
        id id=first
        id id=second
        processes count=4 {
          device number=rank
          init id=first
          init comm=copy id=second scalable=1
          only rank=3 {
            split comm=none color=-1
          }
          unless rank=3 {
            split comm=three color=0
            shrink comm=shrunk without=3
            shrink comm=again without=3
            AllReduce comm=three
            AllReduce comm=shrunk
            AllReduce comm=again
          }
          split comm=half color=parity key=previous
          split comm=same_half color=parity
          split comm=inner parent=half color=0
          AllReduce
          AllReduce comm=copy
          AllReduce comm=half
          AllReduce comm=same_half
          AllReduce comm=inner
          sync
        }
    """)
    assert job.said == []
    assert len({row.comm for row, _ in job.paired()}) == 11
    assert all((row.rank, row.world_size) == (true.global_rank, 4) for row, true in job.paired())
    assert sorted(path.name[:6] for path in job.files("*.tap")) == [f"rank{n}." for n in range(4)]


def test_one_unique_id_used_twice_gives_two_ids(tmp_path):
    job = Puppet(tmp_path).play("""
        id id=constant
        init comm=a id=constant size=2
        init comm=b id=constant size=2
    """)
    assert len({row.comm for row in job.setups}) == 2


def test_a_grown_communicator_is_joined_afterwards(tmp_path):
    job = real_ranks(tmp_path).play("""
        id id=first
        threads count=2 {
          device number=rank
          init comm=old@ id=first
        }
        grow_id comm=old0 id=link
        threads count=3 {
          device number=rank
          only rank=0 {
            grow comm=new@ parent=old@ id=link size=3
          }
          only rank=1 {
            grow comm=new@ parent=old@ size=3
          }
          only rank=2 {
            grow comm=new@ id=link size=3 rank=2
          }
          split comm=child@ parent=new@ color=0
          AllReduce comm=new@ count=1
          AllReduce comm=child@ count=2
          sync
        }
    """)
    assert job.said == []
    assert len({row.comm for row in job.calls}) == 4
    assert sorted((op["bytes"], op["calls"]) for op in job.report()["operations"]) == [
        (4, 3),
        (8, 3),
    ]


def test_a_non_blocking_split_is_followed_to_its_handle(tmp_path):
    job = real_ranks(tmp_path).play("""
        id id=first
        processes count=2 {
          device number=rank
          init id=first blocking=0
          poll
          split comm=a color=0 blocking=0
          poll
          split comm=b color=0 key=previous blocking=0
          poll comm=b
          AllReduce comm=b
          poll comm=b
          poll comm=a
          AllGather comm=a
          poll comm=a
          sync
        }
    """)
    assert len({row.comm for row, _ in job.paired()}) == 2
    assert {row.status for row in job.calls + job.setups} == {"ok"}
    assert "comm_adopted" not in job.facts


def test_a_communicator_made_behind_our_back_is_adopted(tmp_path):
    job = Puppet(tmp_path).play("init size=4 rank=2 unseen=1\nAllGather count=10\nsync")
    ((row, _),) = job.paired()
    assert (row.bytes, row.timing, job.facts["comm_adopted"]) == (160, "events", row.comm)


def test_set_up_rows_hold_the_time_spent_waiting(tmp_path):
    job = real_ranks(tmp_path).play("""
        id id=first
        threads count=2 {
          device number=rank
          only rank=0 {
            init comm=world@ id=first blocking=0 title=tensor
            open_latch
            poll comm=world@
          }
          only rank=1 {
            await_latch
            sleep us=100000
            init comm=world@ id=first title=tensor
          }
          finalize comm=world@
          poll comm=world@
          destroy comm=world@
        }
    """)
    own = [row for row in job.setups if row.comm_rank == 0]
    assert [(row.op, row.status, row.comm_name) for row in own] == [
        (op, "ok", "tensor") for op in ("CommInitRankConfig", "CommFinalize", "CommDestroy")
    ]
    assert own[0].host_dur_ns >= 100 * MS


def test_a_failed_init_is_recorded_with_its_arguments(tmp_path):
    job = Puppet(tmp_path).play("init size=2 rank=5")
    (row,) = job.setups
    assert job.said == ["init -> 4"]
    assert (row.op, row.status, row.comm_rank, row.comm_size) == ("CommInitRank", "error", 5, 2)
    assert row.info.startswith("ncclInvalidArgument: ")


TORCHRUN = {"RANK": 5, "WORLD_SIZE": 16}
SLURM = {"SLURM_PROCID": 7, "SLURM_NTASKS": 8}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (TORCHRUN, (5, 16)),
        (SLURM, (7, 8)),
        (TORCHRUN | SLURM, (5, 16)),
        ({"OMPI_COMM_WORLD_RANK": 6, "OMPI_COMM_WORLD_SIZE": 12} | SLURM, (6, 12)),
        ({"PMI_RANK": 9, "PMI_SIZE": 10}, (9, 10)),
        ({}, (3, 4)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 1}, (3, 4)),
        ({"RANK": "master"}, (3, 4)),
    ],
    ids=["torchrun", "slurm", "both", "openmpi", "mpich", "spawn", "spawn-in-slurm", "nonsense"],
)
def test_global_rank(tmp_path, variables, expected):
    setting = "".join(f"variable name={name} text={value}\n" for name, value in variables.items())
    job = Puppet(tmp_path).play(f"{setting}init size=4 rank=3\ninit comm=pair size=2 rank=0")
    (path,) = job.files("*.csv")
    assert {(row.rank, row.world_size) for row in read_rows(path)} == {expected}
    assert path.name.startswith(f"rank{expected[0]}.")


def test_non_blocking_splits_into_one_variable_keep_their_ids(tmp_path):
    job = Puppet(tmp_path).play("""
        init size=4 blocking=0
        poll
        split comm=x parent=world color=0 blocking=0
        poll
        split comm=x parent=world color=7 blocking=0
        poll
        poll comm=x
        AllReduce comm=x
        poll comm=x
        sync
    """)
    assert [row.comm for row in job.calls] == [
        row.comm for row in job.setups if "color=7" in row.info
    ]


def test_a_thread_that_only_polls_costs_no_sequence_number(tmp_path):
    job = Puppet(tmp_path).play("""
        init size=2 blocking=0
        threads count=2 {
          only rank=0 {
            poll
          }
          only rank=1 {
            poll unseen=1
            Send peer=1
            poll
          }
        }
        Send peer=1
        poll
        sync
    """)
    assert [row.seq for row in job.calls] == [0, 1]


def test_a_non_blocking_init_is_stuck_only_while_the_job_waits_for_it(tmp_path):
    job = Puppet(tmp_path, phantom_peers=0)
    script = """
        init size=2 blocking=0
        pause
        threads count=2 {
          only rank=0 {
            poll
          }
          only rank=1 {
            pause
            _exit
          }
        }
    """

    def await_status(status):
        wait_until(lambda: [row.status for row in job.journal_rows()[:1]] == [status], status)

    with job.playing(script):
        await_status("issued")
        job.resume()
        await_status("calling")


CHANGES = {
    "window": "CommWindowRegister",
    "device_comm": "DevCommCreate",
    "suspend": "CommSuspend",
    "resume": "CommResume",
}


@pytest.mark.parametrize("blocking", [1, 0])
def test_calls_that_change_a_communicator_have_rows(tmp_path, blocking):
    script = [f"init size=2 blocking={blocking}", *CHANGES, "group {\nwindow\n}", "AllReduce"]
    job = Puppet(tmp_path).play("".join(f"{line}\npoll\n" for line in script) + "sync")
    assert job.said == []
    assert [row.op for row in job.setups[1:]] == [*CHANGES.values(), "CommWindowRegister"]
    (call,) = job.calls
    assert {(row.status, row.comm) for row in job.setups} == {("ok", call.comm)}
    assert (call.seq, call.status) == (0, "ok")
    job.check_no_harm()


@pytest.mark.parametrize("command", CHANGES)
def test_a_rank_that_waits_in_such_a_call_is_inside_it(tmp_path, command):
    job = Ranks(tmp_path, 2, lambda rank: [command] if rank == 0 else ["pause"])

    def waiting():
        rows = [row for row in job.journal_rows() if row.op == CHANGES[command]]
        return [(row.rank, row.status) for row in rows]

    with job.running():
        assert wait_until(waiting, "the call") == [(0, "calling")]


SHARING = {
    "split": ("split_share=1", "split comm=child", {}, True),
    "variable": ("", "split comm=child", {"NCCL_COMM_SPLIT_SHARE_RESOURCES": 1}, True),
    "grandchild": (
        "split_share=1",
        "split comm=mid inherit=1\nsplit comm=child parent=mid",
        {},
        True,
    ),
    "shrink": ("shrink_share=1", "shrink comm=child without=3", {}, True),
    "not shared": ("", "split comm=child split_share=1", {}, False),
    "not inherited": ("split_share=1", "split comm=mid\nsplit comm=child parent=mid", {}, False),
    "overridden": (
        "split_share=1",
        "split comm=child",
        {"NCCL_COMM_SPLIT_SHARE_RESOURCES": 0},
        False,
    ),
}


@pytest.mark.parametrize(("aborted", "other"), [("world", "child"), ("child", "world")])
@pytest.mark.parametrize("case", SHARING)
def test_an_abort_ends_the_work_of_those_that_share_resources(tmp_path, case, aborted, other):
    config, making, env, shares = SHARING[case]
    job = Puppet(tmp_path, env=env).play(f"""
        init size=4 {config}
        {making}
        AllReduce comm={other}
        sync
        gate name=g
        AllReduce comm={other}
        abort comm={aborted}
        open_gate name=g
        AllReduce comm={other}
        sync
    """)
    pairs = job.paired()
    assert [true.state == "aborted" for _, true in pairs] == [False, shares, shares]
    assert [row.status for row, _ in pairs] == ["ok", *["aborted" if shares else "ok"] * 2]


def test_relatives_go_on_after_a_revoke(tmp_path):
    script = "init size=2 split_share=1\nsplit comm=child\nrevoke comm=child\nAllReduce\nsync"
    ((row, true),) = Puppet(tmp_path).play(script).paired()
    assert (row.status, true.state == "aborted") == ("ok", False)
