import json

from hypothesis import given, settings
from hypothesis import strategies as st

from turntrace.agents.claude_agent_sdk.stream_filter import StreamFilter


def event(kind, caller=None, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}, "parent_tool_use_id": caller}


def piece(text, caller=None):
    return event("content_block_delta", caller, delta={"type": "text_delta", "text": text})


def encoded(frames):
    return [json.dumps(each, separators=(",", ":"), ensure_ascii=False).encode() + b"\n" for each in frames]


def sifted(chunks):
    passed = []
    stream_filter = StreamFilter(passed.append)
    for chunk in chunks:
        stream_filter(chunk)
    assert all(passed)
    return [json.loads(line) for line in b"".join(passed).splitlines()]


START, STOP = event("message_start"), event("message_stop")
OPENING = event("content_block_start", content_block={"type": "text", "text": ""})
CALL = event("content_block_start", content_block={"type": "tool_use", "input": {}})
SAID = {"type": "assistant", "input": piece("A tool's arguments may look like an event.")}


def test_only_a_replys_first_content_reaches_the_reader():
    text = [START, OPENING, piece(""), piece("One"), piece(" two"), SAID, event("content_block_stop"), STOP]
    call = [START, CALL, event("content_block_delta", delta={"partial_json": "{}"}), STOP]
    assert sifted(encoded(text + call)) == [*text[:4], SAID, STOP, START, CALL, STOP]


def test_a_subagents_content_does_not_stand_for_the_main_agents():
    frames = [START, piece("Theirs", caller="toolu_1"), piece("Ours")]
    assert sifted(encoded(frames)) == frames


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.sets(st.integers(1, 2000)), st.booleans())
def test_nothing_needed_is_lost_wherever_the_pipe_cuts(texts, cuts, cut_at_lookalikes):
    reply = [START, OPENING, *map(piece, texts), SAID, STOP]
    data = b"".join(encoded(reply * 2))
    if cut_at_lookalikes:
        cuts |= {at + 8 for at in range(len(data)) if data.startswith(b'"input":{"type"', at)}
    edges = [0, *sorted(cuts), None]
    frames = sifted(data[edges[n] : edges[n + 1]] for n in range(len(edges) - 1))
    assert [each for each in frames if each in (START, SAID, STOP)] == [START, SAID, STOP] * 2
    assert [frames[n + 1] for n, each in enumerate(frames) if each == OPENING] == [piece(texts[0])] * 2
