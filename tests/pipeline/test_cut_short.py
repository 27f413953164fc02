"""Work that was cut short does not read as whole."""

import httpx

from tests.support import Reply, ToolCall, Usage

ASK = [{"role": "user", "content": "Hi"}]
CRASH = """
import openai

openai.OpenAI().responses.create(model="gpt-5", input="Hi", tools=[{"type": "function", "name": "look"}])
raise ValueError
"""


def test_counts_from_a_stream_that_was_left_are_marked_partial(captured, model):
    model.script = [
        Reply("One two three.", usage=Usage(input=9, output=3), hang=True, hang_after=1),
        Reply("Hi"),
    ]
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": ASK}
    with httpx.stream("POST", f"{model.url}/v1/messages", json=body | {"stream": True}) as stream:
        next(line for line in stream.iter_lines() if "text_delta" in line)
    model.release()
    httpx.post(f"{model.url}/v1/messages", json=body)
    assert [span.attributes.get("turntrace.usage.partial") for span in captured.spans] == [True, None]


def test_a_loop_that_dies_in_its_tool_is_incomplete(launch, otlp, model):
    model.script = [Reply(tool_calls=[ToolCall("look")])]
    launch(CRASH, otlp, model, status=1)
    [run] = otlp.named("invoke_agent")
    assert run["turntrace.outcome"] == "incomplete"
