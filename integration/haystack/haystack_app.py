"""The contract's app on Haystack's Agent, in Haystack 2 and 3."""

import asyncio
import json

import haystack
from haystack import Document, Pipeline
from haystack.components.agents import Agent
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers import InMemoryBM25Retriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.tools import ComponentTool, create_tool_from_function

from examples.scripted_model import ToolCall
from tests.contract.app import App

IS_HAYSTACK_2 = haystack.__version__.startswith("2.")
AsyncPipeline = haystack.AsyncPipeline if IS_HAYSTACK_2 else Pipeline


def generator(model="gpt-5-mini"):
    return OpenAIChatGenerator(model=model, max_retries=0)


def rag(instructions, passage="The weather in Oslo is mild.", kind=Pipeline, **options):
    store = InMemoryDocumentStore()
    store.write_documents([Document(content=passage)])
    system = instructions + " {% for document in documents %}{{ document.content }}{% endfor %}"
    template = [
        ChatMessage.from_system(system),
        ChatMessage.from_user("{{ query }} {{ documents[0].content }}"),
    ]
    pipeline = kind(**options)
    pipeline.add_component("search", InMemoryBM25Retriever(store))
    pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
    pipeline.add_component("llm", generator())
    pipeline.connect("search.documents", "prompt.documents")
    pipeline.connect("prompt.prompt", "llm.messages")
    return pipeline


def last_text(message):
    return message.text


class HaystackApp(App):
    def build(self, agent, **options):
        tools = [create_tool_from_function(function) for function in agent.tools]
        if helper := agent.helper:
            answer = {"source": "last_message", "handler": last_text}
            tools.append(
                ComponentTool(self.build(helper), helper.name, helper.description, outputs_to_string=answer)
            )
        return Agent(
            chat_generator=generator(self.model), tools=tools, system_prompt=agent.instructions, **options
        )

    async def run(self, agent, prompt):
        return (await self.build(agent).run_async([ChatMessage.from_user(prompt)]))["last_message"].text

    def run_sync(self, agent, prompt):
        return self.build(agent).run([ChatMessage.from_user(prompt)])["last_message"].text

    async def stream(self, agent, prompt):
        chunks = asyncio.Queue()

        async def put(chunk):
            chunks.put_nowait(chunk)

        usage = {"stream_options": {"include_usage": True}}
        run = self.build(agent).run_async([ChatMessage.from_user(prompt)], put, generation_kwargs=usage)
        task = asyncio.create_task(run)
        task.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while chunk := await chunks.get():
                yield chunk
        finally:
            task.cancel()

    def converse(self, agent, prompts):
        built, messages, answers = self.build(agent), [], []
        for prompt in prompts:
            messages = built.run([*messages[1:], ChatMessage.from_user(prompt)])["messages"]
            answers.append(messages[-1].text)
        return answers

    def structured(self, agent, prompt):
        as_json = {"response_format": {"type": "json_object"}}
        result = self.build(agent).run([ChatMessage.from_user(prompt)], generation_kwargs=as_json)
        return json.loads(result["last_message"].text)

    def steps(self, agent, prompt):
        return rag(agent.instructions).run({"query": prompt})["llm"]["replies"][0].text

    def with_own_hooks(self, agent, prompt):
        from haystack import tracing
        from haystack.tracing.tracer import NullTracer

        seen = []

        class Watcher(NullTracer):
            def trace(self, operation_name, tags=None, parent_span=None):
                seen.append(operation_name)
                return super().trace(operation_name, tags, parent_span)

        tracing.enable_tracing(Watcher())
        try:
            self.run_sync(agent, prompt)
        finally:
            tracing.disable_tracing()
        return seen

    def helper_call(self, request, helper, task):
        return ToolCall(helper.name, {"messages": [{"role": "user", "content": [{"text": task}]}]})
