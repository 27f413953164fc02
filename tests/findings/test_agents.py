"""Findings through real agent SDKs and hosts, as the destinations get them."""

import re

import pytest

import turntrace
from tests.pi.events import assistant, bare, feed, streamed, user
from tests.support import Reply, ToolCall
from turntrace.model import keys
from turntrace.pi.reducer import Reducer

APP = """
import itertools
import agents

clock = itertools.count()

@agents.function_tool
def lookup(city: str) -> str:
    "Look up the weather."
    return "zqresult"

@agents.function_tool
def idle() -> str:
    "Do nothing."

def instructions(context, agent):
    return f"It is zqclock{next(clock)}. " + " ".join(f"zqrule{n}" for n in range(2000))

agent = agents.Agent("weather", model="gpt-4.1", instructions=instructions, tools=[lookup, idle])
agents.Runner.run_sync(agent, "zqprompt")
"""


def test_findings_reach_every_destination_and_no_text_does(cache, model, launch, otlp, langfuse):
    replies = iter([*(Reply(tool_calls=[ToolCall("lookup", {"city": "zqcity"})]) for _ in range(4)), Reply()])
    cache.answer = lambda request: next(replies)
    env = {"TURNTRACE_KEEP_LOCAL": "true", "OTEL_METRICS_EXPORTER": "otlp"}
    launch(APP, model, otlp, langfuse, env=env)

    for backend in (otlp, langfuse):
        [root] = backend.roots
        assert list(root[keys.FINDINGS]) == ["cache_miss", "loop"]
        assert (root[keys.LEVEL], root[keys.STATUS_MESSAGE]) == ("WARNING", "cache_miss, loop")
        misses = [span for span in root.walk() if keys.CACHE_MISS in span]
        assert [(span[keys.CACHE_MISS], span[keys.CACHE_MISS_AT]) for span in misses] == [
            ("system_changed", "instructions")
        ] * 4
        cached = [usage.all_input // 128 * 128 for usage in model.usages[:-1]]
        assert [span[keys.CACHE_MISSED_TOKENS] for span in misses] == cached
        assert not any(keys.OFFERED_TOOLS in span for span in root.walk())
        assert not re.search(rb"zq[a-z]{3}", backend.raw)

    sums = {metric.name: metric.sum.data_points for metric in otlp.metrics}
    assert sorted(point.as_int for point in sums[keys.FINDINGS]) == [1, 4]
    [lost] = sums[keys.CACHE_MISS_COST]
    assert lost.as_double == pytest.approx(sum(cached) * (2 - 0.5) / 1e6)
    assert re.search(rb'\{"lookup":\d+,"idle":\d+\}', launch.stored())


def pi_session(*steps):
    """Each step is the tokens that a call read and wrote, with other fields, or a list of events."""
    events = [bare("session_start", id="s1", prompts=0), bare("before_agent_start"), bare("agent_start")]
    events.append(user("Go", 0))
    for step in steps:
        if isinstance(step, tuple):
            read, written, fields = step
            usage = {"input": 5, "output": 20, "cacheRead": read, "cacheWrite": written}
            fields = {"model": "claude-sonnet-4-5", "provider": "anthropic", "usage": usage} | fields
            step = streamed(assistant(len(events), **fields))
        events += step
    with turntrace.capture() as captured:
        feed(Reducer("pi", settles=True), [*events, bare("agent_end"), bare("agent_settled")])
    return captured.findings


COMPACTION = [bare("compaction_start", reason="threshold"), bare("compaction_end", result={"summary": "So"})]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(30_000, 500, {})], []),
        ([(0, 31_000, {})], [("unexplained", 30_000)]),
        ([(0, 31_000, {"model": "claude-opus-4-5"})], [("model_changed", 30_000)]),
        ([COMPACTION, (3000, 6000, {})], [("compacted", 6000)]),
        ([(3000, 6000, {})], []),  # It may be another branch of the session.
    ],
)
def test_a_host_whose_requests_are_not_seen(steps, expected):
    found = pi_session((0, 30_000, {}), *steps)
    assert [(each.cause, each.missed_tokens) for each in found] == expected
    assert all(each.cost > 0 for each in found)


def test_a_loop_in_pi_by_the_bridges_fingerprints():
    calls = [
        bare(f"tool_execution_{end}", toolCallId=str(number), toolName="bash", fingerprint=[7, 10])
        for number in range(4)
        for end in ("start", "end")
    ]
    assert [each.code for each in pi_session(calls)] == ["loop"]
