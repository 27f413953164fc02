"""The contract's app on Microsoft Agent Framework."""

import gc

import agent_framework as af
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffBuilder
from pydantic import BaseModel

from examples.scripted_model import ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InProcessClient(af.BaseChatClient):
    def __init__(self, answer, usage=None):
        super().__init__()
        self.answer, self.usage = answer, usage

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        async def whole():
            return af.ChatResponse(
                messages=[af.Message("assistant", [self.answer])], usage_details=self.usage
            )

        async def pieces():
            contents = [af.Content.from_text(self.answer), af.Content.from_usage(self.usage or {})]
            yield af.ChatResponseUpdate(role="assistant", contents=contents)

        return self._build_response_stream(pieces()) if stream else whole()


def session_of(agent):
    return agent.session and af.AgentSession(session_id=agent.session)


def has_answered(conversation):
    return bool(conversation and conversation[-1].role == "assistant" and conversation[-1].text)


class AgentFrameworkApp(App):
    def client(self):
        return OpenAIChatCompletionClient(
            self.model, function_invocation_configuration={"include_detailed_errors": True}
        )

    def build(self, agent, client=None, approval="never_require", **options):
        tools = [af.tool(tool, approval_mode=approval) for tool in agent.tools]
        if agent.helper:
            tools.append(self.build(agent.helper).as_tool())
        return af.Agent(
            client or self.client(),
            agent.instructions,
            id=agent.name,
            name=agent.name,
            description=agent.description,
            tools=tools,
            **options,
        )

    def team(self, agent, **options):
        first, second = (
            self.build(each, require_per_service_call_history_persistence=True)
            for each in (agent, agent.successor)
        )
        builder = HandoffBuilder(name=agent.name, participants=[first, second], **options)
        return builder.with_start_agent(first).build()

    async def run(self, agent, prompt):
        if agent.successor:
            return (
                (await self.team(agent, termination_condition=has_answered).run(prompt))
                .get_outputs()[-1]
                .text
            )
        return (await self.build(agent).run(prompt, session=session_of(agent))).text

    async def run_with_messages(self, agent, prompt):
        return (await self.build(agent).run([af.Message("user", [prompt])])).text

    async def run_to_the_final_response(self, agent, prompt):
        stream = await self.build(agent).run(prompt, stream=True)
        return type(stream).__name__, (await stream.get_final_response()).text

    async def run_raw(self, agent, prompt):
        raw = af.RawAgent(self.client(), agent.instructions, name=agent.name, tools=agent.tools)
        return (await raw.run(prompt)).text

    async def stream(self, agent, prompt):
        updates = self.build(agent).run(prompt, stream=True)
        try:
            async for update in updates:
                yield update
        finally:
            if hasattr(updates, "close"):
                await updates.close()
            else:  # In older releases a stream is stopped only by being collected.
                del updates
                gc.collect()

    async def converse(self, agent, prompts):
        built, session, answers = self.build(agent), session_of(agent), []
        summarize = af.SummarizationStrategy(client=self.client(), target_count=1, threshold=0)
        for prompt in prompts:
            strategy = summarize if len(answers) == 2 else None
            answers.append((await built.run(prompt, session=session, compaction_strategy=strategy)).text)
        return answers

    async def approve(self, agent, prompt):
        built, session = self.build(agent, approval="always_require"), session_of(agent)
        (asked,) = (await built.run(prompt, session=session)).user_input_requests
        decision = af.Message("user", [asked.to_function_approval_response(True)])
        return (await built.run(decision, session=session)).text

    async def structured(self, agent, prompt):
        return (await self.build(agent).run(prompt, options={"response_format": Weather})).value.model_dump()

    def graph(self, agent):
        @af.executor(id="prepare")
        async def prepare(text: str, context: af.WorkflowContext[str]):
            await context.send_message(text.strip())

        builder = af.WorkflowBuilder(name="graph", start_executor=prepare, output_from="all")
        return builder.add_edge(prepare, self.build(agent)).build()

    async def steps(self, agent, prompt):
        return (await self.graph(agent).run(prompt)).get_outputs()[-1].text

    async def off_wire(self, agent, prompt, answer):
        return (await self.build(agent, InProcessClient(answer)).run(prompt)).text

    async def with_own_hooks(self, agent, prompt):
        seen = []

        @af.function_middleware
        async def record(context, call_next):
            await call_next()
            seen.append(context.function.name)

        await self.build(agent, middleware=[record]).run(prompt)
        return seen

    def handoff_call(self, request, successor):
        return ToolCall(f"handoff_to_{successor.name}")
