"""Gemini's Interactions through google-genai."""

from google import genai

from tests.transports.checks import assert_whole, generations, tokens
from tests.transports.server import plain, streamed
from tests.wire.samples import INTERACTIONS


def client_for(server):
    return genai.Client(api_key="test", http_options={"base_url": server.url})


def test_plain_and_streamed(server, captured):
    server.will(plain(INTERACTIONS.body), streamed(INTERACTIONS))
    client = client_for(server)
    assert client.interactions.create(**INTERACTIONS.request).id == "reply-1"
    assert len(list(client.interactions.create(**INTERACTIONS.request, stream=True))) == len(
        INTERACTIONS.events
    )
    whole, stream = generations(captured.spans)
    assert_whole(whole, INTERACTIONS, streamed=False)
    assert_whole(stream, INTERACTIONS, streamed=True)


def test_a_background_interaction_is_counted_once(server, captured):
    server.will(plain({"id": "reply-1", "status": "in_progress"}), *[plain(INTERACTIONS.body)] * 2)
    client = client_for(server)
    started = client.interactions.create(**INTERACTIONS.request, background=True)
    for _ in range(2):
        client.interactions.get(started.id)
    assert [*map(tokens, generations(captured.spans))] == [None, (40, 60, 0, 20)]
