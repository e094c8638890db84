"""Each call of each replay of a CUDA graph is a row, as in the simulator's log."""

import json
import random

import pytest

from tests.support.puppet import Puppet
from tests.support.tracing import US
from tests.support.vendors import KERNEL, nvidia_only, on_nvidia

pytestmark = pytest.mark.sanitize
MODES = {
    "events": {},
    "poll": {"timing": "poll"},
    "kernel": {"timing": "kernel"},
    "host": {"timing": "host"},
    "sampled": {"sample": 4},
}
every_mode = pytest.mark.parametrize(
    "mode", [KERNEL if mode == "kernel" else mode for mode in MODES]
)


def capture(*counts, end, begin=""):
    calls = "\n".join(f"AllReduce stream=s count={count}" for count in counts)
    return f"begin_capture stream=s {begin}\n{calls}\nend_capture stream=s {end}\n"


def play(folder, script, mode="events", **options):
    job = Puppet(folder, settings=MODES[mode], **options)
    job.play(f"stream name=s\nstream name=t\ninit size=2\n{script}\nsync")
    job.check_no_harm()
    return job


def replayed(job):
    """The count and the replay of each row. They must be the log's."""
    rows = [(row.op, row.count, row.replay) for row in job.calls if row.replay]
    assert sorted(rows) == sorted((op.op, op.count, op.replay) for op in job.log.ops if op.replay)
    assert [row.id for row in job.rows] == list(range(len(job.rows)))
    return [(count, replay) for _, count, replay in rows]


@every_mode
def test_60_replays_of_4_calls_are_240_rows(tmp_path, mode):
    script = capture(1, 2, 3, 4, end="graph=g") + "repeat times=60 {\nreplay graph=g\n}"
    job = play(tmp_path, script, mode)
    assert replayed(job) == [(count, replay) for replay in range(1, 61) for count in (1, 2, 3, 4)]
    assert [row.status for row in job.calls[:4]] == ["captured"] * 4
    for row in job.calls[4:]:
        assert (row.seq, row.status) == (row.count - 1, "issued" if mode == "host" else "ok")
        assert ("in_replay" in row.flags) == (row.gpu_share_ns is None) == (mode != "kernel")
    assert [(it["result"], it["event_nodes"]) for it in job.log.captures] == [(0, 0)]
    assert "graph_replays_unseen" not in str(job.report()["notes"])


@pytest.mark.parametrize("mode", ["events", KERNEL])
def test_a_replay_of_identical_calls_is_one_step(tmp_path, mode):
    script = capture(64, 64, 64, end="graph=g") + "repeat times=40 {\nreplay graph=g\n}"
    steps = play(tmp_path, script, mode).report()["steps"]
    assert (steps["count"], steps["calls_per_step"]) == (40, 3)


def test_an_eager_warm_up_is_not_taken_for_quicker_replays(tmp_path):
    script = "AllReduce stream=s count=64 times=12\n" + capture(64, 64, 64, end="graph=g")
    script += "repeat times=40 {\nkernel us=2000 stream=s\nreplay graph=g stream=s\n}"
    steps = play(tmp_path, script).report()["steps"]
    assert steps["calls_per_step"] == 3
    assert min(step["duration_ns"] for step in steps["series"]) >= 2000 * US


def test_a_replay_has_a_start_and_an_end(tmp_path):
    body = "kernel us=3000 stream=s\nAllReduce stream=s times=2\nkernel us=2000 stream=s"
    graph = f"begin_capture stream=s\n{body}\nend_capture stream=s graph=g"
    replays = "replay graph=g stream=t\n" * 3
    job = play(tmp_path, f"{graph}\ngate name=held stream=t\n{replays}open_gate name=held")
    for row in job.calls[2:]:
        true = job.log.graph_launches[row.replay - 1]
        assert row.gpu_start_ns == pytest.approx(true["head_ns"], abs=row.uncertainty_ns + 5 * US)
        assert row.gpu_dur_ns == pytest.approx(true["end_ns"] - true["head_ns"], abs=2 * US)
        assert row.host_start_ns - 5 * US <= true["called_ns"] <= row.launch_return_ns + 5 * US
        assert (row.launch_ops, row.exposed_ns, row.busbw_gbs) == (2, None, None)
    events = json.loads(job.files("*.trace.json")[0].read_text())["traceEvents"]
    assert [it["name"] for it in events if it.get("cat") == "gpu"] == ["Replay of 2 calls"] * 3


