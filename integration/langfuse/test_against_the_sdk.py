"""What we send, beside what the `langfuse` package sends and declares."""

import inspect
import json
from dataclasses import replace
from datetime import datetime

import pytest
from langfuse import LangfuseOtelSpanAttributes
from langfuse.api import LangfuseAPI
from langfuse.api.scores.types.create_score_request import CreateScoreRequest

from tests.support import Langfuse, Launcher, Reply, ScriptedModel, Usage
from tests.support.observations import observation

CALL = """
import base64
image = base64.b64encode(b"\\x89PNG\\r\\n\\x1a\\n" + bytes(range(256))).decode()
content = [
    {"type": "text", "text": "What is this?"},
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}},
]
messages = [{"role": "user", "content": content}]
options = {"temperature": 0.5, "stream": True, "stream_options": {"include_usage": True}}
labels = {"session_id": "session-1", "user_id": "user-1", "tags": ["a", "b"], "metadata": {"team": "x"}}
scores = {"length": 0.25, "correct": True, "mood": "calm"}
def call():
    list(OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages, **options))
"""
OURS = f"""
import turntrace
from openai import OpenAI
{CALL}
with turntrace.context(name="ask", **labels):
    call()
for name, value in scores.items():
    turntrace.score(name, value, comment="why", trace_id="ab" * 16)
"""
THEIRS = f"""
from langfuse import get_client, propagate_attributes
from langfuse.openai import OpenAI
{CALL}
with propagate_attributes(trace_name="ask", **labels):
    call()
for (name, value), kind in zip(scores.items(), ("NUMERIC", "BOOLEAN", "CATEGORICAL")):
    get_client().create_score(name=name, value=value, data_type=kind, comment="why", trace_id="ab" * 16)
get_client().flush()
"""
USAGE = "langfuse.observation.usage_details"
ENV = {
    "LANGFUSE_TRACING_ENVIRONMENT": "staging",
    "LANGFUSE_RELEASE": "r1",
    "TURNTRACE_PRIVACY": "full-debug",
    "TURNTRACE_CAPTURE_MEDIA": "true",
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Ours and theirs, each after the same streamed call with an image, and three scores."""
    reply = Reply("A picture.", usage=Usage(input=400, cache_read=600, output=100))
    with Launcher(tmp_path_factory.mktemp("both")) as launch, Langfuse() as ours, Langfuse() as theirs:
        for program, server, how in ((OURS, ours, "enabled"), (THEIRS, theirs, "untraced")):
            with ScriptedModel([reply]) as model:
                launch(program, model, server, how=how, env=ENV)
        assert not ours.violations
        return ours, theirs


def generation(server):
    """As Langfuse reads it, apart from its usage, which the package leaves in the provider's form."""
    [span] = [each for each in server.spans if each.type == "generation"]
    return observation(replace(span, attributes=span.attributes | {USAGE: "{}"}))


def writes(server):
    return {(each.method, each.path): each for each in server.requests if each.method != "GET"}


def test_the_same_routes_get_the_same_headers(servers):
    ours, theirs = map(writes, servers)
    assert ours.keys() == theirs.keys()
    for route in ours:
        for name in ("authorization", "content-type", "x-amz-checksum-sha256", "x-ms-blob-type"):
            assert ours[route].headers.get(name) == theirs[route].headers.get(name), (route, name)


def test_a_generation_reads_the_same(servers):
    ours, theirs = map(generation, servers)
    for field in ("model", "sessionId", "userId", "traceName", "tags", "environment", "release", "level"):
        assert ours[field] == theirs[field], field
    assert ours["metadata"]["team"] == json.loads(theirs["metadata"]["team"])
    assert all(datetime.fromisoformat(each["completionStartTime"]).tzinfo for each in (ours, theirs))


def test_usage_is_what_langfuse_makes_of_the_providers_own_counts(servers):
    ours, theirs = (
        next(span for span in server.spans if span.type == "generation").json(USAGE) for server in servers
    )
    cached = theirs["prompt_tokens_details"]["cached_tokens"]
    assert cached == ours["input_cached_tokens"] == 600
    assert (ours["input"], ours["output"]) == (theirs["prompt_tokens"] - cached, theirs["completion_tokens"])


def test_the_prompt_and_its_image_are_the_same(servers):
    ours, theirs = (json.loads(generation(server)["input"]) for server in servers)
    # The last part of a reference only tells where the SDK found the bytes.
    assert ours == json.loads(json.dumps(theirs).replace("source=base64_data_uri", "source=bytes"))
    assert servers[0].media.keys() == servers[1].media.keys() != set()
    for server in servers:
        [media] = server.media.values()
        assert (media["field"], media["contentType"], len(media["bytes"])) == ("input", "image/png", 264)
        assert media["observationId"] == generation(server)["id"]


def test_scores_are_the_same_but_for_their_ids_and_times(servers):
    ours, theirs = (
        {each["name"]: each | {"id": "", "timestamp": ""} for each in server.scores if each.get("comment")}
        for server in servers
    )
    assert ours == theirs and len(ours) == 3


def test_every_key_that_we_send_is_one_that_the_package_declares(servers):
    declared = {value for name, value in vars(LangfuseOtelSpanAttributes).items() if name.isupper()}
    sent = {key for span in servers[0].spans for key in span.attributes if key.startswith("langfuse.")}
    assert {"".join(key.partition(".metadata")[:2]) for key in sent} <= declared

    def snake(body):
        return {"".join(f"_{c.lower()}" if c.isupper() else c for c in key) for key in body}

    for score in servers[0].scores:
        assert snake(score) <= CreateScoreRequest.model_fields.keys()
    media = LangfuseAPI(base_url=servers[0].url).media
    for (method, path), request in writes(servers[0]).items():
        if "/media" in path:
            parameters = inspect.signature(
                media.patch if method == "PATCH" else media.get_upload_url
            ).parameters
            assert {key.replace("256_hash", "256hash") for key in snake(request.json)} <= parameters.keys()
