"""An OTLP/HTTP receiver for traces, logs and metrics, in protobuf."""

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from .receiving import Backend
from .spans import logs_of, metrics_of, spans_of


class OtlpReceiver(Backend):
    """A span that is sent twice is in `spans` twice. `metrics` holds protobuf `Metric`s."""

    def __init__(self, **options):
        self.logs, self.metrics = [], []
        super().__init__(**options)

    @property
    def env(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def respond(self, request):
        signals = {
            "traces": (ExportTraceServiceRequest, spans_of, self._spans),
            "logs": (ExportLogsServiceRequest, logs_of, self.logs),
            "metrics": (ExportMetricsServiceRequest, metrics_of, self.metrics),
        }
        prefix, _, signal = request.path.partition("/v1/")
        if request.method != "POST" or signal not in signals or prefix.endswith("/"):
            return 404, b""
        if request.headers.get("content-type") != "application/x-protobuf":
            return 415, b""
        message, read, store = signals[signal]
        try:
            store.extend(read(message.FromString(request.body)))
        except DecodeError:
            return 400, b""
        return 200, b""
