"""Routes, and requests as neutral messages."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.wire.test_replies import ODD_VALUES, places, with_value
from turntrace import wire
from turntrace.model.messages import (
    Media,
    Message,
    Summary,
    Text,
    Thinking,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from turntrace.wire.formats import api_for

SCHEMA, PNG = {"type": "object"}, "data:image/png;base64,AA+/"
TOOL = {"name": "look", "description": "Looks."}
PRIVATE = {"stop": ["SECRET"], "stop_sequences": ["SECRET"], "user": "SECRET", "metadata": {"a": "SECRET"}}
CONVERSATIONS = {
    "/v1/chat/completions": {
        "model": "m", "temperature": 0.5, "max_completion_tokens": 9, "reasoning_effort": "a SECRET",
        "tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
        "messages": [
            {"role": "developer", "content": "Rules"},
            {"role": "user", "content": [{"type": "text", "text": "Ask"}, {"image_url": {"url": PNG}}]},
            {"role": "assistant", "reasoning_content": "Hm",
             "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": SCHEMA}}]},
            {"role": "tool", "tool_call_id": "c", "content": "Seen"},
        ],
    },
    "/v1/responses": {
        "model": "m", "temperature": 0.5, "max_output_tokens": 9, "instructions": "Rules",
        "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
        "input": [
            {"role": "user", "content": [{"text": "Ask"}, {"type": "input_image", "image_url": PNG}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "function_call", "id": "fc", "call_id": "c", "name": "look", "arguments": SCHEMA},
            {"type": "function_call_output", "call_id": "c", "output": [{"text": "Seen"}]},
        ],
    },
    "/v1/messages": {
        "model": "m", "temperature": 0.5, "max_tokens": 9, "system": [{"type": "text", "text": "Rules"}],
        "tools": [{**TOOL, "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "Ask"},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA+/"}}]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm"},
                {"type": "tool_use", "id": "c", "name": "look", "input": SCHEMA}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Seen"}]},
        ],
    },
    "/v1beta/models/m:generateContent": {
        "generationConfig": {"temperature": 0.5, "maxOutputTokens": 9, "stopSequences": ["SECRET"]},
        "system_instruction": {"role": "user", "parts": {"text": "Rules"}},
        "tools": [{"functionDeclarations": [{**TOOL, "parameters_json_schema": SCHEMA}]}],
        "contents": [
            {"parts": [{"text": "Ask"}, {"inlineData": {"mime_type": "image/png", "data": "AA-_"}}]},
            {"role": "model", "parts": [
                {"text": "Hm", "thought": True},
                {"functionCall": {"id": "c", "name": "look", "args": SCHEMA}}]},
            {"role": "user", "parts": [{"functionResponse": {"id": "c", "response": "Seen"}}]},
        ],
    },
    "/v1beta/interactions": {
        "model": "m", "generation_config": {"temperature": 0.5, "max_output_tokens": 9},
        "system_instruction": "Rules", "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
        "input": [
            {"type": "user_input", "content": [{"text": "Ask"}, {"mime_type": "image/png", "data": "AA+/"}]},
            {"type": "thought", "summary": [{"type": "text", "text": "Hm"}]},
            {"type": "function_call", "id": "c", "name": "look", "arguments": SCHEMA},
            {"type": "function_result", "call_id": "c", "result": [{"type": "text", "text": "Seen"}]},
        ],
    },
    "/model/m/converse": {
        "inferenceConfig": {"temperature": 0.5, "maxTokens": 9},
        "system": [{"text": "Rules"}, {"cachePoint": {}}],
        "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
        "messages": [
            {"role": "user", "content": [
                {"text": "Ask"}, {"image": {"format": "png", "source": {"bytes": "AA+/"}}}]},
            {"role": "assistant", "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm"}}},
                {"toolUse": {"toolUseId": "c", "name": "look", "input": SCHEMA}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "Seen"}]}}]},
        ],
    },
}  # fmt: skip


def read(path, body):
    return wire.read_request(api_for(path), path, json.dumps(body).encode())


def messages(prompt):
    system = prompt.read_system(prompt.system) if prompt.system else []
    return system + [message for entry in prompt.history for message in prompt.read_entry(entry)]


@pytest.mark.parametrize("path", CONVERSATIONS)
def test_every_format_gives_the_same_conversation(path):
    request = read(path, CONVERSATIONS[path] | PRIVATE)
    assert (request.model, request.stream, request.offers_tools) == ("m", False, True)
    assert request.parameters == {"temperature": 0.5, "max_tokens": 9}
    assert request.prompt.read_tools(request.prompt.tools) == [ToolDefinition("look", "Looks.", SCHEMA)]
    assert [(message.role, part) for message in messages(request.prompt) for part in message.parts] == [
        ("system", Text("Rules")),
        ("user", Text("Ask")),
        ("user", Media("image", "image/png", "AA+/")),
        ("assistant", Thinking("Hm")),
        ("assistant", ToolCall("look", "c", SCHEMA)),
        ("tool", ToolResult("c", "Seen")),
    ]


@pytest.mark.parametrize("path", CONVERSATIONS)
@given(data=st.data(), value=st.sampled_from(ODD_VALUES))
def test_one_odd_field_does_not_lose_the_request(path, data, value):
    place = data.draw(st.sampled_from([each for each in places(CONVERSATIONS[path]) if len(each) > 1]))
    request = read(path, with_value(CONVERSATIONS[path], place, value))
    assert request.model == "m"
    assert len(messages(request.prompt)) >= 3
    assert request.prompt.tools is None or len(request.prompt.read_tools(request.prompt.tools)) <= 1


def test_text_that_may_hold_anything_is_a_summary():
    compacted = {"role": "assistant", "content": [{"type": "compaction", "content": "So far"}]}
    prompt = read("/v1/messages", {"model": "m", "messages": [compacted]}).prompt
    assert messages(prompt) == [Message("assistant", [Summary("So far")])]
    prompt = read("/v1/completions", {"model": "m", "prompt": "<system>Rules<user>Ask"}).prompt
    assert messages(prompt) == [Message("user", [Summary("<system>Rules<user>Ask")])]


def test_an_unknown_role_is_not_taken_for_the_user():
    prompt = read("/chat/completions", {"messages": [{"role": "ipython", "content": "Seen"}]}).prompt
    assert messages(prompt) == [Message("tool", [ToolResult(None, "Seen")])]


CLAUDE = {"anthropic_version": "1", "messages": []}
ARN = "arn:aws:bedrock:us-east-1:1:inference-profile/abc"


@pytest.mark.parametrize(
    ("path", "body", "api", "model", "stream"),
    [
        ("/openai/deployments/mine/chat/completions/", {"messages": []}, "openai.chat", "mine", False),
        ("/v1/responses/compact", {"model": "m", "input": "Ask"}, "openai.responses", "m", False),
        ("/v1/embeddings", {"model": "m", "input": [[1, 2]]}, "openai.embeddings", "m", False),
        ("/publishers/anthropic/models/c@1:rawPredict", CLAUDE, "anthropic.messages", "c@1", False),
        (f"/model/{ARN}/invoke-with-response-stream", CLAUDE, "anthropic.messages", ARN, True),
        ("/model/amazon.nova-v1:0/invoke", {"messages": []}, "bedrock.converse", "amazon.nova-v1:0", False),
        ("/model/openai.gpt-oss/invoke", {"messages": []}, "openai.chat", "openai.gpt-oss", False),
        ("/model/meta.llama/invoke", {"prompt": "Ask"}, "bedrock.invoke", "meta.llama", False),
        (
            "/models/embedding-1:predict",
            {"instances": [{"content": "A"}]},
            "gemini.embed",
            "embedding-1",
            False,
        ),
        ("/models/m:streamGenerateContent", {"contents": {"parts": []}}, "gemini.generate", "m", True),
        ("/api/generate", {"model": "m", "prompt": "Ask"}, "ollama.generate", "m", True),
    ],
)
def test_the_path_and_body_name_the_format_and_model(path, body, api, model, stream):
    request = read(path, body)
    assert (request.api or api_for(path), request.model, request.stream) == (api, model, stream)


@pytest.mark.parametrize(
    "path",
    ["", "/", "/v1/messages/count_tokens", "/v1/models/m:countTokens", "/chat", "/v1/my-messages", "/invoke"],
)
def test_other_paths_are_no_model_calls(path):
    assert api_for(path) is None


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"to": "+15550100", "messages": [{"text": "Hi"}]}),
        ("/v1/threads/t/messages", {"role": "user", "content": "Hi"}),
        ("/forms/1/responses", {"input": "Yes"}),
        ("/tasks/1/completions", {"prompt": "Done?"}),
        ("/model/churn/invoke", {"prompt": "Hi"}),
        ("/api/chat", {"message": "Hi"}),
    ],
)
def test_other_services_with_such_paths_are_no_model_calls(path, body):
    assert read(path, body) is None


def test_matching_routes_loads_no_parser():
    program = "import sys, turntrace.wire.formats; print([n for n in sys.modules if '.wire.' in n])"
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True) == "['turntrace.wire.formats']\n"
    )


@pytest.mark.parametrize(
    "config",
    [
        {"topP": 0, "topK": 0, "presencePenalty": 0, "thinkingConfig": {"thinkingBudget": 0}},
        {"top_p": 0, "top_k": 0, "presence_penalty": 0, "thinking_config": {"thinking_budget": 0}},
    ],
)
def test_a_setting_of_zero_is_kept(config):
    body = json.dumps({"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": config}).encode()
    request = wire.read_request("gemini.generate", "/v1beta/models/m:generateContent", body)
    assert request.parameters == {"top_p": 0, "top_k": 0, "presence_penalty": 0, "reasoning.budget_tokens": 0}


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/chat/completions", {"max_tokens": -1}), ("/api/chat", {"options": {"num_predict": -1}})],
)
def test_no_limit_is_no_setting_and_the_history_is_kept_as_sent(path, limit):
    entry = b'{"role":"user","content":"Ask"}'
    body = b'{"model":"m","messages":[%b],%b' % (entry, json.dumps(limit)[1:].encode())
    request = wire.read_request(api_for(path), path, body)
    assert (request.parameters, [*map(bytes, request.prompt.history)]) == ({}, [entry])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/audio/speech", {"input": "Ask"}),
        ("/v1/rerank", {"query": "Ask", "documents": ["A"]}),
        ("/v2/chat", {"messages": [{"role": "user", "content": "Ask"}]}),
        ("/api/chat", {"messages": [{"role": "user", "content": "Ask"}]}),
    ],
)
def test_the_fields_that_formats_spell_alike_are_read_in_each(path, body):
    request = read(path, body | {"model": "m", "user": "ann", "seed": 7, "n": 1, "stop": "END"})
    assert (request.model, request.user, request.parameters) == ("m", "ann", {"seed": 7})
    assert request.stop_sequences == ["END"]
