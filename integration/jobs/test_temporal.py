"""Workflows in Temporal's sandbox, on its development server."""

import shutil
import textwrap

import pytest

from integration.servers import CACHE, ROOT, free_port, install, serving
from tests.process.programs import lineage, program, under_tool
from tests.support import Reply, ToolCall, outline

# `main(client)` runs beside a worker. With no cache, that replays each workflow after every activity.
RUN = """
async def serve():
    from temporalio.client import Client
    from temporalio.worker import Replayer, Worker
    client = await Client.connect(os.environ["TEMPORAL"], **plugins())
    cache = int(os.environ["CACHE"])
    async with Worker(client, task_queue=QUEUE, max_cached_workflows=cache, **WORKER):
        await main(client)
    history = await client.get_workflow_handle(QUEUE).fetch_history()
    await Replayer(workflows=WORKER["workflows"], **plugins()).replay_workflow(history)

if __name__ == "__main__":
    QUEUE = str(os.getpid())
    asyncio.run(serve())
"""
IMPORTS = """
import asyncio, contextlib, os
from datetime import timedelta
from temporalio import activity, workflow
import turntrace
LIMIT = {"start_to_close_timeout": timedelta(seconds=120)}
"""
AGENTS = {
    "pydantic_ai": """
        with workflow.unsafe.imports_passed_through():
            from pydantic_ai import Agent
            from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
            import openai

        def weather(city: str) -> str:
            return "sunny"

        durable = [TemporalDurability()]
        agent = Agent("openai-chat:gpt-4o", name="helper", tools=[weather], capabilities=durable)
        plugins, activities = lambda: {"plugins": [PydanticAIPlugin()]}, []

        async def answer(prompt):
            return (await agent.run(prompt)).output
    """,
    "openai_agents": """
        with workflow.unsafe.imports_passed_through():
            from agents import Agent, Runner
            from temporalio.openai_agents import OpenAIAgentsPlugin
            from temporalio.openai_agents.workflow import activity_as_tool

        @activity.defn
        async def weather(city: str) -> str:
            return "sunny"

        agent = Agent("helper", model="gpt-4o", tools=[activity_as_tool(weather, **LIMIT)])
        plugins, activities = lambda: {"plugins": [OpenAIAgentsPlugin()]}, [weather]

        async def answer(prompt):
            message = {"role": "user", "content": [{"type": "input_text", "text": prompt}]}
            return (await Runner.run(agent, [message])).final_output
    """,
}
ASKS = """
@workflow.defn
class Ask:
    __pydantic_ai_agents__ = [agent]

    @workflow.run
    async def run(self, times: int) -> str:
        if times == 1:
            return await answer("Weather?")
        with turntrace.trace("twice"):
            await answer("Weather?")
            turntrace.score("halfway", True)
            return await answer("Weather?")

WORKER = {"workflows": [Ask], "activities": activities}

async def main(client):
    with turntrace.context(user_id="ann", tenant="acme"):
        print(await client.execute_workflow(Ask.run, int(os.environ["TIMES"]), id=QUEUE, task_queue=QUEUE))
"""
ONE_RUN = ["invoke_agent helper", "  chat gpt-4o", "  execute_tool weather", "  chat gpt-4o"]


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    install(ROOT / "scripts/install-temporal")
    command = shutil.which("temporal") or shutil.which("temporal", path=CACHE / "temporal/bin")
    port = free_port()
    arguments = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    arguments += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    folder = tmp_path_factory.mktemp("temporal")
    with serving([command, *arguments], port, folder, TEMPORAL_VERSION_CHECK_DISABLED="1"):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def run(launch, model, otlp, temporal):
    def run(*parts, cache=0, **env):
        source = "\n".join(map(textwrap.dedent, (IMPORTS, *parts, RUN)))
        env |= {"TEMPORAL": temporal, "CACHE": cache, "TURNTRACE_PRIVACY": "full-debug"}
        done = launch(source, model, otlp, env=env)
        assert "turntrace" not in done.stderr, done.stderr  # Such as the sandbox's warning of an import.
        return done.stdout

    return run


@pytest.fixture
def calls_a_tool(model):
    model.script = lambda request: (
        Reply("Sunny.")
        if b"sunny" in request.body
        else Reply(tool_calls=[ToolCall("weather", {"city": "Oslo"})])
    )


def input_tokens(otlp):
    return sum(span.get("gen_ai.usage.input_tokens", 0) for span in otlp.spans)


