"""The contract's app on smolagents' ToolCallingAgent."""

from contextlib import suppress

import smolagents
from smolagents import ChatMessage, OpenAIModel, ToolCallingAgent, tool

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App


class InProcessModel(smolagents.Model):
    def __init__(self, *answers, usage=None):
        super().__init__(model_id="local")
        self.answers, self.usage = list(answers), usage

    def generate(self, messages, **options):
        return ChatMessage("assistant", self.answers.pop(0), token_usage=self.usage)

    def generate_stream(self, messages, **options):
        yield smolagents.ChatMessageStreamDelta(self.answers.pop(0), token_usage=self.usage)


def has_degrees(answer, memory, agent):
    return isinstance(answer["degrees"], int)


class SmolagentsApp(App):
    def build(self, agent, model=None, **options):
        return ToolCallingAgent(
            tools=[tool(function) for function in agent.tools],
            model=model or OpenAIModel(self.model, client_kwargs={"max_retries": 0}),
            name=agent.name,
            description=agent.description,
            instructions=agent.instructions,
            managed_agents=[self.build(agent.helper)] if agent.helper else None,
            verbosity_level=-1,
            **options,
        )

    def run(self, agent, prompt):
        return self.build(agent).run(prompt)

    def run_for_full_result(self, agent, prompt):
        return self.build(agent).run(prompt, return_full_result=True).output

    def run_as_function(self, agent, prompt):
        return self.build(agent)(prompt)

    def stream(self, agent, prompt):
        events = self.build(agent, stream_outputs=True).run(prompt, stream=True)
        with suppress(RuntimeError):  # The SDK's generator yields once more as it is closed.
            yield from events

    def converse(self, agent, prompts):
        built = self.build(agent)
        return [built.run(prompt, reset=False) for prompt in prompts]

    def structured(self, agent, prompt):
        return self.build(agent, final_answer_checks=[has_degrees]).run(prompt)

    def off_wire(self, agent, prompt, answer):
        model = InProcessModel(f'{{"name": "final_answer", "arguments": {{"answer": "{answer}"}}}}')
        return self.build(agent, model).run(prompt)

    def with_own_hooks(self, agent, prompt):
        seen = []
        self.build(agent, step_callbacks=[lambda step: seen.append(step.step_number)]).run(prompt)
        return seen

    def answer_reply(self, request, text):
        return Reply(tool_calls=[ToolCall("final_answer", {"answer": text})])

    structured_reply = answer_reply
