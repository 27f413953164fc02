"""Hand-written loops, with no agent SDK and no turntrace code."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context

import anthropic
import openai
import pytest

import turntrace
from tests.support import Reply, ToolCall
from tests.support.records import inside, outcomes, tree, values
from turntrace import records
from turntrace.pipeline import loops, placement
from turntrace.records import Identity, Run, Tool

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
RUN, CHAT = "invoke_agent loop", "  chat gpt-4o"
WHOLE = [RUN, CHAT, "    execute_tool look", CHAT]
LONG_ID = "call_" + "x" * 24


@pytest.fixture
def captured():
    with turntrace.capture(agent_name="loop") as captured:
        yield captured


def looks(*ids):
    return Reply(tool_calls=[ToolCall("look", {"at": "sky"}, id=each) for each in ids])


class Conversation:
    def __init__(self, ask, prompt):
        self.ask, self.messages = ask, [{"role": "user", "content": prompt}]

    def step(self, **options):
        message = self.ask(messages=self.messages, **{"tools": TOOLS, **options}).choices[0].message
        self.messages.append(message)
        for call in message.tool_calls or ():
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": "blue"})


def test_a_loop_is_one_run_with_its_tools_over_the_gaps(captured, model, ask):
    model.script = [looks("a", "b"), looks("a"), "Done.", "Again."]
    talk = Conversation(ask, "Look")
    talk.step()
    assert [span.name for span in captured.spans] == ["chat gpt-4o"]
    talk.step()
    talk.step(tools=openai.omit)
    talk.messages.append({"role": "user", "content": "More"})
    talk.step()
    first, second = captured.traces
    assert tree(first) == [RUN, CHAT, *["    execute_tool look"] * 2, *WHOLE[1:]]
    assert tree(second) == [RUN, CHAT]
    calls = [span for span in first if span.name.startswith("chat")]
    tool = next(span for span in first if span.name.startswith("execute"))
    assert (tool.start_ns, tool.end_ns) == (calls[0].end_ns, calls[1].start_ns)
    assert tool.attributes["turntrace.inferred"] is True


def test_a_call_that_offers_no_tools_is_a_trace_by_itself(captured, ask):
    ask()
    assert tree(captured.spans) == ["chat gpt-4o"]


@pytest.mark.parametrize("call_id", ["call_0", LONG_ID])
@pytest.mark.parametrize("differ_by", ["prompt", "user"])
def test_two_loops_with_the_same_call_ids_are_never_joined(captured, model, ask, call_id, differ_by):
    model.script = [looks(call_id), looks(call_id), Reply("B", model="b"), Reply("A", model="a")]
    talks = {who: Conversation(ask, who if differ_by == "prompt" else "Same") for who in "ab"}
    for who in "abba":
        with turntrace.context(user_id=who if differ_by == "user" else None):
            talks[who].step()
    assert [tree(trace) for trace in captured.traces] == [WHOLE, WHOLE]
    assert [trace[-1].attributes["gen_ai.response.model"] for trace in captured.traces] == ["a", "b"]


@pytest.mark.parametrize("call_id", ["call_0", LONG_ID])
def test_a_loop_that_began_elsewhere_does_not_take_over_a_waiting_one(captured, model, ask, call_id):
    model.script = [looks(call_id), looks(call_id), "Done."]
    Conversation(ask, "Mine").step()
    other = Conversation(ask, "Theirs")
    with turntrace.context(enabled=False):
        other.step()
    other.step()
    assert len(captured.traces) == 2


def in_a_new_task(step):
    copy_context().run(step)


def in_a_new_thread(step):
    with ThreadPoolExecutor() as pool:
        pool.submit(step).result()


def test_loops_that_cannot_be_told_apart_start_a_new_run(captured, model, ask):
    both_asked = threading.Barrier(2)

    def reply(request):
        both_asked.wait(60)
        return looks("call_0")

    model.script = reply
    talks = [Conversation(ask, "Same") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Conversation.step, talks))
    model.script = ["Done."]
    talks[0].step()
    assert len(captured.traces) == 3


def test_identical_loops_in_two_tasks_keep_apart(captured, model, ask):
    model.script = [Reply(tool_calls=looks("call_0").tool_calls, model=who) for who in "ab"]
    model.script += [Reply("Done.", model=who) for who in "ab"]
    talks = {who: (Context(), Conversation(ask, "Same")) for who in "ab"}
    for task, talk in map(talks.get, "abab"):
        task.run(talk.step)
    served = ["".join(filter(None, values(trace, "gen_ai.response.model"))) for trace in captured.traces]
    assert served == ["aa", "bb"]


@pytest.mark.parametrize("run", [lambda step: step(), in_a_new_task, in_a_new_thread])
def test_an_unanswered_loop_splits_no_later_one(model, ask, run):
    model.script = [looks("call_0"), *[looks("call_0"), "Done."] * 3]
    with turntrace.capture(agent_name="loop") as captured:
        Conversation(ask, "Same").step()
        for talk in [Conversation(ask, "Same") for _ in range(3)]:
            run(talk.step)
            run(talk.step)
    assert [tree(trace) for trace in captured.traces] == [[RUN, CHAT], *[WHOLE] * 3]


@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("run", [lambda step: step(), in_a_new_thread])
def test_a_clock_in_the_system_prompt_splits_no_loop(captured, model, ask, role, run):
    model.script = [looks("call_0"), looks("call_0"), "Done."]
    talk = Conversation(ask, "Look")
    talk.messages.insert(0, {})
    for second in range(3):
        talk.messages[0] = {"role": role, "content": f"It is 12:00:0{second}."}
        run(talk.step)
    assert tree(captured.spans) == [*WHOLE[:3], *WHOLE[1:]]


def test_a_loop_with_short_ids_may_trim_its_history(captured, model, ask):
    model.script = [looks("call_0"), "Done."]
    talk = Conversation(ask, "Look")
    talk.messages[:0] = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    talk.step()
    del talk.messages[:2]
    talk.step()
    assert tree(captured.spans) == WHOLE


@pytest.mark.parametrize(
    ("privacy", "ended"), [("metadata-only", 0), ("conversations", 0), ("full-debug", 4)]
)
def test_waiting_loops_are_limited_by_the_bytes_that_they_hold(model, ask, monkeypatch, privacy, ended):
    monkeypatch.setattr(loops, "MAX_WAITING_BYTES", 30_000)
    model.script = lambda request: Reply(tool_calls=[ToolCall("look", {"at": "sky " * 2500})])
    with turntrace.capture(agent_name="loop", privacy=privacy) as captured:
        for _ in range(6):
            Conversation(ask, "Extract").step()
        assert [span.name for span in captured.spans].count(RUN) == ended


def test_an_endless_run_holds_only_its_latest_calls_and_first_events(captured, model, ask, monkeypatch):
    monkeypatch.setattr(placement, "MAX_TOOL_CALLS", 2)
    monkeypatch.setattr(records, "MAX_SPAN_EVENTS", 2)
    model.script = [looks(f"call_{number}") for number in range(6)]
    with inside(Run(name="loop")) as run:
        for _ in range(6):
            ask(tools=TOOLS)
            run.add_event("steering")
        with inside(Tool(name="look", call_id="call_5")):
            turntrace.flush(30)
        assert (len(run.asked), len(run.events)) == (3, 2)
    assert tree(captured.spans) == [RUN, *[CHAT] * 6, "    execute_tool look"]
    assert captured.traces[0][0].attributes["turntrace.dropped_events"] == 4


@pytest.mark.parametrize("sent_before_the_tool", [False, True])
def test_a_call_that_escapes_an_adapters_run_is_counted_once(model, ask, caplog, sent_before_the_tool):
    model.script = [looks("call_0"), looks("call_1"), "Done."]
    talk, outside = Conversation(ask, "Look"), Context()
    run = Run(name="sdk", ids=Identity(session_id="its-own"))
    with turntrace.capture(flush_interval=600) as captured, inside(run):
        for call_id in ("call_0", "call_1"):
            outside.run(talk.step)
            if sent_before_the_tool:
                turntrace.flush(30)
            with inside(Tool(name="look", call_id=call_id)):
                pass
        outside.run(talk.step)
    names = Counter(span.name for span in captured.spans)
    assert (names["chat gpt-4o"], names["execute_tool look"]) == (3, 2)
    assert len(captured.traces) == 1 + sent_before_the_tool
    assert caplog.text.count("outside its run") == 1


def test_a_loop_beside_an_adapters_run_with_the_same_ids_is_left_alone(captured, model, ask, caplog):
    model.script = [looks("call_0"), looks("call_0"), "Done."]
    talk, outside = Conversation(ask, "Look"), Context()
    with inside(Run(name="sdk")):
        outside.run(talk.step)
        ask(tools=TOOLS)
        with inside(Tool(name="look", call_id="call_0")):
            outside.run(talk.step)
    assert [tree(trace)[1:] for trace in captured.traces] == [WHOLE[1:3], WHOLE[1:]]
    assert not caplog.text


def test_a_request_sent_again_after_an_error_stays_in_its_run(captured, model, ask):
    model.script = [looks("a"), Reply("No.", status=400), "Done."]
    talk = Conversation(ask, "Look")
    talk.step()
    with pytest.raises(openai.BadRequestError):
        talk.step()
    talk.step()
    assert tree(captured.spans) == [*WHOLE, CHAT]
    assert sorted(outcomes(captured.spans)) == ["error", "ok", "ok", "ok", "unknown"]


def test_an_anthropic_loop_may_stream_and_move_its_cache_mark(captured, model):
    model.script = [looks(LONG_ID), "Done."]
    prompt = {"type": "text", "text": "Look", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [prompt]}]
    options = {
        "model": "gpt-4o",
        "max_tokens": 9,
        "tools": [{"name": "look", "input_schema": {"type": "object"}}],
    }
    with anthropic.Anthropic() as client:
        with client.messages.stream(messages=messages, **options) as stream:
            messages.append({"role": "assistant", "content": stream.get_final_message().content})
        result = {"type": "tool_result", "tool_use_id": LONG_ID, "is_error": True, "content": "No"}
        result["cache_control"] = prompt.pop("cache_control")
        client.messages.create(messages=[*messages, {"role": "user", "content": [result]}], **options)
    assert tree(captured.spans) == WHOLE
    assert [span.name for span in captured.spans if span.failed] == ["execute_tool look"]


def test_a_responses_loop_may_keep_its_history_on_the_server(captured, model):
    model.script = [looks("call_0"), "Done."]
    options = {"model": "gpt-4o", "tools": [{"type": "function", "name": "look", "parameters": {}}]}
    with openai.OpenAI() as client:
        first = client.responses.create(input="Look", **options)
        answer = {"type": "function_call_output", "call_id": "call_0", "output": "blue"}
        client.responses.create(input=[answer], previous_response_id=first.id, **options)
    assert tree(captured.spans) == WHOLE


@pytest.mark.parametrize("limit", ["MAX_WAIT_SECONDS", "MAX_WAITING_BYTES", "exit"])
def test_an_unanswered_run_ends_ok_at_its_last_activity(model, ask, monkeypatch, limit):
    model.script = [looks("a")]
    with turntrace.capture(agent_name="loop") as captured:
        Conversation(ask, "Extract").step()
        assert len(captured.spans) == 1
        if limit != "exit":
            monkeypatch.setattr(loops, limit, 0)
            assert len(captured.spans) == 2
    assert tree(captured.spans) == [RUN, CHAT]
    assert outcomes(captured.spans) == ["ok", "ok"]
    assert len({span.end_ns for span in captured.spans}) == 1


def test_with_content_on_the_run_and_its_tools_have_theirs(model, ask):
    model.script = [looks("a"), "Done."]
    with turntrace.capture(privacy="full-debug") as captured:
        talk = Conversation(ask, "Look")
        talk.step()
        talk.step()
    found = {
        key: [value for value in values(captured.spans, key) if value]
        for key in ("input.value", "output.value", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
    }
    assert "Look" in found["input.value"] and "Done." in found["output.value"]
    assert "sky" in found["gen_ai.tool.call.arguments"][0] and "blue" in found["gen_ai.tool.call.result"][0]
