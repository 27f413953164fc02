"""`turntrace query`, through the real API client of the `langfuse` package."""

import json
import os
from contextlib import closing

import pytest
from langfuse._client.resource_manager import LangfuseResourceManager
from msgspec.structs import replace

from tests.cli.conftest import cli  # noqa: F401
from tests.cli.stored import hex_id, span, store, trip
from tests.support import Langfuse
from turntrace.cli import query
from turntrace.destinations.delivery.client import Client
from turntrace.destinations.otlp import post
from turntrace.otlp.encoding import encode_spans
from turntrace.settings.load import load_settings

# ruff: noqa: F811

BUCKETS = {
    "input": 300,
    "input_cached_tokens": 1000,
    "input_cache_creation": 200,
    "output": 50,
    "output_reasoning_tokens": 40,
}


def send(*traces):
    settings = load_settings({})
    for spans in traces:
        data = encode_spans(spans, settings)
        with closing(Client(settings.destinations[0].traces)) as client:
            assert post(client, data).status == 200


@pytest.fixture
def traces(send_to, langfuse):
    send_to(langfuse)
    old, clean, new = (
        trip(age=7200, session="a"),
        [span("chat a-long-model-name", age=600)],
        trip(session="b"),
    )
    new[0].attributes["langfuse.observation.usage_details"] = json.dumps(BUCKETS)
    clean[0].attributes["user.id"] = "u"
    send(old, clean, new)
    return old, clean, new


def test_query_lists_by_session_user_time_and_error_across_pages(cli, traces, monkeypatch):
    monkeypatch.setattr(query, "MAX_PAGE_ITEMS", 2)
    old, clean, new = map(hex_id, traces)

    def listed(*options):
        return [each["trace_id"] for each in json.loads(cli("query", "--json", *options).out)]

    assert listed() == [new, clean, old]
    assert listed("--session", "a") == [old]
    assert listed("--user", "u") == [clean]
    assert listed("--errors") == [new, old]
    assert listed("--since", "1h") == listed("-n", "2") == [new, clean]
    assert new in cli("query").lines[1] and max(map(len, cli("query").lines)) <= 80
    assert not LangfuseResourceManager._instances


def test_query_gives_the_same_figures_as_the_local_store(cli, traces):
    store(traces[2])
    (local,), (remote,) = (json.loads(cli(name, "-n", "1", "--json").out) for name in ("list", "query"))
    # Langfuse keeps milliseconds, and has no field for the saving.
    assert remote == local | {"cache_saving": None, "duration": pytest.approx(4, abs=0.002)}
    assert [line for line in cli("query", hex_id(traces[2])).lines if "█" in line] == [
        line.replace("░", "█") for line in cli("show").lines if "█" in line
    ]


def test_query_draws_the_conversation_from_langfuses_chat_shape(cli, send_to, langfuse):
    send_to(langfuse)
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    asked = [{"role": "user", "content": "Hi \x1b[2J"}, {"role": "assistant", "tool_calls": [call]}]
    content = {
        "langfuse.observation.input": json.dumps(
            {"messages": [*asked, {"role": "tool", "content": "Seen."}]}
        ),
        "langfuse.observation.output": json.dumps({"role": "assistant", "content": "Bye."}),
    }
    chat = span("chat m")
    send([replace(chat, attributes=chat.attributes | content)])
    assert cli("query", "--show").lines[-4:] == [
        "user      Hi \\x1b[2J",
        "call      look {}",
        "result    Seen.",
        "assistant Bye.",
    ]


def test_query_explains_each_failure_in_one_line(cli, send_to, langfuse):
    assert "turntrace setup" in cli("query", status=1).err
    send_to(langfuse)
    assert "no trace with that id" in cli("query", "ab" * 16, status=1).err
    os.environ["LANGFUSE_SECRET_KEY"] = "not-the-key"
    assert "wrong key" in (said := cli("query", status=1).err) and said.count("\n") == 1
    with Langfuse(write_mode="legacy") as legacy:
        send_to(legacy)
        assert "no trace in Langfuse matches" in cli("query").err
        send([span("chat m")])
        assert "needs Langfuse 4" in cli("query", status=1).err


def test_query_counts_a_resent_span_once_and_shows_the_traces_name(cli, send_to, langfuse):
    send_to(langfuse)
    spans = trip()
    for each in spans:
        each.attributes["langfuse.trace.name"] = "[red]checkout"
    send(spans)
    once = json.loads(cli("query", "--json").out)
    send(spans)
    assert len(langfuse.spans) == 2 * len(spans) and json.loads(cli("query", "--json").out) == once
    assert once[0]["name"] == cli("query", hex_id(spans)).lines[0] == "[red]checkout"


def test_query_prints_a_call_without_usage_as_unknown(cli, send_to, langfuse):
    send_to(langfuse)
    call = {"langfuse.observation.type": "generation", "gen_ai.request.model": "m"}
    content = {
        "langfuse.observation.input": "Hello there",
        "langfuse.observation.usage_details": '{"total":0}',
    }
    send([replace(span("chat m"), attributes=call | content)])
    [listed] = json.loads(cli("query", "--json").out)
    assert (listed["input_tokens"], listed["cost"], listed["unknown_usage_calls"]) == (None, None, 1)
