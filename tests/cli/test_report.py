"""The report as text and as JSON."""

import os
import pty
import re
import subprocess
import unicodedata
from pathlib import Path
from typing import Any

import pytest

from tests.cli import made_up
from tests.cli.made_up import MS, Job, with_fact, write_csv
from tests.cli.program import blame, command, nccltap, refusal, report_json, report_words
from tests.cli.screen import read_until_closed, table_rows
from tests.support import tools

# Colour codes, a bell, C1's escape, and a change of direction.
HOSTILE = 'a\x1b[31m\x07\r\n\x9b\u202e"\\,é'


def test_a_healthy_run_has_the_promised_keys_and_figures(tmp_path: Path) -> None:
    job = Job()
    report = report_json(job.write(tmp_path), "--check")
    assert (report["schema"], report["findings"], report["gpus"]) == (1, [], [made_up.GPU])
    promised = {"ranks_found": 4, "ranks_expected": 4, "ops": 320, "timed": 320}
    assert (promised | {"captured": 0, "dropped": 0}).items() <= report["coverage"].items()

    large, small = report["operations"]
    rows = [row for rank in job.rows() for row in rank if row.get("bytes") == made_up.LARGE_BYTES]
    times = [row["gpu_share_ns"] for row in rows]
    assert (large["comm"], large["op"], large["calls"]) == (job.comm, "AllReduce", 160)
    assert (large["bytes"], small["bytes"]) == (made_up.LARGE_BYTES, made_up.SMALL_BYTES)
    assert large["gpu_total_ns"] == sum(times)
    assert (large["min_ns"], large["max_ns"]) == (min(times), max(times))
    for key in ["mean_ns", "p50_ns", "p99_ns"]:
        assert large[key] == pytest.approx(3 * MS, rel=0.02)
    assert large["algbw_gbs"] == pytest.approx(made_up.LARGE_BYTES / (3 * MS), rel=0.01)
    assert large["busbw_gbs"] == pytest.approx(1.5 * large["algbw_gbs"])
    assert large["share_of_run"] == pytest.approx(3 / 33, rel=0.05)


def test_the_verdict_comes_first_and_the_tables_bear_it_out(tmp_path: Path) -> None:
    folder = Job(straggler=3, pairs=True, skew_ns=7 * MS).write(tmp_path)
    text = nccltap("report", folder, "--tables").stdout
    assert text.startswith(f"train.py: 4 ranks on 2 hosts ({made_up.GPU}), 480 calls in ")
    opening = " ".join(text.split("\nCoverage\n")[0].split())
    report = report_json(folder)
    assert blame(report) == [("straggler", [3])]
    assert report["verdict"] in opening
    assert report["findings"][0]["summary"] in opening
    assert "Next: " + report["findings"][0]["advice"] in opening
    assert "node1" in opening

    assert table_rows(text, "Ranks")[0]["Rank"] == "3"
    large = table_rows(text, "Wait, transfer and bandwidth")[0]
    # Three of the four ranks wait 20 ms.
    assert (large["Size"], large["Wait"], large["Transfer"]) == ("64 MiB", "15 ms", "3 ms")
    assert table_rows(text, "Communicators")[0]["Set-up"] == "800 ms"
    senders = table_rows(text, "Bytes from rank to rank")
    assert (senders[2]["to 3"], senders[3]["to 2"]) == ("40 MiB", "0")
    assert table_rows(text, "Clocks")[0]["Offset"].lstrip("-") == "7 ms"


def test_grouped_sends_and_receives_are_one_all_to_all(tmp_path: Path) -> None:
    for rank, (setup, template, *_) in enumerate(Job().rows()):
        group = template | {"kind": "p2p", "redop": None, "launch_ops": 8}
        group |= {"count": 256, "bytes": 1024, "gpu_dur_ns": 8 * MS, "gpu_share_ns": MS}
        calls = [group | {"op": op, "peer": peer} for peer in range(4) for op in ("Send", "Recv")]
        numbered = [row | {"id": index} for index, row in enumerate([setup, *calls])]
        write_csv(tmp_path / f"{rank}.csv", numbered)

    (exchange,) = report_json(tmp_path)["all_to_alls"]
    assert (exchange["calls"], exchange["uneven"], exchange["mean_ns"]) == (4, False, 8 * MS)
    (row,) = table_rows(nccltap("report", tmp_path, "--tables").stdout, "All-to-all")
    assert (row["Calls"], row["Splits"], row["Mean"]) == ("4", "even", "8 ms")


