"""What each format says of tools: which the provider ran, which failed, and which the request forces."""

import pytest

from tests.wire.samples import JSON, SAMPLES, SSE, encoded, sse
from turntrace import wire
from turntrace.model.messages import ToolResult

BY_API = {sample.api: sample for sample in SAMPLES.values()}
EXIT_1 = [{"stdout": "", "stderr": "No", "outcome": {"type": "exit", "exit_code": 1}}]


def responses(*items):
    events = [{"type": "response.output_text.delta", "output_index": 99, "delta": "Hi"}]
    events += [
        {"type": "response.output_item.done", "output_index": at, "item": item}
        for at, item in enumerate(items)
    ]
    return "openai.responses", {"status": "completed", "output": items}, events


def anthropic(*blocks):
    events = [{"type": "content_block_delta", "index": 99, "delta": {"text": "Hi"}}]
    events += [
        {"type": "content_block_start", "index": at, "content_block": block}
        for at, block in enumerate(blocks)
    ]
    return "anthropic.messages", {"content": blocks}, events


def gemini(*parts, **metadata):
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in ({"text": "Hi"}, *parts)]
    body = {"candidates": [{"content": {"parts": parts}, **metadata}]}
    return "gemini.generate", body, [*events, {"candidates": [metadata]}]


def interactions(*steps):
    events = [{"index": at, "step": step} for at, step in enumerate(steps)]
    return "gemini.interactions", {"steps": steps}, events


def converse(*blocks):
    events = [
        {"contentBlockStart": {"contentBlockIndex": at, "start": each}} for at, each in enumerate(blocks)
    ]
    return "bedrock.converse", {"output": {"message": {"content": blocks}}}, events


