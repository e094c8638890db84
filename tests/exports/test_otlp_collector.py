"""The documented example, sent to the OpenTelemetry Collector's own receiver inside otel-tui."""

import os
import signal
import socket
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from tests.cli.program import wait_until
from tests.exports.collectors import PROTOCOLS, closed_port, collector, export
from tests.support import tools
from tests.support.tracing import Job

GPUS = 4


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("sweep"), gpus=GPUS)
    return job.run(tools.build_dir() / "bin/nccl-example", "--invalid-call")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def viewer(folder, *flags):
    """Gives its gRPC and HTTP URLs, and a function that reads its screen. It needs a terminal."""
    with closed_port() as grpc, closed_port() as http:
        program = [tools.otel_tui(), "--host", "127.0.0.1", "--disable-internal-metrics"]
        program += ["--grpc", str(grpc), "--http", str(http), *flags]
    command = [tools.tmux(), "-f", os.devnull, "-S", "socket"]

    def tmux(*words):
        return subprocess.check_output([*command, *words], cwd=folder, encoding="utf-8")

    pid = int(tmux("new", "-d", "-x", "200", "-y", "40", "-P", "-F", "#{pane_pid}", *program))
    try:
        wait_until(lambda: listens(grpc) and listens(http))
        urls = [f"http://127.0.0.1:{port}" for port in (grpc, http)]
        yield *urls, lambda: tmux("capture-pane", "-p")
    finally:
        # It would outlive its terminal. tmux ends with it.
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_the_sweep_has_every_size_on_every_rank(sweep):
    with collector("grpc") as server:
        server.receive(sweep.out)
    spans = server.spans
    assert len(spans) == len(sweep.calls) + len(sweep.setups)
    sweep_spans = [span for span in spans if span.name == "AllReduce" and span["seq"] > 2]
    sizes = Counter(span["bytes"] for span in sweep_spans)
    assert sizes == {1024 * 4**power: 21 * GPUS for power in range(9)}
    assert set(Counter(span.message.trace_id for span in sweep_spans).values()) == {GPUS}
    assert all(span["busbw_gbs"] > 0 for span in sweep_spans)
    refused = [span.message.status.message for span in spans if span["status"] == "error"]
    assert len(refused) == GPUS
    assert all("ncclInvalidArgument" in message for message in refused)


@pytest.mark.slow
def test_the_collectors_receiver_takes_each_protocol(sweep, tmp_path):
    with viewer(tmp_path) as (grpc_url, http_url, screen):
        # Few enough spans that all stay on the screen, but more than one request.
        for rank, protocol in enumerate(PROTOCOLS):
            export(
                sweep.out,
                *("--rank", rank, "--to", "0"),
                endpoint=grpc_url if protocol == "grpc" else http_url,
                protocol=protocol,
                OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1,
            )
            wait_until(lambda rank=rank: f"nccl-rank-{rank}" in screen())
        assert "CommInitRank" in screen()

        sent = f"sent {len(sweep.calls) + len(sweep.setups)} spans"
        assert sent in export(sweep.out, endpoint=grpc_url, protocol="grpc", compression="gzip")
        assert sent in export(sweep.out, endpoint=http_url, protocol="http/json")
        assert "HTTP 404" in export(sweep.out, traces_endpoint=http_url, status=2)


@pytest.mark.slow
def test_the_collectors_file_receiver_reads_the_json(sweep, tmp_path):
    export(sweep.out, "-o", tmp_path / "spans.jsonl", "--to", "0")
    with viewer(tmp_path, "--from-json-file", tmp_path / "spans.jsonl") as (*_, screen):
        wait_until(lambda: all(f"nccl-rank-{rank}" in screen() for rank in range(GPUS)))
