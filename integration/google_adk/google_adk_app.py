"""The contract's app on Google's Agent Development Kit."""

import json
import uuid
from contextlib import aclosing

from google.adk import Runner, Workflow
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App as AdkApp
from google.adk.apps.app import EventsCompactionConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.genai.types import Content, FunctionResponse, Part
from pydantic import BaseModel

from examples.scripted_model import ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InProcessModel(BaseLlm):
    answer: str

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=Content(role="model", parts=[Part(text=self.answer)]))


class Recorder(BasePlugin):
    def __init__(self):
        super().__init__("recorder")
        self.seen = []

    async def after_tool_callback(self, *, tool, **details):
        self.seen.append(tool.name)


def report_failure(tool, args, tool_context, error):
    return {"failure": str(error)}


def runner_of(root, **options):
    app = AdkApp(name="weather", root_agent=root, **options)
    return Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)


def turn(agent, prompt):
    return {
        "user_id": agent.user or "anyone",
        "session_id": agent.session or str(uuid.uuid4()),
        "new_message": Content(role="user", parts=[Part(text=prompt) if isinstance(prompt, str) else prompt]),
    }


def text_of(events):
    return [part.text for event in events if event.content for part in event.content.parts][-1]


async def ask(runner, agent, prompt):
    return text_of([event async for event in runner.run_async(**turn(agent, prompt))])


class GoogleAdkApp(App):
    def build(self, agent, confirm=False, **options):
        tools = [FunctionTool(tool, require_confirmation=confirm) for tool in agent.tools]
        return LlmAgent(
            name=agent.name,
            description=agent.description,
            instruction=agent.instructions,
            tools=[*tools, AgentTool(self.build(agent.helper))] if agent.helper else tools,
            sub_agents=[self.build(agent.successor)] if agent.successor else [],
            on_tool_error_callback=report_failure,
            **{"model": self.model} | options,
        )

    async def run(self, agent, prompt):
        return await ask(runner_of(self.build(agent)), agent, prompt)

    def run_sync(self, agent, prompt):
        return text_of(runner_of(self.build(agent)).run(**turn(agent, prompt)))

    async def run_debug(self, agent, prompt):
        return text_of(await runner_of(self.build(agent)).run_debug(prompt, quiet=True))

    async def run_until_the_answer(self, agent, prompt):
        async with aclosing(runner_of(self.build(agent)).run_async(**turn(agent, prompt))) as events:
            async for event in events:
                if event.is_final_response():
                    return text_of([event])
        return None

    def stream(self, agent, prompt):
        config = RunConfig(streaming_mode=StreamingMode.SSE)
        return runner_of(self.build(agent)).run_async(**turn(agent, prompt), run_config=config)

    async def converse(self, agent, prompts):
        config = EventsCompactionConfig(compaction_interval=2, overlap_size=0)
        runner = runner_of(self.build(agent), events_compaction_config=config)
        return [await ask(runner, agent, prompt) for prompt in prompts]

    async def approve(self, agent, prompt, confirmed=True):
        runner = runner_of(self.build(agent, confirm=True))
        events = [event async for event in runner.run_async(**turn(agent, prompt))]
        (asked,) = (event.get_function_calls()[0] for event in events if event.long_running_tool_ids)
        decision = FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": confirmed})
        return await ask(runner, agent, Part(function_response=decision))

    async def structured(self, agent, prompt):
        return json.loads(await ask(runner_of(self.build(agent, output_schema=Weather)), agent, prompt))

    async def steps(self, agent, prompt):
        def prepare(node_input: str):
            return node_input.strip()

        graph = Workflow(name="graph", edges=[("START", prepare, self.build(agent))])
        return await ask(runner_of(graph), agent, prompt)

    async def off_wire(self, agent, prompt, answer):
        model = InProcessModel(model="in-process", answer=answer)
        return await ask(runner_of(self.build(agent, model=model)), agent, prompt)

    async def with_own_hooks(self, agent, prompt):
        recorder = Recorder()
        await ask(runner_of(self.build(agent), plugins=[recorder]), agent, prompt)
        return recorder.seen

    def handoff_call(self, request, successor):
        return ToolCall("transfer_to_agent", {"agent_name": successor.name})
