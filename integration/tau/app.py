"""The contract's agents on Tau's bare harness."""

import asyncio
import inspect
import os

from tau_agent import AgentHarness, AgentHarnessConfig, AgentTool, AgentToolResult, AssistantMessage
from tau_agent.provider_events import AssistantDoneEvent
from tau_ai import FakeProvider, OpenAICompatibleConfig, OpenAICompatibleProvider

from tests.contract.app import App


def tool(function):
    async def execute(call_id, arguments, signal=None, on_update=None):
        is_async = inspect.iscoroutinefunction(function)
        result = await (function(**arguments) if is_async else asyncio.to_thread(function, **arguments))
        return AgentToolResult(content=str(result))

    properties = {name: {"type": "string"} for name in inspect.signature(function).parameters}
    schema = {"type": "object", "properties": properties}
    return AgentTool(function.__name__, function.__name__, function.__doc__, schema, execute)


class TauApp(App):
    def harness(self, agent, provider=None):
        tools = [tool(each) for each in agent.tools]
        provider = provider or OpenAICompatibleProvider(
            OpenAICompatibleConfig(api_key="unused", base_url=os.environ["OPENAI_BASE_URL"], max_retries=0)
        )
        config = AgentHarnessConfig(provider, self.model, agent.instructions, tools, session_id=agent.session)
        return AgentHarness(config)

    async def answer(self, harness, prompt):
        async for _ in harness.prompt(prompt):
            pass
        if harness.messages[-1].stop_reason == "error":
            raise RuntimeError("the model failed")
        return harness.messages[-1].text

    async def run(self, agent, prompt):
        return await self.answer(self.harness(agent), prompt)

    def stream(self, agent, prompt):
        return self.harness(agent).prompt(prompt)

    async def converse(self, agent, prompts):
        harness = self.harness(agent)
        return [await self.answer(harness, prompt) for prompt in prompts]

    async def off_wire(self, agent, prompt, answer):
        done = AssistantDoneEvent(reason="stop", message=AssistantMessage(content=answer))
        return await self.answer(self.harness(agent, FakeProvider([[done]])), prompt)

    async def with_own_hooks(self, agent, prompt):
        harness, seen = self.harness(agent), []
        harness.subscribe(lambda event: seen.append(event.type))
        await self.answer(harness, prompt)
        return seen
