"""OpenAI's chat completions."""

from .script import Frame, halves, words

ID_PREFIX = "chatcmpl-"


def error(reply):
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    return {"error": {"message": reply.whole_text, "type": kind, "param": None, "code": None}}


def whole(request, reply):
    message = {"role": "assistant", "content": reply.whole_text or None, "refusal": None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.tool_calls:
        message["tool_calls"] = [_call(call, call.text) for call in reply.tool_calls]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}
    return _head(request, reply, "chat.completion") | {"choices": [choice], "usage": _usage(request.usage)}


def frames(request, reply):
    head = _head(request, reply, "chat.completion.chunk")

    def frame(delta, finish=None, content=True):
        return Frame(
            head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}, None, content
        )

    yield frame({"role": "assistant", "content": ""}, content=False)
    for piece in words(reply.thinking):
        yield frame({"reasoning_content": piece})
    for piece in reply.pieces:
        yield frame({"content": piece})
    for index, call in enumerate(reply.tool_calls):
        yield frame({"tool_calls": [{"index": index, **_call(call, "")}]})
        for piece in halves(call.text):
            yield frame({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield frame({}, _finish(reply), content=False)
    if request.usage:
        yield Frame(head | {"choices": [], "usage": _usage(request.usage)})
    yield Frame("[DONE]")


def _head(request, reply, kind):
    return {"id": request.id, "object": kind, "created": 1767225600, "model": reply.model}


def _call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(reply):
    return "tool_calls" if reply.tool_calls else "stop"


def _usage(usage):
    return usage and {
        "prompt_tokens": usage.all_input,
        "completion_tokens": usage.output,
        "total_tokens": usage.all_input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
