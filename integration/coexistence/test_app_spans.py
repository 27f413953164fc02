"""The app's own spans stand under their tool when both reach one backend, and are left alone otherwise."""

import pytest

from integration.servers import free_port, wait_for_port
from tests.support import OtlpReceiver, Reply, ToolCall, outline

PROVIDER = """
import asyncio, os, sqlite3, threading, turntrace
from concurrent.futures import ThreadPoolExecutor
import httpx
from opentelemetry import baggage, context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SimpleSpanProcessor
def provide(*processors, **options):
    provider = TracerProvider(**options)
    for processor in processors:
        provider.add_span_processor(processor)
    trace.set_tracer_provider(provider)
def sending(*args, **options):
    return BatchSpanProcessor(OTLPSpanExporter(*args, **options))
span = trace.get_tracer("app").start_as_current_span
def query(name="query", *args):
    with span(name, *args): pass
"""
ONE_QUERY = """
with turntrace.tool("look_up"):
    query()
"""
AGENT = """
import os, sqlite3, httpx, sqlalchemy
from langchain.agents import create_agent
engine = sqlalchemy.create_engine("sqlite://")
def look_up() -> str:
    "Looks it up."
    sqlite3.connect(":memory:").cursor().execute("select 1")
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("values (2)"))
    return httpx.post(os.environ["EXPERT"]).text
create_agent("openai:gpt-5", [look_up], name="front").invoke({"messages": "Hi"})
"""
EXPERT = """
import os, fastapi, openai, uvicorn
app = fastapi.FastAPI()
@app.post("/ask")
def ask(request: fastapi.Request):
    server.should_exit = True
    assert "baggage" not in request.headers
    openai.OpenAI().chat.completions.create(model="expert", messages=[{"role": "user", "content": "Hi"}])
server = uvicorn.Server(uvicorn.Config(app, port=int(os.environ["PORT"]), log_level="error"))
server.run()
"""


def run(launch, program, *servers, **env):
    done = launch(PROVIDER + program, *servers, how="enabled", env=env)
    assert done.stderr == ""
    return done.stdout


def above(span):
    return [] if span.parent is None else [*above(span.parent), span.parent.name]


@pytest.mark.parametrize("destination", ["otlp", "app"])
@pytest.mark.parametrize("expert_has_spans", [True, False])
def test_sql_and_a_called_agent_stand_under_their_tool(launch, model, otlp, expert_has_spans, destination):
    model.script = [Reply(tool_calls=[ToolCall("look_up")]), Reply("Yes."), Reply("Done.")]
    port = free_port()
    launch.env |= {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "openai,langchain",
    }
    (launch.cwd / "expert.py").write_text(EXPERT)
    how = "instrument" if expert_has_spans else "enabled"
    expert = launch.start(launch.cwd / "expert.py", model, otlp, how=how, env={"PORT": port})
    wait_for_port(port)
    env = {"EXPERT": f"http://127.0.0.1:{port}/ask", "TURNTRACE_DESTINATIONS": destination}
    launch(AGENT, model, otlp, env=env)
    launch.finish(expert)

    (root,) = otlp.roots
    tool = otlp.one("execute_tool look_up")
    assert root.name == "invoke_agent front" and len({span.trace_id for span in otlp.spans}) == 1
    scopes = {child.scope.removeprefix("opentelemetry.instrumentation.") for child in tool.children}
    assert scopes == {"sqlite3", "sqlalchemy", "httpx"}
    called = otlp.one("chat expert")
    assert above(called)[len(above(tool)) :] == [tool.name, "POST", *["POST /ask"] * expert_has_spans]
    assert "langfuse.internal.is_app_root" not in called and "langfuse.trace.name" not in called


def test_only_the_parent_of_a_new_span_changes(launch, otlp):
    program = """
provide(sending())
with span("earlier") as earlier: pass
with span("request") as request:
    with turntrace.step("plan"):
        query("in the step")
        with span("around"), turntrace.tool("look_up"):
            with span("outer"):
                query("inner")
            ThreadPoolExecutor().submit(query, "in a pool").result()
            query("a chosen parent", trace.set_span_in_context(earlier))
            query("a chosen root", context.Context())
        with turntrace.tool("write"):
            assert trace.get_current_span() is request and not baggage.get_all()
            trace.get_current_span().set_attribute("rows", 3)
    query("after")
"""
    run(launch, program, otlp)
    assert {span.name: span.parent and span.parent.name for span in otlp.spans if span.scope == "app"} == {
        "earlier": None,
        "request": None,
        "in the step": "plan",
        "around": "plan",
        "outer": "execute_tool look_up",
        "inner": "outer",
        "in a pool": "execute_tool look_up",
        "a chosen parent": "earlier",
        "a chosen root": None,
        "after": "request",
    }
    assert [span.name for span in otlp.spans if "rows" in span] == ["request"]


