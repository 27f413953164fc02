"""The own clients of providers that speak Chat Completions."""

import asyncio
from dataclasses import replace

import groq
import pytest
from cerebras.cloud import sdk as cerebras
from mistralai.client import Mistral

from tests.support.records import outcomes, tree
from tests.transports.checks import assert_whole, retries, the_call
from tests.transports.clients import result
from tests.transports.server import plain, refusal, streamed
from tests.wire.samples import CHAT

pytestmark = [
    pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"]),
    pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"]),
]
REQUEST = {"model": CHAT.request["model"], "messages": CHAT.request["messages"]}


def ask(create, stream):
    async def main():
        answer = await result(create(**REQUEST, stream=stream))
        if stream and hasattr(answer, "__aiter__"):
            assert [chunk async for chunk in answer]
        elif stream:
            assert list(answer)

    asyncio.run(main())


@pytest.mark.parametrize(
    "kinds",
    [(groq.Groq, groq.AsyncGroq), (cerebras.Cerebras, cerebras.AsyncCerebras)],
    ids=["groq", "cerebras"],
)
def test_a_call_and_its_retry_are_one_generation(server, captured, kinds, is_async, stream):
    options = {"warm_tcp_connection": False} if kinds[0] is cerebras.Cerebras else {}
    server.will(refusal(429), streamed(CHAT) if stream else plain(CHAT.body))
    ask(kinds[is_async](api_key="test", base_url=server.url, **options).chat.completions.create, stream)
    assert_whole(the_call(captured), CHAT, stream)
    assert retries(the_call(captured)) == ["429"]


def test_mistral(server, captured, is_async, stream):
    # Mistral sends a tool call whole, and the usage with the finish reason.
    (choice,) = CHAT.body["choices"]
    last = {"index": 0, "delta": choice["message"], "finish_reason": choice["finish_reason"]}
    events = [CHAT.events[0], CHAT.events[-1] | {"choices": [last]}]
    server.will(streamed(replace(CHAT, events=events)) if stream else plain(CHAT.body))
    chat = Mistral(api_key="test", server_url=server.url).chat
    ask(getattr(chat, ("stream" if stream else "complete") + ("_async" if is_async else "")), stream)
    assert_whole(the_call(captured), CHAT, stream)


def test_each_tool_that_groq_runs_has_one_span(server, captured, is_async, stream):
    began = {"index": 0, "type": "search", "arguments": '{"query": "sky"}'}
    ran = [began | {"output": "Blue."}, {"index": 1, "type": "mcp", "name": "lookup", "arguments": "{}"}]
    last = {"role": "assistant", "content": "It is blue.", "executed_tools": ran}
    events = [
        CHAT.events[0] | {"choices": [{"index": 0, "delta": {"executed_tools": [began]}}]},
        CHAT.events[-1] | {"choices": [{"index": 0, "delta": last, "finish_reason": "stop"}]},
    ]
    body = CHAT.body | {"choices": [{"index": 0, "message": last, "finish_reason": "stop"}]}
    server.will(streamed(replace(CHAT, events=events)) if stream else plain(body))
    client = (groq.Groq, groq.AsyncGroq)[is_async](api_key="test", base_url=server.url)
    ask(client.chat.completions.create, stream)
    tools = [span for span in captured.spans if span.attributes.get("gen_ai.tool.type") == "extension"]
    assert sorted(tree(captured.spans)[1:]) == ["  execute_tool lookup", "  execute_tool search"]
    assert sorted(outcomes(tools)) == ["ok", "unknown"]
