"""What CrewAI has beyond the contract."""

import asyncio
import threading

import pytest
from crewai import LLM, Agent, Crew, Process, Task
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.flow.flow import Flow, listen, start
from crewai.flow.human_feedback import human_feedback
from crewai.flow.persistence import SQLiteFlowPersistence
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.knowledge.knowledge import Knowledge
from crewai.memory.unified_memory import Memory
from crewai.tools import tool

import turntrace
from integration.crewai.crewai_app import InProcessModel
from integration.in_process import roots_in
from tests.contract.scenarios import broken, lookup
from tests.support import Reply, ToolCall, outline

CREW, RUN, CHAT = "invoke_agent crew", "  invoke_agent assistant", "    chat gpt-5-mini"
LOOK_UP = Reply(tool_calls=[ToolCall("lookup", {"city": "zqcity"})])


@pytest.fixture(autouse=True)
def _tracing(model, otlp, send_to):
    send_to(otlp)
    turntrace.instrument(privacy="conversations")


def member(role="assistant", **options):
    options = {"llm": LLM(model="gpt-5-mini", max_retries=0), "tools": [tool(lookup), tool(broken)]} | options
    return Agent(role=role, goal="Help.", backstory="Helps.", **options)


def task(agent=None, description="Weather?", **options):
    return Task(description=description, expected_output="An answer.", agent=agent, **options)


def crew_of(*agents, **options):
    return Crew(agents=list(agents), tasks=[task(agent) for agent in agents], **options)


def written(name):
    return f'Thought: I will ask.\nAction: {name}\nAction Input: {{"city": "zqcity"}}'


def test_each_task_is_a_run_in_the_crews_also_on_a_thread(model, otlp):
    model.script = [Reply("Draft."), Reply("Final.")]
    writer, editor = member("writer"), member("editor")
    tasks = [task(writer, "Write.", async_execution=True), task(editor, "Edit.")]
    Crew(name="desk", agents=[writer, editor], tasks=tasks).kickoff()
    (root,) = roots_in(otlp)
    assert outline(root) == [
        "invoke_agent desk",
        "  invoke_agent writer",
        CHAT,
        "  invoke_agent editor",
        CHAT,
    ]
    assert (root["input.value"], root["output.value"]) == ("Write.\n\nEdit.", "Final.")


def test_an_earlier_tasks_answer_is_not_taken_for_a_prompt(model, otlp):
    turntrace.instrument(privacy="prompts-only")
    model.script = [Reply("zqdraft"), Reply("Final.")]
    crew_of(member("writer"), member("editor")).kickoff()
    assert roots_in(otlp) and "zqdraft" in model.requests[1].text
    assert b"zqdraft" not in otlp.raw


def test_inputs_that_fill_in_a_role_stay_out_of_its_name_and_are_no_system_prompt(model, otlp):
    turntrace.instrument(privacy="metadata-only", capture_system_prompt=True)
    model.script = [Reply("Done.")]
    crew_of(member("{topic} researcher\n")).kickoff({"topic": "zqtopic"})
    assert outline(*roots_in(otlp)) == [CREW, "  invoke_agent {topic} researcher", CHAT]
    assert b"zqtopic" not in otlp.raw


def test_a_managers_delegate_is_under_its_tool(model, otlp):
    order = {"task": "Look.", "context": "", "coworker": "assistant"}
    model.script = [Reply(tool_calls=[ToolCall("delegate_work_to_coworker", order)]), Reply("A"), Reply("B")]
    manager = member("manager", tools=[])
    Crew(agents=[member()], tasks=[task()], process=Process.hierarchical, manager_agent=manager).kickoff()
    assert outline(*roots_in(otlp)) == [
        *(CREW, "  invoke_agent manager", CHAT, "      execute_tool delegate_work_to_coworker"),
        *(f"      {RUN}", f"      {CHAT}", CHAT),
    ]


def test_a_task_that_is_tried_again_stays_one_run(model, otlp):
    model.script = [Reply("No.", status=400), Reply("Done.")]
    crew_of(member()).kickoff()
    (root,) = roots_in(otlp)
    assert outline(root) == [CREW, RUN, CHAT, CHAT]
    assert [span.outcome for span in root.walk()] == ["ok", "ok", "error", "ok"]


def test_a_guardrails_retry_stays_in_its_tasks_run(model, otlp):
    model.script = [Reply("Hmm."), Reply("Done.")]
    agent = member()
    checked = task(agent, guardrail=lambda output: (output.raw == "Done.", output.raw))
    Crew(agents=[agent], tasks=[checked]).kickoff()
    assert outline(*roots_in(otlp)) == [CREW, RUN, CHAT, CHAT]


def test_tool_calls_written_as_text_are_tools_and_tool_content(otlp):
    answers = [*map(written, ("lookup", "broken")), "Thought: I know.\nFinal Answer: Take a hat."]
    crew_of(member(llm=InProcessModel(model="local", answers=answers))).kickoff()
    (root,) = roots_in(otlp)
    local = "    chat local"
    assert outline(root) == [
        CREW,
        RUN,
        local,
        "    execute_tool lookup",
        local,
        "    execute_tool broken",
        local,
    ]
    assert [span["error.type"] for span in root.walk() if span.failed] == ["ConnectionError"]
    assert root["output.value"] == "Take a hat."
    assert "Take a hat." in root.walk()[-1]["gen_ai.output.messages"]
    assert b"zqcity" not in otlp.raw


