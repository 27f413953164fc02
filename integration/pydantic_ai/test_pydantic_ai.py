"""What Pydantic AI has beyond the contract."""

import asyncio

import pytest
from openai import AsyncOpenAI
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, ModelRetry, RunContext, TextOutput
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolReturn
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.run import AgentRun
from pydantic_ai.tools import Tool, ToolDefinition
from pydantic_ai.toolsets import ExternalToolset
from pydantic_ai.usage import RequestUsage

from integration.in_process import calling
from tests.support import Reply, ToolCall, outline

RUN, CHAT = "invoke_agent assistant", "  chat gpt-5-mini"
WITH_OWN_SPANS = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

import asyncio
from pydantic_ai import Agent
Agent.instrument_all()
agent = Agent("openai-responses:gpt-5-mini")
async def main():
    await agent.run("Go.")
    async with agent.run_stream("Go.") as result:
        await result.get_output()
asyncio.run(main())
"""


def chat():
    return OpenAIResponsesModel("gpt-5-mini", provider=OpenAIProvider(openai_client=AsyncOpenAI()))


def agent_with(*tools, model=None, name="assistant", **options):
    return Agent(model or chat(), name=name, tools=tools, **options)


def add(a: int, b: int) -> int:
    return a + b


async def words_of(agent):
    async with agent.run_stream("Go.") as result:
        async for word in result.stream_text(delta=True, debounce_by=None):
            yield word


def test_a_generator_left_inside_a_run_adopts_no_later_work(traced, model):
    model.script = lambda request: Reply("One two three four.")

    async def main():
        words = words_of(agent_with(name="left"))
        await anext(words)
        await agent_with().run("Go.")
        await AsyncOpenAI().responses.create(model="by-hand", input="Hi")
        assert [word async for word in words]

    left, following, by_hand = traced(main)
    assert outline(left, following, by_hand) == ["invoke_agent left", CHAT, RUN, CHAT, "chat by-hand"]
    assert left["output.value"] == "One two three four."


def test_two_runs_stepped_in_turn_keep_their_own_calls(traced, model):
    model.script = [calling("add", a=1, b=2), calling("add", a=3, b=4), Reply("3"), Reply("7")]

    async def main():
        async with agent_with(add).iter("Go.") as first, agent_with(add).iter("Go.") as second:
            while first.result is None:
                await anext(first), await anext(second)

    roots = traced(main)
    assert outline(*roots) == [RUN, CHAT, "    execute_tool add", CHAT] * 2
    assert [root["output.value"] for root in roots] == ["3", "7"]


def test_leaving_the_block_before_the_answer_is_a_cancellation(traced):
    async def main():
        async with agent_with().iter("Go.") as run:
            await anext(run)

    assert [root.outcome for root in traced(main)] == ["cancelled"]


def test_an_unnamed_agent_takes_the_name_that_it_does_untraced(traced):
    async def names():
        by_run, by_iter = agent_with(name=None), agent_with(name=None)
        await by_run.run("Go.")
        async with by_iter.iter("Go."):
            pass
        return [by_run.name, by_iter.name]

    untraced = asyncio.run(names())

    async def main():
        assert await names() == untraced

    assert [root["gen_ai.agent.name"] for root in traced(main)] == [name or "agent" for name in untraced]


@pytest.mark.parametrize("setting", [None, "configured"])
def test_turns_that_share_a_history_share_a_session_unless_one_is_set(traced, setting):
    async def main():
        first = await agent_with().run("One.")
        await agent_with().run("Two.", message_history=first.all_messages())
        await agent_with().run("Three.", conversation_id="given")

    first, second, third = traced(main, session_id=setting)
    assert first["session.id"] == second["session.id"] == (setting or first["session.id"])
    assert (second["turntrace.prompt_number"], third["session.id"]) == (2, "given")


def test_a_prompt_at_the_end_of_the_history_is_the_runs_input(traced):
    history = [
        ModelRequest.user_text_prompt("Earlier."),
        ModelResponse([TextPart("Yes.")]),
        ModelRequest.user_text_prompt("Now."),
    ]
    (root,) = traced(lambda: agent_with().run(message_history=history))
    assert root["input.value"] == "Now."


def test_bad_arguments_and_unknown_tools_fail_the_tool_and_not_the_run(traced, model):
    model.script = [calling("add", a="x", b=2), calling("absent"), Reply("Done.")]
    (root,) = traced(lambda: agent_with(add, retries=3).run("Go."))
    tools = [span for span in root.walk() if span.type == "tool"]
    assert [(tool["gen_ai.tool.name"], tool.outcome) for tool in tools] == [
        ("add", "error"),
        ("absent", "error"),
    ]
    assert root.outcome == "ok"


def test_a_tool_that_asks_for_approval_pauses_with_its_run(traced, model):
    def erase() -> str:
        raise ApprovalRequired

    model.script = [calling("erase")]
    (root,) = traced(lambda: agent_with(erase, output_type=[str, DeferredToolRequests]).run("Go."))
    assert [span.outcome for span in root.walk()] == ["paused", "ok", "paused"]
    assert "output.value" not in root


@pytest.mark.parametrize("streamed", [False, True])
def test_each_deferred_call_has_one_span_whether_or_not_its_tool_began(traced, model, streamed):
    def erase() -> str:
        raise ApprovalRequired

    async def main():
        agent = agent_with(
            erase,
            Tool(erase, name="guarded", requires_approval=True),
            toolsets=[ExternalToolset([ToolDefinition(name="external")])],
            output_type=[str, DeferredToolRequests],
            end_strategy="exhaustive",  # Or else an old release would skip `erase` in a stream.
        )
        if streamed:
            async with agent.run_stream("Go.") as result:
                await result.get_output()
        else:
            await agent.run("Go.")

    names = ["erase", "external", "guarded"]
    model.script = [Reply(tool_calls=[ToolCall(name) for name in names])]
    (root,) = traced(main)
    waiting = sorted((span["gen_ai.tool.name"], span.outcome) for span in root.children[0].children)
    assert waiting == [(name, "paused") for name in names]


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_that_an_output_function_runs_is_inside_the_run(traced, streamed):
    async def hand_over(context: RunContext, text: str) -> str:
        return text if context.partial_output else (await agent_with(name="next").run(text)).output

    async def main():
        agent = agent_with(output_type=TextOutput(hand_over))
        if streamed:
            async with agent.run_stream("Go.") as result:
                await result.get_output()
        else:
            await agent.run("Go.")

    (root,) = traced(main)
    assert outline(root)[:4] == [RUN, CHAT, "  invoke_agent next", f"  {CHAT}"]


def test_an_ordinary_history_is_shown_in_full(traced, model, otlp):
    model.script = [calling("add", a=1, b=2), Reply("zqanswer"), Reply("Bye.")]

    async def main():
        agent = agent_with(add, instructions="Add.", system_prompt="Be brief.")
        first = await agent.run("zqprompt")
        await agent.run("More.", message_history=first.all_messages())

    history = traced(main, privacy="conversations")[1].children[0]["gen_ai.input.messages"]
    assert "zqprompt" in history and "zqanswer" in history


def test_what_a_tool_sends_as_the_users_text_is_still_tool_output(traced, model, otlp):
    def read() -> ToolReturn:
        return ToolReturn("Attached.", content="zqattachment")

    model.script = [calling("read"), Reply("Done."), Reply("Bye.")]

    async def main():
        first = await agent_with(read).run("zqprompt")
        await agent_with(read).run("More.", message_history=first.all_messages())

    traced(main, privacy="conversations")
    assert all("zqattachment" in request.text for request in model.requests[1:])
    assert b"zqprompt" in otlp.raw and b"zqattachment" not in otlp.raw


def test_feedback_that_quotes_an_answer_is_no_prompt(traced, model, otlp):
    def check(text: str) -> str:
        if text != "Good.":
            raise ModelRetry(f"Not {text}")
        return text

    model.script = [Reply("zqanswer"), Reply("Good.")]
    traced(lambda: agent_with(output_type=TextOutput(check)).run("zqprompt"), privacy="prompts-only")
    assert "Not zqanswer" in model.requests[1].text
    assert b"zqprompt" in otlp.raw and b"zqanswer" not in otlp.raw


def test_a_function_model_has_content_and_no_estimated_usage_when_streamed(traced):
    async def words(messages, info):
        yield "Hello "
        yield "there."

    async def main():
        assert [word async for word in words_of(agent_with(model=FunctionModel(stream_function=words)))]

    (root,) = traced(main)
    (call,) = root.children
    assert (call.outcome, root["output.value"]) == ("ok", "Hello there.")
    assert "Go." in call["gen_ai.input.messages"] and "Hello there." in call["gen_ai.output.messages"]
    usage = {key: value for key, value in call.attributes.items() if "usage" in key}
    assert usage == {"langfuse.observation.usage_details": '{"total":0}'}


def test_a_wrapped_model_on_the_wire_is_counted_once(traced):
    async def main():
        agent = agent_with(model=WrapperModel(chat()))
        await agent.run("Go.")
        assert [word async for word in words_of(agent)]

    roots = traced(main)
    assert outline(*roots) == [RUN, CHAT] * 2
    assert {root.children[0]["turntrace.api"] for root in roots} == {"openai.responses"}


def test_its_own_spans_to_the_same_place_leave_each_call_counted_once(launch, model, otlp):
    done = launch(WITH_OWN_SPANS, model, otlp)
    calls = [span for span in otlp.spans if span.get("gen_ai.operation.name") == "chat"]
    assert len(calls) == 4
    assert sum(span.get("gen_ai.usage.output_tokens", 0) for span in calls) == 40
    assert done.stderr.count("turntrace:") == 1 and "instrument setting" in done.stderr


def test_a_model_of_the_apps_own_keeps_the_usage_that_it_reports(traced):
    class InProcess(WrapperModel):
        async def request(self, *args):
            usage = RequestUsage(input_tokens=30, cache_read_tokens=10, output_tokens=5)
            return ModelResponse([TextPart("Hi.")], usage=usage)

    (root,) = traced(lambda: agent_with(model=InProcess(chat())).run("Go."))
    (call,) = root.children
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (30, 5)


if hasattr(AgentRun, "enqueue"):

    def test_a_queued_message_is_steering_inside_the_run(traced):
        async def main():
            async with agent_with().iter("Go.") as run:
                run.enqueue("Faster.")
                async for _ in run:
                    pass

        (root,) = traced(main)
        assert [(event.name, event.attributes["input"]) for event in root.events] == [("steering", "Faster.")]


if hasattr(AgentRun, "cancel"):

    def test_a_run_that_is_told_to_stop_is_cancelled(traced):
        from pydantic_ai.exceptions import RunCancelled

        async def main():
            with pytest.raises(RunCancelled):
                async with agent_with().iter("Go.") as run:
                    async for _ in run:
                        run.cancel()

        assert [root.outcome for root in traced(main)] == ["cancelled"]


def test_the_agents_and_the_runs_metadata_label_every_span(traced):
    agent = agent_with(metadata=lambda context: {"plan": "pro"})
    (root,) = traced(lambda: agent.run("Go.", metadata={"seats": 3}), privacy="metadata-only")
    assert [span.metadata for span in root.walk()] == [{"plan": "pro", "seats": "3"}] * 2
