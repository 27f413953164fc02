"""What DSPy has beyond the contract, in every supported version."""

import asyncio
import json

import cloudpickle
import dspy
import pytest

import turntrace
from integration.dspy.dspy_app import Passages, Rag, language_model
from integration.in_process import roots_in
from tests.contract.scenarios import broken, lookup
from tests.support import Reply, outline

CHAT = "chat gpt-4o-mini"


@pytest.fixture(autouse=True)
def _language_model(tracing):
    with dspy.context(lm=language_model("gpt-4o-mini"), adapter=dspy.ChatAdapter()):
        yield


def fields(**values):
    written = (f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in values.items())
    return Reply("".join(written) + "[[ ## completed ## ]]")


def written_react(tool, city):
    """The replies by which a model calls `tool` in text and answers, for ReAct old and new."""

    def step(name, **arguments):
        calls = json.dumps({"tool_calls": [{"name": name, "args": arguments}]})
        old = {"next_tool_name": name, "next_tool_args": json.dumps(arguments)}
        return fields(next_thought="Hmm.", **({"tool_calls": calls} if is_new else old))

    is_new = "submit" in dspy.ReAct("question -> answer", []).tools
    ending = (
        [step("submit", answer="Fine.")]
        if is_new
        else [step("finish"), fields(reasoning="So.", answer="Fine.")]
    )
    return [step(tool, city=city), *ending]


class Program(dspy.Module):
    def __init__(self):
        self.classify = dspy.ChainOfThought("question -> topic")
        self.rag = Rag("Answer.")

    def forward(self, question):
        return dspy.Prediction(topic=self.classify(question=question).topic, answer=self.rag(question).answer)


def test_a_program_is_one_run_whose_modules_are_steps(model, otlp):
    model.script = [fields(reasoning="So.", plan="So.", topic="weather"), fields(answer="Sunny.")]
    assert Program()("Weather?").answer == "Sunny."
    (root,) = roots_in(otlp)
    assert outline(root) == [
        *("invoke_agent Program", "  classify", f"    {CHAT}"),
        *("  rag", "    Passages", "    respond", f"      {CHAT}"),
    ]
    assert (root["input.value"], root["output.value"]) == ("Weather?", "Sunny.")


def test_the_fallback_to_json_stays_in_the_run(model, otlp):
    model.script = [Reply("No fields here."), Reply('{"answer": "Sunny."}')]
    assert dspy.Predict("question -> answer")(question="Weather?").answer == "Sunny."
    (root,) = roots_in(otlp)
    assert outline(root) == ["invoke_agent Predict", f"  {CHAT}", f"  {CHAT}"]
    assert root.outcome == "ok"


def test_the_attempts_of_best_of_n_stay_in_the_run(model, otlp):
    model.script = [fields(answer="Bad."), fields(answer="Good.")]
    best = dspy.BestOfN(dspy.Predict("question -> answer"), 3, lambda _, got: got.answer == "Good.", 1)
    best(question="Weather?")
    (root,) = roots_in(otlp)
    assert outline(root) == ["invoke_agent BestOfN", f"  {CHAT}", f"  {CHAT}"]
    assert root["output.value"] == "Good."


def test_each_example_of_a_batch_is_a_trace(model, otlp):
    model.script = [fields(answer="Sunny.")] * 3
    examples = [dspy.Example(question=text).with_inputs("question") for text in "abc"]
    with turntrace.context(user_id="ada"):
        dspy.Predict("question -> answer").batch(examples, num_threads=3, disable_progress_bar=True)
    roots = roots_in(otlp)
    assert sorted(root["input.value"] for root in roots) == ["a", "b", "c"]
    assert {(len(root.children), root["user.id"]) for root in roots} == {(1, "ada")}


def test_a_tool_that_is_called_in_text_is_under_the_run_and_its_traceback_is_unchanged(model, otlp):
    model.script = written_react("broken", "Oslo")
    assert dspy.ReAct("question -> answer", [broken])(question="Weather?").answer == "Fine."
    (root,) = roots_in(otlp)
    (tool,) = [span for span in root.walk() if span.type == "tool"]
    assert (tool.name, tool["error.type"], tool.parent) == ("execute_tool broken", "ConnectionError", root)
    assert root["output.value"] == "Fine."
    assert "The station is down" in model.requests[1].text
    assert "following.py" not in model.requests[1].text


