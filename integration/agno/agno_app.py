"""The contract's app on Agno."""

from contextlib import aclosing
from dataclasses import dataclass

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.base import Model
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.models.response import ModelResponse
from agno.session.summary import SessionSummary, SessionSummaryManager
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step, StepOutput, Workflow
from pydantic import BaseModel

from examples.scripted_model import ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


@dataclass
class InProcessModel(Model):
    """Gives `replies` in turn."""

    id: str = "in-process"
    replies: tuple = ()

    def invoke(self, **kwargs):
        reply, *self.replies = self.replies
        return reply

    async def ainvoke(self, **kwargs):
        return self.invoke()

    def invoke_stream(self, **kwargs):
        yield self.invoke()

    async def ainvoke_stream(self, **kwargs):
        yield self.invoke()

    def _parse_provider_response(self, response, **kwargs):
        return response

    _parse_provider_response_delta = _parse_provider_response


class AgnoApp(App):
    def build(self, agent, **options):
        options = {
            "name": agent.name,
            "model": OpenAIChat(self.model, max_retries=0),
            "instructions": agent.instructions,
            "tools": list(agent.tools),
            "session_id": agent.session,
            "user_id": agent.user,
        } | options
        if agent.helper:
            return Team(members=[self.build(agent.helper, id="helper")], **options)
        return Agent(**options)

    async def run(self, agent, prompt):
        return (await self.build(agent).arun(prompt)).content

    def run_sync(self, agent, prompt):
        return self.build(agent).run(prompt).content

    def stream_sync(self, agent, prompt):
        return [event.content for event in self.build(agent).run(prompt, stream=True) if event.content]

    async def run_with_messages(self, agent, prompt):
        return (await self.build(agent).arun([Message(role="user", content=prompt)])).content

    async def stream(self, agent, prompt):
        async with aclosing(self.build(agent).arun(prompt, stream=True, stream_events=True)) as events:
            async for event in events:
                yield event

    async def converse(self, agent, prompts):
        built = self.build(
            agent,
            db=InMemoryDb(),
            add_history_to_context=True,
            add_session_summary_to_context=True,
        )
        answers = []
        for turn, prompt in enumerate(prompts):
            # A summary stands in the system prompt, so only the last turn is given one.
            built.enable_session_summaries = turn == 1
            built.session_summary_manager = Summarizer(model=built.model) if turn == 1 else None
            answers.append((await built.arun(prompt)).content)
        return answers

    async def approve(self, agent, prompt):
        built = self.build(agent, tools=[tool(requires_confirmation=True)(agent.tools[0])], db=InMemoryDb())
        paused = await built.arun(prompt)
        paused.requirements[0].confirm()
        return (await built.acontinue_run(run_id=paused.run_id, requirements=paused.requirements)).content

    async def structured(self, agent, prompt):
        return (await self.build(agent, output_schema=Weather).arun(prompt)).content.model_dump()

    async def steps(self, agent, prompt):
        def prepare(step_input):
            return StepOutput(content=step_input.input)

        def find(query, num_documents=None, **kwargs):
            return [{"content": "It is summer."}]

        built = self.build(
            agent, knowledge_retriever=find, add_knowledge_to_context=True, search_knowledge=False
        )
        steps = [Step(name="prepare", executor=prepare), Step(name="answer", agent=built)]
        return (await Workflow(name="flow", steps=steps).arun(prompt)).content

    async def off_wire(self, agent, prompt, answer):
        model = InProcessModel(replies=[ModelResponse(role="assistant", content=answer)])
        return (await self.build(agent, model=model).arun(prompt)).content

    def with_own_hooks(self, agent, prompt):
        seen = []

        def around_tool(function_name, function_call, arguments):
            seen.append(function_name)
            return function_call(**arguments)

        def after_run(run_output):
            seen.append(run_output.content)

        self.build(agent, tool_hooks=[around_tool], post_hooks=[after_run]).run(prompt)
        return seen

    def helper_call(self, request, helper, task):
        return ToolCall("delegate_task_to_member", {"member_id": "helper", "task": task})


class Summarizer(SessionSummaryManager):
    """Takes the model's plain text for the summary."""

    def get_response_format(self, model):
        return None

    def _process_summary_response(self, summary_response, session_summary_model):
        return SessionSummary(summary=summary_response.content)
