"""The contract's app on LangChain's agents and LangGraph."""

import json
from typing import TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware, ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class Research(TypedDict, total=False):
    question: str
    documents: list
    answer: str


class Almanac(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Oslo is dry in May.")]


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_llm_end(self, response, **kwargs):
        self.seen.append("model")

    def on_tool_end(self, output, **kwargs):
        self.seen.append("tool")


def asking(prompt):
    return {"messages": [{"role": "user", "content": prompt}]}


def config_of(agent):
    session = {"thread_id": agent.session} if agent.session else {}
    return {"configurable": session, "metadata": {"langfuse_user_id": agent.user}}


def final_text(state):
    return str(state["messages"][-1].text)


class LangGraphApp(App):
    def chat(self):
        return ChatOpenAI(model=self.model, use_responses_api=True, max_retries=0)

    def build(self, agent, middleware=(), model=None, **options):
        if agent.successor:
            return self.team(agent)
        tools = [tool(each) for each in agent.tools]
        if agent.helper:
            tools.append(self.as_tool(agent.helper))
        return create_agent(
            model or self.chat(),
            tools,
            system_prompt=agent.instructions,
            name=agent.name,
            middleware=[ToolRetryMiddleware(max_retries=0), *middleware],
            **options,
        )

    def as_tool(self, helper):
        built = self.build(helper)

        def ask(task: str) -> str:
            return final_text(built.invoke(asking(task)))

        return StructuredTool.from_function(ask, name=helper.name, description=helper.description)

    def team(self, agent):
        successor = agent.successor.name

        @tool(f"transfer_to_{successor}", description=agent.successor.description)
        def transfer(runtime: ToolRuntime):
            done = ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)
            return Command(goto=successor, update={"messages": [done]})

        def reception(state):
            messages = [SystemMessage(agent.instructions), *state["messages"]]
            return {"messages": self.chat().bind_tools([transfer]).invoke(messages)}

        graph = StateGraph(MessagesState).add_sequence([reception, ("tools", ToolNode([transfer]))])
        graph.add_node(successor, self.build(agent.successor)).add_edge(START, "reception")
        return graph.compile(name=agent.name)

    async def run(self, agent, prompt):
        return final_text(await self.build(agent).ainvoke(asking(prompt), config_of(agent)))

    def invoke(self, agent, prompt):
        return final_text(self.build(agent).invoke({"messages": prompt}))

    def batch(self, agent, prompt):
        return final_text(self.build(agent).batch([{"messages": [("user", prompt)]}])[0])

    def stream_updates(self, agent, prompt):
        return [list(update) for update in self.build(agent).stream(asking(prompt))]

    async def stream_events(self, agent, prompt):
        events = self.build(agent).astream_events(asking(prompt), version="v2")
        return sorted({event["event"] async for event in events})

    async def stream(self, agent, prompt):
        events = self.build(agent).astream(asking(prompt), stream_mode="messages")
        try:
            async for message, _ in events:
                yield message
        finally:
            await events.aclose()

    async def converse(self, agent, prompts):
        answers = []

        class AfterTwoAnswers(SummarizationMiddleware):
            def _should_summarize(self, *args, **kwargs):
                return len(answers) == 2

        summarizer = AfterTwoAnswers(self.chat(), keep=("messages", 1))
        built = self.build(agent, [summarizer], checkpointer=InMemorySaver())
        for prompt in prompts:
            answers.append(final_text(await built.ainvoke(asking(prompt), config_of(agent))))
        return answers

    def approve(self, agent, prompt):
        review = HumanInTheLoopMiddleware({agent.tools[0].__name__: True})
        built = self.build(agent, [review], checkpointer=InMemorySaver())
        assert built.invoke(asking(prompt), config_of(agent))["__interrupt__"]
        decision = Command(resume={"decisions": [{"type": "approve"}]})
        return final_text(built.invoke(decision, config_of(agent)))

    async def structured(self, agent, prompt):
        state = await self.build(agent, response_format=ToolStrategy(Weather)).ainvoke(asking(prompt))
        return state["structured_response"].model_dump()

    def structured_reply(self, request, value):
        return Reply(tool_calls=[ToolCall("Weather", value)])

    async def steps(self, agent, prompt):
        def retrieve(state):
            return {"documents": Almanac().invoke(state["question"])}

        async def write(state):
            question = json.dumps([state["question"], state["documents"][0].page_content])
            reply = await self.chat().ainvoke([("system", agent.instructions), ("user", question)])
            return {"answer": str(reply.text)}

        graph = StateGraph(Research).add_sequence([retrieve, write]).add_edge(START, "retrieve")
        return (await graph.compile(name=agent.name).ainvoke({"question": prompt}))["answer"]

    async def off_wire(self, agent, prompt, answer):
        model = GenericFakeChatModel(messages=iter([answer]))
        return final_text(await self.build(agent, model=model).ainvoke(asking(prompt)))

    def with_own_hooks(self, agent, prompt):
        recorder = Recorder()
        self.build(agent).invoke(asking(prompt), {"callbacks": [recorder]})
        return recorder.seen
