"""OTLP's rules for a client, against servers that follow a script."""

import email.utils
import itertools
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from tests.cli.made_up import Job
from tests.exports.collectors import (
    PROTOCOLS,
    Answer,
    closed_port,
    collector,
    export,
    spans_in,
)
from tests.support import tools
from tests.support.tracing import on_private_network

JOB = Job(steps=2)
SPANS = JOB.ops + JOB.ranks
HTTP = "http/protobuf"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return JOB.write(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    made = SimpleNamespace(key=folder / "key.pem", certificate=folder / "certificate.pem")
    command = [tools.openssl(), "req", "-x509", "-nodes", "-subj", "/CN=test"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", made.key, "-out", made.certificate]
    subprocess.run(command, check=True, capture_output=True)
    return made


def pauses(server):
    return [after.time - before.time for before, after in itertools.pairwise(server.calls)]


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_batches_arrive_as_the_variables_say(run, protocol, compression):
    with collector(protocol) as server:
        messages = export(
            run,
            endpoint=server.url,
            traces_protocol=protocol,
            protocol="overruled",
            compression=compression,
            headers="Authorization=Basic%20YQ==, x-empty=",
            timeout="",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE=8,
        )
    assert messages.startswith(f"nccltap: sent {SPANS} spans to {server.url}")
    assert [len(spans_in(call.request)) for call in server.calls] == [8, 8, 4]
    assert len({span.message.span_id for span in server.spans}) == SPANS
    headers = server.calls[-1].headers
    assert (headers["authorization"], headers["x-empty"]) == ("Basic YQ==", "")
    assert headers["user-agent"].startswith("nccltap/")
    if protocol != "grpc":
        assert headers.get("content-encoding", "none") == compression


def test_a_batch_stays_within_what_grpc_takes(tmp_path):
    job = Job(steps=150, comm_name="n" * 4000)
    run = job.write(tmp_path)
    with collector("grpc") as server:
        server.receive(run, OTEL_BSP_MAX_EXPORT_BATCH_SIZE=100_000)
    assert sum(call.request.ByteSize() for call in server.calls) > 4 << 20
    assert len(server.spans) == job.ops + job.ranks
    with collector("grpc") as server:
        server.receive(run)
    assert len(spans_in(server.calls[0].request)) == 512


def test_the_path_follows_from_where_the_url_came(run):
    with collector(HTTP) as server, closed_port() as unused:
        url, other = server.url, f"http://127.0.0.1:{unused}"
        export(run, endpoint=url)
        export(run, endpoint=f"{url}/base/")
        export(run, traces_endpoint=url, endpoint=other)
        export(run, traces_endpoint=f"{url}/as/it/is?key=1")
        export(run, "--endpoint", f"{url}/v1/traces", traces_endpoint=other)
        export(run, "-o", url, "--protocol", "HTTP", protocol="grpc")
    paths = ["/v1/traces", "/base/v1/traces", "/", "/as/it/is?key=1", "/v1/traces", "/v1/traces"]
    assert [call.path for call in server.calls] == paths


def test_the_default_endpoints(run):
    """In a network of its own, where nobody else can be listening on those ports."""
    script = f"""
from tests.exports.collectors import collector, export
run = {str(run)!r}
with collector("grpc", port=4317) as grpc, collector("http/protobuf", port=4318) as http:
    export(run)
    export(run, protocol="grpc")
    export(run, endpoint="http://127.0.0.1:4317")
print(len(http.calls), len(grpc.calls))
"""
    command = on_private_network([sys.executable, "-c", script])
    assert subprocess.check_output(command, cwd=tools.ROOT, text=True) == "1 2\n"


@pytest.mark.parametrize("protocol", ["grpc", HTTP])
def test_tls_checks_the_server_and_shows_our_certificate(run, protocol, identity):
    ours = {"client_certificate": identity.certificate, "client_key": identity.key}
    with collector(protocol, identity=identity) as server:
        assert "certificate" in server.receive(run, status=2, **ours)
        assert not server.calls
        trusting = {"certificate": identity.certificate, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": 8}
        server.receive(run, **trusting, **ours)
    assert len(server.spans) == SPANS


def test_grpc_without_a_scheme_is_secure_unless_told_otherwise(run):
    with collector("grpc") as server:
        bare = {"protocol": "grpc", "endpoint": server.url.removeprefix("http://")}
        assert "https://127.0.0.1" in export(run, status=2, timeout=300, **bare)
        export(run, insecure="TRUE", **bare)
    assert len(server.spans) == SPANS


@pytest.mark.parametrize(
    ("protocol", "codes"),
    [
        (HTTP, [429, 502, 503, 504]),
        ("grpc", ["CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE"]),
    ],
)
def test_a_passing_failure_is_retried_with_the_same_batch(run, protocol, codes):
    answers = [answer for code in codes for answer in (Answer(code), Answer())]
    with collector(protocol, answers) as server:
        server.receive(run, OTEL_BSP_MAX_EXPORT_BATCH_SIZE=SPANS // len(codes))
    requests = [call.request for call in server.calls]
    assert requests[::2] == requests[1::2]
    assert len(spans_in(*requests[1::2])) == SPANS


def test_retries_back_off(run):
    with collector(HTTP, [Answer(hang_up=True), Answer(503, delay=0), Answer(502)]) as server:
        assert server.receive(run).count("trying again") == 1
    assert all(took >= least for took, least in zip(pauses(server), [0.2, 0.4, 0.8], strict=True))


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        (HTTP, Answer(429, delay=1)),
        ("grpc", Answer("UNAVAILABLE", delay=0.7)),
        ("grpc", Answer("RESOURCE_EXHAUSTED", delay=0.7)),
    ],
)
def test_the_server_sets_the_pause(run, protocol, answer):
    with collector(protocol, [answer]) as server:
        server.receive(run)
    (pause,) = pauses(server)
    assert pause >= answer.delay


def test_a_pause_beyond_the_timeout_is_an_error(run):
    in_two_hours = email.utils.formatdate(time.time() + 7200, usegmt=True)
    with collector(HTTP, [Answer(503, delay=in_two_hours)]) as server:
        assert "asks for a pause of 2 h" in server.receive(run, status=2)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("protocol", "code", "advice"),
    [
        (HTTP, 400, ""),
        (HTTP, 413, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"),
        (HTTP, 500, ""),
        ("http/json", 401, "OTEL_EXPORTER_OTLP_HEADERS"),
        ("grpc", "INVALID_ARGUMENT", ""),
        ("grpc", "INTERNAL", ""),
        ("grpc", "RESOURCE_EXHAUSTED", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"),
    ],
)
def test_a_refusal_is_not_retried(run, protocol, code, advice):
    with collector(protocol, [Answer(), Answer(code, "100% déjà vu")]) as server:
        message = server.receive(run, status=2, OTEL_BSP_MAX_EXPORT_BATCH_SIZE=8)
    assert len(server.calls) == 2
    assert f"{code}, 100% déjà vu" in message
    assert "accepted 8 spans" in message
    assert advice in message


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_partial_success_is_counted_and_not_retried(run, protocol):
    answers = [Answer(rejected=3, message="too old"), Answer(), Answer(rejected=2)]
    with collector(protocol, answers) as server:
        message = server.receive(run, status=2, OTEL_BSP_MAX_EXPORT_BATCH_SIZE=8)
    assert len(server.spans) == SPANS
    assert "too old" in message
    assert f"rejected 5 of {SPANS} spans" in message
    with collector(protocol, [Answer(message="a mere warning")]) as server:
        assert "a mere warning" in server.receive(run)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(raw=("text/html", b"<html></html>")), "web page"),
        (Answer(raw=("application/x-protobuf", b"\x0a\x7f")), "not OTLP"),
        (Answer(raw=("application/json", b"{")), "not OTLP"),
        (Answer(raw=("application/x-protobuf", bytes(5 << 20))), "larger than 4 MiB"),
    ],
)
def test_an_answer_that_is_not_otlp_is_no_success(run, answer, cause):
    with collector(HTTP, [answer]) as server:
        assert cause in server.receive(run, status=2)
    assert len(server.calls) == 1