# Each reply, and its tools' names with whether they failed. None: the reply has no result for it.
REPLIES = [
    (
        responses(
            {"type": "web_search_call", "id": "a", "status": "completed"},
            {"type": "file_search_call", "id": "b", "status": "failed"},
            {"type": "mcp_list_tools", "id": "c"},
            {"type": "mcp_call", "id": "d", "name": "lookup", "error": "500"},
            {"type": "mcp_approval_request", "id": "e", "name": "delete"},
            {"type": "function_call", "call_id": "f", "name": "mine"},
            {"type": "shell_call", "call_id": "g", "environment": {"type": "container_reference"}},
            {"type": "shell_call_output", "call_id": "g", "output": EXIT_1},
            {"type": "code_interpreter_call", "id": "h", "status": "interpreting"},
        ),
        [
            ("web_search", False),
            ("file_search", True),
            ("lookup", True),
            ("shell", True),
            ("code_interpreter", None),
        ],
    ),
    (
        anthropic(
            {"type": "server_tool_use", "id": "a", "name": "web_search"},
            {"type": "server_tool_use", "id": "b", "name": "web_fetch"},
            {"type": "web_fetch_tool_result", "tool_use_id": "b", "content": {"error_code": "unavailable"}},
            {"type": "web_search_tool_result", "tool_use_id": "a", "content": []},
            {"type": "server_tool_use", "id": "c", "name": "code_execution"},
            {"type": "code_execution_tool_result", "tool_use_id": "c", "content": {"return_code": 1}},
            {"type": "mcp_tool_use", "id": "d", "name": "lookup"},
            {"type": "mcp_tool_result", "tool_use_id": "d", "is_error": True, "content": []},
            {"type": "tool_use", "id": "e", "name": "mine"},
        ),
        [("web_search", False), ("web_fetch", True), ("code_execution", True), ("lookup", True)],
    ),
    (
        gemini(
            {"executableCode": {"code": "1/0"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_FAILED"}},
            {"executableCode": {"code": "1"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_OK"}},
            groundingMetadata={"webSearchQueries": ["a", "b"]},
            urlContextMetadata={"urlMetadata": [{"urlRetrievalStatus": "URL_RETRIEVAL_STATUS_ERROR"}]},
        ),
        [
            ("code_execution", True),
            ("code_execution", False),
            ("google_search", False),
            ("url_context", True),
        ],
    ),
    (
        gemini(
            {"toolCall": {"id": "a", "toolType": "GOOGLE_SEARCH_WEB"}},
            {"toolResponse": {"id": "a", "response": {}}},
            groundingMetadata={"webSearchQueries": ["a"]},
        ),
        [("GOOGLE_SEARCH_WEB", False)],
    ),
    (
        interactions(
            {"type": "google_search_call", "id": "a"},
            {"type": "google_search_result", "call_id": "a", "is_error": True},
            {"type": "function_call", "id": "b", "name": "mine"},
        ),
        [("google_search", True)],
    ),
    (
        converse(
            {"toolUse": {"toolUseId": "a", "name": "nova_grounding", "type": "server_tool_use"}},
            {"toolResult": {"toolUseId": "a", "status": "error"}},
            {"toolUse": {"toolUseId": "b", "name": "mine"}},
        ),
        [("nova_grounding", True)],
    ),
]


@pytest.mark.parametrize(("given", "expected"), REPLIES)
@pytest.mark.parametrize("content", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_lists_the_tools_that_the_provider_ran(given, expected, content, streamed):
    api, body, events = given
    reader = wire.reply_reader(api, SSE if streamed else JSON, 200, content)
    reader.feed([b"".join(map(sse, events)) if streamed else encoded(body)], [1])
    tools = reader.finish().provider_tools
    assert [(tool.call.name, tool.result and tool.result.is_error) for tool in tools] == expected


def read(api, **fields):
    sample = BY_API[api]
    return wire.read_request(api, sample.path, encoded(sample.request | fields))


@pytest.mark.parametrize(
    ("api", "field", "entry", "failed"),
    [
        ("openai.chat", "messages", {"role": "tool", "content": "Error: no"}, False),
        ("openai.responses", "input", {"type": "function_call_output", "output": "Error: no"}, False),
        ("openai.responses", "input", {"type": "apply_patch_call_output", "status": "failed"}, True),
        ("openai.responses", "input", {"type": "shell_call_output", "output": EXIT_1}, True),
        ("anthropic.messages", "messages", {"content": [{"type": "tool_result", "is_error": True}]}, True),
        (
            "gemini.generate",
            "contents",
            {"parts": [{"functionResponse": {"response": {"error": "No"}}}]},
            True,
        ),
        (
            "gemini.generate",
            "contents",
            {"parts": [{"functionResponse": {"response": {"error": None}}}]},
            False,
        ),
        ("gemini.interactions", "input", {"type": "function_result", "is_error": True}, True),
        ("bedrock.converse", "messages", {"content": [{"toolResult": {"status": "error"}}]}, True),
    ],
)
def test_a_result_is_an_error_only_in_the_formats_own_way(api, field, entry, failed):
    prompt = read(api, **{field: [entry]}).prompt
    (result,) = prompt.read_entry(prompt.history[0])[0].parts
    assert isinstance(result, ToolResult) and result.is_error is failed


@pytest.mark.parametrize(
    ("api", "fields", "forced"),
    [
        ("openai.chat", {"tool_choice": "auto"}, None),
        ("openai.chat", {"tool_choice": "required"}, "any"),
        ("openai.chat", {"tool_choice": {"type": "function", "function": {"name": "a"}}}, "named"),
        ("openai.chat", {"function_call": {"name": "a"}}, "named"),
        ("openai.responses", {"tool_choice": {"type": "function", "name": "a"}}, "named"),
        ("openai.responses", {"tool_choice": {"type": "allowed_tools", "mode": "auto"}}, None),
        ("anthropic.messages", {"tool_choice": {"type": "auto"}}, None),
        ("anthropic.messages", {"tool_choice": {"type": "any"}}, "any"),
        ("anthropic.messages", {"tool_choice": {"type": "tool", "name": "a"}}, "named"),
        ("gemini.generate", {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}, "any"),
        ("gemini.interactions", {"generation_config": {"tool_choice": "any"}}, "any"),
        ("bedrock.converse", {"toolConfig": {"toolChoice": {"auto": {}}}}, None),
        ("bedrock.converse", {"toolConfig": {"toolChoice": {"tool": {"name": "a"}}}}, "named"),
    ],
)
def test_a_request_says_whether_it_forces_a_tool(api, fields, forced):
    assert read(api, **fields).forced_tool == forced
