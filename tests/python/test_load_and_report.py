"""nccltap.load, nccltap.report, and the script that plots a run."""

import subprocess
import sys

import pandas
import pytest

import nccltap
from tests.analysis.sketched_job import SketchedJob
from tests.cli.made_up import MS, SECOND, Job, read_csv
from tests.cli.program import blame, report_json
from tests.cli.program import nccltap as program
from tests.support import tools, tracing

TEXT_COLUMNS = {
    *("host", "comm", "comm_name", "kind", "op", "dtype", "redop", "stream", "timing", "status"),
    *("info", "flags", "algo", "proto", "range", "joined_by", "after", "site"),
}


def test_importing_it_loads_nothing_else():
    script = (
        "import sys, importlib; old = {*sys.modules}; import nccltap; print({*sys.modules} - old)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "{'nccltap'}\n"


def test_every_cell_is_typed_and_exact(tmp_path):
    folder = Job(steps=5, pairs=True, absent=1, skew_ns=7 * MS + 1).write(tmp_path / "run")
    program("export", folder, "--format", "csv", "-o", tmp_path / "all.csv")
    rows = sorted(read_csv(tmp_path / "all.csv"), key=lambda row: (row["rank"], int(row["id"])))

    frame = nccltap.load(folder)
    assert list(frame) == list(rows[0])
    assert frame.gpu_start_ns.isna().any()
    assert any(int(float(time)) != time for time in frame.gpu_start_ns.dropna())
    for name in frame:
        expected = "Float64" if name.endswith("_gbs") else "Int64"
        assert frame[name].dtype == ("string" if name in TEXT_COLUMNS else expected), name
        if not name.endswith("_gbs"):
            cells = ["" if value is pandas.NA else str(value) for value in frame[name]]
            assert cells == [row[name] for row in rows], name


@pytest.mark.parametrize("text", ["None", "007", "1e5", "=1+1", "-x", "'a", 'a,"b"\nµ'])
def test_names_come_back_as_the_job_gave_them(text, tmp_path):
    Job(steps=2, comm_name=text).write(tmp_path / "run")
    assert set(nccltap.load(tmp_path / "run").comm_name.dropna()) == {text}
    nccltap.to_parquet(tmp_path / "run", tmp_path / "calls")
    assert set(pandas.read_parquet(tmp_path / "calls").comm_name.dropna()) == {text}


def test_selections(tmp_path):
    Job(steps=10, pairs=True).write(tmp_path)
    assert set(nccltap.load(tmp_path, ranks=0)["rank"]) == {0}
    assert set(nccltap.load(tmp_path, ranks="2-")["rank"]) == {2, 3}
    calls = nccltap.load(tmp_path, ranks=range(2), steps=[3, 4], comm="pair", calls_only=True)
    assert calls[["rank", "op", "seq"]].to_numpy().tolist() == [
        *([0, "Send", 3], [0, "Send", 4], [1, "Recv", 3], [1, "Recv", 4])
    ]


def test_the_calls_alone_have_their_steps_and_the_same_types(tmp_path):
    job = Job(steps=10, pairs=True)
    rows = nccltap.load(job.write(tmp_path))
    calls = nccltap.load(tmp_path, calls_only=True)
    assert set(rows.kind) == {"setup", "coll", "p2p", "meta"}
    assert calls.groupby("op").size().to_dict() == {"AllReduce": 80, "Recv": 20, "Send": 20}
    assert calls.step.tolist() == [step for step in range(10) for _ in range(3)] * job.ranks
    assert calls.dtypes.equals(rows.dtypes)
    assert calls.index.equals(pandas.RangeIndex(job.ops))


def test_of_several_runs_the_newest_is_taken_with_a_warning(tmp_path):
    jobs = [Job(steps=2, number=number) for number in (1, 2)]
    folders = [job.write(tmp_path / f"-{job.number}") for job in jobs]
    with pytest.warns(UserWarning, match="--run") as caught:
        assert set(nccltap.load(folders).comm.dropna()) == {jobs[1].comm}
        assert set(nccltap.load(folders, run=1).comm.dropna()) == {jobs[0].comm}
    assert caught[0].filename == __file__


def test_report_is_that_of_the_command_line(tmp_path):
    Job(straggler=2).write(tmp_path / "slow")
    assert nccltap.report(tmp_path / "slow") == report_json(tmp_path / "slow")
    assert blame(nccltap.report(str(tmp_path / "slow"))) == [("straggler", [2])]

    (tmp_path / "killed").mkdir()
    killed = SketchedJob(tmp_path / "killed", 4)
    due = killed.train(20)
    killed.wait_in_next(due, absent=[1])
    assert blame(killed.report(due + SECOND)) == []
    assert blame(nccltap.report(killed.folder, stall=0.5)) == [("hang", [1])]


@pytest.mark.parametrize("name", ["load", "report"])
def test_unusable_input_is_an_error_with_the_cause(name, tmp_path, monkeypatch):
    read = getattr(nccltap, name)
    with pytest.raises(nccltap.Error, match=r"^no NCCL call is recorded"):
        read(tmp_path)
    with pytest.raises(nccltap.Error, match="there is no run 5"):
        read(Job(steps=2).write(tmp_path), run=5)
    monkeypatch.setenv("NCCLTAP_CLI", str(tmp_path))
    with pytest.raises(nccltap.Error, match="NCCLTAP_CLI names"):
        read(tmp_path)


def test_output_that_breaks_off_is_never_taken_for_a_run(tmp_path, monkeypatch):
    dying = tmp_path / "nccltap"
    dying.write_text("#!/bin/sh\nprintf 'id,rank,host,pid\\n0,0,a,1\\n'\nkill -KILL $$\n")
    dying.chmod(0o755)
    monkeypatch.setenv("NCCLTAP_CLI", str(dying))
    for read in (nccltap.load, nccltap.report, lambda path: nccltap.to_parquet(path, path / "out")):
        with pytest.raises(nccltap.Error, match="died of signal 9"):
            read(tmp_path)
    assert not (tmp_path / "out").exists()


def test_the_script_plots_a_run(build_dir, tmp_path):
    job = tracing.Job(tmp_path, gpus=2).run(build_dir / "bin/nccl-example")
    command = [sys.executable, tools.ROOT / "scripts/plot-run", *job.files("*.csv")]
    printed = subprocess.check_output([*command, "-o", tmp_path / "run.svg"], text=True)

    sizes = [row for row in job.report()["operations"] if row["op"] == "AllReduce"]
    totals = [str(sum(row[key] for row in sizes)) for key in ("calls", "gpu_total_ns")]
    assert ["AllReduce", *totals] in [line.split() for line in printed.splitlines()]
    picture = (tmp_path / "run.svg").read_text()
    assert picture.count('id="axes_') == 3
    assert all(f"<!-- {label} -->" in picture for label in ("Wait", "Transfer", "AllReduce"))
