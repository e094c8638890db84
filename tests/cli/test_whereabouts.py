"""Where in the program the parties of a finding were, and how their stacks are named."""

import os
import random
import subprocess

import pytest

from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, SECOND
from tests.cli.program import report_json, report_words

TIMEOUT = 600 * SECOND
BUILD_ID = "00c0ffee"
SOURCE = """\
namespace solver {
static inline __attribute__((always_inline)) void store(volatile int* out) { *out = 7; }
inline __attribute__((always_inline)) void inner(volatile int* out) { store(out); }
void exchange(volatile int* out, int (*)(double)) { inner(out); }
}
extern "C" int f() { return 1; }
extern "C" __attribute__((visibility("hidden"))) int secret() { return 2; }
void in_lambda(volatile int* out) {
  [](volatile int* to) __attribute__((noipa)) { solver::store(to); }(out);
}
"""
EXCHANGE = "_ZN6solver8exchangeEPViPFidE"


def places(finding):
    return [
        (party["role"], place["moment"], place["ranks"], place["range"])
        for party in finding["parties"]
        for place in party["whereabouts"]
    ]


def test_each_party_of_a_hang_is_placed(tmp_path):
    job = SketchedJob(tmp_path, 5, [0, 1, 2, 3], [0, 4])
    job.meet([0, 1, 2, 3], cells_of=lambda _: {"range": "load"})
    for rank, path in [(0, "train/backward"), (1, "train/backward"), (2, "eval")]:
        job.call([0, 1, 2, 3], rank, 2 * SECOND, status="running", range=path)
        job.call([0, 1, 2, 3], rank, 3 * SECOND, status="queued", range="later")
    job.call([0, 4], 4, 4 * SECOND, status="running", range="log")
    (hang,) = job.report(TIMEOUT)["findings"]
    assert places(hang) == [
        ("entered", "call", [0, 1], "train/backward"),
        ("entered", "call", [2], "eval"),
        ("never called it", "last_call", [3], "load"),
        ("waiting, here or elsewhere", "last_call", [4], "log"),
    ]
    assert "Never called it: rank 3 - Last call from: range load, on rank 3" in report_words(
        tmp_path
    )


def test_a_hang_without_gpu_times_is_placed(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for rank, path in [(0, "first"), (1, "first"), (0, "second")]:
        job.call(job.world, rank, SECOND, status="issued", range=path)
    (hang,) = job.report(TIMEOUT, timing="host")["findings"]
    assert [place[1:] for place in places(hang)] == [
        ("call", [0], "second"),
        ("last_call", [1], "first"),
    ]


def test_each_side_of_a_mismatch_is_placed(tmp_path):
    job = SketchedJob(tmp_path, 3)
    job.train(3)
    odd = {"count": 7, "range": "log"}
    job.meet(job.world, cells_of=lambda rank: odd if rank == 1 else {"range": "backward"})
    job.meet(job.world, cells_of=lambda _: {"range": "later"})
    (mismatch,) = job.report()["findings"]
    assert places(mismatch) == [
        ("called", "call", [0, 2], "backward"),
        ("differs", "call", [1], "log"),
    ]


def test_the_ends_of_a_transfer_are_told_from_those_of_the_way_back(tmp_path):
    job = SketchedJob(tmp_path, 2)
    for rank, op, count in [(0, "Send", 4), (1, "Recv", 4), (1, "Send", 8), (0, "Recv", 9)]:
        cells = {"op": op, "peer": 1 - rank, "count": count, "range": f"{op} {count}"}
        job.call(job.world, rank, SECOND, SECOND + MS, **cells)
    (mismatch,) = job.report()["findings"]
    assert [place[2:] for place in places(mismatch)] == [([1], "Send 8"), ([0], "Recv 9")]


class Library:
    def __init__(self, folder):
        self.source = folder / "solver.cpp"
        self.source.write_text(SOURCE)
        self.path = folder / "libsolver.so"
        flags = ["-g", "-O1", "-shared", "-fPIC", "-fcf-protection=none", "-fno-toplevel-reorder"]
        link = f"-Wl,--build-id=0x{BUILD_ID}"
        subprocess.run(["g++", *flags, link, "-o", self.path, self.source], check=True)
        listing = subprocess.check_output(["nm", "--print-size", self.path], text=True)
        sized = [words for words in map(str.split, listing.splitlines()) if len(words) == 4]
        self.start = {name: int(start, 16) for start, _, _, name in sized}
        self.end = {name: self.start[name] + int(size, 16) for _, size, _, name in sized}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("library"))


