"""Gemini's generateContent. It has no count of cache writes, so they are reported as plain input."""

from .script import Frame, words

ID_PREFIX = "gemini-"


def error(reply):
    status = "INTERNAL" if reply.status >= 500 else "INVALID_ARGUMENT"
    return {"error": {"code": reply.status, "message": reply.whole_text, "status": status}}


def whole(request, reply):
    return _response(request, reply, _parts(reply, [reply.thinking], [reply.whole_text]), last=True)


def frames(request, reply):
    parts = _parts(reply, words(reply.thinking), reply.pieces)
    # The calls of one reply come together, in its last event.
    last = len(parts) - max(1, len(reply.tool_calls))
    for part in parts[:last]:
        yield Frame(_response(request, reply, [part], last=False), content=True)
    yield Frame(_response(request, reply, parts[last:], last=True), content=True)


def _parts(reply, thoughts, texts):
    calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in reply.tool_calls]
    return [
        *({"text": text, "thought": True} for text in thoughts if text),
        *({"text": text} for text in texts if text),
        *({"functionCall": call} for call in calls),
    ] or [{"text": ""}]


def _response(request, reply, parts, last):
    candidate = {"content": {"parts": parts, "role": "model"}, "index": 0}
    response = {"candidates": [candidate], "modelVersion": reply.model, "responseId": request.id}
    if last:
        candidate["finishReason"] = "STOP"
    if last and (usage := request.usage):
        response["usageMetadata"] = {
            "promptTokenCount": usage.all_input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.all_input + usage.output,
        }
    return response
