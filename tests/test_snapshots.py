"""Whole traces of hand-written loops in each wire format, as each destination gets them."""

import json
from pathlib import Path

import pytest

from tests.support.snapshots import PINNED, Snapshot, spans_in
from tests.support.spans import as_dict, linked
from tests.transports.server import Server, plain, refusal, streamed
from tests.wire import samples

__test__ = PINNED

PROGRAM = """
    import atexit, json, sys
    from pathlib import Path

    import httpx, turntrace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter = InMemorySpanExporter()

    @atexit.register  # Before turntrace's own, so that it runs after the waiting runs have ended.
    def save():
        Path("exported").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())

    if sys.argv[1] == "app":
        provider = TracerProvider(resource=Resource({"service.name": "the-app"}))
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        turntrace.instrument(tracer_provider=provider)
    else:
        turntrace.instrument(exporters=[exporter])
    with httpx.Client() as client:
        for session, calls in json.load(sys.stdin).items():
            with turntrace.context(session_id=session):
                for url, body in calls:
                    client.post(url, json=body)
"""

RESULT = "Sunny."
TOOL = {"name": "weather", "description": "Looks it up."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = TOOL | {"parameters": SCHEMA}
OPENAI_TOOLS = {"tools": [{"type": "function", "function": FUNCTION}]}
FLAT_TOOLS = {"tools": [{"type": "function", **FUNCTION}]}
ANTHROPIC_TOOLS = {"system": "Be brief.", "temperature": 0.5, "tools": [TOOL | {"input_schema": SCHEMA}]}


def answered(sample, key, *messages):
    """Return the part of a request that goes on from the sample's with `messages`."""
    return {key: [*sample.request[key], *messages]}


ANTHROPIC_ANSWER = answered(
    samples.ANTHROPIC,
    "messages",
    {"role": "assistant", "content": samples.ANTHROPIC.body["content"]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call-1", "content": RESULT}]},
)
GEMINI_RESULT = {"functionResponse": {"id": "call-1", "name": "weather", "response": {"sky": RESULT}}}
CONVERSE_RESULT = {"toolResult": {"toolUseId": "call-1", "content": [{"text": RESULT}]}}
# For each sample: what offers the tool, and what answers its call.
LOOPS = {
    "chat": (
        OPENAI_TOOLS | {"temperature": 0.5},
        answered(
            samples.CHAT,
            "messages",
            samples.CHAT.body["choices"][0]["message"],
            {"role": "tool", "tool_call_id": "call-1", "content": RESULT},
        ),
    ),
    "responses": (
        FLAT_TOOLS | {"instructions": "Be brief.", "max_output_tokens": 64},
        {
            "previous_response_id": "reply-1",
            "input": [{"type": "function_call_output", "call_id": "call-1", "output": RESULT}],
        },
    ),
    "anthropic": (ANTHROPIC_TOOLS, ANTHROPIC_ANSWER),
    "anthropic-on-bedrock": (ANTHROPIC_TOOLS | {"anthropic_version": "bedrock-2023-05-31"}, ANTHROPIC_ANSWER),
    "gemini": (
        {"tools": [{"functionDeclarations": [FUNCTION]}], "generationConfig": {"temperature": 0.5}},
        answered(
            samples.GEMINI,
            "contents",
            samples.GEMINI.body["candidates"][0]["content"],
            {"role": "user", "parts": [GEMINI_RESULT]},
        ),
    ),
    "interactions": (
        FLAT_TOOLS | {"system_instruction": "Be brief."},
        {
            "previous_interaction_id": "reply-1",
            "input": [{"type": "function_result", "call_id": "call-1", "name": "weather", "result": RESULT}],
        },
    ),
    "converse": (
        {
            "system": [{"text": "Be brief."}],
            "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
        },
        answered(
            samples.CONVERSE,
            "messages",
            samples.CONVERSE.body["output"]["message"],
            {"role": "user", "content": [CONVERSE_RESULT]},
        ),
    ),
    "ollama": (
        OPENAI_TOOLS,
        answered(
            samples.OLLAMA,
            "messages",
            samples.OLLAMA.body["message"],
            {"role": "tool", "tool_name": "weather", "tool_call_id": "call-1", "content": RESULT},
        ),
    ),
}
BEDROCK_PATH = "/model/us.anthropic.claude-sonnet-4-6/invoke-with-response-stream"
# The formats without tools: a path, a request and its reply.
SINGLE_CALLS = {
    "completions": (
        "/v1/completions",
        {"model": "gpt-3.5-turbo-instruct", "prompt": "Hi"},
        {
            "choices": [{"index": 0, "text": "Hello.", "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 4, "completion_tokens": 2},
        },
    ),
    "embeddings": (
        "/v1/embeddings",
        {"model": "text-embedding-3-small", "input": ["Hi"]},
        {"data": [{"index": 0, "embedding": [0.5, 0.25]}], "usage": {"prompt_tokens": 4, "total_tokens": 4}},
    ),
    "gemini-embed": (
        "/v1beta/models/gemini-embedding-001:embedContent",
        {"content": {"parts": [{"text": "Hi"}]}},
        {"embedding": {"values": [0.5, 0.25]}},
    ),
    "bedrock-invoke": (
        "/model/meta.llama3-8b-instruct-v1:0/invoke",
        {"prompt": "Hi"},
        {"generation": "Hello.", "prompt_token_count": 4, "generation_token_count": 2, "stop_reason": "stop"},
    ),
    "ollama-generate": (
        "/api/generate",
        {"model": "qwen3", "prompt": "Hi", "stream": False},
        {"model": "qwen3", "response": "Hello.", "done": True, "prompt_eval_count": 4, "eval_count": 2},
    ),
    "ollama-embed": (
        "/api/embed",
        {"model": "nomic-embed-text", "input": "Hi"},
        {"model": "nomic-embed-text", "embeddings": [[0.5, 0.25]], "prompt_eval_count": 4},
    ),
}


def script(server):
    """Queue the server's replies, and return the calls of each session. A loop streams, and then does not."""
    sessions = {}
    for name, (tools, answer) in LOOPS.items():
        sample = samples.SAMPLES[name]
        url = server.url + (BEDROCK_PATH if name == "anthropic-on-bedrock" else sample.path)
        plain_url = url.replace("streamGenerate", "generate").replace("-with-response", "")
        sessions[name] = [
            (url, sample.request | tools | {"stream": True}),
            (plain_url.removesuffix("-stream"), sample.request | tools | answer | {"stream": False}),
        ]
        server.will(streamed(sample), plain(sample.body))
    for name, (path, request, reply) in SINGLE_CALLS.items():
        sessions[name] = [(server.url + path, request)]
        server.will(plain(reply))
    sessions["refused"] = [(server.url + samples.CHAT.path, samples.CHAT.request)]
    server.will(refusal(429))
    return sessions


def run(launch, destination, *backends, **env):
    """Return the sessions' names, and the spans that the program's own exporter got."""
    (launch.cwd / "prices.toml").write_text("[served-model]\ninput = 2\ncache_read = 1\noutput = 10\n")
    env["TURNTRACE_PRICES"] = "prices.toml"
    with Server() as server:
        sessions = script(server)
        launch(PROGRAM, *backends, how="untraced", args=[destination], input=json.dumps(sessions), env=env)
    return [*sessions], spans_in(launch.cwd / "exported")


def saved(name):
    return Path(__file__).with_name("snapshots") / f"{name}.txt"


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
def test_snapshot_of_what_is_exported(launch, otlp, langfuse, privacy):
    env = {"TURNTRACE_PRIVACY": privacy, "TURNTRACE_KEEP_LOCAL": "true", "OTEL_METRICS_EXPORTER": "otlp"}
    sessions, exported = run(launch, "exporters", otlp, langfuse, **env)
    stored = spans_in(*launch.directory.glob("traces-v1/*.otlp"))
    assert len(otlp.spans) == len(langfuse.spans) == len(stored) == len(exported)
    others = {"langfuse": langfuse.spans, "local": stored, "exporters": exported}
    snapshot = Snapshot(whole_usage=True)
    for session in sessions:
        roots = [root for root in otlp.roots if root["session.id"] == session]
        snapshot.add(session, roots, others, langfuse.scores, otlp.logs)
    snapshot.note("metrics", sorted({line for metric in otlp.metrics for line in labels_of(metric)}))
    snapshot.check(saved(f"loops-{privacy}"))


@pytest.mark.parametrize("privacy", ["metadata-only", "full-debug"])
def test_snapshot_of_what_the_apps_provider_gets(launch, privacy):
    sessions, spans = run(launch, "app", TURNTRACE_PRIVACY=privacy)
    roots = [span for span in linked(spans) if span.parent is None]
    snapshot = Snapshot()
    for session in sessions:
        snapshot.add(session, [root for root in roots if root["session.id"] == session])
    snapshot.check(saved(f"loops-app-{privacy}"))


def labels_of(metric):
    kind = metric.WhichOneof("data")
    for point in getattr(metric, kind).data_points:
        yield f"{metric.name} ({kind}, {metric.unit}): {' '.join(sorted(as_dict(point.attributes)))}"
