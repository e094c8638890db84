"""However a hung job's files were cut or zero-filled, no innocent rank is named."""

import random
import shutil

import pytest

from tests.analysis.small_jobs import Ranks, Shape
from tests.cli.program import report_json
from tests.support.once import once

COPIES = 128
CULPRIT = 3
MESH = Shape(tensor=2, data=2, steps=60, layer_us=2000)
FILE_HEADER, BLOCK_HEADER = 12, 8


def script(rank):
    return [*MESH.script(rank), *["pause"] * (rank == CULPRIT), *MESH.step(rank), "sync"]


def hung_job(folder):
    job = Ranks(folder, MESH.ranks, script)
    with job.running():
        job.await_hang(lambda found: found["measures"]["waited_ns"] > 4e9)
    assert job.cli("export", job.out, "--format", "ranks", "-o", folder / "csv").returncode == 0
    return job


def block_ends(content):
    ends = [FILE_HEADER]
    while ends[-1] + BLOCK_HEADER <= len(content):
        length = int.from_bytes(content[ends[-1] + 2 : ends[-1] + 4], "little")
        ends.append(ends[-1] + BLOCK_HEADER + length)
    return ends


def cut(content, dice):
    return content[: dice.randrange(len(content))]


def cut_near_the_end(content, dice):
    return content[: -dice.randrange(1, min(len(content), 1500))]


def copied_earlier(content, dice):
    return content[: dice.choice(block_ends(content))]


def zero_filled_to_the_end(content, dice):
    return cut(content, dice).ljust(len(content), b"\0")


def zero_filled_in_part(content, dice):
    start = dice.randrange(len(content))
    end = min(start + dice.choice([16, 512, 4096]), len(content))
    return content[:start] + bytes(end - start) + content[end:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "harm"),
    [
        (".tap", cut),
        (".tap", cut_near_the_end),
        (".tap", copied_earlier),
        (".tap", zero_filled_to_the_end),
        (".tap", zero_filled_in_part),
        (".csv", cut),
    ],
)
def test_no_innocent_rank_is_named(tmp_path_factory, tmp_path, suffix, harm):
    job = once(tmp_path_factory, "hung-mesh", hung_job)
    files = sorted(job.folder.rglob(f"rank*{suffix}"))
    assert len(files) == MESH.ranks
    spared = found = 0
    for seed in range(COPIES):
        dice = random.Random(seed)
        harmed = dice.sample(files, dice.choice([1, 1, 2]))
        contents = {file: file.read_bytes() for file in files}
        for file in harmed:
            content = harm(contents[file], dice)
            looks_whole = suffix == ".tap" and len(content) in block_ends(contents[file])[:-1]
            # With the culprit's record lost, such a file is just what a crash leaves.
            if not (looks_whole and file != files[CULPRIT] and files[CULPRIT] in harmed):
                contents[file] = content
        copy = tmp_path / str(seed)
        copy.mkdir()
        for file, content in contents.items():
            (copy / file.name).write_bytes(content)
        report = report_json(copy)
        failures = [it for it in report["findings"] if it["kind"] in ("hang", "mismatch", "error")]
        named = {rank for finding in failures for rank in finding["ranks"]}
        assert named <= {CULPRIT}, (seed, harmed, failures)
        assert not report["verdict"].startswith("Nothing hangs"), (seed, harmed)
        if len(harmed) == 1 and files[CULPRIT] not in harmed:
            spared += 1
            found += named == {CULPRIT}
        shutil.rmtree(copy)
    # Two ranks wait for the culprit directly, so one harmed file cannot hide it.
    assert found == spared > 0