def test_tools_that_run_at_once_keep_their_own_spans(launch, otlp):
    program = """
provide(sending())
async def work(name):
    with turntrace.tool(name):
        await asyncio.sleep(0)
        query(name)
async def main():
    with span("request"), turntrace.trace("all", id="a seed"):
        await asyncio.gather(*(work(f"{number:02}") for number in range(20)))
asyncio.run(main())
"""
    run(launch, program, otlp)
    for number in range(20):
        query, tool = otlp.one(f"{number:02}"), otlp.one(f"execute_tool {number:02}")
        assert (query.parent, query.trace_id) == (tool, tool.trace_id)


@pytest.mark.parametrize(
    "processors",
    [
        "sending(os.environ['ELSEWHERE'])",
        "sending(), sending(os.environ['ELSEWHERE'])",
        "sending(), SimpleSpanProcessor(ConsoleSpanExporter())",
        "sending(headers={'x-project': 'another'})",
        "sending(), type('Own', (SpanProcessor,), {'on_end': lambda self, span: print(span.name)})()",
    ],
)
def test_a_provider_that_also_sends_elsewhere_is_left_alone(launch, otlp, processors):
    with OtlpReceiver() as other:
        env = {"ELSEWHERE": f"{other.url}/v1/traces", "OTEL_EXPORTER_OTLP_HEADERS": "x-project=ours"}
        run(launch, f"provide({processors}){ONE_QUERY}", otlp, **env)
    query = next(span for span in otlp.spans + other.spans if span.name == "query")
    assert not query.parent_id and query.trace_id != otlp.one("execute_tool look_up").trace_id


def test_a_processor_that_only_adds_attributes_is_no_exporter_and_a_later_exporter_is(launch, otlp):
    program = f"""
class Labels(SpanProcessor):
    def on_start(self, span, parent_context=None):
        span.set_attribute("saw_a_parent", span.parent is not None)
provide(Labels(), sending())
{ONE_QUERY}
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
with turntrace.tool("look_up"):
    query("later")
"""
    run(launch, program, otlp)
    assert above(otlp.one("query")) == ["execute_tool look_up"] and otlp.one("query")["saw_a_parent"]
    assert not otlp.one("later").parent_id


@pytest.mark.parametrize("env", [{"TURNTRACE_SAMPLE_RATE": "0"}, {"TURNTRACE_DISABLE": "other-tracers"}])
def test_a_trace_that_we_do_not_send_or_the_switch_leaves_it_alone(launch, otlp, env):
    run(launch, "provide(sending())" + ONE_QUERY, otlp, **env)
    assert not otlp.one("query").parent_id


def test_the_app_s_sampler_is_asked_what_it_would_be_without_us(launch, otlp):
    program = """
class Roots(sampling.StaticSampler):
    def should_sample(self, parent_context, trace_id, name, *args, **options):
        print(name)
        sampler = sampling.ALWAYS_ON if name == "kept" else sampling.ALWAYS_OFF
        return sampler.should_sample(parent_context, trace_id, name)
provide(sending(), sampler=sampling.ParentBased(Roots(None)))
with turntrace.tool("look_up"):
    query("kept")
    query("dropped")
with span("request"), turntrace.tool("unsampled"):
    query("kept")
"""
    assert run(launch, program, otlp).split() == ["kept", "dropped", "request"]
    assert [above(span) for span in otlp.spans if span.scope == "app"] == [["execute_tool look_up"]]


def test_langfuse_s_observation_stands_under_its_tool_and_is_no_second_root(launch, langfuse):
    program = """
import langfuse
with turntrace.tool("look_up"):
    langfuse.observe(name="search")(lambda: None)()
"""
    run(launch, program, langfuse)
    assert outline(*langfuse.roots)[1:] == ["  search"]
    assert "langfuse.internal.is_app_root" not in langfuse.one("search")


def test_a_span_stays_where_it_is_when_the_tenant_has_its_own_backend(launch, otlp):
    program = """
provide(sending())
turntrace.instrument(tenants={"a": {"otlp_endpoint": os.environ["OWN"]}})
with turntrace.context(tenant="a"), turntrace.tool("look_up"):
    query()
"""
    with OtlpReceiver() as own:
        run(launch, program, otlp, OWN=own.url)
    assert not otlp.one("query").parent_id and own.one("execute_tool")
