"""Real clients hold a conversation with a marker in each kind of content. What leaves is searched."""

import base64
import contextlib
import json
import os
from pathlib import Path

import anthropic
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turntrace
from tests.contract.launches import SpoolWatcher
from tests.contract.markers import EVERYTHING, PRESETS
from tests.privacy.samples import TOKENS, noise
from tests.support import OtlpReceiver, Reply, ToolCall
from turntrace.model.origin import AS_LABELLED
from turntrace.recording import ending, spans
from turntrace.recording.activation import CURRENT
from turntrace.recording.logs import log_event
from turntrace.records import Run, Scope, Tool

NEEDS = {
    **{name: {"inputs"} for name in ("prompt", "laterprompt")},
    **{name: {"outputs"} for name in ("answer", "lateranswer")},
    "thinking": {"thinking"},
    **{name: {"system_prompt"} for name in ("instructions", "description")},
    **{name: {"tool_io"} for name in ("arguments", "result", "task", "finding")},
    "helperrules": {"tool_io", "system_prompt"},
    **{name: {"errors"} for name in ("refusal", "retryreason")},
    **dict.fromkeys(("transcript", "summary"), EVERYTHING),
    "rawonly": EVERYTHING | {"raw"},
}
ROUNDS = {
    **{preset: ({"privacy": preset}, kinds) for preset, kinds in PRESETS.items()},
    "default": ({}, set()),
    **{f"only {kind}": ({f"capture_{kind}": True}, {kind}) for kind in sorted(EVERYTHING)},
    **{
        f"all but {kind}": (
            {"privacy": "full-debug", "capture_raw": True, f"capture_{kind}": False},
            EVERYTHING - {kind},
        )
        for kind in sorted(EVERYTHING)
    },
    "raw": ({"privacy": "full-debug", "capture_raw": True}, EVERYTHING | {"raw"}),
    "narrowed": ({"privacy": "full-debug", "capture_raw": True}, PRESETS["prompts-only"]),
}


class OpenAiChat:
    """Plain calls."""

    def __init__(self):
        self.client = openai.OpenAI(max_retries=0)

    def ask(self, system, history, description="", extra=None):
        tools = [{"type": "function", "function": {"name": "lookup", "description": description}}]
        reply = self.client.chat.completions.create(
            model="gpt-4o",
            messages=[{"role": "system", "content": system}, *history],
            tools=tools if description else openai.omit,
            extra_body=extra,
        )
        return reply.choices[0].message.model_dump(exclude_none=True)

    def result(self, text):
        return {"role": "tool", "tool_call_id": "call_1", "content": text}


class AnthropicMessages:
    """Streams."""

    def __init__(self):
        self.client = anthropic.Anthropic(max_retries=0)

    def ask(self, system, history, description="", extra=None):
        tools = [{"name": "lookup", "description": description, "input_schema": {"type": "object"}}]
        options = {"system": system, "tools": tools if description else [], "extra_body": extra}
        with self.client.messages.stream(
            model="claude-x", max_tokens=99, messages=history, **options
        ) as stream:
            blocks = stream.get_final_message().content
        return {"role": "assistant", "content": [block.to_dict() for block in blocks]}

    def result(self, text):
        return {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": text}],
        }


def user(text):
    return {"role": "user", "content": text}


@contextlib.contextmanager
def inside(record):
    """What an adapter does for an SDK."""
    record.origin = AS_LABELLED
    token = CURRENT.set(spans.start(record))
    try:
        yield record
    finally:
        CURRENT.reset(token)
        ending.end(record)


def converse(api, model, mark):
    lookup = ToolCall("lookup", {"city": mark["arguments"]}, "call_1")
    texts = [mark[name] for name in ("finding", "answer", "summary", "lateranswer")]
    refusal = Reply(f"Refused {mark['refusal']}", status=400)
    replies = iter([Reply(thinking=mark["thinking"], tool_calls=[lookup]), *map(Reply, texts), refusal])
    model.script = lambda request: next(replies)
    history = [user(mark["prompt"])]

    def step():
        history.append(api.ask(mark["instructions"], history, mark["description"], {"x": mark["rawonly"]}))

    with inside(Run(name="main", input=mark["prompt"])) as run:
        step()
        with inside(Tool(name="lookup", call_id="call_1", input=lookup.arguments)) as tool:
            with inside(Run(name="helper", input=mark["task"])) as helper:
                log_event("steer", span=helper, content={"inputs": {"text": mark["task"]}})
                api.ask(mark["helperrules"], [user(mark["task"])])
                helper.output = mark["finding"]
            tool.output = f"{mark['result']} {mark['finding']}"
            history.append(api.result(tool.output))
        step()
        run.output = mark["answer"]
    with inside(Run(name="main", input=mark["laterprompt"])) as run:
        with inside(Scope(purpose="compaction")):
            api.ask("Summarize.", [user(mark["transcript"] + json.dumps(history))])
        log_event("session_compact", span=run, content={"outputs": {"summary": mark["summary"]}})
        log_event("auto_retry_start", span=run, content={"errors": {"reason": mark["retryreason"]}})
        history += [user(f"So far: {mark['summary']}"), user(mark["laterprompt"])]
        step()
        run.output = mark["lateranswer"]
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        api.ask("Hi.", [user("Hi.")])


