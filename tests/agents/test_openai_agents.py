"""What the OpenAI Agents SDK has beyond the contract."""

import asyncio
import contextlib
import json
from uuid import uuid4

import agents
import pytest
from agents import Agent, RunConfig, Runner, function_tool
from openai import AsyncOpenAI
from openai.types import responses

import turntrace
from examples.scripted_model.loopback import LoopbackServer
from tests.agents.openai_agents_app import InProcessModel
from tests.support import Reply, ToolCall, outline


@pytest.fixture
def traced(model, otlp, send_to):
    """Runs a coroutine function, and gives the roots of its traces."""
    send_to(otlp)

    def run(main, privacy="full-debug"):
        async def with_client():
            # The SDK's shared client would outlive this event loop.
            async with AsyncOpenAI() as client:
                agents.set_default_openai_client(client, use_for_tracing=False)
                try:
                    await main()
                finally:
                    agents.set_default_openai_client(None, use_for_tracing=False)

        turntrace.instrument(privacy=privacy)
        asyncio.run(with_client())
        turntrace.flush(30)
        return otlp.roots

    return run


@pytest.fixture(params=["plain", "streamed"])
def run_agent(request):
    async def run(agent, given="Go.", **options):
        if request.param == "plain":
            return await Runner.run(agent, given, **options)
        result = Runner.run_streamed(agent, given, **options)
        async for _ in result.stream_events():
            pass
        return result

    return run


def agent_with(*tools, name="assistant", **options):
    return Agent(name=name, model="gpt-5-mini", tools=list(tools), **options)


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


@function_tool
def add(a: int, b: int) -> int:
    return a + b


@function_tool(needs_approval=True)
def erase() -> str:
    return "Erased."


def test_a_group_id_is_the_session_even_with_the_sdks_tracing_off(traced, run_agent):
    async def main():
        await run_agent(agent_with(), run_config=RunConfig(group_id="by-config"))
        with agents.trace("flow", group_id="by-trace"):
            await run_agent(agent_with())
        await run_agent(agent_with(), conversation_id="conv_1")
        await run_agent(agent_with())

    sessions = [root.children[0].get("session.id") for root in traced(main)]
    assert sessions == ["by-config", "by-trace", "conv_1", None]


class Conversations(LoopbackServer):
    def handle(self, exchange):
        exchange.answer(200, json.dumps({"id": "conv_new", "data": [], "has_more": False}).encode())


def test_a_conversation_opened_by_the_run_is_its_session(traced, run_agent):
    async def main():
        with Conversations() as server:
            async with AsyncOpenAI(base_url=server.url) as client:
                await run_agent(agent_with(), session=agents.OpenAIConversationsSession(openai_client=client))

    (root,) = traced(main)
    assert [span["session.id"] for span in root.walk()] == ["conv_new"] * 2


def test_only_the_newest_user_messages_are_the_runs_input(traced, run_agent):
    history = [
        {"role": "user", "content": "Earlier."},
        {"role": "assistant", "content": "Yes."},
        {"role": "user", "content": [{"type": "input_text", "text": "Now this."}]},
    ]
    (root,) = traced(lambda: run_agent(agent_with(), history))
    assert (root["input.value"], root["output.value"]) == ("Now this.", "Hello there.")


def test_a_tool_has_its_arguments_and_result(traced, model, otlp, run_agent):
    model.script = [calling("add", a=1, b=2), "Three."]
    traced(lambda: run_agent(agent_with(add)))
    tool = otlp.one("execute_tool add")
    assert (tool.json("gen_ai.tool.call.arguments"), tool.json("gen_ai.tool.call.result")) == (
        {"a": 1, "b": 2},
        3,
    )


