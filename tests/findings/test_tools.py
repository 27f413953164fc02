import dataclasses
import itertools
import json

import httpx
import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import turntrace
from tests.findings.simulated_cache import prose
from tests.support import Reply, ToolCall
from tests.support.records import inside
from turntrace.findings.tools import ToolHistory
from turntrace.model import keys
from turntrace.model.findings import findings_on
from turntrace.model.fingerprint import fingerprint
from turntrace.records import Run, Tool


class Page(pydantic.BaseModel):
    text: str


def play(calls):
    """Runs `(name, arguments, result)` triples, and gives the number and code of each finding."""
    with turntrace.capture() as captured, inside(Run(name="agent")):
        for name, arguments, result in calls:
            with inside(Tool(name=name, input=arguments, declared=True)) as tool:
                tool.output = result
                if result == "failed":
                    tool.fail("tool_error")
    root, *tools = captured.spans
    found = [(number, each.code) for number, span in enumerate(tools, 1) for each in findings_on(span)]
    assert root.attributes.get(keys.FINDINGS, []) == sorted({code for _, code in found})
    assert root.attributes.get(keys.LEVEL) == ("WARNING" if found else None)
    return found


@pytest.mark.parametrize("length", range(1, 7))
def test_a_cycle_of_up_to_five_is_reported_once_as_it_comes_a_fourth_time(length):
    cycle = [("read", {"page": page}, Page(text="same")) for page in range(length)]
    assert play(cycle * 7) == ([(4 * length, "loop")] if length <= 5 else [])


@pytest.mark.parametrize(
    "calls",
    [
        [("status", {}, f"{percent}%") for percent in range(9)],
        [call for percent in range(9) for call in (("sleep", {}, "ok"), ("status", {}, percent))],
        [("save", {"row": row}, "ok") for row in range(9)],
        [call for edit in range(9) for call in (("edit", edit, "ok"), ("test", {}, "passed"))],
        [("read", {}, [*range(500), last]) for last in range(9)],
        [("open", {}, object()) for _ in range(9)],
        [("scroll", {}, None)] * 9,
    ],
)
def test_work_that_may_be_making_progress_is_no_loop(calls):
    assert play(calls) == []


def test_a_fingerprint_runs_none_of_the_apps_code_and_ends_on_a_cycle():
    @dataclasses.dataclass
    class Row:
        name: str

        def __getattribute__(self, name):
            raise AssertionError(name)

    cycle = []
    cycle += [cycle, cycle]
    assert fingerprint(Row("a")) == fingerprint(Row("a")) != fingerprint(Row("b"))
    assert fingerprint(cycle) is None


json_values = st.recursive(
    st.none() | st.integers(-2, 2) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner, max_size=2),
    max_leaves=4,
)


@given(json_values, json_values)
def test_fingerprints_agree_when_values_do(one, other):
    assert fingerprint(one) == fingerprint(json.loads(json.dumps(one)))
    assert (fingerprint(one) == fingerprint(other)) == (json.dumps(one) == json.dumps(other))


def test_three_failures_in_a_row_of_one_tool():
    results = ["failed", "failed", "ok", "failed", "failed", "failed", "failed"]
    calls = [call for n, result in enumerate(results) for call in (("get", n, result), ("think", n, "ok"))]
    assert play(calls) == [(11, "failing_tool")]


@given(st.lists(st.integers(0, 2), max_size=40))
def test_a_loop_is_first_reported_where_the_calls_first_repeat_four_times(values):
    history, reported = ToolHistory(), []
    for value in values:
        tool = Tool(name="t", input_print=fingerprint(value), output_print=fingerprint("same"))
        reported.append(history.add(tool, "t", {}) == ["loop"])
    repeats = [
        any(values[:end][-4 * size :] == values[:end][-size:] * 4 for size in range(1, 6))
        for end in range(1, len(values) + 1)
    ]
    assert (True in reported) == (True in repeats)
    assert True not in repeats or reported.index(True) == repeats.index(True)


