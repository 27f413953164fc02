"""OpenAI's Responses, and its compaction route."""

from .openai_chat import error
from .script import Frame, halves, words

__all__ = ["ID_PREFIX", "error", "frames", "whole"]

ID_PREFIX = "resp_"


def whole(request, reply):
    response = {"id": request.id, "created_at": 1767225600, "usage": _usage(request.usage)}
    if request.api == "openai.compact":
        item = {"id": f"cmp_{request.id}", "type": "compaction", "encrypted_content": reply.whole_text}
        return response | {"object": "response.compaction", "output": [item]}
    return response | {
        "object": "response",
        "status": "completed",
        "model": reply.model,
        "output": list(_output(request, reply)),
        "error": None,
        "incomplete_details": None,
        "instructions": request.json.get("instructions"),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.json.get("tools") or [],
    }


def frames(request, reply):
    for number, (kind, fields, content) in enumerate(_events(request, reply)):
        name = f"response.{kind}"
        yield Frame({"type": name, **fields, "sequence_number": number}, name, content)


def _events(request, reply):
    response = whole(request, reply)
    opened = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opened}, False
    yield "in_progress", {"response": opened}, False
    for index, item in enumerate(response["output"]):
        at = {"item_id": item.get("id"), "output_index": index}
        empty = {key: type(item[key])() for key in ("summary", "content", "arguments") if key in item}
        is_call = item["type"] not in ("reasoning", "message")
        yield "output_item.added", {"output_index": index, "item": item | empty}, is_call
        if item["type"] == "reasoning":
            at["summary_index"] = 0
            part = item["summary"][0]
            yield from _part(
                "reasoning_summary_part", "reasoning_summary_text", at, part, words(part["text"])
            )
        elif item["type"] == "message":
            at |= {"content_index": 0, "logprobs": []}
            yield from _part("content_part", "output_text", at, item["content"][0], reply.pieces)
        elif item["type"] == "function_call":
            for piece in halves(item["arguments"]):
                yield "function_call_arguments.delta", at | {"delta": piece}, True
            yield (
                "function_call_arguments.done",
                at | {key: item[key] for key in ("name", "arguments")},
                False,
            )
        yield "output_item.done", {"output_index": index, "item": item}, False
    yield "completed", {"response": response}, False


def _part(kind, text_kind, at, part, pieces):
    yield f"{kind}.added", at | {"part": part | {"text": ""}}, False
    for piece in pieces:
        yield f"{text_kind}.delta", at | {"delta": piece}, True
    yield f"{text_kind}.done", at | {"text": part["text"]}, False
    yield f"{kind}.done", at | {"part": part}, False


def _output(request, reply):
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        yield {"id": f"rs_{request.id}", "type": "reasoning", "summary": summary}
    if reply.whole_text:
        yield {
            "id": f"msg_{request.id}",
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [{"type": "output_text", "annotations": [], "logprobs": [], "text": reply.whole_text}],
        }
    for call in reply.tool_calls:
        yield {
            "id": f"fc_{call.id}",
            "type": "function_call",
            "status": "completed",
            "arguments": call.text,
            "call_id": call.id,
            "name": call.name,
        }
    yield from reply.items


def _usage(usage):
    return usage and {
        "input_tokens": usage.all_input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.all_input + usage.output,
    }
