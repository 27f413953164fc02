"""Failures, several choices, and the ways in which servers stray from a format."""

import pytest

from tests.wire.samples import ANTHROPIC, CHAT, CONVERSE, GEMINI, OLLAMA, RESPONSES, encoded, frame, sse
from turntrace.model.calls import RequestedTool
from turntrace.model.messages import Message, Text, Thinking

FAILED = {"status": "failed", "error": {"code": "busy", "message": "Later."}}


def deltas(*each):
    return CHAT.chunks([{"choices": [choice]} for choice in each])


@pytest.mark.parametrize(
    ("sample", "failure", "error_type"),
    [
        (CHAT, sse({"error": {"code": 502, "message": "Later."}}), "502"),
        (CHAT, sse({"choices": [{"delta": {}, "error": {"code": "busy", "message": "Later."}}]}), "busy"),
        (RESPONSES, sse({"type": "error", "code": "busy", "message": "Later."}), "busy"),
        (RESPONSES, sse({"type": "response.failed", "response": FAILED}), "busy"),
        (
            ANTHROPIC,
            sse({"type": "error", "error": {"type": "overloaded", "message": "Later."}}),
            "overloaded",
        ),
        (
            GEMINI,
            b'{\n "error": {"code": 503, "status": "UNAVAILABLE", "message": "Later."}\n}\n',
            "UNAVAILABLE",
        ),
        (CONVERSE, frame("throttlingException", {"message": "Later."}, "exception"), "throttlingException"),
        (OLLAMA, b'{"error": "Later."}\n', "error"),
    ],
)
@pytest.mark.parametrize("content", [False, True])
def test_a_failure_inside_a_stream(sample, failure, error_type, content):
    reply = sample.read([*sample.chunks()[: sample.text_event + 1], failure], content)
    assert (reply.error_type, reply.error_text) == (error_type, "Later.")


@pytest.mark.parametrize(
    ("body", "error_type", "text"),
    [
        (b'{"error": {"type": "invalid", "code": "too_long", "message": "No."}}', "too_long", "No."),
        (b'[{"error": {"code": 400, "status": "INVALID", "message": "No."}}]', "INVALID", "No."),
        (b'{"error": {"type": "you wrote: my diary", "message": "No."}}', None, "No."),
        (b'{"Message": "No."}', None, "No."),
        (b"Bad gateway\n", None, "Bad gateway"),
    ],
)
def test_an_errors_type_is_a_keyword_and_never_prose(body, error_type, text):
    reply = CHAT.read([body], status=400)
    assert (reply.error_type, reply.error_text) == (error_type, text)


def test_several_choices_are_kept_apart():
    chunks = deltas(
        *({"index": index, "delta": {"content": text}} for index, text in [(0, "a"), (1, "x"), (0, "b")]),
        {"index": 1, "delta": {"content": "y"}, "finish_reason": "length"},
        {"index": 0, "delta": {}, "finish_reason": "stop"},
    )
    assert CHAT.read(chunks).finish_reasons == ["stop", "length"]
    assert CHAT.read(chunks, content=True).choices == [
        Message("assistant", [Text("ab")], "stop"),
        Message("assistant", [Text("xy")], "length"),
    ]


@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
def test_tool_calls_that_share_a_number_are_told_by_their_ids(numbering):
    calls = [{**numbering, "function": {"arguments": "{}", "name": name}, "id": name * 2} for name in "ab"]
    chunks = deltas({"delta": {"content": "Well"}}, *({"delta": {"tool_calls": [call]}} for call in calls))
    assert CHAT.read(chunks).tool_calls == [RequestedTool("a", "aa"), RequestedTool("b", "bb")]


def test_azure_opens_with_an_empty_id_and_model():
    reply = CHAT.read(CHAT.chunks([{"id": "", "model": "", "choices": []}, *CHAT.events]))
    assert (reply.id, reply.model) == ("reply-1", "served-model")


def test_mistral_streams_thinking_as_a_list_of_parts():
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    reply = CHAT.read(deltas({"delta": {"content": thought}}, {"delta": {"content": "Yes"}}), content=True)
    assert (reply.first_content_ns, reply.choices[0].parts) == (1, [Thinking("Hm"), Text("Yes")])


def test_responses_may_leave_the_output_out_of_its_last_event():
    last = {"type": "response.completed", "response": RESPONSES.body | {"output": []}}
    chunks = RESPONSES.chunks([*RESPONSES.events[:-1], last])
    assert RESPONSES.read(chunks).tool_calls == [RequestedTool("weather", "call-1")]
    assert RESPONSES.read(chunks, True).choices == RESPONSES.read(RESPONSES.chunks(), True).choices


def test_gemini_streams_a_json_array_unless_asked_for_events():
    reply = GEMINI.read([encoded(GEMINI.events)], content=True, content_type="application/json")
    assert (reply.usage, reply.choices) == (GEMINI.usage, GEMINI.read_plain(content=True).choices)


def test_a_blocked_prompt_ends_with_its_reason():
    reply = GEMINI.read([sse({"promptFeedback": {"blockReason": "SAFETY"}})])
    assert (reply.finish_reasons, reply.complete, reply.usage) == (["SAFETY"], True, None)
