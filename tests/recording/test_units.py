"""Units: which work shares a trace, and when that trace has a root."""

import asyncio
import gc
import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context

import agents
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turntrace
from tests.destinations.destinations import until
from tests.pipeline.test_loops import LONG_ID, Conversation, looks
from tests.support.records import inside, tree, values
from turntrace.adapter import unit
from turntrace.records import Identity, Root, Run
from turntrace.store.trace import StoredTrace

ROOT = "invoke_workflow job"


def job():
    return unit("job", "api")


def call(name="m"):
    turntrace.record_usage(name, input_tokens=1)


def run(name, prompt=None, answer=None, **fields):
    with inside(Run(name=name, input=prompt, **fields)) as record:
        call()
        record.output = answer


def ids_of(spans):
    return {f"{span.trace_id:032x}" for span in spans}


def test_several_pieces_of_work_stand_under_one_root_with_one_set_of_scores():
    with turntrace.capture(privacy="conversations") as captured, job():
        with turntrace.context(user_id="ann", session_id="s", tags=["a"]):
            run("researcher", "first prompt", "notes")
            call("guard")
        with turntrace.context(session_id="s", tags=["b"]):
            run("writer", "notes", "last answer")
    assert tree(captured.spans) == [
        *(ROOT, "  invoke_agent researcher", "    chat m", "  chat guard"),
        *("  invoke_agent writer", "    chat m"),
    ]
    root = captured.spans[0].attributes
    assert (root["user.id"], root["langfuse.trace.tags"]) == ("ann", ["a", "b"])
    assert "first prompt" in root["gen_ai.input.messages"] and "last answer" in root["gen_ai.output.messages"]
    assert set(values(captured.spans, "langfuse.trace.name")) == {"job"}
    assert set(values(captured.spans, "turntrace.prompt_number")) == {1, None}
    assert [score.value for score in captured.scores if score.name == "turn_count"] == [3]


@pytest.mark.parametrize("work", [lambda: None, call, lambda: run("agent"), turntrace.step(lambda: None)])
def test_one_run_or_call_gives_the_trace_that_it_would_outside_a_unit(work):
    def traced(block):
        with turntrace.capture() as captured, block:
            work()
        return tree(captured.spans), [span.attributes for span in captured.spans], len(captured.scores)

    assert traced(job()) == traced(turntrace.context())


def test_a_flush_keeps_the_root(captured):
    with job():
        run("agent")
        assert len(captured.spans) == 2
    assert tree(captured.spans) == [ROOT, "  invoke_agent agent", "    chat m"]


def test_the_root_has_the_narrowest_privacy_of_its_work():
    with turntrace.capture(privacy="conversations") as captured, job():
        run("one", "a question")
        with inside(Run(name="two")), turntrace.context(privacy="metadata-only"):
            call()
    assert ["a question" in str(span.attributes) for span in captured.spans[:2]] == [False, True]


@pytest.mark.parametrize(("label", "key"), [("user_id", "user.id"), ("tenant", "turntrace.tenant")])
def test_work_for_a_second_user_or_tenant_begins_another_trace(captured, label, key):
    with job():
        for who in ("ann", "bob", "ann", "bob"):
            with turntrace.context(**{label: who}):
                call()
    assert sorted(values(spans, key) for spans in captured.traces) == [["ann"] * 3, ["bob"] * 3]


def test_a_user_who_is_known_only_late_gets_another_trace_too(captured):
    with job():
        for who in ("ann", "bob"):
            with inside(Run(name=who)) as record:
                record.ids = Identity(user_id=who)
    assert [values(spans, "user.id") for spans in captured.traces] == [["ann"], ["bob"]]


def test_each_user_that_model_requests_name_has_one_trace(captured, model, ask):
    users = ["ann", "bob", "ann", "bob", "cy"]
    model.script = ["Fine."] * len(users)
    with job():
        for who in users:
            ask(user=who)
    assert [values(spans, "user.id") for spans in captured.traces] == [["ann"] * 3, ["bob"] * 3, ["cy"]]
    assert tree(captured.traces[1]) == [ROOT, "  chat gpt-4o", "  chat gpt-4o"]
    assert [score.value for score in captured.scores if score.name == "turn_count"] == [2, 2]