def write_hang(folder, files, frames):
    """Rank 0 waits with that stack. Frames are pairs of an index into `files` and an address."""
    job = SketchedJob(folder / "run", 2)
    for number, (path, build_id) in enumerate(files, 1):
        job.fact(0, "code_file", f"{number} {build_id} {path}")
    job.fact(0, "stack", "1 " + " ".join(f"{file + 1}+{address:x}" for file, address in frames))
    job.call(job.world, 0, SECOND, status="running", stack=1)
    job.report(TIMEOUT)
    return job.folder


def stack_in(report):
    return report["findings"][0]["parties"][0]["whereabouts"][0]["stack"]


def test_a_stripped_library_is_named_from_its_separate_debug_file(tmp_path, library):
    stripped, debug = tmp_path / "libsolver.so", tmp_path / "libsolver.debug"
    subprocess.run(["objcopy", "--only-keep-debug", library.path, debug], check=True)
    link = f"--add-gnu-debuglink={debug}"
    subprocess.run(["objcopy", "--strip-all", link, library.path, stripped], check=True)
    run = write_hang(tmp_path, [(stripped, BUILD_ID)], [(0, library.end["secret"])])
    (frame,) = stack_in(report_json(run))
    assert (frame["function"], frame["source"]) == ("secret", f"{library.source}:7")


def test_a_call_that_is_inlined_into_a_lambda_keeps_its_frame(tmp_path, library):
    (start,) = (at for name, at in library.start.items() if name.startswith("_ZZ9in_lambda"))
    run = write_hang(tmp_path, [(library.path, BUILD_ID)], [(0, start + 1)])
    inlined, caller = stack_in(report_json(run))
    assert (inlined["function"], inlined["source"]) == ("store", f"{library.source}:2")
    assert "lambda" in caller["function"]
    assert caller["source"] == f"{library.source}:9"


def test_frames_get_names_and_lines(tmp_path, library):
    frames = [(0, library.start[EXCHANGE] + 1), (0, library.end["f"]), (0, library.end["secret"])]
    run = write_hang(tmp_path, [(library.path, BUILD_ID)], frames)
    innermost, *others = stack_in(report_json(run))
    assert innermost["function"] == "store"
    assert innermost["source"] == f"{library.source}:2"
    assert [(one["function"], one["source"], one["inlined"]) for one in others] == [
        ("solver::inner", f"{library.source}:3", True),
        ("solver::exchange", f"{library.source}:4", False),
        ("f", f"{library.source}:6", False),
        ("secret", f"{library.source}:7", False),
    ]
    assert f"#2 solver::exchange at {library.source}:4" in report_words(run)


def test_a_stripped_function_does_not_get_its_neighbours_name(tmp_path, library):
    stripped = tmp_path / "libstripped.so"
    subprocess.run(["strip", "-o", stripped, library.path], check=True)
    frames = [(0, library.end["f"]), (0, library.start["secret"] + 1), (-1, 0x7F00)]
    text = report_words(write_hang(tmp_path, [(stripped, BUILD_ID)], frames))
    assert f"#0 f (libstripped.so) #1 libstripped.so+{frames[1][1]:#x} #2 (code in no file)" in text


def test_files_that_cannot_be_trusted_give_addresses(tmp_path, library):
    os.mkfifo(tmp_path / "pipe")
    paths = [library.path, tmp_path / "absent", tmp_path / "pipe", tmp_path, library.source]
    frames = [(index, library.end["f"]) for index in range(len(paths))]
    report = report_json(write_hang(tmp_path, [(path, "0bad") for path in paths], frames))
    assert [(one["function"], one["file"], one["address"]) for one in stack_in(report)] == [
        (None, str(path), hex(library.end["f"])) for path in paths
    ]
    (note,) = [note["text"] for note in report["notes"] if note["kind"] == "unnamed_frames"]
    assert f"Changed since the job: {library.path}." in note
    assert str(tmp_path / "absent") in note


def test_damaged_files_are_survived(tmp_path, library):
    dice = random.Random(1)
    whole = library.path.read_bytes()
    files = []
    for number in range(20):
        damaged = bytearray(whole[: dice.randrange(len(whole))] if number < 4 else whole)
        # The symbols and the section headers are at the end.
        for _ in range(0 if number < 4 else 60):
            damaged[-1 - dice.randrange(4000)] = dice.choice([0, 0x7F, 0xFF])
        files.append((tmp_path / f"damaged{number}", BUILD_ID))
        files[-1][0].write_bytes(damaged)
    frames = [(index, library.end["f"]) for index in range(len(files))]
    named = stack_in(report_json(write_hang(tmp_path, files, frames)))
    assert [frame["file"] for frame in named] == [str(path) for path, _ in files]
    assert "f" in [frame["function"] for frame in named]
