"""OTLP servers on 127.0.0.1 that answer from a script, and decode with the official definitions."""

import base64
import gzip
import json
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf import json_format
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.cli.program import clean_environment, nccltap

PROTOCOLS = ["grpc", "http/protobuf", "http/json"]


def environment(**options):
    """`timeout=5` sets OTEL_EXPORTER_OTLP_TIMEOUT. A name in capitals stays as it is."""
    kept = {name: text for name, text in clean_environment().items() if "OTEL_" not in name}
    return kept | {
        name if name.isupper() else f"OTEL_EXPORTER_OTLP_{name.upper()}": str(value)
        for name, value in options.items()
    }


def export(run, *flags, status=0, **options):
    """Returns its messages."""
    words = ("export", run, "--format", "otlp", *flags)
    return nccltap(*words, status=status, env=environment(**options)).stderr


def request_from_json(text):
    """OTLP's JSON is protobuf's own, but for ids in hex."""
    request = json.loads(text)
    for resource in request["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for key in ("traceId", "spanId"):
                    span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return json_format.ParseDict(request, ExportTraceServiceRequest())


def _values(attributes):
    values = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
    assert len(values) == len(attributes)
    return values


class Span:
    """Its nccl.* attributes are its items, without the prefix."""

    def __init__(self, message, resource):
        self.message = message
        self.name = message.name
        self.start_ns = message.start_time_unix_nano
        self.end_ns = message.end_time_unix_nano
        self.resource = resource
        self.attributes = _values(message.attributes)

    def __getitem__(self, name):
        return self.attributes.get(f"nccl.{name}")


def spans_in(*requests):
    return [
        Span(span, _values(part.resource.attributes))
        for request in requests
        for part in request.resource_spans
        for scope in part.scope_spans
        for span in scope.spans
    ]


@dataclass
class Answer:
    """`code` is an HTTP status or the name of a gRPC one; None is success."""

    code: int | str | None = None
    message: str = ""
    rejected: int = 0
    delay: float | str | None = None
    # Only over HTTP: a content type and body of its own, or no answer at all.
    raw: tuple[str, bytes] | None = None
    hang_up: bool = False
    stall: bool = False

    def response(self):
        response = ExportTraceServiceResponse()
        if self.rejected or self.message:
            response.partial_success.rejected_spans = self.rejected
            response.partial_success.error_message = self.message
        return response


@dataclass
class Call:
    request: ExportTraceServiceRequest
    headers: dict[str, str]
    path: str = ""
    time: float = field(default_factory=time.monotonic)


class Collector:
    """Gives the answers in turn, and success after the last."""

    def __init__(self, protocol, answers):
        self.protocol = protocol
        self.answers = iter(answers)
        self.calls = []
        self.url = None
        self.closing = threading.Event()

    def answer(self, call):
        self.calls.append(call)
        return next(self.answers, Answer())

    @property
    def spans(self):
        return spans_in(*(call.request for call in self.calls))

    def receive(self, run, *flags, **options):
        return export(run, "--endpoint", self.url, "--protocol", self.protocol, *flags, **options)


class _HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        kind = self.headers["content-type"]
        decode = {
            "application/json": request_from_json,
            "application/x-protobuf": ExportTraceServiceRequest.FromString,
        }[kind]
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.collector.answer(Call(decode(body), headers, self.path))
        if answer.stall:
            self.server.collector.closing.wait()
        if answer.hang_up or answer.stall:
            self.close_connection = True
        else:
            self.reply(answer, kind)

    def reply(self, answer, kind):
        message = Status(message=answer.message) if answer.code else answer.response()
        if answer.raw:
            kind, body = answer.raw
        elif kind == "application/json":
            body = json_format.MessageToJson(message).encode()
        else:
            body = message.SerializeToString()
        self.send_response(answer.code or 200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if answer.delay is not None:
            self.send_header("Retry-After", str(answer.delay))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def _serve_http(collector, port, identity):
    with ThreadingHTTPServer(("127.0.0.1", port), _HttpHandler) as server:
        server.collector = collector
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            context.load_verify_locations(identity.certificate)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            collector.closing.set()
            server.shutdown()


class _TraceService(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self, collector):
        self.collector = collector

    def Export(self, request, context):
        answer = self.collector.answer(Call(request, dict(context.invocation_metadata())))
        if answer.code is None:
            return answer.response()
        code = grpc.StatusCode[answer.code]
        if answer.delay is not None:
            status = Status(code=code.value[0], message=answer.message)
            info = RetryInfo()
            info.retry_delay.FromMilliseconds(round(answer.delay * 1000))
            status.details.add().Pack(info)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        return context.abort(code, answer.message)


@contextmanager
def _serve_grpc(collector, port, identity):
    with ThreadPoolExecutor(1) as workers:
        server = grpc.server(workers, options=[("grpc.so_reuseport", 0)])
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(_TraceService(collector), server)
        if identity:
            key, certificate = identity.key.read_bytes(), identity.certificate.read_bytes()
            credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, True)
            port = server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            port = server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        try:
            yield port
        finally:
            server.stop(None).wait()


@contextmanager
def collector(protocol, answers=(), *, port=0, identity=None):
    """With an identity it speaks TLS, and wants the same certificate of its client."""
    made = Collector(protocol, answers)
    with (_serve_grpc if protocol == "grpc" else _serve_http)(made, port, identity) as bound:
        made.url = f"{'https' if identity else 'http'}://127.0.0.1:{bound}"
        yield made


@contextmanager
def closed_port():
    """It is ours, so nobody else can listen on it, and it refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