def in_memory(exporter):
    return "".join(span.to_json() for span in exporter.get_finished_spans()).encode()


@pytest.mark.parametrize("name", ROUNDS)
def test_exactly_the_allowed_markers_leave(name, model, langfuse, send_to, monkeypatch, caplog):
    settings, allowed = ROUNDS[name]
    folder = Path(os.environ["TURNTRACE_DIR"])
    exporter, apps_own, provider = InMemorySpanExporter(), InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(apps_own))
    marks = {
        api: {name: f"zq{api.__name__}{name}qz" for name in NEEDS} for api in (OpenAiChat, AnthropicMessages)
    }
    with SpoolWatcher(folder / "spool") as otlp, OtlpReceiver() as vendor:
        send_to(otlp, langfuse)
        monkeypatch.setenv("TELEMETRY_DEV_BASE_URL", vendor.url)
        monkeypatch.setenv("TELEMETRY_DEV_API_KEY", noise(20))
        for key, value in settings.items():
            monkeypatch.setenv(f"TURNTRACE_{key.upper()}", str(value))
        destinations = "otlp,langfuse,telemetry-dev,local,app"
        turntrace.instrument(destinations=destinations, exporters=[exporter], tracer_provider=provider)
        with turntrace.context(privacy="prompts-only" if name == "narrowed" else None):
            for api, mark in marks.items():
                converse(api(), model, mark)
        assert all(result.ok for result in turntrace.flush(60).values())
    files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    places = {"otlp": otlp.raw, "langfuse": langfuse.raw, "telemetry-dev": vendor.raw, "files": files}
    places |= {"spool": b"".join(otlp.seen), "exporter": in_memory(exporter), "app": in_memory(apps_own)}

    expected = {name for name, needs in NEEDS.items() if needs <= allowed}
    for place, data in places.items():
        assert b"invoke_agent helper" in data, place
        for mark in marks.values():
            assert {name for name in NEEDS if mark[name].encode() in data} == expected, place
    assert otlp.logs and "zq" not in caplog.text


def test_no_secret_leaves_with_everything_on(model, otlp, langfuse, send_to, monkeypatch):
    send_to(otlp, langfuse)
    secrets = {name: noise(24) for name in ("provider", "disabled", "header", "option", "query")}
    monkeypatch.setenv("MISTRAL_API_KEY", secrets["provider"])
    monkeypatch.setenv("TELEMETRY_DEV_API_KEY", secrets["disabled"])
    turntrace.instrument(destinations="otlp,langfuse", privacy="full-debug", capture_raw=True)
    said = " ".join([*TOKENS.values(), secrets["provider"], secrets["disabled"], langfuse.secret_key])
    pieces = [said[start : start + 3] for start in range(0, len(said), 3)]
    answer = Reply(pieces, thinking=said, tool_calls=[ToolCall("lookup", {"note": said})])
    model.script = lambda request: Reply(said, status=400) if "refuse" in request.text else answer

    with turntrace.context(session_id="session-0123456789", tags=[TOKENS["npm"]]), inside(Run(input=said)):
        for stream in (False, True):
            reply = OpenAiChat().client.chat.completions.create(
                model="gpt-4o",
                messages=[user(said)],
                stream=stream,
                extra_headers={"X-Api-Key": secrets["header"]},
                extra_body={"api_key": secrets["option"]},
                extra_query={"key": secrets["query"]},
            )
            assert list(reply)
        AnthropicMessages().ask(said, [user(said)], said)
        with pytest.raises(openai.BadRequestError):
            OpenAiChat().ask("refuse", [user("Hi.")])
    turntrace.flush(60)

    for backend in (otlp, langfuse):
        bodies = b"".join(request.body for request in backend.requests).decode(errors="replace")
        assert not [each for each in (*secrets.values(), langfuse.secret_key) if each in bodies]
        assert not [name for name, token in TOKENS.items() if token.split("\n-")[0][-10:] in bodies]
        calls = backend.named("chat")
        assert [span["session.id"] for span in calls] == ["session-0123456789"] * 4
        assert all("[REDACTED]" in repr(span.attributes) for span in calls[:3])
        assert "[REDACTED]" in calls[3].status_message


def test_an_image_goes_to_langfuses_media_api_and_inline_to_otlp(model, otlp, langfuse, send_to):
    send_to(otlp, langfuse)
    turntrace.instrument(privacy="prompts-only", capture_media=True)
    image = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4
    encoded = base64.b64encode(image).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    OpenAiChat().ask("Look.", [user([part])])
    turntrace.flush(60)
    [(media_id, media)] = langfuse.media.items()
    assert media["bytes"] == image and f"|id={media_id}|" in langfuse.one()["langfuse.observation.input"]
    assert otlp.one().json("gen_ai.input.messages")[0]["parts"][0]["content"] == encoded
