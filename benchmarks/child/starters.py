"""The few lines that start each peer that `opentelemetry-instrument` does not."""

import os


def logfire(parts, content):
    import logfire

    logfire.configure(
        send_to_logfire=False, console=False, metrics=False, scrubbing=False, inspect_arguments=False
    )
    for part in parts:
        getattr(logfire, f"instrument_{part}")()


def langfuse(parts, content):
    import langfuse.openai

    langfuse.Langfuse(mask=None if content else lambda **_: None)


def openlit(parts, content):
    import openlit
    from openlit._instrumentors import MODULE_NAME_MAP

    openlit.init(
        capture_message_content=content,
        disabled_instrumentors=[name for name in MODULE_NAME_MAP if name not in parts],
        disable_metrics=True,
        disable_events=True,
        # A local file, in place of the download.
        pricing_json=os.path.join(os.path.dirname(__file__), "openlit_prices.json"),
    )


def app_provider(parts, content):
    """An app's own tracer provider, for turntrace's `app` destination."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["BENCHMARK_APP_ENDPOINT"])))
    trace.set_tracer_provider(provider)
