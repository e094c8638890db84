"""Ranges, steps, memory and stacks: where in the program a call came from."""

import json
import subprocess
import sys

import pytest

from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import MS, Job, wait_until

pytestmark = pytest.mark.sanitize

TRAINING = """
    range name=train {
      range name=load category=6 {
        sleep us=2000
      }
      init size=2
      Broadcast
      repeat times=3 {
        step
        range name=forward category=1 metadata=batch=7 {
          range name=layer/0 {
            AllGather
          }
        }
        range name=backward category=2 {
          threads count=1 {
            AllReduce
          }
        }
        memory_snapshot allocated=100 reserved=200 peak=150
      }
      step_end
    }
    Reduce
    sync
"""


def events(job, category):
    (trace,) = job.files("*.trace.json")
    found = json.loads(trace.read_text())["traceEvents"]
    return [event for event in found if category in (event.get("cat"), event["ph"])]


def facts(rows, name):
    # The CSV guards text that begins with a minus.
    return [row.info.lstrip("'") for row in rows if row.kind == "meta" and row.op == name]


def test_calls_carry_their_threads_range_and_the_processs_step(tmp_path):
    job = Puppet(tmp_path).play(TRAINING)
    assert job.warnings == []
    in_steps = [
        call
        for step in range(3)
        for call in (("AllGather", "train/forward/layer|0", step), ("AllReduce", "", step))
    ]
    assert [(row.op, row.range, row.step) for row in job.calls] == [
        ("Broadcast", "train", None),
        *in_steps,
        ("Reduce", "", None),
    ]
    assert job.setups[0].range == "train"
    assert {row.stack for row in job.rows} == {None}

    totals = {words[5]: words for words in map(str.split, facts(job.rows, "range_total"))}
    assert {path: (words[0], words[4]) for path, words in totals.items()} == {
        "train": ("1", "-"),
        "train/load": ("1", "data"),
        "train/forward": ("3", "forward"),
        "train/forward/layer|0": ("3", "forward"),
        "train/backward": ("3", "backward"),
    }
    assert int(totals["train"][1]) > int(totals["train/load"][1]) >= 2 * MS
    assert facts(job.rows, "memory_peak") == ["- 100 200 150"]

    layers = [event for event in events(job, "range") if event["name"] == "layer|0"]
    gathers = [event for event in events(job, "call") if event["name"] == "AllGather"]
    for layer, call in zip(layers, gathers, strict=True):
        # The two come from different clocks.
        assert layer["ts"] - 50 <= call["ts"] <= layer["ts"] + layer["dur"] + 50
    metadata = [event["args"].get("metadata") for event in events(job, "range")]
    assert metadata.count("batch=7") == 3
    assert [event["name"] for event in events(job, "step")] == ["Step 0", "Step 1", "Step 2"]


@pytest.mark.browser
def test_perfetto_shows_every_range_and_reading(tmp_path, perfetto):
    job = Puppet(tmp_path).play(TRAINING)
    merged = tmp_path / "merged.json"
    assert job.cli("export", job.out, "--format", "chrome", "-o", merged).returncode == 0
    for trace in (*job.files("*.trace.json"), merged):
        perfetto.open(trace)
        assert perfetto.problems() == {}
        depths = perfetto.query(
            "select name, depth, count(*) n from slice where category = 'range' group by 1, 2"
        )
        assert {(row["name"], row["depth"], row["n"]) for row in depths} == {
            ("train", 0, 1),
            ("load", 1, 1),
            ("forward", 1, 3),
            ("backward", 1, 3),
            ("layer|0", 2, 3),
        }
        assert perfetto.value("select count(*) from slice where category = 'step'") == 3
        assert perfetto.value("select sum(value) from counter") == 3 * (100 + 200 + 150)


def test_an_excerpt_has_only_the_ranges_around_its_calls(tmp_path):
    job = Puppet(tmp_path).play(TRAINING)
    done = job.cli("export", job.out, "--format", "chrome", "--step", "1", "-o", "-")
    found = json.loads(done.stdout)["traceEvents"]
    assert [event["name"] for event in found if event.get("cat") == "step"] == ["Step 1"]
    names = {event["name"] for event in found if event.get("cat") == "range"}
    assert names == {"train", "forward", "layer|0", "backward"}