def test_check_and_stall(tmp_path: Path) -> None:
    folder = Job(absent=2).write(tmp_path)
    assert blame(report_json(folder)) == [("hang", [2])]
    assert "Hang" in nccltap("report", folder, "--check", status=1).stdout
    # The job has ended, so its record decides.
    assert blame(report_json(folder, "--stall", "90.5")) == [("hang", [2])]


def test_drops_and_damage_are_said(tmp_path: Path) -> None:
    job = Job()
    job.write(tmp_path)
    rows = job.rows()[1]
    damage = rows[-1] | {"id": len(rows), "op": "damage", "info": "A block is cut short."}
    write_csv(job.file_of(tmp_path, 1), [*with_fact(rows[:5] + rows[11:], "dropped", 6), damage])

    coverage = report_json(tmp_path, "--check")["coverage"]
    assert (coverage["ops"], coverage["dropped"], coverage["issued"]) == (314, 6, 320)
    text = report_words(tmp_path)
    assert "314 written + 6 dropped = 320 issued" in text
    assert "A block is cut short" in text


def test_graph_replays_that_were_not_seen_are_said(tmp_path: Path) -> None:
    untimed = dict.fromkeys(["gpu_start_ns", "gpu_dur_ns", "gpu_share_ns", "timing"])
    captured = untimed | {"status": "captured"}
    for rank, rows in enumerate(Job(steps=2).rows()):
        changed = [row | captured if row["kind"] == "coll" else row for row in rows]
        write_csv(tmp_path / f"{rank}.csv", changed)

    report = report_json(tmp_path)
    assert (report["coverage"]["captured"], report["coverage"]["timed"]) == (16, 0)
    assert report["operations"][0]["p50_ns"] is None
    text = report_words(tmp_path)
    assert "16 captured into graphs" in text
    assert "NCCL_TAP_TIMING=kernel" in text


def test_names_cannot_steer_a_terminal_or_break_json(tmp_path: Path) -> None:
    facts = dict.fromkeys(["gpu", "program", "NCCL_ALGO"], HOSTILE)
    folder = Job(straggler=1, host_prefix=HOSTILE, comm_name=HOSTILE, facts=facts).write(tmp_path)
    texts = [
        nccltap("report", folder).stdout,
        nccltap("report", folder, "--tables").stdout,
        nccltap("report", folder, "--json").stdout,
        nccltap("diff", folder, folder).stdout,
        refusal("report", folder, "--run", HOSTILE),
    ]
    for text in texts:
        assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}
    assert "a\\x1b[31m\\x07" in texts[0]
    assert report_json(folder)["gpus"] == [HOSTILE]


def test_a_large_job_fits_a_page_or_two(tmp_path: Path) -> None:
    long_name = "compute-partition-a.rack-17.gpu-cluster.example.org-node"
    job = Job(ranks=512, steps=10, ranks_per_host=8, pairs=True, host_prefix=long_name)
    job.comm_name = long_name
    lines = nccltap("report", job.write(tmp_path), "--tables").stdout.splitlines()
    assert max(map(len, lines)) <= 110
    assert len(lines) < 220
    assert "  … and 488 more: --rows all shows them." in lines
    assert len(table_rows(nccltap("report", tmp_path, "--rows", "all").stdout, "Ranks")) == 512


def test_progress_shows_only_on_a_terminal_and_is_wiped(tmp_path: Path) -> None:
    folder = Job(steps=3).write(tmp_path)
    piped = nccltap("report", folder)
    assert piped.stderr == ""

    ours, theirs = pty.openpty()
    with subprocess.Popen(command("report", folder), stdout=subprocess.PIPE, stderr=theirs) as cli:
        os.close(theirs)
        shown = read_until_closed(ours).decode()
        assert cli.communicate()[0].decode() == piped.stdout
    os.close(ours)
    assert re.search(r"\rAnalysing \[#+ *\] +\d+%", shown)
    assert re.search(r"\r +\r$", shown)


def test_output_that_cannot_be_written_is_an_error(tmp_path: Path) -> None:
    folder = Job(steps=3).write(tmp_path)
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal("report", folder, stdout=full)
    assert "absent/r.html" in refusal("report", folder, "--html", tmp_path / "absent/r.html")


def keys_in(value: Any) -> set[str]:
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item)}
    if isinstance(value, dict):
        return set(value) | keys_in([item for key, item in value.items() if key != "measures"])
    return set()


def test_the_manual_names_every_key(tmp_path: Path) -> None:
    report = report_json(Job(absent=1, pairs=True).write(tmp_path))
    manual = (tools.ROOT / "docs/report.md").read_text()
    assert keys_in(report) <= set(re.findall(r"`(\w+)`", manual))
