"""A resent history is skipped, and the request is the same as if it had been read whole."""

import json
import random
import tracemalloc

import pytest

from turntrace import wire
from turntrace.wire import resent

PATHS = {
    "openai.chat": "/v1/chat/completions",
    "openai.responses": "/v1/responses",
    "anthropic.messages": "/v1/messages",
}
STYLES = [{}, {"separators": (",", ":")}, {"indent": 1}]


def turn(text, size=4000):
    return {"role": "user", "content": f"{text} é " * (size // (len(str(text)) + 3))}


def read(body, api="openai.chat", **style):
    return wire.read_request(api, PATHS[api], json.dumps(body, **style).encode())


def history_of(request):
    return [json.loads(bytes(entry)) for entry in request.prompt.history]


@pytest.mark.parametrize("api", PATHS)
def test_interleaved_and_edited_conversations_each_get_their_own_history(api):
    chance, opening = random.Random(1), [turn("shared") for _ in range(5)]
    users = [(opening.copy(), chance.choice(STYLES)) for _ in range(8)]
    for step in range(300):
        history, style = chance.choice(users)
        place = chance.randrange(len(history))
        match chance.randrange(8):
            case 0:
                history[place] = turn(step, len(history[place]["content"]))
            case 1 if len(history) > 5:
                del history[place]
            case 2:
                history[-1] = history[-1] | {"cache_control": {"type": "ephemeral"}}
            case 3:
                pass
            case _:
                history.append(turn(step, chance.choice([20, 900])))
        model = f"model-{chance.choice([1, 2, 30])}"
        fields = {"input" if api == "openai.responses" else "messages": history, "temperature": step / 1000}
        request = read({"model": model} | fields, api, **style)
        assert history_of(request) == history
        assert (request.model, request.parameters) == (model, {"temperature": step / 1000})


@pytest.mark.parametrize("style", STYLES[:2])
def test_resent_entries_are_not_read_again(style):
    history = [turn(f"{style} {number}") for number in range(6)]
    first = read({"messages": history, "model": "m"}, **style).prompt.history
    second = read({"messages": [*history, turn("more")], "model": "m"}, **style).prompt.history
    assert [*map(id, second[:-1])] == [*map(id, first)]


def test_the_same_bytes_in_another_field_are_no_history():
    history, own = [turn(f"elsewhere {number}") for number in range(6)], [turn("own", 20)]
    read({"messages": history})
    assert history_of(read({"examples": history, "messages": own})) == own


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(resent, "MAX_KEPT_BYTES", 200_000)
    read({"messages": [turn(number) for number in range(6)]})  # Loads the parser.
    tracemalloc.start()
    try:
        for user in range(30):
            history = [turn(f"{user} {number}") for number in range(6)]
            for number in range(10):
                history.append(turn(number, 20))
                read({"messages": history})
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 400_000