@pytest.mark.parametrize("options", [{"traced": False}, {"settings": {"level": "off"}}])
def test_ranges_do_nothing_without_tracing(tmp_path, options):
    job = Puppet(tmp_path, **options).play(TRAINING + "pause_recording\nflush\n")
    assert (job.said, job.result.stderr, job.files()) == ([], "", [])


def test_ranges_alone_leave_no_file(tmp_path):
    job = Puppet(tmp_path).play("repeat times=20000 {\nrange name=a {\nstep\n}\n}\nflush")
    assert (job.result.stderr, job.files()) == ("", [])


def test_ranges_beyond_the_depth_still_match_their_ends(tmp_path):
    job = Puppet(tmp_path).play("""
        init size=2
        range_pop
        repeat times=40 {
          range_push name=a
        }
        AllReduce
        repeat times=39 {
          range_pop
        }
        AllReduce
        sync
    """)
    assert [row.range for row in job.calls] == ["/".join("a" * 32), "a"]
    assert [event["args"]["status"] for event in events(job, "range")] == ["ok"] * 31 + ["open"]


def test_names_that_never_repeat_become_one(tmp_path):
    job = Puppet(tmp_path).play("""
        init size=2
        repeat times=10 {
          repeat times=300 {
            range name=iteration# {
              range name=forward {
              }
            }
          }
          flush
        }
        range name=iteration# {
          range name=forward {
            AllReduce
          }
        }
        sync
    """)
    assert [row.range for row in job.calls] == ["(other)/forward"]
    totals = [info.split() for info in facts(job.rows, "range_total")]
    assert sum(int(words[0]) for words in totals) == 2 * 3001


def test_ranges_that_are_dropped_are_counted(tmp_path):
    job = Puppet(tmp_path).play("repeat times=9000 {\nrange name=a {\n}\n}\ninit size=2")
    (total,) = facts(job.rows, "range_total")
    assert int(total.split()[0]) + int(job.facts["marks_dropped"]) == 9000
    assert len(job.warnings) == 1


def test_a_thread_that_ends_closes_its_ranges_and_a_child_has_none(tmp_path):
    job = Puppet(tmp_path).play("""
        range name=parent {
          step number=5
          processes count=1 {
            init size=2
            repeat times=2 {
              threads count=1 {
                range_push name=left_open
                AllReduce
              }
            }
            Reduce
            sync
          }
        }
    """)
    assert [(row.range, row.step) for row in job.calls] == [("left_open", None)] * 2 + [("", None)]
    assert [event["args"]["status"] for event in events(job, "range")] == ["ok", "ok"]


def test_flush_leaves_all_in_the_journal_of_a_job_that_dies_at_once(tmp_path):
    script = """
        init size=2
        step number=41
        range name=done {
          AllReduce times=10
        }
        sync
        range name=fatal {
          flush
          _exit
        }
    """
    job = Puppet(tmp_path).play(script)
    job.cli("export", job.out, "--format", "ranks", "-o", job.out)
    assert [(row.status, row.range, row.step) for row in job.calls] == [("ok", "done", 41)] * 10
    assert [(event["name"], event["args"]["status"]) for event in events(job, "range")] == [
        ("done", "ok"),
        ("fatal", "open"),
    ]


NVTX = "nvtx_range name=outer {\ninit size=2\nnvtx_range name=inner {\nAllReduce\n}\n}\nsync"


@pytest.mark.parametrize(
    ("level", "env", "expected"),
    [
        ("detailed", {}, "outer/inner"),
        ("basic", {}, ""),
        ("detailed", {"NVTX_INJECTION64_PATH": "/a/profiler/that/is/absent.so"}, ""),
    ],
)
def test_the_jobs_own_nvtx_ranges_count_unless_a_profiler_has_them(tmp_path, level, env, expected):
    job = Puppet(tmp_path, settings={"level": level}, env=env).play(NVTX)
    assert [row.range for row in job.calls] == [expected]
    # What NVTX answers without any tool.
    assert {line.split()[-1] for line in job.said} == {"-2"}


