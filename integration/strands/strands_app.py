"""The contract's app on Strands Agents."""

import tempfile

import strands
from pydantic import BaseModel
from strands.agent import AgentResult
from strands.agent.conversation_manager import SummarizingConversationManager
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.models import Model
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder
from strands.multiagent.base import MultiAgentBase, MultiAgentResult, NodeResult, Status
from strands.session import FileSessionManager

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InProcessModel(Model):
    def __init__(self, answer, usage=None):
        self.config, self.answer, self.usage = {"model_id": "in-process"}, answer, usage

    def get_config(self):
        return self.config

    def update_config(self, **config):
        self.config |= config

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, *args, **kwargs):
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockDelta": {"delta": {"text": self.answer}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}
        if self.usage:
            yield {"metadata": {"usage": self.usage, "metrics": {"latencyMs": 1}}}


class Prepare(MultiAgentBase):
    async def invoke_async(self, task, invocation_state=None, **kwargs):
        result = AgentResult("end_turn", {"role": "assistant", "content": [{"text": "Ready."}]}, None, {})
        return MultiAgentResult(status=Status.COMPLETED, results={"prepare": NodeResult(result)})


def text_of(result):
    return str(result).strip()


class StrandsApp(App):
    def build(self, agent, **options):
        tools = [strands.tool(tool) for tool in agent.tools]
        if agent.helper:
            tools.append(self.build(agent.helper).as_tool())
        labels = {"session.id": agent.session, "user.id": agent.user}
        return strands.Agent(
            name=agent.name,
            description=agent.description,
            system_prompt=agent.instructions,
            tools=tools,
            callback_handler=None,
            trace_attributes={key: value for key, value in labels.items() if value},
            **{"model": OpenAIModel(model_id=self.model)} | options,
        )

    async def run(self, agent, prompt):
        return text_of(await self.build(agent).invoke_async(prompt))

    def run_sync(self, agent, prompt):
        return text_of(self.build(agent)(prompt))

    async def run_with_messages(self, agent, prompt):
        return text_of(
            await self.build(agent).invoke_async([{"role": "user", "content": [{"text": prompt}]}])
        )

    def stream(self, agent, prompt):
        return self.build(agent).stream_async(prompt)

    async def converse(self, agent, prompts):
        manager = SummarizingConversationManager(summary_ratio=0.8, preserve_recent_messages=2)
        built, answers = self.build(agent, conversation_manager=manager), []

        def compact_before_the_third(event: strands.hooks.BeforeInvocationEvent):
            if len(answers) == 2:
                manager.reduce_context(built)

        built.add_hook(compact_before_the_third)
        for prompt in prompts:
            answers.append(text_of(await built.invoke_async(prompt)))
        return answers

    async def approve(self, agent, prompt):
        def ask_first(event: BeforeToolCallEvent):
            event.interrupt("approval")

        with tempfile.TemporaryDirectory() as folder:
            built = self.build(agent, session_manager=FileSessionManager(agent.session, folder))
            built.add_hook(ask_first)
            (asked,) = (await built.invoke_async(prompt)).interrupts
            decision = {"interruptResponse": {"interruptId": asked.id, "response": "yes"}}
            return text_of(await built.invoke_async([decision]))

    async def structured(self, agent, prompt):
        result = await self.build(agent).invoke_async(prompt, structured_output_model=Weather)
        return result.structured_output.model_dump()

    async def steps(self, agent, prompt):
        builder = GraphBuilder()
        builder.add_edge(
            builder.add_node(Prepare(), "prepare"), builder.add_node(self.build(agent), "answer")
        )
        builder.set_max_node_executions(2)
        return text_of((await builder.build().invoke_async(prompt)).results["answer"].result)

    async def off_wire(self, agent, prompt, answer):
        return text_of(await self.build(agent, model=InProcessModel(answer)).invoke_async(prompt))

    async def with_own_hooks(self, agent, prompt):
        built, seen = self.build(agent), []
        built.hooks.add_callback(AfterToolCallEvent, lambda event: seen.append(event.tool_use["name"]))
        await built.invoke_async(prompt)
        return seen

    def structured_reply(self, request, value):
        return Reply(tool_calls=[ToolCall("Weather", value)])
