"""Content as each backend reads it, and how it is cut."""

import base64
import hashlib
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from tests.privacy.samples import TOKENS, noise
from turntrace.model.calls import Reply, Request
from turntrace.model.exchange import Exchange
from turntrace.model.messages import (
    Media,
    Message,
    Prompt,
    Text,
    Thinking,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from turntrace.privacy import history, secrets
from turntrace.records import Generation, Run, Tool

CHAT = [
    Message("system", [Text("Be brief.")]),
    Message("user", [Text("Weather?")]),
    Message("assistant", [Thinking("Look."), ToolCall("weather", "c1", '{"city": "Oslo"}')]),
    Message("user", [ToolResult("c1", "Rain")]),
]
SCHEMA = {"type": "object", "properties": {"password": {"type": "string", "description": "Theirs"}}}
SCHEMA["required"] = ["password", "city"]


def user(*parts):
    return Message("user", [Text(part) if isinstance(part, str) else part for part in parts])


def png(size):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n".ljust(size, b"\x01")).decode()


def test_a_call_has_the_genai_shape_for_otlp_and_the_chat_shape_for_langfuse(bench):
    answer = Message("assistant", [Text("Wet.")], "stop")
    seen = bench().call(*CHAT, says=[answer], tools=[ToolDefinition("weather", "Finds it.", SCHEMA)])
    function = {"name": "weather", "description": "Finds it.", "parameters": SCHEMA}
    call = {"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
    assert {key: seen[key] for key in seen.otlp.attributes} == {
        "langfuse.observation.usage_details": {"total": 0},
        "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
        "gen_ai.input.messages": [
            {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]},
            {"role": "assistant", "parts": [{"type": "reasoning", "content": "Look."}, call]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Rain"}]},
        ],
        "gen_ai.tool.definitions": [{"type": "function", **function}],
        "gen_ai.output.messages": [
            {"role": "assistant", "parts": [{"type": "text", "content": "Wet."}], "finish_reason": "stop"}
        ],
    }
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    thinking = [{"type": "thinking", "content": "Look."}]
    assert {key: seen[key] for key in seen.langfuse.attributes} == {
        "langfuse.observation.usage_details": {"total": 0},
        "langfuse.observation.input": {
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Weather?"},
                {"role": "assistant", "content": "", "tool_calls": [call], "thinking": thinking},
                {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
            ],
            "tools": [{"type": "function", "function": function}],
        },
        "langfuse.observation.output": {"role": "assistant", "content": "Wet."},
    }


def test_each_choice_is_kept(bench):
    seen = bench().call(says=[Message("assistant", [Text(word)], "stop") for word in ("One", "Two")])
    assert [each["content"] for each in seen["langfuse.observation.output"]] == ["One", "Two"]
    assert [each["parts"][0]["content"] for each in seen["gen_ai.output.messages"]] == ["One", "Two"]


def test_a_run_carries_its_prompt_and_result_also_for_phoenix(bench):
    seen = bench().release(Run(input="Weather?", output={"wet": True}))
    assert seen.otlp.attributes["input.value"] == "Weather?"
    assert seen["gen_ai.input.messages"] == [
        {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
    ]
    assert seen["output.value"] == seen["langfuse.observation.output"] == {"wet": True}
    assert seen.otlp.attributes["output.mime_type"] == "application/json"
    assert seen.langfuse.attributes["langfuse.observation.input"] == "Weather?"


def test_a_long_history_keeps_the_system_prompt_and_the_newest_messages(bench):
    messages = [user(f"number {number} " + "é" * 1000) for number in range(600)]
    seen = bench().call(CHAT[0], *messages)
    system, note, *kept = seen["langfuse.observation.input"]
    assert system["content"] == "Be brief."
    assert note["content"] == f"[truncated: {600 - len(kept)} earlier messages]"
    assert [each["content"] for each in kept] == [each.parts[0].text for each in messages[-len(kept) :]]
    assert len(seen["gen_ai.input.messages"]) == len(kept) + 1
    assert 490_000 < len(seen.otlp.attributes["gen_ai.input.messages"].encode()) <= 500_100


def test_lifted_limits_cut_nothing(bench):
    gate = bench(string_length=None, conversation_bytes=None)
    assert gate.call(user("word " * 200_000))["langfuse.observation.input"][0]["content"] == "word " * 200_000


def test_one_message_over_the_limit_keeps_its_newest_parts(bench):
    seen = bench(conversation_bytes=5000).call(user(*(ToolResult(f"c{n}", "x " * 500) for n in range(20))))
    note, *kept = seen["langfuse.observation.input"]
    assert note["content"] == f"[truncated: {20 - len(kept)} earlier parts]"
    assert kept[-1]["tool_call_id"] == "c19" and len(kept) == 4


@pytest.mark.parametrize("offset", [1, 5, 20, 40])
def test_a_key_that_straddles_a_limit_leaves_no_fragment(bench, offset):
    key, gate = TOKENS["openai"], bench()

    def text(limit):
        return " " * (limit // 2 - offset) + key + " tail" * 10_000

    for seen in (
        gate.call(user(text(12_000)), user(ToolResult("c", text(24_000)))),
        gate.release(Run(input=text(12_000), output={"a": text(12_000)})),
        gate.release(Tool(input={"a": [text(24_000)]}, output=text(24_000))),
    ):
        assert "  [REDACTED]… [truncated: " in seen and "  s" not in seen


def test_a_tools_json_text_stays_json_when_masked_or_cut(bench):
    gate, key = bench(), "gen_ai.tool.call.result"
    assert gate.release(Tool(output='{"password": 123456, "n": 1}'))[key] == {
        "password": "[REDACTED]",
        "n": 1,
    }
    assert gate.release(Tool(output='{"n": 1}')).otlp.attributes[key] == '{"n": 1}'
    assert gate.release(Tool(output=json.dumps(["word"] * 60)))[key][49:] == [
        "word",
        "[truncated: 10 more items]",
    ]


@pytest.mark.parametrize(
    ("name", "value"), [("Name", "Value"), ("Key", "Value"), ("ParameterKey", "ParameterValue")]
)
def test_a_secret_is_masked_by_the_name_beside_it(bench, name, value):
    secret, gate = noise(10), bench()
    pairs = [{value: secret, name: "DB_PASSWORD"}, {name: "CITY", value: "Paris"}]
    for arguments in (pairs, json.dumps(pairs)):
        sent = gate.release(Tool(input=arguments)).otlp.attributes["gen_ai.tool.call.arguments"]
        assert [pair[value] for pair in json.loads(sent)] == ["[REDACTED]", "Paris"]


def test_secrets_are_masked_by_the_key_that_they_stand_under(bench):
    secret = noise(10)
    value = {
        "headers": {"X-Api-Key": secret, "Cookie": secret},
        "pairs": [["authorization", secret]],
        "env": [{"name": "DB_PASSWORD", "value": secret}],
        "cookies": {"sid": secret},
        "passwords": [secret],
        TOKENS["github"]: 1,
        "max_tokens": 100,
        "session_id": "s-12345678",
    }
    gate = bench()
    for seen in (gate.release(Tool(input=value)), gate.release(Tool(input=json.dumps(value)))):
        assert secret not in seen and TOKENS["github"] not in seen
        assert seen["gen_ai.tool.call.arguments"]["max_tokens"] == 100 and "s-12345678" in seen


def test_neutral_messages_inside_a_value_are_cleaned_like_the_rest(bench):
    value = {"chat": [user(TOKENS["npm"] + " word" * 20_000, Media("image", base64=png(5001)))]}
    [message] = bench().release(Tool(output=value))["gen_ai.tool.call.result"]["chat"]
    assert message["parts"][0]["text"].startswith("[REDACTED] word")
    assert message["parts"][1]["base64"] == "[image/png, 5001 bytes]"


def test_half_an_emoji_and_nan_arrive_as_strict_json(bench):
    gate = bench()
    seen = gate.release(Tool(output={"text": "привет \ud83d 🙂", "x": float("nan"), "\udc00": 2**80}))
    assert seen["gen_ai.tool.call.result"] == {"text": "привет ? 🙂", "x": "nan", "?": 2**80}
    assert gate.call(user("a \ud83d 🙂"))["langfuse.observation.input"][0]["content"] == "a ? 🙂"
    entry = Raw(rb'[{"role":"user","parts":[{"type":"text","text":"\\ud83d \ud83d \ud83d\ude42"}]}]')
    seen = gate.release(Generation(request=Request(prompt=Prompt(history=[entry]))))
    assert seen["langfuse.observation.input"][0]["content"] == "\\ud83d ? 🙂"


leaves = st.none() | st.booleans() | st.floats() | st.integers() | st.binary() | st.text(st.characters())
nested = st.recursive(
    leaves | st.sampled_from(sorted(TOKENS.values())),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters()), inner) | inner.map(repr),
)


@given(nested, st.integers(1, 300))
def test_any_value_arrives_as_json_without_its_secrets(bench, value, limit):
    gate = bench(tool_payload_length=limit, string_length=limit)
    as_text = json.dumps([value], default=repr)
    tool = gate.release(Tool(input=[value]))
    call = gate.call(
        user(as_text, ToolResult("c", as_text)), says=[Message("assistant", [ToolCall("t", "c", as_text)])]
    )
    assert tool["gen_ai.tool.call.arguments"] == tool["langfuse.observation.input"]
    assert all(call[key] for key in call.otlp.attributes | call.langfuse.attributes)
    assert not any(token[-20:-10] in seen for token in TOKENS.values() for seen in (tool, call))


def test_media_becomes_a_marker_and_the_rest_of_the_message_stays(bench):
    image, gate = png(3_000_000), bench()
    marker = "[image/png, 3000000 bytes]"
    uri = f"data:image/png;base64,{image}"
    parts = ("Look", Media("image", "image/png", image), Media("image", uri=uri), f"at {uri} this")
    seen = gate.call(user(*parts, Media("file", uri="https://example.com/private.pdf")))
    assert (
        seen["langfuse.observation.input"][0]["content"]
        == f"Look\n{marker}\n{marker}\nat {marker} this\n[file]"
    )
    seen = gate.release(Tool(output={"a": uri, "b": image, "c": f"at {uri} this", "d": b"123"}))
    expected = {"a": marker, "b": marker, "c": f"at {marker} this", "d": "[binary data, 3 bytes]"}
    assert seen["gen_ai.tool.call.result"] == expected


def test_with_media_on_new_images_are_sent_and_history_keeps_markers(bench):
    gate, image = bench("conversations", "media"), png(2000)
    asked = user("Look", Media("image", "image/jpeg", image))
    data = base64.b64decode(image)
    media_id = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:22]
    for _ in range(2):
        seen = gate.call(asked)
        blob = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": image}
        assert seen["gen_ai.input.messages"][0]["parts"][1] == blob
        assert seen["langfuse.observation.input"][0]["content"][1]["image_url"] == {
            "url": f"@@@langfuseMedia:type=image/png|id={media_id}|source=bytes@@@"
        }
        assert [(each.field, each.data) for each in seen.langfuse.media] == [("input", data)]
        assert not seen.otlp.media
    later = gate.call(asked, Message("assistant", [Text("A dot.")]), user("Thanks"))
    assert "2000 bytes]" in later and image not in later and not later.langfuse.media


@pytest.mark.parametrize(
    ("images", "sent"),
    [([600_000], 1), ([600_003], 0), ([400_000, 400_000], 1), ([370_000, 370_000], 2)],
)
def test_an_image_is_sent_whole_or_not_at_all(bench, images, sent):
    gate = bench("full-debug", "media")
    call = gate.call(user("Look"), user(*(Media("image", base64=png(size)) for size in images)))
    tool = gate.release(Tool(output=[{"type": "image", "data": png(size)} for size in images]))
    for seen in (call, tool):
        assert [len(each.data) for each in seen.langfuse.media] == images[:sent]
        assert repr(seen.otlp).count("iVBOR") == sent
    assert "Look" in call


def test_only_real_images_of_an_allowed_kind_are_sent(bench):
    fake = base64.b64encode(b"<svg>" + TOKENS["github"].encode()).decode()
    parts = (Media("image", "image/png", fake), Media("image", "image/png", png(300)[:-3] + "!"))
    seen = bench("conversations", "media").call(
        user(*parts, ToolResult("c", media=[Media("image", base64=png(99))]))
    )
    assert not seen.langfuse.media and "blob" not in repr(seen.otlp)


def test_raw_bodies_are_masked_and_need_every_kind(bench):
    def release(gate):
        body = json.dumps({"say": TOKENS["npm"], "api_key": "abc", "image": png(5001)}).encode()
        return gate.release(
            Generation(
                request=Request(), exchange=Exchange(request_body=body), reply=Reply(raw=b'{"id": "r1"}')
            )
        )

    seen = release(bench("full-debug", "raw"))
    request = {"say": "[REDACTED]", "api_key": "[REDACTED]", "image": "[image/png, 5001 bytes]"}
    assert seen["turntrace.raw.request"] == seen["langfuse.observation.metadata.rawInput"] == request
    assert seen["turntrace.raw.response"] == seen["langfuse.observation.metadata.rawOutput"] == {"id": "r1"}
    assert "raw" not in str(release(bench()).otlp.attributes)
    assert "raw" not in str(release(bench("full-debug", "raw", without=["thinking"])).otlp.attributes)


def counting_calls(gate):
    read = []

    def read_entry(raw):
        read.append(len(raw))
        return [user(bytes(raw).decode())]

    def call(*texts):
        prompt = Prompt(history=[Raw(text.encode()) for text in texts], read_entry=read_entry)
        return gate.release(Generation(request=Request(prompt=prompt)))

    return call, read


def test_a_resent_message_is_read_once_for_all_destinations(bench):
    call, read = counting_calls(bench())
    texts = [f"{number} " * (70_000 if number == 3 else 100) for number in range(20)]
    for count in range(1, 21):
        assert len(call(*texts[:count])["gen_ai.input.messages"]) == count
    assert len(read) <= 21  # The first is also read to see whether it is a system prompt.


def test_a_long_tool_result_is_searched_once_for_its_span_and_the_history(bench, monkeypatch):
    searched, find = [], secrets.find
    monkeypatch.setattr(secrets, "find", lambda data, is_id: searched.append(len(data)) or find(data, is_id))
    gate, result = bench(), f"{TOKENS['aws']} {'word ' * 1000}"
    as_span = gate.release(Tool(name="read", output=result))
    as_history = gate.call(Message("tool", [ToolResult("c1", result)]))
    assert "[REDACTED] word" in as_span and "[REDACTED] word" in as_history
    assert searched.count(len(result)) == 1


def test_the_cache_stays_within_its_size_and_keeps_what_is_in_use(bench, monkeypatch):
    monkeypatch.setattr(history, "MAX_CACHE_BYTES", 1_000_000)
    call, read = counting_calls(bench())
    call("first", "resent")
    tracemalloc.start()
    try:
        for number in range(1000):
            call("first", "resent", f"{number} " + "word " * 400)
        in_gate = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*turntrace/privacy/*")]
        )
        held = sum(trace.size for trace in in_gate.traces)
    finally:
        tracemalloc.stop()
    assert 200_000 < held < 1_100_000 and read.count(len("resent")) == 1