def test_a_silent_server_runs_into_the_timeout(run):
    with collector(HTTP, [Answer(stall=True)]) as server:
        assert "timed out" in server.receive(run, status=2, timeout=300)


@pytest.mark.parametrize("protocol", ["grpc", HTTP])
def test_an_unreachable_collector_is_named_without_its_password(run, protocol):
    with closed_port() as port:
        url = f"http://me:secret@127.0.0.1:{port}/?token=secret"
        message = export(run, status=2, endpoint=url, protocol=protocol, timeout=400)
    assert f"cannot send to http://127.0.0.1:{port}" in message
    assert "Is a collector running there?" in message
    assert "secret" not in message


@pytest.mark.parametrize(("served", "sent"), [("grpc", HTTP), (HTTP, "grpc")])
def test_the_wrong_protocol_gets_a_hint(run, served, sent):
    with collector(served) as server:
        message = export(run, status=2, endpoint=server.url, protocol=sent, timeout=400)
    assert "--protocol" in message


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("protocol", "udp", "OTLP_PROTOCOL: expected one of grpc"),
        ("traces_timeout", "10s", "OTLP_TRACES_TIMEOUT: expected milliseconds"),
        ("compression", "zstd", "gzip, none"),
        ("headers", "secret", "key=value"),
        ("headers", "a=secret%0D%0Ab: c", "does not allow"),
        ("certificate", "/no/such.pem", "cannot read /no/such.pem"),
        ("traces_endpoint", "file:///no/such", "http, https"),
        ("traces_endpoint", "http://", "with a host"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0", "from 1 up"),
    ],
)
def test_a_bad_variable_is_named_and_nothing_is_sent(run, option, value, cause):
    with collector(HTTP) as server:
        message = export(run, status=2, endpoint=server.url, **{option: value})
    assert cause in message
    assert "secret" not in message
    assert not server.calls


def test_bad_flags(run, tmp_path):
    with collector(HTTP) as server:
        refusals = {
            "not an empty word": ["-o", ""],
            "must begin with http://": ["--endpoint", server.url.removeprefix("http://")],
            "-o writes a file": ["-o", tmp_path / "out", "--endpoint", server.url],
            "only for --format otlp": ["--format", "csv", "-o", server.url],
        }
        for cause, flags in refusals.items():
            assert cause in export(run, *flags, status=2, endpoint=server.url)
    assert not server.calls


def test_only_sending_needs_libcurl_and_only_grpc_needs_http2(run, tmp_path):
    names = [tmp_path / "libcurl.so.4", tmp_path / "libcurl-gnutls.so.4"]
    with collector("grpc") as server:
        for name in names:
            name.write_bytes(b"")
        export(run, "-o", tmp_path / "spans.json", LD_LIBRARY_PATH=tmp_path)
        assert "sending needs libcurl" in server.receive(run, status=2, LD_LIBRARY_PATH=tmp_path)

        no_features = "static long info[64]; void* curl_version_info(int age) { return info; }"
        for name in names:
            build = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", name]
            subprocess.run(build, input=no_features, text=True, check=True)
        assert "gRPC needs HTTP/2" in server.receive(run, status=2, LD_LIBRARY_PATH=tmp_path)