@pytest.mark.parametrize("is_known_late", [False, True])
def test_an_error_of_a_unit_with_several_users_has_no_text(model, ask, is_known_late):
    model.script = ["Fine."] * 4
    with turntrace.capture(privacy="full-debug") as captured, pytest.raises(ValueError), job():
        for who in ("ann", "ann", "bob", "bob"):
            with nullcontext() if is_known_late else turntrace.context(user_id=who):
                ask(user=who)
        raise ValueError("what bob wrote")
    assert [spans[0].attributes["error.type"] for spans in captured.traces] == ["ValueError"] * 2
    assert "what bob wrote" not in str(captured.spans)


@pytest.mark.parametrize("asks_for_id", [False, True])
def test_a_root_stands_with_its_work_under_a_span_of_langfuses_sdk(captured, asks_for_id):
    provider = TracerProvider()
    with provider.get_tracer("app").start_as_current_span("request"), job():
        asks_for_id and turntrace.trace_id()
        with provider.get_tracer("langfuse-sdk").start_as_current_span("handler") as observed:
            run("one"), run("two")
    assert tree(captured.spans) == [
        ROOT,
        "  invoke_agent one",
        "    chat m",
        "  invoke_agent two",
        "    chat m",
    ]
    assert captured.spans[0].parent_id == observed.get_span_context().span_id


def test_a_list_shows_a_root_by_the_name_of_its_trace(captured):
    with job():
        call(), call()
    with job(), turntrace.trace("checkout"):
        call()
    assert [StoredTrace(spans).root.subject for spans in captured.traces] == ["job", "checkout"]


def test_a_run_keeps_its_unit_and_later_work_is_outside_it(captured):
    async def background(unit_has_ended):
        with inside(Run(name="slow")):
            await unit_has_ended.wait()
            call()
        call("later")

    async def main():
        ended = asyncio.Event()
        with job():
            call("guard")
            task = asyncio.create_task(background(ended))
            await asyncio.sleep(0)
        ended.set()
        await task

    asyncio.run(main())
    assert tree(captured.spans) == [ROOT, "  chat guard", "  invoke_agent slow", "    chat m", "chat later"]


def test_a_pool_works_in_the_unit_that_gave_it_the_task(captured):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            with turntrace.trace("t"):
                list(pool.map(call, "abcd"))
    assert [len(spans) for spans in captured.traces] == [5, 5]


def test_an_ended_unit_is_freed(captured):
    def roots():
        assert captured.spans is not None
        gc.collect()
        return sum(type(each) is Root for each in gc.get_objects())

    counts = []
    for _ in range(2):
        for pieces in (1, 2) * 20:
            with job():
                [call() for _ in range(pieces)]
        counts.append(roots())
    assert counts[0] == counts[1] < 10


def test_the_ids_are_the_traces_before_during_and_after(captured):
    assert turntrace.trace_id() is None
    with job():
        seen = {turntrace.trace_id()}
        with inside(Run(name="agent")):
            seen.add(turntrace.trace_id())
        seen.add(turntrace.trace_id())
        turntrace.score("good", 1)
    assert seen == {turntrace.last_trace_id()} == ids_of(captured.spans) == ids_of(captured.scores)
    assert tree(captured.spans) == ["invoke_agent agent"]


def test_each_task_has_its_own_last_trace(captured):
    async def visit(name):
        run(name)
        await asyncio.sleep(0)
        return turntrace.last_trace_id()

    async def main():
        return await asyncio.gather(visit("a"), visit("b"))

    found = [*asyncio.run(main()), turntrace.last_trace_id()]
    first, second = (ids_of(spans).pop() for spans in captured.traces)
    assert found == [first, second, second]


