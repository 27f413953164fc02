"""The contract's app on the OpenAI Agents SDK."""

import agents
from agents import Runner, function_tool
from agents.memory import OpenAIResponsesCompactionSession, SQLiteSession
from openai import AsyncOpenAI
from openai.types.responses import ResponseOutputMessage, ResponseOutputText
from pydantic import BaseModel

from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InProcessModel(agents.Model):
    def __init__(self, answer):
        text = ResponseOutputText(type="output_text", text=answer, annotations=[])
        self.message = ResponseOutputMessage(
            id="1", type="message", role="assistant", status="completed", content=[text]
        )

    async def get_response(self, *args, **kwargs):
        return agents.ModelResponse(output=[self.message], usage=agents.Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


class Recorder(agents.TracingProcessor):
    def __init__(self):
        self.seen = []

    def on_span_end(self, span):
        self.seen.append(span.span_data.type)

    def ignore(self, *args):
        pass

    on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = ignore


def report_failure(context, error):
    return f"The tool failed: {error}"


class OpenAIAgentsApp(App):
    def build(self, agent, needs_approval=False, **options):
        tools = [
            function_tool(tool, needs_approval=needs_approval, failure_error_function=report_failure)
            for tool in agent.tools
        ]
        if agent.helper:
            tools.append(self.build(agent.helper).as_tool(agent.helper.name, agent.helper.description))
        handoffs = [self.build(agent.successor)] if agent.successor else []
        options = {"model": self.model, "tools": tools, "handoffs": handoffs} | options
        return agents.Agent(name=agent.name, instructions=agent.instructions, **options)

    async def run(self, agent, prompt):
        session = agent.session and SQLiteSession(agent.session)
        return (await Runner.run(self.build(agent), prompt, session=session)).final_output

    def run_sync(self, agent, prompt):
        # The SDK's shared client belongs to the main event loop.
        model = agents.OpenAIResponsesModel(self.model, AsyncOpenAI())
        return Runner.run_sync(self.build(agent, model=model), prompt).final_output

    async def run_with_items(self, agent, prompt):
        items = [{"role": "user", "content": [{"type": "input_text", "text": prompt}]}]
        return (await Runner.run(starting_agent=self.build(agent), input=items)).final_output, items

    async def stream(self, agent, prompt):
        result = Runner.run_streamed(self.build(agent), prompt)
        try:
            async for event in result.stream_events():
                yield event
        finally:
            result.cancel()

    async def converse(self, agent, prompts):
        turns = []
        session = OpenAIResponsesCompactionSession(
            agent.session,
            SQLiteSession(agent.session),
            model=self.model,
            compaction_mode="input",
            should_trigger_compaction=lambda context: len(turns) == 1,
        )
        for prompt in prompts:
            turns.append((await Runner.run(self.build(agent), prompt, session=session)).final_output)
        return turns

    async def approve(self, agent, prompt):
        built, session = self.build(agent, needs_approval=True), SQLiteSession(agent.session)
        paused = await Runner.run(built, prompt, session=session)
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        return (await Runner.run(built, state, session=session)).final_output

    async def structured(self, agent, prompt):
        return (await Runner.run(self.build(agent, output_type=Weather), prompt)).final_output.model_dump()

    async def off_wire(self, agent, prompt, answer):
        return (await Runner.run(self.build(agent, model=InProcessModel(answer)), prompt)).final_output

    async def with_own_hooks(self, agent, prompt):
        recorder = Recorder()
        agents.set_trace_processors([recorder])  # In place of the one that uploads.
        agents.set_tracing_disabled(False)
        try:
            await self.run(agent, prompt)
        finally:
            agents.set_tracing_disabled(True)
        return recorder.seen
