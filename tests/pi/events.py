"""Pi's events, written by hand in the shapes that the real programs send."""

BASE_MS = 1_800_000_000_000
USAGE = {"input": 60, "output": 20, "cacheRead": 40, "cacheWrite": 0, "cost": {"total": 0}}


def bare(kind, **fields):
    return {"type": kind, **fields}


def user(text, at, **fields):
    return bare("message_end", message={"role": "user", "content": text, "timestamp": BASE_MS + at, **fields})


def assistant(at, stop="stop", calls=(), **fields):
    blocks = [{"type": "toolCall", "id": each, "name": "bash", "arguments": {}} for each in calls]
    content = blocks or [{"type": "text", "text": "An answer"}]
    message = {"role": "assistant", "content": content, "model": "m1", "provider": "acme", "usage": USAGE}
    return message | {"timestamp": BASE_MS + at, "stopReason": "toolUse" if calls else stop, **fields}


def streamed(message):
    update = bare("message_update", assistantMessageEvent={"type": "text_delta", "delta": "An"})
    return [
        bare("turn_start"),
        bare("message_start", message=message),
        update,
        bare("message_end", message=message),
    ]


def tool(call_id, result=None, **fields):
    named = {"toolCallId": call_id, "toolName": "bash", **fields}
    return [bare("tool_execution_start", **named), bare("tool_execution_end", result=result or {}, **named)]


def prompt(at):
    """A prompt with parallel tools, steering, a retry and a compaction."""
    first, second = tool(f"a{at}"), tool(f"b{at}", {"usage": USAGE})
    last = assistant(at + 4)
    return [
        *(bare("before_agent_start"), bare("agent_start"), user("Go", at)),
        *streamed(assistant(at + 1, calls=[f"a{at}", f"b{at}"])),
        *(first[0], second[0], second[1], first[1], user("Faster", at + 2)),
        *streamed(assistant(at + 3, "error", errorMessage="503 busy")),
        *(bare("agent_end", willContinue=True), bare("auto_retry_start", attempt=1), bare("agent_start")),
        bare("compaction_start", reason="threshold"),
        bare("compaction_end", result={"summary": "So far", "usage": USAGE}),
        *streamed(last),
        *(bare("agent_end", messages=[last]), bare("agent_settled")),
    ]


def feed(reducer, events, at=0):
    """One event a millisecond."""
    for index, event in enumerate(events):
        reducer.feed(event, (BASE_MS + at + index) * 10**6)
