"""The contract's app on DSPy's ReAct, with native tool calls."""

import os

import dspy
from dspy.utils import DummyLM
from dspy.utils.callback import BaseCallback

from examples.scripted_model import Reply, ToolCall
from tests.contract.app import App


def language_model(name, **options):
    options = {"cache": False, "num_retries": 0, "model_type": "chat"} | options
    return dspy.LM(f"openai/{name}", api_base=os.environ["OPENAI_BASE_URL"], **options)


def named(name, kind, *args, **kwargs):
    return type(name, (kind,), {})(*args, **kwargs)


class Passages(dspy.Retrieve):
    def forward(self, query):
        return dspy.Prediction(passages=["Oslo is in Norway."])


class Rag(dspy.Module):
    def __init__(self, instructions):
        self.retrieve = Passages()
        self.respond = dspy.Predict(dspy.Signature("context, question -> answer", instructions))

    def forward(self, question):
        return self.respond(context=self.retrieve(question).passages, question=question)


class DspyApp(App):
    def settings(self, **options):
        adapter = dspy.ChatAdapter(use_native_function_calling=True, use_json_adapter_fallback=False)
        return dspy.context(**{"lm": language_model(self.model), "adapter": adapter} | options)

    def build(self, agent, outputs="answer"):
        tools = list(agent.tools)
        if agent.helper:
            helper = self.build(agent.helper)

            def ask(task: str) -> str:
                return helper(question=task).answer

            tools.append(dspy.Tool(ask, name=agent.helper.name, desc=agent.helper.description))
        signature = dspy.Signature(f"question -> {outputs}", agent.instructions)
        return named(agent.name, dspy.ReAct, signature, tools)

    async def run(self, agent, prompt):
        if agent.helper:
            return await dspy.asyncify(self.run_sync)(agent, prompt)
        with self.settings():
            return (await self.build(agent).acall(question=prompt)).answer

    def run_sync(self, agent, prompt):
        with self.settings():
            return self.build(agent)(question=prompt).answer

    def run_in_batch(self, agent, prompt):
        with self.settings():
            examples = [dspy.Example(question=prompt).with_inputs("question")]
            return self.build(agent).batch(examples, disable_progress_bar=True)[0].answer

    def stream(self, agent, prompt):
        built = self.build(agent)

        async def program(question):
            with self.settings():
                return await built.acall(question=question)

        return dspy.streamify(program, async_streaming=False)(question=prompt)

    def converse(self, agent, prompts):
        built, history, answers = self.build(agent), None, []
        with self.settings():
            for prompt in prompts:
                prediction = built(question=prompt, history=history)
                history = prediction.history
                answers.append(prediction.answer)
        return answers

    def structured(self, agent, prompt):
        with self.settings():
            prediction = self.build(agent, "city, degrees: int")(question=prompt)
        return {"city": prediction.city, "degrees": prediction.degrees}

    def steps(self, agent, prompt):
        with self.settings():
            return Rag(agent.instructions)(question=prompt).answer

    def off_wire(self, agent, prompt, answer):
        with self.settings(lm=DummyLM([{"answer": answer}])):
            return named(agent.name, dspy.Predict, "question -> answer")(question=prompt).answer

    def with_own_hooks(self, agent, prompt):
        seen = []

        class Watcher(BaseCallback):
            def on_tool_start(self, call_id, instance, inputs):
                seen.append(instance.name)

        with self.settings(callbacks=[Watcher()]):
            self.build(agent)(question=prompt)
        return seen

    def answer_reply(self, request, text):
        if "submit" in request.tools:
            return self.structured_reply(request, {"answer": text})
        return Reply(f"[[ ## answer ## ]]\n{text}\n\n[[ ## completed ## ]]")

    def structured_reply(self, request, value):
        return Reply(tool_calls=[ToolCall("submit", value)])
