"""For SDKs with built-in OpenTelemetry spans: each model call is counted once."""

from tests.support import Reply, ToolCall

_PROGRAM = """
import asyncio
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

from tests.contract.app import Agent
from tests.contract.play import load_app
from tests.contract.scenarios import lookup
from pathlib import Path

async def main():
    app, agent = load_app(Path({app!r}))(), Agent("assistant", "Be brief.", [lookup])
    app.model = {model!r}
    await app.run(agent, "Go.")
    async for _ in app.stream(agent, "Go."):
        pass
asyncio.run(main())
"""


def assert_counted_once(sdk, launch, model, otlp, off_switch):
    """Runs the contract's app, plain and streamed, with its own provider sending to our endpoint."""
    model.script = [Reply(tool_calls=[ToolCall("lookup", {"city": "Oslo"})]), Reply("Sunny.")] * 2
    program = _PROGRAM.format(app=str(sdk.app), model=sdk.model)
    done = launch(program, model, otlp, env={"PYTHONPATH": sdk.app.parents[2]})

    ours = [span for span in otlp.spans if span.scope == "turntrace"]
    calls = [span for span in ours if span.type == "generation"]
    assert [call.get("turntrace.usage.output_tokens") for call in calls] == [20] * 4
    assert not [key for span in ours for key in span.attributes if key.startswith("gen_ai.usage.")]
    theirs = [
        span.get("gen_ai.usage.output_tokens")
        for span in otlp.spans
        if span not in ours and span.get("gen_ai.operation.name") in ("chat", "generate_content")
    ]
    assert theirs == [20] * 4
    assert [span.parent_id for span in ours if span.type == "agent"] == ["", ""]
    (warning,) = (line for line in done.stderr.splitlines() if "turntrace:" in line)
    assert off_switch in warning