SHAPES = {
    "piecewise": (
        capture(1, end="graph=a")
        + "begin_capture stream=s\nkernel us=5 stream=s\nend_capture stream=s graph=plain\n"
        + capture(2, end="graph=b")
        + "repeat times=2 {\nreplay graph=a\nAllGather\nreplay graph=plain\nreplay graph=b\n}",
        [(1, 1), (2, 1), (1, 2), (2, 2)],
    ),
    "captured again": (
        capture(1, end="graph=g")
        + "replay graph=g\ndestroy_exec graph=g\n"
        + "begin_capture stream=s\nkernel us=5 stream=s\nend_capture stream=s graph=g\n"
        + "replay graph=g\ndestroy_exec graph=g\n"
        + capture(2, end="graph=g")
        + "replay graph=g",
        [(1, 1), (2, 1)],
    ),
    "after graphs that ended unseen": (
        capture(1, end="keep=a")
        + "destroy_graph name=a by=driver\n"
        + capture(2, end="keep=b graph=captured")
        + capture(3, end="keep=c")
        + "destroy_graph name=b by=driver\nclone_graph from=c name=d\n"
        + "instantiate from=d graph=cloned\ndestroy_graph name=d by=driver\n"
        + "new_graph name=e\ninstantiate from=e graph=empty\n"
        + "replay graph=captured\nreplay graph=cloned\nreplay graph=empty",
        [(2, 1), (3, 1)],
    ),
    "cloned": (
        capture(1, end="keep=first graph=a")
        + "clone_graph from=first name=copy\ndestroy_graph name=first\n"
        + "instantiate from=copy graph=b with=flags\ninstantiate from=copy graph=c with=params\n"
        + "replay graph=a\nreplay graph=b\nreplay graph=c",
        [(1, 1), (1, 2), (1, 3)],
    ),
    "updated": (
        capture(1, end="graph=g")
        + capture(2, end="keep=alike")
        + capture(3, 4, end="keep=unlike")
        + "replay graph=g\nupdate graph=g from=alike\nreplay graph=g\n"
        + "update graph=g from=unlike\nreplay graph=g",
        [(1, 1), (2, 1), (2, 2)],
    ),
    "children": (
        capture(1, 2, end="keep=a graph=alone")
        + capture(3, end="keep=b")
        + "new_graph name=parent\nadd_child parent=parent child=a\n"
        + "add_child parent=parent child=b generic=1\ninstantiate from=parent graph=g\n"
        + "replay graph=alone\nreplay graph=g",
        [(1, 1), (2, 1), (1, 2), (2, 2), (3, 1)],
    ),
    "captured into a graph": (
        capture(1, end="keep=growing graph=early")
        + capture(2, begin="into=growing", end="graph=late")
        + "replay graph=early\nreplay graph=late",
        [(1, 1), (1, 2), (2, 1)],
    ),
    "on several streams": (
        "begin_capture stream=s\nrecord event=e stream=s\nwait event=e stream=t\n"
        "group {\nSend peer=1 count=1 stream=t\nRecv peer=1 count=2 stream=t\n}\n"
        "record event=e stream=t\nwait event=e stream=s\nend_capture stream=s graph=g\n"
        "replay graph=g",
        [(1, 1), (2, 1)],
    ),
    "per-thread names": (
        "begin_capture ptsz=1\nAllReduce stream=per_thread\nend_capture ptsz=1 graph=g\n"
        "replay graph=g ptsz=1",
        [(1, 1)],
    ),
    "with a rejected call": (
        "begin_capture stream=s\nAllReduce stream=s\nReduce stream=s root=9\n"
        "group {\nAllReduce stream=s count=2\nReduce stream=s root=9\n}\n"
        "end_capture stream=s graph=g\nreplay graph=g",
        [(1, 1)],
    ),
}


@pytest.mark.parametrize("mode", ["events", KERNEL, "host"])
@pytest.mark.parametrize(
    "shape", [on_nvidia(name) if "by=driver" in SHAPES[name][0] else name for name in SHAPES]
)
def test_graphs_are_followed(tmp_path, shape, mode):
    script, expected = SHAPES[shape]
    job = play(tmp_path, script, mode, reuse_handles=1)
    assert replayed(job) == expected
    statuses = {row.status for row in job.calls if row.replay}
    assert statuses == {"issued" if mode == "host" else "ok"}


@pytest.mark.parametrize("version", [22707, 23207])
@nvidia_only
def test_the_plugin_times_the_graph_that_was_launched(tmp_path, version):
    """The two hold the same call on the same buffers."""
    graphs = capture(1000, end="graph=a") + capture(1000, end="graph=b")
    script = graphs + "".join(f"replay graph={name}\n" for name in "bbaba")
    job = play(tmp_path, script, "kernel", nccl_version=version)
    rows = job.calls[2:]
    assert [(row.seq, row.replay) for row in rows] == [(1, 1), (1, 2), (0, 1), (1, 3), (0, 2)]
    for row, true in zip(rows, [op for op in job.log.ops if op.replay], strict=True):
        assert (row.timing, row.flags) == ("kernel", set())
        assert row.gpu_dur_ns == pytest.approx(true.end_ns - true.start_ns, abs=2 * US)


@every_mode
def test_a_graph_captured_in_a_pause_is_followed_after_it(tmp_path, mode):
    paused = capture(1, 2, end="graph=g") + "replay graph=g\nsync"
    job = play(tmp_path, f"pause_recording\n{paused}\nresume_recording\nreplay graph=g", mode)
    assert [(row.seq, row.replay) for row in job.calls] == [(0, 2), (1, 2)]
    assert job.facts["dropped"] == "0"