def test_bad_arguments_and_a_timeout_fail_the_tool_but_not_the_run(traced, model, otlp, run_agent):
    @function_tool(timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    model.script = [calling("add", a="one"), calling("slow"), "Sorry."]
    (root,) = traced(lambda: run_agent(agent_with(add, slow)))
    assert [tool["error.type"] for tool in otlp.named("execute_tool")] == [
        "ModelBehaviorError",
        "ToolTimeoutError",
    ]
    assert root.outcome == "ok"


def test_a_tool_error_that_is_raised_fails_the_run(traced, model, otlp, run_agent):
    @function_tool(failure_error_function=None)
    def divide() -> float:
        return 1 / 0

    async def main():
        with pytest.raises(agents.UserError):
            await run_agent(agent_with(divide))

    model.script = [calling("divide")]
    (root,) = traced(main)
    assert (root["error.type"], otlp.one("execute_tool")["error.type"]) == ("UserError", "ZeroDivisionError")


def test_running_out_of_turns_fails_the_run(traced, model, run_agent):
    async def main():
        with pytest.raises(agents.MaxTurnsExceeded):
            await run_agent(agent_with(add), max_turns=1)

    model.script = [calling("add", a=1, b=2)]
    assert traced(main)[0]["error.type"] == "MaxTurnsExceeded"


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_tripped_guardrail_fails_the_run(traced, run_agent, side):
    def trip(context, agent, text):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    async def main():
        guardrail = getattr(agents, f"{side}_guardrail")(trip)
        with pytest.raises(agents.AgentsException):
            await run_agent(agent_with(**{f"{side}_guardrails": [guardrail]}))

    assert traced(main)[0].get("error.type") == f"{side.title()}GuardrailTripwireTriggered"


def test_a_stream_stopped_after_its_turn_is_cancelled(traced, model):
    async def main():
        result = Runner.run_streamed(agent_with(add), "Go.")
        async for event in result.stream_events():
            if event.type == "raw_response_event":
                result.cancel(mode="after_turn")

    model.script = lambda request: calling("add", a=1, b=2)
    assert traced(main)[0].outcome == "cancelled"


@pytest.mark.parametrize(("verdict", "outcome"), [("approve", "ok"), ("reject", "cancelled")])
def test_a_resumed_run_shows_what_became_of_the_tool(traced, model, otlp, run_agent, verdict, outcome):
    async def main():
        agent = agent_with(erase)
        state = (await run_agent(agent)).to_state()
        state = await agents.RunState.from_string(agent, state.to_string())
        getattr(state, verdict)(state.get_interruptions()[0])
        await run_agent(agent, state)

    model.script = [calling("erase"), "Done."]
    paused, resumed = traced(main)
    assert (paused.outcome, resumed.outcome) == ("paused", "ok")
    assert [tool.outcome for tool in otlp.named("execute_tool erase")] == ["paused", outcome]
    assert "input.value" not in resumed


def test_a_subagent_that_waits_for_approval_pauses_all_above_it(traced, model, run_agent):
    model.script = [calling("helper", input=f"Erase {uuid4()}."), calling("erase")]  # Old SDKs cache by call.
    helper = agent_with(erase, name="helper").as_tool("helper", "Helps.")
    (root,) = traced(lambda: run_agent(agent_with(helper)))
    assert [span.outcome for span in root.walk() if span.type != "generation"] == ["paused"] * 4


class Editor:
    def __init__(self, act):
        self.create_file = self.update_file = self.delete_file = act


def computer(act):
    methods = dict.fromkeys(agents.Computer.__abstractmethods__, lambda *args: None)
    facts = {"environment": "browser", "dimensions": (8, 8), "screenshot": lambda self: "aGk=", "wait": act}
    return type("Screen", (agents.Computer,), methods | facts)()


# Each kind of tool, by the function that does its work, and the item by which the model calls it.
KINDS = {
    "shell": (lambda act: agents.ShellTool(executor=act), {"action": {"commands": ["ls"]}}),
    "local_shell": (
        lambda act: agents.LocalShellTool(executor=act),
        {"action": {"type": "exec", "command": ["ls"], "env": {}}},
    ),
    "apply_patch": (
        lambda act: agents.ApplyPatchTool(editor=Editor(act)),
        {"operation": {"type": "delete_file", "path": "a.txt"}},
    ),
    "custom_tool": (
        lambda act: agents.CustomTool(name="custom_tool", description="", on_invoke_tool=act),
        {"name": "custom_tool", "input": "ls"},
    ),
    "computer": (
        lambda act: agents.ComputerTool(computer=computer(act)),
        {"action": {"type": "wait"}, "pending_safety_checks": []},
    ),
}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tool_is_under_its_call(traced, model, otlp, kind, fails):
    def act(*args):
        if fails:
            raise PermissionError("Not allowed.")
        return "Done."

    async def main():
        with contextlib.suppress(PermissionError, agents.UserError):  # Some kinds end the run.
            await Runner.run(agent_with(build(act)), "Go.")

    build, fields = KINDS[kind]
    item = {"type": f"{kind}_call", "id": "item_1", "call_id": "call_1", "status": "completed", **fields}
    model.script = [Reply(items=[item]), "Over."]
    traced(main)
    tool = otlp.one(f"execute_tool {kind}")
    assert (tool.parent.type, tool["gen_ai.tool.call.id"]) == ("generation", "call_1")
    assert tool.get("error.type") == ("PermissionError" if fails else None)
    assert tool["gen_ai.tool.call.arguments"]


def test_a_chat_completions_model_gives_the_same_tree(traced, model, run_agent):
    async def main():
        async with AsyncOpenAI() as client:
            chat = agents.OpenAIChatCompletionsModel("gpt-5-mini", client)
            await run_agent(agent_with(add).clone(model=chat))

    model.script = [calling("add", a=1, b=2), "Three."]
    tree = ["invoke_agent assistant", "  chat gpt-5-mini", "    execute_tool add", "  chat gpt-5-mini"]
    assert outline(*traced(main)) == tree


def test_a_model_that_delegates_to_one_on_the_wire_is_counted_once(traced, otlp, run_agent):
    class Subclass(agents.OpenAIResponsesModel):
        pass

    async def main():
        async with AsyncOpenAI() as client:
            await run_agent(agent_with().clone(model=Subclass("gpt-5-mini", client)))

    traced(main)
    assert otlp.one("chat")["turntrace.api"] == "openai.responses"


class CountingModel(InProcessModel):
    model = "tiny"

    async def get_response(self, *args, **kwargs):
        usage = agents.Usage(input_tokens=12, output_tokens=3)
        return agents.ModelResponse(output=[self.message], usage=usage, response_id=None)

    async def stream_response(self, *args, **kwargs):
        usage = (await self.get_response()).usage
        counts = responses.ResponseUsage.model_construct(**vars(usage))
        response = responses.Response.model_construct(id="1", output=[self.message], usage=counts)
        yield responses.ResponseCompletedEvent.model_construct(type="response.completed", response=response)


def test_an_in_process_model_has_its_own_counts_and_content(traced, otlp, run_agent):
    traced(lambda: run_agent(agent_with(instructions="Be brief.").clone(model=CountingModel("Hi."))))
    call = otlp.one("chat tiny")
    assert (call.outcome, call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (
        "ok",
        12,
        3,
    )
    assert "Go." in call["gen_ai.input.messages"] and "Hi." in call["gen_ai.output.messages"]
    assert "Be brief." in call["gen_ai.system_instructions"]


def test_a_handoffs_retelling_of_the_history_does_not_leak_tool_results(traced, model, otlp, run_agent):
    model.script = [calling("add", a=400_000_000, b=24_242_424), calling("transfer_to_specialist"), "Done."]
    agent = agent_with(add, handoffs=[agent_with(name="specialist")])
    traced(lambda: run_agent(agent, run_config=RunConfig(nest_handoff_history=True)), "conversations")
    assert "424242424" in model.requests[-1].text
    assert b"Done." in otlp.raw and b"424242424" not in otlp.raw


@pytest.mark.parametrize("role", [None, "user", "assistant"])
def test_nor_does_the_apps_own_retelling_in_this_run_or_the_next(traced, model, otlp, run_agent, role):
    model.script = [
        *(calling("add", a=400_000_000, b=24_242_424), calling("transfer_to_specialist")),
        *("Done.", "Again."),
    ]
    specialist = agent_with(name="specialist")
    mapper = role and (lambda items: [{"role": role, "content": f"So far: {items}"}])
    config = RunConfig(nest_handoff_history=True, handoff_history_mapper=mapper)

    async def main():
        agents.set_conversation_history_wrappers(start="[before]", end="[after]")
        try:
            first = await run_agent(agent_with(add, handoffs=[specialist]), run_config=config)
        finally:
            agents.reset_conversation_history_wrappers()
        await run_agent(specialist, [*first.to_input_list(), {"role": "user", "content": "Once more."}])

    traced(main, "conversations")
    assert all("424242424" in request.text for request in model.requests[-2:])
    assert b"Once more." in otlp.raw and b"Again." in otlp.raw and b"424242424" not in otlp.raw


def test_a_handoff_filter_that_only_drops_messages_keeps_the_history_readable(traced, model, otlp):
    model.script = [calling("transfer_to_specialist"), "Done."]
    config = RunConfig(handoff_input_filter=lambda data: data.clone(input_history=data.input_history[1:]))
    history = [{"role": "user", "content": text} for text in ("Dropped.", "Kept.")]
    history += [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Go."}]
    agent = agent_with(handoffs=[agent_with(name="specialist")])
    traced(lambda: Runner.run(agent, history, run_config=config), "conversations")
    assert otlp.raw.count(b"Noted.") == 2


if hasattr(RunConfig, "input_queue"):

    def test_live_input_stays_in_the_run_as_an_event(traced, model, run_agent):
        queue = agents.RunInputQueue()

        @function_tool
        async def wait() -> str:
            queue.steer("In French.")
            return "Waited."

        model.script = [calling("wait"), "Bonjour."]
        (root,) = traced(lambda: run_agent(agent_with(wait), run_config=RunConfig(input_queue=queue)))
        assert [(event.name, event.attributes) for event in root.events] == [
            ("steering", {"input": "In French."})
        ]


if hasattr(RunConfig, "tool_not_found_behavior"):

    def test_a_call_to_an_unknown_tool_is_a_failed_tool(traced, model, otlp, run_agent):
        model.script = [calling("guess"), "Sorry."]
        config = RunConfig(tool_not_found_behavior="return_error_to_model")
        traced(lambda: run_agent(agent_with(add), run_config=config))
        tool = otlp.one("execute_tool guess")
        assert (tool["error.type"], tool.parent.type) == ("tool_not_found", "generation")


def test_each_guardrail_is_a_step_that_holds_its_own_work(traced, model, run_agent):
    @agents.input_guardrail(run_in_parallel=False)
    async def on_topic(context, agent, given):
        await Runner.run(agent_with(name="judge"), given)
        return agents.GuardrailFunctionOutput({"topic": "sums"}, tripwire_triggered=False)

    @agents.output_guardrail(name="polite")
    def check_answer(context, agent, output):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    @agents.tool_input_guardrail
    def small(data):
        return agents.ToolGuardrailFunctionOutput.allow()

    @agents.tool_output_guardrail
    def private(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Withheld.")

    @function_tool(tool_input_guardrails=[small], tool_output_guardrails=[private])
    def double(a: int) -> int:
        return 2 * a

    model.script = [Reply("Fine."), calling("double", a=1), Reply("Two.")]
    agent = agent_with(double, input_guardrails=[on_topic], output_guardrails=[check_answer])
    (root,) = traced(lambda: run_agent(agent))
    steps = [span for span in root.walk() if span.type == "chain"]
    facts = [
        (step.name, step.parent.name, step["turntrace.guardrail.type"], step["turntrace.guardrail.tripped"])
        for step in steps
    ]
    assert facts == [
        ("on_topic", "invoke_agent assistant", "input", False),
        ("small", "execute_tool double", "tool_input", False),
        ("private", "execute_tool double", "tool_output", True),
        ("polite", "invoke_agent assistant", "output", False),
    ]
    assert [span.name for span in steps[0].children] == ["invoke_agent judge"]
    assert steps[0].json("output.value") == {"topic": "sums"}


def test_the_workflows_name_and_metadata_label_every_span(traced, run_agent):
    async def main():
        config = RunConfig(workflow_name="checkout", trace_metadata={"plan": "pro", "seats": 3})
        await run_agent(agent_with(), run_config=config)
        with agents.trace("checkout", metadata={"plan": "pro"}):
            await run_agent(agent_with(), run_config=RunConfig(trace_metadata={"seats": 3}))
        await run_agent(agent_with())

    *labelled, plain = traced(main, "metadata-only")
    for span in (span for root in labelled for span in root.walk()):
        assert (span["langfuse.trace.name"], span.metadata) == ("checkout", {"plan": "pro", "seats": "3"})
        assert span.json("metadata").items() >= {"plan": "pro", "seats": 3}.items()
    assert (plain["langfuse.trace.name"], plain.metadata, "metadata" in plain) == ("assistant", {}, False)


def test_the_metadata_object_holds_only_what_masking_and_redact_leave(traced, otlp):
    def redact(span):
        span["attributes"].pop("langfuse.trace.metadata.email", None)
        return span

    async def main():
        turntrace.instrument(redact=redact)
        metadata = {"email": "zqada", "password": 12345678901, "a.b": True}
        await Runner.run(agent_with(), "Go.", run_config=RunConfig(trace_metadata=metadata))

    (root,) = traced(main)
    assert root.json("metadata")["a.b"] is True
    assert b"zqada" not in otlp.raw and b"12345678901" not in otlp.raw
