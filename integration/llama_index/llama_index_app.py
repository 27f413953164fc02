"""The contract's app on LlamaIndex."""

import os

from llama_index.core import set_global_tokenizer
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.memory import ChatMemoryBuffer, ChatSummaryMemoryBuffer
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llama_index.llms.openai import OpenAI
from pydantic import BaseModel

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App

# Some releases copy the memory at each step, and take most of a second to copy its usual tokenizer.
set_global_tokenizer(str.split)


class Weather(BaseModel):
    city: str
    degrees: int


class Found(Event):
    text: str


class Notes(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(id_="note-1", text="It is zqsummerqz."), score=0.5)]


class Recorder(BaseEventHandler):
    seen: list = []

    def handle(self, event, **kwargs):
        self.seen.append(event.class_name())


class SharedMemory(ChatSummaryMemoryBuffer):
    def __deepcopy__(self, memo):
        return self  # llama-index-workflows 2.23.2 would keep the history in a copy, and so forget it.


def chat_model(name="gpt-5-mini"):
    usage = {"stream_options": {"include_usage": True}}
    return OpenAI(name, api_base=os.environ["OPENAI_BASE_URL"], max_retries=0, additional_kwargs=usage)


def needing_approval(function):
    async def guarded(ctx: Context, city: str) -> str:
        await ctx.wait_for_event(HumanResponseEvent, waiter_id="ask", waiter_event=InputRequiredEvent())
        return function(city)

    return FunctionTool.from_defaults(async_fn=guarded, name=function.__name__, description="Asks first.")


class LlamaIndexApp(App):
    def build(self, agent, **options):
        tools = list(agent.tools)
        if helper := agent.helper:

            async def ask(task: str) -> str:
                return await self.run(helper, task)

            tools.append(
                FunctionTool.from_defaults(async_fn=ask, name=helper.name, description=helper.description)
            )
        options = {"llm": chat_model(self.model), "tools": tools, "streaming": False} | options
        built = FunctionAgent(
            name=agent.name, description=agent.description, system_prompt=agent.instructions, **options
        )
        if agent.successor:
            return AgentWorkflow([built, self.build(agent.successor)], root_agent=agent.name)
        return built

    async def run(self, agent, prompt):
        memory = agent.session and ChatMemoryBuffer.from_defaults(chat_store_key=agent.session)
        return str(await self.build(agent).run(prompt, memory=memory))

    async def run_with_history(self, agent, prompt):
        return str(await self.build(agent).run(chat_history=[ChatMessage(prompt)]))

    async def stream(self, agent, prompt):
        handler = self.build(agent, streaming=True).run(prompt)
        try:
            async for event in handler.stream_events():
                yield event
            await handler
        finally:
            await handler.cancel_run()

    async def converse(self, agent, prompts):
        memory = SharedMemory.from_defaults(
            llm=chat_model(self.model),
            token_limit=10_000,
            chat_store_key=agent.session,
        )
        built, answers = self.build(agent), []
        for turn, prompt in enumerate(prompts):
            if turn == 2:
                memory.token_limit = 4
            answers.append(str(await built.run(prompt, memory=memory)))
        return answers

    async def approve(self, agent, prompt):
        built = self.build(agent, tools=[needing_approval(agent.tools[0])])
        handler = built.run(prompt)
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent())
        return str(await handler)

    async def cancel(self, agent, prompt, stuck):
        handler = self.build(agent).run(prompt)
        await stuck
        await handler.cancel_run()
        return type(handler.exception()).__name__

    async def structured(self, agent, prompt):
        return (await self.build(agent, output_cls=Weather).run(prompt)).structured_response

    async def steps(self, agent, prompt):
        model = chat_model(self.model)

        class Answering(Workflow):
            @step
            def find(self, ev: StartEvent) -> Found:
                return Found(text=Notes().retrieve(ev.query)[0].text)

            @step
            async def write(self, ev: Found) -> StopEvent:
                messages = [ChatMessage(agent.instructions, role="system"), ChatMessage(ev.text)]
                return StopEvent((await model.achat(messages)).message.content)

        return await Answering().run(query=prompt)

    async def off_wire(self, agent, prompt, answer):
        model = MockFunctionCallingLLM(
            response_generator=lambda messages, **_: ChatMessage(answer, role="assistant")
        )
        return str(await self.build(agent, llm=model).run(prompt))

    async def with_own_hooks(self, agent, prompt):
        recorder = Recorder()
        get_dispatcher().add_event_handler(recorder)
        try:
            await self.run(agent, prompt)
        finally:
            get_dispatcher().event_handlers.remove(recorder)
        return [name for name in recorder.seen if name.startswith("LLM")]

    def handoff_call(self, request, successor):
        return ToolCall("handoff", {"to_agent": successor.name, "reason": "It knows more."})

    def structured_reply(self, request, value):
        if "Weather" in request.tools:
            return Reply(tool_calls=[ToolCall("Weather", value)])
        return super().structured_reply(request, value)
