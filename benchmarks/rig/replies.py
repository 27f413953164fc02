"""The scripted model's replies. A format returns the whole reply, and the events that stream it."""

import json
import struct
import zlib

from benchmarks.child.script import ANSWER_MARK, ANTHROPIC_MODEL, INPUT_TOKENS, OPENAI_MODEL
from benchmarks.child.tasks import TASKS

# The server puts new values in their place in each reply, as real ids, arguments and answers never repeat.
ID = "x" * 24
ORDER = "A-000000"
_ARGUMENTS = {"order": ORDER}
_ARGUMENTS_TEXT = json.dumps(_ARGUMENTS)


def words(count):
    filler = (" your", " parcel", " left", " the", " depot", " today", " and", " is", " near.")
    return [f"{ANSWER_MARK} {ORDER}", *(filler[n % len(filler)] for n in range(count - 1))]


def chat(texts, call_ids):
    function = {"name": "lookup", "arguments": _ARGUMENTS_TEXT}
    calls = [{"id": each, "type": "function", "function": function} for each in call_ids]
    output, reason = len(texts or calls), "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": output,
        "total_tokens": INPUT_TOKENS + output,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"chatcmpl-{ID}", "object": "chat.completion", "created": 1700000000, "model": OPENAI_MODEL}
    message = {"role": "assistant", "content": "".join(texts) or None} | (
        {"tool_calls": calls} if calls else {}
    )

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice], "usage": None}

    return head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}, [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": text}) for text in texts),
        *(chunk({"tool_calls": [{"index": n} | call]}) for n, call in enumerate(calls)),
        chunk({}, reason),
        chunk({}) | {"choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(texts, call_ids):
    call = {"type": "function_call", "name": "lookup", "arguments": _ARGUMENTS_TEXT, "status": "completed"}
    part = {"type": "output_text", "text": "".join(texts), "annotations": []}
    items = [call | {"id": f"fc_{each}", "call_id": each} for each in call_ids] or [
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    ]
    output = len(texts or call_ids)
    head = {"id": f"resp_{ID}", "object": "response", "created_at": 1700000000, "model": OPENAI_MODEL}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": output,
        "total_tokens": INPUT_TOKENS + output,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for n, item in enumerate(items):
        empty = item | ({"content": []} if texts else {"arguments": ""})
        place = {"item_id": item["id"], "output_index": n, "content_index": 0}
        events.append({"type": "response.output_item.added", "output_index": n, "item": empty})
        if texts:
            events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
            events += [{"type": "response.output_text.delta", **place, "delta": text} for text in texts]
        else:
            events.append(
                {"type": "response.function_call_arguments.delta", **place, "delta": _ARGUMENTS_TEXT}
            )
        events.append({"type": "response.output_item.done", "output_index": n, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def anthropic(texts, call_ids):
    blocks = [{"type": "tool_use", "id": each, "name": "lookup", "input": _ARGUMENTS} for each in call_ids]
    blocks = blocks or [{"type": "text", "text": "".join(texts)}]
    output = {"output_tokens": len(texts or call_ids)}
    usage = {"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    head = {"id": f"msg_{ID}", "type": "message", "role": "assistant", "model": ANTHROPIC_MODEL}
    stop = {"stop_reason": "tool_use" if call_ids else "end_turn", "stop_sequence": None}
    opening = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for n, block in enumerate(blocks):
        empty = block | ({"text": ""} if texts else {"input": {}})
        deltas = [{"type": "text_delta", "text": text} for text in texts]
        deltas = deltas or [{"type": "input_json_delta", "partial_json": _ARGUMENTS_TEXT}]
        events.append({"type": "content_block_start", "index": n, "content_block": empty})
        events += [{"type": "content_block_delta", "index": n, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": n})
    events += [{"type": "message_delta", "delta": stop, "usage": output}, {"type": "message_stop"}]
    return head | stop | {"content": blocks, "usage": usage | output}, events


def gemini(texts, call_ids):
    calls = [{"functionCall": {"id": each, "name": "lookup", "args": _ARGUMENTS}} for each in call_ids]
    output = len(texts or calls)
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": output,
        "totalTokenCount": INPUT_TOKENS + output,
    }

    def reply(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-2.5-flash"}

    return reply(calls or [{"text": "".join(texts)}], finishReason="STOP"), [
        *(reply([{"text": text}]) for text in texts[:-1]),
        reply(calls or [{"text": texts[-1]}], finishReason="STOP"),
    ]


def converse(texts, call_ids):
    usage = {
        "inputTokens": INPUT_TOKENS,
        "outputTokens": len(texts),
        "totalTokens": INPUT_TOKENS + len(texts),
    }
    totals = {"usage": usage, "metrics": {"latencyMs": 1}}
    message = {"role": "assistant", "content": [{"text": "".join(texts)}]}
    return {"output": {"message": message}, "stopReason": "end_turn", **totals}, [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}) for text in texts),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", totals),
    ]


def completions(texts, call_ids):
    whole, _ = chat(texts, call_ids)

    def reply(text, finish=None):
        choice = {"index": 0, "text": text, "finish_reason": finish}
        return whole | {"object": "text_completion", "choices": [choice], "usage": finish and whole["usage"]}

    return reply("".join(texts), "stop"), [*map(reply, texts), reply("", "stop"), "[DONE]"]


def embeddings(texts, call_ids):
    vector = [n / 7919 for n in range(1536)]
    data = [{"object": "embedding", "index": n, "embedding": vector} for n in range(len(texts))]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "data": data, "model": "text-embedding-3-small", "usage": usage}, []


def _task(reply):
    def api(texts, call_ids):
        given = reply(texts)
        return given if isinstance(given, tuple) else (given, [])

    return api


# The first that the path holds.
ROUTES = {
    **{path: _task(reply) for path, _, reply in TASKS.values()},
    "/chat/completions": chat,
    "/completions": completions,
    "/embeddings": embeddings,
    "/responses": responses,
    "/messages": anthropic,
    "/models/": gemini,
    "/converse": converse,
}


def amazon_frame(event):
    """One message of an AWS event stream, which botocore can read but not write."""
    fields = {":event-type": event[0], ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(event[1]).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()
