"""A span for each call, sent over OTLP. Imported only when the standard variables ask for it."""

import os
from importlib.metadata import version
from typing import cast

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, SpanKind, StatusCode, format_trace_id, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dragoman.call import Call
from dragoman.errors import CATALOGUE, ConfigError
from dragoman.telemetry.record import OK, CallRecord

_CONTEXT_HEADERS = ("traceparent", "tracestate")
_ATTRIBUTES = ("request_id", "front", "operation", "caller", "outcome", "agent", "back", "task_id", "state")


class Tracing:
    def __init__(self) -> None:
        ours = Resource.create({"service.name": "dragoman", "service.version": version("dragoman")})
        self._provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(_exporter()))
        self._tracer = self._provider.get_tracer("dragoman")
        self._propagator = TraceContextTextMapPropagator()

    def begin(self, call: Call) -> None:
        sent = {name: value for name in _CONTEXT_HEADERS if (value := call.headers.get(name)) and value.isascii()}
        call.span = span = self._tracer.start_span(call.front, self._propagator.extract(sent), SpanKind.SERVER)
        call.trace_headers = headers = dict[str, str]()
        self._propagator.inject(headers, set_span_in_context(span))

    def end(self, call: Call, record: CallRecord) -> None:
        span = cast(Span, call.span)
        record.trace_id = format_trace_id(span.get_span_context().trace_id)
        if span.is_recording():
            span.update_name(f"{record.front} {record.operation}")
            span.set_attributes({f"dragoman.{key}": value for key in _ATTRIBUTES if (value := getattr(record, key))})
            if record.outcome != OK and CATALOGUE[record.outcome].status >= 500:  # not a caller's own mistake
                span.set_attribute("error.type", record.outcome)
                span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Sends what is left. It blocks."""
        self._provider.shutdown()


def _exporter() -> SpanExporter:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    match (protocol or "http/protobuf").strip().lower():
        case "http/protobuf":
            from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

            return over_http.OTLPSpanExporter()
        case "grpc":
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

            return over_grpc.OTLPSpanExporter()
    raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL: {protocol!r} is not supported. Use http/protobuf or grpc.")
