"""Responses over WebSocket, through openai and through the Agents SDK."""

import asyncio
import json
import threading

import agents
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.transports.checks import assert_whole, generations, outcome, the_call, tokens
from tests.transports.clients import client_for
from tests.wire.samples import RESPONSES

ASK = {"type": "response.create", **RESPONSES.request}


def answer(connection):
    """The request's input says how to answer it."""
    for request in map(json.loads, connection):
        lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
        events = {
            "stall": RESPONSES.events[:3],
            "hang up": RESPONSES.events[:3],
            "refuse": [{"type": "error", "error": {"code": "too_long", "message": "No."}}],
        }.get(str(request["input"]), RESPONSES.events)
        for event in events:
            connection.send(json.dumps(event | lane))
        if request["input"] == "hang up":
            return


@pytest.fixture
def options():
    with serve(answer, "127.0.0.1", 0) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        yield {"websocket_base_url": f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}/v1"}


def test_each_response_on_a_connection_is_a_generation(server, captured, options):
    with client_for(RESPONSES, server, **options).responses.connect() as connection:
        for text in ("Hi", "refuse", "Again"):
            connection.send(ASK | {"input": text})
            next(event for event in connection if event.type in ("response.completed", "error"))
    one, refused, two = generations(captured.spans)
    assert_whole(one, RESPONSES, streamed=True)
    assert_whole(two, RESPONSES, streamed=True)
    assert refused.attributes["error.type"] == "too_long"


def test_lanes_are_kept_apart_and_closing_cancels_what_is_open(server, captured, options):
    async def call():
        async with client_for(RESPONSES, server, True, **options).responses.connect() as connection:
            await connection.send(ASK | {"input": "stall", "stream_id": "slow"})
            await connection.send(ASK | {"stream_id": "quick"})
            while (await connection.recv()).type != "response.completed":
                pass

    asyncio.run(call())
    slow, quick = generations(captured.spans)
    assert (outcome(slow), tokens(slow)) == ("cancelled", None)
    assert_whole(quick, RESPONSES, streamed=True)


def test_a_connection_lost_midway_fails_the_call(server, captured, options):
    with client_for(RESPONSES, server, **options).responses.connect() as connection:
        connection.send(ASK | {"input": "hang up"})
        with pytest.raises(ConnectionClosed):
            for _ in range(4):
                connection.recv()
    assert outcome(the_call(captured)) == "error"


def test_the_agents_sdks_own_websocket_model(server, captured, options):
    async def call():
        model = agents.OpenAIResponsesWSModel("gpt-4o", client_for(RESPONSES, server, True, **options))
        settings = agents.ModelSettings()
        await model.get_response(None, "Hi", settings, [], None, [], agents.ModelTracing.DISABLED)
        await model.close()

    asyncio.run(call())
    assert_whole(the_call(captured), RESPONSES, streamed=True)