@pytest.mark.parametrize(
    ("make", "name"),
    [(turntrace.trace, "invoke_workflow x"), (turntrace.step, "x"), (turntrace.tool, "execute_tool x")],
)
def test_each_call_works_as_a_block_and_on_every_kind_of_function(captured, make, name):
    @make
    def x():
        call()

    @make("x")
    def generator():
        yield call()

    @make("x")
    async def coroutine():
        call()

    @make("x")
    async def async_generator():
        yield call()

    async def main():
        await coroutine()
        async for _ in async_generator():
            call("outside")
        async with make("x") as entered:
            call()
        return entered.id

    x()
    for _ in generator():
        call("outside")
    last = asyncio.run(main())
    one, outside = [name, "  chat m"], "chat outside"
    assert tree(captured.spans) == [*one, *one, outside, *one, *one, outside, *one]
    assert ids_of(captured.traces[-1]) == {last}


def test_a_block_in_a_generator_holds_only_its_own_steps(captured):
    def stream(name):
        with turntrace.trace(name):
            yield call(name)
            yield call(name)

    for each in (streams := [stream("a"), stream("b")]) * 3:
        copy_context().run(next, each, None)
    assert streams and tree(captured.spans) == [
        line for name in "ab" for line in (f"invoke_workflow {name}", *[f"  chat {name}"] * 2)
    ]


def test_a_tool_keeps_its_arguments_result_and_error():
    @turntrace.tool
    def divide(a, b):
        return a / b

    with turntrace.capture(privacy="full-debug") as captured:
        assert divide(6, b=3) == 2
        with pytest.raises(ZeroDivisionError):
            divide(1, 0)
    assert values(captured.spans, "gen_ai.tool.call.arguments") == ['{"a":6,"b":3}', '{"a":1,"b":0}']
    assert values(captured.spans, "error.type") == [None, "ZeroDivisionError"]


@pytest.mark.parametrize(
    ("given", "made"), [("AB" * 16, "ab" * 16), ("order-7", hashlib.sha256(b"order-7").digest()[:16].hex())]
)
def test_an_id_is_used_or_is_a_seed(captured, given, made):
    with inside(Run(name="outer")), turntrace.trace("t", id=given) as begun:
        call()
    assert ids_of(captured.traces[1]) == {begun.id} == {made}
    assert tree(captured.traces[1]) == ["invoke_workflow t", "  chat m"]


def test_inside_a_unit_trace_is_a_step_that_names_the_trace(captured):
    with job(), turntrace.trace("support"):
        call()
    assert tree(captured.spans) == [ROOT, "  support", "    chat m"]
    assert values(captured.spans, "langfuse.trace.name") == ["support"] * 3


def test_headers_carry_the_trace_labels_and_privacy():
    labels = {"user_id": "zoë", "tenant": "acme", "metadata": {"plan": "a,b"}, "privacy": "metadata-only"}
    with turntrace.capture(privacy="conversations") as captured:
        with job(), turntrace.context(**labels):
            sent = turntrace.headers()
        with turntrace.trace("worker", parent=[(k.upper().encode(), v.encode()) for k, v in sent.items()]):
            run("agent", "a question")
    assert all(text.isascii() for text in sent.values())
    assert tree(captured.spans) == [
        ROOT,
        "  invoke_workflow worker",
        "    invoke_agent agent",
        "      chat m",
    ]
    keys = ("user.id", "turntrace.tenant", "langfuse.trace.metadata.plan")
    assert {tuple(map(span.attributes.get, keys)) for span in captured.spans} == {("zoë", "acme", "a,b")}
    assert "a question" not in str(captured.spans)


@pytest.mark.parametrize(("own_id", "name"), [(None, "report"), ("another", "worker")])
def test_a_trace_that_is_joined_keeps_its_name(captured, own_id, name):
    with turntrace.trace("report"):
        call()
        sent = turntrace.headers()
    with turntrace.trace("worker", parent=sent, id=own_id):
        run("agent", "a question")
    assert captured.spans[2].name == "invoke_workflow worker"
    assert values(captured.spans, "langfuse.trace.name") == ["report"] * 2 + [name] * 3