def chat_loop(run_tool):
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("ls", "cat")]
    messages = [{"role": "user", "content": "Go"}]
    with openai.OpenAI() as client:
        while True:
            reply = client.chat.completions.create(model="gpt-4.1", messages=messages, tools=tools)
            message = reply.choices[0].message
            if not message.tool_calls:
                return
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                messages.append(
                    {"role": "tool", "tool_call_id": call.id, "content": run_tool(call.function.name)}
                )


def stored_loop(run_tool):
    options = {"model": "gpt-4.1", "tools": [{"type": "function", "name": "ls", "parameters": {}}]}
    with openai.OpenAI() as client:
        reply = client.responses.create(input="Go", **options)
        while calls := [item for item in reply.output if item.type == "function_call"]:
            results = [
                {"type": "function_call_output", "call_id": call.call_id, "output": run_tool(call.name)}
                for call in calls
            ]
            reply = client.responses.create(input=results, previous_response_id=reply.id, **options)


@pytest.mark.parametrize("loop", [chat_loop, stored_loop])
@pytest.mark.parametrize("changing", [None, "arguments", "result"])
def test_a_hand_written_loop(loop, changing, model, captured):
    paths = range(5) if changing == "arguments" else [0] * 5
    model.script = [*(Reply(tool_calls=[ToolCall("ls", {"path": path})]) for path in paths), "Done."]
    results = itertools.count() if changing == "result" else itertools.repeat(0)
    loop(lambda name: str(next(results)))
    assert [(each.code, each.tool) for each in captured.findings] == ([] if changing else [("loop", "ls")])


@pytest.mark.parametrize(
    ("tokens", "before", "found"), [(12_000, 0, True), (9000, 0, False), (12_000, 2, False)]
)
def test_a_large_result_names_the_largest_tool(tokens, before, found, cache, captured):
    asks = [[ToolCall("ls", {"n": n})] for n in range(before)] + [[ToolCall("ls"), ToolCall("cat")], []]
    replies = iter(Reply("Done.", tool_calls=calls) for calls in asks)
    cache.answer = lambda request: next(replies)
    sizes = iter([8000] * before + [100, tokens])
    chat_loop(lambda name: prose(name, next(sizes)))
    assert [(each.code, each.tool) for each in captured.findings] == [("large_result", "cat")] * found


def chat(reason, **message):
    return "/v1/chat/completions", {"choices": [{"finish_reason": reason, "message": message}]}


def gemini(**reply):
    return "/v1beta/models/m:generateContent", reply


@pytest.mark.parametrize(
    ("exchange", "limit", "code"),
    [
        (chat("length"), 50, "truncated"),
        (chat("length"), 1, None),
        (chat("stop", content="No refusal."), 50, None),
        (chat("token_limit"), 50, "truncated"),
        (chat("content_filter"), 50, "refused"),
        (chat("sensitive"), 50, "refused"),
        (chat("insufficient_system_resource"), 50, None),
        (chat("stop", refusal="No."), 50, "refused"),
        (("/v1/messages", {"id": "m", "stop_reason": "max_tokens"}), 50, "truncated"),
        (("/v1/messages", {"id": "m", "stop_reason": "refusal"}), 50, "refused"),
        (
            ("/v1/responses", {"id": "r", "incomplete_details": {"reason": "max_output_tokens"}}),
            50,
            "truncated",
        ),
        (gemini(candidates=[{"finishReason": "MAX_TOKENS"}]), 50, "truncated"),
        (gemini(promptFeedback={"blockReason": "PROHIBITED_CONTENT"}), 50, "refused"),
    ],
)
def test_an_answer_that_was_stopped(exchange, limit, code, model, captured):
    path, body = exchange
    model.script = [Reply(body=json.dumps(body).encode())]
    turns = [{"role": "user", "content": "Hi"}]
    request = {"model": "m", "max_tokens": limit, "messages": turns, "input": turns, "contents": turns}
    httpx.post(model.url + path, json=request, verify=False)
    assert [each.code for each in captured.findings] == ([code] if code else [])