def test_a_launch_that_fails_is_no_replay(tmp_path):
    failing = "begin_capture stream=t\nreplay graph=g stream=t\nend_capture stream=t\n"
    failing += "stream name=gone\ndestroy_stream stream=gone\nreplay graph=g stream=gone\n"
    job = Puppet(tmp_path).play(
        f"stream name=s\nstream name=t\ninit size=2\n{capture(1, end='graph=g')}"
        f"{failing}replay graph=g\nsync"
    )
    assert [(row.replay, row.status) for row in job.calls[1:]] == [(1, "ok")]


def test_a_replaced_child_is_reported_as_unseen(tmp_path):
    script = capture(1, end="keep=a") + capture(2, end="keep=b")
    script += "new_graph name=parent\nadd_child parent=parent child=a node=n\n"
    script += "instantiate from=parent graph=g\nreplay graph=g\n"
    job = play(tmp_path, script + "set_child graph=g node=n child=b\nreplay graph=g")
    assert [(row.count, row.replay) for row in job.calls if row.replay] == [(1, 1)]
    assert "some of their replays were not seen" in str(job.report()["notes"])


@pytest.mark.parametrize("mode", ["events", "kernel"])
@nvidia_only
def test_with_a_static_runtime_only_the_plugin_sees_replays(tmp_path, mode):
    script = (
        capture(1, begin="by=driver", end="graph=g by=driver") + "replay graph=g by=driver\n" * 2
    )
    job = play(tmp_path, script, mode)
    assert [row.replay for row in job.calls] == ([None, 1, 2] if mode == "kernel" else [None])
    assert ("graph_replays_unseen" in str(job.report()["notes"])) == (mode == "events")


def test_a_replay_costs_two_events_and_forty_bytes_whatever_it_holds(tmp_path):
    graph = "begin_capture stream=s\nAllReduce stream=s times=160\nend_capture stream=s graph=g\n"
    costs = []
    for times in (10, 210):
        script = f"{graph}repeat times={times} {{\nreplay graph=g\n}}"
        job = play(tmp_path / str(times), script, env={"NCCL_TAP_EXPORT": "none"}, latency_us=0)
        calls = [call for call in job.log.calls_from("nccltap.so") if call["job_thread"]]
        records = sum(call["count"] for call in calls if "Record" in call["call"])
        costs.append((records, job.files("*.tap")[0].stat().st_size))
        assert job.report()["coverage"]["replayed"] == 160 * times
    assert costs[1][0] - costs[0][0] == 2 * 200
    assert costs[1][1] - costs[0][1] <= 40 * 200


def test_replays_outlive_the_size_cap(tmp_path):
    graph = capture(1, 2, end="graph=g")
    script = f"{graph}repeat times=40 {{\nAllGather times=4000\nsync\nflush\n}}\nreplay graph=g"
    env = {"NCCL_TAP_MAX_MB": 1}
    job = play(tmp_path, script, env=env, log="", latency_us=0)
    assert not any(row.status == "captured" for row in job.calls)
    assert [(row.count, row.replay) for row in job.calls[-2:]] == [(1, 1), (2, 1)]


def random_graph_script(seed):
    chance = random.Random(seed)
    counts = iter(range(1, 10_000))
    graphs, executables, lines = [], [], []
    for turn in range(80):
        action = chance.choice(["capture", "clone", "nest", "instantiate", "end", *["replay"] * 4])
        if action == "capture" or not graphs:
            some = [next(counts) for _ in range(chance.choice([0, 1, 2, 3]))]
            lines.append(capture(*some, end=f"keep=g{turn}"))
            graphs.append(f"g{turn}")
        elif action == "clone":
            lines.append(f"clone_graph from={chance.choice(graphs)} name=g{turn}")
            graphs.append(f"g{turn}")
        elif action == "nest":
            lines.append(f"new_graph name=g{turn}")
            lines += [
                f"add_child parent=g{turn} child={name}" for name in chance.choices(graphs, k=2)
            ]
            graphs.append(f"g{turn}")
        elif action == "instantiate" or not executables:
            lines.append(f"instantiate from={chance.choice(graphs)} graph=x{turn}")
            executables.append(f"x{turn}")
        elif action == "end":
            lines.append(f"destroy_graph name={graphs.pop(chance.randrange(len(graphs)))}")
            lines.append(
                f"destroy_exec graph={executables.pop(chance.randrange(len(executables)))}"
            )
        else:
            lines.append(f"replay graph={chance.choice(executables)} stream=t\nAllGather stream=t")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_give_the_rows_of_the_log(tmp_path, seed):
    mode = list(MODES)[seed % len(MODES)]
    job = play(tmp_path, random_graph_script(seed), mode, reuse_handles=1)
    assert replayed(job)
    assert job.said == []
