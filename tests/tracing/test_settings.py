"""The NCCL_TAP_* variables."""

import socket

import pytest

from tests.support.puppet import Puppet

JOB = "init size=2\nAllReduce times=3\nsync"


def suffixes(job):
    return [path.name.split(".", 3)[3] for path in job.files()]


def test_level_off_does_nothing(tmp_path):
    job = Puppet(tmp_path, settings={"level": "OFF"}).play(JOB)
    assert (job.out.exists(), job.result.stderr, len(job.log.ops)) == (False, "", 3)
    assert job.log.calls_from("nccltap.so") == []


def test_host_timing_never_calls_the_driver(tmp_path):
    job = Puppet(tmp_path, settings={"timing": "Host"}).play(JOB)
    assert [(row.status, row.gpu_start_ns) for row, _ in job.paired()] == [("issued", None)] * 3
    assert all(row.host_dur_ns > 0 for row in job.calls)
    assert job.log.calls_from("nccltap.so") == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [("none", ["tap"]), ("CSV", ["csv", "tap"]), ("chrome", ["tap", "trace.json"])],
)
def test_export(tmp_path, value, expected):
    assert suffixes(Puppet(tmp_path, settings={"export": value}).play(JOB)) == expected


def test_the_folder_expands(tmp_path):
    job = Puppet(tmp_path, settings={"dir": "out/%h-%q{TRIAL}-%p-%%"}, env={"TRIAL": "a b"}).play(
        JOB
    )
    host = socket.gethostname()
    assert job.files()[0].parent == job.out / f"{host}-a b-{job.rows[0].pid}-%" / host


@pytest.mark.parametrize(
    ("env", "name"), [({}, "nccltap-out"), ({"SLURM_JOB_ID": 42}, "nccltap-out-42")]
)
def test_the_default_folder(tmp_path, env, name):
    Puppet(tmp_path, settings={"dir": ""}, env=env).play(JOB)
    assert len(list(tmp_path.glob(f"{name}/*/*.tap"))) == 1


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("level", "loud", "off, basic, detailed or full"),
        ("timing", "cupti", "auto, events, poll, kernel or host"),
        ("sample", "0", "or auto"),
        ("export", "csv,none", "or none"),
        ("max_mb", "-5", "from 1"),
        ("nvtx", "2", "0 or 1"),
        ("log", "7", "quiet, warn"),
        ("levl", "off", "NCCL_TAP_LEVEL"),
    ],
)
def test_a_bad_setting_warns_once_and_falls_back(tmp_path, name, value, advice):
    job = Puppet(tmp_path, settings={name: value}).play(JOB)
    (warning,) = job.warnings
    assert f"NCCL_TAP_{name.upper()}" in warning
    assert advice in warning
    assert [row.timing for row in job.calls] == ["events"] * 3
    assert suffixes(job) == ["csv", "tap", "trace.json"]


def test_log_levels(tmp_path):
    assert Puppet(tmp_path / "a", settings={"log": "quiet", "levl": 1}).play(JOB).warnings == []
    job = Puppet(tmp_path / "b", settings={"log": "info"}).play(JOB)
    assert job.warnings == [f"nccltap: recording to {job.files('*.tap')[0]}"]


def test_the_facts_hold_the_gpu_and_nccls_version(tmp_path):
    job = Puppet(tmp_path).play(JOB)
    assert (job.facts["gpu"], job.facts["nccl_version"]) == ("Simulated GPU", "2.32.7")
