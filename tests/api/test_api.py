"""`instrument`, `flush` and `status`, and the app's own tracer provider."""

import asyncio
import signal
import subprocess
import threading

import httpx2
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, TraceIdRatioBased

import turntrace
from tests.support import Reply, ToolCall, outline
from tests.support.records import inside
from turntrace.adapter import end, start
from turntrace.records import Run, Tool
from turntrace.util.runtime import runtime


def app_provider(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def test_it_starts_in_a_running_loop_after_the_client_exists_and_stops_cleanly(ask, otlp, send_to):
    def patchable():
        return (
            vars(httpx2.Client)["send"],
            vars(subprocess.Popen)["__init__"],
            signal.getsignal(signal.SIGTERM),
        )

    async def main():
        turntrace.instrument()
        ask()

    send_to(otlp)
    before = patchable()
    asyncio.run(main())
    assert turntrace.status().adapters["httpx"] == "active"
    turntrace.uninstrument()
    assert all(now is then for now, then in zip(patchable(), before, strict=True))
    ask()
    assert turntrace.flush(60)["otlp"].sent == 1
    assert not turntrace.status().enabled


def test_a_second_call_applies_its_settings_and_threads_do_not_pile_up(ask, otlp, send_to):
    send_to(otlp)
    for number in range(12):
        turntrace.instrument(session_id=f"s{number}")
        ask()
        turntrace.flush(60)
    assert [span["session.id"] for span in otlp.spans] == [f"s{number}" for number in range(12)]
    assert sum(thread.name == "turntrace-worker" for thread in threading.enumerate()) == 1


def test_a_flush_ends_no_open_span(ask, otlp, send_to):
    send_to(otlp)
    turntrace.instrument()
    with inside(Run(name="a")):
        ask()
        assert turntrace.flush(60)["otlp"].ok
        assert otlp.one().name == "chat gpt-4o"
    turntrace.flush(60)
    assert outline(*otlp.roots) == outline(otlp.one("invoke_agent"))


@pytest.mark.parametrize("early", [turntrace.status, turntrace.flush])
def test_only_a_traced_call_fixes_the_settings(ask, otlp, send_to, early):
    turntrace.instrument()
    early()
    send_to(otlp)
    ask()
    assert turntrace.flush(60)["otlp"].sent == turntrace.status().destinations["otlp"].sent == 1


def test_capture_sends_nothing_and_puts_tracing_back(ask, otlp, send_to):
    send_to(otlp)
    turntrace.instrument()
    with turntrace.capture() as captured:
        ask(model="inside")
    ask(model="outside")
    turntrace.flush(60)
    assert [span.name for span in captured.spans] == ["chat inside"]
    assert otlp.one().name == "chat outside"


def test_capture_puts_tracing_back_when_its_last_wait_is_interrupted(ask, otlp, send_to):
    send_to(otlp)
    turntrace.instrument()

    def interrupt(reason):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), turntrace.capture() as captured:
        captured._read = interrupt
    ask(model="outside")
    turntrace.flush(60)
    assert otlp.one().name == "chat outside"


def test_a_disabled_adapter_records_nothing(ask):
    with turntrace.capture(disable="httpx") as captured:
        ask()
        assert turntrace.status().adapters["httpx"] == "disabled"
    assert captured.spans == []


def test_every_call_is_harmless_when_tracing_is_off():
    with turntrace.context(session_id="s"):
        turntrace.score("good", True)
        turntrace.record_usage("gpt-4o", input_tokens=1)
        assert turntrace.trace_id() is None
    assert turntrace.status().destinations == {}


def test_sampling_keeps_whole_traces_and_agrees_with_opentelemetry(otlp, langfuse, send_to):
    send_to(otlp, langfuse)
    turntrace.instrument(sample_rate=0.5, scores=False)
    expected = set()
    for _ in range(100):
        with inside(Run(name="a")) as run:
            end(start(Tool(name="t")))
        if TraceIdRatioBased(0.5).should_sample(None, run.trace.id, "").decision.is_sampled():
            expected.add(f"{run.trace.id:032x}")
    turntrace.flush(60)
    for backend in (otlp, langfuse):
        assert {root.trace_id for root in backend.roots} == expected
        assert len(backend.spans) == 2 * len(expected)


@pytest.mark.parametrize(("sampler", "kept"), [("always_on", 1), ("parentbased_always_on", 0)])
def test_a_parent_s_flag_counts_only_with_a_parent_based_sampler(otlp, send_to, monkeypatch, sampler, kept):
    send_to(otlp)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    turntrace.instrument()
    with app_provider(sampler=ALWAYS_OFF)[0].get_tracer("app").start_as_current_span("request"):
        end(start(Run(name="a")))
    turntrace.flush(60)
    assert len(otlp.spans) == kept


def test_the_app_s_spans_and_ours_stay_apart(ask, otlp, send_to):
    send_to(otlp)
    turntrace.instrument()
    provider, exporter = app_provider()
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request") as request, inside(Run(name="a")):
        assert trace.get_current_span() is request
        tracer.start_span("query").end()
        ask()
    turntrace.flush(60)
    query, _ = exporter.get_finished_spans()
    assert query.parent.span_id == request.context.span_id
    assert sorted(span.name for span in otlp.spans) == ["chat gpt-4o", "invoke_agent a"]
    assert otlp.one("invoke_agent").parent_id == f"{request.context.span_id:016x}"
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_the_app_destination_gives_real_spans_at_once_with_the_same_ids(model, ask, otlp, send_to):
    send_to(otlp)
    model.script = [Reply(tool_calls=[ToolCall("t", id="c")])]
    provider, exporter = app_provider()
    turntrace.instrument(tracer_provider=provider, destinations="app,otlp")
    with inside(Run(name="a")):
        ask()
        with inside(Tool(name="t", call_id="c")):
            provider.get_tracer("app").start_span("query").end()
    chat, query, tool, run = exporter.get_finished_spans()
    assert [span.parent and span.parent.span_id for span in (query, tool, chat, run)] == [
        *(span.context.span_id for span in (tool, chat, run)),
        None,
    ]
    assert (chat.name, chat.attributes["gen_ai.usage.input_tokens"]) == ("chat gpt-4o", 100)
    assert not trace.get_current_span().get_span_context().is_valid
    turntrace.flush(60)
    assert {(span.trace_id, span.span_id) for span in otlp.spans} == {
        (f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}") for span in (chat, tool, run)
    }


def test_the_app_s_sampler_affects_no_other_destination(ask, otlp, send_to):
    send_to(otlp)
    provider, exporter = app_provider(sampler=ALWAYS_OFF)
    turntrace.instrument(tracer_provider=provider, destinations="app,otlp")
    with inside(Run(name="a")):
        ask()
    turntrace.flush(60)
    assert exporter.get_finished_spans() == ()
    assert [len(root.children) for root in otlp.roots] == [1]


def test_the_app_destination_says_when_there_is_no_provider(ask, caplog):
    turntrace.instrument(destinations="app")
    ask()
    assert not turntrace.flush(60)["app"].ok
    assert "no tracer provider" in caplog.text


def test_status_survives_an_sdk_being_imported_meanwhile(captured, monkeypatch):
    class Importing:
        problem = None

        @property
        def active(self):  # As if another thread ran just now.
            runtime.installations["late"] = self

    with monkeypatch.context() as patch:
        patch.setattr(runtime, "installations", {"early": Importing()})
        assert turntrace.status().enabled
