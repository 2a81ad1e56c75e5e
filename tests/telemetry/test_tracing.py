import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tests.admin.calls import run_acp
from tests.harness import Process, free_port, wait_until
from tests.telemetry.reading import call_record


class Receiver(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context=None):
        for batch in request.resource_spans:
            service = attributes(batch.resource)["service.name"]
            self.spans += [(service, span) for scope in batch.scope_spans for span in scope.spans]
        return otlp.ExportTraceServiceResponse()

    def find(self, service, matches):
        return wait_until(lambda: next((span for name, span in self.spans if name == service and matches(span)), None))


def attributes(holder):
    return {attribute.key: attribute.value.string_value for attribute in holder.attributes}


@pytest.fixture
def receiver():
    receiver = Receiver()

    class OverHttp(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                receiver.Export(otlp.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    over_grpc = grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(receiver, over_grpc)
    receiver.grpc_url = f"http://127.0.0.1:{over_grpc.add_insecure_port('127.0.0.1:0')}"
    over_grpc.start()
    with ThreadingHTTPServer(("127.0.0.1", 0), OverHttp) as over_http:
        receiver.url = f"http://127.0.0.1:{over_http.server_port}"
        threading.Thread(target=over_http.serve_forever, args=(0.02,)).start()
        yield receiver
        over_http.shutdown()
    over_grpc.stop(None).wait()


def test_one_trace_runs_from_caller_through_gateway_to_agent(receiver, serve, marker):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    port, headers = free_port(), {}
    command = [sys.executable, "-m", "tests.telemetry.traced_agent", port]
    card_url = f"http://127.0.0.1:{port}/.well-known/agent-card.json"
    provider = TracerProvider(resource=Resource({"service.name": "caller"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
    with Process("agent", command, env | {"OTEL_SERVICE_NAME": "agent"}, card_url):
        gateway = serve(f"a2a+http://127.0.0.1:{port}", env=env)
        with provider.get_tracer("caller").start_as_current_span("ask"):
            TraceContextTextMapPropagator().inject(headers)
            response = run_acp(gateway, marker, headers=headers)
        asking = receiver.find("caller", lambda span: True)
        passing = receiver.find("dragoman", lambda span: span.parent_span_id == asking.span_id)
        answering = receiver.find("agent", lambda span: span.parent_span_id == passing.span_id)
    assert asking.trace_id == passing.trace_id == answering.trace_id
    assert (passing.name, passing.kind) == ("acp send", Span.SPAN_KIND_SERVER)
    assert attributes(passing)["dragoman.task_id"] == response.json()["run_id"]
    assert call_record(gateway, response)["trace_id"] == asking.trace_id.hex()
    assert marker not in str(passing)


def test_the_last_spans_leave_over_grpc_at_shutdown(receiver, serve):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.grpc_url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    gateway = serve(f"lab=a2a+http://127.0.0.1:{free_port()}", env=env | {"OTEL_SERVICE_NAME": "edge"})
    run_acp(gateway, "hello", headers={"traceparent": "not one"})
    assert gateway.stop() == 0
    span = receiver.find("edge", lambda span: span.name == "acp send")
    assert (span.status.code, attributes(span)["error.type"]) == (Status.STATUS_CODE_ERROR, "upstream_unavailable")


def test_tracing_is_not_even_imported_unless_asked_for(serve, a2a10_peer):
    gateway = serve(f"lab=a2a+{a2a10_peer.url}/jsonrpc", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run_acp(gateway, "say hello").is_success
    assert "dragoman.telemetry.observer" in gateway.stderr
    assert "opentelemetry" not in gateway.stderr