def test_headers_carry_an_off_switch(captured):
    with turntrace.context(enabled=False):
        sent = turntrace.headers()
    with turntrace.trace("worker", parent=sent):
        call()
    assert captured.spans == []


def test_with_tracing_off_the_calls_only_run_the_code():
    with turntrace.trace("t") as begun, turntrace.step("s"):
        found = begun.id, turntrace.headers(), turntrace.trace_id(), turntrace.tool(abs)(-1)
    assert found == (None, {}, None, 1)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_request_that_answers_a_loop_continues_its_trace(captured, model, ask, guarded):
    model.script = [looks(LONG_ID), "Done."]
    talk, seen = Conversation(ask, "Look"), set()
    for _ in range(2):
        with job():
            guarded and call("before")
            talk.step()
            guarded and call("after")
            seen.add(turntrace.trace_id())
    assert seen == ids_of(captured.spans)
    names = [line.split()[0] for line in tree(captured.spans) if not line.startswith("    ")]
    guarded_names = ["invoke_workflow", "chat", "invoke_agent", "chat", "chat", "chat"]
    assert names == (guarded_names if guarded else ["invoke_agent", "chat", "chat"])
    assert [score.value for score in captured.scores if score.name == "turn_count"] == [6 if guarded else 2]


def test_a_tool_joins_a_loop_of_its_own_unit_only(captured, model, ask):
    model.script = [looks(LONG_ID), looks(LONG_ID)]
    look = turntrace.tool("look")(lambda: None)
    for is_called_at_once in (True, False):
        with job():
            Conversation(ask, "Look").step()
            is_called_at_once and look()
    with job():
        look()
    assert [len(spans) for spans in captured.traces] == [2, 1, 1]


def test_a_finished_run_waits_for_its_unit_only_for_the_flush_interval():
    exporter = InMemorySpanExporter()
    turntrace.instrument(exporters=[exporter], destinations="none", flush_interval=0.05)
    with job():
        call()
        until(exporter.get_finished_spans)
    turntrace.flush()
    span, root = exporter.get_finished_spans()
    assert root.context.span_id == span.parent.span_id


@pytest.mark.parametrize("in_app_span", [False, True])
@pytest.mark.parametrize("pieces", ["", "r", "c", "rr", "cr", "rc"])
def test_the_apps_own_provider_gets_the_same_tree(pieces, in_app_span):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    turntrace.instrument(tracer_provider=provider, destinations="app")
    with provider.get_tracer("app").start_as_current_span("app") if in_app_span else nullcontext(), job():
        for piece in pieces:
            run("top") if piece == "r" else call("top")
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    parents = {span.name: span.parent and names[span.parent.span_id] for span in spans}
    above = "app" if in_app_span else None
    assert parents.get(ROOT, "absent") == (above if len(pieces) > 1 else "absent")
    assert all(parents[name] == (ROOT if ROOT in parents else above) for name in parents if "top" in name)
    assert len({span.context.trace_id for span in spans}) == bool(spans)


@pytest.mark.parametrize("sdk_tracing", [False, True])
def test_an_openai_agents_workflow_is_a_named_unit(captured, model, sdk_tracing, request):
    agents.set_trace_processors([])  # So that nothing is uploaded.
    agents.set_tracing_disabled(not sdk_tracing)
    request.addfinalizer(lambda: agents.set_tracing_disabled(True))

    async def main():
        with agents.trace("Research"):
            await agents.Runner.run(agents.Agent(name="planner", model="gpt-4o"), "Tides?")
        result = agents.Runner.run_streamed(agents.Agent(name="alone", model="gpt-4o"), "Tides?")
        return {turntrace.last_trace_id() async for _ in result.stream_events()}

    model.script = lambda request: "An answer."
    last = asyncio.run(main())
    assert [spans[0].name for spans in captured.traces] == ["invoke_workflow Research", "invoke_agent alone"]
    assert last == ids_of(captured.traces[1])
