"""The contract's app on CrewAI."""

from functools import cached_property

import crewai
from crewai import LLM, BaseLLM, Crew, Task
from crewai.flow.flow import Flow, listen, start
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import tool
from pydantic import BaseModel

from examples.scripted_model import ToolCall
from tests.contract.app import App


class Weather(BaseModel):
    city: str
    degrees: int


class InProcessModel(BaseLLM):
    """It has no function calling, so it is asked to write its tool calls as text."""

    answers: list

    def call(self, messages, *args, **kwargs):
        return self.answers.pop(0)

    async def acall(self, messages, *args, **kwargs):
        return self.call(messages)

    def supports_function_calling(self):
        return False


def overflow_once(llm):
    """The next call fails as it does when the history is too long, upon which the SDK summarises it."""

    def overflow(*args, **kwargs):
        del vars(llm)["call"]
        raise ValueError("maximum context length exceeded")

    vars(llm)["call"] = overflow


class CrewAIApp(App):
    @cached_property
    def llm(self):
        """Shared, as its clients are slow to make."""
        return LLM(model=self.model, max_retries=0)

    def build(self, agent, **options):
        options = {"llm": self.llm, "max_retry_limit": 0} | options
        return crewai.Agent(
            role=agent.name,
            cache=False,  # Older releases repeat a tool's first result by default.
            goal=agent.description,
            backstory=agent.instructions,
            tools=[tool(function) for function in agent.tools],
            allow_delegation=agent.helper is not None,
            **options,
        )

    def crew(self, agent, prompt, task_options=(), **options):
        members = [self.build(each) for each in (agent, agent.helper) if each]
        task = Task(description=prompt, expected_output="An answer.", agent=members[0], **dict(task_options))
        return Crew(agents=members, tasks=[task], cache=False, **options)

    def run(self, agent, prompt):
        return self.crew(agent, prompt).kickoff().raw

    async def run_on_a_thread(self, agent, prompt):
        return (await self.crew(agent, "{question}").kickoff_async({"question": prompt})).raw

    async def run_async(self, agent, prompt):
        return (await self.crew(agent, prompt).akickoff()).raw

    def run_for_each(self, agent, prompt):
        return self.crew(agent, "{question}").kickoff_for_each([{"question": prompt}])[0].raw

    def run_alone(self, agent, prompt):
        return self.build(agent).kickoff(prompt).raw

    async def run_alone_in_a_loop(self, agent, prompt):
        messages = [{"role": "user", "content": prompt}]
        return (await self.build(agent).kickoff(messages)).raw, messages

    def stream(self, agent, prompt):
        crew = self.crew(agent, prompt, stream=True)
        crew.agents[0].llm = self.llm.model_copy()  # Streaming is switched on in the model, for good.
        yield from crew.kickoff()

    def converse(self, agent, prompts):
        """Only a crew delegates, and only a lone agent takes a history."""
        answers = [self.run(agent, prompts[0])]
        for turn in (1, 2):
            messages = []
            for prompt, answer in zip(prompts, answers, strict=False):
                messages += [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
            built = self.build(agent)
            if turn == 2:
                built.llm = LLM(model=self.model)  # Each summary is asked for in a new event loop.
                overflow_once(built.llm)
            answers.append(built.kickoff([*messages, {"role": "user", "content": prompts[turn]}]).raw)
        return answers

    def approve(self, agent, prompt):
        def allow(context):
            return True

        register_before_tool_call_hook(allow)
        try:
            return self.run(agent, prompt)
        finally:
            unregister_before_tool_call_hook(allow)

    def structured(self, agent, prompt):
        crew = self.crew(agent, prompt, {"output_pydantic": Weather})
        crew.agents[0].max_retry_limit = 1
        return crew.kickoff().pydantic.model_dump()

    def steps(self, agent, prompt):
        built = self.build(agent)

        class Report(Flow):
            _skip_auto_memory = True  # It is slow to load.

            @start()
            def prepare(self):
                return self.state["question"]

            @listen(prepare)
            def ask(self, question):
                return built.kickoff(question).raw

        return Report().kickoff({"question": prompt})

    def off_wire(self, agent, prompt, answer):
        return self.build(agent, llm=InProcessModel(model="local", answers=[answer])).kickoff(prompt).raw

    def with_own_hooks(self, agent, prompt):
        seen = []
        self.crew(agent, prompt, task_callback=lambda output: seen.append(output.raw)).kickoff()
        return seen

    def helper_call(self, request, helper, task):
        return ToolCall("delegate_work_to_coworker", {"task": task, "context": "", "coworker": helper.name})
