"""The table, the text file and its real consumers, large jobs, and bad usage."""

import contextlib
import os
import pty
import re
import resource
import socket
import subprocess
import urllib.request

import pytest

from tests.cli.program import command, nccltap, refusal, report_json
from tests.cli.screen import on_terminal
from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import wait_until
from tests.watch.watcher import Metrics, watching

RULES = tools.ROOT / "examples/prometheus/alerts.yml"


def promtool(*words, **options):
    done = subprocess.run(
        [tools.prometheus("promtool"), *words], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr


def write_job(folder, ranks, calls=200):
    """Returns its slow rank."""
    write = [tools.build_dir() / "bin/write-job", folder, "tensor", str(ranks), str(calls)]
    return subprocess.run(write, check=True, capture_output=True, text=True).stdout.strip()


def once(folder, **options):
    return Metrics(nccltap("watch", folder, "--once", "--prometheus", "-", **options).stdout)


@contextlib.contextmanager
def node_exporter(folder):
    """Gives a function that scrapes it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    server = subprocess.Popen(
        [
            tools.prometheus("prometheus-node-exporter"),
            f"--web.listen-address={address}",
            "--collector.disable-defaults",
            "--collector.textfile",
            f"--collector.textfile.directory={folder}",
        ],
        stderr=subprocess.PIPE,
        text=True,
    )

    def scrape():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/metrics") as reply:
            return reply.read().decode()

    try:
        assert any("Listening on" in line for line in server.stderr)
        yield scrape
    finally:
        server.kill()
        server.communicate()


@pytest.mark.release
def test_the_alert_rules_pass_promtool():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", tools.ROOT / "tests/watch/alerts_test.yml")


@pytest.mark.release
def test_node_exporter_serves_every_series_of_two_watches(tmp_path):
    odd = tmp_path / os.fsdecode(b'a "job"\\\n\xff')
    write_job(odd, 64)
    hung = Puppet(tmp_path, gpu_lost="from=1")
    with (
        hung.playing("init size=2\nset name=HANG value=on\nAllReduce\npause\n_exit\n"),
        watching(odd, scratch=tmp_path, name="one") as one,
        watching(hung.out, "--stall", "1", scratch=tmp_path, name="two") as two,
        node_exporter(tmp_path) as scrape,
    ):
        written = [one.metrics, two.until(lambda metrics: metrics.series("exclude_host"))]
        pages = [scrape() for _ in range(20)]

    def names(metrics):
        return sorted((name, sorted(labels.items())) for name, labels, _ in metrics.samples)

    for page in pages:
        assert "\nnode_textfile_scrape_error 0\n" in page
        assert names(Metrics(page)) == sorted(names(written[0]) + names(written[1]))
    for metrics in written:
        promtool("check", "metrics", input=metrics.text)
    served = set(re.findall(r"nccltap_\w+", pages[0]))
    assert set(re.findall(r"nccltap_\w+", RULES.read_text())) <= served
    assert served <= set(re.findall(r"nccltap_\w+", (tools.ROOT / "docs/watch.md").read_text()))


def test_series_and_open_files_do_not_grow_with_the_ranks(tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))

    write_job(tmp_path / "small", 64)
    # Long enough for the uneven first step to have left the newest calls.
    slow_rank = write_job(tmp_path / "large", 512, calls=1200)
    small, large = once(tmp_path / "small"), once(tmp_path / "large", preexec_fn=few_files)
    assert large.sum("ranks") == large.sum("ranks", state="exited") == 512
    assert len(large.samples) < len(small.samples) + 25 < 120
    assert large.series("rank_caused_wait_ratio")[0][0]["rank"] == slow_rank


def test_it_shows_the_step_and_its_budget_in_colour(tmp_path):
    write_job(tmp_path, 32, calls=1000)
    budget = report_json(tmp_path)["budget"]
    plain = nccltap("watch", tmp_path, "--once").stdout
    (step,) = re.findall(r"A step takes ([\d.]+) ms", plain)
    assert float(step) * 1e6 == pytest.approx(budget["step_ns"], rel=0.02)
    assert plain.count("░") - 1 == pytest.approx(75 * budget["wait_ns"] / budget["step_ns"], abs=2)
    assert "\x1b[33m░" in on_terminal("watch", tmp_path, "--once")
    assert "\x1b" not in plain + on_terminal("watch", tmp_path, "--once", NO_COLOR="1")


def test_a_terminal_is_redrawn_within_its_height(tmp_path):
    write_job(tmp_path, 64)
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "rows", "10", "cols", "200"], stdin=terminal, check=True)
    words = command("watch", tmp_path, "--interval", "0.1")
    with subprocess.Popen(words, stdout=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            shown = b""
            while shown.count(b"\x1b[H") < 3:
                shown += os.read(screen, 4096)
        finally:
            process.kill()
            os.close(screen)
    for frame in shown.split(b"\x1b[H\x1b[J")[1:3]:
        assert b"ended before this watch began" in frame
        assert frame.count(b"\n") == 9


def test_the_file_is_replaced_whole_and_a_failure_to_write_it_ends_nothing(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with watching(tmp_path / "job", scratch=scratch) as watch:
        with watch.metrics_file.open() as scraped:
            first = scraped.read()
            watch.until_later(0.3)
            scraped.seek(0)
            assert scraped.read() == first
        scratch.rename(tmp_path / "away")
        wait_until(lambda: "cannot be written" in (tmp_path / "away/watch.txt").read_text(), "it")
        scratch.mkdir()
        watch.until_state("waiting")


def test_files_that_are_no_journals_or_too_new_do_not_hide_the_job(tmp_path):
    write_job(tmp_path, 32)
    (tmp_path / "tests.tap").write_text("TAP version 14\n1..1\nok 1\n")
    (tmp_path / "empty.tap").touch()
    (tmp_path / "new.tap").write_bytes(b"\x89NCCLTAP\x09\x00\xf6\xff" + bytes(20))
    said = " ".join(nccltap("watch", tmp_path, "--once").stdout.split())
    assert "32 exited" in said
    assert said.count("Cannot be read") == 1
    assert "this journal has format 9" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "the one folder"),
        ("a b", "the one folder"),
        ("file", "not a folder"),
        ("file/below", "Not a directory"),
        ("absent --once", "records an NCCL call"),
        (". --once", "records an NCCL call"),
        (". --interval 0", "--interval: expected at least"),
        (". --stall soon", "--stall: expected seconds"),
        (". --linger never", "--linger: expected seconds"),
        (". --reread-mb much", "--reread-mb: expected a whole number"),
        (". --prometheus absent/job.prom", "absent/job.prom: No such file"),
        (". --prometheus .", "Is a directory"),
    ],
)
def test_bad_usage_is_status_2_with_the_cause(tmp_path, words, cause):
    (tmp_path / "file").touch()
    assert cause in refusal("watch", *words.split(), cwd=tmp_path)
