"""What smolagents has beyond the contract."""

import pytest
from smolagents import AgentError, CodeAgent, OpenAIModel, TokenUsage, ToolCallingAgent, tool

import turntrace
from integration.in_process import root_in
from integration.smolagents.smolagents_app import InProcessModel
from tests.contract.scenarios import broken, lookup
from tests.support import Reply, ToolCall, outline

RUN, CHAT, CODE = "invoke_agent assistant", "  chat gpt-5-mini", "  execute_tool python_interpreter"
DONE = Reply(tool_calls=[ToolCall("final_answer", {"answer": "Done."})])


pytestmark = pytest.mark.usefixtures("tracing")


def build(kind, model=None, name="assistant", **options):
    tools = [tool(lookup), tool(broken)]
    model = model or OpenAIModel("gpt-5-mini")
    return kind(tools, model, name=name, description="Helps.", verbosity_level=-1, **options)


def code(text):
    return f"<code>\n{text}\n</code>"


def test_code_is_a_tool_with_the_tools_and_agents_that_it_calls_inside(model, otlp):
    model.script = [
        Reply(code("print(lookup('Oslo'))\nhelper(task='Check.')")),
        DONE,
        Reply(code("final_answer(lookup(city='Bergen'))")),
    ]
    agent = build(CodeAgent, managed_agents=[build(ToolCallingAgent, name="helper")])
    assert agent.run("Weather?") == "Sunny in Bergen."
    root = root_in(otlp)
    assert outline(root) == [
        *(RUN, CHAT, CODE, "    execute_tool lookup", "    execute_tool helper"),
        *("      invoke_agent helper", f"      {CHAT}", "          execute_tool final_answer"),
        *(CHAT, CODE, "    execute_tool lookup", "    execute_tool final_answer"),
    ]
    first = root.children[1]
    assert first.json("gen_ai.tool.call.result")["logs"] == "Sunny in Oslo.\n"
    assert first.children[0].json("gen_ai.tool.call.arguments") == {"city": "Oslo"}
    assert root["output.value"] == "Sunny in Bergen."
    assert {span.outcome for span in root.walk()} == {"ok"}


def test_a_run_recovers_from_code_that_fails(model, otlp):
    model.script = [Reply(code("broken('Oslo')")), Reply(code("final_answer('No idea.')"))]
    build(CodeAgent).run("Weather?")
    root = root_in(otlp)
    failures = [span["error.type"] for span in root.walk() if span.failed]
    assert (root.outcome, failures) == ("ok", ["InterpreterError", "ConnectionError"])


@pytest.mark.parametrize(
    ("last", "shown"),
    [
        ("final_answer('Take a hat.')", "Take a hat."),
        ('final_answer(answer="""A "hat".\n""")', 'A "hat".\n'),
        ("final_answer(found)", None),
        ("final_answer(f'{found}')", None),
        ("final_answer('' + found + '')", None),
    ],
)
def test_code_and_what_it_computes_are_tool_content(model, otlp, last, shown):
    turntrace.instrument(privacy="conversations")
    model.script = [Reply(code("found = lookup('zqcity')\nprint(found)")), Reply(code(last))]
    build(CodeAgent).run("Weather?", additional_args={"record": "zqrecord"})
    root = root_in(otlp)
    assert (root["input.value"], root.get("output.value")) == ("Weather?", shown)
    assert b"zqcity" not in otlp.raw and b"zqrecord" not in otlp.raw


def test_equal_calls_at_once_each_keep_their_id(model, otlp):
    cities = {"a": "Oslo", "b": "Bergen", "c": "Oslo"}
    model.script = [Reply(tool_calls=[ToolCall("lookup", {"city": v}, k) for k, v in cities.items()]), DONE]
    build(ToolCallingAgent).run("Weather?")
    tools = root_in(otlp).children[0].children
    assert {
        each["gen_ai.tool.call.id"]: each.json("gen_ai.tool.call.arguments")["city"] for each in tools
    } == cities


def test_a_failed_tool_has_the_type_that_it_raised(model, otlp):
    model.script = [Reply(tool_calls=[ToolCall(name, {"city": "Oslo"})]) for name in ("broken", "absent")]
    model.script += [DONE]
    build(ToolCallingAgent).run("Weather?")
    failures = [span["error.type"] for span in root_in(otlp).walk() if span.failed]
    assert failures == ["ConnectionError", "AgentToolExecutionError"]


def test_an_interrupted_run_is_cancelled(model, otlp):
    model.script = [Reply(code("lookup('Oslo')"))]
    with pytest.raises(AgentError, match="interrupted"):
        build(CodeAgent, step_callbacks=[lambda step, agent: agent.interrupt()]).run("Weather?")
    assert root_in(otlp).outcome == "cancelled"


def test_a_reader_that_stops_at_the_answer_leaves_the_run_ok(model, otlp):
    model.script = [DONE]
    events = build(ToolCallingAgent).run("Weather?", stream=True)
    next(event for event in events if type(event).__name__ == "FinalAnswerStep")
    events.close()
    assert root_in(otlp).outcome == "ok"


@pytest.mark.parametrize("streams", [False, True])
def test_each_call_to_a_model_off_the_wire_is_a_generation(otlp, streams):
    answers = ["A plan.", "Not code at all:", code("lookup('Oslo')"), "Out of steps."]
    local = InProcessModel(*answers, usage=TokenUsage(11, 5))
    build(CodeAgent, local, planning_interval=5, max_steps=2, stream_outputs=streams).run("Weather?")
    root = root_in(otlp)
    assert outline(root) == [RUN, *["  chat local"] * 3, CODE, "    execute_tool lookup", "  chat local"]
    calls = [span for span in root.children if span.type == "generation"]
    for call, answer in zip(calls, answers, strict=True):
        assert (call.outcome, call["gen_ai.usage.input_tokens"]) == ("ok", 11)
        assert answer[:6] in call["gen_ai.output.messages"]
    assert ["turntrace.time_to_first_token" in call for call in calls] == [streams] * 3 + [False]
    assert "Weather?" in calls[1]["gen_ai.input.messages"]
    assert (root["error.type"], root["output.value"]) == ("AgentMaxStepsError", "Out of steps.")


def test_a_model_of_the_users_own_on_the_wire_is_counted_once(model, otlp):
    class Own(OpenAIModel):
        pass

    model.script = [Reply("A plan."), DONE]
    build(ToolCallingAgent, Own("gpt-5-mini"), planning_interval=5).run("Weather?")
    assert outline(root_in(otlp)) == [RUN, CHAT, CHAT, "    execute_tool final_answer"]


def test_a_tool_outside_an_agent_leaves_no_trace(otlp):
    assert tool(lookup)("Oslo") == "Sunny in Oslo."
    turntrace.flush(30)
    assert otlp.spans == []