@pytest.mark.parametrize("privacy", ["prompts-only", "conversations"])
def test_passages_and_written_tool_calls_stay_out_of_narrower_presets(model, otlp, privacy):
    class Leaky(dspy.Module):
        def forward(self, question):
            return dspy.Prediction(found=Passages()(question).passages)

    model.script = [*written_react("lookup", "zqcity"), fields(answer="Sunny."), fields(answer="Sunny.")]
    with turntrace.context(privacy=privacy):
        dspy.ReAct("question -> answer", [lookup])(question="zqprompt")
        Rag("Answer.")(question="zqprompt")
        dspy.Predict("context, question -> answer")(context="In Norway.", question="zqprompt")
        Leaky()(question="zqprompt")
    assert [root["input.value"] for root in roots_in(otlp)] == ["zqprompt"] * 4
    assert b"zqcity" not in otlp.raw and b"Norway" not in otlp.raw


def test_tool_calls_that_a_module_returns_are_no_answer(model, otlp):
    class Choose(dspy.Signature):
        question: str = dspy.InputField()
        chosen: dspy.ToolCalls = dspy.OutputField()

    calls = {"tool_calls": [{"name": "lookup", "args": {"city": "zqcity"}}]}
    model.script = [fields(chosen=json.dumps(calls))]
    with turntrace.context(privacy="conversations"):
        assert dspy.Predict(Choose)(question="Weather?").chosen.tool_calls
    assert roots_in(otlp) and b"zqcity" not in otlp.raw


def test_the_embedding_of_a_query_is_under_its_search(model, otlp):
    embed = dspy.Predict("text -> answer")

    def embedder(texts):
        if texts == ["Weather?"]:
            with dspy.context(lm=lm, adapter=dspy.ChatAdapter()):
                embed(text=texts[0])
        return [[1.0, float(len(text))] for text in texts]

    lm, rag = dspy.settings.lm, Rag("Answer.")
    rag.retrieve = dspy.retrievers.Embeddings(["Sun.", "Rain."], dspy.Embedder(embedder, caching=False), k=1)
    model.script = [fields(answer="Done.")] * 2
    rag(question="Weather?")
    (root,) = roots_in(otlp)
    assert outline(root)[:4] == [
        "invoke_agent Rag",
        "  Embeddings",
        "    invoke_agent Predict",
        f"      {CHAT}",
    ]


@pytest.mark.parametrize("method", ["__call__", "forward", "acall", "aforward"])
def test_a_program_is_one_run_however_it_is_called(model, otlp, method):
    class Twice(dspy.Module):
        def __init__(self):
            self.ask = dspy.Predict("question -> answer")

        def forward(self, question):
            return self.ask.forward(question=self.ask(question=question).answer)

        async def aforward(self, question):
            return await self.ask.aforward(question=(await self.ask.acall(question=question)).answer)

    model.script = [fields(answer="Where?"), fields(answer="Sunny.")]
    if asyncio.iscoroutine(result := getattr(Twice().deepcopy(), method)("Weather?")):
        asyncio.run(result)
    (root,) = roots_in(otlp)
    assert outline(root) == ["invoke_agent Twice", *("  ask", f"    {CHAT}") * 2]
    assert (root["input.value"], root["output.value"]) == ("Weather?", "Sunny.")


def test_the_forward_of_a_built_in_module_is_one_run_with_its_tools(model, otlp):
    model.script = written_react("lookup", "Oslo")
    dspy.ReAct("question -> answer", [lookup]).forward(question="Weather?")
    (root,) = roots_in(otlp)
    assert root.name == "invoke_agent ReAct" and "  execute_tool lookup" in outline(root)


def test_a_saved_program_names_nothing_of_ours_and_runs_when_loaded(model, otlp):
    class Asking(dspy.Module):
        def forward(self, question):
            return dspy.Predict("question -> answer")(question=question)

    saved = cloudpickle.dumps(Asking())
    assert b"turntrace.patching" not in saved and b"wrapt" not in saved
    model.script = [fields(answer="Sunny.")]
    assert cloudpickle.loads(saved)("Weather?").answer == "Sunny."
    assert [root.name for root in roots_in(otlp)] == ["invoke_agent Asking"]