def test_used_memory_is_sampled_off_the_callers_thread(tmp_path):
    job = Puppet(tmp_path, settings={"level": "detailed"})

    def used():
        peaks = facts(job.journal_rows(), "memory_peak")
        return int(peaks[0].split()[0]) if peaks else None

    with job.playing("init size=2\nAllReduce\nsync\npause\nallocate bytes=3000000\npause"):
        before = wait_until(lambda: [used()] if used() is not None else None, "a reading")[0]
        job.resume()
        wait_until(lambda: used() > before, "a second reading")
    after = int(job.facts["memory_peak"].split()[0])
    assert 3_000_000 <= after - before < 6_000_000
    assert {event["args"]["bytes"] for event in events(job, "C")} == {before, after}
    job.check_no_harm()


def test_each_distinct_stack_is_stored_once(tmp_path):
    job = Puppet(tmp_path, settings={"level": "full"}).play("""
        init size=2
        AllReduce times=50
        range name=deeper {
          AllReduce times=50
        }
        sync
    """)
    first, second = job.calls[0].stack, job.calls[-1].stack
    assert [row.stack for row in job.calls] == [first] * 50 + [second] * 50
    stacks = {int(words[0]): words[1:] for words in map(str.split, facts(job.rows, "stack"))}
    assert set(stacks) == {job.setups[0].stack, first, second}
    assert len(facts(job.rows, "stack")) == 3
    assert len(stacks[second]) > len(stacks[first])

    files = {words[0]: words[1:] for words in map(str.split, facts(job.rows, "code_file"))}
    puppet = job.program
    build_id, path = files[stacks[first][0].split("+")[0]]
    assert path == str(puppet.resolve())
    assert build_id in subprocess.check_output(["readelf", "-n", puppet], text=True)
    own = [frame.split("+") for frame in stacks[second]]
    addresses = [address for file, address in own if files[file][1] == path]
    names = subprocess.check_output(["addr2line", "-Cfe", puppet, *addresses], text=True)
    assert "::range(" in names
    assert "main" in names.split()


PYTHON_JOB = """
import ctypes, sys
import nccltap

nccl = ctypes.CDLL(sys.argv[1])
comm = ctypes.c_void_p()
assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0

@nccltap.range("reduce", "communication")
def reduce(count):
    "Its own words."
    assert nccl.ncclAllReduce(None, None, ctypes.c_size_t(0), 7, 0, comm, None) == 0
    return count

assert reduce.__doc__ == "Its own words."
for _ in range(2):
    with nccltap.step(), nccltap.range("époque", metadata={"a": 1}, b=2):
        assert reduce(3) == 3
try:
    with nccltap.range("fails"):
        raise KeyError
except KeyError:
    pass
nccltap.pause()
reduce(0)
nccltap.resume()
nccltap.step(9)
reduce(0)
nccltap.memory_snapshot(5, 6, 7, device=0)
nccltap.memory_snapshot()
nccltap.flush()
assert "torch" not in sys.modules
"""


@pytest.mark.skipif(bool(tools.sanitizer()), reason="Python cannot load a sanitized library")
@pytest.mark.parametrize("traced", [True, False])
def test_the_python_functions(tmp_path, traced):
    job = Job(tmp_path, traced=traced, loader=False, env={"PYTHONPATH": tools.ROOT / "python"})
    nccl = "sim/rocm/librccl.so.1" if job.is_on_amd else "sim/libnccl.so.2"
    job.run(sys.executable, "-c", PYTHON_JOB, tools.build_dir() / nccl)
    if not traced:
        assert job.files() == []
        return
    assert [(row.range, row.step, row.seq) for row in job.calls] == [
        ("époque/reduce", 0, 0),
        ("époque/reduce", 1, 1),
        ("reduce", 9, 3),
    ]
    assert events(job, "range")[1]["args"]["metadata"] == "a=1, b=2"
    assert facts(job.rows, "memory_peak") == ["- 5 6 7"]


def test_the_header_is_c_too(tmp_path):
    source = tmp_path / "job.c"
    source.write_text(
        "#include <nccltap.h>\nint main(void) {\n"
        '  nccltap_range_push("a", NCCLTAP_DATA, NULL);\n'
        "  return nccltap_find_api() != NULL || dlerror() != NULL;\n}\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    program = tmp_path / "job"
    include = f"-I{tools.ROOT / 'include'}"
    subprocess.run(["cc", *strict, include, source, "-o", program, "-ldl"], check=True)
    assert subprocess.run([program]).returncode == 0
