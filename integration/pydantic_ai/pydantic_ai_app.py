"""The contract's app on Pydantic AI."""

import inspect
from functools import wraps

from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool
from pydantic_ai.capabilities import Hooks, ProcessHistory
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App

TAKES_A_USER = "user_id" in inspect.signature(Agent.run).parameters


class Weather(BaseModel):
    city: str
    degrees: int


def reporting_failure(function):
    @wraps(function)
    def tool(city):
        try:
            return function(city)
        except ConnectionError as error:
            raise ModelRetry(str(error)) from error

    return function if inspect.iscoroutinefunction(function) else tool


def ids_of(agent):
    return {"conversation_id": agent.session} | ({"user_id": agent.user} if TAKES_A_USER else {})


class PydanticAIApp(App):
    def chat(self):
        return OpenAIResponsesModel(self.model, provider=OpenAIProvider(openai_client=AsyncOpenAI()))

    def build(self, agent, model=None, requires_approval=False, **options):
        tools = [Tool(reporting_failure(each), requires_approval=requires_approval) for each in agent.tools]
        if helper := agent.helper:

            async def ask(task: str) -> str:
                return (await self.build(helper).run(task)).output

            tools.append(Tool(ask, name=helper.name, description=helper.description))
        model = model or self.chat()
        return Agent(model, name=agent.name, instructions=agent.instructions, tools=tools, **options)

    async def run(self, agent, prompt):
        return (await self.build(agent).run(prompt, **ids_of(agent))).output

    def run_sync(self, agent, prompt):
        return self.build(agent).run_sync(prompt).output

    async def iterate(self, agent, prompt):
        async with self.build(agent).iter(prompt) as run:
            return [type(node).__name__ async for node in run]

    async def run_stream(self, agent, prompt):
        async with self.build(agent).run_stream(prompt) as result:
            return await result.get_output()

    async def stream_nodes(self, agent, prompt):
        seen = []
        async with self.build(agent).iter(prompt) as run:
            async for node in run:
                if Agent.is_model_request_node(node) or Agent.is_call_tools_node(node):
                    async with node.stream(run.ctx) as events:
                        seen += [type(event).__name__ async for event in events]
        return seen

    async def stream(self, agent, prompt):
        async with self.build(agent).run_stream_events(prompt) as events:
            async for event in events:
                yield event

    async def converse(self, agent, prompts):
        answers, history = [], None

        async def summarize(messages):
            if len(answers) < 2:
                return messages
            transcript = " ".join(str(getattr(part, "content", "")) for m in messages for part in m.parts)
            summary = await Agent(self.chat(), name="summarizer").run(f"Summarize: {transcript}")
            return [summary.response, messages[-1]]

        built = self.build(agent, capabilities=[ProcessHistory(summarize)])
        for prompt in prompts:
            result = await built.run(prompt, message_history=history, **ids_of(agent))
            answers.append(result.output)
            history = result.all_messages()
        return answers

    async def approve(self, agent, prompt):
        built = self.build(agent, requires_approval=True, output_type=[str, DeferredToolRequests])
        paused = await built.run(prompt, **ids_of(agent))
        results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
        return (await built.run(message_history=paused.all_messages(), deferred_tool_results=results)).output

    async def structured(self, agent, prompt):
        return (await self.build(agent, output_type=Weather).run(prompt)).output.model_dump()

    def structured_reply(self, request, value):
        return Reply(tool_calls=[ToolCall("final_result", value)])

    async def off_wire(self, agent, prompt, answer):
        return (await self.build(agent, model=TestModel(custom_output_text=answer)).run(prompt)).output

    async def with_own_hooks(self, agent, prompt):
        seen = []

        async def after_tool_execute(context, *, call, tool_def, args, result):
            seen.append(call.tool_name)
            return result

        await self.build(agent, capabilities=[Hooks(after_tool_execute=after_tool_execute)]).run(prompt)
        return seen