@pytest.mark.parametrize(
    ("call", "error_type"),
    [
        (ToolCall("broken", {"city": "Oslo"}), "ConnectionError"),
        (ToolCall("absent"), "unknown_tool"),
        (ToolCall("lookup", "{city"), "invalid_input"),
    ],
)
def test_a_returned_failure_has_a_type(model, otlp, call, error_type):
    model.script = [Reply(tool_calls=[call]), Reply("Sorry.")]
    member().kickoff("Weather?")
    (root,) = roots_in(otlp)
    assert [span["error.type"] for span in root.walk() if span.failed] == [error_type]


def test_a_tool_that_a_hook_refuses_is_cancelled(model, otlp):
    def refuse(context):
        return False

    model.script = [LOOK_UP, Reply("Sorry.")]
    register_before_tool_call_hook(refuse)
    try:
        member().kickoff("Weather?")
    finally:
        unregister_before_tool_call_hook(refuse)
    assert [span.outcome for span in roots_in(otlp)[0].walk()] == ["ok", "ok", "cancelled", "ok"]


def test_a_tools_result_as_the_answer_is_still_tool_content(model, otlp):
    model.script = [LOOK_UP]
    final = tool("lookup", result_as_answer=True)(lookup)
    assert "zqcity" in crew_of(member(tools=[final])).kickoff().raw
    assert roots_in(otlp) and b"zqcity" not in otlp.raw


def test_a_cancelled_crew_is_cancelled(model, otlp):
    released = threading.Event()
    model.script = [Reply("Late.", hang=released)]

    async def main():
        running = asyncio.create_task(crew_of(member()).akickoff())
        while not model.requests:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        released.set()

    asyncio.run(main())
    (root,) = roots_in(otlp)
    assert outline(root) == [CREW, RUN, CHAT]
    assert [span.outcome for span in root.walk() if span.type == "agent"] == ["cancelled"] * 2


class Forecast(Flow):
    @start()
    def ask(self):
        answer = crew_of(member()).kickoff().raw
        return f"{answer} {lookup('zqcity')}" if self.state.get("with_record") else answer


@pytest.mark.parametrize("streams", [False, True])
def test_a_flow_is_one_run_and_its_id_the_session(model, otlp, streams):
    model.script = [Reply("Sunny.")]
    result = Forecast(stream=streams).kickoff({"id": "chat-7"})
    list(result)
    (root,) = roots_in(otlp)
    assert [span.type for span in root.walk()] == ["agent", "chain", "agent", "agent", "generation"]
    assert {span["session.id"] for span in root.walk()} == {"chat-7"}
    assert root["output.value"] == "Sunny."


def test_what_a_flow_puts_together_needs_the_whole_conversation(model, otlp):
    model.script = [Reply("Sunny.")]
    assert "zqcity" in Forecast().kickoff({"with_record": True})
    assert "session.id" not in roots_in(otlp)[0]
    assert b"zqcity" not in otlp.raw


def test_a_flow_that_waits_for_feedback_is_paused_and_resumes_in_its_session(otlp, tmp_path):
    class Later:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context=context)

    class Review(Flow):
        @start()
        @human_feedback(message="Good?", provider=Later())
        def draft(self):
            return "Draft."

        @listen(draft)
        def publish(self, review):
            return review.feedback

    store = SQLiteFlowPersistence(str(tmp_path / "flows.db"))
    flow_id = Review(persistence=store).kickoff().context.flow_id
    assert Review.from_pending(flow_id, store).resume("Yes.") == "Yes."
    paused, resumed = roots_in(otlp)
    assert [span.outcome for span in (*paused.walk(), *resumed.walk())] == ["paused", "paused", "ok", "ok"]
    for root in (paused, resumed):
        assert (root["session.id"], root["turntrace.prompt_number"]) == (flow_id, 1)


if "conversational" in Agent.model_fields:

    def test_each_turn_of_a_conversation_is_one_run_in_its_session(model, otlp):
        model.script = [Reply("Hello."), Reply("Bye.")]
        agent = member(conversational=True)
        for prompt in ("Hi.", "Thanks."):
            agent.handle_turn(prompt, session_id="chat-7")
        roots = roots_in(otlp)
        assert outline(*roots) == ["invoke_agent assistant", "  chat gpt-5-mini"] * 2
        keys = ("session.id", "turntrace.prompt_number", "input.value", "output.value")
        assert [[root[key] for key in keys] for root in roots] == [
            ["chat-7", 1, "Hi.", "Hello."],
            ["chat-7", 2, "Thanks.", "Bye."],
        ]


def test_searches_of_knowledge_and_memory_are_retriever_steps(otlp, tmp_path):
    class Shelf:
        def search(self, query, **options):
            return [{"content": "Oslo is in Norway."}]

    turntrace.instrument(privacy="full-debug")
    knowledge = Knowledge.model_construct(sources=[], storage=Shelf())
    memory = Memory(storage=str(tmp_path), embedder=lambda texts: [[1.0, 0.0] for _ in texts])
    memory.remember("Ada likes rain.", scope="/", categories=["taste"], importance=1)

    class Search(Flow):
        @start()
        def find(self):
            knowledge.query(["Oslo"])
            memory.recall("Ada", depth="shallow")

    Search().kickoff()
    (root,) = roots_in(otlp)
    found = {span.name: span.json("output.value") for span in root.walk() if span.type == "retriever"}
    assert found == {
        "knowledge": [{"content": "Oslo is in Norway."}],
        "memory": ["Ada likes rain."],
    }


def test_a_fingerprints_metadata_labels_the_runs_inside(otlp):
    crew = crew_of(member())
    crew.fingerprint.metadata = {"plan": "pro"}
    crew.kickoff()
    (root,) = roots_in(otlp)
    assert [span.metadata for span in root.walk()] == [{"plan": "pro"}] * 3
