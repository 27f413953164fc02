"""Anthropic's messages."""

from .script import Frame, halves, words

ID_PREFIX = "msg_"
_SIGNATURE = "c2NyaXB0ZWQ="
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error(reply):
    kind = _ERRORS.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.whole_text}}


def whole(request, reply):
    return {
        "id": request.id,
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [block for block, _, _ in _blocks(reply)],
        "stop_reason": "tool_use" if reply.tool_calls else "end_turn",
        "stop_sequence": None,
        "usage": _usage(request.usage),
    }


def frames(request, reply):
    def frame(kind, content=False, **fields):
        return Frame({"type": kind, **fields}, kind, content)

    message = whole(request, reply)
    usage = message["usage"]
    # As the real service does, the first event holds a placeholder for the output count.
    opening = usage and usage | {"output_tokens": 1, "output_tokens_details": None}
    yield frame("message_start", message=message | {"content": [], "stop_reason": None, "usage": opening})
    for index, (block, emptied, deltas) in enumerate(_blocks(reply)):
        is_call = block["type"] == "tool_use"
        yield frame("content_block_start", is_call, index=index, content_block=block | emptied)
        for delta in deltas:
            yield frame("content_block_delta", True, index=index, delta=delta)
        yield frame("content_block_stop", index=index)
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield frame("message_delta", delta=stop, usage=usage)
    yield frame("message_stop")


def _blocks(reply):
    """Each whole block, what is empty in it as a stream opens it, and the deltas that fill it."""
    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in words(reply.thinking)]
        yield (
            {"type": "thinking", "thinking": reply.thinking, "signature": _SIGNATURE},
            {"thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": _SIGNATURE}],
        )
    if reply.whole_text:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces]
        yield {"type": "text", "text": reply.whole_text}, {"text": ""}, deltas
    for call in reply.tool_calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(call.text)]
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        yield block, {"input": {}}, deltas


def _usage(usage):
    return usage and {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
        "service_tier": "standard",
    }
