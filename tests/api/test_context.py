"""`turntrace.context` and the other optional calls, as people really write them."""

import asyncio
import inspect
import re
from decimal import Decimal
from pathlib import Path

import pytest

import turntrace
from tests.support.records import inside, values
from turntrace.process.handover import pack, unpacked
from turntrace.records import Run


def call(name="m"):
    turntrace.record_usage(name, input_tokens=1)


@pytest.mark.parametrize(
    ("options", "users"), [({"user_id": 7}, ["7", None] * 5), ({"enabled": "False"}, [None] * 5)]
)
def test_it_holds_in_every_kind_of_decorated_function_and_nowhere_else(captured, options, users):
    context = turntrace.context(**options)

    @context
    def function():
        call()

    @context
    def generator():
        yield call()

    @context
    async def coroutine():
        await asyncio.sleep(0)
        call()

    @context
    async def async_generator():
        yield call()

    async def main():
        await coroutine()
        call()
        async for _ in async_generator():
            call()
        async with context:
            call()
        call()

    function()
    call()
    for _ in generator():
        call()
    asyncio.run(main())
    assert values(captured.spans, "user.id") == users
    assert inspect.iscoroutinefunction(coroutine) and inspect.isasyncgenfunction(async_generator)


def test_one_decorated_coroutine_serves_many_tasks_at_once(captured):
    @turntrace.context(tags="shared")
    async def answer(pauses):
        for _ in range(pauses):
            await asyncio.sleep(0)

    async def serve(user, pauses):
        with turntrace.context(user_id=user):
            await answer(pauses)
            call(user)

    async def main():
        await asyncio.gather(serve("a", 1), serve("b", 3), serve("c", 2))

    asyncio.run(main())
    assert values(captured.spans, "user.id") == ["a", "c", "b"]
    assert values(captured.spans, "langfuse.trace.tags") == [None] * 3


def test_metadata_is_read_at_once_and_never_costs_a_span_or_a_restriction():
    looped, cart = [], ["apple"]
    looped.append(looped)
    metadata = {"pairs": {(1, 2): 3}, "looped": looped, "cart": cart, "half": ["\ud83d"], 4: True}
    with turntrace.capture(privacy="full-debug") as captured:
        with turntrace.context(metadata=metadata, name=5, privacy="metadata-only"):
            packed = pack()
        cart.append("pear")
        with unpacked(packed), inside(Run(name="a", input="my question")):
            pass
    (span,) = captured.spans
    assert span.attributes["langfuse.trace.name"] == "5"
    assert span.attributes["langfuse.trace.metadata.cart"] == '["apple"]'
    assert span.attributes["langfuse.trace.metadata.looped"] == "[[...]]"
    assert "my question" not in str(span)


@pytest.mark.internal_errors
def test_a_task_whose_context_cannot_be_read_records_nothing(captured):
    with unpacked('{"context": {"privacy": 1}}'):
        call()
    assert captured.spans == []


def test_an_app_that_starts_tracing_inside_a_capture_sends_nothing(otlp, send_to):
    send_to(otlp)
    with turntrace.capture() as captured:
        turntrace.instrument(environment="production")
        call()
    assert "memory" not in turntrace.flush(60)
    assert (len(captured.spans), otlp.spans) == (1, [])


def test_a_provider_s_name_is_masked_like_any_label(captured):
    key = "sk-" + "a1B2" * 12
    turntrace.record_usage("m", provider=f"gateway {key}", cost=Decimal("0.25"))
    (span,) = captured.spans
    assert key.lower() not in str(span).lower()
    assert span.attributes["gen_ai.usage.cost"] == 0.25


def test_a_score_that_cannot_be_sent_is_refused_by_name(captured, caplog):
    turntrace.score("a", None, trace_id="0" * 31 + "1")
    turntrace.score("b", 1, trace_id="latest")
    turntrace.score("c", Decimal("0.5"), trace_id="00000000-0000-0000-0000-00000000000a")
    assert [(score.name, score.value, score.trace_id) for score in captured.scores] == [("c", 0.5, 10)]
    assert "finite number" in caplog.text and "32 hex digits" in caplog.text


def test_a_score_for_a_trace_that_was_sampled_out_is_not_sent(langfuse, send_to):
    send_to(langfuse)
    turntrace.instrument(sample_rate=0.5)
    turntrace.score("kept", 1, trace_id="1" * 32)
    turntrace.score("dropped", 1, trace_id="f" * 32)
    turntrace.flush(float("inf"))
    assert [score["name"] for score in langfuse.scores] == ["kept"]


def test_status_counts_spans_that_have_only_just_finished(otlp, send_to):
    send_to(otlp)
    turntrace.instrument(flush_interval=600)
    call()
    turntrace.flush(60)
    call()
    counts = turntrace.status().destinations["otlp"]
    assert counts.sent + counts.spooled + counts.pending == 2
    turntrace.flush(60)


def test_the_example_in_the_docs_runs(model):
    page = (Path(__file__).parents[2] / "docs" / "trace.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["span"].attributes["user.id"] == "u-7"


@pytest.mark.parametrize("make", [turntrace.step, turntrace.tool, turntrace.trace])
def test_an_unnamed_async_block_is_named_after_the_function_that_it_is_in(captured, make):
    async def checkout():
        async with make():
            turntrace.record_usage("m", input_tokens=1)

    asyncio.run(checkout())
    assert captured.spans[0].name.split()[-1] == "checkout"


def test_it_decorates_static_and_class_methods(captured):
    class Shop:
        @turntrace.context(user_id="ann")
        @staticmethod
        def browse():
            turntrace.record_usage("m", input_tokens=1)

        @turntrace.context(user_id="bob")
        @classmethod
        async def pay(cls):
            turntrace.record_usage("m", input_tokens=1)

    Shop().browse()
    asyncio.run(Shop.pay())
    assert [span.attributes["user.id"] for span in captured.spans] == ["ann", "bob"]


@pytest.mark.parametrize("decorator", ["step", "tool", "trace"])
@pytest.mark.parametrize("kind", [classmethod, staticmethod])
def test_a_bare_decorator_keeps_a_class_or_static_method_working(decorator, kind, captured):
    def last(*arguments):
        return arguments[-1]

    class Shop:
        find = getattr(turntrace, decorator)(kind(last))

    assert (Shop.find(1), Shop().find(2)) == (1, 2)
    assert decorator == "trace" or [span.name.split()[-1] for span in captured.spans] == ["last"] * 2


def test_headers_are_made_from_labels_that_are_not_valid_unicode(captured):
    with turntrace.context(prompt=("caf\udce9", 1), user_id="ann"):
        found = turntrace.headers()
        with turntrace.trace("caf\udce9"):
            assert "traceparent" in turntrace.headers()
    with turntrace.trace("later", parent=found):
        turntrace.record_usage("m", input_tokens=1)
    assert {span.attributes["user.id"] for span in captured.spans} == {"ann"}
