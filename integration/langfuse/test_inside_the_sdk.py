"""Our spans inside the `langfuse` package's: `@observe`, propagated attributes, prompts and experiments."""

import json

import pytest

from tests.support import Langfuse, Launcher, Reply, ScriptedModel, Usage

APP = """
import subprocess, sys
import openai, turntrace
from langfuse import Langfuse, observe, propagate_attributes
from turntrace.adapter import end, start
from turntrace.recording.activation import within
from turntrace.records import Run, Tool

langfuse, client = Langfuse(environment="canary"), openai.OpenAI()
TOOLS = [{"type": "function", "function": {"name": "look"}}]

def ask(name, **options):
    # The seed tells the calls apart.
    messages = [{"role": "user", "content": name}]
    client.chat.completions.create(model="gpt-4o-mini", messages=messages, seed=NAMES.index(name), **options)
    return "done"

prompt = langfuse.get_prompt("support")

@observe(name="handler")
def handler():
    ask("observed", tools=TOOLS)
    with propagate_attributes(environment="staging", version="v7", prompt=prompt, session_id="s"):
        ask("propagated")
        request = dict(model="gpt-4o-mini", messages=[], seed=NAMES.index("child"))
        child = f"import openai; openai.OpenAI().chat.completions.create(**{request})"
        run = start(Run(name="agent"))
        with within(run, run.context):
            with propagate_attributes(prompt={"name": "inner", "version": 2}):
                ask("inner")
            with within(tool := start(Tool(name="spawn")), run.context):
                subprocess.run([sys.executable, "-c", child], check=True)
            end(tool)
            turntrace.score("own", 1)
        end(run)
        with turntrace.context(prompt=("given", "5")):
            ask("given")
        with turntrace.context(prompt=langfuse.get_prompt("missing", fallback="Hi", max_retries=0)):
            ask("fallback")

handler()
with turntrace.context(prompt=prompt):
    ask("object")
ask("plain")

def task(*, item, **_):
    with propagate_attributes(prompt=prompt):
        return ask("experiment", tools=TOOLS)

langfuse.get_dataset("questions").run_experiment(name="trial", task=task, metadata={"arm": "b"})
langfuse.flush()
"""
NAMES = ["observed", "propagated", "inner", "child", "given", "fallback", "object", "plain", "experiment"]
TIMES = dict.fromkeys(("createdAt", "updatedAt"), "2027-01-01T00:00:00Z")
DATASET = {"id": "d1", "name": "questions", "projectId": "project-1", "metadata": {}, **TIMES}
ITEM = {"status": "ACTIVE", "datasetId": "d1", "datasetName": "questions", "input": "Why?", **TIMES}
PAGE = {"page": 1, "limit": 50, "totalItems": 2, "totalPages": 1}


class WithPromptsAndDatasets(Langfuse):
    def respond(self, request):
        prompt = {"name": "support", "version": 3, "type": "text", "prompt": "Hi", "config": {}}
        items = [
            ITEM | {"id": each, "mediaReferences": [], "expectedOutput": "So", "metadata": {"level": 1}}
            for each in ("i1", "i2")
        ]
        answers = {
            "/v2/prompts/support": (200, prompt | {"labels": [], "tags": []}),
            "/v2/prompts/missing": (404, {"message": "Not found"}),
            "/v2/datasets/questions": (200, DATASET),
            "/dataset-items": (200, {"data": items, "meta": PAGE}),
        }
        return answers.get(request.path.removeprefix("/api/public")) or super().respond(request)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    replies = [Reply("Fine.", usage=Usage(input=1000, output=100))] * (len(NAMES) + 1)
    with Launcher(tmp_path_factory.mktemp("sdk")) as launch, WithPromptsAndDatasets() as server:
        with ScriptedModel(replies) as model:
            launch(f"NAMES = {NAMES}\n{APP}", model, server, env={"TURNTRACE_KEEP_LOCAL": "true"})
        assert not server.violations
        listed = launch(["-m", "turntrace", "list", "--json"], how="untraced").stdout
        return server, json.loads(listed)


def calls(server, name):
    seed = NAMES.index(name)
    return [e for e in server.observations if e["metadata"]["attributes"].get("gen_ai.request.seed") == seed]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("observed", ("canary", None, None, None)),
        ("propagated", ("staging", "v7", "support", 3)),
        ("inner", ("staging", "v7", "inner", 2)),
        ("child", ("staging", "v7", "support", 3)),
        ("given", ("staging", "v7", "given", 5)),
        ("fallback", ("staging", "v7", None, None)),
        ("object", ("default", None, "support", 3)),
        ("plain", ("default", None, None, None)),
    ],
)
def test_a_call_has_the_environment_version_and_prompt_in_force(played, name, expected):
    [call] = calls(played[0], name)
    assert tuple(map(call.get, ("environment", "version", "promptName", "promptVersion"))) == expected


def test_under_observe_the_trace_keeps_its_root_and_name_and_is_whole_in_the_local_store(played):
    server, listed = played
    trace_id = calls(server, "observed")[0]["traceId"]
    members = [each for each in server.observations if each["traceId"] == trace_id]
    assert [each["name"] for each in members if each["isRootObservation"]] == ["handler"]
    assert {each["traceName"] for each in members} == {None}
    assert [(each["outcome"], each["calls"]) for each in listed if each["trace_id"] == trace_id] == [
        ("ok", 6)
    ]
    assert [each["environment"] for each in server.scores if each["name"] == "own"] == ["staging"]


def test_an_experiment_has_its_cost_and_scores_apart_from_production(played):
    server = played[0]
    made = calls(server, "experiment")
    assert sum(each["totalCost"] for each in made) == pytest.approx(2 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    assert {(each["environment"], each["promptName"]) for each in made} == {("sdk-experiment", "support")}
    for run in server.named("invoke_agent"):
        if run.trace_id in [each["traceId"] for each in made]:
            assert run.parent.name == "experiment-item-task"
            for span in run.walk():
                assert experiment_of(span) == experiment_of(run.parent) != {}
            scores = [each for each in server.scores if each["traceId"] == run.trace_id]
            assert {each["environment"] for each in scores} == {"sdk-experiment"}
    assert len({each["traceId"] for each in made}) == 2


def experiment_of(span):
    """What the SDK passes on. It keeps the expected output to its own spans."""
    found = {key: value for key, value in span.attributes.items() if key.startswith("langfuse.experiment.")}
    found.pop("langfuse.experiment.item.expected_output", None)
    return found
