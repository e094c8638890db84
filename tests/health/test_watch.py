"""What `nccltap watch` tells a script."""

import json
import shlex
import signal
import subprocess

import pytest

from tests.cli.program import PATIENCE_S, command, nccltap, refusal, strict_json
from tests.health.cluster import STUCK, WORK, Cluster, go_on, on_rank, orders
from tests.support.tracing import wait_until
from tests.watch.watcher import watching

pytestmark = pytest.mark.slow

STALL = ("--stall", "1.5")


def appending_to(file):
    return ("--on-finding", f"cat >>{shlex.quote(str(file))}")


def findings_in(file):
    whole_lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [json.loads(line) for line in whole_lines]


def test_json_metrics_and_the_command_all_name_the_host(tmp_path):
    host = "$(touch${IFS}run)'\"`"
    job = Cluster(tmp_path, on_rank(0, STUCK), hosts=f"node0,node0,{host},{host}")
    hook = ("--on-finding", "cat >told; cat /proc/$$/cmdline >words; echo chatter; exit 3")
    options = ("--json", "--check", "--prometheus", "metrics", *hook, *STALL)
    with (
        subprocess.Popen(
            command("watch", job.out, *options),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as watch,
        job.running() as processes,
    ):
        try:
            job.await_sensors()
            job.ports[host].go_down("mlx5_3")
            job.await_report(lambda report: report["health"])
            go_on(processes)
            said, errors = watch.communicate(timeout=PATIENCE_S)
        finally:
            watch.kill()
    *before, last = map(strict_json, said.splitlines())
    assert (watch.returncode, last["state"], last["final"]) == (1, "hung", True)
    assert before
    assert not any(line["findings"] or line["final"] for line in before)
    (hang,) = last["findings"]
    assert orders(hang) == ("exclude_hosts", [host])
    assert findings_in(tmp_path / "told") == [hang | {"dir": str(job.out)}]
    assert (tmp_path / "words").read_text() == f"/bin/sh\0-c\0{hook[1]}\0"
    assert not (tmp_path / "run").exists()
    assert errors == "chatter\nnccltap: the command of --on-finding ended with status 3\n"
    quoted = host.replace('"', '\\"')
    metrics = (tmp_path / "metrics").read_text()
    assert f',host="{quoted}",action="exclude_hosts"}} 1\n' in metrics
    assert ',kind="hang",cause="all_entered",action="exclude_hosts"} 1\n' in metrics


def test_the_command_runs_once_for_each_new_finding(tmp_path):
    told = tmp_path / "told"
    job = Cluster(tmp_path, lambda rank: on_rank(2, "pause")(rank) * 2)
    with (
        watching(job.out, *appending_to(told), *STALL, scratch=tmp_path) as watch,
        job.running() as processes,
    ):
        job.await_sensors()
        go_on(processes)
        metrics = watch.until_state("hung")
        ((labels, _),) = metrics.series("rank_at_fault")
        assert (labels["rank"], labels["host"], labels["action"]) == ("2", "node1", "restart")
        assert not metrics.series("exclude_host")
        watch.until_later(2)
        assert [orders(finding) for finding in findings_in(told)] == [("restart", [])]

        # The job goes on, and then hangs in the same way at its next step.
        go_on({2: processes[2]})
        wait_until(lambda: len(findings_in(told)) == 2, "the second hang", timeout=PATIENCE_S)
        watch.until_later(2)
    assert [finding["seq"] for finding in findings_in(told)] == [20, 21]


def test_evidence_that_comes_after_the_verdict_is_news(tmp_path):
    told = tmp_path / "told"
    job = Cluster(tmp_path, on_rank(0, STUCK))
    with (
        watching(job.out, *appending_to(told), *STALL, scratch=tmp_path) as watch,
        job.running() as processes,
    ):
        job.await_sensors()
        go_on(processes)
        watch.until_state("hung")
        job.ports["node1"].go_down("mlx5_0")
        watch.until(lambda metrics: metrics.sum("exclude_host", host="node1"))
        watch.until_later(1)
    assert list(map(orders, findings_in(told))) == [("restart", []), ("exclude_hosts", ["node1"])]


def test_a_slow_command_holds_up_only_the_end(tmp_path):
    job = Cluster(tmp_path, on_rank(2, "pause"))
    hook = ("--on-finding", "until [ -e open ]; do sleep 0.1; done; touch done")
    with (
        watching(job.out, *hook, *STALL, scratch=tmp_path, cwd=tmp_path) as watch,
        job.running() as processes,
    ):
        try:
            job.await_sensors()
            go_on(processes)
            watch.until_state("hung")
            watch.until_later(1)
            watch.process.send_signal(signal.SIGTERM)
            watch.until(lambda metrics: metrics.sum("watch_running") == 0)
            assert watch.process.poll() is None
        finally:
            (tmp_path / "open").touch()
        assert watch.status() == 0
        assert (tmp_path / "done").exists()


@pytest.mark.parametrize(("status", "expected"), [(1, [("exclude_hosts", ["node1"])]), (0, [])])
def test_an_error_from_nccl_is_a_verdict_if_it_ended_the_job(tmp_path, status, expected):
    job = Cluster(
        tmp_path, lambda _: ["set name=NCCL_ERROR value=code=6", *WORK, f"exit status={status}"]
    )
    with job.running() as processes:
        job.await_sensors()
        job.ports["node1"].go_down("mlx5_0")
        job.await_report(lambda report: report["health"])
        go_on(processes)
        assert [each.wait(PATIENCE_S) for each in processes.values()] == [status] * 4
    said = nccltap("watch", job.out, "--once", "--json", "--check", status=status).stdout
    assert list(map(orders, strict_json(said)["findings"])) == expected


def test_options_that_cannot_work(tmp_path):
    assert "standard output" in refusal("watch", tmp_path, "--json", "--prometheus", "-")
    assert "name a command" in refusal("watch", tmp_path, "--on-finding", "")
