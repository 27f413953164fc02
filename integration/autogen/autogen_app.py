"""The contract's app on AutoGen's AssistantAgent."""

import logging

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.tools import AgentTool
from autogen_core import EVENT_LOGGER_NAME, CancellationToken
from autogen_core.models import CreateResult, RequestUsage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


def client(model="gpt-5-mini", **options):
    abilities = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)
    info = {"family": "unknown", "multiple_system_messages": True, **abilities}
    return OpenAIChatCompletionClient(model=model, model_info=info, max_retries=0, **options)


class InProcessClient(ReplayChatCompletionClient):
    async def create(self, messages, **options):
        usage = RequestUsage(prompt_tokens=0, completion_tokens=0)
        return CreateResult(finish_reason="stop", content=self.chat_completions[0], usage=usage, cached=False)


class AutogenApp(App):
    def build(self, agent, model_client=None, **options):
        tools = [*agent.tools, *([AgentTool(self.build(agent.helper))] if agent.helper else [])]
        return AssistantAgent(
            agent.name,
            model_client or client(self.model),
            tools=tools or None,
            description=agent.description,
            system_message=agent.instructions,
            max_tool_iterations=10,
            **options,
        )

    async def run(self, agent, prompt):
        return (await self.build(agent).run(task=prompt)).messages[-1].content

    async def on_messages(self, agent, prompt):
        messages = [TextMessage(content=prompt, source="user")]
        return (await self.build(agent).on_messages(messages, CancellationToken())).chat_message.content

    def stream(self, agent, prompt):
        streaming = client(self.model, stream_options={"include_usage": True})
        return self.build(agent, streaming, model_client_stream=True).run_stream(task=prompt)

    async def converse(self, agent, prompts):
        built = self.build(agent)
        return [(await built.run(task=prompt)).messages[-1].content for prompt in prompts]

    async def structured(self, agent, prompt):
        result = await self.build(agent, output_content_type=Weather).run(task=prompt)
        return result.messages[-1].content.model_dump()

    async def off_wire(self, agent, prompt, answer):
        return (await self.build(agent, InProcessClient([answer])).run(task=prompt)).messages[-1].content

    async def with_own_hooks(self, agent, prompt):
        seen, logger, handler = [], logging.getLogger(EVENT_LOGGER_NAME), logging.Handler()
        handler.emit = lambda record: seen.append(type(record.msg).__name__)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            await self.run(agent, prompt)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
        return seen