@pytest.mark.durable_agents
@pytest.mark.parametrize("cache", [0, 10])
@pytest.mark.parametrize("sdk", AGENTS)
def test_a_durable_agent_is_one_trace_and_each_call_counts_once(run, otlp, calls_a_tool, sdk, cache):
    assert run(AGENTS[sdk], ASKS, cache=cache, TIMES=1) == "Sunny.\n"
    agent = otlp.one("invoke_agent helper")
    assert (outline(agent), len(otlp.spans), input_tokens(otlp)) == (ONE_RUN, 4, 200)
    labels = {(span["user.id"], span["turntrace.tenant"], span.outcome) for span in otlp.spans}
    assert labels == {("ann", "acme", "ok")}
    assert agent.children[0]["gen_ai.agent.name"] == "helper"
    assert (agent["turntrace.score.turn_count"], agent["turntrace.score.tool_call_count"]) == (2, 1)


@pytest.mark.durable_agents
def test_a_workflow_s_own_trace_and_score_are_sent_once(run, otlp, calls_a_tool):
    run(AGENTS["pydantic_ai"], ASKS, TIMES=2)
    root = otlp.one("invoke_workflow twice")
    assert outline(root) == ["invoke_workflow twice", *(f"  {line}" for line in ONE_RUN * 2)]
    assert (len(otlp.spans), input_tokens(otlp), root["turntrace.score.turn_count"]) == (9, 400, 4)
    assert len([log for log in otlp.logs if "halfway" in log.attributes.values()]) == 1


@pytest.mark.durable_agents
def test_a_model_that_no_transport_sees_counts_once_too(run, otlp):
    own_model = """
        with workflow.unsafe.imports_passed_through():
            from agents import Usage
            from temporalio.openai_agents.testing import ResponseBuilders, TestModel, TestModelProvider

        def respond():
            response = ResponseBuilders.output_message("Sunny.")
            response.usage = Usage(requests=1, input_tokens=7, output_tokens=2)
            return response

        provider = TestModelProvider(TestModel(respond))
        plugins = lambda: {"plugins": [OpenAIAgentsPlugin(model_provider=provider)]}
    """
    run(AGENTS["openai_agents"], own_model, ASKS, TIMES=1)
    assert (outline(*otlp.roots), input_tokens(otlp)) == (ONE_RUN[:2], 7)


PLAIN = """
with workflow.unsafe.imports_passed_through():
    from concurrent.futures import ThreadPoolExecutor
    from helpers import ask, in_tool

@activity.defn
def work(models: list[str]) -> None:
    for name in models:
        ask(name)

@workflow.defn
class Child:
    @workflow.run
    async def run(self, models: list[str]) -> None:
        await workflow.execute_activity(work, models, **LIMIT)

@workflow.defn
class Parent:
    models = None

    @workflow.signal
    def give(self, models: list[str]) -> None:
        self.models = models

    @workflow.update
    async def update(self, models: list[str]) -> None:
        await workflow.execute_local_activity(work, models, **LIMIT)

    @workflow.run
    async def run(self, models: list[str]) -> None:
        await workflow.wait_condition(lambda: bool(models or self.models))
        await workflow.execute_child_workflow(Child.run, models or self.models)

plugins = dict  # The oldest release takes no such argument.
WORKER = {"workflows": [Parent, Child], "activities": [work], "activity_executor": ThreadPoolExecutor(100)}

async def main(client):
    def start(*models, id=None):
        return client.start_workflow(Parent.run, list(models), id=id or QUEUE + models[0], task_queue=QUEUE)

    with in_tool():
        await (await start("under-tool")).result()
    with turntrace.context(enabled=False):
        await (await start("off")).result()
    await (await start("first", "second")).result()
    waiting = await start(id=QUEUE)
    with turntrace.context(user_id="bob"):
        await waiting.execute_update(Parent.update, ["updated"])
    with turntrace.context(privacy="metadata-only"):
        await waiting.signal(Parent.give, ["signalled"])
    await waiting.result()
"""


def test_an_activity_is_a_job_with_the_context_of_its_workflow_s_client(run, launch, otlp):
    (launch.cwd / "helpers.py").write_text(program())
    run(PLAIN)
    assert lineage(otlp.one("chat under-tool")) == under_tool("under-tool")
    assert outline(otlp.one("invoke_workflow work")) == [
        "invoke_workflow work",
        "  chat first",
        "  chat second",
    ]
    assert "chat off" not in [span.name for span in otlp.spans]
    updated, signalled = otlp.one("chat updated"), otlp.one("chat signalled")
    assert (updated["user.id"], signalled.get("user.id")) == ("bob", None)
    assert ("gen_ai.input.messages" in updated, "gen_ai.input.messages" in signalled) == (True, False)
