"""OpenAI Realtime over aiohttp's WebSocket, as voice frameworks open it."""

import asyncio

import aiohttp
import pytest

import turntrace
from tests.support.voice import response, scripted, session_created


@pytest.mark.parametrize(("events", "outcome"), [(response("r1"), "ok"), (response("r1")[:2], "error")])
def test_a_response_is_a_turn_and_fails_if_the_server_hangs_up(events, outcome):
    async def talk(url):
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
            await socket.send_json({"type": "response.create"})
            return len([message async for message in socket])

    script = [("response.create", [*events, "hang up"])]
    with turntrace.capture() as captured, scripted([session_created()], script) as port:
        assert asyncio.run(talk(f"ws://127.0.0.1:{port}/v1/realtime?model=gpt-realtime")) == len(events) + 1
    call, turn = captured.spans
    assert (call.name, call.parent_id) == ("chat gpt-realtime", turn.span_id)
    assert call.attributes["turntrace.outcome"] == turn.attributes["turntrace.outcome"] == outcome
